"""A server's health, as JSON and for Prometheus."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from koil._serve.follower import Follower
from koil._serve.keeper import Keeper

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
COUNTERS = {
    "observed": "Rows and events that the model has seen.",
    "learned": "Labels that it has learned.",
    "retried": "Events that came again.",
    "repeated": "Labels that came again.",
    "corrected": "Labels that replaced one not yet learned.",
    "too_late": "Labels that contradicted a learned one.",
    "unknown": "Labels for which no event waited.",
    "expired": "Events pushed out of a full store.",
    "out_of_order": "Events older than one before them.",
    "saves": "Times that this server has saved the model.",
    "warnings": "Warnings since this server started.",
}
GAUGES = {
    "waiting": "Events that wait to be learned.",
    "held": "Of those, the ones that have a label.",
    "unsaved": "Events and labels that only the journal holds.",
    "auc": "AUC over the latest labels.",
    "average_precision": "Average precision over the latest labels.",
    "positive_rate": "The share of the latest labels that are positive.",
    "mean_probability": "The mean probability that their events were given.",
    "alert_rate": "The share of the latest events that alerted.",
}


def health(model: Keeper | Follower) -> dict[str, Any]:
    return {
        "status": "ok" if model.fault is None else "failing",
        "fault": model.fault,
        "read_only": model.is_read_only,
        "unsaved": model.n_unsaved,
        "saves": model.n_saves,
        "warnings": model.notices.count,
        **model.detector.health(),
    }


class Metrics:
    def __init__(self, model: Keeper | Follower) -> None:
        self._model, self._registry = model, CollectorRegistry()
        durations = Histogram(
            "koil_request_seconds",
            "From a request's headers to its answer.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=self._registry,
        )
        self.durations = cache(durations.labels)
        ProcessCollector(registry=self._registry)
        self._registry.register(self)  # type: ignore[arg-type]

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        report = health(self._model)
        for name, meaning in COUNTERS.items():
            yield CounterMetricFamily(f"koil_{name}", meaning, report[name])
        for name, meaning in GAUGES.items():
            if report[name] is not None:
                yield GaugeMetricFamily(f"koil_{name}", meaning, report[name])
        is_failing = report["fault"] is not None
        yield GaugeMetricFamily("koil_failing", "1 if /health has a fault.", is_failing)
        moved = GaugeMetricFamily(
            "koil_column_moved", "1 if its values or gaps moved.", labels=["column"]
        )
        for column in report["moved"]:
            moved.add_metric([column], 1)
        yield moved
