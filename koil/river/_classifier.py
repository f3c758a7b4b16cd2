"""River's interface, over whichever way the model takes dictionaries."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

from koil._detector.detector import Detector
from koil._detector.trained import is_trained
from koil._estimators.base import StreamClassifier
from koil._extras import require
from koil.river._columns import Columns, Features
from koil.river._records import Records, TrainedRecords

_base: Any = require("river.base", extra="river")


class Classifier(_base.Classifier):
    """A River binary classifier that hands dictionaries to one of koil's models.

    A `Detector`, or a model from `koil train`, reads them as raw records. For a
    learner, a key gets a column when it is first learned; absent keys count as 0, and
    None as NaN.

    Parameters
    ----------
    model : a Detector or a learner, optional
        By default a `BayesianKOILClassifier`. It is copied; a fitted one learns on.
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
        model: StreamClassifier | Detector | None = None,
        *,
        features: Sequence[Hashable] | None = None,
        max_features: int | None = None,
        classes: tuple[Any, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        self.model = model
        self.features = features
        self.max_features = max_features
        self.classes = classes
        self.seed = seed

        self._feed: Records | TrainedRecords | Columns
        if isinstance(model, Detector):
            self._feed = Records(model, features, classes, seed)
        elif is_trained(model):
            self._feed = TrainedRecords(model, features, classes)
        else:
            self._feed = Columns(model, features, max_features, classes, seed)

    @property
    def model_(self) -> Any:
        return self._feed.model

    @property
    def columns_(self) -> dict[Any, Any]:
        return self._feed.columns

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn one row. `w` scales its step; 0 skips it."""
        self._feed.learn(x, y, w)

    def score_one(self, x: Features) -> float:
        """Return the model's score, which rises towards the positive class."""
        return self._feed.score(x)

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the positive label for a score above 0, or a Detector's threshold."""
        feed = self._feed
        return feed.classes[feed.is_positive(feed.score(x))]

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return a probability for each label.

        A Detector's and the Bayesian learner's are calibrated. For the others this is
        a rising function of the score, there for River's ranking metrics.
        """
        score = self._feed.score(x)
        if self._feed.is_calibrated:
            positive = 0.5 * math.erfc(-score * math.sqrt(0.5))
        else:
            # Unlike the logistic function it keeps large scores apart.
            positive = 0.5 + 0.5 * score / (1.0 + abs(score))
        classes = self._feed.classes
        return {classes[0]: 1.0 - positive, classes[1]: positive}
