"""The three learners as plain objects, which need neither scikit-learn nor SciPy.

A `LearnerSpec` says what to learn with, and an `OnlineLearner` is one at work.
`koil._estimators` wraps them for scikit-learn.
"""

from koil._learners.learner import ColumnChangeWarning, OnlineLearner
from koil._learners.merging import (
    check_alike,
    find_distinct,
    merge_learners,
    reduce_in_pairs,
)
from koil._learners.spec import (
    LEARNER_NAMES,
    LearnerSpec,
    Seed,
    check_n_jobs,
    make_rng,
    same_setting,
    whole_seed,
)
from koil._learners.weights import WEIGHT_TOLERANCE, check_weights, describe_stray_mean

__all__ = [
    "LEARNER_NAMES",
    "WEIGHT_TOLERANCE",
    "ColumnChangeWarning",
    "LearnerSpec",
    "OnlineLearner",
    "Seed",
    "check_alike",
    "check_n_jobs",
    "check_weights",
    "describe_stray_mean",
    "find_distinct",
    "make_rng",
    "merge_learners",
    "reduce_in_pairs",
    "same_setting",
    "whole_seed",
]
