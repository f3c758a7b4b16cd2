"""Scores, alerts and reasons for the rows of a file, as they come."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from koil._detector.pipeline import Pipeline, Rows
from koil._detector.reasons import Explanation
from koil._detector.verdicts import Verdicts, to_probabilities
from koil._events.lessons import Flags, Floats, Integers
from koil._labels import identities, ids_of, spellings
from koil._records import Table
from koil._runs.files import Checkpoints, FileOptions
from koil.alerts import AlertThreshold
from koil.io import Chunk, Sources


def score_file(pipeline: Pipeline, source: Sources, **options: object) -> Floats:
    """Do what `Detector.score_file` documents."""
    with Scoring(pipeline, source, FileOptions.of(**options)) as scoring:
        parts = [scored.scores for scored in scoring.run(Checkpoints(None))]
    return np.concatenate([np.empty(0), *parts])


@dataclass(frozen=True)
class ScoredRows:
    """Consecutive rows of a file, with their verdicts by column."""

    chunk: Chunk
    ids: NDArray[np.object_]
    scores: Floats
    alerts: Flags
    let_through: Flags

    @property
    def lines(self) -> Integers:
        return self.chunk.lines

    @cached_property
    def probabilities(self) -> Floats:
        return to_probabilities(self.scores)


class Scoring:
    """A context manager for one pass. Only `observe` changes the pipeline.

    Otherwise a threshold for a rate of all rows goes on following the scores, in a
    copy. For a bare learner, scores rise towards the options' `positive` label.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        source: Sources,
        options: FileOptions,
        *,
        alert_rate: float | None = None,
        observe: Callable[[Rows, object], Verdicts] | None = None,
        should_stop: Callable[[], bool] = bool,
    ) -> None:
        self._pipeline, self._source, self._options = pipeline, source, options
        self._observe, self._should_stop = observe, should_stop
        self.n_rows, self._sign = 0, 1.0
        self.n_columns = pipeline.naming.width(pipeline.schema)
        self.lets_through = bool(observe) and pipeline.settings.let_through > 0
        if pipeline.is_bare_learner:
            self._face(options.positive)
            self._options = replace(options, positive=None)
        if observe and alert_rate:
            settings = replace(pipeline.settings, false_positive_rate=None)
            pipeline.configure(replace(settings, alert_rate=alert_rate))
        self._threshold = deepcopy(pipeline.threshold)
        if alert_rate and alert_rate != pipeline.settings.alert_rate:
            self._threshold = AlertThreshold(alert_rate=alert_rate)
        # An observed event alerts even so, if it is more likely positive than not.
        self.has_alerts = bool(observe) or self._threshold is not None

    def _face(self, positive: object) -> None:
        if self._observe:
            raise ValueError("A bare learner saved from Python keeps no events.")
        assert self._pipeline.labelling is not None
        labels = spellings(self._pipeline.labelling.pair.tolist())
        wanted = identities(spellings(positive) or labels[1:])
        if wanted not in (identities(labels[:1]), identities(labels[1:])):
            named = ", ".join(spellings(positive))
            raise ValueError(f"`positive={named}`: the model's labels are {labels}.")
        self._sign = 1.0 if wanted == identities(labels[1:]) else -1.0
        self.positive = labels[self._sign > 0]

    def __enter__(self) -> Self:
        self.reader = self._options.open(
            self._source, self._pipeline, live=True, should_stop=self._should_stop
        )
        return self

    def __exit__(self, *exception: object) -> None:
        self.reader.close()

    def run(self, checkpoints: Checkpoints) -> Iterator[ScoredRows]:
        def judge(chunk: Chunk) -> ScoredRows:
            with checkpoints.step():
                return self._judge(chunk)

        for chunk in self.reader:
            yield from self.reader.apply(judge, chunk)
            if self._should_stop() and self.reader.can_reread:
                return

    def _judge(self, chunk: Chunk) -> ScoredRows:
        ids: list[object] = []
        if chunk.ids is not None and isinstance(chunk.rows, Table):
            ids += ids_of(chunk.ids, chunk.rows, self.reader.picked["id_column"])
        if self._observe:
            verdicts = self._observe(chunk.rows, ids or None)
            ids, scores, alerts = [*verdicts.ids], verdicts.scores, verdicts.alerts
        else:
            verdicts = self._pipeline.score(chunk.rows)
            scores, alerts = self._sign * verdicts.scores, verdicts.alerts
            if self._threshold is not None and self._threshold.alert_rate:
                alerts = self._threshold.update(scores)
        self.n_rows += len(chunk)
        names = np.array(["" if id is None else str(id) for id in ids], object)
        return ScoredRows(chunk, names, scores, alerts, verdicts.let_through)

    def explain(self, scored: ScoredRows, rows: NDArray[np.intp]) -> list[Explanation]:
        """Explain some of these rows, without their similar cases."""
        pipeline, chosen = self._pipeline, scored.chunk.rows[rows]
        records = (
            chosen.to_records()
            if isinstance(chosen, Table)
            else [chosen[[row]] for row in range(len(rows))]
        )
        if self._observe:
            pairs = zip(scored.ids[rows], records, strict=True)
            return [pipeline.explain_event(id, record, 0) for id, record in pairs]
        explained = [pipeline.explain(record, 0) for record in records]
        return explained if self._sign > 0 else list(map(_turned, explained))


def _turned(why: Explanation) -> Explanation:
    """The same for the other label."""
    reasons = [replace(r, contribution=-r.contribution) for r in reversed(why.reasons)]
    return replace(why, baseline=-why.baseline, reasons=tuple(reasons))
