"""Learn to rank rare events from a stream: one pass, fixed memory, nonlinear."""

import os as _os
from importlib import import_module as _import_module

__version__ = "0.3.0"

__all__ = [
    "BayesianKOILClassifier",
    "Case",
    "ColumnChangeWarning",
    "Detector",
    "EventWarning",
    "Explanation",
    "KOILClassifier",
    "MKLClassifier",
    "Reason",
    "Verdict",
    "datasets",
    "get_include",
    "kernels",
    "load",
    "merge",
    "policies",
]

# A name is imported when it is first used, as scikit-learn alone takes a second.
_HOMES = {
    "BayesianKOILClassifier": "koil._estimators.bayesian",
    "Case": "koil._detector.reasons",
    "ColumnChangeWarning": "koil._learners",
    "Detector": "koil._detector.detector",
    "EventWarning": "koil._detector.verdicts",
    "Explanation": "koil._detector.reasons",
    "KOILClassifier": "koil._estimators.pairwise",
    "MKLClassifier": "koil._estimators.mkl",
    "Reason": "koil._detector.reasons",
    "Verdict": "koil._detector.verdicts",
    "load": "koil._detector.dispatch",
    "merge": "koil._detector.dispatch",
}
_SUBPACKAGES = ("alerts", "datasets", "evaluation", "kernels", "policies")

TYPE_CHECKING = False  # type checkers take it as true, and `typing` is slow to import
if TYPE_CHECKING:
    from koil import datasets, kernels, policies
    from koil._detector.detector import Detector
    from koil._detector.dispatch import load, merge
    from koil._detector.reasons import Case, Explanation, Reason
    from koil._detector.verdicts import EventWarning, Verdict
    from koil._estimators.bayesian import BayesianKOILClassifier
    from koil._estimators.mkl import MKLClassifier
    from koil._estimators.pairwise import KOILClassifier
    from koil._learners import ColumnChangeWarning
else:

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return _import_module(f"koil.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'koil' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(_HOMES[name]), name)
        return globals()[name]


del TYPE_CHECKING


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def get_include() -> str:
    """Return the folder to put on Cython's `include_path` to compile a plug-in."""
    return _os.path.dirname(_os.path.dirname(__file__))
