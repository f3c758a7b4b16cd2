from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def likeness(
    kernels: Sequence[object], x: Any, matrix: Any, sparse: bool
) -> NDArray[np.float64]: ...
