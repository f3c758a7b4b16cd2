"""One model for each partition, merged in a tree."""

import warnings
from typing import Generic, NamedTuple, TypeVar, cast

import dask
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from koil._detector.detector import Detector
from koil._detector.pipeline import Pipeline
from koil._estimators import Estimator, StreamClassifier
from koil._learners import make_rng, reduce_in_pairs
from koil.dask._partitions import (
    Collection,
    Partition,
    align,
    check_table,
    naming_partition,
    split,
    split_together,
    with_structs,
)
from koil.dask._plans import DetectorPlan, Learned, LearnerPlan, ShardPlan

Model = TypeVar("Model", bound=Estimator | Detector)

_FEWEST_TO_JUDGE = 10  # rows of the rarer class


class LearnedShard(NamedTuple, Generic[Learned]):
    """What was learned from one or more partitions."""

    model: Learned | None  # None if they had no rows
    counts: list[NDArray[np.intp]]  # of each class, by partition
    total_weight: float


def fit(
    model: Model,
    X: Collection,
    y: Collection,
    *,
    classes: ArrayLike | None = None,
    sample_weight: Collection = None,
) -> Model:
    """Learn each partition on its own, side by side, and merge the results.

    The work runs now, on the current `distributed.Client` or else on Dask's local
    threads. With `random_state` set, the same partitions give the same bits on any
    number of workers.

    Parameters
    ----------
    model : a Detector or a learner
        Gives the parameters, and is not changed. `shuffle` acts within partitions.
    X : Dask array or DataFrame of shape (n_samples, n_features)
        A Detector reads raw columns, whose kinds it takes from the first 2,000 rows.
    y : str, or Dask array or Series of shape (n_samples,)
        Safest is the name of a column of `X`. A Series needs the partitions and index
        of `X`. Arrays are paired by position, which nothing can check.
    classes : array-like of shape (2,), optional
        The labels. For a bare learner, naming them saves a pass over `y`.
    sample_weight : str, or Dask array or Series of shape (n_samples,), optional

    Returns
    -------
    model
        A new, ordinary model, which can be saved or learn on.
    """
    if not isinstance(model, StreamClassifier | Detector):
        raise TypeError(f"Expected one of koil's models, not {type(model).__name__}.")
    X = check_table(X)
    if y is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    partitions = split_together(X, {"y": y, "sample_weight": sample_weight})
    if isinstance(model, Detector):
        return cast(Model, _fit_detector(model, partitions, classes))

    labels = X[y] if isinstance(y, str) else align(y, X, "y")
    plan = LearnerPlan(model, split(labels), classes)
    shard = _merged(plan, partitions, _seeds(model, len(partitions))).compute()
    _review(shard.counts, plan.labels, by_pairs=not hasattr(model, "predict_proba"))
    return cast(Model, plan.finish(shard.model, model, shard.total_weight))


def _fit_detector(
    model: Detector, partitions: list[Delayed], classes: ArrayLike | None
) -> Detector:
    if len(partitions) == 1:  # nothing to share out, so the bits of one pass
        X, y, weights = partitions[0].compute()
        if classes is None:
            return clone(model).fit(with_structs(X), y, weights)
        return clone(model).partial_fit(with_structs(X), y, classes, weights)

    plan = DetectorPlan(model, partitions, classes)
    seeds = _seeds(model, len(partitions))
    latest = 0 if plan.runs_backwards else len(partitions) - 1
    shared = dask.delayed(plan, traverse=False)
    own, held_back = dask.delayed(learn_latest, nout=2)(
        shared, latest, partitions[latest], seeds[latest]
    )
    merged = _merged(plan, partitions, seeds, {latest: own})
    shard = dask.delayed(learn_held_back)(shared, latest, merged, held_back).compute()
    _review(shard.counts, plan.labels)
    with clone(model).pipeline() as unfitted:
        shard.model.configure(unfitted.settings)
    return Detector.around(shard.model)


def _seeds(model: Estimator | Detector, n: int) -> list[int]:
    """Drawn beforehand, so that a partition that is learned twice gives one model."""
    return make_rng(model.random_state).integers(2**63, size=n).tolist()


def _merged(
    plan: ShardPlan[Learned],
    partitions: list[Delayed],
    seeds: list[int],
    learned: dict[int, Delayed] | None = None,
) -> Delayed:
    """The shard of all the partitions, some of which may be `learned` already."""
    shared = dask.delayed(plan, traverse=False)
    shards = {
        number: dask.delayed(learn_partition)(shared, number, partition, seeds[number])
        for number, partition in enumerate(partitions)
    } | (learned or {})
    merge = dask.delayed(merge_shards)
    return reduce_in_pairs(lambda a, b: merge(shared, a, b), list(shards.values()))


def _review(
    by_partition: list[NDArray[np.intp]],
    labels: list[object],
    *,
    by_pairs: bool = False,
) -> None:
    counts = np.array(by_partition)
    if not counts.size:
        raise ValueError("X has no rows.")
    totals = counts.sum(axis=0)
    rare = int(totals.argmin())
    if not totals[rare]:
        warnings.warn(f"No row is of the class {labels[rare]!r}.", stacklevel=3)
    # A shard learns what sets a row apart only from rows of the other class.
    alone = counts[counts[:, 1 - rare] == 0, rare]
    if 2 * alone[alone >= _FEWEST_TO_JUDGE].sum() > totals[rare]:
        raise ValueError(
            f"The partitions are split by class: most rows of {labels[rare]!r} are in "
            "partitions that hold nothing else. Shuffle the rows across the partitions."
        )
    # The paper's learners learn nothing from one class. A rare one may miss by chance.
    sizes = counts.sum(axis=1)
    by_chance = (1 - totals[rare] / totals.sum()) ** sizes
    excess = np.average((counts[:, rare] == 0) - by_chance, weights=sizes)
    if by_pairs and totals[rare] >= _FEWEST_TO_JUDGE and excess > 0.5:
        raise ValueError(
            f"The partitions are split by class: most have no row of {labels[rare]!r}. "
            "Shuffle the rows across the partitions, or use the Bayesian learner."
        )


# The tasks. Dask shows their names.


def learn_partition(
    plan: ShardPlan[Learned], number: int, partition: Partition, seed: int
) -> LearnedShard[Learned]:
    X, y, weights = partition
    if X.shape[0] == len(y) == 0:
        return LearnedShard(None, [], 0.0)
    with naming_partition(number):
        model, sides = plan.learn(partition, seed)
    weight = len(y) if weights is None else float(np.sum(np.asarray(weights, float)))
    return LearnedShard(model, [np.bincount(sides, minlength=2)], weight)


def merge_shards(
    plan: ShardPlan[Learned], a: LearnedShard[Learned], b: LearnedShard[Learned]
) -> LearnedShard[Learned]:
    models = [shard.model for shard in (a, b) if shard.model is not None]
    model = plan.merge(models) if models else None
    return LearnedShard(model, a.counts + b.counts, a.total_weight + b.total_weight)


def learn_latest(
    plan: DetectorPlan, number: int, partition: Partition, seed: int
) -> tuple[LearnedShard[Pipeline], Partition | None]:
    """Hold the latest rows back: the merged memory knows more than any shard's did."""
    if partition.X.shape[0] == len(partition.y) == 0:
        return LearnedShard(None, [], 0.0), None
    with naming_partition(number):
        model, sides, held_back = plan.learn_most(partition, seed)
    return LearnedShard(model, [np.bincount(sides, minlength=2)], 0.0), held_back


def learn_held_back(
    plan: DetectorPlan,
    number: int,
    merged: LearnedShard[Pipeline],
    rows: Partition | None,
) -> LearnedShard[Pipeline]:
    if rows is None:
        return merged
    with naming_partition(number):
        return merged._replace(model=plan.learn_on(merged.model, rows))
