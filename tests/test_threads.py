"""Threads may share a model to score; learning beside them is refused."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import koil
from koil.kernels import Gaussian
from tests.learners import each_learner, with_kernel
from tests.samples import ring, wide

X, y = ring(300)


class Gated(Gaussian):
    """Can hold a thread in the middle of a compiled call."""

    armed, entered, released = (threading.Event() for _ in range(3))

    def __call__(self, X, Y):
        if self.armed.is_set():
            self.armed.clear()
            self.entered.set()
            assert self.released.wait(30)
        return super().__call__(X, Y)


@contextmanager
def held_in(call, *arguments):
    Gated.entered.clear()
    Gated.released.clear()
    Gated.armed.set()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call, *arguments)
        try:
            assert Gated.entered.wait(30)
            yield future
        finally:
            Gated.released.set()


@each_learner
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_any_number_of_threads_gives_the_same_scores(Learner, form):
    X, y = wide(4500, 70)
    model = Learner(budget=10, random_state=0).fit(form(X[:200]), y[:200])
    expected = model.decision_function(form(X))
    for n_jobs in (2, -1):
        scores = model.set_params(n_jobs=n_jobs).decision_function(form(X))
        assert_array_equal(scores, expected)
    with ThreadPoolExecutor(3) as pool:
        for scores in pool.map(model.decision_function, [form(X)] * 3):
            assert_array_equal(scores, expected)


@each_learner
def test_learning_beside_a_scoring_thread_is_refused(Learner):
    model = with_kernel(Learner, Gated(), budget=10).fit(X, y)
    expected = model.decision_function(X)
    with held_in(model.decision_function, X) as scoring:
        assert_array_equal(model.decision_function(X), expected)
        with pytest.raises(RuntimeError, match="cannot learn while it is in use"):
            model.partial_fit(X, y)
        with pytest.raises(RuntimeError, match="cannot learn while it is in use"):
            model.learn_one(X[0], y[0])
    assert_array_equal(scoring.result(), expected)
    assert model.partial_fit(X, y).n_samples_seen_ == 2 * len(y)


@each_learner
def test_everything_beside_a_learning_thread_is_refused(Learner, tmp_path):
    model, twin = (
        with_kernel(Learner, Gated(), budget=10, random_state=0).fit(X, y) for _ in "ab"
    )
    with held_in(model.partial_fit, X, y) as learning:
        for use in (
            lambda: model.decision_function(X),
            lambda: model.score_one(X[0]),
            lambda: model.partial_fit(X, y),
            lambda: model.support_vectors_,
            lambda: model.save(tmp_path / "model"),
            lambda: pickle.dumps(model),
            lambda: koil.merge([twin, model]),
        ):
            with pytest.raises(RuntimeError, match="Guard it with a lock"):
                use()
    expected = twin.partial_fit(X, y).decision_function(X)
    assert_array_equal(learning.result().decision_function(X), expected)


@each_learner
def test_a_new_fit_does_not_disturb_a_scoring_thread(Learner):
    model = with_kernel(Learner, Gated(), budget=10).fit(X, y)
    expected = model.decision_function(X)
    with held_in(model.decision_function, X) as scoring:
        model.fit(*ring(50, n_features=9))
    assert_array_equal(scoring.result(), expected)


@each_learner
def test_racing_readers_see_only_whole_batches(Learner):
    X, y = ring(2000)
    batches = np.array_split(np.arange(2000), 20)
    model, twin = (with_kernel(Learner, "gaussian", random_state=0) for _ in "ab")
    whole = {
        twin.partial_fit(X[rows], y[rows], [0, 1]).decision_function(X[:200]).tobytes()
        for rows in batches
    }
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(1e-3):
            with suppress(RuntimeError):
                seen.add(model.decision_function(X[:200]).tobytes())

    model.partial_fit(X[batches[0]], y[batches[0]], [0, 1])
    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for learned, rows in enumerate(batches[1:], start=1):
                while model.n_samples_seen_ == 100 * learned:
                    with suppress(RuntimeError):
                        model.partial_fit(X[rows], y[rows])
                done.wait(2e-3)
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None, None]
    assert seen and seen <= whole
    assert_array_equal(model.decision_function(X), twin.decision_function(X))


def in_a_fork(call):
    """What `call` returns or raises in a forked child."""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def answer():
        try:
            sender.send(call())
        except RuntimeError as error:
            sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=answer, daemon=True)
    child.start()
    sender.close()
    answered = receiver.recv()
    child.join()
    return answered


@each_learner
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_can_learn_unless_it_cut_into_learning(Learner):
    def learn():
        return model.partial_fit(X[:9], y[:9]).learn_one(X[9], y[9]).n_samples_seen_

    model = with_kernel(Learner, Gated(), budget=10).fit(X, y)
    with held_in(model.decision_function, X):
        assert in_a_fork(learn) == len(y) + 10
        with pytest.raises(RuntimeError, match="in use"):
            learn()
    with held_in(model.partial_fit, X, y):
        assert "forked while the model was learning" in str(in_a_fork(learn))
