"""koil's learners by short name, and the peer that their speed is measured against."""

import pickle
from typing import Any, Self

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier

from benchmarks.data import CLASSES, Labels, Rows
from koil import BayesianKOILClassifier, KOILClassifier, MKLClassifier
from koil.policies import Policy

LEARNERS = {
    "bayes": BayesianKOILClassifier,
    "koil": KOILClassifier,
    "mkl": MKLClassifier,
}


def make_learner(key: str, **params: Any) -> Any:
    """A seeded learner, at its defaults but for `params`."""
    return LEARNERS[key](random_state=0, **params)


def learner_title(key: str) -> str:
    return f"`{LEARNERS[key].__name__}`"


def pickled_size(model: object) -> int:
    return len(pickle.dumps(model))


class Weakest(Policy):
    """A policy in plain Python, as a user would write it."""

    def evict(self, view: Any) -> int:
        return int(np.argmin(np.abs(view.weights)))


class NystroemSGD:
    """200 Nystroem features into averaged logistic SGD. Takes standardised rows."""

    N_COMPONENTS = 200
    ROWS_FOR_LANDMARKS = 1000
    CHUNK = 2000

    def fit(self, X: Rows, y: Labels) -> Self:
        self.start(X)
        for chunk in self._chunks(X):
            self.partial_fit(X[chunk], y[chunk])
        return self

    def start(self, X: Rows) -> None:
        n_components = min(self.N_COMPONENTS, len(X))
        self.features = Nystroem(n_components=n_components, random_state=0)
        self.features.fit(X[: self.ROWS_FOR_LANDMARKS])
        self.linear = SGDClassifier(loss="log_loss", average=True, shuffle=False)

    def partial_fit(self, X: Rows, y: Labels) -> None:
        self.linear.partial_fit(self.features.transform(X), y, classes=CLASSES)

    def decision_function(self, X: Rows) -> Rows:
        # In chunks the features stay in cache, which is faster than one large product.
        mapped = (self.features.transform(X[chunk]) for chunk in self._chunks(X))
        return np.concatenate(list(map(self.linear.decision_function, mapped)))

    def _chunks(self, X: Rows) -> list[slice]:
        return [slice(i, i + self.CHUNK) for i in range(0, len(X), self.CHUNK)]
