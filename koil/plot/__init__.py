"""Figures, drawn with matplotlib (the ``plot`` extra)."""

from koil.plot._metrics import auc_over_time, precision_recall, roc

__all__ = ["auc_over_time", "precision_recall", "roc"]
