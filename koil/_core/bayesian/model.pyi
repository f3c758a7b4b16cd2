from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from koil._core.bayesian.posterior import Posterior
from koil._core.bayesian.scaler import ColumnScaler
from koil._core.bayesian.schedule import Schedule
from koil._core.bayesian.symmetric import SymmetricMatrix
from koil._core.buffers import Buffers

@final
class Model:
    def __init__(
        self,
        *,
        scaler: ColumnScaler,
        buffers: Buffers,
        raw: Any,
        a: NDArray[np.float64],
        C: SymmetricMatrix,
        Q: SymmetricMatrix,
        schedule: Schedule,
        anchor: NDArray[np.float64] | None = None,
    ) -> None: ...
    @property
    def scaler(self) -> ColumnScaler: ...
    @property
    def buffers(self) -> Buffers: ...
    @property
    def posterior(self) -> Posterior: ...
    @property
    def schedule(self) -> Schedule: ...
    def raw_rows(self) -> Any: ...
    def rows_seen(self) -> NDArray[np.int64]: ...
    def anchor(self) -> NDArray[np.float64] | None: ...
