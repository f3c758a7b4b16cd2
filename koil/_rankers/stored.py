"""Reading and replacing the vectors that one of the paper's learners has stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from koil._core.python_kernel import for_python
from koil._estimators.base import StreamClassifier
from koil._matrices import Matrix, stack

State = dict[str, Any]
Integers = NDArray[np.int64]

_ROWS_AT_ONCE = 512


def lessons(learner: StreamClassifier) -> Integers:
    """The lesson that each vector came from; an ensemble's members may share some."""
    core: Any = learner._learner
    if hasattr(core, "learners"):
        return np.concatenate(core.arrivals())
    return core.buffers.stored()[2]


def positive_lessons(learner: StreamClassifier) -> Integers:
    """Those of `lessons` whose label was positive."""
    core: Any = learner._learner
    members = getattr(core, "learners", [core])
    return lessons(learner)[np.concatenate([m.buffers.stored()[1] for m in members])]


def replace_vectors(
    learner: StreamClassifier,
    lessons: Integers,
    vectors: Matrix,
    retention: float = 1.0,
) -> None:
    """Put `vectors` in the places of these lessons, which ascend.

    The weights keep this share, `retention`, of their size.
    """
    core, flags = learner._learner, (learner._changed, learner._kernel_judged)
    state = core.get_state()
    for member, arrivals in _members(state):
        buffers = member["buffers"]
        places = np.searchsorted(lessons, arrivals)
        # A row that was taught past the ranker has no new form, and stays as it is.
        unknown = np.flatnonzero(~np.isin(arrivals, lessons))
        places[unknown] = len(lessons) + unknown
        buffers["vectors"] = stack([vectors, buffers["vectors"]])[places]
        buffers["weights"] *= retention
        _compare_anew(member)
    learner._restore(learner._settings, core.sparse, state)
    learner._changed, learner._kernel_judged = flags


def find_vectors(learner: StreamClassifier, rows: Matrix) -> tuple[Integers, Integers]:
    """The learner's lessons, rising, and the place of each one's vector in `rows`."""
    places = {key: i for i, key in enumerate(_keys(rows))}
    found = {
        lesson: places[key]
        for member, arrivals in _members(learner._learner.get_state())
        for lesson, key in zip(
            arrivals.tolist(), _keys(member["buffers"]["vectors"]), strict=True
        )
        if key in places
    }
    pairs = np.array(sorted(found.items()), dtype=np.int64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def _keys(X: Matrix) -> list[bytes]:
    X = csr_array(X).sorted_indices()
    indices = X.indices.astype(np.int64)
    spans = map(slice, X.indptr[:-1], X.indptr[1:])
    return [indices[span].tobytes() + X.data[span].tobytes() for span in spans]


def _members(state: State) -> list[tuple[State, Integers]]:
    if "members" in state:
        return list(zip(state["members"], state["arrivals"], strict=True))
    return [(state, state["buffers"]["arrivals"])]


def _compare_anew(member: State) -> None:
    """Work out again all that a learner's state holds of the kernel's values."""
    buffers = member["buffers"]
    vectors = buffers["vectors"]
    for start in range(0, vectors.shape[0], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        block = buffers["kernel"](for_python(vectors[rows]), for_python(vectors))
        block = np.asarray(block.toarray() if issparse(block) else block, dtype=float)
        buffers["diagonal"][rows] = block.diagonal(start)
        # Not by BLAS, whose bits can depend on its number of threads.
        member["values"][rows] = (block * buffers["weights"]).sum(axis=1)
        if buffers["gram"] is not None:
            buffers["gram"][rows] = block
