"""Raw records: the readers, `Detector` on a frame and on one dict, and its memory."""

import json
import warnings
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from asv_runner.benchmarks.mark import SkipNotImplemented
from sklearn.metrics import roc_auc_score

import koil
import koil.evaluation
from benchmarks.models import pickled_size
from benchmarks.timing import peak_allocation

from .common import MAX_ROWS, Timed, unit

N_ROWS = 3 * MAX_ROWS if MAX_ROWS else 40_000


def payments() -> tuple[list[dict[str, Any]], Any]:
    if not hasattr(koil, "Detector"):
        raise SkipNotImplemented("This commit has no Detector.")
    warnings.simplefilter("ignore")
    return next(koil.datasets.payment_stream(batch_size=N_ROWS, random_state=0))


class Reading(Timed):
    param_names = ("format",)
    params = (["csv", "parquet", "jsonl", "libsvm"],)

    def setup(self, format: str) -> None:
        records, y = payments()
        frame = pd.DataFrame(records).assign(fraud=y)
        self.options: dict[str, Any] = {"label": "fraud", "hashed": True}
        if format == "csv":
            self.content = frame.to_csv(index=False).encode()
        elif format == "parquet":
            self.content = frame.to_parquet()
        elif format == "jsonl":
            lines = (json.dumps(row, default=str) for row in frame.to_dict("records"))
            self.content = "\n".join(lines).encode()
        else:
            rows = enumerate(zip(y, frame["amount"], strict=True))
            lines = (f"{label} 1:{size} {2 + i % 50}:1" for i, (label, size) in rows)
            self.content, self.options = "\n".join(lines).encode(), {}

    def time_read(self, _: str) -> None:
        from koil.io import read

        for _batch in read(BytesIO(self.content), **self.options):
            pass


class LateLabels(Timed):
    param_names = ("learner",)
    params = (["bayesian", "koil", "mkl"],)

    def setup(self, learner: str) -> None:
        records, self.y = payments()
        self.frame = pd.DataFrame(records)
        self.detector = koil.Detector(learner, random_state=0)

    def fit(self) -> Any:
        return self.detector.fit(self.frame, self.y)

    def time_fit(self, _: str) -> None:
        self.fit()

    def peakmem_fit(self, _: str) -> None:
        self.fit()

    @unit("bytes")
    def track_allocated(self, _: str) -> int:
        return peak_allocation(self.fit)

    @unit("bytes")
    def track_size(self, _: str) -> int:
        return pickled_size(self.fit())

    @unit("1 - AUC")
    def track_error(self, _: str) -> float:
        scores = self.detector.test_then_train(self.frame, self.y, delay=N_ROWS // 10)
        return 1 - roc_auc_score(self.y[N_ROWS // 2 :], scores[N_ROWS // 2 :])


class Backtest(Timed):
    def setup(self) -> None:
        if not hasattr(koil.evaluation, "backtest"):
            raise SkipNotImplemented("This commit has no backtest.")
        records, self.y = payments()
        self.frame = pd.DataFrame(records)
        delays = np.random.default_rng(0).geometric(50 / N_ROWS, N_ROWS)
        self.reported = np.where(self.y, np.arange(N_ROWS) + delays, np.nan)

    def time_backtest(self) -> None:
        detector = koil.Detector(random_state=0)
        koil.evaluation.backtest(detector, self.frame, self.y, label_time=self.reported)


class OneDict(Timed):
    def setup(self) -> None:
        records, y = payments()
        self.detector = koil.Detector(false_positive_rate=0.01, random_state=0)
        self.detector.fit(records[:-1000], y[:-1000])
        self.rows = list(zip(records[-1000:], y[-1000:].tolist(), strict=True))

    def time_score_one(self) -> None:
        for record, _ in self.rows:
            self.detector.score_one(record)

    def time_observe_and_label(self) -> None:
        for id, (record, label) in enumerate(self.rows):
            self.detector.observe(record, id=id)
            self.detector.label(id, label)

    def time_explain(self) -> None:
        for record, _ in self.rows[:100]:
            self.detector.explain(record)
