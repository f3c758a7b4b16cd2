from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_GRAM_CAPACITY: int

class Buffers:
    def __init__(
        self,
        *,
        kernel: object,
        budgets: Sequence[int | None],
        n_features: int,
        sparse: bool,
    ) -> None: ...
    @property
    def kernel(self) -> Any: ...
    @property
    def size(self) -> int: ...
    @property
    def capacity(self) -> int: ...
    def is_blind(self) -> bool: ...
    def slots(self, side: int) -> NDArray[np.intp]: ...
    def get_state(self) -> dict[str, Any]: ...
    def set_state(self, state: Mapping[str, Any]) -> None: ...
