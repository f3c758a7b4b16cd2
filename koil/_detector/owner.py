"""Keeping a detector's state in step with its parameters, under one lock."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from koil._detector.clock import to_span
from koil._detector.engine import Engine
from koil._detector.labelling import Labelling
from koil._detector.lock import new_lock
from koil._detector.recipe import Handling, Recipe
from koil._detector.sections import from_sections, to_sections
from koil._detector.state import State
from koil._estimators.base import StreamClassifier
from koil._estimators.settings import make_rng, same_setting, with_plugins_made
from koil._features import Hints
from koil._features.hints import several
from koil._features.labels import spellings
from koil._parameters import check_integer
from koil._rankers.learners import make_learner

_HINTS = ("categories", "words", "numbers", "ignore", "time", "keep_case")


class StateOwner(BaseEstimator):
    """Starts a `State` from the parameters, and passes their changes on to it."""

    learner: str | StreamClassifier
    positive: Any
    negative: Any
    false_positive_rate: float | None
    alert_rate: float | None
    negative_after: Any
    memory_size: int
    max_waiting: int | None
    random_state: Any

    metadata_: dict[str, Any]
    _state: State
    _lock: Any
    _changed = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._lock = new_lock()
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters, such as `learner__budget`, as for any estimator.

        In mid-stream the rates, `negative_after`, `max_waiting` and what the learner
        can adjust apply from the next row learned. The others need a new `fit`.
        """
        learner = params.get("learner", self.learner)
        if isinstance(learner, str) and any(k.startswith("learner__") for k in params):
            params["learner"] = make_learner(learner)
        with self._lock:
            super().set_params(**params)
            self._changed = True
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_") and not name.endswith("_"):
            self._changed = True

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def _fitted(self) -> State:
        try:
            return self._state
        except AttributeError:
            raise NotFittedError(
                "This Detector is not fitted yet. Call fit, partial_fit or observe."
            ) from None

    def _up_to_date(self) -> State:
        state = self._fitted()
        if self._changed:
            self._adopt_changes(state)
        return state

    def _to_learn(self) -> State:
        """The state, up to date; or a new one, which `_keep` puts in place."""
        state = self.__dict__.get("_state")
        if state is None:
            return self._new_state()
        return self._up_to_date() if self._changed else state

    def _keep(self, state: State) -> None:
        if state.is_started:
            state.name_columns()
            self._state, self._changed = state, False

    def _new_state(self) -> State:
        seed = self.random_state
        if not isinstance(seed, int) or seed < 0:
            seed = int(make_rng(seed).integers(2**32))
        self._learner_settings()  # refuses what is no learner
        shaping = self._shaping()
        recipe = Recipe(
            self._unfitted_learner(),
            Hints(**{name: shaping[name] for name in _HINTS}),
            check_integer("memory_size", self.memory_size),
            seed,
        )
        state = State(Engine(recipe, self._handling()), shaping)
        if shaping["positive"] or shaping["negative"]:
            state.labelling = Labelling.infer(np.empty(0), self.positive, self.negative)
        return state

    def _labelling(self, state: State, labels: NDArray[Any]) -> Labelling:
        return state.labelling or Labelling.infer(labels, None, None)

    def _shaping(self) -> dict[str, Any]:
        shaping: dict[str, Any] = {
            name: several(getattr(self, name)) for name in _HINTS
        }
        if getattr(self, "keep_case", False) is True:
            shaping["keep_case"] = True
        return shaping | {
            "positive": spellings(self.positive),
            "negative": spellings(self.negative),
            "memory_size": self.memory_size,
        }

    def _handling(self) -> Handling:
        wait, limit = self.negative_after, self.max_waiting
        handling = Handling(
            self.false_positive_rate,
            self.alert_rate,
            None if wait is None else to_span("negative_after", wait),
            None if limit is None else check_integer("max_waiting", limit),
        )
        handling.make_threshold()  # checks the rates
        return handling

    def _unfitted_learner(self) -> str | StreamClassifier:
        return self.learner if isinstance(self.learner, str) else clone(self.learner)

    def _learner_settings(self, learner: Any = None) -> dict[str, Any]:
        learner = self.learner if learner is None else learner
        if not isinstance(learner, StreamClassifier):
            learner = make_learner(learner)
        settings = with_plugins_made(learner._current_settings())
        return {"learner": type(learner).__name__, **settings}

    def _adopt_changes(self, state: State) -> None:
        engine, handling = state.engine, self._handling()
        model = engine.stream.ranker.learner
        old = state.shaping | self._learner_settings(engine.recipe.learner)
        new = self._shaping() | self._learner_settings()
        changes = {k: v for k, v in new.items() if not same_setting(v, old.get(k))}
        for name in changes:
            if name not in model._adjustable:
                raise ValueError(
                    f"{name} cannot change in mid-stream, from {old.get(name)!r} to "
                    f"{new[name]!r}. Set it back, or call fit to start again."
                )
        engine.check_clock(engine.schema, "negative_after", handling.negative_after)
        if changes:
            engine.recipe.learner = self._unfitted_learner()
            model.set_params(**changes)
        engine.handling = handling
        handling.apply(engine.stream)
        self._changed = False

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            attributes = dict(super().__getstate__())
            del attributes["_lock"]
            if "_state" in attributes:
                sections = to_sections(self._state, lambda learner: learner)
                attributes["_state"] = deepcopy(sections)
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = dict(attributes)
        if "_state" in attributes:
            attributes["_state"] = from_sections(attributes["_state"], lambda x: x)
        super().__setstate__(attributes)
