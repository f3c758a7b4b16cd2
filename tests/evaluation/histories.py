"""Small histories with late reports, and the loop that a backtest must agree with."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

from koil import Detector
from koil.datasets import payment_stream

FEATURES = ["time", "customer", "terminal", "amount", "channel", "note"]


@cache
def _payments(n_rows, seed):
    stream = payment_stream(
        batch_size=n_rows,
        n_customers=200,
        n_terminals=100,
        payments_a_day=100,
        random_state=seed,
    )
    records, y = next(stream)
    frame, rng = pd.DataFrame(records), np.random.default_rng(seed)
    y = y | (frame["amount"] > frame["amount"].quantile(0.97)).to_numpy()
    waits = pd.to_timedelta(rng.lognormal(10.5, 0.8, n_rows).round(), unit="s")
    return frame.assign(
        ref=[f"P{row}" for row in range(n_rows)],
        fraud=y,
        reported=(frame["time"] + waits).where(y == 1),
        old=(y + rng.normal(0, 1, n_rows)).round(2),
    )


def payments(n_rows=3000, seed=0):
    """The features, and a "ref", "fraud", "reported" and "old" score for each row."""
    return _payments(n_rows, seed).copy()


def detector(**settings):
    return Detector(random_state=0, **settings)


def served(model, frame, reports):
    """Verdicts from a call for each event, and for each (time, ID, label) before it."""
    reports, verdicts = sorted(reports, key=lambda report: report[0]), []
    records = frame[FEATURES].to_dict("records")
    with warnings.catch_warnings(action="ignore"):
        for id, record in zip(frame["ref"], records, strict=True):
            while reports and reports[0][0] < record["time"]:
                at, earlier, label = reports.pop(0)
                model.label(earlier, label, at=at)
            verdicts.append(model.observe(record, id=id))
    return verdicts
