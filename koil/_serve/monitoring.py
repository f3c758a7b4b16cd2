"""What operators see of a served model: its log, its health and its metrics."""

import logging
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Protocol, cast

from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from koil._detector.pipeline import Pipeline
from koil._detector.verdicts import EventWarning
from koil._records import InputWarning

log = logging.getLogger("koil.serve")

COUNTERS = {
    "observed": "Rows and events that the model has seen.",
    "learned": "Labels that it has learned.",
    "retried": "Events that came again.",
    "repeated": "Labels that came again.",
    "corrected": "Labels that replaced another.",
    "too_late": "Corrections of what an older release had learned.",
    "unknown": "Labels that came when their event was not kept.",
    "expired": "Events that were let go.",
    "out_of_order": "Events older than one before them.",
    "saves": "Times that this server has saved the model.",
    "warnings": "Warnings since this server started.",
    "dead_letters": "Messages from Kafka that could not be read.",
}
GAUGES = {
    "waiting": "Events that wait to be learned.",
    "held": "Of those, the ones that have a label.",
    "presumed": "Kept events that are presumed negative.",
    "blocked": "Kept events that were blocked.",
    "early": "Labels that wait for their events.",
    "judged": "Events that the figures of quality cover.",
    "judged_age_seconds": "How old the newest of them is, by the events' clock.",
    "unsaved": "Events and labels that only the journal holds.",
    "lag": "Messages in Kafka that have not been taken yet.",
    "auc": "AUC of the judged events.",
    "average_precision": "Average precision of the judged events.",
    "positive_rate": "The share of them that are positive.",
    "mean_probability": "The mean probability that they were given.",
    "alert_rate": "The share of the latest events that alerted.",
}
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
_LINES_A_MINUTE = 10
_PER_REQUEST = 5


class Notices:
    def __init__(self) -> None:
        self.count = 0
        self._fresh: list[str] = []
        self._logged: set[str] = set()
        self._minute = 0.0

    @contextmanager
    def catching(self) -> Iterator[None]:
        with warnings.catch_warnings():
            # Else Python shows each text once, and remembers them all for ever.
            warnings.simplefilter("always", EventWarning)
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = self._catch
            yield

    def take(self) -> list[str]:
        """Return the first few different warnings since the last call."""
        taken, self._fresh = self._fresh, []
        return taken

    def tell(self, text: str, error: BaseException | None = None) -> None:
        """Log what any number of requests might cause, but only so often."""
        if (now := time.monotonic()) >= self._minute:
            self._logged, self._minute = set(), now + 60
        # Errors have their own allowance, so that no flood of warnings hides them.
        room = _LINES_A_MINUTE * (1 if error is None else 2) - len(self._logged)
        if room > 0 and text not in self._logged:
            self._logged.add(text)
            text += " More go unlogged for a minute." * (room == 1)
            if error is None:
                log.warning(text)
            else:
                log.error(text, exc_info=None if isinstance(error, OSError) else error)

    def _catch(self, message: Warning | str, *_: object, **__: object) -> None:
        text = str(message)
        self.count += 1
        if len(self._fresh) < _PER_REQUEST and text not in self._fresh:
            self._fresh.append(text)
        self.tell(text)


class Served(Protocol):
    """A `Keeper` or a `Follower`."""

    pipeline: Pipeline
    notices: Notices
    is_read_only: bool
    n_unsaved: int
    n_saves: int

    @property
    def fault(self) -> str | None: ...

    async def tend(self) -> None: ...


class Feed(Protocol):
    """A source of messages other than HTTP."""

    @property
    def fault(self) -> str | None: ...

    def figures(self) -> Mapping[str, object]: ...


class Monitor:
    def __init__(self, model: Served, feed: Feed | None = None) -> None:
        self._model, self._feed, self._registry = model, feed, CollectorRegistry()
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

    def health(self) -> dict[str, object]:
        model, feed = self._model, self._feed
        fault = (feed.fault if feed else None) or model.fault
        return {
            "status": "ok" if fault is None else "failing",
            "fault": fault,
            "read_only": model.is_read_only,
            "unsaved": model.n_unsaved,
            "saves": model.n_saves,
            "warnings": model.notices.count,
            **(feed.figures() if feed else {}),
            **model.pipeline.health(),
        }

    def metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """The health, for Prometheus's registry."""
        report = self.health()
        for family, meanings in [
            (CounterMetricFamily, COUNTERS),
            (GaugeMetricFamily, GAUGES),
        ]:
            for name, meaning in meanings.items():
                if isinstance(value := report.get(name), int | float):
                    yield family(f"koil_{name}", meaning, value)
        is_failing = report["fault"] is not None
        yield GaugeMetricFamily("koil_failing", "1 if there is a fault.", is_failing)
        moved = GaugeMetricFamily(
            "koil_column_moved", "1 if its values or gaps moved.", labels=["column"]
        )
        for column in cast(Mapping[str, str], report["moved"]):
            moved.add_metric([column], 1)
        yield moved
