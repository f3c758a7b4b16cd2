"""One model for each partition, merged in a tree."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from koil._estimators import labels
from koil._estimators.base import StreamClassifier
from koil._estimators.merging import Model, merge_models, reduce_in_pairs
from koil._estimators.settings import make_rng, with_plugins_made
from koil._estimators.weights import WEIGHT_TOLERANCE, describe_stray_mean
from koil._parameters import check_flag
from koil.dask._partitions import align, check_table, split_together

# Warn if one-class partitions hold this much more of the rows than chance would give.
_SUSPECT_SHARE = 0.25


class Shard(NamedTuple):
    """What was learned from one or more partitions."""

    model: Any  # None if they had no rows
    counts: list[NDArray[np.intp]]  # of each class, by partition
    n_sorted: int  # partitions whose rows were learned class by class
    total_weight: float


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
    model : KOILClassifier, MKLClassifier or BayesianKOILClassifier
        Gives the parameters, and is not changed. `shuffle` acts within partitions.
    X : Dask array or DataFrame of shape (n_samples, n_features)
    y : str, or Dask array or Series of shape (n_samples,)
        Safest is the name of a column of `X`. A Series needs the partitions and index
        of `X`. Arrays are paired by position, which nothing can check.
    classes : array-like of shape (2,), optional
        Both labels. Naming them saves a pass over `y`.
    sample_weight : str, or Dask array or Series of shape (n_samples,), optional

    Returns
    -------
    model
        A new, ordinary model, which can be saved or learn on.
    """
    if not isinstance(model, StreamClassifier):
        raise TypeError(f"Expected one of koil's models, not {type(model).__name__}.")
    check_flag("shuffle", model.shuffle)
    X = check_table(X)
    if y is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    partitions = split_together(X, {"y": y, "sample_weight": sample_weight})
    # Workers may not know the names that were registered here.
    template = clone(model).set_params(**with_plugins_made(model._current_settings()))
    template.set_params(random_state=None)
    if classes is None:
        pair = _find_classes(X[y] if isinstance(y, str) else align(y, X, "y"))
    else:
        pair = labels.find_classes(np.ravel(classes), "classes")

    # Seeds are drawn here, so that a partition learned twice gives the same model.
    seeds = make_rng(model.random_state).integers(2**63, size=X.npartitions).tolist()
    shared = dask.delayed(template, traverse=False)
    shards = [
        dask.delayed(learn_partition)(shared, pair, number, partition, seeds[number])
        for number, partition in enumerate(partitions)
    ]
    shard = reduce_in_pairs(dask.delayed(merge_shards), shards).compute()

    _review(np.array(shard.counts), shard.n_sorted, pair)
    fitted = shard.model.set_params(**clone(model).get_params(deep=False))
    fitted._install(fitted._learner, fitted._current_settings(), fitted.classes_)
    fitted._review(final=True)  # what workers warn of stays in their logs
    mean_weight = shard.total_weight / max(fitted.n_samples_seen_, 1)
    if mean_weight and not 1 / WEIGHT_TOLERANCE <= mean_weight <= WEIGHT_TOLERANCE:
        warnings.warn(describe_stray_mean(mean_weight), stacklevel=2)
    return fitted


def learn_partition(
    template: StreamClassifier,
    classes: NDArray[Any],
    number: int,
    partition: tuple[Any, Any, Any],
    seed: int,
) -> Shard:
    X, y, weights = partition
    if X.shape[0] == len(y) == 0:
        return Shard(None, [], 0, 0.0)
    rng = np.random.default_rng(seed)
    model = clone(template).set_params(random_state=rng)
    with _naming_partition(number):
        matrix, y, weights = model._check_batch(X, y, weights, min_rows=1)
        sides = labels.to_sides(y, classes)
        if model.shuffle:
            order = rng.permutation(len(y))
            X, y = (
                _safe_indexing(X if hasattr(X, "columns") else matrix, order),
                y[order],
            )
            weights = None if weights is None else weights[order]
        model.partial_fit(
            X.head(0) if hasattr(X, "iloc") else matrix[:0], y[:0], classes
        )
        model._weights_judged = True  # `fit` judges those of all partitions together
        model.partial_fit(X, y, classes, weights)
    is_sorted = not model.shuffle and labels.is_sorted_by_class(sides)
    weight = len(y) if weights is None else float(weights.sum())
    return Shard(model, [np.bincount(sides, minlength=2)], int(is_sorted), weight)


def merge_shards(a: Shard, b: Shard) -> Shard:
    models = [shard.model for shard in (a, b) if shard.model is not None]
    # They share a template, but copies of a function in it would not compare equal.
    model = merge_models(models, same_settings=True) if models else None
    weight = a.total_weight + b.total_weight
    return Shard(model, a.counts + b.counts, a.n_sorted + b.n_sorted, weight)


def list_labels(y: Any) -> NDArray[Any]:
    """The different labels in `y`, or a few of them if there are too many."""
    column = labels.check_labels(y, len(y))
    labels.check_present(column, "A partition of y")
    return np.array(list(dict.fromkeys(column.tolist()))[:3], dtype=column.dtype)


def _find_classes(y: Any) -> NDArray[Any]:
    found = dask.compute(*map(dask.delayed(list_labels), np.ravel(y.to_delayed())))
    present = [part for part in found if len(part)]  # empty ones have any dtype
    return labels.find_classes(np.concatenate(present or found), "y")


@contextmanager
def _naming_partition(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if type(error) is ValueError:
            error.args = (f"In partition {number}: {error}",)
        raise


def _review(counts: NDArray[np.intp], n_sorted: int, classes: NDArray[Any]) -> None:
    if not counts.size:
        raise ValueError("X has no rows.")
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1)
    if not totals.all():
        missing = classes.tolist()[totals.argmin()]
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
            "which an online learner cannot learn well from. Pass shuffle=True.",
            stacklevel=3,
        )
