"""One test-then-train pass over a file, which can be stopped, saved and resumed."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from itertools import chain

import numpy as np

from koil._core.control import late_average
from koil._core.state import State
from koil._detector.pipeline import Pipeline
from koil._detector.saving import Snapshot
from koil._detector.verdicts import Verdicts
from koil._events.spans import Wait, to_span
from koil._labels import ids_of
from koil._metrics import Evaluator, Ranking, rank
from koil._model.base import HELPER
from koil._persistence.disk import FilePath, exclusive
from koil._records import InputWarning, Table, listed
from koil._runs.files import Checkpoints, FileOptions
from koil._runs.history import Bookmark, History, hold, sides_of
from koil.io import Chunk, Sources

Results = State

_RECALL_RATE = 0.01
# A model's first call should bring the rows that its columns are judged by.
_FIRST_ROWS, _FIRST_CELLS = 10_000, 4_000_000
# A pipe cannot be read again, so a stop waits this long for the rows on their way.
_SECONDS_TO_DRAIN = 1.0


def learn_file(
    pipeline: Pipeline,
    source: Sources,
    *,
    delay: Wait = 0,
    shuffle: bool = False,
    keep_order: bool = False,
    skip: int | None = None,
    checkpoint: FilePath | None = None,
    metadata: State | None = None,
    **options: object,
) -> Results:
    """Do what `Detector.learn_file` documents."""
    seed = pipeline.settings.random_state
    training = Training(
        pipeline,
        source,
        FileOptions.of(**options),
        delay=delay,
        shuffle_seed=(pipeline.seed if seed is not None else 0) if shuffle else None,
        keep_order=keep_order,
        skip=skip,
    )

    def save() -> None:
        if checkpoint is not None:
            Snapshot(pipeline, checkpoint, metadata).write()

    with ExitStack() as stack:
        if checkpoint is not None:
            stack.enter_context(exclusive(checkpoint))
        for _ in training.run(None if checkpoint is None else save):
            pass
        results = training.finish()
        save()
    if not training.n_rows:
        warnings.warn(
            f"There is nothing new: {training.describe_passed()}.", InputWarning, 3
        )
    return results


class Training:
    """Scores, measures and learns each row of a file that the pipeline has not learned.

    `skip` is the labelled rows to pass over, in place of those that were learned.
    Unless it `keeps_events`, rows with IDs are not kept open to later labels.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        source: Sources,
        options: FileOptions,
        *,
        delay: Wait = 0,
        shuffle_seed: int | None = None,
        keep_order: bool = False,
        skip: int | None = None,
        tally: "Tally | None" = None,
        keeps_events: bool = True,
    ) -> None:
        if pipeline.is_bare_learner:
            raise ValueError(
                "This model is a bare learner saved from Python, so it does not say "
                "how to read labels from a file. It can score, but must go on learning "
                "in Python."
            )
        self._pipeline, self._source, self._options = pipeline, source, options
        self._delay, self._span = delay, to_span("delay", delay)
        self._shuffle_seed, self._keep_order = shuffle_seed, keep_order
        self._keeps_events, self._is_skip_given = keeps_events, skip is not None
        self.tally = tally or Tally()
        self.bookmark = Bookmark(pipeline.bookmarks, source, shuffle_seed, skip)
        if self.bookmark.was_sorted is not None:
            self._keep_order = not self.bookmark.was_sorted

    @property
    def n_rows(self) -> int:
        """The rows learned in this pass."""
        return self.tally.model.n_rows

    def run(
        self,
        save: Callable[[], None] | None = None,
        seconds: float = 5.0,
        should_stop: Callable[[], bool] = bool,
    ) -> Iterator[tuple[int, float | None]]:
        """Learn the file, with a checkpoint every so many seconds.

        Yields the rows of each batch, and the share of the file that is done.
        """
        bookmark = self.bookmark
        self._history = history = History(
            self._pipeline,
            bookmark.source or self._source,
            self._options,
            shuffle_seed=self._shuffle_seed,
            keep_order=self._keep_order,
            should_stop=should_stop,
        )

        def save_with_bookmark() -> None:
            assert save is not None
            self._write_bookmark(is_finished=False)
            save()

        with ExitStack() as stack:
            stack.enter_context(history)
            if bookmark.source is None:
                return
            stack.callback(self._write_bookmark, is_finished=False)
            checkpoints = Checkpoints(save and save_with_bookmark, seconds)
            stack.enter_context(checkpoints)

            lending = copy_context()
            if self._options.n_threads > 2:
                helper = stack.enter_context(ThreadPoolExecutor(1, "koil-helper"))
                lending.run(HELPER.set, helper)

            def learn(chunk: Chunk) -> None:
                with checkpoints.step():
                    lending.run(self._learn, chunk)

            deadline = math.inf
            for chunk in self._new_chunks():
                if should_stop() and history.reader.can_reread:
                    break
                for _ in history.reader.apply(learn, chunk):
                    pass
                yield len(chunk), history.progress
                if should_stop():
                    deadline = min(deadline, time.monotonic() + _SECONDS_TO_DRAIN)
                    if time.monotonic() > deadline:
                        break

    def _new_chunks(self) -> Iterator[Chunk]:
        reader, warm_up = self._history.reader, self._pipeline.warm_up
        chunks = self.bookmark.new_rows(iter(self._history), reader.name)
        if warm_up is None:
            return chunks
        held, _ = hold(
            chunks, _FIRST_CELLS, _FIRST_ROWS if reader.can_reread else warm_up.room
        )
        return chain([Chunk.concat(held)] if held else [], chunks)

    def _learn(self, chunk: Chunk) -> None:
        pipeline, reader = self._pipeline, self._history.reader
        labelling, rows = self._history.labelling, chunk.rows
        ids = weights = None
        if isinstance(rows, Table):
            if chunk.ids is not None and self._keeps_events:
                ids = ids_of(chunk.ids, rows, reader.picked["id_column"])
            if chunk.weights is not None:
                weights = reader.read_weights(chunk)
            if not pipeline.is_started:
                rows = pipeline.table(rows)
        elif not pipeline.is_started and reader.sparse_schema is not None:
            pipeline.start_from(reader.sparse_schema, labelling)
        labelling.arrange()  # The file may have brought the negative label only now.
        verdicts = pipeline.teach_sides(
            rows, sides_of(chunk), labelling, weights, ids, self._span, causal=False
        )
        schema = pipeline.schema
        if schema.classes != labelling.classes or (reader.label and not schema.label):
            label = schema.label or reader.label
            pipeline.use_schema(schema.with_label(label, labelling.classes))
        self.tally.add(verdicts)
        self.bookmark.advance(chunk)

    def _write_bookmark(self, *, is_finished: bool) -> None:
        is_sorted = self._history.sorted_by is not None
        self.bookmark.write(is_sorted=is_sorted, is_finished=is_finished)

    def describe_passed(self) -> str | None:
        """Say what was passed over for having been learned before, if anything."""
        n_files, n_rows = self.bookmark.n_files, self.bookmark.n_rows
        parts = [f"{n_files:,} file{'s' * (n_files > 1)}"] if n_files else []
        parts += [f"{n_rows:,} rows"] if n_rows and not self._is_skip_given else []
        if not parts:
            return None
        return f"passed over {' and '.join(parts)} that the model has already learned"

    def finish(self) -> Results:
        """Learn the labels that still wait, and measure the pass."""
        pipeline, history, reader = self._pipeline, self._history, self._history.reader
        if pipeline.labelling is None or not pipeline.is_started:
            raise ValueError(f"{reader.name} has no labelled rows to learn.")
        classes = pipeline.labelling.classes
        results = {
            "file": reader.name,
            "learner": pipeline.model.learner.kind,
            "label": pipeline.schema.label,
            "positive": classes.positive,
            "negative": classes.negative,
            **self.tally.results(
                recall_rate=pipeline.settings.false_positive_rate or _RECALL_RATE,
                has_alerts=pipeline.threshold is not None,
            ),
            "delay": str(self._delay) if self._span.is_time else int(self._span.length),
            "instant_labels": not self._span.length,
            "sorted_by": history.sorted_by,
            "unlabelled_rows": history.n_unlabelled,
            "skipped_rows": reader.n_skipped,
        }
        is_named = self._options.positive is not None
        if is_named and self.n_rows and not results["positives"]:
            reader.report.warn(
                f"no row has the positive label {listed(classes.positives)}."
            )
        if self._span.length:
            pipeline.finish()
        if self.n_rows:
            pipeline.bookmarks["last_run"] = results
        self._write_bookmark(is_finished=True)
        return results


class Tally:
    """Collects a pass's scores and alerts, and those of the control.

    Attributes
    ----------
    model, control : Evaluator
        The control is the average of past labels, which it gets as late as the model.
    """

    def __init__(
        self,
        *,
        window: int = 10_000,
        exact_up_to: int | None = 1_000_000,
        over_time: bool = False,
    ) -> None:
        # An evaluator's own window is measured hundreds of times, for plots alone.
        sliding = window if over_time else None
        self.model = Evaluator(window=sliding, exact_up_to=exact_up_to)
        self.control = Evaluator(window=sliding, exact_up_to=exact_up_to)
        self._window = window
        self._recent_y, self._recent_scores = np.empty(0, bool), np.empty(0)
        self._label_average = 0.0
        self._n_alerts = self._n_true_alerts = 0

    def add(self, verdicts: Verdicts) -> None:
        is_positive = verdicts.y.view(bool)
        averages = late_average(
            verdicts.learned.view(bool),
            verdicts.n_scored,
            len(verdicts),
            self._label_average,
        )
        self._label_average = averages[-1]
        self.model.update(is_positive, verdicts.scores)
        self.control.update(is_positive, averages[:-1])
        last = slice(-self._window, None)
        self._recent_y = np.append(self._recent_y, is_positive)[last]
        self._recent_scores = np.append(self._recent_scores, verdicts.scores)[last]
        self._n_alerts += int(np.count_nonzero(verdicts.alerts))
        self._n_true_alerts += int(np.count_nonzero(verdicts.alerts & is_positive))

    def results(self, *, recall_rate: float, has_alerts: bool) -> Results:
        overall = self.model.overall()
        return {
            **_metrics(overall, recall_rate),
            "auc_error": overall.auc_error,
            "recall_false_positive_rate": recall_rate,
            "control_auc": _auc(self.control.overall()),
            "recent": _metrics(rank(self._recent_y, self._recent_scores), recall_rate),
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
