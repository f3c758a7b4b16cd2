"""Any mix of calls must leave a learner where its NumPy version is."""

import copy
import pickle
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import koil
from tests.reference.policies import POLICIES
from tests.samples import ring, wide

CLASSES = [-1, 1]

# Rows come from seeds: hypothesis would choose round numbers, whose ties rounding
# breaks one way in the core and another way in NumPy.
seeds = st.integers(0, 2**32 - 1)
sizes = st.sampled_from([1, 2, 7, 30])


def with_value(array, value):
    array = np.array(array, dtype=float)
    array.flat[array.size // 2] = value
    return array


SPOILERS = {
    "infinity": lambda X, y, w: (with_value(X, np.inf), y, w),
    "a column too few": lambda X, y, w: (X[:, 1:], y, w),
    "a label too many": lambda X, y, w: (X, np.append(y, 1), w),
    "a third class": lambda X, y, w: (X, with_value(y, 7), w),
    "a negative weight": lambda X, y, w: (X, y, with_value(w, -1)),
    "a NaN weight": lambda X, y, w: (X, y, with_value(w, np.nan)),
}


def reloaded(model):
    with TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.koil")
        return koil.load(Path(folder) / "model.koil")


COPIERS = {
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
    "save": reloaded,
}


class LearnerMachine(RuleBasedStateMachine):
    """Drives three things with the same rows.

    `model` suffers everything. `twin` only ever learns whole sound batches, and must
    keep the same bits. `oracle` is the NumPy version, and must agree up to rounding.
    """

    Learner = Oracle = None
    # Strategies for the parameters that may change in mid-stream, and for the others.
    adjustable = fixed = None
    tolerance = 1e-8

    def oracle_fits_sparse_rows(self):
        return True

    def adjust_oracle(self, changes):
        vars(self.oracle).update(changes)

    def merge_oracles(self, other_oracle):
        """Bring `oracle` to where `model` is, now that it has been merged."""
        raise NotImplementedError

    @initialize(
        data=st.data(),
        policy=st.sampled_from(list(POLICIES)),
        seed=seeds,
        sparse=st.booleans(),
    )
    def start(self, data, policy, seed, sparse):
        self.params = data.draw(st.fixed_dictionaries(self.fixed | self.adjustable))
        self.params |= {"policy": policy, "random_state": seed}
        sparse = sparse and self.oracle_fits_sparse_rows()
        self.sample, self.form = (wide, csr_array) if sparse else (ring, np.asarray)
        self.probes = self.sample(6, seed=seed)[0] / 3
        self.batch_numbers = count(
            1
        )  # so that no row comes twice, and ties with itself
        first = self.batch(1, seed)
        self.model, self.oracle = self.new_pair(*first)
        self.twin, _ = self.new_pair(*first)

    def batch(self, n_rows, seed):
        rng = np.random.default_rng([seed, next(self.batch_numbers)])
        X, y = self.sample(n_rows, seed=rng)
        weights = rng.uniform(0.5, 2, n_rows) * (rng.random(n_rows) < 0.9)
        return X / 3, 2 * y - 1, weights

    def new_pair(self, X, y, weights):
        model = self.Learner(**self.params)
        model.partial_fit(self.form(X), y, CLASSES, weights)
        return model, self.Oracle(X.shape[1], **self.params).fit(X, y, weights)

    def assert_close(self, scores, expected):
        assert_allclose(scores, expected, rtol=self.tolerance, atol=self.tolerance)

    def follow(self, X, y, weights):
        """Teach the twin and the oracle; return the twin's scores before each row."""
        scores = self.twin.test_then_train(self.form(X), y, CLASSES, weights)
        for i, score in enumerate(scores):
            self.assert_close(score, self.oracle.decision_function(X[[i]])[0])
            self.oracle.fit(X[[i]], y[[i]], weights[[i]])
        return scores

    @rule(n_rows=sizes, seed=seeds, n_chunks=st.integers(1, 3))
    def partial_fit(self, n_rows, seed, n_chunks):
        X, y, weights = self.batch(n_rows, seed)
        for part in np.array_split(np.arange(n_rows), n_chunks):
            self.model.partial_fit(self.form(X[part]), y[part], None, weights[part])
        self.follow(X, y, weights)

    @rule(n_rows=sizes, seed=seeds)
    def test_then_train(self, n_rows, seed):
        X, y, weights = self.batch(n_rows, seed)
        scores = self.model.test_then_train(np.asfortranarray(X), y, None, weights)
        assert_array_equal(scores, self.follow(X, y, weights))

    @rule(n_rows=sizes, seed=seeds)
    def row_by_row(self, n_rows, seed):
        X, y, weights = self.batch(n_rows, seed)
        scores = []
        for x, label, weight in zip(X, y, weights, strict=True):
            scores.append(self.model.score_one(x))
            self.model.learn_one(x, label, sample_weight=weight)
        assert_array_equal(scores, self.follow(X, y, weights))

    @rule(
        fault=st.sampled_from(list(SPOILERS)),
        method=st.sampled_from(["partial_fit", "test_then_train"]),
        seed=seeds,
    )
    def bad_batch(self, fault, method, seed):
        X, y, weights = SPOILERS[fault](*self.batch(9, seed))
        with pytest.raises(ValueError):
            getattr(self.model, method)(self.form(X), y, sample_weight=weights)

    @rule(seed=seeds)
    def bad_row(self, seed):
        X, y, _ = self.batch(1, seed)
        for x in with_value(X[0], -np.inf), X[0, 1:]:
            with pytest.raises(ValueError):
                self.model.learn_one(x, y[0])
            with pytest.raises(ValueError):
                self.model.score_one(x)

    @rule(data=st.data())
    def set_params(self, data):
        changes = data.draw(st.fixed_dictionaries({}, optional=self.adjustable))
        self.params |= changes
        self.model.set_params(**changes)
        self.twin.set_params(**changes)
        self.adjust_oracle(changes)

    @rule(how=st.sampled_from(list(COPIERS)))
    def resume_from_a_copy(self, how):
        self.model = COPIERS[how](self.model)

    @rule(n_rows=sizes, seed=seeds)
    def merge(self, n_rows, seed):
        other, other_oracle = self.new_pair(*self.batch(n_rows, seed))
        n_seen = self.model.n_samples_seen_ + other.n_samples_seen_
        self.model = koil.merge([self.model, reloaded(other)])
        self.twin = koil.merge([self.twin, other])
        assert self.model.n_samples_seen_ == n_seen
        self.merge_oracles(other_oracle)

    @invariant()
    def all_three_agree(self):
        scores = self.model.decision_function(self.form(self.probes))
        assert_array_equal(scores, self.twin.decision_function(self.form(self.probes)))
        self.assert_close(scores, self.oracle.decision_function(self.probes))
