"""The pairs of jobs that are timed against each other."""

from collections.abc import Callable
from functools import lru_cache, partial
from statistics import median
from typing import NamedTuple

from benchmarks.data import CLASSES, Split, shuffled
from benchmarks.models import NystroemSGD, Weakest, make_learner
from benchmarks.timing import Job, in_turns, median_ratio


class Jobs(NamedTuple):
    ours: Job
    rival: Job
    n_rows: int


class Outcome(NamedTuple):
    """Median microseconds a row, and the median of our time over the rival's."""

    ours: float
    rival: float
    cost: float


def fit(learner: str, split: Split) -> Jobs:
    X, y = split.X_train, split.y_train
    return Jobs(
        partial(make_learner(learner).fit, X, y),
        partial(NystroemSGD().fit, X, y),
        len(y),
    )


def score(learner: str, split: Split) -> Jobs:
    X, y = split.X_train, split.y_train
    return Jobs(
        partial(make_learner(learner).fit(X, y).decision_function, split.X_test),
        partial(NystroemSGD().fit(X, y).decision_function, split.X_test),
        len(split.X_test),
    )


def one_row(learner: str, split: Split) -> Jobs:
    """Each is handed rows ready in its own form: arrays for koil, dicts for River."""
    from river import linear_model, preprocessing

    rows, labels = list(split.X_train), split.y_train.tolist()
    dicts = [dict(enumerate(row)) for row in split.X_train.tolist()]

    def ours() -> None:
        model = make_learner(learner)
        for x, y in zip(rows, labels, strict=True):
            model.score_one(x)
            model.learn_one(x, y, CLASSES)

    def river() -> None:
        model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        for x, y in zip(dicts, labels, strict=True):
            model.predict_proba_one(x)
            model.learn_one(x, y == 1)

    return Jobs(ours, river, len(rows))


def python_policy(learner: str, split: Split) -> Jobs:
    X, y = split.X_train, split.y_train
    return Jobs(
        partial(make_learner(learner, policy=Weakest()).fit, X, y),
        partial(make_learner(learner).fit, X, y),
        len(y),
    )


@lru_cache(maxsize=1)
def prepared(data: str) -> Split:
    return shuffled(data).standardised()


class Race(NamedTuple):
    make_jobs: Callable[[str, Split], Jobs]
    task: str
    rival: str
    learners: tuple[str, ...]
    max_rows: int

    def run(
        self, learner: str, data: str, rounds: int = 5, max_rows: int | None = None
    ) -> Outcome:
        split = prepared(data).head(self.max_rows).head(max_rows)
        jobs = self.make_jobs(learner, split)
        ours, rival = in_turns(jobs.ours, jobs.rival, rounds=rounds) * 1e6 / jobs.n_rows
        return Outcome(median(ours), median(rival), median_ratio(ours, rival))


_ALL, _SINGLE = ("bayes", "koil", "mkl"), ("bayes", "koil")
RACES = {
    "fit": Race(fit, "`fit`", "Nystroem + SGD", _ALL, 110_000),
    "score": Race(score, "`decision_function`", "Nystroem + SGD", _ALL, 50_000),
    "one-row": Race(one_row, "`score_one` + `learn_one`", "River", _SINGLE, 5_000),
    "policy": Race(python_policy, "`fit`, Python policy", "`fit`", _SINGLE, 20_000),
}
