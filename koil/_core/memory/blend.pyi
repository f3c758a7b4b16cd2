from collections.abc import Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from koil._core.memory.hedge import Hedge

_Floats: TypeAlias = NDArray[np.float64]

@final
class Blend:
    def __init__(
        self, trace_width: int, shares: Sequence[float], rate: float
    ) -> None: ...
    @property
    def hedge(self) -> Hedge: ...
    def score_one(self, trace: _Floats, learner_score: float) -> float: ...
    def learn_one(self, trace: _Floats, y: int, weight: float) -> None: ...
    def score(self, traces: _Floats) -> _Floats: ...
    def test_then_train(
        self, traces: _Floats, y: NDArray[np.uint8], weights: _Floats
    ) -> _Floats: ...
    def run(self, traces: _Floats, lessons: Any) -> _Floats: ...
