from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.scaler import ColumnScaler
from koil._core.calibration import Calibration
from koil._core.learner import Learner

@final
class Front(Learner):
    inner: Learner
    scaler: ColumnScaler
    calibration: Calibration | None
    upkeep: Callable[[bool], None]
    review_at: int
    rare_lessons_due: float
    sampling_period: int
    def __init__(self, inner: Learner, calibration: Calibration | None) -> None: ...
    def scale_with(self, scaler: ColumnScaler) -> None: ...
    def recent_lessons(self) -> Any: ...
    def forget_recent_lessons(self) -> None: ...

def interleave(
    learner: Learner,
    scored: Any,
    taught: Any,
    n_scored: NDArray[np.int64],
    sides: NDArray[np.uint8],
    weights: NDArray[np.float64],
    scores: NDArray[np.float64],
) -> None: ...
