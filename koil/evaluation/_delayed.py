"""Matching labels that come late to the scores that their rows were given."""

from collections import Counter
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from koil._labels import check_scores, find_positives
from koil._waiting import Waiting
from koil.evaluation._evaluator import Evaluator


class DelayedEvaluator(Evaluator):
    """An `Evaluator` for labels that arrive late, in any order, or never.

    `record` each score when its row arrives, and `resolve` the row when its label
    does. Rows enter the metrics, and the window, in the order of their labels.

    Parameters
    ----------
    max_waiting : int or None, default=1_000_000
        How many scores may wait for a label, at about 200 bytes each. Past that the
        oldest expires. None sets no limit.
    window, exact_up_to, positive
        As for `Evaluator`.

    Attributes
    ----------
    n_expired : int
        Scores dropped to stay within `max_waiting`.
    n_unmatched : int
        Labels left out because no score was waiting under their ID.
    """

    def __init__(
        self,
        *,
        max_waiting: int | None = 1_000_000,
        window: int | None = None,
        exact_up_to: int | None = None,
        positive: Any = None,
    ) -> None:
        super().__init__(window=window, exact_up_to=exact_up_to, positive=positive)
        if max_waiting is not None:
            check_scalar(max_waiting, "max_waiting", Integral, min_val=1)
        self.max_waiting = max_waiting
        self.n_expired = 0
        self.n_unmatched = 0
        self._waiting: Waiting[float] = Waiting()

    @property
    def n_waiting(self) -> int:
        """The number of scores that have no label yet."""
        return len(self._waiting)

    def record(self, ids: Hashable | Iterable[Hashable], scores: ArrayLike) -> None:
        """Keep the score of one row, or the scores of a batch, until labels come.

        Parameters
        ----------
        ids : hashable or sequence of hashable
            What the labels will be matched by. No two waiting rows may share one.
        scores : float or array-like of shape (n_rows,)
            The scores given on arrival.
        """
        values = check_scores(scores)
        keys = _list_ids(ids, like=scores)
        if len(keys) != len(values):
            raise ValueError(f"Got {len(keys)} IDs for {len(values)} scores.")
        arrivals = dict(zip(keys, values.tolist(), strict=True))
        if len(arrivals) < len(keys) or not self._waiting.keys().isdisjoint(keys):
            uses = Counter(keys)
            repeated = next(k for k in keys if uses[k] > 1 or k in self._waiting)
            raise ValueError(f"Two rows that wait for labels have the ID {repeated!r}.")

        self._waiting.update(arrivals)
        self._waiting.limit = self.max_waiting
        self.n_expired += self._waiting.trim()

    def resolve(self, ids: Hashable | Iterable[Hashable], y: ArrayLike) -> None:
        """Add rows to the metrics, with the scores that were recorded for them.

        Parameters
        ----------
        ids : hashable or sequence of hashable
            The rows whose labels have come.
        y : label or array-like of shape (n_rows,)
            Their labels.
        """
        keys = _list_ids(ids, like=y)
        is_positive = find_positives(y, self.positive, len(keys))
        scores = np.array([self._waiting.pop(key, np.nan) for key in keys])
        matched = ~np.isnan(scores)
        self.n_unmatched += len(keys) - int(matched.sum())
        self._add(is_positive[matched], scores[matched])


def _list_ids(ids: Any, *, like: ArrayLike) -> list[Hashable]:
    # An ID may itself be a string or a tuple, so its companion tells one from many.
    if np.ndim(like) == 0:
        return [ids]
    return ids.tolist() if hasattr(ids, "tolist") else list(ids)
