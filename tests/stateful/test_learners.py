"""The state machine, for each learner."""

import os
from collections import deque

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test
from numpy.testing import assert_allclose
from scipy.sparse import issparse

from koil import KOILClassifier, MKLClassifier
from tests.reference.ensemble import ReferenceMKL
from tests.reference.kernels import KERNELS
from tests.reference.pairwise import ReferenceKOIL
from tests.stateful.machine import LearnerMachine

N_EXAMPLES = int(os.environ.get("KOIL_STATEFUL_EXAMPLES", 12))

kernels = st.sampled_from(list(KERNELS))
step_params = {
    "C": st.sampled_from([1.0, 0.1]),
    "loss": st.sampled_from(["hinge", "squared_hinge"]),
    "learning_rate": st.sampled_from(["constant", "invscaling"]),
    "n_neighbors": st.sampled_from([5, 1, 50]),
}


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
    own_params = st.fixed_dictionaries({"kernel": kernels, **step_params})

    def step_oracles(self):
        return [self.oracle]

    @rule(changes=st.fixed_dictionaries({}, optional=step_params))
    def set_params(self, changes):
        self.params |= changes
        self.model.set_params(**changes)
        self.twin.set_params(**changes)
        for oracle in self.step_oracles():
            vars(oracle).update(changes)

    def merge_oracles(self, other_oracle):
        adopt_merged(self.oracle, other_oracle, self.model._learner.get_state())


class EnsembleMachine(PairwiseMachine):
    Learner, Oracle = MKLClassifier, ReferenceMKL
    own_params = st.fixed_dictionaries(
        {
            "kernels": st.lists(kernels, min_size=1, max_size=3, unique=True),
            "discount": st.sampled_from([0.01, 0.3]),
            **step_params,
        }
    )

    def step_oracles(self):
        return [member.learner for member in self.oracle.members]

    def merge_oracles(self, other_oracle):
        state = self.model._learner.get_state()
        self.oracle.log_weights = state["log_weights"]
        for i, own in enumerate(self.oracle.members):
            theirs = other_oracle.members[i]
            adopt_merged(own.learner, theirs.learner, state["members"][i])
            for y, readings in zip((-1, 1), state["readings"][i], strict=True):
                sources = np.array([*own.readings[y], *theirs.readings[y]])
                assert np.isclose(readings[:, None], sources).any(axis=1).all()
                own.readings[y] = deque(readings, own.readings[y].maxlen)


@pytest.mark.parametrize("Machine", [PairwiseMachine, EnsembleMachine])
def test_any_mix_of_calls_agrees_with_numpy(Machine):
    run_state_machine_as_test(
        Machine,
        settings=settings(
            max_examples=N_EXAMPLES,
            stateful_step_count=20,
            suppress_health_check=[HealthCheck.too_slow],
        ),
    )
