"""How a `Detector` ranks when labels come as they really do."""

import argparse
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from benchmarks.event_tables import EventTable, load_table
from benchmarks.report import table, write_section
from koil import Detector
from koil._detector.verdicts import Reports

Floats = NDArray[np.float64]

TABLES = (
    *("bank_additional", "bitcoin_otc", "food_inspections", "handbook_transactions"),
    *("qt_commits", "talkingdata_clicks", "vehicle_claims", "west_nile"),
)
N_FITTED = 2000


def lognormal(n: int) -> Floats:
    return np.random.default_rng(0).lognormal(np.log(0.02 * n), 1, n)


def quick_or_slow(n: int) -> Floats:
    rng = np.random.default_rng(0)
    return n * np.where(rng.random(n) < 0.3, 0.001, rng.uniform(0.02, 0.15, n))


def in_files(n: int) -> Floats:
    """Each report waits for the next of 50 deliveries."""
    rows, period = np.arange(n), n / 50
    return np.ceil((rows + lognormal(n)) / period) * period - rows


class Feed(NamedTuple):
    delays: Callable[[int], Floats] = lognormal
    has_negatives: bool = False
    reviews_alerts: bool = False
    negative_after: int | str | None = "auto"


FEEDS = {
    "every event is labelled": Feed(has_negatives=True),
    "only positives are reported": Feed(),
    "the same, with `negative_after=None`": Feed(negative_after=None),
    "30% at once, the rest far later": Feed(quick_or_slow),
    "all after 2% of the rows": Feed(lambda n: np.full(n, 0.02 * n)),
    "in 50 files": Feed(in_files),
    "alerts are also reviewed at once": Feed(reviews_alerts=True),
}


def replay(data: EventTable, feed: Feed, seed: int = 0) -> Floats:
    """The scores given on arrival. Labels come after each thousandth of the table."""
    n, y, size = len(data.y) - N_FITTED, data.y[N_FITTED:], len(data.y) // 1000
    due = np.arange(n) + feed.delays(len(data.y))[N_FITTED:]
    due[(y == 0) & (not feed.has_negatives)] = np.inf
    n_scored = (np.ceil(due) // size + 1) * size
    rate = 0.02 if feed.reviews_alerts else None
    detector = Detector(
        negative_after=feed.negative_after, alert_rate=rate, random_state=seed
    )
    detector.fit(data.frame[:N_FITTED], data.y[:N_FITTED])
    step, scores = size if feed.reviews_alerts else n, [np.zeros(N_FITTED)]
    with detector.pipeline() as pipeline:
        rows = pipeline.table(data.frame[N_FITTED:])
        for start in range(0, n, step):
            batch = np.arange(start, min(start + step, n))
            ids = np.flatnonzero((n_scored > start) & (n_scored <= batch[-1] + 1))
            ids = ids[np.argsort(n_scored[ids], kind="stable")]
            reports = Reports(ids, y[ids], (n_scored[ids] - start).astype(int))
            verdicts = pipeline.observe(rows[start : start + step], batch, reports)
            scores.append(verdicts.scores)
            if feed.reviews_alerts:
                pipeline.label(batch[verdicts.alerts], y[batch[verdicts.alerts]])
    return np.concatenate(scores)


def measure(name: str, feed: Feed, seed: int = 0) -> tuple[float, float, float]:
    """The AUC, the average precision, and the mean probability over the rate."""
    data = load_table(name)
    scores = replay(data, feed, seed)[data.first_judged :]
    ratio = ndtr(scores).mean() / data.y[data.first_judged :].mean()
    return *data.judge(scores), ratio


def main() -> str:
    rows = []
    for title, feed in FEEDS.items():
        aucs, precisions, ratios = np.array([measure(name, feed) for name in TABLES]).T
        figures = f"{aucs.mean():.3f}", f"{precisions.mean():.3f}"
        rows.append([title, *figures, f"{ratios.min():.2f} to {ratios.max():.2f}"])
        print(*rows[-1], ratios.round(2), file=sys.stderr)
    return table(
        ["Labels", "AUC", "Average precision", "Mean probability / rate"], rows
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(text := main())
    if args.write:
        write_section("labels.md", "late-labels", text)
