"""A cross-validated search over `C` and the width of the kernel."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from koil._core.state import State
from koil._parameters import ParameterError, check_flag, check_real
from koil._plugins import make_kernel

__all__ = ["KOILSearchCV"]

_Point = tuple[int, ...]  # an index into each axis of the grid

_PAPER_RANGE = tuple(2.0**power for power in range(-10, 11))
# With every third value tried first, no point of the grid is over one step away.
_STRIDE = 3
# An axis this short is not worth thinning.
_SHORT_AXIS = 7
# The search climbs from this many of the best points, since the scores are noisy.
_N_LEADERS = 3
_DIVERGENCE = "(?s).*(Learning diverged|gave NaN or overflowed)"


class KOILSearchCV(BaseSearchCV):
    """Choose `C` and the kernel's `gamma` by cross-validated AUC.

    It tries every third value of each range, and then the neighbours of the three best
    points until none is left: about 70 of the paper's 441 pairs. Candidates that
    diverge score NaN and lose. The fitted attributes and the methods are those of
    `sklearn.model_selection.GridSearchCV`.

    Parameters
    ----------
    estimator : KOILClassifier, MKLClassifier, or a Pipeline that ends in one
        Set its `random_state` to make the search repeatable.
    Cs : array-like, optional
        The values of `C`. By default the paper's: the powers of two from 2**-10 to
        2**10.
    gammas : array-like, optional
        The values of `gamma`, with the same default. If the learner has no single
        kernel with a `gamma`, only `C` is searched, and this must be None.
    exhaustive : bool, default=False
        Whether to try every point of the grid.
    scoring : str or callable, default="roc_auc"
        One metric, as scikit-learn names it.
    cv : int, splitter or iterable, default=5
        As in `GridSearchCV`. A splitter that shuffles needs an integer seed, since it
        is asked for its folds in each round of the search.
    n_jobs : int or None, default=-1
        The processes to fit in; -1 means one for each core.
    refit : bool or callable, default=True
        Whether to fit the best candidate on all the rows, as `best_estimator_`.
    verbose : int, default=0
    error_score : float or "raise", default=nan
        The score of a candidate that fails.

    Examples
    --------
    >>> from koil import KOILClassifier
    >>> from koil.datasets import make_synthetic
    >>> from koil.tuning import KOILSearchCV
    >>> X, y = make_synthetic("Syn1", random_state=0)
    >>> search = KOILSearchCV(KOILClassifier(), Cs=[1], gammas=[0.1, 30], n_jobs=1)
    >>> search.fit(X, y).best_estimator_.kernel
    Gaussian(gamma=30.0)
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        Cs: ArrayLike | None = None,
        gammas: ArrayLike | None = None,
        exhaustive: bool = False,
        scoring: str | Callable[..., float] = "roc_auc",
        cv: object = 5,
        n_jobs: int | None = -1,
        refit: bool | Callable[..., int] = True,
        verbose: int = 0,
        error_score: float | str = np.nan,
    ) -> None:
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            error_score=error_score,
            return_train_score=False,
        )
        self.Cs = Cs
        self.gammas = gammas
        self.exhaustive = exhaustive

    def _run_search(self, evaluate_candidates: Callable[..., State]) -> None:
        if not isinstance(self.scoring, str) and not callable(self.scoring):
            raise ParameterError("scoring", "one metric, or a function", self.scoring)
        fixed, axes = self._grid()
        shape = [len(values) for values in axes.values()]
        thin = not check_flag("exhaustive", self.exhaustive)
        points = list(product(*(_first_indices(n, thin) for n in shape)))
        tried: list[_Point] = []

        def candidate(point: _Point) -> State:
            pairs = zip(axes.items(), point, strict=True)
            return fixed | {name: values[i] for (name, values), i in pairs}

        with warnings.catch_warnings():
            _ignore_expected_warnings()
            while points:
                try:
                    results = evaluate_candidates([candidate(p) for p in points])
                except ValueError as error:
                    # scikit-learn raises when a whole round fails, even a late one.
                    tolerant = tried and self.error_score != "raise"
                    if tolerant and re.match(_DIVERGENCE, str(error)):
                        break
                    raise
                tried += points
                scores = results["mean_test_score"]
                points = _untried_neighbours(tried, scores, shape)
        if np.isnan(scores).all():
            raise ValueError(
                "No candidate has a score on every fold. Check that each fold holds "
                "both classes, or pass error_score='raise' to see why fits fail."
            )

    def _grid(self) -> tuple[State, Mapping[str, list[float]]]:
        """The parameters that all candidates share, and the values of the others."""
        prefix, learner = _find_learner(self.estimator)
        params = learner.get_params(deep=False)
        if "C" not in params:
            raise ValueError(f"{type(learner).__name__} has no parameter C to tune.")
        axes = {f"{prefix}C": _check_axis("Cs", self.Cs)}

        kernel = params.get("kernel")
        fixed = {}
        if isinstance(kernel, str):  # a name has no parameters to set
            kernel = fixed[f"{prefix}kernel"] = make_kernel(kernel)
        if hasattr(kernel, "get_params") and "gamma" in kernel.get_params():
            axes[f"{prefix}kernel__gamma"] = _check_axis("gammas", self.gammas)
        elif self.gammas is not None:
            expected = "None for a learner without one kernel that has a gamma"
            raise ParameterError("gammas", expected, self.gammas)
        return fixed, axes


def _find_learner(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """The last step of nested pipelines, and the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _check_axis(name: str, values: ArrayLike | None) -> list[float]:
    if values is None:
        return list(_PAPER_RANGE)
    if np.ndim(values) != 1 or np.size(values) == 0:
        raise ParameterError(name, "None or a list of one or more numbers", values)
    return sorted({check_real(name, value) for value in np.asarray(values, object)})


def _first_indices(length: int, thin: bool) -> range:
    return range(1, length, _STRIDE) if thin and length > _SHORT_AXIS else range(length)


def _untried_neighbours(
    tried: Sequence[_Point], scores: NDArray[np.float64], shape: Sequence[int]
) -> list[_Point]:
    """The points next to the best ones, diagonals included."""
    best_first = np.argsort(-scores, kind="stable")  # NaN goes last
    leaders = [tried[i] for i in best_first[:_N_LEADERS] if not np.isnan(scores[i])]
    around: set[_Point] = set()
    for leader in leaders:
        pairs = zip(leader, shape, strict=True)
        around.update(product(*(range(max(i - 1, 0), min(i + 2, n)) for i, n in pairs)))
    return sorted(around.difference(tried))


def _ignore_expected_warnings() -> None:
    """A wide grid is bound to hold bad candidates. The refit warns for itself."""
    for message in (
        "Every similarity between different rows underflows",
        "Learning diverged",
        "One or more of the test scores are non-finite",
    ):
        warnings.filterwarnings("ignore", message)
    warnings.filterwarnings("ignore", _DIVERGENCE, FitFailedWarning)
