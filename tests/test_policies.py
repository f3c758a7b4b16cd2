"""`check_policy`, and finding plug-ins by name."""

import numpy as np
import pytest

from koil import KOILClassifier
from koil._plugins import policy_registry as registry
from koil.kernels import Gaussian, register_kernel
from koil.policies import FIFO, Policy, check_policy, register_policy
from tests.reference.policies import POLICIES
from tests.samples import ring


@pytest.mark.parametrize("policy", POLICIES)
def test_built_in_policies_pass_the_check(policy):
    assert check_policy(policy) is None


class OffByOne(Policy):
    def evict(self, view):
        return view.size + 1


class NeedsRoom(Policy):
    def evict(self, view):
        return 2


class OwnRandomness(Policy):
    def evict(self, view):
        return np.random.default_rng().integers(view.size + 1)


class LosesState(Policy):
    turn = 0

    def evict(self, view):
        self.turn += 1
        return self.turn % (view.size + 1)

    def __getstate__(self):
        return {}


class RenamesParameter(FIFO):
    def __init__(self, size=1):
        self.n = size


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (OffByOne, "evict must return an integer"),
        (NeedsRoom, "budget of 1"),
        (OwnRandomness, r"view\.rng"),
        (LosesState, "state when pickled"),
        (RenamesParameter, "store each parameter"),
    ],
)
def test_the_check_names_the_broken_rule(policy, message):
    with pytest.raises(AssertionError, match=message):
        check_policy(policy())


@pytest.fixture
def scratch_registry(monkeypatch):
    monkeypatch.setattr(registry, "_classes", dict(registry._classes))


def test_a_name_can_be_defined_again_but_not_taken(scratch_registry):
    for _ in range(2):

        @register_policy("newest")
        class Newest(Policy):
            def evict(self, view):
                return view.size

    X, y = ring()
    model = KOILClassifier(policy="newest", budget=1).fit(X, y)
    assert X[0].tolist() in model.support_vectors_.tolist()
    assert registry.name_of(Newest) == "newest"
    assert registry.name_of(RenamesParameter) is None
    with pytest.raises(ValueError, match=r"'fifo' is taken by .*FIFO"):
        register_policy("fifo")(Newest)


def test_registering_the_wrong_thing():
    with pytest.raises(TypeError, match="takes a name"):
        register_policy(OffByOne)
    with pytest.raises(TypeError, match="must be a subclass"):
        register_policy("bell")(Gaussian)
    with pytest.raises(TypeError, match="must be a subclass"):
        register_kernel("function")(np.dot)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'fifo\+\+'.*not 'lifo'"):
        KOILClassifier(policy="lifo").fit(*ring(50))
