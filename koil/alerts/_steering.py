"""Where the threshold stands: a quantile of recent rows, steered by its own errors."""

import math
from typing import Any

import numpy as np

from koil.alerts._blocks import ABOVE_ALL, Block, Keys, is_above, quantile

# The threshold moves after each block of rows and is a quantile of the last blocks.
_BLOCKS_KEPT = 20
_MIN_BLOCK_ROWS = 1000
_MIN_BLOCK_ALERTS = 10

# Once the scores have moved beyond chance, it hurries: few blocks, and short ones.
_HURRIED_BLOCKS = 200
_HURRIED_BLOCKS_USED = 2
_HURRIED_SPEED = 5
_MAX_HURRIED_DELAY = 0.1  # of a block's rows
_SURGE = 4  # times the rows that should be above the quantile

# A flood while labels were on their way must not silence what comes after.
_MAX_LATE_HALVINGS = 2

# The rest are in units of the alerts that one whole block should raise.
_KEYS_KEPT = 10  # of a block's highest; lower ones cannot reach the quantile
_BURST = 3  # ends a block early, so that the threshold meets a jump in the scores
_HALVING_EXCESS = 4  # halves the rate aimed at
_MAX_EXCESS = 20  # pauses the alerts
_MAX_SHORTFALL = 10  # is forgiven beyond this, and taken for a fall in the scores
_MAX_LATE_SHORTFALL = 2  # is forgiven too, as for the rows before the first labels came


class Steering:
    """Counts rows, in blocks, to keep the share `rate` of them above `steered`.

    A row that is counted late was decided by an older threshold, and steering by
    such decisions would swing. So blocks hold what today's threshold would decide,
    and the difference from the real decisions is made good slowly.

    Attributes
    ----------
    plain, steered : complex
        The quantile of recent keys, and the same corrected for past errors.
    n_counted, n_alerts : int
        The rows counted, and how many of them really alerted.
    """

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.n_counted = self.n_alerts = 0
        self._block_rows = max(_MIN_BLOCK_ROWS, round(_MIN_BLOCK_ALERTS / rate))
        self._unit = rate * self._block_rows
        self._burst = math.ceil(_BURST * self._unit)
        self._n_kept = math.ceil(_KEYS_KEPT * self._unit)
        self._excess = 0.0  # of the blocks' alerts over those due
        self._late_excess = 0.0  # of real alerts over the blocks', in closed blocks
        self._open_late_excess = 0
        self._hurried_blocks = 0  # still to come
        self._blocks: list[Block] = []
        self._open = Block(self._n_kept)
        self._steer()

    def count_one(self, key: complex, alerted: bool, n_waiting: int) -> None:
        block, alerts = self._open, is_above(key, self.steered)
        block.add_one(key, alerts)
        self.n_counted += 1
        self.n_alerts += alerted
        self._open_late_excess += alerted - alerts
        if block.n_rows == self._open_length or block.n_alerts == self._burst:
            self._close_block(n_waiting)

    def n_to_next_move(self, keys: Keys) -> int:
        """How many of `keys` can be counted before the threshold may move."""
        block = self._open
        keys = keys[: self._open_length - block.n_rows]
        alerting = np.flatnonzero(keys > self.steered)
        room = self._burst - block.n_alerts
        return len(keys) if len(alerting) < room else int(alerting[room - 1]) + 1

    def count(self, keys: Keys, n_alerted: int, n_waiting: int) -> None:
        """`count_one` for each of as many keys as `n_to_next_move` allows."""
        block, n_alerts = self._open, int(np.count_nonzero(keys > self.steered))
        block.add(keys, n_alerts)
        self.n_counted += len(keys)
        self.n_alerts += n_alerted
        self._open_late_excess += n_alerted - n_alerts
        if block.n_rows == self._open_length or block.n_alerts == self._burst:
            self._close_block(n_waiting)

    def _close_block(self, n_waiting: int) -> None:
        block, self._open = self._open, Block(self._n_kept)
        if n_waiting > _MAX_HURRIED_DELAY * self._block_rows:
            self._hurried_blocks = 0  # a quick answer to old scores does more harm
        elif self._hurried_blocks:
            self._hurried_blocks -= 1
        elif self._shows_a_move(block):
            self._blocks, self._hurried_blocks = [], _HURRIED_BLOCKS
        self._blocks = [*self._blocks, block][-_BLOCKS_KEPT:]
        self._excess += block.n_alerts - self.rate * block.n_rows
        self._excess += self._repay(block.n_rows, max(n_waiting, 0))
        if self._excess < -_MAX_SHORTFALL * self._unit:
            self._excess = -_MAX_SHORTFALL * self._unit
            del self._blocks[: len(self._blocks) // 2]
        self._steer()

    def _shows_a_move(self, block: Block) -> bool:
        if self.n_counted <= 2 * self._block_rows:
            return False  # the quantile itself is still unsure
        n_above = int(np.count_nonzero(block.keys > self.plain))
        # Chance leaves none above about once in 20,000 blocks, and surges more seldom.
        fell = n_above == 0 and block.n_rows == self._block_rows
        return fell or n_above >= max(self._burst, _SURGE * self.rate * block.n_rows)

    def _repay(self, n_rows: int, n_waiting: int) -> float:
        """The late excess to steer by now. Each delay's due of it halves the rate."""
        due = self.rate * (n_waiting + self._block_rows)  # within one delay
        least = -min(due, _MAX_LATE_SHORTFALL * self._unit)
        owed = self._late_excess + self._open_late_excess
        owed = min(max(owed, least), _MAX_LATE_HALVINGS * due)
        repaid = self.rate * n_rows * (1 - 2 ** (-owed / due))
        self._late_excess, self._open_late_excess = owed - repaid, 0
        return repaid

    def _steer(self) -> None:
        excess = self._excess / self._unit
        self.plain, self.steered = quantile(self._blocks, self.rate), ABOVE_ALL
        if excess < _MAX_EXCESS:
            aim = self.rate / 2 ** (excess / _HALVING_EXCESS)
            n_blocks = _HURRIED_BLOCKS_USED if self._hurried_blocks else _BLOCKS_KEPT
            self.steered = quantile(self._blocks[-n_blocks:], aim)
        # The first blocks are short, and double, so that alerts start early.
        n_earlier = self.n_counted - self._open.n_rows
        longest = self._block_rows // (_HURRIED_SPEED if self._hurried_blocks else 1)
        self._open_length = min(longest, max(n_earlier, math.ceil(1 / self.rate)))

    def get_state(self) -> dict[str, Any]:
        return {
            "n_counted": self.n_counted,
            "n_alerts": self.n_alerts,
            "excess": self._excess,
            "late_excess": self._late_excess,
            "open_late_excess": self._open_late_excess,
            "hurried_blocks": self._hurried_blocks,
            "blocks": [block.to_dict() for block in [*self._blocks, self._open]],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.n_counted, self.n_alerts = int(state["n_counted"]), int(state["n_alerts"])
        self._excess = float(state["excess"])
        # The first release wrote none of these three.
        self._late_excess = float(state.get("late_excess", 0))
        self._open_late_excess = int(state.get("open_late_excess", 0))
        self._hurried_blocks = int(state.get("hurried_blocks", 0))
        *self._blocks, self._open = (
            Block.from_dict(block, self._n_kept) for block in state["blocks"]
        )
        if not (
            0 <= self._open.n_rows <= self.n_counted < 2**62
            and self._open.n_alerts < self._burst
            and self._excess >= -_MAX_SHORTFALL * self._unit
            and math.isfinite(self._late_excess + self._open_late_excess)
            and 0 <= self._hurried_blocks <= _HURRIED_BLOCKS
        ):
            raise ValueError("its counts contradict each other")
        self._steer()
        if self._open.n_rows >= self._open_length:
            raise ValueError("its last block is too long")
