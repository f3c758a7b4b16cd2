from collections.abc import Mapping
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

@final
class SymmetricMatrix:
    def __init__(self, matrix: NDArray[np.float64], capacity: int) -> None: ...
    @property
    def size(self) -> int: ...
    def to_array(self) -> NDArray[np.float64]: ...
    def get_state(self) -> dict[str, Any]: ...

def read_symmetric(
    state: Mapping[str, Any], key: str, size: int, capacity: int
) -> SymmetricMatrix: ...
