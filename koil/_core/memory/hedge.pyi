from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.state import State

@final
class Hedge:
    def shares(self) -> NDArray[np.float64]: ...
    def get_state(self) -> State: ...
    def set_state(self, state: State) -> None: ...
