"""A lesson of negative weight undoes an earlier one."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import average_precision_score

from koil._core.memory.histories import N_OPEN
from koil._model.base import BOTH, HISTORIES, MODEL, Lessons
from koil.datasets import payment_stream
from tests.memory.streams import encoded, make_ranker, payments, reopened, table


def run(ranker, X, *lessons):
    """Each of `lessons` has rows, the rows scored before them, labels and a weight."""
    parts = [np.broadcast_arrays(*lesson) for lesson in lessons]
    rows, due, y, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(due, kind="stable")
    order = order[due[order] <= len(X)]
    y, weights = y[order].astype(np.uint8), weights[order].astype(float)
    return ranker.run(X, Lessons(X[:0], rows[order], due[order], y, weights))[0]


@pytest.fixture(scope="module")
def town():
    return encoded(*next(payment_stream(batch_size=50_000, random_state=0)))


@pytest.mark.parametrize("fault", ["all positive", "flipped"])
def test_a_faulty_feed_can_be_taken_back(town, fault):
    fields, X, y = town
    rows, wrong = np.arange(len(y)), np.arange(35_000, 38_000)
    fed = y.copy()
    fed[wrong] = 1 if fault == "all positive" else 1 - y[wrong]
    calm = run(make_ranker(fields, X), X, (rows, rows + 200, y, 1))
    mended = run(
        make_ranker(fields, X),
        X,
        (rows, rows + 200, fed, 1),
        (wrong, 40_000, fed[wrong], -1),
        (wrong, 40_000, y[wrong], 1),
    )
    calm, mended = (
        average_precision_score(y[40_000:], s[40_000:]) for s in (calm, mended)
    )
    assert mended > calm - 0.03


def test_presumed_negatives_that_are_corrected_leave_the_probabilities_true(town):
    fields, X, y = town
    rows, frauds = np.arange(len(y)), np.flatnonzero(y)
    waits = np.random.default_rng(0).lognormal(np.log(1000), 1, (2, len(y)))
    presumed, reported = rows + 1 + waits.astype(int)
    early = np.flatnonzero((y == 0) | (presumed < reported))
    late = np.intersect1d(early, frauds)
    scores = run(
        make_ranker(fields, X),
        X,
        (early, presumed[early], 0, 1),
        (late, reported[late], 0, -1),
        (frauds, reported[frauds], 1, 1),
    )
    assert ndtr(scores[30_000:]).mean() == pytest.approx(y[30_000:].mean(), rel=0.15)


@pytest.mark.parametrize("seed", range(20))
def test_a_history_holds_each_present_label_once_in_whatever_order_they_came(seed):
    rng, n = np.random.default_rng(seed), 3 * N_OPEN
    fields, X = table(who=("category", np.r_[np.arange(500), np.zeros(n)]))
    y = rng.integers(2, size=n)
    tidy, messy = make_ranker(fields, X), make_ranker(fields, X)
    for ranker in tidy, messy:
        traces = [ranker.observe_one(x)[1] for x in X][500:]
        for i in range(n if ranker is tidy else n - N_OPEN):
            ranker.learn_one(traces[i], y[i], 1.0, HISTORIES)
    latest = np.arange(n - N_OPEN, n)
    for i in rng.permutation(latest):
        messy.learn_one(traces[i], 1 - y[i], 1.0, HISTORIES)
    for i in rng.permutation(latest):
        messy.learn_one(traces[i], 1 - y[i], -1.0, HISTORIES)
        messy.learn_one(traces[i], y[i], 1.0, HISTORIES)
    np.testing.assert_allclose(messy.trace_of(X[-1]), tidy.trace_of(X[-1]), 1e-14)


def test_parts_and_negative_weights_give_the_same_bits_in_a_batch():
    fields, X, y = payments(1500)
    rng, rows = np.random.default_rng(0), np.arange(1400).repeat(2)
    weights = np.where(np.arange(2800) % 2, -1.0 * (rng.random(2800) < 0.1), 1.0)
    parts = rng.choice([HISTORIES, MODEL, BOTH], 1400).repeat(2).astype(np.uint8)
    batch, one = make_ranker(fields, X), make_ranker(fields, X)
    expected, _ = batch.run(X, Lessons(X[:0], rows, rows + 50, y[rows], weights, parts))
    results = []
    for n_scored, x in enumerate(X):
        for k in np.flatnonzero(rows + 50 == n_scored):
            one.learn_one(results[rows[k]][1], y[rows[k]], weights[k], int(parts[k]))
        results.append(one.observe_one(x))
    np.testing.assert_array_equal([score for score, _ in results], expected)


def test_a_flood_gives_the_same_bits_by_every_route_and_keeps_lessons_numbers():
    fields, X, y = payments(3000)
    rows, wrong = np.arange(2950), np.arange(1500, 1800)
    fed = np.where(np.isin(rows, wrong), 1, y[rows])
    lessons = (
        (rows, rows + 20, fed, 1),
        (wrong, 2200, 1, -1),
        (wrong, 2200, y[wrong], 1),
    )
    batch, one = make_ranker(fields, X), make_ranker(fields, X)
    expected, results = run(batch, X, *lessons), []
    for n_scored, x in enumerate(X):
        for parts in lessons:
            cells = np.broadcast_arrays(*parts)
            for row, _, label, weight in zip(
                *(c[cells[1] == n_scored] for c in cells), strict=True
            ):
                one.learn_one(results[row][1], int(label), float(weight))
        if n_scored in (1700, 2300):
            one = reopened(one)
        results.append(one.observe_one(x))
    np.testing.assert_array_equal([score for score, _ in results], expected)
    assert one.learner.n_rows < one.n_lessons == batch.n_lessons == 3250
    # After the 300 corrections, lesson n is of row n - 300.
    numbers, labels, _ = one.similar(results[-1][1], 100)
    is_late = numbers > 2600
    assert is_late.sum() > 5
    np.testing.assert_array_equal(labels[is_late], y[numbers[is_late] - 300])


def test_a_long_wait_for_the_first_labels_does_not_mislead_the_learner(town):
    fields, X, y = town
    rows = np.arange(len(y))
    scores = run(make_ranker(fields, X), X, (rows, rows + 20_000, y, 1))
    assert ndtr(scores[25_000:]).mean() == pytest.approx(y[25_000:].mean(), rel=0.4)
