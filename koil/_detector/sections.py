"""A detector's state as the sections of a model file, and back."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from koil._detector.cases import CaseIds
from koil._detector.clock import Clock, Span
from koil._detector.drift import DriftMonitor
from koil._detector.engine import Engine
from koil._detector.events import Event, Events
from koil._detector.labelling import Labelling
from koil._detector.pacing import Pacer
from koil._detector.recent import Recent
from koil._detector.recipe import Handling, Recipe
from koil._detector.state import State, Weighing
from koil._detector.stream import Stream
from koil._detector.warm_up import WarmUp
from koil._features import Hints, Schema
from koil._persistence.sections import TooNewError
from koil._rankers.base import Ranker
from koil._rankers.remembering import RememberingRanker
from koil._rankers.scaled import ScaledRanker
from koil.alerts import AlertThreshold

# A class may move; its name here may not.
_RANKERS: dict[str, type[Ranker]] = {
    "remembering": RememberingRanker,
    "scaled": ScaledRanker,
}
_EVENT_COLUMNS = {
    "row": np.int64,
    "time": np.float64,
    "digest": np.uint32,
    "score": np.float64,
    "alert": np.bool_,
}
Convert = Callable[[Any], Any]


def to_sections(state: State, describe: Convert) -> dict[str, Any]:
    """`describe` turns a learner, fitted or not, or its name, into what is kept."""
    engine, stream = state.engine, state.engine.stream
    recipe, handling = engine.recipe, engine.handling
    (kind,) = [k for k, cls in _RANKERS.items() if type(stream.ranker) is cls]
    wait = handling.negative_after
    return {
        "learner": describe(stream.ranker.learner),
        "ranker": {"kind": kind, "state": stream.ranker.get_state()},
        "encoding": {
            "schema": engine.schema.to_dict(),
            "is_open": engine.is_schema_open,
            "names": state.names,
            "labels": state.labelling and state.labelling.get_state(),
            "weighing": asdict(state.weighing),
        },
        "settings": {
            "shaping": state.shaping,
            "recipe": vars(recipe)
            | {"learner": describe(recipe.learner), "hints": asdict(recipe.hints)},
            "handling": vars(handling) | {"negative_after": wait and list(wait)},
        },
        "stream": _describe_stream(stream),
        "warm_up": engine.warm_up and engine.warm_up.get_state(),
        "training": {
            "origin": state.origin,
            "last_run": state.last_run,
            "unfinished": state.unfinished,
        },
    }


def from_sections(sections: Mapping[str, Any], rebuild: Convert) -> State:
    """Undo `to_sections`. They come from a file, and may be damaged."""
    settings, encoding = sections["settings"], sections["encoding"]
    recipe, handling = settings["recipe"], settings["handling"]
    wait = handling["negative_after"]
    made = {"learner": rebuild(recipe["learner"]), "hints": Hints(**recipe["hints"])}
    engine = Engine(
        Recipe(**recipe | made),
        Handling(**handling | {"negative_after": wait and Span(*wait)}),
    )
    engine.use_schema(Schema.from_dict(encoding["schema"]))
    engine.is_schema_open = encoding["is_open"]
    engine.warm_up = sections["warm_up"] and WarmUp.from_state(sections["warm_up"])

    kind = sections["ranker"]["kind"]
    if kind not in _RANKERS:
        raise TooNewError(f"the ranker {kind!r}")
    learner = rebuild(sections["learner"])
    ranker = _RANKERS[kind].from_state(sections["ranker"]["state"], learner)
    engine.stream = engine.handling.make_stream(ranker, engine.schema, None)
    _restore_stream(engine.stream, sections["stream"])
    return State(
        engine,
        settings["shaping"],
        encoding["labels"] and Labelling.from_state(encoding["labels"]),
        Weighing(**encoding["weighing"]),
        encoding["names"],
        **sections["training"],
    )


def _describe_stream(stream: Stream) -> dict[str, Any]:
    events = stream.events
    return {
        "n_rows": stream.n_rows,
        "clock": asdict(stream.clock),
        "threshold": stream.threshold and stream.threshold.to_dict(),
        "backlogs": [backlog.due_by(np.inf) for backlog in stream.backlogs],
        "waiting": _describe_events(list(events.waiting.values())),
        "settled": _describe_events(list(events.settled.values())),
        "held": [list(queue) for queue in events.held],
        "pacer": asdict(events.pacer),
        "counts": dict(events.counts),
        "recent": stream.recent.get_state(),
        "drift": stream.drift and stream.drift.get_state(),
        "cases": stream.cases.prune(),
    }


def _restore_stream(stream: Stream, saved: Mapping[str, Any]) -> None:
    threshold, drift = saved["threshold"], saved["drift"]
    stream.n_rows = int(saved["n_rows"])
    stream.clock = Clock(**saved["clock"])
    stream.threshold = threshold and AlertThreshold.from_dict(threshold)
    for backlog, rows in zip(stream.backlogs, saved["backlogs"], strict=True):
        backlog.advance(-np.inf, rows)
    _restore_events(stream.events, saved)
    stream.recent = Recent.from_state(saved["recent"])
    stream.drift = drift and DriftMonitor.from_state(drift)
    stream.cases = CaseIds(stream.ranker, dict(saved["cases"]))


def _describe_events(events: Sequence[Event]) -> dict[str, Any]:
    traces = [event.trace for event in events if event.trace is not None]
    return {
        name: np.array([getattr(event, name) for event in events], dtype)
        for name, dtype in _EVENT_COLUMNS.items()
    } | {
        "id": [event.id for event in events],
        "y": np.array([-1 if e.y is None else e.y for e in events], np.int8),
        "traces": np.array(traces, np.float64),
        "told": {event.row: event.told for event in events if event.told},
    }


def _restore_events(events: Events, saved: Mapping[str, Any]) -> None:
    for name, store in [("waiting", events.waiting), ("settled", events.settled)]:
        part = saved[name]
        traces = [None] * len(part["id"])
        if store is events.waiting:
            traces = [trace.copy() for trace in part["traces"]]
        columns = [part[name].tolist() for name in _EVENT_COLUMNS]
        for *cells, y in zip(part["id"], *columns, traces, part["y"], strict=True):
            event = store[cells[0]] = Event(*cells)
            event.y, event.is_noted = (None, False) if y < 0 else (int(y > 0), True)
            event.told = part["told"].get(event.row)
    for queue, ids in zip(events.held, saved["held"], strict=True):
        queue.update((id, events.waiting[id]) for id in ids)
    events.pacer, events.counts = Pacer(**saved["pacer"]), Counter(saved["counts"])
