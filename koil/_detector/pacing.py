"""Keeping labels that come grouped by class from being learned that way.

An online learner takes a long run of one class for a change in the world. Labels that
overtake older events are therefore learned only while the classes stay in their usual
proportion, and otherwise wait for the other class or for their turn.
"""

from dataclasses import dataclass, field

# In positives: how far lessons may stray from the usual share, and how soon that is
# forgotten. Their ratio lets the share differ by a quarter for good.
_SLACK = 5.0
_MEMORY = 20.0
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
    excess: float = _SLACK  # no positive goes ahead before a negative is learned

    def count_taught(self, n_negatives: int, n_positives: int) -> None:
        """Count rows that came with their labels, and so in their true order."""
        self.taught[0] += n_negatives
        self.taught[1] += n_positives
        self.excess = 0.0

    def count_reported(self, y: int) -> None:
        if self.last_reported == 1 - y:
            self.n_changes += 1
            if self.n_changes >= _CHANGES_TO_TRUST:
                self.reported_share = self.reported[1] / sum(self.reported)
            self.reported = [_RETENTION * count for count in self.reported]
        self.reported[y] += 1
        self.last_reported = y

    def guess_share(self) -> None:
        """At a pause in the labels, go by them if there is nothing better."""
        if not all(self.taught) and min(self.reported) >= _LABELS_TO_GUESS:
            self.reported_share = self.reported[1] / sum(self.reported)

    def count_lesson(self, y: int) -> None:
        self.excess = min(max(self._excess_after(y), -_SLACK), _SLACK)

    def has_room_for(self, y: int) -> bool:
        return abs(self._excess_after(y)) < _SLACK

    def _excess_after(self, y: int) -> float:
        share = self.reported_share
        if share is None:
            share = self.taught[1] / sum(self.taught) if all(self.taught) else 0.5
        rarer = min(share, 1 - share)
        return self.excess * (1 - rarer / _MEMORY) + y - share
