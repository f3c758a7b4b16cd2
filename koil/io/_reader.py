"""Open a file, find its format, and hand out its batches."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from koil.io._agreement import check_agreement
from koil.io._formats import Input
from koil.io._libsvm import LibsvmTable
from koil.io._options import Options
from koil.io._report import shown
from koil.io._rows import Batch, Expected
from koil.io._schema import Schema, SparseLayout
from koil.io._source import Sources
from koil.io._sparse import LibsvmBatches
from koil.io._table import TableBatches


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
        with ExitStack() as closing:
            self._input = Input(source, options, _expected(schema), closing)
            self._batches = self._open(schema, options, whole)
            self._closing = closing.pop_all()
        self.schema = self._batches.schema
        self.name = self._input.report.name
        self._expects_positive = options.positive is not None and not options.frozen
        self._iterator = self._iterate()

    @property
    def progress(self) -> float | None:
        """The share of the file that has been read, or None for a pipe."""
        return self._input.progress

    @property
    def n_unlabelled(self) -> int:
        """How many rows have been skipped for want of a label."""
        return self._batches.n_unlabelled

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
        with self._closing:
            for batch in self._batches:
                n_rows += len(batch.lines)
                n_positive += int(np.count_nonzero(batch.y == 1))
                yield batch
        if self._expects_positive and n_rows and not n_positive:
            self._input.report.warn(
                f"no row has the positive label {shown(self.schema.positive)}."
            )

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
    positive: str | float | None = None,
    one_vs_rest: bool = False,
    blank_is_negative: bool = False,
    id_column: str | int | None = None,
    ignore: Iterable[str | int] = (),
    text: Iterable[str | int] = (),
    numeric: Iterable[str | int] = (),
    missing: Iterable[str | float] = (),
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
    positive : str or number, optional
        The label to read as 1. Inferred if it is conventional, like 1, yes or true.
    one_vs_rest : bool, default=False
        Read every other label as 0. Otherwise a third label is an error.
    blank_is_negative : bool, default=False
        Read a missing label as 0. Otherwise its row is skipped.
    id_column : str or int, optional
        A column to carry through as `Batch.ids`, and to leave out of a new schema.
    ignore, text, numeric : list of columns
        Columns to leave out, to read as categories, and to read as numbers.
    missing : list of str or numbers
        Spellings of a missing value besides the usual ones, such as -999.
    max_categories : int, default=32
        How many categories of a text column get a feature each.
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
        one_vs_rest=one_vs_rest,
        blank_is_negative=blank_is_negative,
        id_column=id_column,
        ignore=ignore,
        text=text,
        numeric=numeric,
        missing=missing,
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
    blocks = [batch.X for batch in batches]
    X = (
        sparse.vstack(blocks, "csr")
        if sparse.issparse(blocks[0])
        else np.vstack(blocks)
    )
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
        has_numbers=any(column.kind == "number" for column in layout.columns),
        has_header=layout.has_header,
        separator=layout.separator,
    )
