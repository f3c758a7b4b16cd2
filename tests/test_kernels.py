"""The built-in kernels, `check_kernel`, and the vector paths beneath them."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import pairwise

from koil import BayesianKOILClassifier
from koil._core import simd
from koil.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial, check_kernel
from tests.learners import each_learner
from tests.reference.kernels import KERNELS, gaussian
from tests.samples import ring

TWINS = [
    (Gaussian(), pairwise.rbf_kernel),
    (Gaussian(0.3), partial(pairwise.rbf_kernel, gamma=0.3)),
    (Laplacian(), pairwise.laplacian_kernel),
    (Linear(), pairwise.linear_kernel),
    (Polynomial(gamma=None, coef0=1), pairwise.polynomial_kernel),
    (Polynomial(6), partial(pairwise.polynomial_kernel, degree=6, gamma=1, coef0=0)),
]


@pytest.fixture(params=simd.supported_paths())
def path(request):
    previous = simd.current_path()
    simd.use_path(request.param)
    yield
    simd.use_path(previous)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(("kernel", "twin"), TWINS)
def test_values_match_scikit_learn(path, kernel, twin, form):
    rng = np.random.default_rng(0)
    for n_vectors, n_features in [(1, 1), (39, 3), (40, 8), (41, 17), (203, 70)]:
        shape = n_vectors, n_features
        Y = rng.standard_normal(shape) * (rng.random(shape) < 0.5)
        X = np.vstack([Y[:2], np.zeros(n_features), rng.standard_normal(n_features)])
        assert_allclose(kernel(form(X), form(Y)), twin(X, Y), rtol=1e-11, atol=1e-13)


def test_the_exponential_is_accurate_and_underflows_to_zero(path):
    Y = np.append(np.linspace(0, 720, 100_001), [1e10, 1e308]).reshape(-1, 1)
    values = Laplacian(gamma=1)([[0.0]], Y)[0]
    x = Y[:, 0]
    error = np.abs(values[x < 707] / np.exp(-x[x < 707]) - 1)
    assert values[0] == 1
    assert (error <= 2e-16 * (5 + x[x < 707])).all()
    assert_array_equal(values[x > 708.1], 0)
    assert Gaussian()([[-1e308]], [[1e308]]) == 0


@each_learner
def test_every_path_learns_the_same_model(path, Learner):
    X, y = ring(n_features=11)
    scores = Learner(budget=45, random_state=0).test_then_train(X, y)
    # On x86 the portable path cannot fuse its multiply-adds, so it rounds otherwise.
    tolerance = 1e-7 if simd.current_path() == "portable" else 0
    simd.use_path(simd.supported_paths()[-1])
    expected = Learner(budget=45, random_state=0).test_then_train(X, y)
    assert_allclose(scores, expected, rtol=0, atol=tolerance)


def test_an_unknown_path_is_refused():
    with pytest.raises(ValueError, match="portable"):
        simd.use_path("mmx")


@pytest.mark.parametrize("kernel", [*KERNELS, gaussian, Polynomial(2, coef0=1)])
def test_sound_kernels_pass_the_check(kernel):
    assert check_kernel(kernel) is None


class Forgetful(Gaussian):
    def __init__(self, width=1.0):
        self.gamma = 1 / width


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Forgetful(), "store each parameter"),
        (lambda X, Y: gaussian(Y, X), "shape"),
        (lambda X, Y: np.inf * gaussian(X, Y), "finite"),
        (lambda X, Y: gaussian(X, Y + 0.1), "symmetric"),
        (lambda X, Y: gaussian(X, Y) * len(Y), "whichever others"),
        (lambda X, Y: 1 - gaussian(X, Y), "positive semi-definite"),
        (lambda X, Y: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_the_check_names_the_broken_rule(kernel, message):
    with pytest.raises(AssertionError, match=message):
        check_kernel(kernel)


@pytest.mark.parametrize(
    "kernel",
    [Gaussian(0), Laplacian("auto"), Polynomial(1.5), Polynomial(coef0=np.nan)],
    ids=repr,
)
def test_a_bad_parameter_is_named(kernel):
    with pytest.raises(ValueError, match=r"parameter '(gamma|degree|coef0)'"):
        kernel(np.eye(2), np.eye(2))


@pytest.mark.parametrize("Y", [np.ones(3), np.ones((2, 2))])
def test_matrices_must_match(Y):
    with pytest.raises(ValueError, match="same features"):
        Gaussian()(np.eye(3), Y)


def test_a_kernel_is_a_scikit_learn_parameter_holder():
    kernel = pickle.loads(pickle.dumps(Gaussian().set_params(gamma=2)))
    assert repr(kernel) == "Gaussian(gamma=2)"
    assert kernel(np.empty((0, 1)), [[1]]).shape == (0, 1)
    assert kernel([[0]], [[1]]) == pytest.approx(np.exp(-2))


class Bell(Kernel):
    def __call__(self, X, Y):
        return gaussian(X, Y)

    def prepare(self, n_features):
        self.rate = 1 / n_features

    def slopes(self, distances):
        return self.rate * np.exp(-self.rate * distances)


class Narrower(Gaussian):
    def __call__(self, X, Y):
        return gaussian(X, Y) ** 2


def importances(kernel):
    """The first two features matter only together, and the others not at all."""
    X = np.random.default_rng(0).standard_normal((1500, 6))
    model = BayesianKOILClassifier(kernel=kernel, budget=40, random_state=0)
    return model.fit(X, X[:, 0] * X[:, 1] > 0).feature_importances_


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "multiscale"])
def test_distance_kernels_find_features_that_matter_together(kernel):
    assert importances(kernel)[:2].sum() > 0.6


def test_a_python_kernel_can_give_slopes():
    check_kernel(Bell())
    assert_allclose(importances(Bell()), importances("gaussian"), atol=1e-6)


def test_slopes_are_not_inherited_by_another_function():
    check_kernel(Narrower())
    assert importances(Narrower())[:2].sum() < 0.4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slopes": lambda self, d: np.exp(-d)}, "minus its derivative"),
        ({"distance": "manhattan"}, "by the manhattan distance"),
        ({"distance": "cosine"}, "'squared' or 'manhattan'"),
        ({"slopes": lambda self, d: 1.0}, "one finite slope for each"),
    ],
)
def test_the_check_finds_wrong_slopes(changes, message):
    with pytest.raises(AssertionError, match=message):
        check_kernel(type("Wrong", (Bell,), changes)())
