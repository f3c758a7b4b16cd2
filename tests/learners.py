"""The learners that every test of the shared contract runs over."""

import pytest

from koil import BayesianKOILClassifier, KOILClassifier, MKLClassifier

LEARNERS = [
    BayesianKOILClassifier,
    KOILClassifier,
    MKLClassifier,
]

each_learner = pytest.mark.parametrize("Learner", LEARNERS)


def with_kernel(Learner, kernel, **params):
    """A learner that uses this kernel alone, on the features as they are given."""
    names = Learner().get_params()
    params |= {"kernels": [kernel]} if "kernels" in names else {"kernel": kernel}
    return Learner(**params | ({"scale": False} if "scale" in names else {}))
