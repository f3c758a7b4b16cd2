"""How a partition is learned, and how shards are joined: for a learner or a Detector.

A plan is made once, from a look at the data, and then travels to every worker.
"""

import warnings
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Generic, NamedTuple, Protocol, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from koil._detector.detector import Detector
from koil._detector.merging import merge_pipelines
from koil._detector.pipeline import Pipeline
from koil._detector.settings import Settings
from koil._detector.warm_up import SAMPLE_ROWS
from koil._estimators import Estimator, estimator_around, estimator_for, learner_of
from koil._estimators.inputs import find_classes, to_sides
from koil._events.order import training_order
from koil._labels import check_labels, check_present, is_one_run, is_sorted_by_class
from koil._learners import (
    WEIGHT_TOLERANCE,
    LearnerSpec,
    describe_stray_mean,
    merge_learners,
)
from koil._learners.learner import AnyLearner
from koil._matrices import Matrix, is_sparse, stack, take
from koil._parameters import check_flag
from koil._records import Encoder, InputError, Reporter, Table
from koil.dask._partitions import Partition, naming_partition, with_structs

Sides = NDArray[np.uint8]
Labels = NDArray[np.generic]
Learned = TypeVar("Learned")

_ROWS_HELD_BACK = 20_000
_ALERTS_TO_PLACE = 10  # with fewer due, a shard's threshold is the better start
_MOST_LABELS = 1000  # counted in one partition


class ShardPlan(Protocol, Generic[Learned]):
    labels: list[object]  # of the sides 0 and 1

    def learn(self, partition: Partition, seed: int) -> tuple[Learned, Sides]:
        """A new model that has learned the rows, and the side of each."""

    def merge(self, models: list[Learned]) -> Learned: ...


class LabelCensus(NamedTuple):
    """How often each label occurs, and the sum and number of the weights above 0."""

    counts: Counter[object]
    total_weight: float
    n_weighted: int
    runs: list[object]  # the labels of the first few runs of equal ones


class LearnerPlan:
    def __init__(
        self, model: Estimator, labels: list[Delayed], classes: ArrayLike | None
    ) -> None:
        self._shuffles = check_flag("shuffle", model.shuffle)
        # Workers may not know the names of the plug-ins that were registered here.
        self._spec = LearnerSpec.of(model).portable()
        if classes is None:
            found = dask.compute(*map(dask.delayed(list_labels), labels))
            present = [part for part in found if len(part)]  # the empty have any dtype
            self._classes = find_classes(np.concatenate(present or found), "y")
        else:
            self._classes = find_classes(np.ravel(classes), "classes")
        self.labels: list[object] = self._classes.tolist()

    def learn(self, partition: Partition, seed: int) -> tuple[AnyLearner, Sides]:
        X, y, weights = partition.checked()
        X, rng = X.tocsr() if is_sparse(X) else X, np.random.default_rng(seed)
        sides = to_sides(y, self._classes)
        if self._shuffles or is_sorted_by_class(sides):
            X, y, weights = Partition(X, y, weights).take(rng.permutation(len(y)))
        model = estimator_for(self._spec).set_params(random_state=rng)
        model.partial_fit(take(X, range(0)), y[:0], self._classes)
        learner_of(model).weights_judged = True  # `finish` judges all shards together
        return learner_of(model.partial_fit(X, y, sample_weight=weights)), sides

    def merge(self, models: list[AnyLearner]) -> AnyLearner:
        # They share a spec, but copies of a function in it would not compare equal.
        return merge_learners(models, same_settings=True)

    @staticmethod
    def finish(merged: AnyLearner, model: Estimator, total_weight: float) -> Estimator:
        """Take up the caller's parameters, and warn of what stayed in workers' logs."""
        merged.spec = LearnerSpec.of(model)
        merged.review(final=True, stacklevel=4)
        mean = total_weight / max(merged.n_rows, 1)
        if mean and not 1 / WEIGHT_TOLERANCE <= mean <= WEIGHT_TOLERANCE:
            warnings.warn(describe_stray_mean(mean), stacklevel=3)
        return estimator_around(merged)


class DetectorPlan:
    """All shards read columns, labels and weights as a pilot on the first rows did."""

    def __init__(
        self, model: Detector, partitions: list[Delayed], classes: ArrayLike | None
    ) -> None:
        X, y = _first_rows(partitions)
        tally = _survey(partitions)
        if len(tally.runs) == 2 and is_one_run(min(tally.counts.values()), 1):
            raise ValueError(
                "The partitions are split by class: one label follows the other. Sort "
                "the rows by time, or shuffle them across the partitions."
            )
        self._mean_weight = tally.total_weight / max(tally.n_weighted, 1) or None
        # The commonest comes twice, for a detector that takes the rarer as positive.
        counts = tally.counts if classes is None else Counter(y.tolist())
        named = [*counts, counts.most_common(1)[0][0]]
        if classes is not None:
            named += [c for c in np.ravel(classes).tolist() if c not in counts]

        with clone(model).pipeline() as pilot:  # it warns here of what it sees
            found = np.array(named, dtype=y.dtype if y.dtype == object else None)
            try:
                pilot.labelling, _ = pilot.read_labels(found)
            except InputError as error:  # Its row is one of `found`, not of the data.
                reason = str(error).removeprefix(f"Row {error.row}: ")
                raise Reporter().error(reason, field=error.field) from None
            self._labelling, sides = pilot.read_labels(y)
            rows, sides, _ = _in_order(pilot, Partition(pilot.table(X), sides, None))
            pilot.teach_sides(rows, sides, self._labelling, causal=False)
            self._schema, self._settings = pilot.schema, _portable(pilot.settings)
            self._names = pilot.names
            self.runs_backwards = _runs_backwards(pilot, X, partitions)
        self.labels: list[object] = [self._labelling.negative, self._labelling.positive]

    def learn(self, partition: Partition, seed: int) -> tuple[Pipeline, Sides]:
        pipeline = self._new_pipeline(seed)
        ordered = self._read(pipeline, partition)
        return self._teach(pipeline, ordered), ordered.y

    def learn_most(
        self, partition: Partition, seed: int
    ) -> tuple[Pipeline | None, Sides, Partition]:
        """`learn` all but the latest rows, which are returned for `learn_on`."""
        pipeline = self._new_pipeline(seed)
        ordered = self._read(pipeline, partition)
        first = ordered.take(slice(-_ROWS_HELD_BACK))
        learned = self._teach(pipeline, first) if len(first.y) else None
        return learned, ordered.y, ordered.take(slice(-_ROWS_HELD_BACK, None))

    def learn_on(self, merged: Pipeline | None, latest: Partition) -> Pipeline:
        """Show the learner and the threshold the scores of the merged memory."""
        if merged is None:
            return self._teach(self._new_pipeline(0), latest)
        pipeline = deepcopy(merged)  # a task may run twice
        pipeline.end_warm_up()
        rate = self._settings.false_positive_rate or self._settings.alert_rate or 0
        if rate * len(latest.y) >= _ALERTS_TO_PLACE:
            pipeline.reset_threshold()
        return self._teach(pipeline, latest)

    def merge(self, models: list[Pipeline]) -> Pipeline:
        return merge_pipelines(models)

    def _new_pipeline(self, seed: int) -> Pipeline:
        pipeline = Pipeline(self._settings, seed)
        schema, labelling = deepcopy((self._schema, self._labelling))
        pipeline.naming.names = deepcopy(self._names)
        pipeline.start_from(schema, labelling, self._mean_weight)
        return pipeline

    def _read(self, pipeline: Pipeline, partition: Partition) -> Partition:
        """The rows as `pipeline` takes them, with sides for labels, and in order."""
        X, y, weights = partition.checked()
        pipeline.labelling, sides = pipeline.read_labels(y)
        rows = pipeline.table(with_structs(X, self._schema.kinds))
        return _in_order(pipeline, Partition(rows, sides, weights))

    def _teach(self, pipeline: Pipeline, partition: Partition) -> Pipeline:
        rows, y, weights = partition
        if not pipeline.is_started and isinstance(rows, Table):
            # A pipeline's first rows do not widen a schema that it was given.
            encoder = Encoder(pipeline.schema, self._settings.hints)
            for growth in encoder.encode_growing(rows[:SAMPLE_ROWS])[1]:
                pipeline.use_schema(growth.encoder.schema)
        labelling = pipeline.labelling or self._labelling
        pipeline.teach_sides(rows, y, labelling, weights, causal=False)
        return pipeline


def _portable(settings: Settings) -> Settings:
    learner = settings.learner
    if not isinstance(learner, str):
        learner = LearnerSpec.of(learner).portable()
    return replace(settings, learner=learner, store=None)


def _in_order(pipeline: Pipeline, partition: Partition) -> Partition:
    """By time; or shuffled, if the rows have none and are sorted by class."""
    rows, y, _ = partition
    table = rows if isinstance(rows, Table) else None
    schema = getattr(pipeline, "schema", None)
    order = training_order(table, pipeline.settings.hints, y, schema, is_whole=False)
    if order is None and is_sorted_by_class(y) and not (schema and schema.clock):
        order = np.random.default_rng(pipeline.seed).permutation(len(y))
    return partition if order is None else partition.take(order)


def _runs_backwards(pilot: Pipeline, first: Matrix, partitions: list[Delayed]) -> bool:
    """Whether the last partition is older than the first, as in many exports."""
    if pilot.schema.clock is None:
        return False
    last, y = dask.delayed(head)(len(partitions) - 1, partitions[-1]).compute()
    if not len(y):
        return False
    early, late = (pilot.times(pilot.table(X)) for X in (first, last))
    assert early is not None and late is not None
    return bool(np.fmax.reduce(late) < np.fmax.reduce(early))


def _first_rows(partitions: list[Delayed]) -> tuple[Matrix, Labels]:
    """The rows that one pass would take the kinds from, reading few partitions."""
    heads: list[tuple[Matrix, Labels]] = []
    while len(heads) < len(partitions) and sum(len(y) for _, y in heads) < SAMPLE_ROWS:
        numbers = range(len(partitions))[len(heads) : 2 * len(heads) + 1]
        heads += dask.compute(*(dask.delayed(head)(n, partitions[n]) for n in numbers))
    if not (filled := [(X, y) for X, y in heads if len(y)]):
        raise ValueError("X has no rows.")
    X, y = (
        take(stack(parts), range(SAMPLE_ROWS)) for parts in zip(*filled, strict=True)
    )
    return X, y


def _survey(partitions: list[Delayed]) -> LabelCensus:
    tallies = [dask.delayed(tally)(*item) for item in enumerate(partitions)]
    counts, totals, n_weighted, runs = zip(*dask.compute(*tallies), strict=True)
    return LabelCensus(
        sum(counts, Counter()), sum(totals), sum(n_weighted), _first_runs(chain(*runs))
    )


def _first_runs(labels: Iterable[object]) -> list[object]:
    return [label for label, _ in islice(groupby(labels), 3)]


# The tasks of the first look. Dask shows their names.


def head(number: int, partition: Partition) -> tuple[Matrix, Labels]:
    with naming_partition(number):
        X, y, _ = partition.checked().take(slice(SAMPLE_ROWS))
        return with_structs(X), y


def tally(number: int, partition: Partition) -> LabelCensus:
    with naming_partition(number):
        _, y, weights = partition.checked()
    labels = y.tolist()
    runs = _first_runs(labels)
    counts = Counter(dict(Counter(labels).most_common(_MOST_LABELS)))
    if weights is None:
        return LabelCensus(counts, 0.0, 0, runs)
    return LabelCensus(
        counts, float(weights.sum()), int(np.count_nonzero(weights)), runs
    )


def list_labels(y: ArrayLike) -> Labels:
    """The different labels in `y`, or a few of them if there are too many."""
    column = check_labels(y, len(np.asarray(y)))
    check_present(column, "A partition of y")
    return np.array(list(dict.fromkeys(column.tolist()))[:3], dtype=column.dtype)
