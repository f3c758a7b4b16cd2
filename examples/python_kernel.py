"""A kernel in plain Python."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from koil import KOILClassifier
from koil.datasets import make_synthetic
from koil.kernels import Kernel, check_kernel, register_kernel


@register_kernel("matern")
class Matern(Kernel):
    """The Matérn kernel of smoothness 3/2."""

    def __init__(self, length=1.0):
        self.length = length

    def __call__(self, X, Y):
        distances = np.sqrt(3) * cdist(X, Y) / self.length
        return (1 + distances) * np.exp(-distances)


if __name__ == "__main__":
    check_kernel(Matern())
    X, y = make_synthetic("Syn3", random_state=0)
    model = KOILClassifier(kernel=Matern(length=0.25), C=0.125)
    print(f"AUC {roc_auc_score(y, model.test_then_train(X, y)):.3f}")
