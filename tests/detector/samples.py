from functools import cache

import numpy as np

from koil import BayesianKOILClassifier, Detector
from koil.datasets import payment_stream


@cache
def _payments():
    stream = payment_stream(
        batch_size=30_000,
        n_customers=300,
        n_terminals=200,
        payments_a_day=200,
        random_state=1,
    )
    return next(stream)


def payments(start, stop):
    records, y = _payments()
    return [dict(record) for record in records[start:stop]], y[start:stop].copy()


def steady(start, stop):
    """Records whose rate of positives, 2%, and its causes do not change."""
    rng = np.random.default_rng(start)
    y = (rng.random(stop - start) < 0.02).astype(int)
    amounts, shops = rng.normal(1.5 * y), rng.integers(8 - 5 * y)
    pairs = zip(amounts.tolist(), shops.tolist(), strict=True)
    return [{"amount": amount, "shop": f"S{shop}"} for amount, shop in pairs], y


def small(**options):
    """A detector that is quick to teach."""
    learner = BayesianKOILClassifier(
        budget=15, half_life=options.pop("half_life", None)
    )
    return Detector(**{"learner": learner, "random_state": 0} | options)


def trained(n_rows=2100, **options):
    return small(**options).fit(*payments(0, n_rows))


def probe(detector):
    """Scores that tell two models apart."""
    return detector.decision_function(payments(29_900, 30_000)[0])


def assert_same_model(one, other):
    np.testing.assert_array_equal(probe(one), probe(other))
    assert one.n_samples_seen_ == other.n_samples_seen_
