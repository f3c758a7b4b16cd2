"""The "in-use" policy, and the examples that led to it."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import koil
from koil import KOILClassifier
from koil.datasets import make_stream
from koil.evaluation import compare
from koil.policies import InUse, check_policy
from tests.learners import each_learner

IDEAS = runpy.run_path(str(Path(__file__).parent.parent / "examples/policy_search.py"))
X, y = make_stream("drifting", n_rows=600, random_state=0)


@pytest.mark.parametrize("name", ["SlowFIFO", "Expiring", "Ageing"])
def test_the_examples_keep_the_contract(name):
    assert check_policy(IDEAS[name]()) is None


def test_it_keeps_the_contract():
    assert check_policy("in-use") is None
    with pytest.raises(ValueError, match="'half_life' must be"):
        KOILClassifier(policy=InUse(half_life=0)).fit(X, y)


@each_learner
@pytest.mark.parametrize("budget", [2, 12])
def test_it_matches_its_python_twin(Learner, budget):
    compiled, twin = (
        Learner(policy=Policy(half_life=10), budget=budget, random_state=0)
        for Policy in (InUse, IDEAS["InUse"])
    )
    assert_array_equal(
        compiled.test_then_train(X[:300], y[:300]),
        twin.test_then_train(X[:300], y[:300]),
    )


@each_learner
def test_its_records_survive_a_file_a_pickle_and_a_merge(Learner, tmp_path):
    model = Learner(policy="in-use", budget=8, random_state=0).fit(X[:300], y[:300])
    model.save(tmp_path / "model")
    copies = [koil.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    expected = model.test_then_train(X[300:], y[300:])
    for copy in copies:
        assert_array_equal(copy.test_then_train(X[300:], y[300:]), expected)

    other = Learner(policy="in-use", budget=8, random_state=1).fit(X[::-1], y[::-1])
    assert np.isfinite(koil.merge([model, other]).test_then_train(X, y)).all()


def test_it_beats_the_papers_policies_with_and_without_drift():
    _, *theirs = compare(
        ["steady", "drifting"],
        policies=["in-use", "rs++", "fifo++"],
        n_runs=3,
        n_jobs=1,
    )
    for rival in theirs:
        assert all(stream.difference < 0 for stream in rival.streams.values())
