"""Where the second-order learner must refuse, and what it must keep bounded."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from koil import BayesianKOILClassifier
from koil._core.bayesian import learner
from koil._core.scaling import statistics
from koil._core.scaling.statistics import SENTINEL, records_to_state
from koil._estimators import learner_of
from koil._learners import OnlineLearner
from koil.policies import Policy
from tests.reference.kernels import gaussian
from tests.samples import ring, wide

X, y = ring(300)


@pytest.mark.parametrize(
    "params",
    [{"half_life": 0}, {"half_life": np.nan}, {"half_life": "1"}, {"scale": "yes"}],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        BayesianKOILClassifier(**params).fit(X, y)


@pytest.mark.parametrize("half_life", [1e-320, 1, 1e300])
@pytest.mark.parametrize("weight", [1e-300, 1e300])
@pytest.mark.filterwarnings("error", "ignore:sample_weight averages")
def test_extreme_half_lives_and_weights_give_finite_scores(half_life, weight):
    model = BayesianKOILClassifier(budget=10, half_life=half_life, random_state=0)
    model.fit(X, y, np.where(np.arange(len(y)) % 3, 1, weight))
    assert np.isfinite(model.decision_function(X, return_std=True)).all()


def test_a_budget_whose_square_would_not_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="smaller budget"):
        BayesianKOILClassifier(budget=10**6).fit(X, y)


def test_an_unlimited_budget_ends_in_an_error_and_a_usable_model(monkeypatch):
    monkeypatch.setattr(learner, "MAX_UNLIMITED_SIZE", 256)
    model = BayesianKOILClassifier(budget=None, random_state=0)
    with pytest.raises(MemoryError, match="Set a budget"):
        model.fit(*ring(600))
    assert roc_auc_score(y, model.decision_function(X)) > 0.85


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    "kernel",
    [lambda X, Y: np.tanh(X @ Y.T), lambda X, Y: -gaussian(X, Y)],
    ids=["sigmoid", "negative"],
)
def test_a_kernel_that_is_no_covariance_is_refused(kernel, scale):
    model = BayesianKOILClassifier(kernel=kernel, scale=scale, random_state=0)
    with pytest.raises(ValueError, match="not positive definite"):
        model.fit(X, y)
    assert np.isfinite(model.decision_function(X[:9], return_std=True)).all()


@pytest.mark.parametrize("kernel", ["linear", "polynomial"])
@pytest.mark.parametrize("policy", ["fifo", "least-loss"])
def test_a_kernel_of_low_rank_and_huge_values_is_not_refused(kernel, policy):
    X, y = ring(3000)
    X *= 10.0 ** np.random.default_rng(0).uniform(-3, 6, (len(y), 1))
    model = BayesianKOILClassifier(
        kernel=kernel, policy=policy, budget=30, scale=False, random_state=0
    )
    assert np.isfinite(model.test_then_train(X, y)).all()


class Fuse:
    """Raises at the call that `calls_left` counts down to; shared by all its copies."""

    calls_left = -1

    def burn(self):
        Fuse.calls_left -= 1
        if Fuse.calls_left == -1:
            raise KeyboardInterrupt


class FusedKernel(Fuse):
    def __call__(self, X, Y):
        self.burn()
        return gaussian(X, Y)


class FusedPolicy(Fuse, Policy):
    def evict(self, view):
        self.burn()
        return 0


@pytest.mark.parametrize("calls", [0, 1, 5, 11, 12, 13])
def test_a_failure_in_or_after_a_rebase_undoes_it(calls):
    model = BayesianKOILClassifier(
        kernel=FusedKernel(), policy=FusedPolicy(), budget=5, random_state=0
    )
    before = pickle.dumps(model.fit(X[:16], y[:16]))
    # The next row is scored, ten vectors are compared anew, and the row is learned.
    Fuse.calls_left = calls
    with pytest.raises(KeyboardInterrupt):
        model.test_then_train(X[16:17], y[16:17])
    assert_array_equal(
        model.test_then_train(X[16:], y[16:]),
        pickle.loads(before).test_then_train(X[16:], y[16:]),
    )


def test_ever_new_sparse_features_neither_grow_the_model_nor_hide_the_common(
    monkeypatch,
):
    monkeypatch.setattr(statistics, "MAX_SPARSE_RECORDS", 200)
    X, y = ring(5000)
    rare = np.random.default_rng(0).integers(10**6 - 4, size=(len(y), 1))
    columns = np.c_[rare, np.tile(10**6 - np.arange(4, 0, -1), (len(y), 1))]
    values = np.c_[np.ones(len(y)), X]
    rows = csr_array((values.ravel(), columns.ravel(), 5 * np.arange(len(y) + 1)))
    model = BayesianKOILClassifier(budget=30, random_state=0).fit(rows[:1000], y[:1000])
    early = pickle.dumps(model)
    scores = model.test_then_train(rows[1000:], y[1000:])
    assert len(pickle.dumps(model)) < 1.25 * len(early)
    assert roc_auc_score(y[1000:], scores) > 0.9
    assert_array_equal(
        pickle.loads(early).test_then_train(rows[1000:], y[1000:]), scores
    )


@pytest.mark.parametrize("half_life", [None, 500])
def test_dense_rows_of_mostly_zeros_resume_to_the_same_bits(half_life):
    X, y = wide(n_features=30)
    model = BayesianKOILClassifier(budget=25, half_life=half_life, random_state=0)
    resumed = pickle.loads(pickle.dumps(model.fit(X[:137], y[:137])))
    assert_array_equal(resumed.test_then_train(X, y), model.test_then_train(X, y))


def test_a_model_whose_buffers_have_just_grown_resumes_to_the_same_bits():
    X, y = ring(3000, rate=0.5)
    model, start = BayesianKOILClassifier(budget=140, random_state=0), 100
    model.fit(X[:start], y[:start])
    while model.learn_one(X[start], y[start]).n_support_.sum() < 256:
        start += 1
    # The next row makes them grow, whether or not it enters.
    easiest = np.argmax((2 * y - 1) * model.decision_function(X))
    assert model.learn_one(X[easiest], y[easiest], None, 1e-3).n_support_.sum() == 256
    resumed = pickle.loads(pickle.dumps(model))
    assert_array_equal(resumed.test_then_train(X, y), model.test_then_train(X, y))


def test_a_default_model_of_fifty_features_is_small():
    model = BayesianKOILClassifier(random_state=0).fit(*ring(1000, 50, rate=0.5))
    assert model.n_support_.tolist() == [100, 100]
    assert len(pickle.dumps(model)) < 10**6


DAMAGE = {
    "Q": lambda state: state["Q"]["lower"].fill(-1e9),
    "C": lambda state: state["C"].update(roots=np.zeros((9, 20)), signs=np.ones(9)),
    "pull": lambda state: state["deferred"].update(pull=np.zeros(99)),
    "raw": lambda state: state.update(raw=state["raw"] + np.inf),
    "draw": lambda state: state["triage"].update(draw=1.5),
    "last_rebase": lambda state: state.update(last_rebase=10**6),
    "statistics": lambda state: state.update(statistics=None),
    "features": lambda state: state["statistics"].update(features=np.arange(1, 5)),
    "sample": lambda state: state["statistics"].update(n_sampled=3),
    "sentinels": lambda state: state["statistics"].update(
        sentinels=records_to_state(np.array([(9, 1, 0, 0, 0, 1)], SENTINEL))
    ),
    "history": lambda state: state["statistics"]["history"].update(n_rows=256),
    "witnesses": lambda state: state["statistics"]["history"].update(n_witnessed=5),
    "variance": lambda state: state["statistics"]["columns"]["variance"].fill(-1),
}


@pytest.mark.parametrize("key", DAMAGE)
def test_damaged_state_is_refused_by_name(key):
    saved = learner_of(BayesianKOILClassifier(budget=10).fit(*ring(900))).describe()
    DAMAGE[key](saved["state"])
    with pytest.raises(ValueError, match=f"saved '{key}'"):
        OnlineLearner.rebuild(saved)
