"""Open an input, and give it to the parser of its format."""

import re
from contextlib import ExitStack

from koil.io._csv import CsvTable
from koil.io._libsvm import LibsvmTable, looks_like_libsvm
from koil.io._lines import Lines
from koil.io._options import Options
from koil.io._parquet import ParquetTable
from koil.io._rows import Expected, Table
from koil.io._source import Source, Sources


class Input:
    """An open input: its `table`, and a `report` that knows where its lines are."""

    def __init__(
        self,
        source: Sources,
        options: Options,
        model: Expected | None,
        closing: ExitStack,
    ) -> None:
        if isinstance(source, list | tuple) and len(source) == 1:
            (source,) = source
        self._source = Source(source, closing)
        self.report = self._source.report
        self.table = _open_table(self._source, options, model, closing)

    @property
    def progress(self) -> float | None:
        """The share that has been read, or None for a pipe."""
        is_parquet = isinstance(self.table, ParquetTable)
        return (self.table if is_parquet else self._source).progress


def _open_table(
    source: Source, options: Options, model: Expected | None, closing: ExitStack
) -> Table | LibsvmTable:
    report = source.report
    report.skips_bad_rows = options.skip_bad_rows
    lines = Lines(source, options.encoding)
    format = options.format or _detect_format(source, lines, model, options)
    if format == "libsvm":
        if (model and not model.is_sparse) or isinstance(options.features, list):
            raise report.error("this is LIBSVM, but the model reads named columns.")
        return LibsvmTable(lines)
    if model and model.is_sparse:
        raise report.error("this is a table, but the model reads LIBSVM.")
    if format == "parquet":
        return ParquetTable(source, closing)
    return CsvTable(lines, options, model)


def _detect_format(
    source: Source, lines: Lines, model: Expected | None, options: Options
) -> str:
    # In Parquet a control byte follows; in a CSV file, more of a column's name.
    if re.match(rb"PAR1[^\t\n\r -~]", source.head):
        return "parquet"
    expected = None if model is None else model.is_sparse
    has_columns = options.features == 1 or isinstance(options.features, list)
    if expected is None and (options.label or has_columns):
        expected = False
    return "libsvm" if looks_like_libsvm(lines, expected=expected) else "csv"
