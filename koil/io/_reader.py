"""Open a file, find its format, and hand out its batches."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil._features import warn_if_mostly_positive, warn_of_leaks
from koil._features.layouts import SparseLayout
from koil._features.report import listed
from koil._features.schema import Schema
from koil._matrices import stack
from koil.io._agreement import check_agreement
from koil.io._batches import Batch
from koil.io._formats import Input
from koil.io._libsvm import LibsvmTable
from koil.io._limits import SAMPLE_CELLS, SAMPLE_ROWS
from koil.io._options import Options
from koil.io._rows import Expected
from koil.io._source import Sources
from koil.io._sparse import LibsvmBatches
from koil.io._table import TableBatches

_LEAK_ROWS = 5 * SAMPLE_ROWS  # Enough for some positives, even if they are rare.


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
    """

    def __init__(
        self, source: Sources, schema: Schema | None, options: Options, whole: bool
    ) -> None:
        if schema is not None:
            check_agreement(schema, options)
        elif options.frozen and options.features is None:
            raise ValueError("frozen=True needs a schema or features to read by.")
        elif options.words and not options.hashed:
            raise ValueError("`words=` needs `hashed=True`.")
        with ExitStack() as closing:
            self._input = Input(source, options, _expected(schema), closing)
            self._batches = self._open(schema, options, whole)
            self._closing = closing.pop_all()
        self.schema = self._batches.schema
        self.name = self._input.report.name
        self._options = options
        self._is_new = schema is None and isinstance(self._batches, TableBatches)
        self._iterator = self._iterate()

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, or None for a pipe."""
        return self._input.progress

    @property
    def n_unlabelled(self) -> int:
        """How many rows have been skipped for want of a label."""
        return self._batches.n_unlabelled

    @property
    def n_skipped(self) -> int:
        """How many bad rows have been skipped, under ``skip_bad_rows=True``."""
        return self._input.report.n_bad_rows

    def where(self, line: int) -> str:
        """Name one of `Batch.lines` for a message, as in "bank.csv, line 7"."""
        return self._input.report.where(line)

    def close(self) -> None:
        """Close the file, unless it was handed over already open."""
        self._closing.close()

    def __iter__(self) -> Iterator[Batch]:
        return self._iterator

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _iterate(self) -> Iterator[Batch]:
        n_rows = n_positive = 0
        batches = iter(self._batches)
        if self._is_new and not self._options.frozen:
            batches = self._checked_for_leaks(batches)
        with self._closing:
            for batch in batches:
                n_rows += len(batch.lines)
                n_positive += int(np.count_nonzero(batch.y == 1))
                yield batch
        classes, report = self.schema._classes, self._input.report
        if classes is None or self._options.frozen:
            return
        if self._options.positive and n_rows and not n_positive:
            report.warn(f"no row has the positive label {listed(classes.positives)}.")
        warn_if_mostly_positive(classes, n_positive, n_rows, report)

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
            report = self._input.report
            warn_of_leaks(self.schema, np.vstack(X), np.concatenate(y), report)
        del X, y
        yield from batches

    def _open(
        self, schema: Schema | None, options: Options, whole: bool
    ) -> TableBatches | LibsvmBatches:
        table = self._input.table
        if isinstance(table, LibsvmTable):
            return LibsvmBatches(table, schema, options, whole=whole)
        return TableBatches(table, schema, options, self._input.report)


def read(
    source: Sources,
    *,
    label: str | int | None = None,
    positive: str | float | Iterable[str | float] | None = None,
    negative: str | float | Iterable[str | float] | None = None,
    one_vs_rest: bool = False,
    blank_is_negative: bool = False,
    id_column: str | int | None = None,
    weight: str | int | None = None,
    ignore: Iterable[str | int] = (),
    text: Iterable[str | int] = (),
    numeric: Iterable[str | int] = (),
    words: Iterable[str | int] = (),
    time: str | int | None = None,
    keep_case: Iterable[str | int] | bool = (),
    missing: Iterable[str | float] = (),
    hashed: bool = False,
    max_categories: int | None = None,
    n_features: int | None = None,
    index_base: int | None = None,
    schema: Schema | None = None,
    features: int | Iterable[str] | None = None,
    frozen: bool = False,
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_bad_rows: bool = False,
) -> Reader:
    """Stream a CSV, TSV, Parquet or LIBSVM file in constant memory.

    Format, compression (gzip, bzip2, xz, zstd) and dialect are found from the content.
    A column is given by its name or by its number: 1 is the first, -1 the last.

    Parameters
    ----------
    source : path, "-", binary file, or list of paths
        "-" is standard input. Several files, or a folder's, are read as one.
    label : str or int, optional
        The label column. A new schema for a table needs it; LIBSVM does not.
    positive, negative : a label or several, optional
        Those to read as 1 and as 0. Inferred if conventional, like 1, yes or true.
        `negative` alone makes every other label positive.
    one_vs_rest : bool, default=False
        Read every other label as 0. Otherwise a third label is an error.
    blank_is_negative : bool, default=False
        Read a missing label as 0. Otherwise its row is skipped.
    id_column, weight : str or int, optional
        Columns for `Batch.ids` and `Batch.weights`, left out of a new schema.
    ignore, text, numeric, words : list of columns
        Columns to leave out, and to read as categories, numbers and free text.
    time : str or int, optional
        The column of the time that the rows are in order of.
    keep_case : list of columns, or True for all
        Categories in which case matters.
    missing : list of str or numbers
        Spellings of a missing value besides the usual ones, such as -999.
    hashed : bool, default=False
        Learn a schema as `Detector` does, with hashes for categories and words. By
        default categories are one-hot, which any learner can take.
    max_categories : int, default=32
        How many categories of a one-hot column get a feature each.
    n_features : int, optional
        The highest index to make room for in a LIBSVM file.
    index_base : {0, 1}, optional
        The LIBSVM index of the first feature.
    schema : Schema, optional
        Read as an earlier file was read. It is updated in place, unless `frozen`.
        Without one, a schema is learned from the first 2,000 rows.
    features : int or list of str, optional
        In place of `schema`, for a model that was fitted on an array or a DataFrame:
        the names of its numeric columns, or else how many it takes, in order.
    frozen : bool, default=False
        Read for scoring: `schema` does not change, labels may be absent, and rows
        from a pipe are yielded as soon as they arrive.
    format : {"csv", "parquet", "libsvm", "jsonl", "arff", "zeek"}, optional
    separator : str, optional
        One character, "tab" or "space".
    decimal : {".", ","}, optional
    dates : {"day-first", "month-first"}, optional
    encoding : str, optional
        By default UTF-8, UTF-16 or UTF-32, or else Windows-1252 with a warning.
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
        A ValueError with the line and the cause, here or while iterating, if the file
        is broken or ambiguous.

    Examples
    --------
    >>> import io
    >>> file = io.BytesIO(b"amount;fraud\\n12,5;no\\n990;yes\\n")
    >>> [(batch.X.tolist(), batch.y.tolist()) for batch in read(file, label="fraud")]
    [([[12.5], [990.0]], [0, 1])]
    """
    options = Options.of(
        label=label,
        positive=positive,
        negative=negative,
        one_vs_rest=one_vs_rest,
        blank_is_negative=blank_is_negative,
        id_column=id_column,
        weight=weight,
        ignore=ignore,
        text=text,
        numeric=numeric,
        words=words,
        time=time,
        keep_case=keep_case,
        missing=missing,
        hashed=hashed,
        max_categories=max_categories,
        n_features=n_features,
        index_base=index_base,
        features=features,
        frozen=frozen,
        format=format,
        separator=separator,
        decimal=decimal,
        dates=dates,
        encoding=encoding,
        header=header,
        skip_bad_rows=skip_bad_rows,
    )
    return Reader(source, schema, options, whole=False)


def load(
    source: Sources, *, schema: Schema | None = None, **options: Any
) -> tuple[NDArray[np.float64] | sparse.csr_matrix, NDArray[np.int8] | None, Schema]:
    """Read a whole file into memory.

    A LIBSVM file gets exactly the columns that it uses, with no room to spare.

    Parameters
    ----------
    source, schema, **options
        As for `read`.

    Returns
    -------
    X : ndarray or CSR matrix of shape (n_rows, n_features)
    y : ndarray of shape (n_rows,) or None
        As in `Batch`.
    schema : Schema
    """
    with Reader(source, schema, Options.of(**options), whole=True) as reader:
        batches = list(reader)
    if not batches:
        raise reader._input.report.error("there are no rows.")
    X = stack([batch.X for batch in batches])
    labels = [batch.y for batch in batches if batch.y is not None]
    return X, np.concatenate(labels) if labels else None, reader.schema


def _expected(schema: Schema | None) -> Expected | None:
    if schema is None:
        return None
    layout = schema._layout
    if isinstance(layout, SparseLayout):
        return Expected(is_sparse=True)
    return Expected(
        needed=[column.name for column in layout.columns],
        names=layout.names,
        label=layout.label,
        has_numbers=any(column.kind in ("number", "code") for column in layout.columns),
        has_header=layout.has_header,
        separator=layout.separator,
    )
