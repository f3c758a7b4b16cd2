"""Keeping labels that come grouped by class from being learned that way.

An online learner takes a long run of one class for a change in the world. Labels that
overtake older events are therefore learned only while the classes stay in their usual
proportion, and otherwise wait for the other class or for their turn.
"""

from dataclasses import dataclass, field

# In positives: how far lessons may stray from the usual share, and how soon that is
# forgotten. Their ratio lets the share differ by a quarter for good.
_SLACK = 2.0
_MEMORY = 8.0
_FIRST_GUESS = 0.02
# Counts fade with each change of class, so that one long run cannot erase the other's.
_RETENTION = 0.99
_CHANGES_TO_TRUST = 8
_LABELS_TO_GUESS = 5


@dataclass
class Pacer:
    """Follows the usual share of positives, and the lessons' distance from it."""

    taught: list[int] = field(default_factory=lambda: [0, 0])  # rows with their labels
    reported: list[float] = field(default_factory=lambda: [0.0, 0.0])  # labels by ID
    reported_share: float | None = None
    last_reported: int | None = None
    n_changes: int = 0
    n_taken_ahead: int = 0  # negatives gone from among the events that still wait
    furthest_taken: int = -1
    excess: float = _SLACK  # no positive goes ahead before a negative is learned

    @property
    def share(self) -> float:
        if self.reported_share is not None:
            return self.reported_share
        return self.taught[1] / sum(self.taught) if all(self.taught) else _FIRST_GUESS

    def count_taught(self, n_negatives: int, n_positives: int) -> None:
        """Count rows that came with their labels, and so in their true order."""
        self.taught[0] += n_negatives
        self.taught[1] += n_positives
        self.excess = 0.0

    def count_reported(self, y: int) -> bool:
        """Count a label, and say whether the last was of the other class."""
        is_change = self.last_reported == 1 - y
        if is_change:
            self.n_changes += 1
            if self.n_changes >= _CHANGES_TO_TRUST:
                self.reported_share = self.reported[1] / sum(self.reported)
            self.reported = [_RETENTION * count for count in self.reported]
        self.reported[y] += 1
        self.last_reported = y
        return is_change

    def guess_share(self) -> None:
        """At a pause in the labels, go by them if there is nothing better."""
        if not all(self.taught) and min(self.reported) >= _LABELS_TO_GUESS:
            self.reported_share = self.reported[1] / sum(self.reported)

    def count_lesson(self, y: int) -> None:
        self.excess = min(max(self._excess_after(y), -_SLACK), _SLACK)

    def count_taken_ahead(self, row: int) -> None:
        self.n_taken_ahead += 1
        self.furthest_taken = max(self.furthest_taken, row)

    def has_room_for(self, y: int) -> bool:
        return abs(self._excess_after(y)) < _SLACK

    def allows_oldest(self, y: int, row: int) -> bool:
        """A run in the events' own order is real, unless it is what others left."""
        if row > self.furthest_taken:
            self.n_taken_ahead = 0
        is_real = self.n_taken_ahead * self.share < 2 * _SLACK
        return y == 0 or is_real or self.has_room_for(y)

    def is_usual(self, n_negatives: int, n_positives: int) -> bool:
        """Whether so many of each are within a factor 2 of the usual odds."""
        expected = n_negatives * self.share / (1 - self.share)
        return n_positives > 0 and expected / 2 <= n_positives <= 2 * expected

    def _excess_after(self, y: int) -> float:
        share = self.share
        return self.excess * (1 - min(share, 1 - share) / _MEMORY) + y - share
