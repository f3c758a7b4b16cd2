"""A file as batches of numbers: its raw rows, through a schema and its encoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from koil._labels import (
    UNLABELLED,
    LabelEncoder,
    ids_of,
    infer_classes,
    spellings,
    warn_if_mostly_positive,
)
from koil._records import (
    MAX_CATEGORIES,
    MAX_INDEX,
    Classes,
    Encoder,
    Hints,
    InputError,
    Names,
    Plain,
    QuietReporter,
    Schema,
    Table,
    conflict,
    identities,
    infer_one_hot,
    infer_schema,
    listed,
    several,
    warn_of_leaks,
)
from koil.io._chunks import (
    SAMPLE_CELLS,
    SAMPLE_ROWS,
    Chunk,
    Dialect,
    LineNumbers,
    Selection,
    check_count,
    peek,
)
from koil.io._reader import ColumnName, RawReader
from koil.io._source import Sources

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_BATCH_CELLS = 2**20
_LEAK_ROWS = 5 * SAMPLE_ROWS  # Enough for some positives, even if they are rare.
_HINTED = ("categories", "numbers", "words", "time", "keep_case")


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a file, as numbers.

    Attributes
    ----------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
        float64, with NaN for a missing number. Sparse for LIBSVM files.
    y : ndarray of shape (n_rows,) or None
        1 for the positive label and 0 for the negative. Under a frozen schema it is
        -1 where a row has neither, and None if the file has no label column.
    lines : ndarray of shape (n_rows,)
        The line on which each row starts (in Parquet, its number), counted from 1.
    ids, weights : list of str, ndarray, or None
        The ID and the weight column, if they were asked for.
    """

    X: NDArray[np.float64] | csr_matrix
    y: NDArray[np.int8] | None
    lines: LineNumbers
    ids: list[str] | None = None
    weights: NDArray[np.float64] | None = None
    _source: Table | None = field(default=None, repr=False)

    def records(self, rows: Selection = slice(None)) -> list[dict[str, Plain]]:
        """Return the file's values in the columns used, for all rows or for some."""
        if self._source is None:
            raise ValueError("The rows of a LIBSVM file have no named fields.")
        return self._source[np.arange(len(self.lines))[rows]].to_records()


@dataclass(frozen=True)
class _Plan:
    """The options of `read` that say how rows and labels become numbers."""

    hints: Hints
    positives: list[str]
    negatives: list[str]
    one_vs_rest: bool
    blank_is_negative: bool
    hashed: bool
    max_categories: int | None
    is_by_numbers: bool  # The model was fitted on them, so no kinds are to be found.
    frozen: bool


class Reader:
    """One pass over a file, as an iterable of `Batch`. Made by `read`.

    It closes the file at the end or at an error. Use it in a ``with`` statement if
    you may stop before that.

    Attributes
    ----------
    schema : Schema
        The encoding. Unless frozen, it gains categories as batches are read.
    name : str
        The file's name, as messages give it.
    n_unlabelled : int
        How many rows have been skipped for want of a label.
    """

    def __init__(self, raw: RawReader, schema: Schema | None, plan: _Plan) -> None:
        self._raw, self._plan, self._report = raw, plan, raw.report
        self.name, self.n_unlabelled = raw.name, 0
        n_rows = min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(raw.names), 1))
        is_live = plan.frozen and not raw.can_reread
        sample, self._chunks = peek(iter(raw), 1 if is_live else n_rows)
        self._looks_for_leaks = schema is None and not (raw.is_sparse or plan.frozen)
        self.schema = schema = self._settle(schema, sample)
        if schema.classes is not None:
            self._labels = LabelEncoder(
                schema.classes,
                schema.missing,
                self._report,
                frozen=plan.frozen,
                name=schema.label,
            )
        self._encoder = None if raw.is_sparse else Encoder(schema)
        self._unused = set() if raw.is_sparse else self._unused_columns()
        self._batches = self._iterate()

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, or None for a pipe."""
        return self._raw.progress

    @property
    def n_skipped(self) -> int:
        """How many bad rows have been skipped, under ``skip_bad_rows=True``."""
        return self._raw.n_skipped

    def where(self, line: int) -> str:
        """Name one of `Batch.lines` for a message, as in "bank.csv, line 7"."""
        return self._raw.where(line)

    def close(self) -> None:
        """Close the file, unless it was handed over already open."""
        self._raw.close()

    def __iter__(self) -> Iterator[Batch]:
        return self._batches

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _settle(self, schema: Schema | None, sample: Chunk | None) -> Schema:
        raw, plan = self._raw, self._plan
        if schema is None:
            return self._new_schema(sample)
        if raw.is_sparse or (raw.label and schema.label is None and schema.version > 1):
            # A model from Python may not know its label's name, or even its classes.
            if schema.classes is None or not raw.is_sparse:
                classes = schema.classes or self._classes(sample)
                return schema.with_label(raw.label, classes)
        elif not plan.frozen and (schema.label is None or schema.classes is None):
            advice = "name one with `label=`" if schema.version > 1 else "freeze it"
            raise ValueError(f"This schema has no label column, so {advice}.")
        elif not plan.frozen and schema.label is not None:
            Names(raw.names).match([schema.label], self._report)
        return schema

    def _new_schema(self, sample: Chunk | None) -> Schema:
        raw, plan = self._raw, self._plan
        if not (raw.label or raw.is_sparse or plan.frozen):
            raise self._report.error(
                "name the label column with `label=`. The columns are "
                f"{listed(raw.names)}."
            )
        if sample is None and not plan.frozen:
            raise self._report.error("there are no rows below the header.")
        classes = self._classes(sample)
        if raw.sparse_schema is not None:
            schema = replace(raw.sparse_schema, missing=plan.hints.missing_keys)
        elif plan.is_by_numbers:
            schema = Schema.of_numbers(raw.feature_names, raw.origin)
        else:
            assert sample is not None
            rows, hints = self._labelled(sample, classes), self._hints()
            if plan.hashed:
                schema = infer_schema(rows, hints, grows=False)
            else:
                schema = infer_one_hot(rows, hints, plan.max_categories)
        return schema.with_label(raw.label, classes)

    def _classes(self, sample: Chunk | None) -> Classes:
        plan = self._plan
        labels = () if sample is None or sample.labels is None else sample.labels
        return infer_classes(
            ["1"] if plan.frozen else labels,  # No more rows can be awaited.
            positive=plan.positives,
            negative=plan.negatives,
            one_vs_rest=plan.one_vs_rest,
            blank_is_negative=plan.blank_is_negative,
            missing=plan.hints.missing_keys,
            report=self._report,
        )

    def _hints(self) -> Hints:
        """Return them with the names of the columns that they number."""
        raw, hints = self._raw, self._plan.hints

        def names(option: str) -> list[str]:
            found = [
                raw.resolve(name, option) for name in several(getattr(hints, option))
            ]
            if raw.label in found:
                raise conflict(str(raw.label), "label", option, self._report)
            return found

        return replace(
            hints,
            categories=names("categories"),
            numbers=names("numbers"),
            words=names("words"),
            ignore=names("ignore"),
            time=names("time"),
            keep_case=hints.keep_case is True or names("keep_case"),
        )

    def _labelled(self, sample: Chunk, classes: Classes) -> Table:
        """Rows of totals or units have no label, and say nothing of their columns."""
        any_label = Classes(
            classes.positives or ["1"], [], True, classes.blank_is_negative
        )
        quiet = QuietReporter(self._report)
        labels = LabelEncoder(any_label, self._plan.hints.missing_keys, quiet)
        has_label = labels.encode(sample.labels, sample.lines) != UNLABELLED
        return sample[has_label].table if has_label.any() else sample.table

    def _iterate(self) -> Iterator[Batch]:
        batches = self._encoded()
        if self._looks_for_leaks:
            batches = self._checked_for_leaks(batches)
        n_rows = n_positive = 0
        with self._raw:
            for batch in batches:
                n_rows += len(batch.lines)
                n_positive += int(np.count_nonzero(batch.y == 1))
                yield batch
        classes, report = self.schema.classes, self._report
        if classes is not None and not self._plan.frozen:
            if self._plan.positives and n_rows and not n_positive:
                report.warn(
                    f"no row has the positive label {listed(classes.positives)}."
                )
            warn_if_mostly_positive(classes, n_positive, n_rows, report)

    def _encoded(self) -> Iterator[Batch]:
        # Wide batches get more cells, as each column of a batch has a fixed cost.
        width = 1 if self._raw.is_sparse else self.schema.n_features
        step = max(_BATCH_CELLS // width, 64)
        for chunk in self._chunks:
            for start in range(0, len(chunk), step):
                batches = self._raw.apply(self._encode, chunk[start : start + step])
                yield from (batch for batch in batches if len(batch.lines))

    def _encode(self, chunk: Chunk) -> Batch:
        y, n_rows = None, len(chunk)
        if chunk.labels is not None and self.schema.classes is not None:
            y = self._labels.encode(chunk.labels, chunk.lines)
            if not (keep := self._labels.keep(y, chunk.lines)).all():
                chunk, y = chunk[keep], y[keep]
        if self._encoder is None:
            batch = Batch(chunk.matrix, y, chunk.lines)
        else:
            ids, weights = None, self._raw.read_weights(chunk)
            if chunk.ids is not None:
                name = self._raw.picked["id_column"]
                ids = [text or "" for text in ids_of(chunk.ids, chunk.table, name)]
            rows = chunk.table.without(self._unused)
            X = self._encoder.encode(rows, learning=not self._plan.frozen)
            batch = Batch(X, y, chunk.lines, ids, weights, rows)
        self.n_unlabelled += n_rows - len(chunk)
        return batch

    def _unused_columns(self) -> set[str]:
        """Of the header, that is. One that comes late goes on to draw a warning."""
        header = self._raw.origin.header
        used = set(map(Names(header).find, self.schema.used_names))
        return {name for place, name in enumerate(header) if place not in used}

    def _checked_for_leaks(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        n_wanted = min(_LEAK_ROWS, 2 * SAMPLE_CELLS // self.schema.n_features)
        X, y = [], []
        for batch in batches:
            assert batch.y is not None
            X.append(batch.X[:n_wanted].copy())
            y.append(batch.y[:n_wanted].copy())
            n_wanted -= len(X[-1])
            yield batch
            if n_wanted <= 0:
                break
        if X:
            warn_of_leaks(self.schema, np.vstack(X), np.concatenate(y), self._report)
        del X, y
        yield from batches


def read(
    source: Sources,
    *,
    label: ColumnName | None = None,
    positive: str | float | Iterable[str | float] | None = None,
    negative: str | float | Iterable[str | float] | None = None,
    one_vs_rest: bool = False,
    blank_is_negative: bool = False,
    id_column: ColumnName | None = None,
    weight: ColumnName | None = None,
    ignore: Iterable[ColumnName] = (),
    categories: Iterable[ColumnName] = (),
    numbers: Iterable[ColumnName] = (),
    words: Iterable[ColumnName] = (),
    time: ColumnName | None = None,
    time_format: str | None = None,
    keep_case: Iterable[ColumnName] | bool = (),
    missing: Iterable[str | float] = (),
    hashed: bool = False,
    max_categories: int | None = None,
    n_features: int | None = None,
    index_base: int | None = None,
    whole: bool = False,
    schema: Schema | None = None,
    features: int | Iterable[str] | None = None,
    frozen: bool = False,
    format: str | None = None,
    separator: str | None = None,
    escape: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_bad_rows: bool = False,
) -> Reader:
    """Stream a file in constant memory. Its content tells its format and dialect.

    A column is given by its name or by its number: 1 is the first, -1 the last.

    Parameters
    ----------
    source : path, "-", binary file, or list of paths
        "-" is standard input. Several files, or a folder's, are read as one.
    label : str or int, optional
        The label column. A new schema for a table needs it; LIBSVM does not.
    positive, negative, ignore, categories, numbers, words, time, time_format, keep_case
        As for `Detector`.
    one_vs_rest : bool, default=False
        Read every other label as 0. Otherwise a third label is an error.
    blank_is_negative : bool, default=False
        Read a missing label as 0. Otherwise its row is skipped.
    id_column, weight : str or int, optional
        Columns for `Batch.ids` and `Batch.weights`, left out of a new schema.
    missing : list of str or numbers
        Spellings of a missing value besides the usual ones, such as -999.
    hashed : bool, default=False
        Hash categories and words, as `Detector` does. By default categories are
        one-hot, which any learner can take.
    max_categories : int, default=32
        How many categories of a one-hot column get a feature each.
    n_features, index_base : int, optional
        The highest LIBSVM index to make room for, and the first: 0 or 1.
    whole : bool, default=False
        Read all of a LIBSVM file first, to give it exactly the columns that it uses.
    schema : Schema, optional
        Read as an earlier file was read. It is updated in place, unless `frozen`.
    features : int or list of str, optional
        In place of `schema`, for a model that was fitted on numbers: the names of its
        columns, or else how many it takes, in order.
    frozen : bool, default=False
        Read for scoring: labels may be absent, and a pipe's rows come as they arrive.
    format : {"csv", "parquet", "libsvm", "jsonl", "arff", "zeek"}, optional
    separator : str, optional
        One character, "tab" or "space".
    escape : {"backslash"}, optional
        What protects a quote or a separator inside a cell, besides doubled quotes.
    decimal : {".", ","}, optional
    dates : {"day-first", "month-first"}, optional
    encoding : str, optional
    header : bool, optional
        Whether a CSV file has a line of column names.
    skip_bad_rows : bool, default=False
        Warn of a bad row, count it in `Reader.n_skipped`, and go on.

    Returns
    -------
    Reader

    Raises
    ------
    InputError
        Here or while iterating, if the file is broken or ambiguous.

    Examples
    --------
    >>> import io
    >>> file = io.BytesIO(b"amount;fraud\\n12,5;no\\n990;yes\\n")
    >>> [(batch.X.tolist(), batch.y.tolist()) for batch in read(file, label="fraud")]
    [([[12.5], [990.0]], [0, 1])]
    """
    dialect = Dialect(
        format=format,
        separator=separator,
        escape=escape,
        decimal=decimal,
        dates=dates,
        encoding=encoding,
        header=header,
        skip_bad_rows=skip_bad_rows,
        n_features=n_features,
        index_base=index_base,
    )
    hints = Hints(
        categories=several(categories),
        numbers=several(numbers),
        words=several(words),
        ignore=several(ignore),
        time=time,
        time_format=time_format,
        keep_case=keep_case is True or several(keep_case),
        missing=several(missing),
    )
    plan = _Plan(
        hints=hints,
        positives=spellings(positive),
        negatives=spellings(negative),
        one_vs_rest=one_vs_rest,
        blank_is_negative=blank_is_negative,
        hashed=hashed,
        max_categories=max_categories,
        is_by_numbers=features is not None,
        frozen=frozen,
    )
    check_count("max_categories", max_categories, MAX_CATEGORIES)
    columns = _checked_features(features)
    if schema is not None:
        _check_agreement(schema, plan, dialect, label)
    elif frozen and features is None:
        raise ValueError("frozen=True needs a schema or features to read by.")
    elif hints.words and not hashed:
        raise ValueError("`words=` needs `hashed=True`.")
    with ExitStack() as closing:
        raw = RawReader(
            source,
            dialect,
            label=label,
            id_column=id_column,
            weight=weight,
            named=[
                name for option in _HINTED for name in several(getattr(hints, option))
            ],
            ignore=several(hints.ignore),
            missing=several(hints.missing),
            schema=schema,
            features=columns,
            live=frozen,
            whole=whole,
            is_kept=hashed,
            read_ahead=False,
        )
        reader = Reader(closing.enter_context(raw), schema, plan)
        closing.pop_all()
    return reader


def load(
    source: Sources, *, schema: Schema | None = None, **options: Any
) -> tuple[NDArray[np.float64] | csr_matrix, NDArray[np.int8] | None, Schema]:
    """Read a whole file into memory.

    Parameters
    ----------
    source, schema, **options
        As for `read`, with ``whole=True``.

    Returns
    -------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,) or None
        As in `Batch`.
    schema : Schema
    """
    from koil._matrices import stack

    options.setdefault("whole", True)
    with read(source, schema=schema, **options) as reader:
        batches = list(reader)
    if not batches:
        raise InputError(f"{reader.name}: there are no rows.")
    X = stack([batch.X for batch in batches])
    labels = [batch.y for batch in batches if batch.y is not None]
    return X, np.concatenate(labels) if labels else None, reader.schema


def _checked_features(features: int | Iterable[str] | None) -> int | list[str] | None:
    if not isinstance(features, Iterable):
        check_count("features", features, MAX_INDEX + 1)
        return None if features is None else int(features)
    names = [str(name) for name in features]
    if not 0 < len(set(names)) == len(names):
        raise ValueError("features must name one or more different columns.")
    return names


def _check_agreement(
    schema: Schema, plan: _Plan, dialect: Dialect, label: ColumnName | None
) -> None:
    """Options that agree with a schema are allowed, so that a call can be repeated."""
    if not isinstance(schema, Schema):
        raise TypeError("schema must be a Schema; Schema.from_dict makes one.")
    if plan.is_by_numbers:
        raise ValueError("Pass either schema or features, not both.")
    header, classes = Names(schema.header), schema.classes
    bound = plan.max_categories or MAX_CATEGORIES
    differs = {
        "label": label is not None
        and schema.label is not None
        and header.locate(str(label)) != header.find(schema.label),
        "max_categories": any(column.n_one_hot > bound for column in schema.columns),
    }
    if schema.is_sparse:
        differs["n_features"] = (dialect.n_features or 0) > schema.n_features
        differs["index_base"] = dialect.index_base not in (None, schema.index_base)
    if classes is not None:
        sides = {
            "positive": (plan.positives, classes.positives),
            "negative": (plan.negatives, classes.negatives),
        }
        for side, (given, known) in sides.items():
            differs[side] = bool(given) and identities(given) != identities(known)
        differs["one_vs_rest"] = plan.one_vs_rest > classes.one_vs_rest
        differs["blank_is_negative"] = (
            plan.blank_is_negative > classes.blank_is_negative
        )
    if option := next(filter(differs.get, differs), schema.disagreement(plan.hints)):
        raise ValueError(
            f"`{option}=` differs from how the model was trained, and cannot be "
            "changed. Leave it out, or train a new model."
        )
