import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

CONSTANT: float

def median_and_deviation(values: _Array) -> tuple[_Array, _Array]: ...
def main_body(values: _Array) -> tuple[_Array, _Array, _Array, _Array]: ...
