"""How rows become features and labels: the part that is saved with a model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import MISSING as NO_DEFAULT
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from itertools import product
from types import NoneType
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from koil._records.cells import NUMBER_STYLES, label_key
from koil._records.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_INDEX, MAX_WORDS
from koil._records.names import Hints, Names, several
from koil._records.report import listed, shown
from koil._records.tables import Origin
from koil._records.times import DATE_STYLES

Json: TypeAlias = Any


class Role(StrEnum):
    """How to understand a field's cells, which are float64 with NaN for missing."""

    NUMBER = "number"  # a magnitude, or yes and no as 1 and 0
    CODE = "code"  # a whole number, which may be a magnitude or a name
    CATEGORY = "category"  # a hash, as a whole number below 2**52
    WORDS = "words"  # the hashes of a text's distinct words, then NaN
    TIME = "time"  # seconds from 1970, UTC
    CLOCK = "clock"  # the time that the rows are in order of; at most one field


@dataclass(frozen=True)
class Field:
    """A run of cells. `name` is the source column, which may have several fields."""

    name: str
    role: Role
    start: int
    width: int = 1


# Columns

# Version 2 of the schema: the fields that each kind of column gives.
ROLES = {
    "number": (Role.NUMBER,),
    "flag": (Role.NUMBER,),
    "time": (Role.NUMBER,),  # Of day.
    "code": (Role.CODE,),
    "category": (Role.CATEGORY,),
    "answer": (Role.CATEGORY,),  # Yes or no so far, but text may say anything.
    "words": (Role.WORDS,),
    "phrase": (Role.CATEGORY, Role.WORDS),  # Short enough to come again whole.
    "moment": (Role.TIME,),
    "clock": (Role.CLOCK,),
    "mixed": (Role.NUMBER, Role.CATEGORY),
    "open": (Role.NUMBER, Role.CATEGORY),  # Empty at first, where nothing can grow.
    "rest": (Role.CATEGORY,),  # What the column's first reading does not take.
}

# Version 1 gives only numbers, so a date is taken apart.
DATE_PARTS = {
    "date": ("days", "weekday"),
    "datetime": ("days", "weekday", "hour"),
    # The stream's own clock. Its days would set every later row apart from all before.
    "clock date": ("weekday",),
    "clock datetime": ("weekday", "hour"),
    "days": ("days",),
}
# A column with no value in the first rows is "empty", and has room for one feature.
# Its first value makes it a "number", a "flag", "days", or "numbered": text as the
# number of its category.
ONE_HOT_KINDS = ("number", "flag", "time", "text", "empty", "numbered", *DATE_PARTS)
DATE_KINDS = ("moment", "clock", *DATE_PARTS)

# A learner's width is fixed, yet categories keep arriving. The late ones share three
# spare features, each as its own pattern of -1, 0 and 1, the sparsest patterns first.
# Saved models depend on this order.
N_SPARE = 3
LATE_CODES = np.array(
    sorted(
        product((1.0, 0.0, -1.0), repeat=N_SPARE),
        key=lambda code: (np.count_nonzero(code), -sum(code)),
    )[1:]
)

# The `unit` of a date that may be any number of seconds, not only a recent Unix time.
SECONDS = "s"
DAYS = "d"  # That of a spreadsheet's dates, which count from 30 December 1899.

_SHORT_KINDS = {
    "flag": "yes or no",
    "answer": "yes or no",
    "time": "time of day",
    "phrase": "words",
    "open": "empty",
    **dict.fromkeys(["text", "numbered"], "category"),
    **dict.fromkeys(["moment", "date", "datetime", "days"], "time"),
    **dict.fromkeys(["clock date", "clock datetime"], "clock"),
}
_DESCRIPTIONS = {
    "flag": "yes or no",
    "answer": "yes or no",
    "time": "time of day",
    "code": "whole number, as a size and as a name",
    "phrase": "words, and the whole as a category",
    "moment": "date or time",
    "clock": "date or time of the row",
    "mixed": "numbers and categories",
    "open": "empty at first, so numbers or categories",
    "rest": "other values as categories",
    "datetime": "date and time",
    "days": "date",
    "clock date": "date of the row (its weekday is used)",
    "clock datetime": "date and time of the row (weekday and hour are used)",
    "empty": "empty so far",
}


@dataclass
class Column:
    """One reading of a column. One that has outgrown its kind has several."""

    name: str
    kind: str
    style: str | None = None  # The decimal mark, or the order of day and month.
    unit: str = ""
    categories: list[str] = field(default_factory=list)
    n_one_hot: int = 0  # The first so many categories have a feature each.
    keep_case: bool = False
    n_words: int = 0
    is_text: bool = False  # NA and None are values of their own.
    is_long: bool = False  # Its whole numbers all have the same dozen or more digits.
    time_format: str = ""
    zones: str = ""  # What their names stand for, such as CST=-06:00.
    since: int = 0  # The earliest time, if that format names no year.
    step: int = 0  # The growth of the schema that added it, counted from 1.
    row: int = 0  # Of the stream, at that growth.

    @property
    def runs(self) -> list[tuple[Role, int]]:
        """The role and width of each of its fields."""
        if self.kind == "text":
            return [(Role.NUMBER, self.n_one_hot + N_SPARE)]
        if self.kind not in ROLES:
            return [(Role.NUMBER, len(DATE_PARTS.get(self.kind, [self.kind])))]
        return [(r, self.n_words if r == Role.WORDS else 1) for r in ROLES[self.kind]]

    @property
    def width(self) -> int:
        return sum(width for _, width in self.runs)

    @property
    def feature_names(self) -> list[str]:
        name = self.name
        if self.kind == "text":
            own = [f"{name}={text}" for text in self.categories[: self.n_one_hot]]
            return own + [f"{name}:late{i + 1}" for i in range(N_SPARE)]
        if self.kind in DATE_PARTS:
            return [f"{name}:{part}" for part in DATE_PARTS[self.kind]]
        if self.kind in ("mixed", "open"):
            return [name, f"{name}:category"]
        if self.kind == "rest":
            return [f"{name}:category"]
        words = [f"{name}:word{i + 1}" for i in range(self.n_words)]
        return words if self.kind == "words" else [name, *words]

    @property
    def is_full(self) -> bool:
        return len(self.categories) >= self.n_one_hot + len(LATE_CODES)

    @property
    def short_kind(self) -> str:
        return _SHORT_KINDS.get(self.kind, self.kind)

    def describe(self) -> str:
        details = _DESCRIPTIONS | {
            "number": f"number in {self.unit}" if self.unit else "number",
            "numbered": f"text, numbered ({listed(self.categories, 5)})",
            "text": f"text ({listed(self.categories, 5)})",
        }
        case = ", by case" if self.keep_case else ""
        return f"{details.get(self.kind, self.kind)}{case}"


@dataclass
class TableLayout:
    """Named columns."""

    label: str | None
    columns: list[Column]
    names: list[str]  # Of every column so far, used or not, in order.
    has_header: bool = True
    separator: str | None = None
    empty: list[str] = field(default_factory=list)  # They join when first filled.
    # The rest of the file's `Origin`, for the first rows to be read again by.
    aside: list[str] = field(default_factory=list)
    declared: list[str] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    decimal: str | None = None
    dates: str | None = None


@dataclass
class SparseLayout:
    """The indices of a LIBSVM file."""

    base: int
    width: int


def can_separate(character: str) -> bool:
    return len(character) == 1 and (
        character.isascii() and not character.isalnum() and character not in '"\r\n\0'
    )


# Labels

_AS_NUMBER = {"true": "1", "false": "0"}


def identity(label: str) -> str:
    """Return the same for all spellings of a label, such as 1, 1.0 and True."""
    label = label_key(label)
    return _AS_NUMBER.get(label, label)


def identities(labels: Iterable[str]) -> set[str]:
    return set(map(identity, labels))


@dataclass
class Classes:
    """The spellings of the labels on each side.

    With no positives, every other label is one. With no negatives, the first other
    label to come is the one; or, if `one_vs_rest`, they all are.
    """

    positives: list[str]
    negatives: list[str] = field(default_factory=list)
    one_vs_rest: bool = False
    blank_is_negative: bool = False

    def __post_init__(self) -> None:
        if not self.positives and not self.negatives:
            raise ValueError("Name a label with `positive=` or `negative=`.")
        for text in self.positives:
            if identity(text) in identities(self.negatives):
                raise ValueError(
                    f"The label {shown(text)} is named by both `positive=` and "
                    "`negative=`."
                )

    @property
    def positive(self) -> str:
        return ", ".join(self.positives) or f"not {', '.join(self.negatives)}"

    @property
    def negative(self) -> str | None:
        """None if it is any other label, or not yet seen."""
        if self.one_vs_rest and self.positives:
            return None
        return ", ".join(self.negatives) if self.negatives else None


# The schema


@dataclass(repr=False)
class Schema:
    """How the columns of a file, a frame or a record become features, and its labels.

    Get one from `Reader.schema` or `Schema.from_dict`, and give it to `read` so that
    another file yields the same features.

    Attributes
    ----------
    version : int
        1 if categories are one-hot, and 2 if they are hashed, as `Detector` takes them.
    """

    layout: TableLayout | SparseLayout
    classes: Classes | None
    missing: list[str] = field(default_factory=list)
    version: int = 1

    @classmethod
    def sparse(cls, width: int, base: int = 0, classes: Classes | None = None) -> Self:
        """Return the schema of a LIBSVM file or a sparse matrix."""
        return cls(SparseLayout(base, width), classes)

    @classmethod
    def of_numbers(cls, names: Sequence[str], origin: Origin | None = None) -> Self:
        """Return a schema that gives these columns' numbers, in this order."""
        columns = [Column(name, "number") for name in names]
        if origin is None:
            return cls(TableLayout(None, columns, list(names)), None)
        header = list(dict.fromkeys([*origin.header, *names]))
        layout = TableLayout(None, columns, header, origin.has_header, origin.separator)
        return cls(layout, None, Hints(missing=origin.missing).missing_keys)

    @property
    def _table(self) -> TableLayout:
        layout = self.layout
        return layout if isinstance(layout, TableLayout) else TableLayout(None, [], [])

    @property
    def label(self) -> str | None:
        """The name of the label column; None if there is none, as in LIBSVM."""
        return self._table.label

    @property
    def positive(self) -> str | None:
        """The label that is read as 1, or a list in words; None with no labels."""
        return None if self.classes is None else self.classes.positive

    @property
    def negative(self) -> str | None:
        """The label that is read as 0; None if it is any other, or not yet seen."""
        return None if self.classes is None else self.classes.negative

    @property
    def n_features(self) -> int:
        """The width of every batch."""
        if isinstance(self.layout, SparseLayout):
            return self.layout.width
        return sum(column.width for column in self.columns)

    @property
    def feature_names(self) -> list[str] | None:
        """A name for each feature; None for LIBSVM."""
        if self.is_sparse:
            return None
        return [name for column in self.columns for name in column.feature_names]

    @property
    def names(self) -> list[str]:
        """The columns that it was learned from, used or not, but for the label."""
        label = self.label
        return [name for name in self.header if name != label]

    @property
    def kinds(self) -> dict[str, str]:
        """How each of `names` is read, in a word or two."""
        kinds = dict.fromkeys(self.empty_names, "empty")
        for name, (first, *further) in self.readings.items():
            kinds[name] = first.short_kind
            if further:
                kinds[name] = "words" if further[-1].kind == "words" else "mixed"
        return {name: kinds.get(name, "ignored") for name in self.names}

    @property
    def fields(self) -> list[Field]:
        """The runs of features that each column gives."""
        if isinstance(self.layout, SparseLayout):
            return [Field("features", Role.NUMBER, 0, self.layout.width)]
        found, start = [], 0
        for column in self.columns:
            for role, width in column.runs:
                found.append(Field(column.name, role, start, width))
                start += width
        return found

    # What follows has no docstrings, as it is for koil's own use.

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.layout, SparseLayout)

    @property
    def index_base(self) -> int:
        return self.layout.base if isinstance(self.layout, SparseLayout) else 0

    @property
    def has_tokens(self) -> bool:
        return self.version > 1 and not self.is_sparse

    @property
    def has_numbers(self) -> bool:
        return any(column.kind in ("number", "code") for column in self.columns)

    @property
    def header(self) -> list[str]:
        return self._table.names

    @property
    def has_header(self) -> bool:
        return self._table.has_header

    @property
    def separator(self) -> str | None:
        return self._table.separator

    @property
    def columns(self) -> list[Column]:
        return self._table.columns

    @property
    def readings(self) -> dict[str, list[Column]]:
        by_name = defaultdict(list)
        for column in self.columns:
            by_name[column.name].append(column)
        return dict(by_name)

    @property
    def used_names(self) -> list[str]:
        return list(self.readings)

    @property
    def late_names(self) -> list[str]:
        return [name for name, (first, *_) in self.readings.items() if first.step]

    @property
    def empty_names(self) -> list[str]:
        return self._table.empty

    @property
    def cased_names(self) -> list[str]:
        return [column.name for column in self.columns if column.keep_case]

    @property
    def clock(self) -> str | None:
        return None if (column := self.clock_column) is None else column.name

    @property
    def clock_column(self) -> Column | None:
        # The clock, or else the only time. One that came late cannot take its place.
        times = [
            c for c in self.columns if c.kind in ("clock", "moment") and not c.step
        ]
        clocks = [column for column in times if column.kind == "clock"] or times
        return clocks[0] if len(clocks) == 1 else None

    @property
    def clock_cell(self) -> int | None:
        clock, roles = self.clock, (Role.CLOCK, Role.TIME)
        starts = (f.start for f in self.fields if f.name == clock and f.role in roles)
        return next(starts, None)

    def with_columns(
        self, columns: Sequence[Column], names: Iterable[str] = ()
    ) -> Self:
        table, used = self._table, dict.fromkeys(column.name for column in columns)
        layout = replace(
            table,
            columns=[*table.columns, *columns],
            names=list(dict.fromkeys([*table.names, *names, *used])),
            empty=[name for name in table.empty if name not in used],
        )
        return replace(self, layout=layout)

    def union(self, other: "Schema") -> Self:
        # This schema's cells, and then those that only the other has.
        if cause := _clash(self, other):
            raise ValueError(f"Cannot merge models that differ in {cause}.")
        if not self.has_tokens:
            return self
        taken = {_slot(f.name, f.role) for f in self.fields}
        added = [
            replace(column, step=column.step or 1)
            for column in other.columns
            if any(_slot(column.name, role) not in taken for role, _ in column.runs)
        ]
        union = deepcopy(self.with_columns(added, other.names))
        known = {*self.header, *union.used_names}
        union.empty_names.extend(n for n in other.empty_names if n not in known)
        if len(union.header) > MAX_COLUMNS:
            raise ValueError(f"Cannot merge: there are over {MAX_COLUMNS:,} columns.")
        return union

    def disagreement(self, hints: Hints) -> str | None:
        # The first option that says what this schema has settled otherwise.
        header, kinds = Names(self.header), self.kinds

        def named(option: str) -> list[str]:
            places = map(header.locate, several(getattr(hints, option)))
            # A hashed schema can still gain the columns that it does not have.
            absent = [] if self.has_tokens or option == "ignore" else [""]
            return [
                n for p in places for n in (absent if p is None else [self.header[p]])
            ]

        def are(option: str, kind: str) -> bool:
            return all(kinds.get(name) in (kind, "empty") for name in named(option))

        formats = {"", *(column.time_format for column in self.columns)}
        zones = {"", *(column.zones for column in self.columns)}
        agrees = {
            "missing": set(hints.missing_keys) <= set(self.missing),
            "ignore": all(kinds.get(name) == "ignored" for name in named("ignore")),
            "categories": are("categories", "category"),
            "numbers": are("numbers", "number"),
            "words": are("words", "words"),
            "time": are("time", "clock"),
            "keep_case": set(named("keep_case")) <= set(self.cased_names),
            "time_format": hints.time_codes in formats and hints.zones in zones,
        }
        return next((option for option, agreed in agrees.items() if not agreed), None)

    def with_label(self, name: str | None, classes: Classes | None) -> Self:
        """Return a copy that reads labels by `classes`, from the column `name`."""
        layout = deepcopy(self.layout)
        if isinstance(layout, TableLayout):
            if (
                name is not None
                and (place := Names(layout.names).find(name)) is not None
            ):
                name = layout.names[place]
            if any(column.name == name for column in layout.columns):
                raise ValueError(f"The label column, {name!r}, is one of the features.")
            layout.label = name
            layout.empty = [other for other in layout.empty if other != name]
            if name is not None and name not in layout.names:
                layout.names.append(name)
        return type(self)(layout, classes, list(self.missing), self.version)

    def describe(self) -> list[str]:
        """Return a line for each column that says how it is read."""
        layout = self.layout
        if isinstance(layout, SparseLayout):
            return [f"LIBSVM indices {layout.base} to {layout.base + layout.width - 1}"]
        lines = dict.fromkeys(layout.empty, _DESCRIPTIONS["empty"]) | {
            name: "; ".join(column.describe() for column in columns)
            for name, columns in self.readings.items()
        }
        return [
            f"{name if name.isprintable() else shown(name)}: {lines[name]}"
            for name in (layout.names if self.version > 1 else lines)
            if name in lines
        ]

    def __repr__(self) -> str:
        return (
            f"<Schema: {self.n_features} features, label {self.label!r}, "
            f"positive {self.positive!r}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return a copy made of the types that JSON has."""
        layout, classes = _without_defaults(self.layout), self.classes
        if not self.is_sparse:
            layout["columns"] = [_without_defaults(c) for c in self.columns]
        return {
            "version": self.version,
            "kind": "libsvm" if self.is_sparse else "table",
            "layout": layout,
            "classes": classes
            and {
                "positive": _one_or_list(classes.positives),
                "negative": _one_or_list(classes.negatives),
                "one_vs_rest": classes.one_vs_rest,
                "blank_is_negative": classes.blank_is_negative,
            },
            "missing": list(self.missing),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild a schema from the result of `to_dict`.

        Raises
        ------
        ValueError
            If `data` is damaged, or was written by a newer koil.
        """
        return cls(*_load(data))


def _slot(name: str, role: Role) -> tuple[str, Role]:
    return name, Role.NUMBER if role is Role.CODE else role


def _clash(one: Schema, other: Schema) -> str | None:
    """Say what keeps two schemas from being one."""
    if one.missing != other.missing:
        return "their spellings of missing"
    if not (one.has_tokens and other.has_tokens):
        first, second = (schema.to_dict()["layout"] for schema in (one, other))
        is_same = first.get("columns", first) == second.get("columns", second)
        return None if is_same else "their feature encoding"
    if one.clock != other.clock:
        return "their clock"
    theirs = other.readings
    for name, (ours, *_) in one.readings.items():
        column = theirs.get(name, [ours])[0]
        traits = [
            ([_slot(name, role) for role, _ in c.runs], c.unit, c.keep_case)
            for c in (ours, column)
        ]
        # A late column's kind came from one value, and the union can hold both.
        if traits[0] != traits[1] and not (ours.step or column.step):
            return (
                f"their feature encoding: column {shown(name)} is "
                f"{ours.describe()!r} in one and {column.describe()!r} in another"
            )
    return None


# As JSON

_KINDS = {1: ONE_HOT_KINDS, 2: ROLES}
_Part = TypeVar("_Part", Column, TableLayout, SparseLayout)
# These are always written. Any other key is left out where it has its default.
_FIRST_KEYS = {
    *("name", "kind", "style", "unit", "categories", "n_one_hot"),
    *("label", "columns", "names", "has_header", "separator", "base", "width"),
}


def _defaults(kind: type[_Part]) -> dict[str, object]:
    return {
        f.name: [] if f.default is NO_DEFAULT else f.default
        for f in fields(kind)
        if f.name not in _FIRST_KEYS
    }


def _without_defaults(part: Column | TableLayout | SparseLayout) -> dict[str, Json]:
    saved = asdict(replace(part, columns=[]) if isinstance(part, TableLayout) else part)
    return {key: value for key, value in saved.items() if value or key in _FIRST_KEYS}


def _one_or_list(labels: list[str]) -> str | list[str] | None:
    return labels[0] if len(labels) == 1 else list(labels) or None


def _load(
    data: Json,
) -> tuple[TableLayout | SparseLayout, Classes | None, list[str], int]:
    _require(isinstance(data, dict), "it is not a dictionary")
    version = data.get("version")
    if type(version) is int and version > max(_KINDS):
        raise ValueError(
            f"The schema has version {version}, and this koil reads up to "
            f"{max(_KINDS)}. Upgrade koil."
        )
    _check_fields(
        data, version=int, kind=str, layout=dict, classes=(dict, NoneType), missing=list
    )
    _require(version in _KINDS, f"there is no version {version}")
    _require(data["kind"] in ("table", "libsvm"), "its kind is unknown")
    layout, classes = data["layout"], data["classes"]
    is_table = data["kind"] == "table"
    return (
        _load_table(layout, version) if is_table else _load_sparse(layout),
        None if classes is None else _load_classes(classes),
        _load_texts(data["missing"], "the spellings of missing"),
        version,
    )


def _load_classes(data: Json) -> Classes:
    labels = (str, list, NoneType)
    _check_fields(
        data, positive=labels, negative=labels, one_vs_rest=bool, blank_is_negative=bool
    )
    positives, negatives = (
        _load_texts([side] if isinstance(side, str) else side or [], "its labels")
        for side in (data["positive"], data["negative"])
    )
    _require(bool(positives or negatives), "it has no labels")
    _require(
        identities(positives).isdisjoint(identities(negatives)),
        "its two labels are the same",
    )
    return Classes(positives, negatives, data["one_vs_rest"], data["blank_is_negative"])


def _load_sparse(data: Json) -> SparseLayout:
    _check_fields(data, base=int, width=int)
    layout = SparseLayout(**data)
    _require(layout.base in (0, 1), "the index base is not 0 or 1")
    _require(1 <= layout.width <= MAX_INDEX + 1, "the width is out of range")
    return layout


def _load_table(data: Json, version: int) -> TableLayout:
    data = _defaults(TableLayout) | data
    _check_fields(
        data,
        label=(str, NoneType),
        columns=list,
        names=list,
        has_header=bool,
        separator=(str, NoneType),
        empty=list,
        aside=list,
        declared=list,
        unnamed=list,
        decimal=(str, NoneType),
        dates=(str, NoneType),
    )
    separator = data["separator"]
    _require(
        separator is None or can_separate(separator), "its separator cannot be one"
    )
    names = _load_texts(data["names"], "the column names")
    _require(len(names) <= MAX_COLUMNS, "it has too many columns")
    columns = [_load_column(column, version) for column in data["columns"]]
    labels = [] if data["label"] is None else [data["label"]]
    lists = {
        key: _load_texts(data[key], f"the {key} columns")
        for key in ("empty", "aside", "declared", "unnamed")
    }
    first = [column.name for column in columns if not column.step]
    _load_texts(labels + first + lists["empty"], "the columns used")
    _load_texts([f"{c.kind} {c.name}" for c in columns], "the readings of a column")
    used = [*labels, *lists["empty"], *(column.name for column in columns)]
    _require(
        data["decimal"] in (None, *NUMBER_STYLES)
        and data["dates"] in (None, *DATE_STYLES),
        "it has an unknown style",
    )
    _require(sum(c.kind == "clock" for c in columns) < 2, "it has two clocks")
    _require(bool(columns), "it has no features")
    _require(set(used) <= set(names), "it uses a column that it does not name")
    return TableLayout(**data | lists | {"names": names, "columns": columns})


def _load_column(data: Json, version: int) -> Column:
    data = _defaults(Column) | data if isinstance(data, dict) else data
    _check_fields(
        data,
        name=str,
        kind=str,
        style=(str, NoneType),
        unit=str,
        categories=list,
        n_one_hot=int,
        keep_case=bool,
        n_words=int,
        is_text=bool,
        is_long=bool,
        time_format=str,
        zones=str,
        since=int,
        row=int,
        step=int,
    )
    what = f"column {data['name']!r}"
    categories = _load_texts(data["categories"], f"the categories of {what}")
    column = Column(**data | {"categories": categories})
    _require(column.kind in _KINDS[version], f"{what} is of an unknown kind")
    styles = DATE_STYLES if column.kind in DATE_KINDS else NUMBER_STYLES
    _require(column.style in (None, *styles), f"{what} has an unknown style")
    _require(
        0 <= column.n_one_hot <= MAX_CATEGORIES
        and 0 <= len(categories) - column.n_one_hot <= len(LATE_CODES),
        f"{what} has the wrong number of categories",
    )
    n_words = range(1, MAX_WORDS + 1) if column.kind in ("words", "phrase") else [0]
    _require(column.n_words in n_words, f"{what} has the wrong number of words")
    _require(abs(column.since) < 1e11, f"{what} starts at an impossible time")
    return column


def _load_texts(texts: list[Json], what: str) -> list[str]:
    _require(all(isinstance(text, str) for text in texts), f"{what} are not all text")
    _require(len(set(texts)) == len(texts), f"{what} repeat")
    return list(texts)


def _check_fields(data: Json, /, **types: type | tuple[type, ...]) -> None:
    _require(
        isinstance(data, dict) and data.keys() == types.keys(),
        f"expected the fields {', '.join(types)}",
    )
    for name, allowed in types.items():
        # Not isinstance, to which True is an int.
        allowed = allowed if isinstance(allowed, tuple) else (allowed,)
        _require(type(data[name]) in allowed, f"{name} has the wrong type")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(f"The schema is damaged: {fault}.")
