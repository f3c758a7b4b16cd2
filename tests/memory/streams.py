"""Encoded streams for the memory's tests, and ways to run a ranker over them."""

import pickle

import numpy as np

from koil._model.base import Lessons
from koil._model.remembering import RememberingRanker
from koil._records import Encoder, Field, Hints, Role, as_table, infer_schema


def table(**columns):
    """Fields and a matrix from `name=(role, cells)`."""
    fields, start = [], 0
    for name, (role, cells) in columns.items():
        width = cells.shape[1] if cells.ndim == 2 else 1
        fields.append(Field(name, Role(role), start, width))
        start += width
    cells = [cells for _, cells in columns.values()]
    return fields, np.column_stack(cells).astype(float)


def draw(rng, chances):
    return (rng.random(len(chances)) < chances).astype(np.uint8)


def payments(n_rows, seed=0, clock=True):
    """Fields of every role, with gaps, a change of units and a column that wakes."""
    rng, rows = np.random.default_rng(seed), np.arange(n_rows)
    payer, payee = rng.integers(150, size=(2, n_rows))
    amount = rng.lognormal(3, 1, n_rows)
    channel, size = rng.integers(3, size=n_rows), rng.integers(5, size=n_rows)
    words = np.sort(rng.integers(10, size=(n_rows, 3))) * 3.0 + np.arange(3)
    words[np.arange(3) >= rng.integers(4, size=(n_rows, 1))] = np.nan
    risk = 0.4 * (payee % 10 == 0) + 0.3 * (words[:, 0] == 3) + 0.2 * (amount > 90)
    y = draw(rng, 0.005 + risk + 0.5 * (channel == 0) * (size == 4))
    time = 1.7e9 + np.cumsum(rng.exponential(600, n_rows))
    amount[n_rows // 2 :] *= 100
    fields, X = table(
        time=("clock" if clock else "time", time),
        payer=("category", np.where(rows % 37 == 0, np.nan, payer)),
        payee=("category", payee),
        amount=("number", np.where(rows % 29 == 0, np.nan, amount)),
        channel=("category", channel),
        size=("code", size),
        is_new=("number", rng.random(n_rows) < 0.04),
        device=("category", np.where(rows < 600, np.nan, payer * 7 + size)),
        note=("words", words),
        opened=("time", time - rng.exponential(1e7, n_rows)),
    )
    return fields, X, y


def make_ranker(fields, X, learner="bayesian", **options):
    return RememberingRanker(fields, X[:500], learner, random_state=0, **options)


def reopened(ranker):
    return pickle.loads(pickle.dumps(ranker))


def replay(ranker, X, y, delay, *, edges=(), weights=None, between=lambda r: r):
    """Learn row i after row i + delay is scored; return the scores and the traces.

    The rows go in chunks that end at `edges`, and `between` may swap the ranker.
    """
    weights = np.ones(len(y)) if weights is None else weights
    scores, traces = [], np.zeros((0, 0))
    for start, stop in zip([0, *edges], [*edges, len(y)], strict=True):
        rows = np.arange(max(start - delay, 0), max(stop - delay, 0))
        lessons = Lessons(
            traces, rows, rows + delay + 1 - start, y[rows], weights[rows]
        )
        part, new = ranker.run(X[start:stop], lessons)
        scores.append(part)
        traces = np.vstack([traces, new]) if start else new
        ranker = between(ranker)
    return np.concatenate(scores), traces


def encoded(records, y):
    """Fields, a matrix and labels from one batch of a stream of `koil.datasets`."""
    schema = infer_schema(as_table(records[:2000]), Hints())
    return (
        schema.fields,
        Encoder(schema).encode(as_table(records)),
        y.astype(np.uint8),
    )
