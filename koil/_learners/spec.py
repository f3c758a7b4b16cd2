"""What to learn with: a kind of learner and its parameters."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from inspect import isroutine
from numbers import Integral
from typing import Any

import numpy as np

from koil._core.state import State
from koil._parameters import ParameterError
from koil._persistence.sections import TooNewError
from koil._plugins import make_kernel, make_policy
from koil.kernels import Gaussian, Multiscale

Budget = int | str | Mapping[Any, int | None] | None
Seed = int | np.integer | np.random.RandomState | np.random.Generator | None

AUTO_BUDGET = 100

# These steer a call, and are no part of what is learned.
_CALL_DEFAULTS = {"n_jobs": None, "random_state": None, "shuffle": False}
_STEP_DEFAULTS = {
    "budget": 100,
    "eta": 0.01,
    "learning_rate": "constant",
    "loss": "hinge",
    "n_neighbors": 5,
    "policy": "fifo++",
}
# A kind is the name of its estimator, and is written in model files.
_DEFAULTS: dict[str, State] = {
    "BayesianKOILClassifier": {
        "budget": 100,
        "half_life": None,
        "kernel": "multiscale",
        "policy": "least-loss",
        "scale": True,
    },
    "KOILClassifier": _STEP_DEFAULTS | {"C": 32.0, "kernel": "gaussian"},
    "MKLClassifier": _STEP_DEFAULTS
    | {"C": 16.0, "combine": "score", "discount": 0.01, "kernels": None},
}
# The others shape the model, and so cannot change in mid-stream.
_ADJUSTABLE = frozenset(
    {"C", "eta", "learning_rate", "loss", "n_neighbors"}
    | {"combine", "discount", "half_life"}
)
# The learners by name, with their settings for long streams.
_LONG_STREAMS: State = {"policy": "in-use", "n_neighbors": 50}
_NAMED: dict[str, tuple[str, State]] = {
    "bayesian": ("BayesianKOILClassifier", {"budget": "auto"}),
    "koil": (
        "KOILClassifier",
        _LONG_STREAMS | {"kernel": Multiscale(), "C": 6.0, "eta": 1e-3},
    ),
    "mkl": (
        "MKLClassifier",
        _LONG_STREAMS
        | {"kernels": [Gaussian() for _ in range(4)], "C": 8.0, "eta": 1e-4}
        | {"discount": 0.0},
    ),
}
LEARNER_NAMES = tuple(_NAMED)
_RUNG = 4.0  # between the gammas of like kernels


class LearnerSpec:
    """An unfitted learner. It has its own copies of the plug-ins, and never changes.

    Attributes
    ----------
    kind : str
        The name of the estimator's class.
    parameters : dict
        As that estimator's `get_params(deep=False)`. Their values are not yet checked.
    settings : dict
        Those of them that bear on what is learned.
    """

    def __init__(self, kind: str, parameters: Mapping[str, object]) -> None:
        given = {**_DEFAULTS[kind], **_CALL_DEFAULTS, **parameters}
        self.kind = kind
        self.settings: State = deepcopy(
            {name: given[name] for name in sorted(_DEFAULTS[kind])}
        )
        calls = {name: given[name] for name in _CALL_DEFAULTS}
        self.parameters: State = dict(sorted((self.settings | calls).items()))

    def __repr__(self) -> str:
        defaults = _DEFAULTS[self.kind] | _CALL_DEFAULTS
        shown = [
            f"{name}={value!r}"
            for name, value in self.parameters.items()
            if not same_setting(value, defaults[name])
        ]
        return f"{self.kind}({', '.join(shown)})"

    @staticmethod
    def of(learner: Any) -> "LearnerSpec":
        """The spec of a learner's name, of one of koil's estimators, or of a spec."""
        if isinstance(learner, LearnerSpec):
            return learner
        if isinstance(learner, str) and learner in _NAMED:
            return LearnerSpec(*_NAMED[learner])
        for cls in type(learner).__mro__:
            if cls.__name__ in _DEFAULTS and cls.__module__.startswith("koil."):
                names = _DEFAULTS[cls.__name__] | _CALL_DEFAULTS
                return LearnerSpec(
                    cls.__name__, {name: getattr(learner, name) for name in names}
                )
        expected = f"one of {list(_NAMED)}, or an instance of one of koil's learners"
        raise ParameterError("learner", expected, learner)

    @property
    def adjustable(self) -> frozenset[str]:
        """The settings that may change in mid-stream."""
        return _ADJUSTABLE.intersection(self.settings)

    def replace(self, **changes: object) -> "LearnerSpec":
        """A spec with these parameters; `kernel__gamma` and the like reach plug-ins."""
        for name in changes:
            if name.partition("__")[0] not in self.parameters:
                raise ValueError(
                    f"Invalid parameter {name!r} for {self.kind}. Valid parameters "
                    f"are: {list(self.parameters)}."
                )
        parameters = self.parameters | {
            name: value for name, value in changes.items() if "__" not in name
        }
        for name, value in changes.items():
            owner, _, inner = name.partition("__")
            if inner:
                make = {"kernel": make_kernel, "policy": make_policy}.get(owner)
                plugin = make and make(parameters[owner])
                if not hasattr(plugin, "set_params"):
                    raise ValueError(f"The {owner} has no parameter {inner!r}.")
                parameters[owner] = plugin.set_params(**{inner: value})
        return LearnerSpec(self.kind, parameters)

    def portable(self) -> "LearnerSpec":
        """The same with instances for the names of plug-ins, which others may lack."""
        made: State = {"policy": make_policy(self.settings["policy"])}
        if isinstance(self.settings.get("kernel"), str):
            made["kernel"] = make_kernel(self.settings["kernel"])
        if isinstance(self.settings.get("kernels"), list | tuple):
            made["kernels"] = [make_kernel(k) for k in self.settings["kernels"]]
        return self.replace(**made)

    def with_auto_budget(self, budget: int) -> "LearnerSpec":
        """The same, with this budget if the choice was left to koil."""
        is_open = same_setting(self.settings["budget"], "auto")
        return self.replace(budget=budget) if is_open else self

    def with_gammas_for(self, variance: float) -> "LearnerSpec":
        """Suit each unset gamma to rows whose columns' variances sum to `variance`.

        A kernel's own default, 1 / n_features, would count columns that are kept spare.
        Several kernels of one kind get a ladder of gammas around the suitable one.
        """
        settings = self.portable().settings
        if settings.get("scale"):
            return self  # the learned scaling already allows for unused columns
        name = "kernels" if "kernels" in settings else "kernel"
        kernels = settings[name] if name == "kernels" else [settings[name]]
        unset = [k for k in kernels or () if getattr(k, "gamma", 0) is None]
        for kind in set(map(type, unset)):
            alike: list[Any] = [kernel for kernel in unset if type(kernel) is kind]
            for i in range(len(alike)):
                alike[i].gamma = _RUNG ** (i - (len(alike) - 1) / 2) / variance
        return self.replace(**{name: settings[name]}) if unset else self

    def changes_to(self, other: "LearnerSpec") -> State:
        """The settings in which `other` differs, all of which must be adjustable."""
        if other.kind != self.kind:
            raise _fixed_error("learner", self.kind, other.kind)
        old, new = self.portable().settings, other.portable().settings
        names = [name for name in old if not same_setting(old[name], new[name])]
        for name in names:
            if name not in _ADJUSTABLE:
                raise _fixed_error(name, self.settings[name], other.settings[name])
        return {name: other.settings[name] for name in names}

    def describe(self) -> State:
        """Values that a model file can hold."""
        return {"class": self.kind, "parameters": self.parameters}

    @staticmethod
    def rebuild(saved: State) -> "LearnerSpec":
        """Undo `describe`. Parameters that are younger than a file keep defaults."""
        kind, parameters = saved["class"], saved["parameters"]
        if kind not in _DEFAULTS:
            raise TooNewError(f"the learner {kind!r}")
        if unknown := parameters.keys() - _DEFAULTS[kind] - _CALL_DEFAULTS.keys():
            raise TooNewError(f"the parameter {min(unknown)!r}")
        check_n_jobs(parameters.get("n_jobs"))
        return LearnerSpec(kind, parameters)


def _fixed_error(name: str, old: object, new: object) -> ValueError:
    return ValueError(
        f"{name} cannot change in mid-stream, from {old!r} to {new!r}. Set it back, or "
        "call fit to start again."
    )


def same_setting(a: Any, b: Any) -> bool:
    """Whether two values of a parameter mean the same; plug-ins have no `==`."""
    if hasattr(a, "get_params"):
        return type(a) is type(b) and same_setting(a.get_params(), b.get_params())
    if isinstance(a, LearnerSpec) and isinstance(b, LearnerSpec):
        return a.kind == b.kind and same_setting(a.parameters, b.parameters)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same_setting(a[k], b[k]) for k in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same_setting, a, b))
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    if isinstance(a, partial) and isinstance(b, partial):
        return same_setting((a.func, a.args, a.keywords), (b.func, b.args, b.keywords))
    if callable(a) and not isroutine(a):  # an object that is called as a kernel
        return type(a) is type(b) and same_setting(a.__getstate__(), b.__getstate__())
    return bool(a == b)


def make_rng(random_state: Seed) -> np.random.Generator:
    """The model's own generator; a generator given as the seed is only drawn from."""
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**32, size=4))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # As in scikit-learn, None means NumPy's global generator.
        draw = np.random.randint if random_state is None else random_state.randint
        return np.random.default_rng(draw(2**31 - 1, size=4))
    return np.random.default_rng(whole_seed(random_state))


def whole_seed(random_state: Seed) -> int:
    """An integer of any type as itself, or else one that `random_state` draws."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        return int(make_rng(random_state).integers(2**32))
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    expected = "None, an integer of at least 0, a RandomState or a Generator"
    raise ParameterError("random_state", expected, random_state)


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ParameterError("n_jobs", "None or an integer other than 0", n_jobs)
