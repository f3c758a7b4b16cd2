"""The figures of a test-then-train pass."""

from typing import Any

import numpy as np

from koil._detector.replay import Replay, Sides
from koil._estimators.labels import is_one_run
from koil.evaluation import Evaluator, Ranking
from koil.evaluation._control import late_average

Results = dict[str, Any]

DEFAULT_RECALL_RATE = 0.01


class Tally:
    """Collects a pass's scores and alerts, and those of the control.

    Attributes
    ----------
    model, control : Evaluator
        The control is the average of past labels, which it gets as late as the model.
    """

    def __init__(self, *, window: int, exact_up_to: int | None) -> None:
        self.model = Evaluator(window=window, exact_up_to=exact_up_to)
        self.control = Evaluator(window=window, exact_up_to=exact_up_to)
        self._label_average = 0.0
        self._n_alerts = self._n_true_alerts = self._n_positives = self._n_changes = 0
        self._last_label: Sides = np.empty(0, np.uint8)

    def add(self, y: Sides, replay: Replay) -> None:
        is_positive = y.view(bool)
        averages = late_average(
            replay.learned.view(bool), replay.n_scored, len(y), self._label_average
        )
        self._label_average = averages[-1]
        self.model.update(is_positive, replay.scores)
        self.control.update(is_positive, averages[:-1])
        self._n_alerts += int(np.count_nonzero(replay.alerts))
        self._n_true_alerts += int(np.count_nonzero(replay.alerts & is_positive))
        self._n_positives += int(np.count_nonzero(y))
        self._n_changes += int(np.count_nonzero(np.diff(y, prepend=self._last_label)))
        self._last_label = y[-1:]

    @property
    def is_sorted_by_class(self) -> bool:
        n_rarer = min(self._n_positives, self.model.n_rows - self._n_positives)
        return is_one_run(n_rarer, self._n_changes)

    def results(self, *, recall_rate: float | None, has_alerts: bool) -> Results:
        overall, recall_rate = self.model.overall(), recall_rate or DEFAULT_RECALL_RATE
        return {
            **_metrics(overall, recall_rate),
            "auc_error": overall.auc_error,
            "recall_false_positive_rate": recall_rate,
            "control_auc": _auc(self.control.overall()),
            "recent": _metrics(self.model.recent(), recall_rate),
            "alerts": self._alert_results(overall) if has_alerts else None,
        }

    def _alert_results(self, overall: Ranking) -> Results:
        count, true = self._n_alerts, self._n_true_alerts
        return {
            "count": count,
            "alert_rate": _share(count, self.model.n_rows),
            "false_positive_rate": _share(count - true, overall.n_negatives),
            "recall": _share(true, overall.n_positives),
            "precision": _share(true, count),
        }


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
