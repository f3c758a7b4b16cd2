"""The pairs of jobs whose ratio of times is one of koil's speed targets."""

from collections.abc import Callable
from functools import partial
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
    # By then both models are full, and the cost of scoring is what it will stay.
    X, y, *_ = split.head(50_000)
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


def sixteen_kernels(learner: str, split: Split) -> Jobs:
    return fit(learner, split)._replace(rival=fit("koil", split).ours)


def python_policy(learner: str, split: Split) -> Jobs:
    X, y = split.X_train, split.y_train
    return Jobs(
        partial(make_learner(learner, policy=Weakest()).fit, X, y),
        partial(make_learner(learner).fit, X, y),
        len(y),
    )


class Race(NamedTuple):
    make_jobs: Callable[[str, Split], Jobs]
    task: str
    rival: str
    data_sets: tuple[str, ...]
    # For each learner, the most time it should take as a multiple of the rival's.
    aims: dict[str, float]

    def run(
        self, learner: str, data: str, rounds: int = 5, max_rows: int | None = None
    ) -> Outcome:
        jobs = self.make_jobs(learner, shuffled(data).standardised().head(max_rows))
        ours, rival = in_turns(jobs.ours, jobs.rival, rounds=rounds) * 1e6 / jobs.n_rows
        return Outcome(median(ours), median(rival), median_ratio(ours, rival))


_SETS = ("mammography", "kdd99_r2l_u2r", "covtype")
RACES = {
    "fit": Race(fit, "`fit`", "Nystroem + SGD", _SETS, {"koil": 1 / 6, "bayes": 1 / 3}),
    "score": Race(
        score,
        "`decision_function`",
        "Nystroem + SGD",
        _SETS[1:],
        {"koil": 1 / 8, "bayes": 1 / 8},
    ),
    "one-row": Race(
        one_row,
        "`score_one` + `learn_one`",
        "River scaler + logistic",
        _SETS[:1],
        {"koil": 1 / 2, "bayes": 1 / 2},
    ),
    "kernels": Race(
        sixteen_kernels, "`fit`, 16 kernels", "one `KOILClassifier`", _SETS, {"mkl": 8}
    ),
    "policy": Race(
        python_policy,
        "`fit`, Python policy",
        "its default policy",
        _SETS[:2],
        {"koil": 10, "bayes": 10},
    ),
}
