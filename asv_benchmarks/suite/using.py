"""What a fitted model costs: its size, a batch of scores, and one row at a time."""

from typing import Any

from benchmarks import data
from benchmarks.models import LEARNERS, make_learner, pickled_size

from .common import MAX_ROWS, Timed, unit


class Fitted(Timed):
    param_names = ("learner", "n_features", "budget")
    params = (list(LEARNERS), [2, 50], [100, 400])

    def setup(self, learner: str, n_features: int, budget: int) -> None:
        # With balanced classes, both buffers fill soon.
        X, y, self.X, labels = data.generated(
            MAX_ROWS or 4000, n_features, positive_rate=0.5
        )
        self.model = make_learner(learner, budget=budget).fit(X, y)
        self.rows = list(zip(self.X[:1000], labels.tolist(), strict=False))

    def time_score(self, *_: Any) -> None:
        self.model.decision_function(self.X)

    def time_one_row(self, *_: Any) -> None:
        for x, y in self.rows:
            self.model.score_one(x)
            self.model.learn_one(x, y)

    @unit("bytes")
    def track_size(self, *_: Any) -> int:
        return pickled_size(self.model)
