"""The three learners as scikit-learn classifiers, around `koil._learners`."""

from koil._estimators.base import (
    Estimator,
    StreamClassifier,
    estimator_around,
    estimator_for,
    estimator_from_sections,
    learner_of,
    merge_estimators,
    shared_metadata,
)
from koil._estimators.bayesian import BayesianKOILClassifier
from koil._estimators.mkl import MKLClassifier
from koil._estimators.pairwise import KOILClassifier

__all__ = [
    "BayesianKOILClassifier",
    "Estimator",
    "KOILClassifier",
    "MKLClassifier",
    "StreamClassifier",
    "estimator_around",
    "estimator_for",
    "estimator_from_sections",
    "learner_of",
    "merge_estimators",
    "shared_metadata",
]
