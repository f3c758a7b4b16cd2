"""The scaling of models saved in format 1, and the spread of a matrix."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._core.state import read_array


@dataclass
class FixedScaling:
    """Map x to asinh((x - centre) / spread), and a missing value to 0."""

    centres: NDArray[np.float64]
    spreads: NDArray[np.float64]

    def transform(self, X: Any) -> Any:
        if sparse.issparse(X):
            X = X.copy()
            X.data = _squash(X.data, 0.0, self.spreads[X.indices])
            return X
        return _squash(X, self.centres, self.spreads)

    def get_state(self) -> dict[str, Any]:
        columns = np.flatnonzero((self.centres != 0) | (self.spreads != 1))
        return {
            "columns": columns.tolist(),
            "centres": self.centres[columns].tolist(),
            "spreads": self.spreads[columns].tolist(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_features: int) -> Self:
        self = cls(np.zeros(n_features), np.ones(n_features))
        columns = state["columns"]
        self.centres[columns] = read_array(state, "centres", (len(columns),))
        self.spreads[columns] = read_array(state, "spreads", (len(columns),))
        return self


def total_variance(X: Any) -> float:
    """Return the sum of the columns' variances, or 1 if there is none."""
    if sparse.issparse(X):
        variance = X.power(2).sum() / X.shape[0] - np.square(X.mean(axis=0)).sum()
    else:
        variance = np.ma.masked_invalid(X).var(axis=0).filled(0.0).sum()
    return float(variance) if variance > 1e-12 else 1.0


def _squash(values: Any, centres: Any, spreads: Any) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        scaled = np.arcsinh((values - centres) / spreads)
    return np.nan_to_num(scaled, copy=False, nan=0.0, posinf=710.0, neginf=-710.0)
