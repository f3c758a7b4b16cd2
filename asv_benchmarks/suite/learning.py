"""Time, memory and 1 - AUC of each learner, with one setting varied at a time."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.metrics import roc_auc_score

from benchmarks import data
from benchmarks.models import LEARNERS, make_learner
from benchmarks.timing import peak_allocation

from .common import MAX_ROWS, Timed, skipped_without_data, unit
from .plugins import KERNELS, POLICIES

N_ROWS = MAX_ROWS or 20_000


class _Learning(Timed):
    """A subclass says how a value of its parameter changes the model or the rows."""

    def settings(self, learner: str, value: Any) -> dict[str, Any]:
        return {}

    def load(self, value: Any) -> data.Split:
        return data.generated(N_ROWS, 16)

    def setup(self, learner: str, value: Any) -> None:
        self.model = make_learner(learner, **self.settings(learner, value))
        self.split = self.load(value)

    def fit(self) -> Any:
        return self.model.fit(self.split.X_train, self.split.y_train)

    def time_fit(self, *_: Any) -> None:
        self.fit()

    def peakmem_fit(self, *_: Any) -> None:
        self.fit()

    @unit("bytes")
    def track_allocated(self, *_: Any) -> int:
        """Unlike the peak of the process, this is not drowned by the imports."""
        return peak_allocation(self.fit)

    @unit("1 - AUC")
    def track_error(self, *_: Any) -> float:
        scores = self.fit().decision_function(self.split.X_test)
        return 1 - roc_auc_score(self.split.y_test, scores)


class ByPolicy(_Learning):
    param_names = ("learner", "policy")
    params = (list(LEARNERS), list(POLICIES))

    def settings(self, learner: str, value: str) -> dict[str, Any]:
        return {"policy": POLICIES[value]}


class ByKernel(_Learning):
    param_names = ("learner", "kernel")
    params = (list(LEARNERS), list(KERNELS))

    def settings(self, learner: str, value: str) -> dict[str, Any]:
        kernel = KERNELS[value]
        return {"kernels": [kernel]} if learner == "mkl" else {"kernel": kernel}


class ByBudget(_Learning):
    param_names = ("learner", "budget")
    params = (list(LEARNERS), [25, 100, 400])

    def settings(self, learner: str, value: int) -> dict[str, Any]:
        return {"budget": value}


class ByWidth(_Learning):
    param_names = ("learner", "n_features")
    params = (list(LEARNERS), [2, 50, 200])

    def load(self, value: int) -> data.Split:
        return data.generated(N_ROWS, value)


class ByOverlap(_Learning):
    """Where the classes overlap, most rows cause an update."""

    param_names = ("learner", "share_flipped")
    params = (list(LEARNERS), [0.1])

    def load(self, value: float) -> data.Split:
        split = data.generated(N_ROWS, 16)
        is_flipped = np.random.default_rng(0).random(N_ROWS) < value
        return split._replace(y_train=np.where(is_flipped, -1, 1) * split.y_train)


class ByData(_Learning):
    param_names = ("learner", "data")
    params = (list(LEARNERS), ["mammography", "bank_marketing", "kdd99_r2l_u2r"])

    def load(self, value: str) -> data.Split:
        with skipped_without_data():
            return data.shuffled(value).head(MAX_ROWS).standardised()


class ByHardData(ByData):
    """The other sets on which the Bayesian learner's speed is judged."""

    params = (["bayes"], [n for n in data.HARD_SETS if n not in ByData.params[1]])


class BySparseWidth(_Learning):
    """Rows like hashed text: 40 cells each, in columns of very unequal frequency."""

    param_names = ("learner", "n_features")
    params = (list(LEARNERS), [10_000, 1_000_000])

    def load(self, value: int) -> data.Split:
        rng, n_rows, n_cells = np.random.default_rng(0), N_ROWS // 2, 40
        y = np.where(rng.random(n_rows) < 0.05, 1, -1)
        columns = (value ** rng.random((n_rows, n_cells))).astype(int) - 1
        columns[y == 1, :6] = rng.integers(50, 70, (np.count_nonzero(y == 1), 6))
        rows = np.repeat(np.arange(n_rows), n_cells)
        cells = np.full(rows.size, n_cells**-0.5), (rows, columns.ravel())
        X, half = csr_matrix(cells, shape=(n_rows, value)), n_rows // 2
        return data.Split(X[:half], y[:half], X[half:], y[half:])
