"""Raw rows into a stream: their encoding, and a model that keeps fit for them.

The kinds of the columns, their ranks and their scales are all read off the first
2,000 rows, yet the very first row needs a score. So during this *warm-up* the stream is
made afresh a few times, and taken again through all that has happened. The last of
those models depends on the rows alone, and not on how they came. After that the schema
only grows, and the model with it.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from koil._core.state import State
from koil._detector.drift import DriftMonitor
from koil._detector.naming import Naming, n_rows_in
from koil._detector.settings import Settings
from koil._detector.stream import ALERT, ROWS_AT_ONCE, Step, Stream, n_rows_of
from koil._detector.verdicts import Verdicts
from koil._detector.warm_up import WarmUp
from koil._events.ledger import Fact
from koil._events.lessons import Floats, Sides
from koil._events.spans import Span
from koil._matrices import Matrix, is_sparse, stack
from koil._model.base import Ranker
from koil._model.remembering import RememberingRanker
from koil._model.scaled import ScaledRanker
from koil._records import (
    Encoder,
    Growth,
    InputError,
    InputWarning,
    Schema,
    Table,
    as_table,
    check_columns,
    infer_schema,
    warn_of_leaks,
)

Rows = Table | Matrix  # a matrix only for LIBSVM and the like, and then CSR
Parts = Iterator[tuple[slice, Matrix]]

# With fewer rows behind it, a schema is likelier to be wrong than a value that jars.
_ROWS_TO_TRUST = 16
_ROWS_CHECKED_FOR_LEAKS = 10_000


class Intake:
    """Owns the schema, and makes and remakes the stream.

    Attributes
    ----------
    told : dict
        By row, the score and alert that an event was given by a model since renewed.
    """

    schema: Schema  # these two from the first row on
    stream: Stream

    def __init__(self, settings: Settings, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.warm_up: WarmUp | None = WarmUp()
        self.naming = Naming()
        self.told: dict[int, tuple[float, bool]] = {}
        self.is_started, self.scales_columns = False, True
        self.encoder: Encoder | None = None
        self.settled_encoder: Encoder | None = None  # for a dict's short way

    @property
    def has_schema(self) -> bool:
        return hasattr(self, "schema")

    def use_schema(self, schema: Schema, encoder: Encoder | None = None) -> None:
        if encoder is None and not schema.is_sparse:
            encoder = Encoder(schema, self.settings.hints)
        self.schema, self.encoder = schema, encoder
        self.settled_encoder = encoder if self.warm_up is None else None
        self.naming.follow(schema)

    def begin(self, model: Ranker) -> Stream:
        """Start a stream with this model, once there is a schema."""
        self.stream = Stream(model, self.schema, self.settings, self.seed)
        self.is_started = True
        return self.stream

    def end_warm_up(self) -> None:
        self.warm_up, self.settled_encoder = None, self.encoder

    def encode(self, rows: Rows) -> Matrix:
        return rows if self.encoder is None else self.encoder.encode(rows)

    def take(self, step: Step, rows: Rows = None, X: Matrix = None) -> Verdicts:
        verdicts = self.stream.take(step, X)
        self.log(step, rows, X)
        return verdicts

    def log(self, step: Step, rows: Rows = None, X: Matrix = None) -> None:
        if self.warm_up is not None and not self.warm_up.log(step, rows, X):
            self.end_warm_up()

    def admit(
        self,
        rows: Rows,
        *,
        causal: bool = True,
        delay: Span | None = None,
        first_labels: Sides | None = None,
        strict: bool = False,
    ) -> Parts:
        """Check all the rows. Then yield them encoded, in parts that the model fits.

        If `causal`, no part depends on a later row. If `strict`, the rows show every
        column that there is, so hints can be checked.
        """
        warm_up, n_rows = self.warm_up, n_rows_in(rows)
        n_young = 0 if warm_up is None else min(n_rows, warm_up.room)
        young: Matrix = None
        if n_young:
            schema, young = self._preview(rows[:n_young], strict)
        else:
            schema = self.schema
        check_clock(schema, "delay", delay)
        later, growths = self._encode_later(schema, rows, n_young)
        if self.is_started and not schema.has_tokens:
            self._check_cells(stack([X for X in (young, later) if X is not None]))
        if first_labels is not None and warm_up is not None and warm_up.is_schema_open:
            head = slice(_ROWS_CHECKED_FOR_LEAKS)
            X = (
                young
                if later is None
                else stack([young, later[head, : young.shape[1]]])
            )
            warn_of_leaks(schema, X[head], first_labels[head].view(np.int8))

        if n_young:
            yield from self._admit_young(rows, schema, young, causal)
        if later is not None:
            for part, X in self._admit_later(later, growths):
                yield slice(n_young + part.start, n_young + part.stop), X

    def _check_cells(self, X: Matrix) -> None:
        """A bare learner may refuse a gap, which must not stop it halfway."""
        if not np.isfinite(X.data if is_sparse(X) else X).all():
            self.stream.model.score(X)

    # After the warm-up

    def _encode_later(
        self, schema: Schema, rows: Rows, start: int
    ) -> tuple[Matrix, list[Growth]]:
        if start == n_rows_in(rows):
            return None, []
        later = rows[start:] if start else rows
        if schema.is_sparse:
            return later, []
        encoder = self.settled_encoder or Encoder(schema, self.settings.hints)
        n_earlier = self.stream.n_rows if self.is_started else 0
        try:
            return encoder.encode_growing(later, n_earlier + start)
        except InputError:
            if start:
                encoder.encode_growing(rows)  # for an error that counts rows from 0
            raise

    def _admit_later(self, X: Matrix, growths: list[Growth]) -> Parts:
        edges = pairwise([0, *(growth.row for growth in growths), X.shape[0]])
        for growth, (start, stop) in zip([None, *growths], edges, strict=True):
            rows = X
            if growths:
                schema = self.schema if growth is None else growth.encoder.schema
                rows = X[:, : schema.n_features]
            if growth is not None:
                self.stream.grow(schema, rows[start : start + 1].copy())
                self.use_schema(schema, growth.encoder)
            for first in range(start, stop, ROWS_AT_ONCE):
                part = slice(first, min(first + ROWS_AT_ONCE, stop))
                yield part, rows[part].copy() if growths else rows[part]

    # During it

    def _preview(self, rows: Rows, strict: bool) -> tuple[Schema, Matrix]:
        """A schema that fits the first rows so far and these, and these encoded."""
        warm_up, n_rows = self._young(), n_rows_in(rows)
        if not warm_up.is_schema_open:
            if self.encoder is None or self.schema.has_tokens:
                return self.schema, self.encode(rows)
            return self.schema, self.encoder.encode_growing(rows)[0]
        if 4 * n_rows < warm_up.n_rows and warm_up.n_sampled >= _ROWS_TO_TRUST:
            X = self.encode(rows)  # a bad record must not change its column's kind
            if n_rows <= warm_up.until_renewal():
                return self.schema, X
        schema = self._schema_with(rows, strict)
        return schema, Encoder(schema).encode(rows)

    def _admit_young(
        self, rows: Rows, schema: Schema, X: Matrix, causal: bool
    ) -> Parts:
        """If `causal`, renew the model at the rows where it would be, one by one."""
        n_rows, start = X.shape[0], 0
        fits = self.is_started and schema is self.schema
        if not (fits and n_rows <= self._young().until_renewal()):
            if not causal:
                self._renew(schema, X)
            while causal and self.warm_up is not None and start < n_rows:
                n_taken = min(self.warm_up.until_renewal(), n_rows - start)
                part = slice(start, start := start + (n_taken or 1))
                yield part, self._encode_young(rows[part], not n_taken, schema, X[part])
        if start < n_rows:
            yield slice(start, n_rows), X[start:]

    def _encode_young(
        self, rows: Rows, is_due: bool, fitting: Schema, X: Matrix
    ) -> Matrix:
        """Renew the model if that is due, or if only `fitting` can read the rows."""
        warm_up = self._young()
        if not warm_up.is_schema_open and not is_due:
            return X
        if warm_up.is_schema_open and warm_up.room > 1:
            with suppress(InputError):
                if not is_due:
                    return self.encode(rows)
                schema = self._schema_with(rows)
                fitting, X = schema, Encoder(schema).encode(rows)
        self._renew(fitting, X)
        return X

    def _schema_with(self, rows: Table, strict: bool = False) -> Schema:
        warm_up, hints = self._young(), self.settings.hints
        sample = rows.after(warm_up.records)
        earlier = self.schema if self.is_started else None
        # Once rows have been accepted, their faults must not turn later ones away.
        if not strict and not warm_up.n_rows and len(rows) >= _ROWS_TO_TRUST:
            check_columns(rows, hints)
        if strict or len(rows) >= warm_up.room:
            try:
                return infer_schema(sample, hints, earlier=earlier)
            except InputError as error:
                if strict:
                    raise
                warnings.warn(str(error), InputWarning, stacklevel=7)
        return infer_schema(sample, hints, earlier=earlier, provisional=True)

    def _first_rows(self, schema: Schema, is_final: bool = False) -> Matrix:
        warm_up = self._young()
        if warm_up.blocks:
            return stack(warm_up.blocks)
        # They were accepted once, so a value that no longer fits cannot be refused.
        with warnings.catch_warnings():
            if not is_final:  # the kinds may yet change
                warnings.simplefilter("ignore", InputWarning)
            return Encoder(schema).encode(as_table(warm_up.records), lenient=True)

    def _renew(self, schema: Schema, coming: Matrix) -> None:
        """Make the stream afresh, from the rows so far and those that are `coming`."""
        warm_up = self._young()
        check_clock(schema, "negative_after", self.settings.wait)
        sample = coming
        if warm_up.n_rows:
            is_final = coming.shape[0] >= warm_up.room
            sample = stack([self._first_rows(schema, is_final), coming])
        model = self._new_model(schema, sample)
        if self.is_started:
            self.told = self._answers() | self.told
        self.use_schema(schema)
        stream, warm_up.n_sampled = self.begin(model), sample.shape[0]
        if schema.has_tokens:
            stream.drift = DriftMonitor(schema.fields, sample)
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            for step in warm_up.steps:
                stream.take(
                    step, sample[stream.n_rows : stream.n_rows + n_rows_of(step)]
                )

    def forget_first_rows(self, x: Floats) -> None:
        """Make the stream afresh without the rows that have any value of `x`."""
        warm_up, X = self._young(), self._first_rows(self.schema)
        is_kept = ~(x == X).any(axis=1)
        told = self._answers() | self.told
        warm_up.keep_only(is_kept)
        self._renew(self.schema, X[:0] if is_kept.any() else np.nan * X[:1])
        kept = enumerate(np.flatnonzero(is_kept).tolist())
        self.told = {row: told[old] for row, old in kept if old in told}

    def _new_model(self, schema: Schema, sample: Matrix) -> Ranker:
        learner, size = self.settings.learner, self.settings.memory_size
        options: State = {"random_state": self.seed, "scale": self.scales_columns}
        if not schema.has_tokens:
            return ScaledRanker(learner, sample, names=source_names(schema), **options)
        return RememberingRanker(
            schema.fields, sample, learner, memory_size=size, **options
        )

    def _answers(self) -> dict[int, tuple[float, bool]]:
        ledger = self.stream.ledger
        facts = ledger.facts(np.arange(ledger.first, ledger.stop))
        columns = facts[:, [Fact.ROW, Fact.SCORE, Fact.FLAGS]].tolist()
        return {
            int(row): (score, bool(int(flags) & ALERT)) for row, score, flags in columns
        }

    def _young(self) -> WarmUp:
        assert self.warm_up is not None
        return self.warm_up


def check_clock(schema: Schema, name: str, wait: object) -> None:
    if isinstance(wait, Span) and wait.is_time and schema.clock_cell is None:
        raise ValueError(
            f"`{name}=` is a duration, but no column is known to hold each row's time. "
            "Name one with `time=`, or give a number of rows."
        )


def source_names(schema: Schema) -> list[str] | None:
    """The column that each feature comes from."""
    if schema.is_sparse:
        return None
    return [field.name for field in schema.fields for _ in range(field.width)]
