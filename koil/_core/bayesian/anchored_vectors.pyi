import numpy as np
from numpy.typing import NDArray

def find_anchor(rows: NDArray[np.float64]) -> NDArray[np.float64] | None: ...
