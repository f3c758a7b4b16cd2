"""The shards of a Detector, which must all read columns and labels alike."""

from collections import Counter
from copy import deepcopy
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from koil._detector.detector import Detector
from koil._detector.merging import merge_detectors
from koil._detector.state import State, Weighing
from koil._detector.warm_up import SAMPLE_ROWS
from koil._estimators.base import StreamClassifier
from koil._estimators.labels import check_labels, check_present
from koil._estimators.weights import check_weights
from koil._matrices import stack, take
from koil.dask._learners import portable_clone
from koil.dask._partitions import Partition, naming_partition

_ROWS_HELD_BACK = 20_000
_ALERTS_TO_PLACE = 10  # with fewer due, a shard's threshold is the better start
_MOST_LABELS = 1000  # counted in one partition


class DetectorPlan:
    """What every shard of a Detector starts from. It travels to the workers."""

    advice_if_sorted = "Put them in order of time, or shuffle them."
    shuffles = False

    def __init__(
        self,
        model: Detector,
        partitions: list[Delayed],
        classes: ArrayLike | None,
        is_weighted: bool,
    ) -> None:
        self._template = clone(model)
        if isinstance(model.learner, StreamClassifier):
            self._template.set_params(learner=portable_clone(model.learner))
        X, y = _first_rows(partitions)
        counts, self._weighing = Counter(y.tolist()), Weighing()
        if classes is None or is_weighted:
            counts, self._weighing = _survey(partitions)
        # The commonest comes twice, for a detector that takes the rarer as positive.
        named = [*counts, counts.most_common(1)[0][0]]
        if classes is not None:
            named += [
                label for label in np.ravel(classes).tolist() if label not in counts
            ]
        found = np.array(named, dtype=y.dtype if y.dtype == object else None)

        # A pilot settles the kinds, and warns here of what it sees in the first rows.
        pilot = clone(self._template)
        state = pilot._new_state()
        state.labelling, _ = pilot._labelling(state, found).after(found)
        pilot._learn(state, X, y, None, None, None)
        self._schema, self._labelling = state.engine.schema, state.labelling
        self.labels = [self._labelling.negative, self._labelling.positive]

    def learn(self, partition: Partition, seed: int) -> tuple[Any, NDArray[np.uint8]]:
        """Return a new model that has learned the rows, and the side of each."""
        model = clone(self._template).set_params(random_state=seed)
        state = model._new_state()
        state.engine.fix_schema(deepcopy(self._schema))
        state.labelling = deepcopy(self._labelling)
        return self._teach(model, state, partition)

    def learn_on(
        self, merged: Detector, partition: Partition
    ) -> tuple[Any, NDArray[np.uint8]]:
        """`learn` the rows that were held back, with a copy of the merged model."""
        model = deepcopy(merged)  # a task may run twice
        state = model._up_to_date()
        rate = model.false_positive_rate or model.alert_rate or 0
        if rate * len(partition[1]) >= _ALERTS_TO_PLACE:
            state.engine.stream.threshold = state.engine.handling.make_threshold()
        return self._teach(model, state, partition)

    def merge(self, models: list[Any]) -> Any:
        return merge_detectors(models)

    def finish(self, merged: Any, total_weight: float) -> None:
        state = merged._up_to_date()
        state.weighing = deepcopy(self._weighing)

    def _teach(
        self, model: Detector, state: State, partition: Partition
    ) -> tuple[Any, NDArray[np.uint8]]:
        X, y, weights = partition
        # With the mean of all weights behind it, a shard keeps its weight among others.
        total, count = self._weighing.total, self._weighing.count
        state.weighing = Weighing(total * SAMPLE_ROWS, count * SAMPLE_ROWS)
        model._learn(state, X, y, None, weights, None)
        return model, self._labelling.after(check_labels(y, X.shape[0]))[1]


def hold_back(partition: Partition) -> tuple[Partition, Partition]:
    """Split off the last rows, to be learned after the merge.

    The merged memory knows more than any shard's, so the learner and the threshold
    need to see its scores.
    """
    X, y, weights = partition
    rows = range(X.shape[0])
    labels, weights = check_labels(y, len(rows)), check_weights(weights, len(rows))
    first, last = (
        (
            take(X, part),
            take(labels, part),
            None if weights is None else take(weights, part),
        )
        for part in (rows[:-_ROWS_HELD_BACK], rows[-_ROWS_HELD_BACK:])
    )
    return first, last


def _first_rows(partitions: list[Delayed]) -> tuple[Any, NDArray[Any]]:
    """The rows that one pass would take the kinds from, reading few partitions."""
    heads: list[tuple[Any, NDArray[Any]]] = []
    while len(heads) < len(partitions) and sum(len(y) for _, y in heads) < SAMPLE_ROWS:
        numbers = range(len(partitions))[len(heads) : 2 * len(heads) + 1]
        heads += dask.compute(*(dask.delayed(head)(n, partitions[n]) for n in numbers))
    if not (filled := [(X, y) for X, y in heads if len(y)]):
        raise ValueError("X has no rows.")
    X, y = (
        take(stack(parts), range(SAMPLE_ROWS)) for parts in zip(*filled, strict=True)
    )
    return X, y


def head(number: int, partition: Partition) -> tuple[Any, NDArray[Any]]:
    X, y, _ = partition
    with naming_partition(number):
        labels = _checked_labels(X, y)[:SAMPLE_ROWS]
    return take(X, range(len(labels))), labels


def _survey(partitions: list[Delayed]) -> tuple[Counter[Any], Weighing]:
    parts = dask.compute(
        *(dask.delayed(tally)(*item) for item in enumerate(partitions))
    )
    counts, totals, n_weighted = zip(*parts, strict=True)
    return sum(counts, Counter()), Weighing(sum(totals), sum(n_weighted))


def tally(number: int, partition: Partition) -> tuple[Counter[Any], float, int]:
    """A partition's labels, and the sum and number of its weights above 0."""
    X, y, weights = partition
    with naming_partition(number):
        counts = Counter(_checked_labels(X, y).tolist()).most_common(_MOST_LABELS)
        weights = check_weights(weights, X.shape[0])
    if weights is None:
        return Counter(dict(counts)), 0.0, 0
    return Counter(dict(counts)), float(weights.sum()), int(np.count_nonzero(weights))


def _checked_labels(X: Any, y: Any) -> NDArray[Any]:
    labels = check_labels(y, X.shape[0])
    check_present(labels, "y")
    return labels
