"""The raw tables, and the live protocol: the last 30% of the rows are judged."""

import csv
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.data import MissingData, data_folder
from koil import Detector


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


def _read_index() -> list[dict[str, str]]:
    path = data_folder() / "events" / "sets.csv"
    if not path.is_file():
        raise MissingData(f"The table {path} is missing.")
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def table_names() -> list[str]:
    return sorted(row["name"] for row in _read_index())


def load_table(name: str) -> EventTable:
    (delay,) = [r["label_delay"] for r in _read_index() if r["name"] == name]
    frame = pd.read_parquet(data_folder() / "events" / f"{name}.parquet")
    y = frame.pop("label").to_numpy()
    return EventTable(frame, y, int(delay) if delay else None)


def live_scores(table: EventTable, **options: Any) -> NDArray[np.float64]:
    """A `Detector`'s scores of the judged rows."""
    detector, first = Detector(random_state=0, **options), table.first_judged
    if table.delay is None:
        detector.fit(table.frame[:first], table.y[:first])
        return detector.decision_function(table.frame[first:])
    return detector.test_then_train(table.frame, table.y, delay=table.delay)[first:]
