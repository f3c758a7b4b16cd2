"""The state machine, for each learner."""

import os
from collections import deque

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test
from numpy.testing import assert_allclose
from scipy.sparse import issparse

from koil import BayesianKOILClassifier, KOILClassifier, MKLClassifier
from koil._estimators import learner_of
from tests.reference.bayesian import ReferenceBayesian
from tests.reference.ensemble import ReferenceMKL
from tests.reference.kernels import KERNELS
from tests.reference.pairwise import ReferenceKOIL
from tests.stateful.machine import LearnerMachine

N_EXAMPLES = int(os.environ.get("KOIL_STATEFUL_EXAMPLES", 12))

BUDGETS = [5, 1, 12, {-1: 9, 1: 2}, None]


def strategies(**choices):
    return {name: st.sampled_from(list(values)) for name, values in choices.items()}


step_params = strategies(
    C=[1.0, 0.1],
    loss=["hinge", "squared_hinge"],
    learning_rate=["constant", "invscaling"],
    n_neighbors=[5, 1, 50],
)


def adopt_merged(oracle, other, state):
    """Check a merged pairwise state against its two sources, and go on from it.

    A merge must keep each class's mean total weight, invent no vector, and keep all
    that the budget allows. Where it drops none, f must be the mean of the two. The
    oracle takes no cached value, so later steps show whether those were right.
    """
    n_rows = [sum(b.n_seen for b in each.buffers.values()) for each in (oracle, other)]
    shares = np.array(n_rows) / max(sum(n_rows), 1)
    merged = state["buffers"]
    vectors = merged["vectors"]
    vectors = vectors.toarray() if issparse(vectors) else vectors
    oldest_first = np.argsort(merged["arrivals"])
    mean_f = shares @ [oracle.f(vectors), other.f(vectors)]
    n_sources = 0

    for y, own in oracle.buffers.items():
        slots = oldest_first[merged["positive"][oldest_first] == (y == 1)]
        theirs, weights = other.buffers[y], state["scale"] * merged["weights"][slots]
        sources = np.vstack([own.vectors, theirs.vectors])
        n_sources += len(sources)
        assert len(slots) == min(len(sources), own.budget)
        assert set(map(tuple, vectors[slots])) <= set(map(tuple, sources))
        total = shares @ [own.weights.sum(), theirs.weights.sum()]
        assert_allclose(weights.sum(), total, atol=1e-9)

        own.vectors, own.weights = vectors[slots], weights
        own.arrivals = merged["arrivals"][slots]
        own.n_seen += theirs.n_seen
    if len(vectors) == n_sources:
        assert_allclose(oracle.f(vectors), mean_f, atol=1e-9)


class PairwiseMachine(LearnerMachine):
    Learner, Oracle = KOILClassifier, ReferenceKOIL
    adjustable = step_params
    fixed = strategies(kernel=KERNELS, budget=BUDGETS)

    def merge_oracles(self, other_oracle):
        adopt_merged(self.oracle, other_oracle, learner_of(self.model).core.get_state())


class EnsembleMachine(LearnerMachine):
    Learner, Oracle = MKLClassifier, ReferenceMKL
    adjustable = step_params
    fixed = strategies(
        kernels=[["gaussian", "linear"], ["laplacian"], list(KERNELS)],
        discount=[0.01, 0.3],
        budget=BUDGETS,
    )

    def adjust_oracle(self, changes):
        for member in self.oracle.members:
            vars(member.learner).update(changes)

    def merge_oracles(self, other_oracle):
        state = learner_of(self.model).core.get_state()
        self.oracle.log_weights = state["log_weights"]
        both = self.oracle, other_oracle
        n_rows = [sum(each.counts.values()) for each in both]
        for y in (-1, 1):
            recent = np.dot(n_rows, [each.recent[y] for each in both])
            self.oracle.recent[y] = recent / max(sum(n_rows), 1)
            self.oracle.counts[y] += other_oracle.counts[y]
        for i, own in enumerate(self.oracle.members):
            theirs = other_oracle.members[i]
            adopt_merged(own.learner, theirs.learner, state["members"][i])
            for y, readings in zip((-1, 1), state["readings"][i], strict=True):
                sources = np.array([*own.readings[y], *theirs.readings[y]])
                assert np.isclose(readings[:, None], sources).any(axis=1).all()
                own.readings[y] = deque(readings, own.readings[y].maxlen)


class BayesianMachine(LearnerMachine):
    Learner, Oracle = BayesianKOILClassifier, ReferenceBayesian
    adjustable = strategies(half_life=[None, 50.0])
    # Until it has seen four rows it cannot scale them, and they tie for eviction.
    fixed = strategies(
        kernel=KERNELS, budget=[5, 12, {-1: 9, 1: 4}, None], scale=[True, False]
    )
    tolerance = 1e-6

    def oracle_fits_sparse_rows(self):
        # Scaled sparse rows keep their zeros: a shift, which only dot products notice.
        on_dot_products = self.params["kernel"] in ("linear", "polynomial")
        return not (on_dot_products and self.params["scale"])

    def merge_oracles(self, other_oracle):
        if not self.oracle.now:
            other_oracle.rng = self.oracle.rng
            self.oracle = other_oracle
        elif other_oracle.now:
            self.oracle = self.oracle.merged(other_oracle)


@pytest.mark.parametrize("Machine", [PairwiseMachine, EnsembleMachine, BayesianMachine])
def test_any_mix_of_calls_agrees_with_numpy(Machine):
    run_state_machine_as_test(
        Machine,
        settings=settings(
            max_examples=N_EXAMPLES,
            stateful_step_count=20,
            phases=[Phase.generate],  # shrinking takes minutes, and runs are short
            suppress_health_check=[HealthCheck.too_slow],
        ),
    )
