"""A pipeline as the sections of a model file, with its ledger beside it; and back."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np

from koil._core.state import State
from koil._detector.drift import DriftMonitor
from koil._detector.health import Recent
from koil._detector.intake import source_names
from koil._detector.naming import Naming
from koil._detector.pipeline import Pipeline, Weighing
from koil._detector.settings import Settings
from koil._detector.stream import CaseIds, Stream
from koil._detector.verdicts import Mishaps
from koil._detector.warm_up import WarmUp
from koil._events.ledger import Fact
from koil._events.lessons import pack_sparse
from koil._events.store import Store
from koil._labels import Labelling, spellings
from koil._learners import OnlineLearner
from koil._matrices import csr
from koil._model.base import Ranker
from koil._model.remembering import RememberingRanker
from koil._model.scaled import ScaledRanker
from koil._parameters import as_json
from koil._persistence.container import checksum_of
from koil._persistence.disk import FilePath, write_atomically
from koil._persistence.sections import (
    TooNewError,
    encode_unsealed,
    read_sections,
)
from koil._records import Classes, Schema
from koil.alerts import AlertThreshold

# A class may move; its name here may not.
_RANKERS: dict[str, type[Ranker]] = {
    "remembering": RememberingRanker,
    "scaled": ScaledRanker,
}
_SECTIONS = {
    *("parameters", "metadata", "learner", "ranker", "encoding", "stream"),
    *("ledger", "warm_up", "bookmarks"),
}


class Snapshot:
    """A pipeline as it is now. Taking it is quick, and any thread may then `write` it.

    Write one, or give it up, before taking the next.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        path: FilePath,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        self._path, ledger = Path(path), pipeline.ledger
        sections = to_sections(pipeline) | {"metadata": as_json(metadata or {})}
        self._ledger = None
        if ledger.is_missing:
            sections["ledger"]["place"] = ledger.store.place
        elif self._path.exists() and not self._path.is_file():  # a pipe has no "beside"
            sections["ledger"]["blocks"] = _export_blocks(pipeline)
        else:
            self._ledger = ledger.store.begin_save(self._path, ledger.flush())
            sections["ledger"]["place"] = self._ledger.place
        self._chunks = encode_unsealed(sections)
        self._target = path

    @cached_property
    def checksum(self) -> bytes:
        return checksum_of(self._chunks)

    def write(self) -> None:
        if self._ledger is None:
            self._write_model()
        else:
            self._ledger.write(self._write_model)

    def _write_model(self) -> None:
        write_atomically(self._target, [*self._chunks, self.checksum])


def load_pipeline(
    path: FilePath, max_memory: int | None = None
) -> tuple[Pipeline, State]:
    """Any model that koil has saved, and its metadata."""
    return read_sections(
        path, lambda sections: from_file(sections, path), max_memory=max_memory
    )


def is_detector(sections: State) -> bool:
    return "stream" in sections


def from_file(sections: State, path: FilePath) -> tuple[Pipeline, State]:
    metadata = as_json(sections["metadata"])
    if not is_detector(sections):
        return _around(OnlineLearner.rebuild(sections["learner"])), metadata
    if unknown := sections.keys() - _SECTIONS:
        raise TooNewError(f"the section {min(unknown)!r}")
    return from_sections(sections, Path(path)), metadata


def to_own_sections(pipeline: Pipeline) -> State:
    """Sections that need no file, for a pickle or a copy."""
    sections = to_sections(pipeline)
    if not pipeline.ledger.is_missing:
        sections["ledger"]["blocks"] = _export_blocks(pipeline)
    return sections


def to_sections(pipeline: Pipeline) -> State:
    """They share objects with the pipeline, so copy them before it goes on."""
    model = pipeline.model
    (kind,) = [name for name, cls in _RANKERS.items() if type(model) is cls]
    told = pipeline.intake.told
    return {
        "parameters": pipeline.settings.get_state(),
        "learner": model.learner.describe(),
        "ranker": {"kind": kind, "state": model.get_state()},
        "encoding": {
            "schema": pipeline.schema.to_dict(),
            "names": pipeline.names,
            "labels": pipeline.labelling and pipeline.labelling.get_state(),
            "weighing": asdict(pipeline.weighing),
            "scales_columns": pipeline.intake.scales_columns,
            "is_bare_learner": pipeline.is_bare_learner,
        },
        "stream": {
            "seed": pipeline.seed,
            "n_named": pipeline.n_named,
            "mishaps": dict(pipeline.mishaps),
            **_describe_stream(pipeline.stream),
            "told": np.array([[row, *told[row]] for row in told]).reshape(-1, 3),
        },
        "ledger": {
            "state": pipeline.ledger.get_state(),
            "timetable": pipeline.stream.timetable.get_state(),
        },
        "warm_up": pipeline.warm_up and pipeline.warm_up.get_state(),
        "bookmarks": pipeline.bookmarks,
    }


def from_sections(sections: State, path: Path | None = None) -> Pipeline:
    """Undo `to_sections`. They may come from a file, and be damaged."""
    encoding, stream = sections["encoding"], sections["stream"]
    pipeline = Pipeline(
        Settings.from_state(sections["parameters"]), int(stream["seed"])
    )
    pipeline.intake.warm_up = sections["warm_up"] and WarmUp.from_state(
        sections["warm_up"]
    )
    pipeline.intake.naming = Naming(encoding["names"])
    pipeline.use_schema(schema := Schema.from_dict(encoding["schema"]))
    labels = encoding["labels"]
    pipeline.labelling = labels and Labelling.from_state(labels)
    pipeline.weighing = Weighing(**encoding["weighing"])
    pipeline.intake.scales_columns = bool(encoding["scales_columns"])
    pipeline.is_bare_learner = bool(encoding["is_bare_learner"])
    pipeline.bookmarks = dict(sections["bookmarks"])

    kind, state = sections["ranker"]["kind"], sections["ranker"]["state"]
    if kind not in _RANKERS:
        raise TooNewError(f"the ranker {kind!r}")
    if kind == "scaled":
        state = {"names": source_names(schema)} | state
    learner = OnlineLearner.rebuild(sections["learner"])
    pipeline.intake.begin(_RANKERS[kind].from_state(state, learner))
    _restore_stream(pipeline.stream, stream)
    pipeline.n_named = int(stream["n_named"])
    pipeline.mishaps = Mishaps(stream["mishaps"])
    told = stream["told"].tolist()
    pipeline.intake.told = {
        int(row): (score, bool(alert)) for row, score, alert in told
    }
    _restore_ledger(pipeline, sections["ledger"], path)
    return pipeline


def _describe_stream(stream: Stream) -> State:
    return {
        "n_rows": stream.n_rows,
        "n_learned": stream.n_learned,
        "clock": stream.clock.get_state(),
        "threshold": stream.threshold and stream.threshold.to_dict(),
        "backlogs": [backlog.get_state() for backlog in stream.backlogs],
        "recent": stream.recent.get_state(),
        "drift": stream.drift and stream.drift.get_state(),
        "cases": stream.cases.prune(),
    }


def _restore_stream(stream: Stream, saved: State) -> None:
    """A part that is None starts afresh."""
    stream.n_rows, stream.n_learned = int(saved["n_rows"]), int(saved["n_learned"])
    if saved["clock"]:
        stream.clock.set_state(saved["clock"])
    if saved["threshold"]:
        stream.threshold = AlertThreshold.from_dict(saved["threshold"])
        stream.configure(stream.settings)
    for backlog, rows in zip(stream.backlogs, saved["backlogs"], strict=True):
        backlog.set_state(rows)
        backlog.edit(lambda block: block.with_traces(stream.model.current))
    if saved["recent"]:
        stream.recent = Recent.from_state(saved["recent"])
    stream.drift = saved["drift"] and DriftMonitor.from_state(saved["drift"])
    stream.cases = CaseIds(stream.model, stream.ledger, dict(saved["cases"]))


def _restore_ledger(pipeline: Pipeline, saved: State, path: Path | None) -> None:
    ledger, timetable = pipeline.ledger, pipeline.stream.timetable
    if "events" in saved:  # an older format's, which were in the model's own file
        timetable.restart(ledger, pipeline.stream.n_rows, pipeline.stream.clock.now)
        ids, facts, traces, statuses = saved["events"]
        if pipeline.schema.is_sparse:
            traces = [pack_sparse(csr(x[None]))[0] if len(x) else x for x in traces]
        if facts.shape != (len(ids), Fact.N_FACTS) or len(traces) != len(ids):
            raise ValueError("The waiting events are not all there.")
        facts[:, Fact.ROW_WIDTH] = pipeline.schema.n_features
        timetable.adopt(ids, facts, traces, statuses)
        timetable.count_taught(*saved["taught"])
        return
    is_there = "blocks" in saved
    if is_there:
        _import_blocks(ledger.store, **saved["blocks"])
    elif path is not None and saved["place"]:
        is_there = ledger.store.attach(path, saved["place"])
    ledger.set_state(saved["state"], not is_there)
    timetable.set_state(saved["timetable"])


def _export_blocks(pipeline: Pipeline) -> State:
    blocks = pipeline.ledger.store.export(pipeline.ledger.flush())
    data = [np.frombuffer(block, np.uint8) for block in blocks.values()]
    return {"keys": list(blocks), "data": data}


def _import_blocks(store: Store, keys: list[int], data: list[np.ndarray]) -> None:
    for key, block in zip(keys, data, strict=True):
        store.put(key, block.tobytes())


def _around(learner: OnlineLearner) -> Pipeline:
    """A pipeline for the numeric columns of a learner that was fitted by itself."""
    width, labels = learner.n_features, learner.classes.tolist()
    names, learner.feature_names = learner.feature_names, None
    classes = Classes(spellings(labels[1:]), spellings(labels[:1]))
    if names or not learner.sparse:
        columns = names or [f"x{j}" for j in range(width)]
        schema = Schema.of_numbers(columns).with_label(None, classes)
    else:
        schema = Schema.sparse(width, classes=classes)
    pipeline = Pipeline(Settings(learner.spec), seed=0)
    pipeline.intake.warm_up = None
    pipeline.intake.naming = Naming(names)
    pipeline.is_bare_learner = True
    pipeline.labelling = Labelling(classes, [labels[:1], labels[1:]])
    pipeline.use_schema(schema)
    state = {"names": source_names(schema), "fixed_scaling": None}
    stream = pipeline.intake.begin(ScaledRanker.from_state(state, learner))
    stream.n_rows = stream.n_learned = learner.n_rows
    stream.timetable.restart(stream.ledger, learner.n_rows, 0.0)
    return pipeline
