"""Raw rows into a stream: their encoding, and a young model's renewals."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from koil._detector.clock import Span
from koil._detector.events import Event, Outcome
from koil._detector.recipe import Handling, Recipe, is_sparse
from koil._detector.replay import Labels, Replay
from koil._detector.stream import Stream, find_time_cell
from koil._detector.warm_up import WarmUp
from koil._features import (
    Encoder,
    InputError,
    InputWarning,
    Schema,
    Table,
    as_record,
    as_table,
    infer_schema,
    warn_of_leaks,
)
from koil._matrices import stack
from koil._rankers.base import Floats, Rows

# With fewer rows behind it, a schema is likelier to be wrong than a value that jars.
_ROWS_TO_TRUST = 16
_ROWS_CHECKED_FOR_LEAKS = 10_000


class Engine:
    """A schema and a stream. Rows come as a `Table`, or as the schema encodes them.

    A bad row raises before anything changes. It is not safe for threads.
    """

    stream: Stream  # from the first row on
    schema: Schema

    def __init__(self, recipe: Recipe, handling: Handling) -> None:
        self.recipe, self.handling = recipe, handling
        self.warm_up: WarmUp | None = WarmUp()
        self.is_schema_open = True

    def fix_schema(self, schema: Schema) -> None:
        """Read by this schema for good. Any earlier one must have the same features."""
        if self.warm_up is not None and self.warm_up.records:
            X = self.encode(as_table(self.warm_up.records), learning=False)
            self.warm_up.records, self.warm_up.blocks = [], [X]
        self.is_schema_open = False
        self.use_schema(schema)

    def use_schema(self, schema: Schema) -> None:
        self.schema = schema
        self._encoder = None if is_sparse(schema) else Encoder(schema)

    def encode(self, rows: Table | Rows, *, learning: bool) -> Rows:
        if not isinstance(rows, Table):
            return rows
        assert self._encoder is not None
        return self._encoder.encode(rows, learning=learning)

    def encode_one(self, record: Any, *, learning: bool) -> Floats:
        if self._encoder is None:
            return _indexed_row(record, self.schema.n_features)
        return self._encoder.encode_one(record, learning=learning)

    def replay(
        self, rows: Table | Rows, labels: Labels, *, causal: bool, strict: bool = False
    ) -> Replay:
        """Score rows and learn them.

        If `causal`, no score depends on a later row, even on its features. If
        `strict`, the rows show every column there is, so hints can be checked.
        """
        warm_up = self.warm_up
        if warm_up is None:
            self.check_clock(self.schema, "delay", labels.delay)
            return self.stream.replay(self.encode(rows, learning=True), labels)

        is_small = 4 * len(labels) < warm_up.n_rows and len(labels) < warm_up.room
        if is_small and len(labels) <= warm_up.until_renewal():
            self.check_clock(self.schema, "delay", labels.delay)
            return self._replay_young(rows, self.encode(rows, learning=True), labels)
        schema = self._schema_with(rows[: warm_up.room], strict=strict)
        self.check_clock(schema, "delay", labels.delay)
        X = self._encode_by(schema, rows)
        if self.is_schema_open and not warm_up.n_rows:
            head = slice(_ROWS_CHECKED_FOR_LEAKS)
            warn_of_leaks(schema, X[head], labels.y[head].view(np.int8))
        if causal:
            return self._replay_by_milestones(rows, labels, schema, X)
        self._renew(schema, X[: warm_up.room])
        return self._replay_young(rows, X, labels)

    def finish_replay(self) -> None:
        self.stream.finish_replay()
        self._log(("finish",))

    def learn_one(self, record: Any, y: int, weight: float) -> None:
        if self.warm_up is None:
            self.stream.learn_one(self.encode_one(record, learning=True), y, weight)
            return
        rows, x = self._admit(record)
        self.stream.learn_one(x, y, weight)
        labels = Labels(np.array([y], np.uint8), np.array([weight]))
        self._log(("replay", labels), rows, x[None])

    def observe(self, record: Any, id: Hashable) -> Event:
        if self.warm_up is None:
            return self.stream.observe(self.encode_one(record, learning=True), id)
        rows, x = self._admit(record)
        event = self.stream.observe(x, id)
        self._log(("observe", id), rows, x[None])
        return event

    def label(self, id: Hashable, y: int) -> Outcome:
        if self.warm_up is None:
            return self.stream.label(id, y)
        return self.label_many([id], [y])[0]

    def label_many(self, ids: Sequence[Hashable], y: Sequence[int]) -> list[Outcome]:
        outcomes = self.stream.label_many(ids, y)
        if any(outcome.is_taken for outcome in outcomes):
            self._log(("label", list(ids), list(y)))
        return outcomes

    def preview(self, rows: Table | Rows) -> Rows:
        """Encode rows as they would be if they came now, so that bad ones raise."""
        if self.warm_up is None or self.warm_up.n_sampled >= _ROWS_TO_TRUST:
            return self.encode(rows, learning=False)
        return self._encode_by(self._schema_with(rows[: self.warm_up.room]), rows)

    def check_clock(self, schema: Schema, name: str, span: Span | None) -> None:
        if span is not None and span.is_time and find_time_cell(schema.fields) is None:
            raise ValueError(
                f"`{name}=` is a duration, but no column is known to hold each row's "
                "time. Name one with `time=`, or give a number of rows."
            )

    def _replay_by_milestones(
        self, rows: Table | Rows, labels: Labels, schema: Schema, X: Rows
    ) -> Replay:
        """Renew the model at the rows where `observe` would."""
        replays, start = [], 0
        while (warm_up := self.warm_up) is not None and start < len(labels):
            if n_rows := warm_up.until_renewal():
                part = slice(start, start + n_rows)
            else:
                part = slice(start, start + 1)
                self._renew_with(rows[part])
            try:
                encoded = self.encode(rows[part], learning=True)
            except InputError:
                self._renew(schema, X[part])
                encoded = X[part]
            replays.append(self._replay_young(rows[part], encoded, labels[part]))
            start = part.stop
        if start < len(labels):
            replays.append(self.stream.replay(X[start:], labels[start:]))
        return Replay.join(replays)

    def _replay_young(self, rows: Table | Rows, X: Rows, labels: Labels) -> Replay:
        replay = self.stream.replay(X, labels)
        self._log(("replay", labels), rows, X)
        return replay

    def _admit(self, record: Any) -> tuple[Table | Rows, Floats]:
        """Renew the model if it is due, and encode the record."""
        assert self.warm_up is not None
        if not self.is_schema_open:
            x = self.encode_one(record, learning=True)
            rows = sparse.csr_matrix(x) if is_sparse(self.schema) else x[None]
            if not self.warm_up.until_renewal():
                self._renew_with(rows)
            return rows, x
        rows = as_table([as_record(record)])
        if self.warm_up.n_sampled >= _ROWS_TO_TRUST:
            self.encode_one(record, learning=False)  # a bad record must not renew it
        if not self.warm_up.until_renewal():
            self._renew_with(rows)
        try:
            return rows, self.encode_one(record, learning=True)
        except InputError:
            self._renew_with(rows)
            return rows, self.encode_one(record, learning=True)

    def _log(self, step: tuple[Any, ...], rows: Any = None, X: Rows = None) -> None:
        if (warm_up := self.warm_up) is None:
            return
        n_rows = 0 if X is None else X.shape[0]
        if n_rows >= warm_up.room:
            self.warm_up, self.is_schema_open = None, False
            return
        warm_up.steps.append(step)
        warm_up.n_rows += n_rows
        if n_rows and self.is_schema_open:
            warm_up.records += rows.to_records()
        elif n_rows:
            warm_up.blocks.append((X if isinstance(rows, Table) else rows).copy())
            if n_rows > 1 and warm_up.is_too_large:
                self.warm_up = None

    def _schema_with(self, rows: Table | Rows, *, strict: bool = False) -> Schema:
        """The schema for the rows so far and these."""
        if not self.is_schema_open:
            return self.schema
        assert self.warm_up is not None
        is_last = len(rows) >= self.warm_up.room
        if self.warm_up.records:
            rows = as_table(self.warm_up.records + rows.to_records())
        if strict or is_last:
            try:
                return infer_schema(rows, self.recipe.hints)
            except InputError as error:
                if strict:
                    raise
                warnings.warn(str(error), InputWarning, stacklevel=5)
        return infer_schema(rows, self.recipe.hints, provisional=True)

    def _encode_by(self, schema: Schema, rows: Table | Rows) -> Rows:
        if self.is_schema_open:
            return Encoder(schema).encode(rows, learning=True)
        return self.encode(rows, learning=True)

    def _renew_with(self, rows: Table | Rows) -> None:
        schema = self._schema_with(rows)
        self._renew(schema, self._encode_by(schema, rows))

    def _renew(self, schema: Schema, coming: Rows) -> None:
        """Make the model afresh, from the rows so far and those that are `coming`."""
        warm_up = self.warm_up
        assert warm_up is not None
        self.check_clock(schema, "negative_after", self.handling.negative_after)
        earlier = warm_up.blocks
        if warm_up.records:
            earlier = [_encode_old_records(schema, warm_up.records)]
        sample = stack([*earlier, coming])
        ranker = self.recipe.make_ranker(schema, sample)
        stream = self.handling.make_stream(ranker, schema, sample)
        warm_up.repeat(stream, sample)
        if warm_up.n_rows:
            stream.events.inherit(self.stream.events)
        self.stream, warm_up.n_sampled = stream, sample.shape[0]
        if self.is_schema_open:
            self.use_schema(schema)


def _encode_old_records(schema: Schema, records: list[dict[str, Any]]) -> Rows:
    """They were accepted once, so a value that no longer fits cannot be refused."""
    encoder = Encoder(schema)
    while True:
        try:
            return encoder.encode(as_table(records), learning=False)
        except InputError as error:
            if error.row is None or records[error.row].pop(error.field or "", 0) == 0:
                raise
            warnings.warn(f"{error} It counts as missing.", InputWarning, stacklevel=6)


def _indexed_row(record: Any, width: int) -> Floats:
    """One row for a model that reads LIBSVM: all its values, or a dict by place."""
    if sparse.issparse(record):
        record = record.toarray().ravel()
    if hasattr(record, "items"):
        x = np.zeros(width)
        for place, value in record.items():
            try:
                x[range(width).index(int(place))] = value
            except (TypeError, ValueError):
                error = InputError(
                    f"The field {place!r} is {value!r}, but this model takes numbers "
                    f"by their places, from 0 to {width - 1}."
                )
                error.field = str(place)
                raise error from None
        return x
    x = np.array(record, dtype=np.float64)
    if x.shape != (width,):
        raise InputError(f"Expected a row of {width} numbers, got shape {x.shape}.")
    return x
