"""Test-then-train evaluation of a learner, with labels on time or late."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from koil._labels import find_positives
from koil._waiting import Backlog, join, select
from koil.evaluation._control import late_average, running_average
from koil.evaluation._evaluator import Evaluator
from koil.evaluation._ranking import Floats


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
        model: Any,
        *,
        classes: ArrayLike | None = None,
        positive: Any = None,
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
        self._waiting = Backlog()

    def update(self, X: Any, y: ArrayLike, *, delay: ArrayLike = 0) -> Floats:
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
            scores = self.model.test_then_train(X, labels, classes=classes)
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
        if rows := self._waiting.due_by(np.inf):
            self.model.partial_fit(rows["X"], rows["y"])
            is_positive = rows["y"] == self.learner.positive
            self._label_average = running_average(is_positive, self._label_average)[-1]
            self._waiting.advance(np.inf)

    def _choose_classes(self, labels: NDArray[Any]) -> tuple[list[Any], Any]:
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
        X: Any,
        labels: NDArray[Any],
        delays: NDArray[np.int64],
        classes: list[Any],
        positive: Any,
    ) -> tuple[Floats, Floats]:
        """Return the scores, and the label average before each row and at the end."""
        end = self.learner.n_rows + len(labels)
        arrivals = np.arange(self.learner.n_rows, end)
        due = arrivals + delays + 1
        batch = {"X": _as_table(X), "y": labels, "row": arrivals, "due": due}
        earlier, rows, n_scored = self._waiting.timetable(arrivals, due, end)
        lessons = select(join([earlier, batch]) if earlier else batch, rows)

        # One pass does both jobs: a row comes once with weight 0, to be scored, and
        # again with weight 1 when its label is due.
        turns = np.append(np.arange(len(labels)) + 0.5, n_scored)
        order = np.argsort(turns, kind="stable")
        events, is_lesson = select(join([batch, lessons]), order), order >= len(labels)
        scores = self.model.test_then_train(
            events["X"], events["y"], classes=classes, sample_weight=1.0 * is_lesson
        )
        self._waiting.advance(end, batch)

        is_positive, start = lessons["y"] == positive, self._label_average
        return scores[~is_lesson], late_average(
            is_positive, n_scored, len(labels), start
        )


def _as_table(X: Any) -> Any:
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
