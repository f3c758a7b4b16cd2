"""Measure how well scores rank a rare class, over a whole stream or its recent part."""

from koil.evaluation._control import label_average
from koil.evaluation._delayed import DelayedEvaluator
from koil.evaluation._evaluator import Evaluator
from koil.evaluation._progressive import ProgressiveValidation
from koil.evaluation._ranking import Ranking, rank
from koil.evaluation._top import precision_at_k
from koil.evaluation._workbench.compare import compare
from koil.evaluation._workbench.results import Comparison

__all__ = [
    "Comparison",
    "DelayedEvaluator",
    "Evaluator",
    "ProgressiveValidation",
    "Ranking",
    "compare",
    "label_average",
    "precision_at_k",
    "rank",
]
