"""One test-then-train pass over a file, which can be stopped, saved and resumed."""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from typing import Any

import numpy as np

from koil import io
from koil._detector import batches
from koil._detector.checkpoints import Checkpoints
from koil._detector.clock import Wait, to_span
from koil._detector.file_scores import naming_gaps
from koil._detector.files import READER_OPTIONS
from koil._detector.fingerprint import fingerprint
from koil._detector.labelling import Labelling
from koil._detector.owner import StateOwner
from koil._detector.recipe import is_sparse
from koil._detector.replay import Labels
from koil._detector.results import Results, Tally
from koil._detector.verdicts import warn_of_losses
from koil._detector.warm_up import SAMPLE_ROWS
from koil._waiting import Columns
from koil.io._source import ending_when

# A pipe cannot be read again, so a stop waits this long for the rows on their way.
_SECONDS_TO_DRAIN = 1.0


class FilePass:
    """Reads a file, and scores, alerts on, measures and learns each of its rows.

    `options` go to `koil.io.read`. With `scale=False` a new detector gets no memory
    and no scaling: its learner sees the file's numbers and one-hot categories.

    Attributes
    ----------
    skip : int
        The labelled rows to pass over: those that a checkpoint has of this same file.
    """

    def __init__(
        self,
        detector: StateOwner,
        source: Any,
        options: Mapping[str, Any],
        *,
        delay: Wait = 0,
        shuffle_seed: int | None = None,
        scale: bool = True,
        window: int = 10_000,
        exact_up_to: int | None = 1_000_000,
        is_command: bool = False,
    ) -> None:
        self._detector, self._source, self._options = detector, source, dict(options)
        self._delay, self._span = delay, to_span("delay", delay)
        self._shuffle_seed = shuffle_seed
        self._state = state = detector._to_learn()
        if state.origin == "learner":
            raise ValueError(
                "This model is a bare learner saved from Python, so it does not say "
                "how to read labels from a file. It can score, but must go on learning "
                "in Python."
            )
        if is_command:
            state.origin = "command"
        if not state.is_started:
            state.engine.recipe.scale = scale
        self.tally = Tally(window=window, exact_up_to=exact_up_to)
        self.fingerprint = fingerprint(source, shuffle_seed)
        self.skip = 0
        if self.fingerprint and state.stopped_in(self.fingerprint):
            self.skip = state.n_rows_before_stop

    @property
    def n_rows(self) -> int:
        """The rows taken in this pass."""
        return self.tally.model.n_rows

    def run(
        self,
        *,
        save: Callable[[], None] | None = None,
        seconds: float = 5.0,
        should_stop: Callable[[], bool] = bool,
        on_progress: Callable[[int, float | None], None] | None = None,
    ) -> bool:
        """Learn the file, with a checkpoint every so often; say if it was finished."""
        with ExitStack() as stack:
            stack.enter_context(ending_when(should_stop))
            self.reader = stack.enter_context(self._open())
            stack.callback(self._refresh_encoder)
            step: Callable[[], Any] = nullcontext
            if save is not None:
                step = stack.enter_context(Checkpoints(save, seconds)).step
            deadline = math.inf
            for batch in self._batches():
                with step(), self._detector._lock:
                    self.learn(batch)
                if on_progress is not None:
                    is_known = self._shuffle_seed is None
                    on_progress(
                        len(batch["y"]), self.reader.progress if is_known else None
                    )
                if should_stop():
                    deadline = min(deadline, time.monotonic() + _SECONDS_TO_DRAIN)
                    if self.fingerprint or time.monotonic() > deadline:
                        break
        return not should_stop()

    def learn(self, batch: Columns) -> None:
        state, engine = self._state, self._state.engine
        y = batch["y"].astype(np.uint8)
        weighing, weights = state.weighing.after(batch.get("weight"), len(y))
        labels = Labels(y, weights, batch.get("id"), self._span)
        with naming_gaps(self.reader, batch["X"], batch["line"]):
            replay = engine.replay(batch["X"], labels, causal=False)
        self.tally.add(y, replay)
        state.weighing = weighing
        state.unfinished = {"file": self.fingerprint, "rows": self.skip + self.n_rows}
        self._take_labels()
        self._detector._keep(state)
        warn_of_losses(engine.stream, by_time=self._span.is_time)

    def finish(self) -> Results:
        """Learn the labels that still wait, and measure the pass."""
        state, schema = self._state, self.reader.schema
        if not state.is_started:
            raise ValueError(f"{self.reader.name} has no labelled rows to learn.")
        stream = state.engine.stream
        if self.tally.is_sorted_by_class:
            warnings.warn(
                f"{self.reader.name} is sorted by class. An online learner does badly "
                "on that, and these figures say little. Put the rows in order of time, "
                "or pass `shuffle=True`.",
                stacklevel=1,
            )
        results = {
            "file": self.reader.name,
            "learner": type(stream.ranker.learner).__name__,
            "label": schema.label,
            "positive": schema.positive,
            "negative": schema.negative,
            **self.tally.results(
                recall_rate=state.engine.handling.false_positive_rate,
                has_alerts=stream.threshold is not None,
            ),
            "delay": str(self._delay) if self._span.is_time else int(self._span.length),
            "unlabelled_rows": self.reader.n_unlabelled,
            "skipped_rows": self.reader.n_skipped,
        }
        with self._detector._lock:
            if self._span.length:
                state.engine.finish_replay()
            state.last_run = results if self.n_rows else state.last_run
            state.unfinished = None
        return results

    def _open(self) -> io.Reader:
        state, engine = self._state, self._state.engine
        if state.is_started:
            schema = state.labelled_schema
            reader = io.read(self._source, schema=schema, **self._options)
        else:
            given = {new: state.shaping[old] for old, new in READER_OPTIONS.items()}
            given["time"] = next(iter(given["time"]), None)
            options = {name: value for name, value in given.items() if value}
            options["hashed"] = engine.recipe.scale
            reader = io.read(self._source, **options | self._options)
            state.names = None if is_sparse(reader.schema) else []
        with self._detector._lock:
            engine.fix_schema(reader.schema)
        return reader

    def _batches(self) -> batches.Batches:
        rows: batches.Batches = map(batches.as_columns, self.reader)
        if self._shuffle_seed is not None:
            rows = batches.shuffle(rows, self._shuffle_seed)
        warm_up = self._state.engine.warm_up
        n_wanted = 0 if warm_up is None else SAMPLE_ROWS - warm_up.n_rows
        return batches.gather_first(batches.skip(rows, self.skip), n_wanted)

    def _take_labels(self) -> None:
        """The reader may have met the negative label only now."""
        state, classes = self._state, self.reader.schema._classes
        assert classes is not None
        if state.labelling is None or state.labelling.classes is not classes:
            state.labelling = Labelling(classes)
        state.labelling.arrange()

    def _refresh_encoder(self) -> None:
        """The reader has added styles and categories to the schema."""
        with self._detector._lock:
            self._state.engine.use_schema(self.reader.schema)
