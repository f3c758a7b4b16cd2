"""A buffer policy in plain Python."""

import numpy as np
from sklearn.metrics import roc_auc_score

from koil import KOILClassifier
from koil.datasets import make_synthetic
from koil.kernels import Gaussian
from koil.policies import Policy, check_policy, register_policy


@register_policy("weakest-adult")
class WeakestAdult(Policy):
    """The smallest weight leaves, among vectors that are at least `min_age` old."""

    def __init__(self, min_age=20):
        self.min_age = min_age

    def evict(self, view):
        strength = np.where(view.ages >= self.min_age, np.abs(view.weights), np.inf)
        return int(strength.argmin())


if __name__ == "__main__":
    check_policy(WeakestAdult())
    X, y = make_synthetic("Syn3", random_state=0)
    model = KOILClassifier(policy="weakest-adult", kernel=Gaussian(gamma=16), C=0.125)
    print(f"AUC {roc_auc_score(y, model.test_then_train(X, y)):.3f}")
