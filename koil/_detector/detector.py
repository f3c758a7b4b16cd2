"""The public class: a scikit-learn classifier for raw records."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from koil._detector.clock import Wait, to_span
from koil._detector.files import FileMixin
from koil._detector.ids import to_ids
from koil._detector.labelling import Labelling
from koil._detector.live import LiveMixin
from koil._detector.replay import Labels
from koil._detector.saving import describe_detector, restore_detector
from koil._detector.state import State, n_rows_in
from koil._detector.verdicts import warn_of_losses
from koil._estimators.base import StreamClassifier
from koil._estimators.labels import check_labels, is_sorted_by_class
from koil._estimators.metadata import as_json
from koil._estimators.settings import Seed
from koil._features import warn_if_mostly_positive
from koil._features.tables import ColumnTable
from koil._persistence.atomic import write_atomically
from koil._persistence.sections import encode_sections, read_sections
from koil._rankers.base import Floats
from koil._rankers.remembering import DEFAULT_MEMORY_SIZE


class Detector(ClassifierMixin, LiveMixin, FileMixin):
    """Learns to rank rare events from raw records, with labels on time or late.

    It reads numbers, categories, IDs, text and times from a pandas, polars or Arrow
    frame or from dicts, and remembers entities and words in a table of fixed size.
    Any threads may use it at once. `observe`, `explain` and the commands rise towards
    the positive label; the other methods towards `classes_[1]`.

    Parameters
    ----------
    learner : {"bayesian", "koil", "mkl"} or a learner, default="bayesian"
        An instance brings its own policy, kernel and settings, and is cloned.
    positive, negative : a label or several, optional
        Inferred if conventional, like 1, yes or true. `negative` alone makes every
        other label positive.
    categories, words, numbers, ignore : a column or several, optional
        Overrule the kinds that are detected: categories, free text, magnitudes, none.
    time : str, optional
        The column of the time that the rows are in order of.
    keep_case : a column, several or True, optional
        Categories in which case matters.
    false_positive_rate, alert_rate : float, optional
        The share of the negatives, or of all rows, to alert on. With neither, a row
        alerts if it is more likely positive than not.
    negative_after : int, str or timedelta, optional
        Learn an observed event as negative if no label has come after so many rows,
        or after a time such as "30d".
    memory_size : int, optional
        The bytes for entities and words.
    max_waiting : int or None, default=100_000
        How many observed events may wait for their labels.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted; False and True if a class has several.
    columns_ : dict
        How each column is read.
    learner_ : KOILClassifier, MKLClassifier or BayesianKOILClassifier
        The learner at work, on features that the memory makes.
    threshold_ : float or None
        An event now alerts if its score is above this; None if no rate is set.
    n_samples_seen_ : int
        The rows learned.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from koil.datasets import payment_stream
    >>> records, y = next(payment_stream(batch_size=5000, random_state=0))
    >>> detector = Detector(random_state=0).fit(records, y)
    >>> detector.columns_["terminal"], detector.columns_["note"]
    ('category', 'words')
    """

    def __init__(
        self,
        learner: str | StreamClassifier = "bayesian",
        *,
        positive: Any = None,
        negative: Any = None,
        categories: Any = (),
        words: Any = (),
        numbers: Any = (),
        ignore: Any = (),
        time: str | None = None,
        keep_case: Any = (),
        false_positive_rate: float | None = None,
        alert_rate: float | None = None,
        negative_after: Wait | None = None,
        memory_size: int = DEFAULT_MEMORY_SIZE,
        max_waiting: int | None = 100_000,
        random_state: Seed = None,
    ) -> None:
        self.learner = learner
        self.positive = positive
        self.negative = negative
        self.categories = categories
        self.words = words
        self.numbers = numbers
        self.ignore = ignore
        self.time = time
        self.keep_case = keep_case
        self.false_positive_rate = false_positive_rate
        self.alert_rate = alert_rate
        self.negative_after = negative_after
        self.memory_size = memory_size
        self.max_waiting = max_waiting
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        ids: Any = None,
    ) -> Self:
        """Forget what was learned, and learn the rows in one pass, in their order.

        Parameters
        ----------
        X : frame, list of dicts, or matrix
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            In any unit: each is divided by the mean of those so far.
        ids : list, optional
            Names the rows among the similar cases of `explain`; else their numbers do.
        """
        with self._lock:
            self._learn(self._new_state(), X, y, None, sample_weight, ids, whole=True)
            self.__dict__.pop("metadata_", None)
        return self

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        ids: Any = None,
    ) -> Self:
        """Learn more rows. Past the first 2,000, any chunking gives the same model."""
        with self._lock:
            self._learn(self._to_learn(), X, y, classes, sample_weight, ids)
        return self

    def test_then_train(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        delay: Wait = 0,
        ids: Any = None,
    ) -> Floats:
        """Replay rows as if live: score each, and learn it once its label is due.

        With `delay=n`, row i is learned just after row i + n is scored; with "7d",
        before the first row that is so much later. Labels that are not yet due wait
        for the next call.
        """
        with self._lock:
            state = self._to_learn()
            scores = self._learn(state, X, y, classes, sample_weight, ids, delay=delay)
            return state.sign * scores

    def learn_one(
        self, record: Any, y: Any, sample_weight: float | None = None
    ) -> Self:
        """Learn one record, a dict, with little overhead."""
        with self._lock:
            state = self._to_learn()
            labelling = state.labelling or self._labelling(state, np.array([y]))
            labelling, side = labelling.after_one(y)
            weighing, weight = state.weighing, 1.0
            if sample_weight is not None:
                weighing, (weight,) = weighing.after(sample_weight, 1)
            is_young = state.engine.warm_up is not None
            state.engine.learn_one(state.to_record(record), side, weight)
            state.labelling, state.weighing = labelling, weighing
            if is_young:
                self._keep(state)
        return self

    def score_one(self, record: Any) -> float:
        """Score one record with little overhead; 0.0 if none has come before."""
        with self._lock:
            state = self.__dict__.get("_state")
            if state is None:
                return 0.0
            engine = state.engine
            x = engine.encode_one(state.to_record(record), learning=False)
            return state.sign * engine.stream.ranker.score_one(x)

    def decision_function(self, X: Any) -> Floats:
        """Score each row, and change nothing. Scores rise towards `classes_[1]`."""
        with self._lock:
            return self._fitted().sign * self._score(X)

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability: the normal distribution of the score."""
        with self._lock:
            self._fitted().engine.stream.require_probabilities()
            scores = self.decision_function(X)
        return ndtr(np.column_stack([-scores, scores]))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the positive label for the rows that would alert, else the other."""
        with self._lock:
            state = self._up_to_date()
            alerts = state.engine.stream.exceeds(self._score(X))
            return self.classes_[(alerts == (state.sign > 0)).astype(np.intp)]

    def save(
        self, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
    ) -> None:
        """Write the detector, waiting events and all, to a file, in one step.

        `metadata` is anything that `json.dumps` takes, and becomes `metadata_`.
        """
        write_atomically(path, self._encode(metadata))
        if metadata is not None:
            self.metadata_ = as_json(metadata)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, max_memory: int | None = None
    ) -> Self:
        """Read any model that `save` or `koil train` wrote, ready for raw records."""
        return read_sections(
            path,
            lambda sections: restore_detector(cls(), sections),
            max_memory=max_memory,
        )

    @property
    def classes_(self) -> NDArray[Any]:
        labelling = self._fitted().labelling
        return np.array([False, True]) if labelling is None else labelling.pair

    @property
    def columns_(self) -> dict[str, str]:
        state = self._fitted()
        kinds = state.engine.schema.kinds
        return {name: kinds[name] for name in state.names or kinds}

    @property
    def learner_(self) -> StreamClassifier:
        return self._fitted().engine.stream.ranker.learner

    @property
    def threshold_(self) -> float | None:
        with self._lock:
            alerts = self._fitted().engine.stream.threshold
            return None if alerts is None else float(alerts.threshold)

    @property
    def n_samples_seen_(self) -> int:
        with self._lock:
            return self.learner_.n_samples_seen_

    @property
    def n_features_in_(self) -> int:
        return self._fitted().n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := self._fitted().names) is None:
            raise AttributeError("This Detector's first rows had no column names.")
        return np.array(names, dtype=object)

    def _encode(self, metadata: Mapping[str, Any] | None = None) -> list[bytes]:
        """The chunks of the detector's file."""
        with self._lock:
            entries = as_json(
                getattr(self, "metadata_", {}) if metadata is None else metadata
            )
            return encode_sections(describe_detector(self) | {"metadata": entries})

    def _score(self, X: Any) -> Floats:
        state = self._fitted()
        encoded = state.engine.encode(state.to_rows(X), learning=False)
        return state.engine.stream.ranker.score(encoded)

    def _learn(
        self,
        state: State,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        ids: Any,
        *,
        delay: Wait | None = None,
        whole: bool = False,
    ) -> Floats:
        """Check everything, then learn. Scores are wanted if there is a `delay`."""
        span = to_span("delay", 0 if delay is None else delay)
        is_first, rows = not state.is_started, state.to_rows(X)
        labels = check_labels(y, n_rows := n_rows_in(rows))
        if not n_rows:
            if whole:
                raise ValueError("There are 0 samples, and so nothing to learn.")
            return np.empty(0)
        named = labels if classes is None else np.append(labels, classes)
        labelling, sides = self._labelling(state, named).after(named)
        sides = sides[:n_rows]
        weighing, weights = state.weighing.after(sample_weight, n_rows)
        if whole:
            _check_whole(labelling, sides, weights)
        if ids is not None:
            ids = np.fromiter(to_ids(ids, n_rows), object, n_rows)

        engine = state.engine
        replay = engine.replay(
            rows,
            Labels(sides, weights, ids, span),
            causal=delay is not None,
            strict=whole or (is_first and isinstance(rows, ColumnTable)),
        )
        state.labelling, state.weighing = labelling, weighing
        self._keep(state)
        warn_of_losses(engine.stream, by_time=span.is_time)
        if is_first:
            warn_if_mostly_positive(labelling.classes, int(sides.sum()), n_rows)
        if delay is None and is_sorted_by_class(sides):
            warnings.warn(
                "The rows are sorted by class, which an online learner cannot learn "
                "well from. Put them in order of time, or shuffle them.",
                stacklevel=3,
            )
        return replay.scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = tags.input_tags.dict = True
        return tags


def _check_whole(labelling: Labelling, y: NDArray[np.uint8], weights: Any) -> None:
    if weights is not None and not weights.any():
        raise ValueError("Every sample weight is zero: there is nothing to learn.")
    if y.all() or not y.any():
        raise ValueError(
            "Ranking needs two classes, but y has only one class: "
            f"{'every' if y.any() else 'no'} row is {labelling.classes.positive!r}. To "
            "start a stream on such rows, call partial_fit."
        )
