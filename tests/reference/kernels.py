"""The built-in kernels at their default parameters."""

import numpy as np


def gaussian(X, Y):
    return np.exp(-((X[:, None] - Y) ** 2).sum(axis=2) / X.shape[1])


def laplacian(X, Y):
    return np.exp(-np.abs(X[:, None] - Y).sum(axis=2) / X.shape[1])


def linear(X, Y):
    return (X[:, None] * Y).sum(axis=2)


def polynomial(X, Y):
    return linear(X, Y) ** 3


def multiscale(X, Y):
    middle = gaussian(X, Y)
    return (middle**0.25 + middle + middle**4) / 3


KERNELS = {k.__name__: k for k in (gaussian, laplacian, linear, multiscale, polynomial)}
