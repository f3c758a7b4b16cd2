from enum import IntFlag
from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State

class Step(IntFlag):
    KEEP = 1
    DROP = 2
    REVERT = 4
    MUTE = 8

@final
class FloodWatch:
    def review(
        self,
        y: NDArray[np.uint8],
        weights: NDArray[np.float64],
        rows: NDArray[np.float64],
        n_rows: NDArray[np.float64],
    ) -> NDArray[np.uint8]: ...
    def lose_copy(self) -> None: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...
