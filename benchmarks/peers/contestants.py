"""koil and its peers behind one interface, each given rows in its fastest form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.data import CLASSES, Labels, Rows
from benchmarks.models import (
    LEARNERS,
    NystroemSGD,
    learner_title,
    make_learner,
    pickled_size,
)


class Contestant(ABC):
    title: str
    standardised = False  # whether it must be given standardised rows
    rows_for_scaling: int | None = None  # all the training rows
    online = True
    model: Any

    def prepare(self, X: Rows, y: Labels) -> Any:
        """Convert rows to what the other methods take. This is never timed."""
        return X, y

    @abstractmethod
    def fit(self, rows: Any) -> None:
        """Learn the rows with a new model."""

    def score(self, rows: Any) -> Rows:
        return self.model.decision_function(rows[0])

    def test_then_train(self, rows: Any) -> Rows:
        """With a new model, score each row before learning it."""
        raise NotImplementedError(f"{self.title} does not learn online.")

    def size(self) -> int:
        """The bytes of the stored model."""
        return pickled_size(self.model)


class Koil(Contestant):
    def __init__(self, key: str) -> None:
        self.title = learner_title(key)
        self.standardised = key != "bayes"
        self.make_model = partial(make_learner, key)

    def fit(self, rows: Any) -> None:
        self.model = self.make_model().fit(*rows)

    def test_then_train(self, rows: Any) -> Rows:
        self.model = self.make_model()
        return self.model.test_then_train(*rows, classes=CLASSES)


class Nystroem(Contestant):
    title = "Nystroem + SGD"
    standardised = True
    rows_for_scaling = NystroemSGD.ROWS_FOR_LANDMARKS
    # It learns in chunks; in short ones it sees each label nearly as soon as the rest.
    IN_ORDER_CHUNK = 100

    def fit(self, rows: Any) -> None:
        self.model = NystroemSGD().fit(*rows)

    def test_then_train(self, rows: Any) -> Rows:
        X, y = rows
        self.model, scores = NystroemSGD(), np.zeros(len(y))
        self.model.start(X)
        for start in range(0, len(y), self.IN_ORDER_CHUNK):
            chunk = slice(start, start + self.IN_ORDER_CHUNK)
            if start:
                scores[chunk] = self.model.decision_function(X[chunk])
            self.model.partial_fit(X[chunk], y[chunk])
        return scores


class Boosting(Contestant):
    title = "Batch gradient boosting"
    online = False

    def fit(self, rows: Any) -> None:
        model = HistGradientBoostingClassifier(class_weight="balanced", random_state=0)
        self.model = model.fit(*rows)


class River(Contestant):
    @abstractmethod
    def make_model(self) -> Any: ...

    def prepare(self, X: Rows, y: Labels) -> Any:
        dicts = (dict(enumerate(row)) for row in X.tolist())
        return list(zip(dicts, (y == 1).tolist(), strict=True))

    def fit(self, rows: Any) -> None:
        self.model = self.make_model()
        for x, y in rows:
            self.model.learn_one(x, y)

    def score(self, rows: Any) -> Rows:
        return np.array([self._score_one(x) for x, _ in rows])

    def test_then_train(self, rows: Any) -> Rows:
        self.model, scores = self.make_model(), []
        for x, y in rows:
            scores.append(self._score_one(x))
            self.model.learn_one(x, y)
        return np.array(scores)

    def _score_one(self, x: dict[int, float]) -> float:
        return self.model.predict_proba_one(x).get(True, 0.0)


class RiverLogistic(River):
    title = "River logistic regression"

    def make_model(self) -> Any:
        from river import linear_model, preprocessing

        return preprocessing.StandardScaler() | linear_model.LogisticRegression()


class RiverForest(River):
    title = "River adaptive forest"

    def make_model(self) -> Any:
        from river import forest

        # By default a leaf that is 99% one class never splits, and all here are.
        return forest.ARFClassifier(n_models=10, max_share_to_split=1, seed=0)


class VowpalWabbit(Contestant):
    """Runs its own compiled loop over its binary cache, with no Python a row."""

    title = "Vowpal Wabbit, `--nn 10`"
    standardised = True
    OPTIONS = ("--loss_function", "logistic", "--nn", "10", "--inpass")

    def __init__(self) -> None:
        self._scratch = TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        self.model, self.scores = self.folder / "model", self.folder / "scores"

    def prepare(self, X: Rows, y: Labels) -> Any:
        text = self.folder / "rows"
        with text.open("w") as file:
            for row, label in zip(X.tolist(), y.tolist(), strict=True):
                cells = (f"{j}:{value:.9g}" for j, value in enumerate(row) if value)
                print(label, "|", *cells, file=file)
        cache = self.folder / f"{len(list(self.folder.iterdir()))}.cache"
        self._run(cache, "--data", text, "--noop")
        return cache

    def fit(self, rows: Any) -> None:
        self._run(rows, *self.OPTIONS, "-f", self.model)

    def score(self, rows: Any) -> Rows:
        self._run(rows, "--testonly", "-i", self.model, "-p", self.scores)
        return np.loadtxt(self.scores)

    def test_then_train(self, rows: Any) -> Rows:
        self._run(rows, *self.OPTIONS, "-f", self.model, "-p", self.scores)
        return np.loadtxt(self.scores)

    def size(self) -> int:
        return self.model.stat().st_size

    def _run(self, cache: Path, *options: object) -> None:
        run_vowpal_wabbit("--cache_file", cache, *options)


def run_vowpal_wabbit(*options: object) -> None:
    from vowpalwabbit import Workspace

    workspace = Workspace(arg_list=["--quiet", *map(str, options)])
    if not workspace.parser_ran:
        workspace.run_parser()
    workspace.finish()


CONTESTANTS: dict[str, Callable[[], Contestant]] = {
    **{key: partial(Koil, key) for key in LEARNERS},
    "nystroem_sgd": Nystroem,
    "river_logistic": RiverLogistic,
    "vw_nn": VowpalWabbit,
    "batch_boosting": Boosting,
    "river_arf": RiverForest,
}
