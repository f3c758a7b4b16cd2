"""The learners by name, with their settings for long streams."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from koil._estimators.base import StreamClassifier
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._estimators.mkl import MKLClassifier
from koil._estimators.pairwise import KOILClassifier
from koil._estimators.settings import with_plugins_made
from koil._features.scaling import total_variance
from koil._matrices import Matrix
from koil._parameters import ParameterError
from koil._rankers.rescaling import scaled_variance
from koil.kernels import Gaussian, Multiscale

LEARNERS: dict[str, type[StreamClassifier]] = {
    "bayesian": BayesianKOILClassifier,
    "koil": KOILClassifier,
    "mkl": MKLClassifier,
}
# On long streams the paper's learners rank best with a kernel this much wider.
_WIDENING = 4.0
_RUNG = 4.0  # between the gammas of like kernels


def make_learner(name: str) -> StreamClassifier:
    """Return an unfitted learner with the settings for long streams."""
    if name == "bayesian":
        return BayesianKOILClassifier()
    if name == "koil":
        return KOILClassifier(
            kernel=Multiscale(), policy="in-use", n_neighbors=50, C=6.0, eta=1e-3
        )
    if name == "mkl":
        return MKLClassifier(
            kernels=[Gaussian() for _ in range(4)],
            policy="in-use",
            n_neighbors=50,
            C=8.0,
            eta=1e-4,
            discount=0.0,
        )
    expected = f"one of {list(LEARNERS)}, or an instance of one of koil's learners"
    raise ParameterError("learner", expected, name)


def start_learner(
    learner: str | StreamClassifier,
    sample: Matrix,
    *,
    random_state: int | None,
    scale: bool,
) -> StreamClassifier:
    """Return a new learner of the classes 0 and 1, for rows like those of `sample`."""
    is_instance = isinstance(learner, StreamClassifier)
    model = clone(learner) if is_instance else make_learner(cast(str, learner))
    if model.random_state is None:
        model.set_params(random_state=random_state)
    if scales_itself(model):
        model.set_params(scale=scale and model.get_params()["scale"])
    elif scale:
        fill_in_gammas(model, _WIDENING * scaled_variance(sample.shape[1]))
    else:
        fill_in_gammas(model, total_variance(sample))
    return model.partial_fit(sample[:0], np.zeros(0, np.int64), classes=[0, 1])


def scales_itself(learner: StreamClassifier) -> bool:
    """Whether the learner can take raw columns; its scores are then probits too."""
    return isinstance(learner, BayesianKOILClassifier)


def fill_in_gammas(learner: StreamClassifier, variance: float) -> None:
    """Suit each unset gamma to rows whose columns' variances sum to `variance`.

    A kernel's own default, 1 / n_features, would count columns that are kept spare.
    Several kernels of one kind get a ladder of gammas around the suitable one.
    """
    settings = with_plugins_made(learner._current_settings())
    if settings.get("scale"):
        return  # the learned scaling already allows for unused columns
    name = "kernels" if "kernels" in settings else "kernel"
    kernels: Sequence[Any] = settings[name] if name == "kernels" else [settings[name]]
    unset = [k for k in kernels or () if getattr(k, "gamma", 0) is None]
    for kind in set(map(type, unset)):
        alike: list[Any] = [kernel for kernel in unset if type(kernel) is kind]
        for i, kernel in enumerate(alike):
            kernel.gamma = _RUNG ** (i - (len(alike) - 1) / 2) / variance
    if unset:
        learner.set_params(**{name: settings[name]})
