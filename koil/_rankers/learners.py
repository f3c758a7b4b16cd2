"""The learners by name, with their settings for long streams."""

from collections.abc import Sequence
from typing import Any

from koil._estimators.base import StreamClassifier
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._estimators.mkl import MKLClassifier
from koil._estimators.pairwise import KOILClassifier
from koil._estimators.settings import with_plugins_made
from koil._parameters import ParameterError
from koil.kernels import Gaussian, Laplacian, Multiscale, Polynomial

LEARNERS: dict[str, type[StreamClassifier]] = {
    "bayesian": BayesianKOILClassifier,
    "koil": KOILClassifier,
    "mkl": MKLClassifier,
}
_HAVE_GAMMA = Gaussian, Laplacian, Multiscale, Polynomial


def make_learner(name: str) -> StreamClassifier:
    """Return an unfitted learner with the settings for long streams."""
    if name == "bayesian":
        return BayesianKOILClassifier()
    if name == "koil":
        return KOILClassifier(
            kernel=Gaussian(), policy="rs++", n_neighbors=20, eta=1e-4
        )
    if name == "mkl":
        return MKLClassifier(policy="rs++", n_neighbors=20, eta=1e-4)
    expected = f"one of {list(LEARNERS)}, or an instance of one of koil's learners"
    raise ParameterError("learner", expected, name)


def scales_itself(learner: StreamClassifier) -> bool:
    """Whether the learner can take raw columns; its scores are then probits too."""
    return isinstance(learner, BayesianKOILClassifier)


def fill_in_gammas(learner: StreamClassifier, variance: float) -> None:
    """Suit each unset gamma to rows whose columns' variances sum to `variance`.

    A kernel's own default, 1 / n_features, would count columns that are kept spare.
    """
    settings = with_plugins_made(learner._current_settings())
    if settings.get("scale"):
        return  # the learned scaling already allows for unused columns
    name = "kernels" if "kernels" in settings else "kernel"
    kernels: Sequence[Any] = settings[name] if name == "kernels" else [settings[name]]
    for kernel in kernels or ():
        if isinstance(kernel, _HAVE_GAMMA) and kernel.gamma is None:
            kernel.gamma = 1.0 / variance
            learner.set_params(**{name: settings[name]})
