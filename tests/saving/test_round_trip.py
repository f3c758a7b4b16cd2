import pickle
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

import koil
from koil import KOILClassifier
from koil.kernels import Gaussian, Kernel, register_kernel
from koil.policies import FIFO, Policy, register_policy
from tests.learners import LEARNERS, each_learner, with_kernel
from tests.samples import ring, wide
from tests.saving.files import learner_of, put_together, take_apart

X, y = ring(300)


@register_policy("test-saving-rotor")
class Rotor(Policy):
    def __init__(self, stride=1, cargo=None):
        self.stride = stride
        self.cargo = cargo

    def evict(self, view):
        self.turn = getattr(self, "turn", 0) + self.stride + view.rng.integers(2)
        return self.turn % view.size


@register_kernel("test-saving-stretched")
class Stretched(Kernel):
    def __init__(self, inner=None, stretch=None):
        self.inner = inner
        self.stretch = stretch

    def __call__(self, X, Y):
        return self.inner(X * self.stretch, Y * self.stretch)


@register_policy("test-saving-tally")
class Tally(Policy):
    """Holds what a file cannot, and converts it."""

    def __init__(self):
        self.counts = defaultdict(int)

    def evict(self, view):
        self.counts[view.n_seen % 3] += 1
        return self.counts[view.n_seen % 3] % view.size

    def __getstate__(self):
        return {"counts": dict(self.counts)}

    def __setstate__(self, state):
        self.counts = defaultdict(int, state["counts"])


def reloaded(model, path, **options):
    model.save(path, **options)
    return koil.load(path)


def assert_resumes(model, path, X=X, y=y):
    copy = reloaded(model, path)
    assert type(copy) is type(model)
    assert_array_equal(copy.test_then_train(X, y), model.test_then_train(X, y))
    return copy


def test_resuming_in_a_new_process_gives_the_bits_of_the_unbroken_run(tmp_path):
    models = {
        tmp_path / Learner.__name__: Learner(budget=10, policy="rs++", random_state=3)
        for Learner in LEARNERS
    }
    for path, model in models.items():
        model.fit(X[:137], y[:137]).save(path)
    script = (
        "import pickle, sys, koil; X, y = pickle.load(sys.stdin.buffer)\n"
        "for path in sys.argv[1:]: koil.load(path).partial_fit(X, y).save(path)"
    )
    rest = pickle.dumps((X[137:], y[137:]))
    subprocess.run([sys.executable, "-c", script, *models], input=rest, check=True)
    for path, model in models.items():
        unbroken = model.fit(X, y).test_then_train(X, y)
        assert_array_equal(koil.load(path).test_then_train(X, y), unbroken)


@each_learner
@pytest.mark.parametrize("n_rows", [0, 1, 7, 137])
@pytest.mark.parametrize("policy", ["rs", "fifo++", "least-loss"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_resuming_from_any_row(Learner, n_rows, policy, form, path):
    X, y = wide(150, 70)
    model = Learner(budget=6, policy=policy)
    model.partial_fit(form(X[:n_rows]), y[:n_rows], classes=[0, 1])
    assert_resumes(model, path, form(X[:60]), y[:60])


@each_learner
def test_the_same_model_gives_the_same_bytes(Learner, path):
    first = reloaded(Learner(budget=10, random_state=0).fit(X, y), path)
    content = path.read_bytes()
    first.save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([1, -1], dtype=np.int8),
        np.array([0, 2**64 - 1], dtype=np.uint64),
        np.array([0, 1], dtype=">i4"),
        np.array([0.0, 1.0], dtype=np.float32),
        np.array(["ok", "fraude é 詐欺"]),
        np.array(["ok", "fraud"], dtype=object),
        np.array([np.str_("ok"), np.str_("fraud")], dtype=object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_and_budgets_by_label(labels, path):
    model = KOILClassifier(budget={labels[0]: 7, labels[1]: None}).fit(X, labels[y])
    copy = assert_resumes(model, path, y=labels[y])
    assert copy.classes_.dtype == model.classes_.dtype.newbyteorder("=")
    assert_array_equal(copy.predict(X), model.predict(X))
    assert copy.budget == model.budget


@each_learner
def test_feature_names_are_still_checked(Learner, path):
    frame = pd.DataFrame(X, columns=["a", "$", "größe", ""])
    copy = assert_resumes(Learner(budget=5).fit(frame, y), path, frame)
    assert copy.feature_names_in_.tolist() == frame.columns.tolist()
    with pytest.raises(ValueError, match="feature names"):
        copy.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize(
    "seed",
    [
        np.int64(3),
        2**80,
        np.random.RandomState(0),
        np.random.RandomState(np.random.PCG64(0)),
        np.random.default_rng(0),
        np.random.Generator(np.random.Philox(0)),
        np.random.Generator(np.random.SFC64(0)),
    ],
)
def test_seeds_give_the_same_next_fit(seed, path):
    model = KOILClassifier(budget=5, shuffle=True, random_state=seed).fit(X, y)
    copy = assert_resumes(model, path)
    assert_array_equal(copy.fit(X, y).dual_coef_, model.fit(X, y).dual_coef_)


def test_parameters_set_since_the_last_row_still_apply(model, path):
    assert assert_resumes(model.set_params(C=0.5, n_jobs=2), path).n_jobs == 2
    with pytest.raises(ValueError, match="budget cannot change"):
        reloaded(model.set_params(budget=9), path).partial_fit(X, y)


@each_learner
@pytest.mark.parametrize("policy", [Rotor(stride=3), "test-saving-rotor", Tally()])
def test_plugins_keep_parameters_and_state(Learner, policy, path):
    kernel = Stretched(Gaussian(0.5), np.arange(4.0))
    model = with_kernel(Learner, kernel, policy=policy, budget=7).fit(X[:99], y[:99])
    assert repr(assert_resumes(model, path, X[:80], y[:80])) == repr(model)


@pytest.mark.parametrize(
    "cargo",
    [
        [None, True, 2**100, -0.0, float("inf"), float("nan"), "\ud800", b"\x00\xff"],
        {"$": "array", 1: (2, [3]), (4,): {5}, None: frozenset({6})},
        [deque([1, 2], maxlen=5), Counter("abb"), OrderedDict(b=1, a=2)],
        [np.float32(0.1), np.bool_(True), np.str_(""), np.datetime64("2020-01-02")],
        [np.eye(3, dtype=np.float16).T[::2], np.zeros((0, 3)), np.array(1j)],
        [np.array([b"a", b"bc"]), np.array([[None, "x"]], dtype=object)],
        csr_matrix(np.eye(3, dtype=np.int32)),
    ],
)
def test_values_come_back_with_their_types(cargo, path):
    model = KOILClassifier(policy=Rotor(cargo=cargo)).fit(X, y)
    copy = reloaded(model, path).policy.cargo
    assert (repr(copy), str(copy)) == (repr(cargo), str(cargo))


class Unnamed(FIFO):
    pass


def holding_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"policy": Unnamed()}, "policy Unnamed.*no registered name.*@register_policy"),
        ({"kernel": rbf_kernel}, "rbf_kernel.* is code.*@register_kernel"),
        ({"policy": Rotor(cargo={"log": range(2)})}, r"policy\.cargo\.log.*range"),
        ({"policy": Rotor(cargo=np.zeros(1, "i4,i4"))}, "cannot hold arrays of"),
        ({"policy": Rotor(cargo=holding_itself())}, "contains itself"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_old_file_stays(
    params, message, model, path
):
    model.save(path)
    content = path.read_bytes()
    refused = KOILClassifier(**params).fit(X[:30], y[:30])
    with pytest.raises(TypeError, match=message):
        refused.save(path)
    assert path.read_bytes() == content
    assert refused.partial_fit(X[:30], y[:30]).n_samples_seen_ == 60


def test_subclasses_and_unfitted_models_are_refused(path):
    class KOILClassifier(koil.KOILClassifier):
        pass

    with pytest.raises(TypeError, match=r"subclass.*pickle"):
        KOILClassifier().fit(X, y).save(path)
    with pytest.raises(NotFittedError):
        koil.KOILClassifier().save(path)
    assert not path.exists()


def test_metadata_is_kept_until_replaced_or_refitted(model, path):
    assert reloaded(model, path).metadata_ == {}
    notes = {"$": [1, None], "limit": float("inf"), "rows": np.int64(4)}
    copy = reloaded(model, path, metadata=notes)
    assert copy.metadata_ == model.metadata_ == notes
    assert reloaded(copy.partial_fit(X, y), path).metadata_ == notes
    assert reloaded(copy, path, metadata={}).metadata_ == {}
    assert reloaded(model.fit(X, y), path).metadata_ == {}


@pytest.mark.parametrize("metadata", ["text", {"a": {1}}, {"a": holding_itself()}])
def test_metadata_must_be_a_json_object(metadata, model, path):
    with pytest.raises(TypeError, match="metadata"):
        model.save(path, metadata=metadata)


def test_parameters_that_a_file_lacks_get_their_defaults(path):
    model = KOILClassifier(kernel=Gaussian(), policy=Rotor(), budget=5).fit(X, y)
    model.save(path)
    document, arrays = take_apart(path)
    learner = learner_of(document)
    for part in (learner["parameters"], learner["settings"]):
        del part["learning_rate"]
    for policy in learner["state"]["policies"]:
        del policy["parameters"]["stride"], policy["state"]["stride"]
    put_together(path, document, arrays)
    assert_array_equal(
        koil.load(path).test_then_train(X, y), model.test_then_train(X, y)
    )
