"""Python plug-ins in every learner: sound ones work, and no others can do harm."""

import gc
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import rbf_kernel

from koil import KOILClassifier
from koil.kernels import Gaussian, Kernel
from koil.policies import FIFO, Policy
from tests.learners import each_learner, with_kernel
from tests.reference.kernels import gaussian
from tests.samples import ring, wide

X, Y = ring(200)


class Calls(Policy):
    """Evicts by a function; copies of the policy share that function."""

    def __init__(self, function):
        self.function = function

    def evict(self, view):
        return self.function(view)


class TakesTurns(Policy):
    turn = 0

    def evict(self, view):
        self.turn += 1
        return self.turn % (view.size + 1)


def scores(model):
    return model.set_params(budget=8, random_state=0).test_then_train(X, Y)


@each_learner
def test_a_python_policy_matches_the_compiled_one(Learner):
    def cheapest(view):
        return view.removal_costs().argmin()

    assert_array_equal(
        scores(Learner(policy=Calls(cheapest))), scores(Learner(policy="least-loss"))
    )


@each_learner
def test_overriding_a_compiled_policy_takes_effect(Learner):
    class Second(FIFO):
        def evict(self, view):
            return super().evict(view) + 1

    class Plain(Policy):
        def evict(self, view):
            return 1

        def heir(self, view, leaver):
            return None

    assert_array_equal(
        scores(Learner(policy=Second())), scores(Learner(policy=Plain()))
    )
    assert not np.array_equal(
        scores(Learner(policy=Second())), scores(Learner(policy=FIFO()))
    )


@each_learner
def test_a_callable_and_an_overridden_kernel_match_the_compiled_one(Learner):
    class Squared(Gaussian):
        def __call__(self, X, Y):
            return super().__call__(X, Y) ** 2

    expected = scores(with_kernel(Learner, Gaussian(gamma=0.25)))
    for kernel in (gaussian, Squared(gamma=0.125)):
        assert_allclose(scores(with_kernel(Learner, kernel)), expected, atol=1e-7)


@each_learner
@pytest.mark.parametrize("n_features", [120, 5000])
def test_python_plugins_on_sparse_rows(Learner, n_features):
    def shortest(view):
        return np.argmin((view.vectors * view.vectors).sum(axis=1))

    rows, y = wide(40, n_features)
    params = {"policy": Calls(shortest), "budget": 5, "random_state": 0}
    assert_allclose(
        with_kernel(Learner, rbf_kernel, **params).test_then_train(csr_array(rows), y),
        with_kernel(Learner, "gaussian", **params).test_then_train(rows, y),
        atol=1e-7,
    )


@each_learner
def test_policy_state_belongs_to_the_model_and_is_pickled(Learner):
    policy = TakesTurns()
    model = Learner(policy=policy, budget=5, random_state=0).fit(X, Y)
    resumed = pickle.loads(pickle.dumps(model))
    assert policy.turn == 0
    assert_array_equal(model.test_then_train(X, Y), resumed.test_then_train(X, Y))


class Fault:
    """Behaves as `sound` does, except that call number `when` does `fault`."""

    def __init__(self, sound, fault, when):
        calls = iter(range(10**9))
        self.function = lambda *args: (fault if next(calls) == when else sound)(*args)


def boom(*args):
    raise ZeroDivisionError("boom")


def assert_fails_whole(model, sound_model, error, message):
    """After the error, the model is the one that learned the rows before it."""
    with pytest.raises(error, match=message):
        model.fit(X, Y)
    n = model.n_samples_seen_
    assert 0 < n < len(Y)
    sound_model.partial_fit(X[:n], Y[:n], classes=[0, 1])
    assert_array_equal(model.decision_function(X), sound_model.decision_function(X))
    assert np.isfinite(model.test_then_train(X[n:], Y[n:])).all()


@each_learner
@pytest.mark.parametrize("answer", [-1, 6, 10**30, 1.0, np.nan, None, "0", True, [0]])
def test_a_policy_that_answers_nonsense(Learner, answer):
    fault = Fault(lambda view: 0, lambda view: answer, when=7)
    assert_fails_whole(
        *(
            with_kernel(Learner, "gaussian", policy=policy, budget=5, random_state=0)
            for policy in (Calls(fault.function), "fifo++")
        ),
        ValueError,
        r"Calls\.evict must return an integer from 0 to 5",
    )


@each_learner
def test_a_policy_that_raises(Learner):
    fault = Fault(lambda view: 0, boom, when=7)
    assert_fails_whole(
        *(
            with_kernel(Learner, "gaussian", policy=policy, budget=5, random_state=0)
            for policy in (Calls(fault.function), "fifo++")
        ),
        ZeroDivisionError,
        "boom",
    )


@pytest.mark.parametrize("answer", [0, -1, -2, 6, 0.5])
def test_an_heir_that_makes_no_sense(answer):
    fault = Fault(lambda: None, lambda: answer, when=7)

    class BadHeir(FIFO):
        def heir(self, view, leaver):
            return fault.function()

    assert_fails_whole(
        KOILClassifier(policy=BadHeir(), budget=5),
        KOILClassifier(policy="fifo", budget=5),
        ValueError,
        r"BadHeir\.heir must return None or an integer .* other than the leaver",
    )


@each_learner
@pytest.mark.parametrize("when", range(60, 64))
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (boom, ZeroDivisionError, "boom"),
        (lambda A, B: np.nan * gaussian(A, B), ValueError, "NaN or infinity"),
        (lambda A, B: np.ones((2, len(B) + 1)), ValueError, "shape"),
        (lambda A, B: gaussian(A, B) * 1j, ValueError, "real numbers"),
        (lambda A, B: None, ValueError, "real numbers"),
    ],
)
def test_a_kernel_that_fails(Learner, when, fault, error, message):
    assert_fails_whole(
        *(
            with_kernel(Learner, kernel, budget=5, random_state=0)
            for kernel in (Fault(gaussian, fault, when).function, gaussian)
        ),
        error,
        message,
    )


@each_learner
def test_plugins_that_define_nothing(Learner):
    with pytest.raises(NotImplementedError, match="must define evict"):
        Learner(policy=Policy(), budget=5).fit(X, Y)
    with pytest.raises(NotImplementedError, match="must define"):
        with_kernel(Learner, Kernel()).fit(X, Y)


@each_learner
def test_a_kept_view_is_dead_and_its_arrays_live_on(Learner):
    kept = []

    def keep(view):
        kept.append((view, view.weights, view.weights.copy()))
        return 0

    scores(Learner(policy=Calls(keep)))
    gc.collect()
    view, weights, copy = kept[0]
    assert_array_equal(weights, copy)
    for use in ("size", "n_seen", "rng", "vectors", "weights", "ages"):
        with pytest.raises(RuntimeError, match="only during the call"):
            getattr(view, use)
    for use in (view.removal_costs, lambda: FIFO().evict(view)):
        with pytest.raises(RuntimeError, match="only during the call"):
            use()


def test_the_view_guards_itself():
    errors = []

    def elsewhere(view):
        try:
            view.similarities(0)
        except RuntimeError as error:
            errors.append(error)

    def probe(view):
        for array in (view.weights, view.ages, view.vectors, view.similarities(0)):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        for i in (-1, view.size + 1):
            with pytest.raises(IndexError):
                view.similarities(i)
        with pytest.raises(RuntimeError):
            type(view)().similarities(0)
        thread = threading.Thread(target=elsewhere, args=[view])
        thread.start()
        thread.join()
        return 0

    KOILClassifier(policy=Calls(probe), budget=20).fit(X[:60], Y[:60])
    assert errors


@each_learner
def test_a_kernel_that_writes_to_its_arguments(Learner):
    def vandal(A, B):
        gram = gaussian(A, B)
        A[:] = B[:] = np.nan
        return gram

    assert_array_equal(
        scores(with_kernel(Learner, vandal)), scores(with_kernel(Learner, gaussian))
    )


@each_learner
@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.partial_fit(X, Y),
        lambda model: model.learn_one(X[0], 1),
        lambda model: model.decision_function(X),
        lambda model: model.score_one(X[0]),
        lambda model: model.support_vectors_,
        pickle.dumps,
    ],
)
def test_a_policy_that_calls_back_into_the_model(Learner, call):
    fault = Fault(lambda view: 0, lambda view: call(model), when=7)
    model, sound = (
        with_kernel(Learner, "gaussian", policy=policy, budget=5, random_state=0)
        for policy in (Calls(fault.function), "fifo++")
    )
    assert_fails_whole(model, sound, RuntimeError, "this plug-in")


@each_learner
def test_a_kernel_that_learns_while_the_model_scores(Learner):
    meddle = []

    def kernel(A, B):
        if meddle:
            meddle.pop().learn_one(X[0], 1)
        return gaussian(A, B)

    model = with_kernel(Learner, kernel, budget=5, random_state=0).fit(X, Y)
    before = model.decision_function(X)
    meddle.append(model)
    with pytest.raises(RuntimeError, match="cannot learn while it is in use"):
        model.decision_function(X)
    assert_array_equal(model.decision_function(X), before)


@each_learner
def test_a_policy_that_refits_the_model_under_its_own_feet(Learner):
    def refit(view):
        model.set_params(policy="fifo").fit(X[:, :2], Y)
        gc.collect()
        return int(view.weights.argmin())

    model = Learner(policy=Calls(Fault(lambda view: 0, refit, 7).function), budget=5)
    assert np.isfinite(model.fit(X, Y).decision_function(X[:, :2])).all()
