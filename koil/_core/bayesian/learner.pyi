from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from koil._core.learner import Learner
from koil._core.policy import CompiledPolicy
from koil._core.scaling.changes import ColumnChange
from koil._core.scaling.statistics import Array
from koil._core.state import State
from koil._matrices import Matrix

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
    def take_news(self) -> list[tuple[list[ColumnChange], int]]: ...
    def merge(self, parts: Sequence[BayesianLearner]) -> None: ...
    def support(self) -> tuple[Matrix, NDArray[np.float64], list[int]]: ...
    def stored(self) -> tuple[NDArray[np.int64], NDArray[np.bool_]]: ...
    def similarities(self, matrix: Matrix) -> Array: ...
    def widened_state(self, places: NDArray[np.intp], n_features: int) -> State: ...
    def intercept(self) -> float: ...
    def feature_weights(self) -> NDArray[np.float64]: ...

@final
class Uncertainty(Learner):
    def __init__(self, learner: BayesianLearner) -> None: ...
