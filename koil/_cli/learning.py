"""One test-then-train pass over a file, as train and evaluate both make it."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from koil import io
from koil._cli import batches, learners
from koil._cli.alerting import Alerting, choose_threshold
from koil._cli.detector import Detector
from koil._cli.options import reader_options
from koil._cli.progress import Progress
from koil._cli.report import Results
from koil._cli.scaling import SAMPLE_ROWS
from koil._estimators.labels import is_one_run
from koil.evaluation import ProgressiveValidation, Ranking

DEFAULT_RECALL_RATE = 0.01


class LearningPass:
    """Reads a file, and scores, alerts on, measures and learns each of its rows.

    Use it as a context manager, and give each of its `batches` to `learn`.
    """

    def __init__(
        self,
        args: argparse.Namespace,
        saved: Detector | None,
        *,
        title: str,
        delay: int = 0,
    ) -> None:
        self._args, self._delay, self._is_new = args, delay, saved is None
        self.detector = saved or Detector(learners.new_learner(args), None)
        if saved is not None:
            learners.apply_options(args, saved)
        alerts = self.detector.alerts = choose_threshold(args, self.detector.alerts)
        self._alerting = None if alerts is None else Alerting(alerts)
        self.validation = ProgressiveValidation(
            self.detector.model,
            classes=[0, 1],
            window=args.window,
            exact_up_to=args.exact_up_to,
        )
        self._progress = Progress(title)
        self._label_changes = 0
        self._last_label: NDArray[Any] = np.empty(0)

    def __enter__(self) -> Self:
        options = reader_options(self._args)
        self.reader = io.read(self._args.file, schema=self.detector.schema, **options)
        self.detector.schema = self.reader.schema
        return self

    def __exit__(self, *exception: object) -> None:
        self._progress.clear()
        self.reader.close()

    @property
    def n_rows(self) -> int:
        """The rows learned in this pass."""
        return self.validation.learner.n_rows

    def batches(self, skip: int = 0) -> Iterator[io.Batch]:
        """Yield the file's labelled rows after the first `skip`, showing progress."""
        args, model = self._args, self.detector.model
        rows = iter(self.reader)
        if args.shuffle:
            rows = batches.shuffle(rows, args.seed or 0)
        if self._is_new and not learners.scales_itself(model):
            sample, rows = batches.peek(rows, SAMPLE_ROWS)
            if sample is not None:
                self.detector.scaler = learners.adapt_to_sample(model, sample.X, args)
        for batch in batches.skip(rows, skip):
            yield batch
            fraction = None if args.shuffle else self.reader.progress
            self._progress.advance(len(batch.lines), fraction=fraction)
        self._progress.clear()

    def learn(self, batch: io.Batch) -> None:
        """Test and then train on `batch`."""
        X, y = self.detector.features(batch, self.reader), batches.labels(batch)
        scores = self.validation.update(X, y, delay=self._delay)
        if self._alerting is not None:
            self._alerting.update(X, y, scores)
        self._label_changes += int(np.abs(np.diff(y, prepend=self._last_label)).sum())
        self._last_label = y[-1:]

    def save(self, path: Path) -> None:
        """Save the detector, with a threshold placed for the model as it stands."""
        if self._alerting is not None:
            self.detector.alerts = self._alerting.threshold_for(self.detector.model)
        self.detector.save(path)

    def results(self) -> Results:
        """Measure the pass, and warn of what makes its figures misleading."""
        schema, alerts = self.reader.schema, self.detector.alerts
        control_auc = _auc(self.validation.control.overall())
        overall = self.validation.learner.overall()
        recent = self.validation.learner.recent()
        recall_rate = (alerts and alerts.false_positive_rate) or DEFAULT_RECALL_RATE
        self._warn_about_order(overall)
        return {
            "file": self.reader.name,
            "learner": type(self.detector.model).__name__,
            "label": schema.label,
            "positive": schema.positive,
            "negative": schema.negative,
            **_metrics(overall, recall_rate),
            "auc_error": overall.auc_error,
            "recall_false_positive_rate": recall_rate,
            "control_auc": control_auc,
            "recent": _metrics(recent, recall_rate),
            "alerts": self._alert_results(overall),
            "delay": self._delay,
            "unlabelled_rows": self.reader.n_unlabelled,
        }

    def _alert_results(self, overall: Ranking) -> Results | None:
        if self._alerting is None:
            return None
        false, true = self._alerting.false_alerts, self._alerting.true_alerts
        return {
            "count": false + true,
            "alert_rate": _share(false + true, self.n_rows),
            "false_positive_rate": _share(false, overall.n_negatives),
            "recall": _share(true, overall.n_positives),
            "precision": _share(true, false + true),
        }

    def _warn_about_order(self, overall: Ranking) -> None:
        rarer = min(overall.n_positives, overall.n_negatives)
        if is_one_run(rarer, self._label_changes):
            warnings.warn(
                f"{self.reader.name} is sorted by class. An online learner does badly "
                "on that, and these figures say little. Put the rows in order of time, "
                "or pass --shuffle.",
                stacklevel=1,
            )


def _metrics(ranking: Ranking, recall_rate: float) -> Results:
    defined = ranking.is_defined
    return {
        "rows": ranking.n_positives + ranking.n_negatives,
        "positives": ranking.n_positives,
        "auc": _auc(ranking),
        "average_precision": ranking.average_precision if defined else None,
        "recall": ranking.recall_at(recall_rate) if defined else None,
    }


def _auc(ranking: Ranking) -> float | None:
    return ranking.auc if ranking.is_defined else None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
