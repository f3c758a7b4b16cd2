from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.changes import ColumnChange
from koil._core.learner import Learner
from koil._core.policy import CompiledPolicy

@final
class BayesianLearner(Learner):
    def __init__(
        self,
        *,
        n_features: int,
        sparse: bool,
        rng: np.random.Generator,
        kernel: object,
        policy: CompiledPolicy,
        budgets: Sequence[int | None],
        scale: bool,
        half_life: float | None,
    ) -> None: ...
    @property
    def news(self) -> list[tuple[list[ColumnChange], int]]: ...
    def merge(self, parts: Sequence[BayesianLearner]) -> None: ...
    def support(self) -> tuple[Any, NDArray[np.float64], list[int]]: ...
    def similar(
        self, matrix: Any
    ) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.float64]]: ...
    def intercept(self) -> float: ...
    def feature_weights(self) -> NDArray[np.float64]: ...
