"""Stream CSV, TSV, Parquet and LIBSVM files as batches that a learner can take."""

# ruff: noqa: E402

from koil._extras import require

require("pyarrow", extra="files")

from koil._features.report import InputError, InputWarning
from koil._features.schema import Schema
from koil.io._batches import Batch
from koil.io._reader import Reader, load, read

__all__ = [
    "Batch",
    "InputError",
    "InputWarning",
    "Reader",
    "Schema",
    "load",
    "read",
]
