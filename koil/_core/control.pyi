import numpy as np
from numpy.typing import NDArray

CONTROL_RATE: float

def late_average(
    is_positive: NDArray[np.bool_],
    n_scored: NDArray[np.int64],
    n_rows: int,
    start: float,
    rate: float = ...,
) -> NDArray[np.float64]: ...
def running_average(
    is_positive: NDArray[np.bool_], start: float, rate: float = ...
) -> NDArray[np.float64]: ...
