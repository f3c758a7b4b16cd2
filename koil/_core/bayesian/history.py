"""How the columns have behaved from block to block of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.records import (
    Records,
    read_features,
    read_raw_rows,
    read_records,
    records_to_state,
)
from koil._core.state import read_count
from koil._matrices import Matrix

BLOCK_ROWS = 256
# A column that is unlike its past for this many blocks on end brings on a review.
BLOCKS_TO_CONFIRM = 5
# Every second row of the last three of those blocks is kept as a witness.
MAX_WITNESSES = 3 * BLOCK_ROWS // 2
# Of wider rows, only the columns that are most often not 0 are watched.
MAX_WATCHED = 4096

# A block's level and spread are the mean and deviation of its standardised values.
HABIT = np.dtype(
    [
        ("marks", float, 4),  # the column's totals when this block began
        ("mean", float),  # and inverse_sd, of the scaling that the rest is in
        ("inverse_sd", float),
        # The least and the greatest of the blocks that were not suspect for long.
        ("levels", float, 2),
        ("spreads", float, 2),
        # The latest block, and how many on end have been unlike those.
        ("level", float),
        ("spread", float),
        ("streak", float),
        # All blocks, those with only the usual value, and those that had a scale.
        ("n_blocks", float),
        ("n_still", float),
        ("n_scaled", float),
    ],
    align=True,
)
_UNSIGNED = ("spreads", "spread", "streak", "n_blocks", "n_still", "n_scaled")
_COUNTS = ("n_rows", "n_positives", "n_unsettled", "n_witnessed")


@dataclass
class History:
    features: NDArray[np.intp]  # those that are watched, ascending
    habits: Records
    witnesses: Matrix  # a ring of raw rows
    n_witnessed: int = 0
    n_rows: int = 0  # of the current block
    n_positives: int = 0
    n_unsettled: int = 0  # the blocks on end in which some column was suspect

    def is_confirmed(self) -> bool:
        return bool(self.habits["streak"].max(initial=0) >= BLOCKS_TO_CONFIRM)

    def of_features(self, features: NDArray[np.intp]) -> Self:
        """The same for these features, at the start of a block."""
        habits = self.habits
        if not np.array_equal(features, self.features):
            habits = np.zeros(len(features), HABIT)
            _, old, new = np.intersect1d(self.features, features, return_indices=True)
            habits[new] = self.habits[old]
        return type(self)(
            features, habits, self.witnesses, self.n_witnessed, 0, 0, self.n_unsettled
        )

    def to_state(self) -> dict[str, Any]:
        features = self.features.astype(np.int64)
        return vars(self) | {
            "features": features,
            "habits": records_to_state(self.habits),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], n_features: int) -> Self:
        """Undo `to_state`, trusting nothing."""
        features = read_features(state, n_features)
        counts = {name: read_count(state, name) for name in _COUNTS}
        if not counts["n_positives"] <= counts["n_rows"] < BLOCK_ROWS:
            raise ValueError("The saved 'history' does not fit a block of rows.")
        shape = min(counts["n_witnessed"], MAX_WITNESSES), n_features
        return cls(
            features=features,
            habits=read_records(state["habits"], HABIT, len(features), _UNSIGNED),
            witnesses=read_raw_rows(state, "witnesses", shape),
            **counts,
        )
