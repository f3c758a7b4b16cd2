"""Measure how well scores rank a rare class, replay history, and compare learners."""

from importlib import import_module
from typing import TYPE_CHECKING

from koil._metrics import Evaluator, Ranking, label_average, rank

if TYPE_CHECKING:
    from koil.evaluation._backtest.result import Backtest, backtest
    from koil.evaluation._capacity import precision_at_k
    from koil.evaluation._late import DelayedEvaluator, ProgressiveValidation
    from koil.evaluation._workbench.compare import compare
    from koil.evaluation._workbench.results import Comparison

__all__ = [
    "Backtest",
    "Comparison",
    "DelayedEvaluator",
    "Evaluator",
    "ProgressiveValidation",
    "Ranking",
    "backtest",
    "compare",
    "label_average",
    "precision_at_k",
    "rank",
]

# Imported on first use, since most of these bring scikit-learn with them.
_HOMES = {
    "Backtest": "_backtest.result",
    "Comparison": "_workbench.results",
    "DelayedEvaluator": "_late",
    "ProgressiveValidation": "_late",
    "backtest": "_backtest.result",
    "compare": "_workbench.compare",
    "precision_at_k": "_capacity",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
