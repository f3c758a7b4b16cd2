"""The learners to compare: one for each combination of the choices given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from koil._estimators.base import StreamClassifier
from koil._parameters import ParameterError
from koil._rankers.learners import make_learner
from koil.kernels._base import make_kernel
from koil.policies._base import make_policy

Choices = Sequence[Any] | Mapping[str, Any]  # a mapping names them
_Named = tuple[str, Any]
_ITS_OWN: _Named = "", None  # the plug-in that the learner comes with


@dataclass(frozen=True)
class Candidate:
    name: str
    family: str  # shared by those that differ only in their budget
    learner: StreamClassifier


def make_candidates(
    learners: Choices,
    policies: Choices,
    kernels: Choices,
    budgets: Sequence[Any],
    settings: Mapping[str, Sequence[Any]],
) -> list[Candidate]:
    """A setting that only some candidates have applies to those."""
    candidates: list[Candidate] = []
    known: set[str] = set()
    named_learners = _named("learners", learners) or [("koil", "koil")]
    for (learner_name, learner), policy, kernel in product(
        named_learners,
        _named("policies", policies) or [_ITS_OWN],
        _named("kernels", kernels) or [_ITS_OWN],
    ):
        model = _assemble(learner, policy[1], kernel[1])
        words = [name for name, _ in (policy, kernel) if name]
        if len(named_learners) > 1 or not words:
            words.insert(0, learner_name)
        parameters = model.get_params().keys()
        known |= parameters
        grid = {name: settings[name] for name in settings if name in parameters}
        if len(_listed("budgets", budgets)):
            grid["budget"] = budgets
        candidates += _vary(model, words, grid)
    if unused := settings.keys() - known:
        raise ValueError(
            f"No candidate has the parameter {min(unused)!r}. They have "
            f"{', '.join(sorted(known))}."
        )
    return candidates


def _assemble(learner: Any, policy: Any, kernel: Any) -> Any:
    """An unfitted learner whose plug-ins are instances, which workers need not find."""
    is_instance = isinstance(learner, StreamClassifier)
    model = clone(learner) if is_instance else make_learner(learner)
    model.policy = make_policy(policy or model.policy)
    if hasattr(model, "kernel"):
        model.kernel = make_kernel(kernel or model.kernel)
    elif chosen := kernel or model.kernels:
        members = chosen if isinstance(chosen, list | tuple) else [chosen]
        model.kernels = [make_kernel(member) for member in members]
    return model


def _vary(
    model: Any, words: list[str], grid: Mapping[str, Sequence[Any]]
) -> Iterator[Candidate]:
    for values in product(*(_listed(name, grid[name], 1) for name in grid)):
        point = dict(zip(grid, values, strict=True))
        varied = {n: f"{n}={value}" for n, value in point.items() if len(grid[n]) > 1}
        name = " ".join([*words, *varied.values()])
        varied.pop("budget", None)
        family = " ".join([*words, *varied.values()])
        yield Candidate(name, family, clone(model).set_params(**point))


def _named(parameter: str, choices: Choices) -> list[_Named]:
    if isinstance(choices, Mapping):
        return [(str(name), choice) for name, choice in choices.items()]
    # A list of (name, choice) may give one name twice, as a mapping cannot.
    return [
        choice if isinstance(choice, tuple) else (_name(choice), choice)
        for choice in _listed(parameter, choices)
    ]


def _name(choice: Any) -> str:
    if isinstance(choice, list):
        return ",".join(map(_name, choice))
    return " ".join(str(getattr(choice, "__name__", choice)).split())


def _listed(parameter: str, values: Any, at_least: int = 0) -> Sequence[Any]:
    is_list = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
    if not is_list or len(values) < at_least:
        raise ParameterError(parameter, "a list of the values to compare", values)
    return list(values)
