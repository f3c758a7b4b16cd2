"""Learn to rank rare events from a stream: one pass, fixed memory, nonlinear."""

from pathlib import Path as _Path

from koil import datasets, kernels, policies
from koil._detector.detector import Detector
from koil._detector.dispatch import load, merge
from koil._detector.reasons import Case, Explanation, Reason
from koil._detector.verdicts import EventWarning, Verdict
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._estimators.column_changes import ColumnChangeWarning
from koil._estimators.mkl import MKLClassifier
from koil._estimators.pairwise import KOILClassifier

__version__ = "0.2.0"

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


def get_include() -> str:
    """Return the folder to put on Cython's `include_path` to compile a plug-in."""
    return str(_Path(__file__).parent.parent)
