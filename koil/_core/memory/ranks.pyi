import numpy as np
from numpy.typing import NDArray

def find_knots(values: NDArray[np.float64]) -> NDArray[np.float64]: ...
