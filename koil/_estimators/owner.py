"""Making, replacing and pickling the compiled learner inside an estimator."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from koil._core.learner import Learner
from koil._estimators import features
from koil._estimators.history import first_history, read_stretches
from koil._estimators.settings import (
    Seed,
    check_n_jobs,
    make_rng,
    resolve_budgets,
    same_setting,
    with_plugins_made,
)
from koil._matrices import Matrix
from koil._parameters import check_flag
from koil.kernels._base import make_kernel
from koil.policies._base import make_policy

# These steer a call, and are no part of the compiled learner.
_CALL_PARAMETERS = frozenset({"n_jobs", "random_state", "shuffle"})


class LearnerOwner(BaseEstimator, metaclass=ABCMeta):
    """Keeps a compiled learner in step with the estimator's parameters."""

    # The parameters that set_params may change in mid-stream.
    _adjustable: ClassVar[frozenset[str]] = frozenset()

    shuffle: bool
    random_state: Seed
    n_jobs: int | None
    classes_: NDArray[Any]

    @abstractmethod
    def _make_learner(self, settings: Mapping[str, Any], **shared: Any) -> Learner:
        """A new learner for these parameters, checked.

        `shared` holds `n_features`, `sparse`, `rng`, `policy` and `budgets`.
        """

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator.

        In mid-stream, those that steer the step apply from the next row learned. Those
        that shape the model, such as the kernel and the budget, need a new `fit`.
        `kernel__gamma` and the like turn a plug-in given by name into an instance.
        """
        for kind, make in [("kernel", make_kernel), ("policy", make_policy)]:
            plugin = params.get(kind, getattr(self, kind, None))
            reached = any(key.startswith(f"{kind}__") for key in params)
            if reached and isinstance(plugin, str):
                params[kind] = make(plugin)
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._changed = True
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in vars(self).get("_settings", ()):  # as in `model.eta /= 2`
            self._changed = True

    def _fitted_learner(self) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._learner

    def _begin(
        self,
        X: ArrayLike,
        matrix: Matrix,
        classes: NDArray[Any],
        rng: np.random.Generator,
    ) -> tuple[Learner, Callable[[], None]]:
        """A new learner, and the call that puts it in place of the old one.

        That call waits for the learner's lock, so no other thread meets it empty.
        """
        check_flag("shuffle", self.shuffle)
        check_n_jobs(self.n_jobs)
        settings = self._current_settings()
        history = first_history(rng, settings)
        learner = self._new_learner(
            settings, classes, matrix.shape[1], features.stays_sparse(matrix), rng
        )

        def adopt() -> None:
            validate_data(self, X, reset=True, skip_check_array=True)
            self._install(learner, settings, classes, history)
            for name in ("metadata_", "_sections"):  # they spoke of the old model
                self.__dict__.pop(name, None)

        return learner, adopt

    def _current_settings(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        return deepcopy({k: v for k, v in params.items() if k not in _CALL_PARAMETERS})

    def _new_learner(
        self,
        settings: Mapping[str, Any],
        classes: NDArray[Any],
        n_features: int,
        sparse: bool,
        rng: np.random.Generator,
    ) -> Learner:
        return self._make_learner(
            settings,
            n_features=n_features,
            sparse=sparse,
            rng=rng,
            policy=make_policy(settings["policy"]),
            budgets=resolve_budgets(settings["budget"], classes),
        )

    def _install(
        self,
        learner: Learner,
        settings: dict[str, Any],
        classes: NDArray[Any],
        history: Mapping[str, Any] | None = None,
    ) -> None:
        """Put a learner in place; without `history`, it goes on with the old one's."""
        history = self._history() if history is None else history
        self._earlier_rows = read_stretches(history["earlier"])
        learner.set_trail(history)
        self.classes_ = classes
        self._sides = {label: side for side, label in enumerate(classes.tolist())}
        self._settings = settings  # the parameters that the learner was made with
        self._changed = self._kernel_judged = self._weights_judged = False
        self._learner = learner

    def _history(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return first_history(make_rng(0), {})
        return {"earlier": self._earlier_rows, **self._learner.get_trail()}

    def _restore(
        self,
        settings: dict[str, Any],
        sparse: bool,
        state: Mapping[str, Any],
        history: Mapping[str, Any] | None = None,
    ) -> None:
        """Resume from a learner's state; needs `classes_` and `n_features_in_`."""
        learner = self._new_learner(
            settings, self.classes_, self.n_features_in_, sparse, make_rng(0)
        )
        learner.set_state(state)
        self._install(learner, settings, self.classes_, history)

    def _adopt_changes(self) -> None:
        settings = self._current_settings()
        new, old = with_plugins_made(settings), with_plugins_made(self._settings)
        for name in sorted(settings.keys() - self._adjustable):
            if not same_setting(new[name], old[name]):
                raise ValueError(
                    f"{name} cannot change in mid-stream, from "
                    f"{self._settings[name]!r} to {settings[name]!r}. Set it back, or "
                    "call fit to start again."
                )
        with self._learner as learner:
            self._restore(settings, learner.sparse, learner.get_state())

    def __sklearn_is_fitted__(self) -> bool:
        return "_learner" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_learner" in state:
            with state["_learner"] as learner:
                state["_learner"] = learner.sparse, learner.get_state(), self._history()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = {key: value for key, value in state.items() if key != "_learner"}
        super().__setstate__(attributes)
        if "_learner" in state:
            self._restore(self._settings, *state["_learner"])
            self.__dict__.update(attributes)  # the flags that a new learner resets
