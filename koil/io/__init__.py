"""Stream CSV, Parquet and other files as batches that a learner can take."""

from koil._records import InputError, InputWarning, Schema
from koil.io._batches import Batch, Reader, load, read

# For koil's own drivers, which leave the encoding to a detector.
from koil.io._chunks import DIALECT_OPTIONS as DIALECT_OPTIONS
from koil.io._chunks import Chunk as Chunk
from koil.io._chunks import Dialect as Dialect
from koil.io._chunks import peek as peek
from koil.io._reader import RawReader as RawReader
from koil.io._source import Sources as Sources
from koil.io._source import list_parts as list_parts

__all__ = [
    "Batch",
    "InputError",
    "InputWarning",
    "Reader",
    "Schema",
    "load",
    "read",
]
