"""Turn any learner's scores into alerts at a chosen rate."""

from koil.alerts._threshold import AlertThreshold

__all__ = ["AlertThreshold"]
