"""The public class: a scikit-learn classifier for raw records, around a pipeline."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from koil._core.state import State
from koil._detector.lock import Locked
from koil._detector.naming import Data, Row, is_batch, n_rows_in
from koil._detector.pipeline import Pipeline
from koil._detector.reasons import Explanation
from koil._detector.saving import (
    Snapshot,
    from_sections,
    load_pipeline,
    to_own_sections,
)
from koil._detector.settings import ColumnNames, Settings
from koil._detector.verdicts import Outcome, Verdict
from koil._estimators import Estimator, estimator_around, estimator_for
from koil._events.lessons import Floats
from koil._events.order import training_order
from koil._events.spans import Wait, to_span
from koil._labels import check_labels, is_many, is_sorted_by_class, to_ids
from koil._learners import LearnerSpec, Seed, check_weights
from koil._model.remembering import DEFAULT_MEMORY_SIZE
from koil._parameters import as_json, check_integer
from koil._persistence.disk import FilePath
from koil._records import Table
from koil.io import Sources

_SINGLE = frozenset([str, int, bool, np.int64])  # known at a glance to be one value
_PARAMETERS = tuple(field.name for field in fields(Settings))


class Detector(ClassifierMixin, Locked, BaseEstimator):
    """Learns to rank rare events from raw records, with labels on time or late.

    It reads numbers, categories, IDs, text and times from a pandas, polars or Arrow
    frame or from dicts, and remembers entities and words in a table of fixed size.
    Any threads may use it at once. Scores rise towards the positive label, except
    that `decision_function` and `predict_proba` follow `classes_`.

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
    time_format : str, optional
        How times are written, in `strptime`'s codes, if koil cannot tell; and what a
        zone's name means, as in "CST=-06:00".
    keep_case : a column, several or True, optional
        Categories in which case matters.
    false_positive_rate, alert_rate : float, optional
        The share of the negatives, or of all rows, to alert on. With neither, a row
        alerts if it is more likely positive than not.
    let_through : float, default=0.0
        If alerts are blocked, the share of them to draw and let through.
    negative_after : "auto", int, str, timedelta or None, default="auto"
        When an event with no label is presumed negative: at the pace of the reports,
        after so many rows, after a time such as "30d", or never.
    memory_size : int, optional
        The bytes for entities and words.
    max_waiting : int, optional
        How many observed events may wait for their labels.
    store : path, optional
        The folder of the ledger. By default it is beside the saved model.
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

    metadata_: State
    _pipeline: Pipeline | None = None
    _unstarted: Pipeline | None = None  # which has had labels, but no event
    _is_current = True  # whether the pipeline has the parameters as they are now

    def __init__(
        self,
        learner: str | Estimator = "bayesian",
        *,
        positive: object = None,
        negative: object = None,
        categories: ColumnNames = (),
        words: ColumnNames = (),
        numbers: ColumnNames = (),
        ignore: ColumnNames = (),
        time: str | None = None,
        time_format: str | None = None,
        keep_case: ColumnNames | bool = (),
        false_positive_rate: float | None = None,
        alert_rate: float | None = None,
        let_through: float = 0.0,
        negative_after: Wait | None = "auto",
        memory_size: int = DEFAULT_MEMORY_SIZE,
        max_waiting: int | None = None,
        store: FilePath | None = None,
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
        self.time_format = time_format
        self.keep_case = keep_case
        self.false_positive_rate = false_positive_rate
        self.alert_rate = alert_rate
        self.let_through = let_through
        self.negative_after = negative_after
        self.memory_size = memory_size
        self.max_waiting = max_waiting
        self.store = store
        self.random_state = random_state

    # Rows that come with their labels

    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        ids: object = None,
    ) -> Self:
        """Forget what was learned, and learn the rows in one pass, in order of time.

        Parameters
        ----------
        X : frame, list of dicts, or matrix
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            In any unit: each is divided by the mean of those so far.
        ids : list, optional
            Keeps the recent rows open to `label`, and names them in `explain`.
        """
        with self._lock:
            pipeline = Pipeline(self._settings())
            _teach(pipeline, X, y, None, sample_weight, ids, is_whole=True)
            self._pipeline, self._is_current = pipeline, True
            self.__dict__.pop("metadata_", None)
            self.__dict__.pop("_unstarted", None)
        return self

    def partial_fit(
        self,
        X: Data,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        ids: object = None,
    ) -> Self:
        """Learn more rows. Past the first 2,000, any chunking gives the same model."""
        with self.pipeline() as pipeline:
            _teach(pipeline, X, y, classes, sample_weight, ids)
        return self

    def test_then_train(
        self,
        X: Data,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        delay: Wait = 0,
        ids: object = None,
    ) -> Floats:
        """Replay rows as if live: score each, and learn it once its label is due.

        With `delay=n`, row i is learned just after row i + n is scored; with "7d",
        before the first row that is so much later. Labels that are not yet due wait
        for the next call.
        """
        with self.pipeline() as pipeline:
            return _teach(pipeline, X, y, classes, sample_weight, ids, delay=delay)

    def learn_one(
        self, record: Row, y: object, sample_weight: float | None = None
    ) -> Self:
        """Learn one record, a dict, with little overhead."""
        with self._lock:
            if self._pipeline is not None and self._is_current:
                self._pipeline.teach_one(record, y, sample_weight)
                return self
            with self.pipeline() as pipeline:
                pipeline.teach_one(record, y, sample_weight)
        return self

    def learn_file(
        self,
        source: Sources,
        *,
        delay: Wait = 0,
        shuffle: bool = False,
        checkpoint: FilePath | None = None,
        **options: Any,
    ) -> State:
        """Test and train on a file in constant memory, as `koil train` does.

        Parameters
        ----------
        source, **options
            As for `koil.io.read`; name the `label` column.
        delay : int, str or timedelta, default=0
            As for `test_then_train`, but the last labels are learned at the end.
        shuffle : bool, default=False
            Take the rows in random order, which reads them all into memory.
        checkpoint : path, optional
            Save there every few seconds, and at the end. Loaded from one, a detector
            takes up the same file where it stopped.

        Returns
        -------
        dict
            The figures that `koil train --json` prints.
        """
        from koil._runs.train import learn_file

        with self._saving, self.pipeline() as pipeline:
            return learn_file(
                pipeline,
                source,
                delay=delay,
                shuffle=shuffle,
                checkpoint=checkpoint,
                metadata=getattr(self, "metadata_", None),
                **options,
            )

    # Events now, and their labels later

    @overload
    def observe(self, record: Mapping[str, object], id: object = None) -> Verdict: ...
    @overload
    def observe(self, record: Data, id: object = None) -> list[Verdict]: ...
    def observe(self, record: Row | Data, id: object = None) -> Verdict | list[Verdict]:
        """Score an event, count it in its entities' history, and await its label.

        Parameters
        ----------
        record : dict, or for a batch a frame or a list of dicts
        id : str or int, or a list of them, optional
            By which `label` finds the event; by default one is made up. The same record
            under the same ID counts once; another under a waiting ID is an error.

        Returns
        -------
        Verdict, or a list of them
        """
        with self._lock:
            if type(record) is dict and self._pipeline is not None and self._is_current:
                return self._pipeline.observe_one(record, id)
            with self.pipeline() as pipeline:
                if is_batch(record):
                    return list(pipeline.observe(pipeline.table(record), id))
                return pipeline.observe_one(record, id)

    def label(
        self, id: object, label: object, *, at: object = None
    ) -> Outcome | list[Outcome]:
        """Give an event its label, or several events theirs. A new one replaces it.

        Parameters
        ----------
        id : str or int, or a list of them
        label : a label or None, or a list of them
            None says that the event was blocked, and so is not to be learned.
        at : a time or a row number, or a list of them, optional
            When the label was made; by default now, on the events' clock.

        Returns
        -------
        str, or a list of them
            "learned", "blocked", or "held" if it waits for its turn. With an
            `EventWarning`: "repeated", "corrected", "too late" or "unknown".
        """
        with self._lock:
            pipeline = self._pipeline
            if pipeline is None:
                pipeline = self._unstarted = self._fresh()
            elif not self._is_current:
                pipeline = self._current()
            if (type(id) in _SINGLE and type(label) in _SINGLE) or not (
                is_many(id) or is_many(label) or type(label) is tuple
            ):
                return pipeline.label_one(id, label, at)
            return pipeline.label(id, label, at)

    def withdraw(self, since: object) -> int:
        """Take back the labels that came at or after a time, or row; count them."""
        with self._lock:
            return self._current().withdraw(since)

    def forget(self, /, **values: object) -> int:
        """Erase an entity, as in `forget(customer="C17")`; count its erased events.

        The next `save` erases it on disk too.
        """
        with self._lock:
            return self._current().forget(values)

    def health(self) -> State:
        """Report on the latest 10,000 events that can be judged, and on what waits."""
        with self._lock:
            return self._fitted().health()

    # Scoring, which changes nothing

    def score_one(self, record: Row) -> float:
        """Score one record with little overhead; 0.0 if none has come before."""
        with self._lock:
            return 0.0 if self._pipeline is None else self._pipeline.score_alone(record)

    def decision_function(self, X: Data) -> Floats:
        """Score each row. These scores rise towards `classes_[1]`."""
        with self._lock:
            pipeline = self._fitted()
            return pipeline.sign * pipeline.score(pipeline.table(X)).scores

    def predict_proba(self, X: Data) -> Floats:
        """Return each class's probability: the normal distribution of the score."""
        with self._lock:
            self._fitted().require_probabilities()
            scores = self.decision_function(X)
        return ndtr(np.column_stack([-scores, scores]))

    def predict(self, X: Data) -> NDArray[np.generic]:
        """Return the positive label for the rows that would alert, else the other."""
        with self._lock:
            pipeline = self._current()
            alerts = pipeline.score(pipeline.table(X)).alerts
            return self.classes_[(alerts == (pipeline.sign > 0)).astype(np.intp)]

    def score_file(self, source: Sources, **options: object) -> Floats:
        """Return the scores that `koil score` writes, with `koil.io.read`'s options."""
        from koil._runs.score import score_file

        with self._lock:
            return score_file(self._current(), source, **options)

    def explain(
        self, record: Row = None, *, id: object = None, n_similar: int = 5
    ) -> Explanation:
        """Take a score apart by column, and find the stored cases like its record.

        That is the score that `record` would get now or, with `id`, the one that a kept
        event was given.
        """
        check_integer("n_similar", n_similar, at_least=0)
        with self._lock:
            if id is None:
                return self._fitted().explain(record, n_similar)
            return self._fitted().explain_event(id, record, n_similar)

    # Saving

    def save(
        self, path: FilePath, *, metadata: Mapping[str, object] | None = None
    ) -> None:
        """Write the detector to a file in one step, and its events to `path`.ledger.

        `metadata` is anything that `json.dumps` takes, and becomes `metadata_`.
        """
        entries = getattr(self, "metadata_", {}) if metadata is None else metadata
        with self._saving:
            with self._lock:
                snapshot = Snapshot(self._current(), path, entries)
            snapshot.write()
        if metadata is not None:
            self.metadata_ = as_json(metadata)

    @classmethod
    def load(cls, path: FilePath, *, max_memory: int | None = None) -> Self:
        """Read any model that `save` or `koil train` wrote, ready for raw records."""
        return cls.around(*load_pipeline(path, max_memory))

    # What was learned

    @property
    def classes_(self) -> NDArray[np.generic]:
        labelling = self._fitted().labelling
        return np.array([False, True]) if labelling is None else labelling.pair

    @property
    def columns_(self) -> dict[str, str]:
        pipeline = self._fitted()
        kinds = pipeline.schema.kinds
        return {name: kinds[name] for name in pipeline.names or kinds}

    @property
    def learner_(self) -> Estimator:
        return estimator_around(self._fitted().model.learner)

    @property
    def threshold_(self) -> float | None:
        with self._lock:
            alerts = self._fitted().threshold
            return None if alerts is None else float(alerts.threshold)

    @property
    def n_samples_seen_(self) -> int:
        return self._fitted().n_learned

    @property
    def n_features_in_(self) -> int:
        pipeline = self._fitted()
        return pipeline.naming.width(pipeline.schema)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if (names := self._fitted().names) is None:
            raise AttributeError("This Detector's first rows had no column names.")
        return np.array(names, dtype=object)

    # Keeping the pipeline in step with the parameters

    def set_params(self, **params: object) -> Self:
        """Set parameters, such as `learner__budget`, as for any estimator.

        In mid-stream, those of alerts, waiting and memory, and what the learner can
        adjust, apply from the next row. The others need a new `fit`.
        """
        learner = params.get("learner", self.learner)
        if isinstance(learner, str) and any(k.startswith("learner__") for k in params):
            params["learner"] = estimator_for(LearnerSpec.of(learner))
        with self._lock:
            super().set_params(**params)
            self._is_current = self._pipeline is None
        return self

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in _PARAMETERS and self._pipeline is not None:
            self._is_current = False

    @contextmanager
    def pipeline(self) -> Iterator[Pipeline]:
        """Lend the pipeline to one of koil's drivers, shutting other threads out.

        :meta private:
        """
        with self._lock:
            pipeline = self._fresh() if self._pipeline is None else self._current()
            try:
                yield pipeline
            finally:
                if pipeline.is_started:
                    self._pipeline = pipeline
                    self.__dict__.pop("_unstarted", None)

    @classmethod
    def around(cls, pipeline: Pipeline, metadata: State | None = None) -> Self:
        """A detector for a pipeline that has started.

        :meta private:
        """
        parameters = {name: getattr(pipeline.settings, name) for name in _PARAMETERS}
        if not isinstance(parameters["learner"], str):
            parameters["learner"] = estimator_for(parameters["learner"])
        self = cls(**parameters)
        self._pipeline = pipeline
        if metadata is not None:
            self.metadata_ = metadata
        return self

    def _settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in _PARAMETERS})

    def _fresh(self) -> Pipeline:
        if self._unstarted is None:
            return Pipeline(self._settings())
        self._unstarted.configure(self._settings())
        return self._unstarted

    def _fitted(self) -> Pipeline:
        if self._pipeline is None:
            raise NotFittedError(
                "This Detector is not fitted yet. Call fit, partial_fit or observe."
            )
        return self._pipeline

    def _current(self) -> Pipeline:
        pipeline = self._fitted()
        if not self._is_current:
            pipeline.configure(self._settings())
            self._is_current = True
        return pipeline

    def __getstate__(self) -> State:
        with self._lock:
            attributes = dict(super().__getstate__())
            del attributes["_lock"], attributes["_saving"]
            if self._pipeline is not None:
                attributes["_pipeline"] = deepcopy(to_own_sections(self._pipeline))
        return attributes

    def __setstate__(self, attributes: State) -> None:
        sections = attributes.get("_pipeline")
        super().__setstate__(attributes | {"_pipeline": None})
        self._pipeline = sections and from_sections(sections)

    def __sklearn_is_fitted__(self) -> bool:
        return self._pipeline is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = tags.input_tags.dict = True
        return tags


def _teach(
    pipeline: Pipeline,
    X: Data,
    y: ArrayLike,
    classes: ArrayLike | None,
    sample_weight: ArrayLike | None,
    ids: object,
    *,
    delay: Wait | None = None,
    is_whole: bool = False,
) -> Floats:
    """Teach rows in order of time, and return their scores in the order given."""
    span, rows = to_span("delay", 0 if delay is None else delay), pipeline.table(X)
    labels = check_labels(y, n_rows := n_rows_in(rows))
    if not n_rows:
        if is_whole:
            raise ValueError("There are 0 samples, and so nothing to learn.")
        return np.empty(0)
    labelling, sides = pipeline.read_labels(labels, classes)
    weights = check_weights(sample_weight, n_rows)
    names = None if ids is None else to_ids(ids, n_rows)
    if is_whole and weights is not None and not weights.any():
        raise ValueError("Every sample weight is zero: there is nothing to learn.")
    if is_whole and (sides.all() or not sides.any()):
        raise ValueError(
            "Ranking needs two classes, but y has only one class: "
            f"{'every' if sides.any() else 'no'} row is {labelling.classes.positive!r}."
            " To start a stream on such rows, call partial_fit."
        )

    is_matrix = pipeline.names is None
    order = training_order(
        rows if isinstance(rows, Table) else None,
        pipeline.settings.hints,
        sides,
        pipeline.schema if pipeline.is_started else None,
        is_whole=not (pipeline.is_started or is_matrix),
    )
    if order is None and is_matrix and is_whole and is_sorted_by_class(sides):
        # A bare matrix has no time to lose, and scikit-learn's own come sorted so.
        order = np.random.default_rng(pipeline.seed).permutation(n_rows)
    if order is not None:
        rows, sides = rows[order], sides[order]
        weights = None if weights is None else weights[order]
        names = names and [names[row] for row in order.tolist()]
    scores = pipeline.teach_sides(
        rows,
        sides,
        labelling,
        weights,
        names,
        span,
        delay is not None,
        is_whole=is_whole,
    ).scores
    return scores if order is None else scores[np.argsort(order)]
