"""Bringing the document of an older file up to today's format, one format at a time.

A migration describes the past, so it uses no name that today's learners may change.
The values that it is given may be damaged; the learner checks what it returns.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

Document = dict[str, Any]
State = dict[str, Any]


def migrate(document: Document, format: int) -> dict[str, Any]:
    """The sections of a decoded document of any format."""
    for step in _STEPS[format - 1 :]:
        document = step(document)
    if not isinstance(document.get("sections"), dict):
        raise ValueError("The file is corrupt: it has no sections.")
    return document["sections"]


def lift_command_entries(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The sections that `koil train` kept in the metadata of format 1, if it did."""
    encoding = metadata.get("feature_encoding")
    if not (isinstance(encoding, dict) and {"schema", "scaler"} <= encoding.keys()):
        return {}  # the user's own entry of that name, or none
    names = "feature_encoding", "command_line"
    return {name: metadata[name] for name in names if name in metadata}


def _from_format_1(document: Document) -> Document:
    """The document was one learner's fields, with the rest in its metadata."""
    learner = dict(document)
    release, metadata = learner.pop("koil", None), learner.pop("metadata")
    name = learner["class"] = learner.pop("learner")
    learner["history"] = _guess_history(learner["state"])
    if name in _STATES_FROM_FORMAT_1:
        learner["state"] = _STATES_FROM_FORMAT_1[name](learner["state"])
    lifted = lift_command_entries(metadata)
    users = {key: value for key, value in metadata.items() if key not in lifted}
    sections = {"learner": learner, "metadata": users, **lifted}
    return {"koil": release, "learner": name, "sections": sections}


def _guess_history(state: State) -> dict[str, Any]:
    """Format 1 kept none, but models with a common past still store some of its rows.

    So each stored row, with its time of arrival, stands for a share of its class.
    """
    buffers = state.get("members", [state])[0]["buffers"]
    vectors = state.get("raw", buffers["vectors"])
    rows = [_row_bytes(vectors[i : i + 1]) for i in range(vectors.shape[0])]
    sides, arrivals = buffers["positive"].tolist(), buffers["arrivals"].tolist()
    n_equal, n_stored = Counter(rows), Counter(sides)
    earlier = {
        _digest(row, b"%d" % arrival): int(buffers["n_seen"][int(side)])
        // n_stored[side]
        for row, side, arrival in zip(rows, sides, arrivals, strict=True)
        if n_equal[row] == 1  # a common row may come to two models at the same time
    }
    whole = _digest(*rows, buffers["weights"].tobytes(), b"%d" % state["n_rows"])
    if state["n_rows"]:
        earlier[whole] = max(state["n_rows"] - sum(earlier.values()), 0)
    return {"earlier": earlier, "n_rows": 0, "digests": np.array([whole], np.uint64)}


def _row_bytes(row: Any) -> bytes:
    if issparse(row):
        return row.indices.astype("<i8").tobytes() + row.data.tobytes()
    return row.tobytes()


def _digest(*parts: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(b"".join(parts), digest_size=8).digest())


def _ensemble_from_format_1(state: State) -> State:
    """The classes' rates start afresh, which leaves the scores as they were.

    When the stored rows came was not recorded, so each gets a negative number.
    """
    numbers: dict[tuple[Any, ...], int] = {}
    arrivals = []
    for member in state["members"]:
        keys = _distinguish_rows(member["buffers"])
        held = [numbers.setdefault(key, -1 - len(numbers)) for key in keys]
        arrivals.append(np.array(held, dtype=np.int64))
    rates = {"counts": np.zeros(2, dtype=np.int64), "recent": np.zeros(2)}
    return state | {"arrivals": arrivals, "rates": rates}


def _distinguish_rows(buffers: State) -> list[tuple[Any, ...]]:
    """Keys that are equal for equal rows of one class."""
    rows = csr_array(buffers["vectors"])
    parts = map(slice, rows.indptr[:-1], rows.indptr[1:])
    return [
        (side, *rows.indices[part].tolist(), rows.data[part].tobytes())
        for part, side in zip(parts, buffers["positive"], strict=True)
    ]


# The Bayesian learner upgrades its own state, in koil._core.bayesian.format_1.
_STATES_FROM_FORMAT_1: dict[str, Callable[[State], State]] = {
    "MKLClassifier": _ensemble_from_format_1,
}
_STEPS = [_from_format_1]
