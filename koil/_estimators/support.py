"""The fitted attributes of a model that is one kernel expansion."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from koil._matrices import Matrix


class SupportVectorsMixin:
    """Copies out of the compiled learner, shaped as in `sklearn.svm.SVC`."""

    _fitted_learner: Callable[[], Any]

    @property
    def support_vectors_(self) -> Matrix:
        """The stored rows: those of `classes_[0]` first, each class oldest first."""
        with self._fitted_learner() as learner:
            return learner.support()[0]

    @property
    def dual_coef_(self) -> NDArray[np.float64]:
        """The weights of the stored rows, of shape (1, n_vectors)."""
        with self._fitted_learner() as learner:
            return learner.support()[1].reshape(1, -1)

    @property
    def n_support_(self) -> NDArray[np.int32]:
        """The number of stored rows of each class."""
        with self._fitted_learner() as learner:
            return np.array(learner.support()[2], dtype=np.int32)

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The constant in the score, of shape (1,)."""
        with self._fitted_learner() as learner:
            return np.array([learner.intercept()])
