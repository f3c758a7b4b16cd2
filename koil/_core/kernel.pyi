from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._core.plugin import PluginInterface1

class CompiledKernel(PluginInterface1):
    def prepare(self, n_features: int) -> None: ...
    def __call__(self, X: Any, Y: Any) -> NDArray[np.float64]: ...
