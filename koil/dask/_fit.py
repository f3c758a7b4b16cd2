"""One model for each partition, merged in a tree."""

import warnings
from typing import Any, NamedTuple, TypeVar

import dask
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from koil._detector.detector import Detector
from koil._detector.encoded import EncodedModel
from koil._estimators.base import StreamClassifier
from koil._estimators.labels import is_sorted_by_class
from koil._estimators.merging import reduce_in_pairs
from koil._estimators.settings import make_rng
from koil.dask._detectors import DetectorPlan, hold_back
from koil.dask._learners import LearnerPlan
from koil.dask._partitions import (
    Partition,
    align,
    check_table,
    naming_partition,
    split_together,
)

Model = TypeVar("Model", bound=StreamClassifier | Detector)
Plan = DetectorPlan | LearnerPlan

# Warn if one-class partitions hold this much more of the rows than chance would give.
_SUSPECT_SHARE = 0.25


class Shard(NamedTuple):
    """What was learned from one or more partitions."""

    model: Any  # None if they had no rows
    counts: list[NDArray[np.intp]]  # of each class, by partition
    n_sorted: int  # partitions whose rows were learned class by class
    total_weight: float


_EMPTY = Shard(None, [], 0, 0.0)


def fit(
    model: Model,
    X: Any,
    y: Any,
    *,
    classes: ArrayLike | None = None,
    sample_weight: Any = None,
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
        The labels. Naming them saves a pass over `y`.
    sample_weight : str, or Dask array or Series of shape (n_samples,), optional

    Returns
    -------
    model
        A new, ordinary model, which can be saved or learn on.
    """
    if type(model) is EncodedModel:  # type: ignore[comparison-overlap]
        raise TypeError(
            "Open a model from koil train with koil.Detector.load to refit it."
        )
    if not isinstance(model, StreamClassifier | Detector):
        raise TypeError(f"Expected one of koil's models, not {type(model).__name__}.")
    X = check_table(X)
    if y is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    partitions = split_together(X, {"y": y, "sample_weight": sample_weight})
    plan: Plan
    if isinstance(model, Detector):
        plan = DetectorPlan(model, partitions, classes, sample_weight is not None)
    else:
        column = X[y] if isinstance(y, str) else align(y, X, "y")
        plan = LearnerPlan(model, column, classes)

    # Seeds are drawn here, so that a partition learned twice gives the same model.
    seeds = make_rng(model.random_state).integers(2**63, size=X.npartitions).tolist()
    shared = dask.delayed(plan, traverse=False)
    last_rows = None
    if isinstance(plan, DetectorPlan) and len(partitions) > 1:
        partitions[-1], last_rows = dask.delayed(hold_back, nout=2)(partitions[-1])
    shards = [
        dask.delayed(learn_partition)(shared, number, partition, seeds[number])
        for number, partition in enumerate(partitions)
    ]
    merge = dask.delayed(merge_shards)
    shard = reduce_in_pairs(lambda a, b: merge(shared, a, b), shards)
    if last_rows is not None:
        number = len(partitions) - 1
        shard = dask.delayed(learn_partition)(
            shared, number, last_rows, seeds[-1], shard
        )
    shard = shard.compute()

    _review(np.array(shard.counts), shard.n_sorted, plan)
    fitted = shard.model.set_params(**clone(model).get_params(deep=False))
    plan.finish(fitted, shard.total_weight)
    return fitted


def learn_partition(
    plan: Plan, number: int, partition: Partition, seed: int, earlier: Shard = _EMPTY
) -> Shard:
    """Teach a new model, or go on with that of the `earlier` partitions."""
    X, y, weights = partition
    if X.shape[0] == len(y) == 0:
        return earlier
    with naming_partition(number):
        if isinstance(plan, DetectorPlan) and earlier.model is not None:
            model, sides = plan.learn_on(earlier.model, partition)
        else:
            model, sides = plan.learn(partition, seed)
    is_sorted = not plan.shuffles and is_sorted_by_class(sides)
    weight = len(y) if weights is None else float(np.sum(np.asarray(weights, float)))
    counts = [*earlier.counts, np.bincount(sides, minlength=2)]
    return Shard(
        model, counts, earlier.n_sorted + is_sorted, earlier.total_weight + weight
    )


def merge_shards(plan: Plan, a: Shard, b: Shard) -> Shard:
    models = [shard.model for shard in (a, b) if shard.model is not None]
    model = plan.merge(models) if models else None
    weight = a.total_weight + b.total_weight
    return Shard(model, a.counts + b.counts, a.n_sorted + b.n_sorted, weight)


def _review(counts: NDArray[np.intp], n_sorted: int, plan: Plan) -> None:
    if not counts.size:
        raise ValueError("X has no rows.")
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1)
    if not totals.all():
        missing = plan.labels[totals.argmin()]
        warnings.warn(f"No row is of the class {missing!r}.", stacklevel=3)
        return
    # Where a class is rare enough, partitions without it are no sign of sorting.
    by_chance = ((totals / totals.sum()) ** sizes[:, None]).sum(axis=1)
    one_class = counts.min(axis=1) == 0
    excess = np.average(one_class - by_chance, weights=sizes)
    if totals.min() >= 10 and excess > _SUSPECT_SHARE:
        warnings.warn(
            f"The partitions are split by class: {one_class.sum()} of {len(sizes)} "
            "hold one class only, so the merged model will rank worse than it could. "
            "Shuffle the rows across the partitions.",
            stacklevel=3,
        )
    elif n_sorted:
        warnings.warn(
            f"The rows of {n_sorted} of {len(sizes)} partitions are sorted by class, "
            f"which an online learner cannot learn well from. {plan.advice_if_sorted}",
            stacklevel=3,
        )
