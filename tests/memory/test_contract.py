"""The same bits by every route, no look-ahead, and state that can be trusted."""

from copy import deepcopy
from hashlib import sha256

import numpy as np
import pytest

from koil import BayesianKOILClassifier
from koil._core import simd
from koil._model.base import BOTH, HISTORIES, MODEL, Lessons
from koil._model.remembering import RememberingRanker
from koil._persistence.sections import encode_sections
from tests.memory.streams import make_ranker, payments, reopened, replay, table

FIELDS, X, Y = payments(3000)
WEIGHTS = np.random.default_rng(1).choice([0.0, 0.5, 1.0, 2.0], len(Y))
CROWDED = 20_000


@pytest.fixture(scope="module")
def taught():
    ranker = make_ranker(FIELDS, X)
    ranker.test_then_train(X, Y, None)
    return ranker


def saved(ranker):
    return b"".join(encode_sections({"ranker": ranker.get_state()}))


@pytest.mark.parametrize(
    ("learner", "size"),
    [("bayesian", 10**7), ("bayesian", CROWDED), ("koil", 10**6), ("mkl", 10**6)],
)
def test_chunks_and_saves_change_no_bit(learner, size):
    def scores(**how):
        ranker = make_ranker(FIELDS, X, learner, memory_size=size)
        return replay(ranker, X, Y, 70, weights=WEIGHTS, **how)[0]

    in_parts = scores(edges=[1, 47, 47, 800, 1280, 2111], between=reopened)
    np.testing.assert_array_equal(in_parts, scores())


def test_single_rows_give_the_bits_of_batches():
    one, batch, run = (make_ranker(FIELDS, X) for _ in range(3))
    scores = []
    for i, (x, y, weight) in enumerate(zip(X, Y, WEIGHTS, strict=True)):
        foreseen = one.score_one(x)
        score, trace = one.observe_one(x)
        assert score == foreseen
        for parts in (HISTORIES, MODEL) if i % 2 else (BOTH,):
            one.learn_one(trace, y, weight, parts)
        scores.append(score)
    np.testing.assert_array_equal(batch.test_then_train(X, Y, WEIGHTS)[0], scores)
    np.testing.assert_array_equal(replay(run, X, Y, 0, weights=WEIGHTS)[0], scores)
    assert saved(one) == saved(batch) == saved(run)


@pytest.mark.parametrize("path", simd.supported_paths())
def test_every_machine_and_vector_path_makes_the_same_traces(path):
    # Whole numbers only, so that no libm has a part in the rows.
    cells = np.arange(12_000).reshape(-1, 4) ** 2 % 1009
    fields, rows = table(
        who=("category", cells[:, 0] % 200),
        kind=("code", cells[:, 1] % 5),
        amount=("number", cells[:, 2] ** 2 / 7),
    )
    y = ((cells[:, 3] % 3 == 0) & (rows[:, 0] < 50)).astype(np.uint8)
    before = simd.current_path()
    simd.use_path(path)
    try:
        traces = replay(make_ranker(fields, rows), rows, y, 40)[1][:, :-1]
    finally:
        simd.use_path(before)
    assert sha256(traces.astype("<f8").tobytes()).hexdigest()[:16] == "621f420ba51a6209"


def test_labels_that_have_not_come_change_no_score():
    delay, first_changed = 400, 1500
    other = np.where(np.arange(len(Y)) < first_changed, Y, 1 - Y).astype(np.uint8)
    scores, _ = replay(make_ranker(FIELDS, X), X, Y, delay)
    changed, _ = replay(make_ranker(FIELDS, X), X, other, delay)
    assert np.flatnonzero(scores != changed)[0] == first_changed + delay + 1


def test_scoring_and_explaining_change_nothing(taught):
    before = saved(taught)
    scores = taught.score(X[:50])
    assert scores.tolist() == [taught.score_one(x) for x in X[:50]]
    trace = taught.trace_of(X[0])
    ablated = taught.ablate(trace, np.eye(2, taught.n_columns, -1, dtype=bool))
    assert ablated[0] == pytest.approx(scores[0], abs=1e-9)
    assert saved(taught) == before


def test_hiding_a_column_takes_away_its_part(taught):
    x = X[-1].copy()
    x[2:6], x[8:11] = (10, 2000, 1, 1), np.nan  # only the payee is risky
    trace, each = taught.trace_of(x), np.eye(taught.n_columns, dtype=bool)
    falls = taught.score_one(x) - taught.ablate(trace, each)
    assert FIELDS[falls.argmax()].name == "payee"
    nothing = np.ones((1, taught.n_columns), bool)
    other = taught.ablate(taught.trace_of(X[7]), nothing)
    assert taught.ablate(trace, nothing) == pytest.approx(other, 1e-4)


def test_an_old_trace_is_explained_with_the_score_that_it_had():
    ranker = make_ranker(FIELDS, X)
    scores, traces = ranker.test_then_train(X, Y, None)
    whole = np.zeros((1, ranker.n_columns), bool)
    again = [ranker.ablate(trace, whole)[0] for trace in traces[2000:2050]]
    np.testing.assert_allclose(again, scores[2000:2050], atol=0.05)


def test_a_changed_half_life_reaches_the_memory():
    changed = make_ranker(FIELDS, X)
    changed.learner.adjust(half_life=500)
    fading = make_ranker(FIELDS, X, BayesianKOILClassifier(half_life=500))
    own = [r.test_then_train(X, Y, None)[1][:, 0] for r in (changed, fading)]
    np.testing.assert_array_equal(*own)
    plain = make_ranker(FIELDS, X).test_then_train(X, Y, None)[1][:, 0]
    assert np.abs(own[0] - plain).max() > 0.1


@pytest.mark.parametrize("n_sample", [1, 2, 500])
def test_extreme_cells_and_weights_leave_scores_finite(n_sample):
    rng, rows = np.random.default_rng(0), X[:1500].copy()
    is_odd = rng.random(rows.shape) < 0.1
    rows[is_odd] = rng.choice([np.nan, 0, -0.0, 5e-324, 1e150, -1e150], is_odd.sum())
    ranker = RememberingRanker(FIELDS, rows[:n_sample], "bayesian", random_state=0)
    weights = rng.choice([1e-300, 1, 1, 1, 1e4], len(rows))
    scores, _ = replay(ranker, rows, Y[:1500], 9, weights=weights)
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(reopened(ranker).score(rows), ranker.score(rows))


def test_a_small_model_has_a_small_state():
    ranker = make_ranker(FIELDS, X)
    ranker.test_then_train(X[:20], Y[:20], None)
    assert len(saved(ranker)) < 80_000


def arrays_in(state, path=()):
    for key, value in state.items():
        if isinstance(value, dict):
            yield from arrays_in(value, (*path, key))
        elif isinstance(value, np.ndarray) and value.size:
            yield *path, key


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("damage", ["shortened", "negative", "huge"])
def test_damaged_state_is_refused_or_harmless(damage):
    ranker = make_ranker(FIELDS, X, memory_size=CROWDED)
    ranker.test_then_train(X[:700], Y[:700], None)
    whole, n_refused = ranker.get_state(), 0
    for *parents, key in arrays_in(
        {k: whole[k] for k in ("survey", "memory", "blend")}
    ):
        state = part = deepcopy(whole)
        for parent in parents:
            part = part[parent]
        if damage == "shortened":
            part[key] = part[key][:-1]
        else:
            part[key].flat[-1] = np.array(-9 if damage == "negative" else 10**6).astype(
                part[key].dtype
            )
        try:
            damaged = RememberingRanker.from_state(state, deepcopy(ranker.learner))
            scores, _ = damaged.test_then_train(X[:100], Y[:100], None)
        except ValueError:
            n_refused += 1
        else:
            assert np.isfinite(scores).all(), key
    assert n_refused >= (25 if damage == "shortened" else 6)


def test_rows_and_lessons_that_do_not_fit_are_refused(taught):
    before = saved(taught)
    with pytest.raises(ValueError, match="cells"):
        taught.observe_one(X[0, :-1])
    with pytest.raises(ValueError, match="differ in number"):
        taught.test_then_train(X[:5], Y[:4], None)
    unscored = Lessons(
        np.zeros((0, 0)), np.array([3]), np.array([3]), Y[:1], np.ones(1)
    )
    with pytest.raises(ValueError, match="lessons do not fit"):
        taught.run(X[:5], unscored)
    assert saved(taught) == before


def test_a_size_that_cannot_be_bytes_is_refused():
    with pytest.raises(ValueError, match=r"memory_size.*bytes"):
        make_ranker(FIELDS, X, memory_size=20)
    with pytest.raises(MemoryError, match="memory_size"):
        make_ranker(FIELDS, X, memory_size=2**60)
