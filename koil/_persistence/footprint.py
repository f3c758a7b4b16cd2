"""How much memory a learner's state will take, before any of it is allocated."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

# What buffers reserve while still empty: room for this many vectors, and matrices
# of them against each other.
_FIRST_VECTORS = 256
_FIRST_MATRICES = 2**20


def estimate_bytes(state: Any, n_features: int, sparse: bool, n_kernels: int) -> int:
    """What `state` needs beyond a few copies of its arrays.

    A file can ask for much in few bytes: by its width, by its number of kernels, and
    by sparse vectors, which the core spreads out for speed.
    """
    per_feature = 4 if sparse else 16 * _FIRST_VECTORS
    total = n_kernels * (_FIRST_MATRICES + per_feature * n_features)
    for matrix in _sparse_matrices(state):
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
