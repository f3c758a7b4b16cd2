"""One pipeline from several that learned different rows."""

from collections.abc import Hashable, Sequence
from copy import deepcopy

import numpy as np

from koil._core.state import State
from koil._detector.pipeline import Pipeline, Weighing
from koil._detector.stream import ROWS_AT_ONCE, CaseIds
from koil._events.ledger import Fact, Ledger, Status
from koil._events.lessons import Floats, Integers
from koil._events.store import Store
from koil._labels import identities
from koil._learners import check_alike, find_distinct
from koil._model.base import Ranker

Event = tuple[Hashable, Floats, Floats, int]  # its ID, facts, trace and status


def merge_pipelines(pipelines: Sequence[Pipeline]) -> Pipeline:
    """A new one with the first's settings and threshold, and the events of all."""
    copies = [deepcopy(pipeline) for pipeline in pipelines]
    check_alike([_traits(pipeline) for pipeline in copies])
    for pipeline in copies:
        pipeline.finish()
    parts = [copies[i] for i in find_distinct([p.model.learner for p in copies])]
    merged = copies[0]
    if parts == [merged] and not any(p.n_open for p in copies[1:]):
        return merged

    schema = parts[0].schema
    for part in parts[1:]:
        schema = schema.union(part.schema)
    model = parts[0].model
    if parts[1:]:
        model = type(model).merge([part.model for part in parts])
    n_rows = sum(part.n_rows for part in parts)
    _merge_ledgers(
        merged, [*parts, *(p for p in copies if p not in parts)], model, n_rows
    )
    if parts != [merged]:  # a merge numbers the lessons anew
        merged.stream.cases = CaseIds(model, merged.ledger)
    merged.stream.model, merged.stream.n_rows = model, n_rows
    merged.stream.n_learned = sum(part.n_learned for part in parts)
    merged.n_named = max(pipeline.n_named for pipeline in copies)
    merged.weighing = Weighing(
        sum(part.weighing.total for part in parts),
        sum(part.weighing.count for part in parts),
    )
    if merged.schema is not parts[0].schema:
        merged.stream.drift = parts[0].stream.drift
    if merged.stream.drift is not None:
        merged.stream.drift.grow(schema.fields)
    merged.use_schema(schema)
    merged.stream.read_by(schema)
    merged.end_warm_up()
    merged.bookmarks = _merge_bookmarks([pipeline.bookmarks for pipeline in copies])
    return merged


def _traits(pipeline: Pipeline) -> State:
    """What must agree, beyond what the schemas and models check for themselves."""
    labelling = pipeline.labelling
    return {
        "ranker": type(pipeline.model).__name__,
        "positive label": labelling and sorted(identities(labelling.classes.positives)),
    }


def _merge_bookmarks(bookmarks: Sequence[State]) -> State:
    offsets: dict[str, int] = {}
    for marks in bookmarks:
        for partition, offset in marks.get("offsets", {}).items():
            offsets[partition] = max(offset, offsets.get(partition, 0))
    runs = [run for marks in bookmarks for run in marks.get("runs", [])]
    return {
        name: marks for name, marks in [("offsets", offsets), ("runs", runs)] if marks
    }


def _merge_ledgers(
    merged: Pipeline, parts: Sequence[Pipeline], model: Ranker, n_rows: int
) -> None:
    """Enter every part's events in a new ledger, in order of their age."""
    if missing := [i for i, part in enumerate(parts) if part.ledger.is_missing]:
        raise ValueError(f"Cannot merge models[{missing[0]}]: its ledger is missing.")
    origin = merged.stream.clock.start or 0.0
    shifts = [(part.stream.clock.start or origin) - origin for part in parts]
    now = max(
        part.stream.clock.now + shift for part, shift in zip(parts, shifts, strict=True)
    )
    places = np.concatenate(
        [_places(i, part, shifts[i], n_rows) for i, part in enumerate(parts)]
    )
    places = places[np.lexsort([places[:, 3], places[:, 2]])]
    places[:, 3] = np.sort(places[:, 3])
    cases = merged.stream.cases.prune()

    ledger = Ledger(Store(merged.settings.folder), merged.seed)
    merged.stream.timetable.restart(ledger, n_rows, now)
    for start in range(0, len(places), ROWS_AT_ONCE):
        chunk = places[start : start + ROWS_AT_ONCE]
        events: dict[int, Event] = {}
        for i, part in enumerate(parts):
            (at,) = np.nonzero(chunk[:, 0] == i)
            found = _read(part, chunk[at, 1].astype(np.int64), model)
            events.update(zip(at.tolist(), found, strict=True))
        for place, (time, row) in enumerate(chunk[:, 2:]):
            id, facts, trace, status = events[place]
            facts[Fact.TIME], facts[Fact.ROW] = time, row
            if status != Status.GONE and not _has(ledger, id, facts[Fact.DIGEST]):
                merged.stream.timetable.adopt([id], facts[None], [trace], [status])
    merged.stream.ledger, merged.intake.told = ledger, {}
    merged.stream.cases = CaseIds(merged.model, ledger, cases)
    if merged.stream.clock.start is not None:
        merged.stream.clock.set_state(
            merged.stream.clock.get_state() | {"now": now, "last": now}
        )


def _places(number: int, part: Pipeline, shift: float, n_rows: int) -> Floats:
    """For each event: its part, its entry there, and its time and row once merged."""
    entries = np.arange(part.ledger.first, part.ledger.stop)
    facts = part.ledger.facts(entries)
    rows = np.floor(facts[:, Fact.ROW] * n_rows / max(part.n_rows, 1))
    numbers = np.full(len(entries), number)
    return np.column_stack([numbers, entries, facts[:, Fact.TIME] + shift, rows])


def _read(part: Pipeline, entries: Integers, model: Ranker) -> list[Event]:
    """These events of a part, with traces that `model` can learn."""
    ledger = part.ledger
    facts, traces = ledger.gather(entries)
    widths = facts[:, Fact.TRACE_WIDTH].astype(int)
    if widths.any() and not part.schema.is_sparse:
        traces = model.current(traces, None if model is part.model else part.model)
        widths[widths > 0] = traces.shape[1]
    return [
        (
            ledger.id_of(entry),
            facts[i],
            traces[i, : widths[i]],
            ledger.statuses(entry, entry + 1).item(),
        )
        for i, entry in enumerate(entries.tolist())
    ]


def _has(ledger: Ledger, id: Hashable, digest: float) -> bool:
    """Copies of one model have the same events."""
    entry = ledger.find(id)
    return entry >= 0 and ledger.facts(np.array([entry]))[0, Fact.DIGEST] == digest
