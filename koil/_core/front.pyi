from collections.abc import Callable, Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.learner import Learner
from koil._core.scaling.scaler import ColumnScaler
from koil._core.state import State
from koil._matrices import Matrix

@final
class Calibration:
    def __init__(self) -> None: ...
    def get_state(self) -> State: ...
    @staticmethod
    def from_state(state: State) -> Calibration: ...
    @staticmethod
    def pooled(states: Sequence[State]) -> Calibration: ...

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
    def recent_lessons(self) -> Matrix: ...
    def forget_recent_lessons(self) -> None: ...

def interleave(
    learner: Learner,
    scored: Matrix,
    taught: Matrix,
    n_scored: NDArray[np.int64],
    sides: NDArray[np.uint8],
    weights: NDArray[np.float64],
    scores: NDArray[np.float64],
) -> None: ...
