"""The learners to compare: one for each combination of the choices given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import cast

import numpy as np

from koil._core.state import State
from koil._detector.detector import Detector
from koil._detector.settings import Settings
from koil._estimators import estimator_for
from koil._learners import LearnerSpec
from koil._parameters import ParameterError
from koil._plugins import make_kernel

Choices = Sequence[object] | Mapping[str, object]  # a mapping names them
Grid = Mapping[str, Sequence[object]]
_Named = tuple[str, object]
_ITS_OWN: _Named = "", None  # the plug-in that the learner comes with
_OF_A_DETECTOR = {field.name for field in fields(Settings)} - {"learner"}


@dataclass(frozen=True)
class Candidate:
    name: str
    family: str  # shared by those that differ only in their budget
    learner: LearnerSpec
    detector: Settings | None  # of the Detector that it runs in, if any


def make_candidates(
    learners: Choices | None,
    policies: Choices,
    kernels: Choices,
    budgets: Sequence[object],
    settings: Grid,
    *,
    in_detector: bool,
) -> list[Candidate]:
    """A setting that only some candidates have applies to those."""
    candidates: list[Candidate] = []
    known: set[str] = set()
    usual = "bayesian" if in_detector else "koil"
    named_learners = _named("learners", learners or ()) or [(usual, usual)]
    for (learner_name, learner), policy, kernel in product(
        named_learners,
        _named("policies", policies) or [_ITS_OWN],
        _named("kernels", kernels) or [_ITS_OWN],
    ):
        detector = Settings() if in_detector else None
        if isinstance(learner, Detector):
            detector = settings_of(learner)
            learner = detector.learner
        spec = _assemble(LearnerSpec.of(learner), policy[1], kernel[1])
        words = [name for name, _ in (policy, kernel) if name]
        if len(named_learners) > 1 or not words:
            words.insert(0, learner_name)
        parameters = set(estimator_for(spec).get_params())
        known |= (parameters := parameters | (_OF_A_DETECTOR if detector else set()))
        grid = {name: settings[name] for name in settings if name in parameters}
        if len(_listed("budgets", budgets)):
            grid["budget"] = budgets
        candidates += _vary(spec, detector, words, grid)
    if unused := settings.keys() - known:
        raise ValueError(
            f"No candidate has the parameter {min(unused)!r}. They have "
            f"{', '.join(sorted(known))}."
        )
    return candidates


def detectors_among(learners: Choices | None) -> list[Detector]:
    named = _named("learners", learners or ())
    return [learner for _, learner in named if isinstance(learner, Detector)]


def settings_of(detector: Detector) -> Settings:
    return Settings(**detector.get_params(deep=False))


def _assemble(spec: LearnerSpec, policy: object, kernel: object) -> LearnerSpec:
    """The learner with its plug-ins as instances, which workers need not find."""
    if policy:
        spec = spec.replace(policy=policy)
    if kernel and "kernel" in spec.settings:
        spec = spec.replace(kernel=kernel)
    elif kernel:
        spec = spec.replace(
            kernels=kernel if isinstance(kernel, list | tuple) else [kernel]
        )
    if "kernel" in spec.settings:
        spec = spec.replace(kernel=make_kernel(spec.settings["kernel"]))
    return spec.portable()


def _vary(
    spec: LearnerSpec, detector: Settings | None, words: list[str], grid: Grid
) -> Iterator[Candidate]:
    for values in product(*(_listed(name, grid[name], 1) for name in grid)):
        point = dict(zip(grid, values, strict=True))
        varied = {n: f"{n}={value}" for n, value in point.items() if len(grid[n]) > 1}
        name = " ".join([*words, *varied.values()])
        varied.pop("budget", None)
        family = " ".join([*words, *varied.values()])
        outer: State = {
            n: point.pop(n)
            for n in _OF_A_DETECTOR & point.keys() - spec.parameters.keys()
        }
        learner = LearnerSpec.of(estimator_for(spec).set_params(**point))
        yield Candidate(
            name,
            family,
            learner,
            detector and replace(detector, learner=learner, **outer),
        )


def _named(parameter: str, choices: Choices) -> list[_Named]:
    if isinstance(choices, Mapping):
        return [(str(name), choice) for name, choice in choices.items()]
    # A list of (name, choice) may give one name twice, as a mapping cannot.
    return [
        choice if isinstance(choice, tuple) else (_name(choice), choice)
        for choice in _listed(parameter, choices)
    ]


def _name(choice: object) -> str:
    if isinstance(choice, list):
        return ",".join(map(_name, choice))
    return " ".join(str(getattr(choice, "__name__", choice)).split())


def _listed(parameter: str, values: object, at_least: int = 0) -> list[object]:
    is_list = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
    if not is_list or len(listed := list(cast(Sequence, values))) < at_least:
        raise ParameterError(parameter, "a list of the values to compare", values)
    return listed
