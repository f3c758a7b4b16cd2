"""`ScaledRanker` keeps the `Ranker` contract, for every learner and form of rows."""

import copy

import numpy as np
import pytest
from scipy import sparse
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import koil
from koil._estimators import estimator_around, learner_of
from koil._learners import OnlineLearner
from koil._model.base import Lessons
from koil._model.scaled import ScaledRanker
from koil._persistence.sections import encode_sections, read_sections
from koil.kernels import Kernel, Laplacian

LEARNERS = ["bayesian", "koil", "mkl"]
NAMES = list("abcdef")


def stream(n, rate=0.1, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < rate).astype(np.uint8)
    X = rng.standard_normal((n, 6))
    X[:, :2] += 1.5 * y[:, None]
    return X * [1, 100, 1e-3, 1, 1e6, 1] + [0, 500, 0, -3, 0, 0], y


def gappy(n):
    X, y = stream(n)
    X[np.random.default_rng(1).random(X.shape) < 0.05] = np.nan
    return X, y


def wide(n):
    X, y = stream(n)
    noise = sparse.random_array((n, 94), density=0.05, rng=0)
    return sparse.hstack([sparse.csr_array(X[:, :1]), noise], "csr"), y


def new(learner, X, **options):
    names = NAMES if X.shape[1] == len(NAMES) else None
    return ScaledRanker(learner, X[:200], names=names, random_state=0, **options)


def dense_row(X, i):
    return X[[i]].toarray()[0] if sparse.issparse(X) else X[i]


def delayed(ranker, X, y, delay, chunk):
    scores = []
    for start in range(0, len(y), chunk):
        stop = min(start + chunk, len(y))
        rows = np.arange(max(start - delay, 0), max(stop - delay, 0))
        lessons = Lessons(
            X[:start], rows, rows + delay + 1 - start, y[rows], np.ones(len(rows))
        )
        scores.append(ranker.run(X[start:stop], lessons)[0])
    return np.concatenate(scores)


@pytest.mark.parametrize("make", [gappy, wide])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_method_and_chunking_gives_the_same_bits(learner, make):
    X, y = make(1200 if make is gappy else 300)
    at_once = new(learner, X).test_then_train(X, y, None)[0]
    assert np.array_equal(delayed(new(learner, X), X, y, 0, 170), at_once)

    ranker, singly, traces = new(learner, X), [], []
    for i in range(len(y)):
        score, trace = ranker.observe_one(dense_row(X, i))
        singly.append(score)
        traces.append(trace)
        if i >= 40:
            ranker.learn_one(traces[i - 40], y[i - 40], 1.0)
    for chunk in (33, len(y)):
        assert np.array_equal(delayed(new(learner, X), X, y, 40, chunk), singly)
    assert ranker.score(X[:1])[0] == ranker.score_one(dense_row(X, 0))


@pytest.mark.parametrize("make", [gappy, wide])
@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("n_learned", [0, 333])
def test_a_saved_or_copied_ranker_goes_on_alike(learner, make, n_learned, tmp_path):
    X, y = make(700)
    ranker = new(learner, X)
    assert np.ptp(ranker.score(X)) == 0
    ranker.test_then_train(X[:n_learned], y[:n_learned], None)
    sections = {"learner": ranker.learner.describe(), "ranker": ranker.get_state()}
    (tmp_path / "model").write_bytes(b"".join(encode_sections(sections)))
    saved = read_sections(tmp_path / "model", dict, max_memory=None)
    learner = OnlineLearner.rebuild(saved["learner"])
    loaded = ScaledRanker.from_state(saved["ranker"], learner)
    first, *others = [
        twin.test_then_train(X[n_learned:], y[n_learned:], None)[0]
        for twin in (copy.deepcopy(ranker), loaded, ranker)
    ]
    assert all(np.array_equal(first, scores) for scores in others)


@pytest.mark.parametrize("learner", LEARNERS)
def test_raw_columns_are_ranked_and_scores_are_probits(learner):
    X, y = stream(10_000, rate=0.03)
    ranker = new(learner, X)
    scores = ranker.test_then_train(X, y, None)[0][4000:]
    chances, y = ndtr(scores), y[4000:]
    assert ranker.calibrated
    assert roc_auc_score(y, scores) > 0.9
    for rows in (chances < 0.1, chances >= 0.1):
        assert chances[rows].mean() == pytest.approx(y[rows].mean(), rel=0.4)


@pytest.mark.parametrize("learner", LEARNERS)
def test_shards_merge(learner):
    X, y = stream(6000)
    parts = [new(learner, X[i::3]) for i in range(3)]
    for i, part in enumerate(parts):
        part.test_then_train(X[i:4500:3], y[i:4500:3].copy(), None)
    merged = ScaledRanker.merge(parts)
    scores = merged.score(X[4500:])
    assert merged.learner.n_rows == 4500
    assert roc_auc_score(y[4500:], scores) > 0.9
    assert 1 / 1.5 < ndtr(scores).mean() / y.mean() < 1.5


def test_an_instance_keeps_its_settings_and_is_left_alone():
    X, _ = stream(300)
    given = koil.KOILClassifier(kernel=Laplacian(), policy="fifo", C=3.0)
    learner = estimator_around(new(given, X).learner)
    assert (learner.policy, learner.C, learner.eta) == ("fifo", 3.0, 0.01)
    assert learner.kernel.gamma > 0
    assert given.kernel.gamma is None
    assert not hasattr(given, "classes_")
    set_by_hand = koil.KOILClassifier(kernel=Laplacian(gamma=7))
    assert new(set_by_hand, X).learner.settings["kernel"].gamma == 7


class Mine(Kernel):
    def __init__(self, gamma=None):
        self.gamma = gamma

    def __call__(self, X, Y):
        return Laplacian(gamma=self.gamma)(X, Y)


def test_any_kernels_gamma_is_filled_in_and_like_ones_get_a_ladder():
    given = koil.MKLClassifier(kernels=[Mine(), "laplacian", Mine(), Mine()])
    gammas = np.array([k.gamma for k in new(given, stream(9)[0]).learner.kernels()])
    assert gammas / gammas[1] == pytest.approx([0.25, 1, 1, 4])


def test_an_unknown_learner_is_refused():
    with pytest.raises(ValueError, match="'bayesian', 'koil', 'mkl'"):
        new("forest", stream(10)[0])


def test_a_released_model_keeps_its_scores_and_learns_on():
    X, y = gappy(600)
    scaler = {"columns": [1, 4], "centres": [500.0, 0.0], "spreads": [100.0, 1e6]}
    Z = np.arcsinh((X - [0, 500, 0, 0, 0, 0]) / [1, 100, 1, 1, 1e6, 1])
    Z = np.nan_to_num(Z)
    model = koil.KOILClassifier().fit(Z[:300], y[:300])
    ranker = ScaledRanker.from_state(
        {"names": None, "fixed_scaling": scaler}, copy.deepcopy(learner_of(model))
    )
    assert not ranker.calibrated
    assert np.array_equal(
        ranker.test_then_train(X[300:], y[300:], None)[0],
        model.test_then_train(Z[300:], y[300:]),
    )


def test_a_gap_that_the_learner_cannot_take_is_refused_by_name():
    X, y = stream(300)
    model = koil.KOILClassifier().fit(X / X.std(axis=0), y)
    ranker = ScaledRanker.from_state({"names": NAMES}, learner_of(model))
    X[250, 2] = np.nan
    for call in (
        lambda: ranker.test_then_train(X, y, None),
        lambda: ranker.score_one(X[250]),
        lambda: ranker.learn_one(X[250], 1, 1.0),
    ):
        with pytest.raises(ValueError, match="'c' has a missing value"):
            call()
    assert model.n_samples_seen_ == 300
