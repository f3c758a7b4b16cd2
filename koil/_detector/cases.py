"""The IDs of the rows that the learner keeps, which it knows by number alone."""

from collections.abc import Hashable
from typing import Any

from numpy.typing import NDArray

from koil._rankers.base import Ranker

# How much is gathered before a look at what the learner has kept.
_MOST_LESSONS = 65_536
_MOST_SINGLES = 4096
_MOST_BATCHES = 256


class CaseIds:
    """Maps the number of a lesson to its row's ID, for as long as it may be needed."""

    def __init__(self, ranker: Ranker, ids: dict[int, Hashable] | None = None) -> None:
        self._ranker = ranker
        self._ids = ids or {}
        self._batches: dict[int, NDArray[Any]] = {}  # by their first lesson
        self._n_lessons = self._pruned_at = ranker.learner.n_samples_seen_

    def get(self, lesson: int) -> Hashable:
        for first, ids in self._batches.items():
            if 0 <= lesson - first < len(ids):
                return ids.item(lesson - first)
        return self._ids.get(lesson)

    def add_one(self, id: Hashable) -> None:
        self._ids[self._n_lessons] = id
        self._n_lessons += 1
        if self._n_lessons - self._pruned_at > _MOST_SINGLES:
            self.prune()

    def add(self, ids: NDArray[Any]) -> None:
        if len(ids):
            self._batches[self._n_lessons] = ids
            self._n_lessons += len(ids)
        n_gathered = self._n_lessons - self._pruned_at
        if n_gathered > _MOST_LESSONS or len(self._batches) > _MOST_BATCHES:
            self.prune()

    def prune(self) -> dict[int, Hashable]:
        """Forget the rows that the learner has let go, and return the rest."""
        found = {n: self.get(n) for n in self._ranker.stored_lessons().tolist()}
        self._ids = {lesson: id for lesson, id in found.items() if id is not None}
        self._batches, self._pruned_at = {}, self._n_lessons
        return self._ids
