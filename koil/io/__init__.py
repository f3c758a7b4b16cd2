"""Stream CSV, TSV, Parquet and LIBSVM files as batches that a learner can take."""

# ruff: noqa: E402

from koil._extras import require

require("pyarrow", extra="files")

from koil.io._reader import Reader, load, read
from koil.io._report import InputError, InputWarning
from koil.io._rows import Batch
from koil.io._schema import Schema

__all__ = [
    "Batch",
    "InputError",
    "InputWarning",
    "Reader",
    "Schema",
    "load",
    "read",
]
