"""River's interface, over whichever way the model takes dictionaries."""

from collections.abc import Hashable, Sequence
from typing import Any

from sklearn.base import clone

from koil._detector.detector import Detector
from koil._estimators import Estimator
from koil._extras import require
from koil.river._columns import Columns, Features, LabelPair, Places
from koil.river._records import Records

_base: Any = require("river.base", extra="river")


class Classifier(_base.Classifier):
    """A River binary classifier that hands dictionaries to one of koil's models.

    A `Detector` reads them as raw records. For a learner, a key gets a column when it
    is first learned; absent keys count as 0, and None as NaN.

    Parameters
    ----------
    model : a Detector or a learner, optional
        By default a `BayesianKOILClassifier`. It is copied; a fitted one learns on,
        though not in a `clone`.
    features : list, optional
        The keys to use, in the order of the columns; others are then ignored. By
        default the column names of a fitted model, or else the keys as they come.
    max_features : int, optional
        A learner's columns when keys are taken as they come; keys beyond that many
        are ignored, with one warning. By default twice the keys of the first row
        learned, and at least 64.
    classes : tuple of two labels, optional
        The negative and the positive one. By default those of a fitted model, or else
        False and True, which equal 0 and 1.
    seed : int, optional
        Replaces the `random_state` of a model that is not fitted.

    Attributes
    ----------
    model_ : a Detector or a learner
        The copy that learns.
    columns_ : dict
        Each key's column in a learner, or how a Detector reads it.
    """

    def __init__(
        self,
        model: Estimator | Detector | None = None,
        *,
        features: Sequence[Hashable] | None = None,
        max_features: int | None = None,
        classes: LabelPair | None = None,
        seed: int | None = None,
    ) -> None:
        self.model = model
        self.features = features
        self.max_features = max_features
        self.classes = classes
        self.seed = seed

        self._feed: Records | Columns
        if isinstance(model, Detector):
            self._feed = Records(model, features, classes, seed)
        else:
            self._feed = Columns(model, features, max_features, classes, seed)
        if model is not None and model.__sklearn_is_fitted__():
            # River clones by these attributes, so they must describe a fresh model.
            self.model = clone(model)
            if not isinstance(model, Detector):
                self.features, self.classes = [*self.columns_], self._feed.classes
            elif self._feed.classes != (False, True):  # which several labels become
                self.classes = self._feed.classes

    @property
    def model_(self) -> Estimator | Detector:
        return self._feed.model

    @property
    def columns_(self) -> dict[str, str] | Places:
        return self._feed.columns

    def learn_one(self, x: Features, y: object, w: float = 1.0) -> None:
        """Learn one row. `w` scales its step; 0 skips it."""
        self._feed.learn(x, y, w)

    def score_one(self, x: Features) -> float:
        """Return the model's score, which rises towards the positive class."""
        return self._feed.score(x)

    def predict_one(self, x: Features, **kwargs: object) -> object:
        """Return the positive label for a score above 0, or a Detector's threshold."""
        _, _, alerts = self._feed.judge(x)
        return self._feed.classes[alerts]

    def predict_proba_one(self, x: Features, **kwargs: object) -> dict[object, float]:
        """Return a probability for each label.

        A Detector's and the Bayesian learner's are calibrated. For the others this is
        a rising function of the score, there for River's ranking metrics.
        """
        score, chance, _ = self._feed.judge(x)
        if chance is None:
            # Unlike the logistic function it keeps large scores apart.
            chance = 0.5 + 0.5 * score / (1.0 + abs(score))
        negative, positive = self._feed.classes
        return {negative: 1.0 - chance, positive: chance}
