"""Stream CSV, TSV, Parquet and LIBSVM files as batches that a learner can take."""

# ruff: noqa: E402

from koil._extras import require

require("pyarrow", extra="files")

from koil.io._reader import Reader, load, read
from koil.io._report import InputError, InputWarning
from koil.io._rows import Batch
from koil.io._schema import Schema
from koil.io._writer import CsvWriter, defuse

__all__ = [
    "Batch",
    "CsvWriter",
    "InputError",
    "InputWarning",
    "Reader",
    "Schema",
    "defuse",
    "load",
    "read",
]
