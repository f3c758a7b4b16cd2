from collections.abc import Mapping
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

@final
class Hedge:
    def shares(self) -> NDArray[np.float64]: ...
    def get_state(self) -> dict[str, Any]: ...
    def set_state(self, state: Mapping[str, Any]) -> None: ...
