"""One dict at a time: `Detector` against River's one-hot, scaler and logistic model."""

import argparse
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from benchmarks.report import machine, table, write_section
from benchmarks.timing import in_turns, median_ratio
from koil import Detector
from koil.datasets import payment_stream

Record = dict[str, Any]

N_FIRST, N_TIMED, ROUNDS = 10_000, 5_000, 7
CATEGORIES = ("customer", "terminal", "channel", "goods", "country")
NUMBERS = ("amount", "hour", "age", "distance", "member")


def mixed_records(n_rows: int) -> tuple[list[Record], list[bool]]:
    """Payments with five categories and five numbers."""
    payments, y = next(payment_stream(batch_size=n_rows, random_state=0))
    rng = np.random.default_rng(0)
    records = [
        {name: paid[name] for name in ("customer", "terminal", "channel", "amount")}
        | {
            "goods": paid["note"].split()[0],
            "country": f"K{rng.geometric(0.3)}",
            "hour": paid["time"].hour,
            "age": int(rng.integers(18, 80)),
            "distance": rng.exponential(20),
            "member": bool(rng.integers(2)),
        }
        for paid in payments
    ]
    return records, (y == 1).tolist()


def river_pipeline() -> Any:
    from river import compose, linear_model, preprocessing

    categories = compose.Select(*CATEGORIES) | preprocessing.OneHotEncoder(
        drop_zeros=True
    )
    numbers = compose.Select(*NUMBERS) | preprocessing.StandardScaler()
    return (categories + numbers) | linear_model.LogisticRegression()


def over_new_rows(
    step: Callable[[int, Record, bool], object], records: list[Record], y: list[bool]
) -> Callable[[], None]:
    """A job that takes `step` through the next rows each time that it runs."""
    starts = count(N_FIRST, N_TIMED)

    def job() -> None:
        start = next(starts)
        for i in range(start, start + N_TIMED):
            step(i, records[i], y[i])

    return job


def measure() -> str:
    records, y = mixed_records(N_FIRST + ROUNDS * N_TIMED)
    detector = Detector(false_positive_rate=0.01, random_state=0)
    detector.fit(records[:N_FIRST], y[:N_FIRST])
    river = river_pipeline()
    for record, label in zip(records[:N_FIRST], y, strict=False):
        river.learn_one(record, label)

    def observe_and_label(id: int, record: Record, label: bool) -> None:
        detector.observe(record, id=id)
        detector.label(id, label)

    def predict_and_learn(id: int, record: Record, label: bool) -> None:
        river.predict_proba_one(record)
        river.learn_one(record, label)

    races: dict[str, list[Callable[[int, Record, bool], object]]] = {
        "`score_one`": [
            lambda id, record, label: detector.score_one(record),
            lambda id, record, label: river.predict_proba_one(record),
        ],
        "`observe` and `label`": [observe_and_label, predict_and_learn],
    }
    rows = []
    for name, steps in races.items():
        jobs = [over_new_rows(step, records, y) for step in steps]
        ours, theirs = in_turns(*jobs, rounds=ROUNDS)
        times = [f"{np.median(t) / N_TIMED * 1e6:.1f}" for t in (ours, theirs)]
        rows.append([name, *times, f"{median_ratio(theirs, ours):.1f}x"])
    header = ["A dict of ten fields", "koil, us", "River, us", "Speed against River"]
    return f"{table(header, rows)}\n\n{machine('river')}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    write, text = parser.parse_args().write, measure()
    print(text)
    if write:
        write_section("detector-speed.md", "records", text)
