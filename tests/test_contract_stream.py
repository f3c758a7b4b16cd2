"""How every learner behaves along a stream."""

import copy
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from koil.datasets import synthetic_stream
from koil.kernels import Gaussian
from tests.learners import each_learner, with_kernel
from tests.reference.policies import POLICIES
from tests.samples import ring

pytestmark = each_learner


@pytest.mark.parametrize("policy", POLICIES)
def test_any_chunking_gives_the_same_bits(Learner, policy):
    X, y = ring(300)
    params = {"policy": policy, "budget": 15, "random_state": 0}
    expected = Learner(**params).fit(X, y).decision_function(X)
    for size in (1, 7, 300):
        model = Learner(**params)
        for i in range(0, len(y), size):
            model.partial_fit(X[i : i + size], y[i : i + size], classes=[0, 1])
        assert_array_equal(model.decision_function(X), expected)


def test_one_row_at_a_time_is_test_then_train(Learner):
    X, y = ring(9000)
    batch, single = (Learner(policy="rs++", budget=15, random_state=0) for _ in "ab")
    scores = []
    for x, label in zip(X, y, strict=True):
        scores.append(single.score_one(x))
        single.learn_one(x, label, classes=[0, 1])
    assert_array_equal(batch.test_then_train(X, y), scores)
    assert_array_equal(batch.decision_function(X), single.decision_function(X))
    assert batch.decision_function(X[:1])[0] == batch.score_one(X[0])
    assert batch.n_samples_seen_ == single.n_samples_seen_ == 9000


def test_scoring_changes_nothing(Learner):
    X, y = ring()
    scored, unscored = (Learner(budget=15, random_state=0) for _ in "ab")
    scored.test_then_train(X, y)
    unscored.fit(X, y)
    assert_array_equal(scored.decision_function(X), unscored.decision_function(X))


@pytest.mark.parametrize("policy", ["rs++", "least-loss"])
@pytest.mark.parametrize("how", ["pickle", "deepcopy", "copy", "memory map"])
def test_a_copy_made_in_mid_stream_resumes(Learner, policy, how, tmp_path):
    X, y = ring()
    model = Learner(policy=policy, budget=10, random_state=0).fit(X[:137], y[:137])
    if how == "pickle":
        resumed = pickle.loads(pickle.dumps(model))
    elif how == "memory map":
        joblib.dump(model, tmp_path / "model")
        resumed = joblib.load(tmp_path / "model", mmap_mode="r")
    else:
        resumed = getattr(copy, how)(model)
    assert_array_equal(
        resumed.test_then_train(X[137:], y[137:]),
        model.test_then_train(X[137:], y[137:]),
    )


def test_a_pickle_resumes_in_a_new_process(Learner):
    X, y = ring()
    model = Learner(policy="rs", budget=10, random_state=0).fit(X[:137], y[:137])
    script = (
        "import pickle, sys; model, X, y = pickle.load(sys.stdin.buffer);"
        "sys.stdout.buffer.write(model.test_then_train(X, y).tobytes())"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((model, X[137:], y[137:]))
    )
    assert output == model.test_then_train(X[137:], y[137:]).tobytes()


def test_a_long_wait_for_the_first_positive(Learner):
    X, y = ring(203_000, rate=0.1)
    X[:200_000], y[:200_000] = ring(200_000, rate=0.0, seed=1)
    scores = Learner(budget=40, random_state=0).test_then_train(X, y)
    assert np.isfinite(scores).all()
    assert roc_auc_score(y[-1500:], scores[-1500:]) > 0.85


def test_the_model_does_not_grow_with_the_stream(Learner):
    stream = synthetic_stream(ratio=20, batch_size=10_000, random_state=0)
    model = with_kernel(Learner, Gaussian(16), budget=20, random_state=0)
    early = len(pickle.dumps(model.fit(*next(stream))))
    for _ in range(99):
        model.partial_fit(*next(stream))
    assert len(pickle.dumps(model)) <= early + 64  # counters take more digits


def test_rows_are_not_copied_whole(Learner):
    X, y = ring(40_000, n_features=60)
    X = np.asfortranarray(X, dtype=np.float32)
    model = with_kernel(Learner, "gaussian", budget=10, shuffle=True, random_state=0)
    tracemalloc.start()
    model.fit(X, y).decision_function(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_rows_of_weight_zero_are_scored_and_skipped(Learner):
    X, y = ring()
    kept = np.arange(len(y)) % 3 > 0
    weighted, cut = (Learner(policy="rs++", budget=15, random_state=0) for _ in "ab")
    scores = weighted.test_then_train(X, y, sample_weight=kept)
    assert_array_equal(scores[kept], cut.test_then_train(X[kept], y[kept]))
    assert np.ptp(scores[~kept]) > 0
    assert weighted.n_samples_seen_ == kept.sum()


def test_fit_forgets(Learner):
    X, y = ring()
    used = Learner(random_state=0).fit(*ring(n_features=7, seed=1)).fit(X, y)
    new = Learner(random_state=0).fit(X, y)
    assert_array_equal(used.decision_function(X), new.decision_function(X))


def test_a_numpy_integer_is_the_same_seed_as_its_value(Learner):
    X, y = ring()
    a, b = (Learner(policy="rs", budget=5, random_state=s) for s in (3, np.int64(3)))
    assert_array_equal(a.test_then_train(X, y), b.test_then_train(X, y))


def test_rows_sorted_by_class_are_shuffled(Learner):
    X, y = ring(1500)
    order = np.argsort(y)
    with pytest.warns(UserWarning, match="sorted by class.*shuffle"):
        told = Learner(random_state=0).fit(X[order], y[order])
    model = Learner(shuffle=True, random_state=0).fit(X[order], y[order])
    assert_array_equal(told.decision_function(X), model.decision_function(X))
    assert roc_auc_score(y, model.decision_function(X)) > 0.85


def test_a_kernel_that_sees_nothing_draws_a_warning(Learner):
    X, y = ring()
    X[1::2] = X[::2]  # duplicates alone do not make a kernel useful
    model = with_kernel(Learner, Gaussian(gamma=0.25), random_state=0)
    with pytest.warns(UserWarning, match="similarity.*underflows"):
        model.fit(1e6 * X, y)
    assert np.isfinite(model.decision_function(1e6 * X[::-1] + 1)).all()
    model = with_kernel(Learner, Gaussian(gamma=0.25), random_state=0)
    with pytest.warns(UserWarning, match="underflows") as caught:
        for x, label in zip(1e6 * X, y, strict=True):
            model.learn_one(x, label, classes=[0, 1])
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_an_ordinary_stream_draws_no_warning(Learner):
    assert Learner(random_state=0).fit(*ring()).n_samples_seen_ == 600


def test_the_shape_of_a_model_cannot_change_in_mid_stream(Learner):
    X, y = ring()
    model = Learner(budget=10, random_state=0).fit(X, y).set_params(budget=20)
    with pytest.raises(ValueError, match="budget cannot change in mid-stream"):
        model.learn_one(X[0], y[0])
    model.set_params(budget=10, n_jobs=2).partial_fit(X, y)
    unbroken = Learner(budget=10, random_state=0).fit(X, y).partial_fit(X, y)
    assert_array_equal(model.decision_function(X), unbroken.decision_function(X))


@pytest.mark.skipif(sys.platform == "win32", reason="needs setitimer")
def test_ctrl_c_stops_a_pass_and_leaves_the_rows_learned_so_far(Learner):
    import signal

    X, y = ring(400_000, n_features=2)
    model = Learner(budget=30, random_state=0).fit(X[:100], y[:100])

    def interrupt(*_):
        if 100 < model.n_samples_seen_ < len(y):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.002, 0.002)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[100:], y[100:])
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    n = model.n_samples_seen_
    unbroken = Learner(budget=30, random_state=0).fit(X[:n], y[:n])
    assert_array_equal(
        model.decision_function(X[:99]), unbroken.decision_function(X[:99])
    )


def test_the_old_model_serves_until_a_new_fit_begins_to_learn(Learner):
    X, y = ring()
    model = Learner(budget=10, random_state=0).fit(X, y)
    before, meanwhile = model.decision_function(X), []
    with warnings.catch_warnings():
        # The warning about sorted rows comes at the last moment before learning.
        warnings.simplefilter("always")
        warnings.showwarning = lambda *_: meanwhile.append(model.decision_function(X))
        model.fit(X, np.sort(y))
    assert_array_equal(meanwhile[0], before)


def test_assigning_a_parameter_is_as_set_params(Learner):
    X, y = ring(100)
    model = Learner().fit(X, y)
    model.budget = 7
    with pytest.raises(ValueError, match="budget cannot change in mid-stream"):
        model.learn_one(X[0], y[0])
