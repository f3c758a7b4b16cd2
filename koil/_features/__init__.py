"""From files' columns, frames and dicts to one float64 matrix."""

from koil._features.encoder import Encoder
from koil._features.fields import Field, Role
from koil._features.hints import Hints
from koil._features.infer import infer_schema
from koil._features.labels import (
    UNLABELLED,
    Classes,
    LabelEncoder,
    infer_classes,
    warn_if_mostly_positive,
)
from koil._features.leaks import warn_of_leaks
from koil._features.plain import as_record
from koil._features.report import InputError, InputWarning
from koil._features.schema import Schema
from koil._features.tables import Table, as_table

__all__ = [
    "UNLABELLED",
    "Classes",
    "Encoder",
    "Field",
    "Hints",
    "InputError",
    "InputWarning",
    "LabelEncoder",
    "Role",
    "Schema",
    "Table",
    "as_record",
    "as_table",
    "infer_classes",
    "infer_schema",
    "warn_if_mostly_positive",
    "warn_of_leaks",
]
