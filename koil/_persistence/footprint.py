"""How much memory a learner's state will take, before any of it is allocated."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse

from koil._core.arrays import check_memory

# What buffers reserve while still empty: room for this many vectors, and matrices
# of them against each other.
_FIRST_VECTORS = 256
_FIRST_MATRICES = 2**20


def check_footprint(
    learner: Mapping[str, Any] | None, n_bytes: int, max_memory: int | None
) -> None:
    """Refuse a file with this learner section and this many bytes of arrays."""
    # Real sparse models take up to some hundreds of times the size of their files.
    limit = 2**31 + 1024 * n_bytes if max_memory is None else max_memory
    needed = 4 * n_bytes + (0 if learner is None else _estimate_bytes(learner))
    if needed > limit:
        raise ValueError(
            f"The model would take about {needed:,} bytes of memory, over the limit "
            f"of {limit:,}. If that is expected, pass a larger max_memory to koil.load."
        )
    check_memory(needed, "The model")


def _estimate_bytes(learner: Mapping[str, Any]) -> int:
    """What a learner needs beyond a few copies of its arrays.

    A file can ask for much in few bytes: by its width, by its number of kernels, and
    by sparse vectors, which the core spreads out for speed.
    """
    kernels = learner["settings"].get("kernels", [None])
    n_kernels = 16 if kernels is None else len(kernels)
    per_feature = 4 if learner["sparse"] else 16 * _FIRST_VECTORS
    total = n_kernels * (_FIRST_MATRICES + per_feature * int(learner["n_features"]))
    for matrix in _sparse_matrices(learner["state"]):
        n_vectors = max(matrix.shape[0], _FIRST_VECTORS)
        longest = int(np.diff(matrix.indptr).max(initial=0))
        total += 24 * n_vectors * (len(np.unique(matrix.indices)) + longest)
    return total


def _sparse_matrices(value: Any) -> Iterator[Any]:
    if issparse(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sparse_matrices(item)
