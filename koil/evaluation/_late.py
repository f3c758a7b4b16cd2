"""Evaluation with labels that come late: of any scores, and of a bare learner."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from koil._core.control import late_average, running_average
from koil._estimators import Estimator
from koil._labels import check_scores, find_positives
from koil._matrices import Matrix, stack, take
from koil._metrics import Evaluator, Floats
from koil._parameters import check_integer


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
        positive: object = None,
    ) -> None:
        super().__init__(window=window, exact_up_to=exact_up_to, positive=positive)
        if max_waiting is not None:
            check_integer("max_waiting", max_waiting)
        self.max_waiting = max_waiting
        self.n_expired = 0
        self.n_unmatched = 0
        self._waiting: OrderedDict[Hashable, float] = OrderedDict()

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
        while self.max_waiting is not None and self.n_waiting > self.max_waiting:
            self._waiting.popitem(last=False)
            self.n_expired += 1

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
        find_positives(y, self.positive, len(keys))  # refuses before a score is taken
        scores = np.array([self._waiting.pop(key, np.nan) for key in keys])
        matched = ~np.isnan(scores)
        self.n_unmatched += len(keys) - int(matched.sum())
        self.update(np.atleast_1d(y)[matched], scores[matched])


def _list_ids(ids: Hashable | Iterable[Hashable], *, like: ArrayLike) -> list[Hashable]:
    # An ID may itself be a string or a tuple, so its companion tells one from many.
    if np.ndim(like) == 0:
        return [cast(Hashable, ids)]
    return ids.tolist() if hasattr(ids, "tolist") else list(cast(Iterable, ids))


class ProgressiveValidation:
    """Score each row of a stream as it arrives, and learn it when its label does.

    Parameters
    ----------
    model : a koil learner
        New or already trained. It is trained in place.
    classes : array-like of shape (2,), optional
        The two labels. Needed unless the model has learned before, or the first
        batch has both.
    positive : object, optional
        The label to report on; by default the one that sorts last.
    window, exact_up_to
        As for `Evaluator`.

    Attributes
    ----------
    learner : Evaluator
        The metrics of the model's scores.
    control : Evaluator
        The metrics of `label_average`, which gets its labels as late as the model.
    """

    def __init__(
        self,
        model: Estimator,
        *,
        classes: ArrayLike | None = None,
        positive: object = None,
        window: int | None = None,
        exact_up_to: int | None = None,
    ) -> None:
        self.model = model
        self.learner, self.control = (
            Evaluator(window=window, exact_up_to=exact_up_to, positive=positive)
            for _ in range(2)
        )
        self._classes = getattr(model, "classes_", None) if classes is None else classes
        self._label_average = 0.0
        self._waiting: list[_Held] = []  # each in order of `due`

    def update(self, X: Matrix, y: ArrayLike, *, delay: ArrayLike = 0) -> Floats:
        """Test and train on the next batch of the stream.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows, in order of arrival.
        y : array-like of shape (n_rows,)
            Their labels.
        delay : int or array-like of shape (n_rows,), default=0
            How many more rows are scored before a row's label can be learned. With
            one number a row, labels overtake each other. Rows are kept in memory
            while they wait, from one batch to the next.

        Returns
        -------
        ndarray of shape (n_rows,)
            The score of each row on its arrival, rising towards `positive`.
        """
        labels = np.asarray(y)
        classes, positive = self._choose_classes(labels)
        is_positive = find_positives(labels, positive, np.shape(X)[0])
        delays = _check_delays(delay, len(labels))
        if not len(labels):
            return np.empty(0)

        if delays.any() or self._waiting:
            scores, averages = self._learn_late(X, labels, delays, classes, positive)
        else:
            scores = self.model.test_then_train(X, labels, classes=np.array(classes))
            averages = running_average(is_positive, self._label_average)
        if positive == classes[0]:
            scores = -scores

        self._classes, self._label_average = classes, averages[-1]
        self.learner.positive = self.control.positive = positive
        self.learner.update(labels, scores)
        self.control.update(labels, averages[:-1])
        return scores

    def finish(self) -> None:
        """Learn the rows that still wait, in the order that their labels are due."""
        if self._waiting:
            rest = _Held.join(self._waiting).in_order()
            self.model.partial_fit(rest.X, rest.y)
            is_positive = rest.y == self.learner.positive
            self._label_average = running_average(is_positive, self._label_average)[-1]
            self._waiting = []

    def _choose_classes(
        self, labels: NDArray[np.generic]
    ) -> tuple[list[object], object]:
        classes = np.unique(labels if self._classes is None else self._classes).tolist()
        if len(classes) != 2:
            raise ValueError(
                f"Expected two classes, got {classes[:5]}. If the first batch has "
                "only one, name both with classes=."
            )
        positive = self.learner.positive
        if positive is not None and positive not in classes:
            raise ValueError(f"positive={positive!r} is not one of {classes}.")
        return classes, classes[1] if positive is None else positive

    def _learn_late(
        self,
        X: Matrix,
        labels: NDArray[np.generic],
        delays: NDArray[np.int64],
        classes: list[object],
        positive: object,
    ) -> tuple[Floats, Floats]:
        """Return the scores, and the label average before each row and at the end."""
        start, end = self.learner.n_rows, self.learner.n_rows + len(labels)
        arrivals = np.arange(start, end)
        batch = _Held(_as_table(X), labels, arrivals, arrivals + delays + 1)
        parts = [held.split(end) for held in [*self._waiting, batch.in_order()]]
        lessons = _Held.join([batch[:0], *(due for due, _ in parts if due)]).in_order()
        n_scored = lessons.due - start

        # One pass does both jobs: a row comes once with weight 0, to be scored, and
        # again with weight 1 when its label is due.
        turns = np.append(np.arange(len(labels)) + 0.5, n_scored)
        order = np.argsort(turns, kind="stable")
        events, is_lesson = _Held.join([batch, lessons])[order], order >= len(labels)
        scores = self.model.test_then_train(
            events.X, events.y, classes=np.array(classes), sample_weight=1.0 * is_lesson
        )
        self._waiting = [later for _, later in parts if later]

        averages = late_average(
            lessons.y == positive, n_scored, len(labels), self._label_average
        )
        return scores[~is_lesson], averages


@dataclass(frozen=True)
class _Held:
    """Rows whose labels may be learned once `due` rows of the stream are scored."""

    X: Matrix
    y: NDArray[np.generic]
    arrival: NDArray[np.int64]
    due: NDArray[np.int64]

    @classmethod
    def join(cls, parts: Sequence["_Held"]) -> "_Held":
        return cls(*map(stack, zip(*(vars(p).values() for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "_Held":
        return _Held(*(take(column, rows) for column in vars(self).values()))

    def in_order(self) -> "_Held":
        return self[np.lexsort([self.arrival, self.due])]

    def split(self, n_scored: int) -> tuple["_Held | None", "_Held"]:
        """Return the rows that are due by then, and the rest."""
        n_due = int(self.due.searchsorted(n_scored, "right"))
        return (self[:n_due], self[n_due:]) if n_due else (None, self)


def _as_table(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return X.tocsr()
    return X if hasattr(X, "iloc") else np.asarray(X)


def _check_delays(delay: ArrayLike, n_rows: int) -> NDArray[np.int64]:
    delays = np.asarray(delay)
    if delays.dtype.kind not in "iu" or (delays < 0).any():
        raise ValueError("delay must be a whole number of rows, 0 or more.")
    if delays.shape not in ((), (n_rows,)):
        raise ValueError(f"Got delays of shape {delays.shape} for {n_rows} rows.")
    # Either is never, and the smaller can be added to a row number.
    return np.minimum(delays.astype(np.uint64), 2**62).astype(np.int64)
