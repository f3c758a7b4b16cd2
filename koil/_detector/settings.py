"""A detector's parameters, checked, and which of them may change in mid-stream."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from koil._core.state import State
from koil._events.spans import Span, Wait, to_span
from koil._labels import spellings
from koil._learners import LearnerSpec, Seed
from koil._model.remembering import DEFAULT_MEMORY_SIZE
from koil._parameters import ParameterError, check_integer, check_real
from koil._persistence.sections import TooNewError
from koil._records import Hints, several
from koil.alerts import AlertThreshold

if TYPE_CHECKING:
    from koil._estimators import Estimator

ColumnNames = str | int | Iterable[str | int] | None


@dataclass(frozen=True)
class Settings:
    """The parameters of `Detector`, which explains them."""

    learner: "str | LearnerSpec | Estimator" = "bayesian"
    positive: object = None
    negative: object = None
    categories: ColumnNames = ()
    words: ColumnNames = ()
    numbers: ColumnNames = ()
    ignore: ColumnNames = ()
    time: str | None = None
    time_format: str | None = None
    keep_case: ColumnNames | bool = ()
    false_positive_rate: float | None = None
    alert_rate: float | None = None
    let_through: float = 0.0
    negative_after: Wait | None = "auto"
    memory_size: int = DEFAULT_MEMORY_SIZE
    max_waiting: int | None = None
    store: str | os.PathLike[str] | None = None
    random_state: Seed = None

    def checked(self) -> Self:
        """A copy that shares nothing with the caller's learner, if all is well."""
        learner = LearnerSpec.of(self.learner)
        check_integer("memory_size", self.memory_size)
        if self.max_waiting is not None:
            check_integer("max_waiting", self.max_waiting)
        if self.let_through != 0:
            check_real("let_through", self.let_through, at_most=1.0)
        if not isinstance(self.store, str | os.PathLike | None):
            raise ParameterError("store", "the path of a folder, or None", self.store)
        _ = self.wait, self.make_threshold()
        return self if isinstance(self.learner, str) else replace(self, learner=learner)

    @property
    def wait(self) -> Literal["auto"] | Span | None:
        if self.negative_after is None:
            return None
        if isinstance(self.negative_after, str) and self.negative_after == "auto":
            return "auto"
        return to_span("negative_after", self.negative_after)

    @property
    def folder(self) -> Path | None:
        return None if self.store is None else Path(self.store).absolute()

    @property
    def hints(self) -> Hints:
        return Hints(**self._column_hints(), time_format=self.time_format)

    def make_threshold(
        self, old: AlertThreshold | None = None
    ) -> AlertThreshold | None:
        """A threshold for these rates: the `old` one, if it has them."""
        rates = self.false_positive_rate, self.alert_rate
        if old is not None and (old.false_positive_rate, old.alert_rate) == rates:
            return old
        if rates == (None, None):
            return None
        return AlertThreshold(false_positive_rate=rates[0], alert_rate=rates[1])

    def learner_changes_to(self, new: Self) -> State:
        """What the learner must adjust; an error if `new` needs a fresh start."""
        before, after = self._shaping(), new._shaping()
        for name in before:
            if before[name] != after[name]:
                raise ValueError(
                    f"{name} cannot change in mid-stream, from {before[name]!r} to "
                    f"{after[name]!r}. Set it back, or call fit to start again."
                )
        return LearnerSpec.of(self.learner).changes_to(LearnerSpec.of(new.learner))

    def get_state(self) -> State:
        state = {
            field.name: _plain(getattr(self, field.name)) for field in fields(self)
        }
        if not isinstance(self.learner, str):
            state["learner"] = LearnerSpec.of(self.learner).describe()
        return state | {"store": self.folder and str(self.folder)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        if unknown := state.keys() - {field.name for field in fields(cls)}:
            raise TooNewError(f"the parameter {min(unknown)!r}")
        if not isinstance(state["learner"], str):
            state = state | {"learner": LearnerSpec.rebuild(state["learner"])}
        return cls(**state)

    def _column_hints(self) -> State:
        names = "categories", "words", "numbers", "ignore", "time", "keep_case"
        hints: State = {name: several(getattr(self, name)) for name in names}
        return hints | ({"keep_case": True} if self.keep_case is True else {})

    def _shaping(self) -> State:
        return self._column_hints() | {
            "time_format": self.time_format,
            "positive": spellings(self.positive),
            "negative": spellings(self.negative),
        }


def _plain(value: object) -> object:
    """A parameter in a form that a file can hold, and that means the same."""
    if isinstance(value, timedelta | np.timedelta64):
        return f"{to_span('negative_after', value).length:.15g}s"
    if isinstance(value, Iterable) and not isinstance(value, str | tuple | list):
        return list(value)
    return value
