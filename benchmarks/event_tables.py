"""The raw tables, and the live protocol: the last 30% of the rows are judged."""

import csv
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.data import MissingData, data_folder
from koil import Detector
from koil.datasets import flow_stream, sensor_stream

# The stream, its rows and its labels' delay: 2% of the rows, and at least the 24 hours
# for which a fault may be positive, since only the failure tells of it.
GENERATED = {
    "flows_20": (partial(flow_stream, n_hosts=20), 100_000, 2000),
    "flows_2000": (partial(flow_stream, n_hosts=2000), 100_000, 2000),
    "sensors_20": (partial(sensor_stream, n_machines=20), 100_000, 2000),
    "sensors_2000": (partial(sensor_stream, n_machines=2000), 240_000, 48_000),
}


class EventTable(NamedTuple):
    """`delay` is the rows that a label takes, or None if the rows are shuffled."""

    frame: pd.DataFrame
    y: NDArray[np.int8]
    delay: int | None

    @property
    def first_judged(self) -> int:
        return int(0.7 * len(self.y))

    def judge(self, scores: NDArray[np.float64]) -> tuple[float, float]:
        """The AUC and average precision of the scores of the judged rows."""
        y = self.y[self.first_judged :]
        return roc_auc_score(y, scores), average_precision_score(y, scores)


def _delays(folder: str) -> dict[str, int | None]:
    path = data_folder() / folder / "sets.csv"
    if not path.is_file():
        raise MissingData(f"The table {path} is missing.")
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {row["name"]: int(row["label_delay"] or 0) or None for row in rows}


def table_names(folder: str = "events") -> list[str]:
    """The 16 raw tables, or the two in the folder "sequences"."""
    return sorted(_delays(folder))


def load_table(name: str) -> EventTable:
    """A table of either folder, or one of `GENERATED`."""
    if name in GENERATED:
        stream, n_rows, delay = GENERATED[name]
        records, y = next(stream(batch_size=n_rows, random_state=0))
        return EventTable(pd.DataFrame(records), y.astype(np.int8), delay)
    folder = "events" if name in table_names() else "sequences"
    frame = pd.read_parquet(data_folder() / folder / f"{name}.parquet")
    y = frame.pop("label").to_numpy()
    return EventTable(frame, y, _delays(folder)[name])


def live_scores(table: EventTable, **options: Any) -> NDArray[np.float64]:
    """A `Detector`'s scores of the judged rows."""
    detector, first = Detector(random_state=0, **options), table.first_judged
    if table.delay is None:
        detector.fit(table.frame[:first], table.y[:first])
        return detector.decision_function(table.frame[first:])
    return detector.test_then_train(table.frame, table.y, delay=table.delay)[first:]
