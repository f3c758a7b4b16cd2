import numpy as np
from numpy.typing import ArrayLike, NDArray

from koil._plugins import Kernel

class Multiscale(Kernel):
    gamma: float | None
    def __init__(self, gamma: float | None = None) -> None: ...
    def slopes(self, distances: ArrayLike) -> NDArray[np.float64]: ...
