from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.calibration import Calibration
from koil._core.learner import Learner

def replay(
    learner: Learner,
    calibration: Calibration | None,
    scored: Any,
    taught: Any,
    n_scored: NDArray[np.int64],
    sides: NDArray[np.uint8],
    weights: NDArray[np.float64],
    scores: NDArray[np.float64],
) -> None: ...
def test_then_train(
    learner: Learner,
    calibration: Calibration | None,
    X: Any,
    sides: NDArray[np.uint8],
    weights: NDArray[np.float64],
    scores: NDArray[np.float64],
) -> None: ...
def score_one(
    learner: Learner, calibration: Calibration | None, x: object
) -> float | None: ...
def learn_one(
    learner: Learner,
    calibration: Calibration | None,
    x: object,
    side: int,
    weight: float,
) -> bool: ...
