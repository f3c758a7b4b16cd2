"""The second pass over a history: events and labels, in turn, into the pipeline."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from koil._detector.pipeline import Pipeline
from koil._detector.verdicts import EventWarning, Outcome, Reports, to_probabilities
from koil._detector.warm_up import SAMPLE_ROWS
from koil._events.lessons import Flags, Floats, Integers
from koil._labels import ids_of
from koil._runs.backtest.evidence import Evidence
from koil._runs.backtest.plan import ReplayPlan
from koil._runs.backtest.sources import PastEvents, without_bad_rows
from koil._runs.backtest.survey import Truth, table_of
from koil._runs.history import Bookmark
from koil.io import Chunk, Sources

_ROWS_AT_ONCE = 16_384


@dataclass
class Replayed:
    """The verdicts that a history's events were given, in the order of its `plan`."""

    plan: ReplayPlan
    scores: Floats
    probabilities: Floats | None
    alerts: Flags
    evidence: Evidence
    names: dict[str, str]
    withheld: list[str]
    n_warm_up: int  # 0 if the model had started before


def replay(
    pipeline: Pipeline,
    past: PastEvents,
    plan: ReplayPlan,
    advance: Callable[[int], object],
) -> Replayed:
    """Teach the pipeline a history, and tell `advance` of the rows as they pass."""
    n_warm_up = 0 if pipeline.is_started else SAMPLE_ROWS
    chunks = _in_order(past.read(False), plan)
    if past.source is not None:
        chunks = _as_learned_from(past.source, chunks, pipeline, past, plan)
    player = _Player(pipeline, plan)
    with warnings.catch_warnings():
        # These are counted, and the summary tells of them.
        warnings.filterwarnings("ignore", "(The|No) event", EventWarning)
        for chunk in chunks:
            for piece in _cut(chunk, player.evidence.stops):
                without_bad_rows(player.play, piece, past.report)
                advance(len(piece))
        if not pipeline.is_started:
            raise past.report.error("no event could be read.")
        player.finish()

    scores, alerts = player.scores, player.alerts
    if plan.firsts is not None:
        scores, alerts = scores[plan.firsts], alerts[plan.firsts]
    plan.truth[np.isnan(scores)] = Truth.UNPLAYED
    plan.counts["bad_rows"] = int(np.isnan(scores).sum())
    probabilities = to_probabilities(scores) if pipeline.is_calibrated else None
    return Replayed(
        plan,
        scores,
        probabilities,
        alerts,
        player.evidence,
        past.names,
        past.withheld,
        n_warm_up,
    )


def _in_order(chunks: Iterable[Chunk], plan: ReplayPlan) -> Iterator[Chunk]:
    """Yield the events to replay, with their rows in the plan as the column "row"."""
    rows = np.arange(len(plan.lines)) if plan.order is None else np.argsort(plan.order)
    if plan.order is not None:
        chunks = [Chunk.concat(list(chunks))]
    for chunk in chunks:
        # The first pass may have skipped bad rows, and a file may have grown since.
        places = np.minimum(plan.lines.searchsorted(chunk.lines), len(rows) - 1)
        own = rows[places]
        is_due = (plan.lines[places] == chunk.lines) & (
            plan.truth[own] != Truth.UNPLAYED
        )
        chunk = replace(chunk, labels=None, columns={"row": own})
        if plan.order is None and is_due.all():
            yield chunk
        elif is_due.any():
            yield chunk[np.flatnonzero(is_due)[np.argsort(own[is_due])]]


def _as_learned_from(
    source: Sources,
    chunks: Iterator[Chunk],
    pipeline: Pipeline,
    past: PastEvents,
    plan: ReplayPlan,
) -> Iterator[Chunk]:
    """Leave the model as training would: it reads later files alike, and knows this."""
    bookmark = Bookmark(pipeline.bookmarks, source, None, 0)
    is_new = not pipeline.is_started
    if is_new and past.sparse_schema is not None:
        pipeline.start_from(past.sparse_schema)
    for chunk in chunks:
        if not pipeline.is_started and past.sparse_schema is None:
            pipeline.table(chunk.rows)  # from which it takes the columns' names
        yield chunk
        is_case = plan.truth[np.asarray(chunk.columns["row"])] == Truth.POSITIVE
        bookmark.advance(replace(chunk, labels=is_case.astype(np.int64)))
    bookmark.write(is_sorted=plan.order is not None, is_finished=True)
    if is_new and pipeline.is_started:
        label, classes = past.names.get("label"), plan.labelling.classes
        pipeline.use_schema(pipeline.schema.with_label(label, classes))


def _cut(chunk: Chunk, stops: Integers) -> Iterator[Chunk]:
    ends = np.asarray(chunk.columns["row"]).searchsorted(stops)
    edges = np.union1d(ends, [*range(0, len(chunk), _ROWS_AT_ONCE), len(chunk)])
    return (chunk[start:stop] for start, stop in pairwise(edges.tolist()))


class _Player:
    """Gives a pipeline the events in order, and each label when its turn has come."""

    def __init__(self, pipeline: Pipeline, plan: ReplayPlan) -> None:
        self._pipeline, self._plan = pipeline, plan
        pipeline.labelling = plan.labelling
        self.scores = np.full(len(plan.truth), np.nan)
        self.alerts = np.zeros(len(plan.truth), bool)
        self.evidence = Evidence(plan.truth == Truth.POSITIVE)
        self._spellings = np.array([*plan.spellings, None], object)  # by `Truth`
        self._prefix = f"backtest-{pipeline.n_rows}-"
        self._n_delivered = 0
        # Each label takes the ID of its event as that passes, and holds it until due.
        self._by_event = np.argsort(plan.arrivals.rows, kind="stable")
        self._events = plan.arrivals.rows[self._by_event]
        self._ids = np.full(len(self._events), None, object)

    def play(self, chunk: Chunk) -> None:
        rows = np.asarray(chunk.columns["row"])
        ids = self._name(chunk, rows)
        start, stop = self._events.searchsorted([rows[0], rows[-1] + 1])
        waiting, events = self._by_event[start:stop], self._events[start:stop]
        places = rows.searchsorted(events)
        self._ids[waiting] = np.array(ids, object)[places]
        self._ids[waiting[rows[places] != events]] = None  # a bad row was skipped

        n_due = int(self._plan.n_scored.searchsorted(rows[-1], "right"))
        try:
            verdicts = self._pipeline.observe(
                chunk.rows, ids, self._reports(n_due, rows)
            )
        except ValueError:
            self._ids[waiting] = None
            raise
        self._delivered(n_due, verdicts.outcomes)
        self.scores[rows], self.alerts[rows] = verdicts.scores, verdicts.alerts
        self.evidence.take(self._pipeline, chunk, rows, verdicts)

    def finish(self) -> None:
        """Deliver the labels that came after the last event, as a service would get."""
        n_due = len(self._ids)
        ids, labels, _, at = self._reports(n_due, np.empty(0, np.int64))
        if ids:
            self._delivered(n_due, self._pipeline.label(ids, labels, at))

    def _name(self, chunk: Chunk, rows: Integers) -> list[Hashable]:
        if chunk.ids is None:
            return [f"{self._prefix}{row}" for row in rows.tolist()]
        given = zip(ids_of(chunk.ids, table_of(chunk)), rows.tolist(), strict=True)
        return [id or f"{self._prefix}{row}" for id, row in given]

    def _reports(self, n_due: int, rows: Integers) -> Reports:
        plan, due = self._plan, np.arange(self._n_delivered, n_due)
        due = due[self._ids[due].astype(bool)]  # the others' events were skipped
        return Reports(
            self._ids[due].tolist(),
            self._spellings[plan.arrivals.sides[due]].tolist(),
            rows.searchsorted(plan.n_scored[due]),
            plan.arrivals.due[due] if plan.is_by_time else None,
        )

    def _delivered(self, n_due: int, outcomes: list[Outcome]) -> None:
        self._ids[self._n_delivered : n_due] = None
        self._n_delivered = n_due
        self._plan.counts["expired"] += outcomes.count(Outcome.UNKNOWN)
