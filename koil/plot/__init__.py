"""Figures, drawn with matplotlib (the ``plot`` extra)."""

from koil.plot._comparison import (
    auc_against_budget,
    auc_along_stream,
    buffers_over_time,
)
from koil.plot._metrics import auc_over_time, precision_recall, roc
from koil.plot._models import auc_against, decision_boundary, reasons

__all__ = [
    "auc_against",
    "auc_against_budget",
    "auc_along_stream",
    "auc_over_time",
    "buffers_over_time",
    "decision_boundary",
    "precision_recall",
    "reasons",
    "roc",
]
