from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.buffers import Buffers
from koil._core.learner import Learner
from koil._core.policy import CompiledPolicy
from koil._matrices import Matrix

@final
class PairwiseLearner(Learner):
    def __init__(
        self,
        *,
        n_features: int,
        sparse: bool,
        rng: np.random.Generator,
        kernel: object,
        policy: CompiledPolicy,
        budgets: Sequence[int | None],
        n_neighbors: int,
        C: float,
        eta: float,
        squared: bool,
        eta_falls: bool = False,
        decays: bool = True,
    ) -> None: ...
    @property
    def buffers(self) -> Buffers: ...
    def support(self) -> tuple[Matrix, NDArray[np.float64], list[int]]: ...
    def intercept(self) -> float: ...
