"""From a detector's settings and first rows to a new stream."""

from dataclasses import dataclass
from typing import Any

from koil._detector.clock import Span
from koil._detector.drift import DriftMonitor
from koil._detector.events import Events
from koil._detector.stream import Stream
from koil._estimators.base import StreamClassifier
from koil._features import Hints, Schema
from koil._features.layouts import SparseLayout
from koil._rankers.base import Ranker, Rows
from koil._rankers.remembering import RememberingRanker
from koil._rankers.scaled import ScaledRanker
from koil.alerts import AlertThreshold


@dataclass
class Recipe:
    """What shapes a model. It is fixed when learning starts."""

    learner: str | StreamClassifier
    hints: Hints
    memory_size: int
    seed: int
    scale: bool = True

    def make_ranker(self, schema: Schema, sample: Rows) -> Ranker:
        shared: dict[str, Any] = {"random_state": self.seed, "scale": self.scale}
        if has_tokens(schema):
            return RememberingRanker(
                schema.fields,
                sample,
                self.learner,
                memory_size=self.memory_size,
                **shared,
            )
        return ScaledRanker(self.learner, sample, names=source_names(schema), **shared)


@dataclass(frozen=True)
class Handling:
    """How events alert and wait. It may change at any time."""

    false_positive_rate: float | None
    alert_rate: float | None
    negative_after: Span | None
    max_waiting: int | None

    def make_threshold(
        self, old: AlertThreshold | None = None
    ) -> AlertThreshold | None:
        """Return a threshold for these rates: the `old` one, if it has them."""
        rates = self.false_positive_rate, self.alert_rate
        if old is not None and (old.false_positive_rate, old.alert_rate) == rates:
            return old
        if rates == (None, None):
            return None
        return AlertThreshold(false_positive_rate=rates[0], alert_rate=rates[1])

    def make_stream(
        self, ranker: Ranker, schema: Schema, sample: Rows | None
    ) -> Stream:
        drift = None
        if sample is not None and has_tokens(schema):
            drift = DriftMonitor(schema.fields, sample)
        return Stream(
            ranker,
            schema.fields,
            self.make_threshold(),
            Events(self.max_waiting, self.negative_after),
            drift,
        )

    def apply(self, stream: Stream) -> None:
        stream.threshold = self.make_threshold(stream.threshold)
        stream.events.negative_after = self.negative_after
        stream.events.waiting.limit = stream.events.settled.limit = self.max_waiting


def is_sparse(schema: Schema) -> bool:
    return isinstance(schema._layout, SparseLayout)


def has_tokens(schema: Schema) -> bool:
    return schema.version > 1 and not is_sparse(schema)


def source_names(schema: Schema) -> list[str] | None:
    """The column that each feature comes from."""
    if is_sparse(schema):
        return None
    return [field.name for field in schema.fields for _ in range(field.width)]
