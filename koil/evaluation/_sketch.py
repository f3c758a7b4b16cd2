"""The scores of one class: all of them, or a summary with a known rank error."""

from array import array

import numpy as np
from numpy.typing import NDArray


class ScoreSketch:
    """Levels of at most `capacity` scores; one on level h stands for 2**h rows.

    A full level sorts itself and replaces each pair of neighbours in its lower half
    by one of the two, which moves up a level. Only order is used, so the scale of
    the scores is of no account. The upper half is spared because the highest scores
    decide precision. With no `capacity`, every score stays on level 0.
    """

    def __init__(self, capacity: int | None) -> None:
        self.capacity = capacity
        self._levels: list[array[float]] = [array("d")]
        self._times_thinned = [0]

    def add(self, scores: NDArray[np.float64], height: int = 0) -> None:
        if height == len(self._levels):
            self._levels.append(array("d"))
            self._times_thinned.append(0)
        # A level is thinned when exactly full, so that chunking changes nothing.
        while len(scores):
            level = self._levels[height]
            if len(level) == self.capacity:
                self._thin(height)
                continue
            room = len(scores) if self.capacity is None else self.capacity - len(level)
            level.frombytes(scores[:room].tobytes())
            scores = scores[room:]

    def groups(self) -> list[tuple[NDArray[np.float64], int]]:
        """Return each level's scores, and the number of rows that one stands for."""
        return [(np.array(level), 2**h) for h, level in enumerate(self._levels)]

    def rank_error(self) -> float:
        """Bound the error in the share of rows that are above any threshold.

        A threshold splits at most one pair of a thinning, so the count is off by at
        most one score of that level. Keeping the lower and the upper score of the
        pairs in turn makes half of these errors fall each way.
        """
        rows = sum(len(level) << h for h, level in enumerate(self._levels))
        error = sum((n + 1) // 2 << h for h, n in enumerate(self._times_thinned))
        return error / max(rows, 1)

    def _thin(self, height: int) -> None:
        scores = np.sort(self._levels[height])
        n_paired = len(scores) // 4 * 2
        turn = self._times_thinned[height] % 2
        self._times_thinned[height] += 1
        self._levels[height] = array("d", scores[n_paired:].tobytes())
        self.add(scores[turn:n_paired:2], height + 1)
