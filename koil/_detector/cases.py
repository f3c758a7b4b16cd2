"""The IDs of the rows that the learner keeps, which it knows by number alone."""

from collections.abc import Hashable, Sequence

import numpy as np

from koil._rankers.base import Ranker

_LEAST_ROOM = 1024


class CaseIds:
    """Maps the number of a lesson to its row's ID, for as long as it may be needed."""

    def __init__(self, ranker: Ranker, ids: dict[int, Hashable] | None = None) -> None:
        self._ranker = ranker
        self._ids = ids or {}
        self._room = _LEAST_ROOM
        self.n_lessons = ranker.learner.n_samples_seen_

    def get(self, lesson: int) -> Hashable:
        return self._ids.get(lesson)

    def add_one(self, id: Hashable) -> None:
        self._ids[self.n_lessons] = id
        self.n_lessons += 1
        if len(self._ids) > self._room:
            self.prune()

    def add(self, ids: Sequence[Hashable] | np.ndarray) -> None:
        first, self.n_lessons = self.n_lessons, self.n_lessons + len(ids)
        lessons = np.arange(first, self.n_lessons)
        if len(ids) > _LEAST_ROOM:
            lessons = np.intersect1d(lessons, self._ranker.stored_lessons())
        kept = np.asarray(ids)[lessons - first]
        self._ids.update(zip(lessons.tolist(), kept.tolist(), strict=True))
        if len(self._ids) > self._room:
            self.prune()

    def prune(self) -> dict[int, Hashable]:
        """Forget the rows that the learner has let go, and return the rest."""
        stored = sorted(self._ranker.stored_lessons().tolist())
        self._ids = {n: self._ids[n] for n in stored if n in self._ids}
        self._room = _LEAST_ROOM + 2 * len(self._ids)
        return self._ids
