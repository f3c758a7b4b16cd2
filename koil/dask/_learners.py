"""The shards of a learner."""

import warnings
from typing import Any

import dask
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from koil._estimators import labels
from koil._estimators.base import StreamClassifier
from koil._estimators.merging import merge_models
from koil._estimators.settings import with_plugins_made
from koil._estimators.weights import WEIGHT_TOLERANCE, describe_stray_mean
from koil._matrices import take
from koil._parameters import check_flag
from koil.dask._partitions import Partition


class LearnerPlan:
    """What every shard of a learner starts from. It travels to the workers."""

    advice_if_sorted = "Pass shuffle=True."

    def __init__(
        self, model: StreamClassifier, y: Any, classes: ArrayLike | None
    ) -> None:
        self.shuffles = check_flag("shuffle", model.shuffle)
        self._template = portable_clone(model).set_params(random_state=None)
        if classes is None:
            self._classes = _find_classes(y)
        else:
            self._classes = labels.find_classes(np.ravel(classes), "classes")
        self.labels = self._classes.tolist()

    def learn(self, partition: Partition, seed: int) -> tuple[Any, NDArray[np.uint8]]:
        """Return a new model that has learned the rows, and the side of each."""
        X, y, weights = partition
        rng = np.random.default_rng(seed)
        model = clone(self._template).set_params(random_state=rng)
        matrix, y, weights = model._check_batch(X, y, weights, min_rows=1)
        sides = labels.to_sides(y, self._classes)
        X = X if hasattr(X, "iloc") else matrix
        if self.shuffles:
            order = rng.permutation(len(y))
            X, y = take(X, order), y[order]
            weights = None if weights is None else weights[order]
        model.partial_fit(take(X, range(0)), y[:0], self._classes)
        model._weights_judged = True  # `finish` judges those of all shards together
        return model.partial_fit(X, y, sample_weight=weights), sides

    def merge(self, models: list[Any]) -> Any:
        # They share a template, but copies of a function in it would not compare equal.
        return merge_models(models, same_settings=True)

    def finish(self, merged: Any, total_weight: float) -> None:
        """Take up the caller's parameters, and warn of what stayed in workers' logs."""
        merged._install(merged._learner, merged._current_settings(), merged.classes_)
        merged._review(final=True)
        mean = total_weight / max(merged.n_samples_seen_, 1)
        if mean and not 1 / WEIGHT_TOLERANCE <= mean <= WEIGHT_TOLERANCE:
            warnings.warn(describe_stray_mean(mean), stacklevel=3)


def portable_clone(model: StreamClassifier) -> Any:
    """Workers may not know the names of the plug-ins that were registered here."""
    return clone(model).set_params(**with_plugins_made(model._current_settings()))


def list_labels(y: Any) -> NDArray[Any]:
    """The different labels in `y`, or a few of them if there are too many."""
    column = labels.check_labels(y, len(y))
    labels.check_present(column, "A partition of y")
    return np.array(list(dict.fromkeys(column.tolist()))[:3], dtype=column.dtype)


def _find_classes(y: Any) -> NDArray[Any]:
    found = dask.compute(*map(dask.delayed(list_labels), np.ravel(y.to_delayed())))
    present = [part for part in found if len(part)]  # empty ones have any dtype
    return labels.find_classes(np.concatenate(present or found), "y")
