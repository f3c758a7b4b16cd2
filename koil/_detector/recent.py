"""How the latest scores and alerts have fared."""

from collections import deque
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from koil.evaluation import rank

WINDOW = 10_000


class Recent:
    """The latest alerts, and the latest labels with the scores given before them."""

    def __init__(self) -> None:
        self.alerts: deque[bool] = deque(maxlen=WINDOW)
        self.scores: deque[float] = deque(maxlen=WINDOW)
        self.y: deque[int] = deque(maxlen=WINDOW)

    def add_alerts(self, alerts: NDArray[np.bool_]) -> None:
        self.alerts.extend(alerts[-WINDOW:].tolist())

    def add_lessons(self, scores: NDArray[np.float64], y: NDArray[np.uint8]) -> None:
        self.scores.extend(scores[-WINDOW:].tolist())
        self.y.extend(y[-WINDOW:].tolist())

    def measure(self, *, calibrated: bool) -> dict[str, float | None]:
        scores, y = np.array(self.scores), np.array(self.y, dtype=bool)
        ranking = rank(y, scores) if 0 < y.sum() < len(y) else None
        return {
            "auc": None if ranking is None else ranking.auc,
            "average_precision": None if ranking is None else ranking.average_precision,
            "alert_rate": _mean(np.array(self.alerts)),
            "positive_rate": _mean(y),
            "mean_probability": _mean(ndtr(scores)) if calibrated else None,
        }

    def get_state(self) -> dict[str, Any]:
        return {
            "alerts": np.array(self.alerts, dtype=bool),
            "scores": np.array(self.scores, dtype=np.float64),
            "y": np.array(self.y, dtype=np.uint8),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if state["scores"].shape != state["y"].shape:
            raise ValueError("The recent scores and labels do not pair up.")
        self = cls()
        self.add_alerts(state["alerts"])
        self.add_lessons(state["scores"], state["y"])
        return self


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None
