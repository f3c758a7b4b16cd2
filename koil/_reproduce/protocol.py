"""What is measured on one data set, as JSON (see docs/evidence/reproduction.md)."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from koil import KOILClassifier, MKLClassifier
from koil._core.state import State
from koil._estimators import Estimator
from koil._matrices import Matrix
from koil._reproduce.data import DataSet, Split
from koil.evaluation import rank
from koil.kernels import Gaussian
from koil.tuning import KOILSearchCV

Result = State
Measured = TypeVar("Measured")
Rows = tuple[Matrix, NDArray[np.bool_]]
Settings = Mapping[str, float]  # "C", and "gamma" for a single kernel

BUDGETS = (2, 5, 10, 20, 50, 100, 200)
NEIGHBOURS = (1, 2, 5, 10, 20, 50, 100)
N_CHECKPOINTS = 12
UNLIMITED = "unlimited"
POLICIES = ("rs", "rs++", "fifo", "fifo++")


@dataclass(frozen=True)
class Variant:
    """A column of the paper's tables."""

    learner: str  # "koil" or "mkl"
    policy: str
    squared: bool = False

    @property
    def key(self) -> str:
        """Its name in published_auc.csv."""
        return f"{self.learner}_{'squared_' * self.squared}{self.policy}"

    @property
    def title(self) -> str:
        return self.policy.upper() + ", squared" * self.squared

    @property
    def full_title(self) -> str:
        return f"MKL {self.title}" if self.learner == "mkl" else self.title

    def make(self, data: DataSet, settings: Settings) -> Estimator:
        model: Estimator = (
            MKLClassifier() if self.learner == "mkl" else KOILClassifier()
        )
        model.set_params(
            policy=self.policy,
            budget=data.budget,
            loss="squared_hinge" if self.squared else "hinge",
            C=settings.get("C", 1.0),
            random_state=0,
        )
        if "gamma" in settings:
            model.set_params(kernel=Gaussian(gamma=settings["gamma"]))
        return model


KOIL_VARIANTS, MKL_VARIANTS = (
    [Variant(name, p, squared) for squared in (False, True) for p in ("rs++", "fifo++")]
    for name in ("koil", "mkl")
)
MAIN_VARIANT = Variant("koil", "fifo++")


def policy_title(policy: str) -> str:
    return policy if policy == UNLIMITED else policy.upper()


def make_with_policy(data: DataSet, settings: Settings, policy: str) -> Estimator:
    """The main variant with another policy, or with no budget."""
    change = {"budget": None} if policy == UNLIMITED else {"policy": policy}
    return MAIN_VARIANT.make(data, settings).set_params(**change)


@dataclass(frozen=True)
class Protocol:
    data: DataSet
    exhaustive: bool
    n_jobs: int

    def tuned(self, variant: Variant) -> Result:
        """Choose the settings on the first repeat of the folds, then run them all."""
        search = KOILSearchCV(
            variant.make(self.data, {}),
            exhaustive=self.exhaustive,
            scoring=_auc,
            cv=self.data.splits(0),
            n_jobs=self.n_jobs,
            refit=False,
        ).fit(self.data.X, self.data.y)
        settings = {"C": search.best_params_["C"]}
        if variant.learner == "koil":
            settings["gamma"] = search.best_params_["kernel__gamma"]
        return self.fixed(variant, settings)

    def fixed(self, variant: Variant, settings: Settings) -> Result:
        """The AUC of every run; for the ensemble, that of its vote too."""
        model, splits = variant.make(self.data, settings), self.data.splits()
        if variant.learner == "koil":
            return {"settings": settings, "auc": self._runs(_test, model, splits)}
        auc, vote = zip(*self._runs(_test_both_outputs, model, splits), strict=True)
        return {"settings": settings, "auc": list(auc), "vote": list(vote)}

    def along_stream(self, settings: Settings) -> Result:
        """For each policy, the test AUC as the training rows go by."""
        splits = self._figure_splits()
        n_rows = min(len(train) for train, _ in splits)
        rows = np.linspace(0, n_rows, N_CHECKPOINTS + 1, dtype=int)[1:].tolist()
        auc = {}
        for policy in (*POLICIES, UNLIMITED):
            model = make_with_policy(self.data, settings, policy)
            runs = self._runs(_test_along_stream, model, splits, rows)
            auc[policy] = np.transpose(runs).tolist()
        return {"values": rows, "auc": auc}

    def against(self, name: str, values: Sequence[int], settings: Settings) -> Result:
        """For each policy, the test AUC at each of these values of a parameter."""
        splits = self._figure_splits()

        def test(policy: str, value: int) -> list[float]:
            model = make_with_policy(self.data, settings, policy)
            return self._runs(_test, model.set_params(**{name: value}), splits)

        auc = {policy: [test(policy, value) for value in values] for policy in POLICIES}
        return {"values": list(values), "auc": auc}

    def _figure_splits(self) -> list[Split]:
        # Not those that chose the settings, which would favour the main variant.
        return self.data.splits(-1)

    def _runs(
        self,
        measure: Callable[..., Measured],
        model: Estimator,
        splits: list[Split],
        *more: object,
    ) -> list[Measured]:
        X, y = self.data.X, self.data.y
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Learning diverged|Every similarity")
            return Parallel(self.n_jobs)(
                delayed(measure)(
                    clone(model).set_params(random_state=run),
                    (X[train], y[train]),
                    (X[test], y[test]),
                    *more,
                )
                for run, (train, test) in enumerate(splits)
            )


def _auc(model: Estimator, X: Matrix, y: NDArray[np.bool_]) -> float:
    """As scikit-learn's "roc_auc", which takes longer than a fit on a small set."""
    return rank(y, model.decision_function(X)).auc


def _test(model: Estimator, train: Rows, test: Rows) -> float:
    try:
        return _auc(model.fit(*train), *test)
    except ValueError as error:
        if "diverged" not in str(error):
            raise
        return math.nan


def _test_both_outputs(
    model: Estimator, train: Rows, test: Rows
) -> tuple[float, float]:
    return _test(model, train, test), _auc(model.set_params(combine="vote"), *test)


def _test_along_stream(
    model: Estimator, train: Rows, test: Rows, rows: list[int]
) -> list[float]:
    X, y = train
    # The last part takes in the few rows by which this fold is longer than the others.
    edges = [0, *rows[:-1], len(y)]
    return [
        _auc(model.partial_fit(X[start:stop], y[start:stop], [False, True]), *test)
        for start, stop in pairwise(edges)
    ]
