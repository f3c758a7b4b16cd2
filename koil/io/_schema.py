"""How a file's rows become features and labels: the part that is saved with a model."""

from dataclasses import asdict, dataclass, field
from types import NoneType
from typing import Any, Self

from koil.io._cells import DATE_STYLES, NUMBER_STYLES
from koil.io._columns import DATE_PARTS, KINDS, LATE_CODES, Column
from koil.io._labels import Classes, label_key
from koil.io._limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_INDEX
from koil.io._options import can_separate

_VERSION = 1


@dataclass
class TableLayout:
    """The columns of a CSV or Parquet file."""

    label: str | None
    columns: list[Column]
    names: list[str]  # Of every column in the training file, used or not, in order.
    has_header: bool
    separator: str | None


@dataclass
class SparseLayout:
    """The indices of a LIBSVM file."""

    base: int
    width: int


@dataclass(repr=False)
class Schema:
    """The encoding of a file: its columns, their categories so far, and its labels.

    Get one from `Reader.schema` or `Schema.from_dict`, and give it to `read` so that
    another file yields the same features.
    """

    _layout: TableLayout | SparseLayout
    _classes: Classes
    _missing: list[str] = field(default_factory=list)

    @property
    def label(self) -> str | None:
        """The name of the label column; None if there is none, as in LIBSVM."""
        return self._layout.label if isinstance(self._layout, TableLayout) else None

    @property
    def positive(self) -> str:
        """The label that is read as 1."""
        return self._classes.positive

    @property
    def negative(self) -> str | None:
        """The label that is read as 0; None if it is any other, or not yet seen."""
        return None if self._classes.one_vs_rest else self._classes.negative

    @property
    def n_features(self) -> int:
        """The width of every batch."""
        if isinstance(self._layout, SparseLayout):
            return self._layout.width
        return sum(column.width for column in self._layout.columns)

    @property
    def feature_names(self) -> list[str] | None:
        """A name for each feature; None for LIBSVM."""
        if isinstance(self._layout, SparseLayout):
            return None
        return [name for c in self._layout.columns for name in c.feature_names]

    def describe(self) -> list[str]:
        """Return a line for each column that says how it is read."""
        layout = self._layout
        if isinstance(layout, SparseLayout):
            return [f"LIBSVM indices {layout.base} to {layout.base + layout.width - 1}"]
        return [column.describe() for column in layout.columns]

    def __repr__(self) -> str:
        return (
            f"<Schema: {self.n_features} features, label {self.label!r}, "
            f"positive {self.positive!r}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return a copy made of the types that JSON has."""
        return {
            "version": _VERSION,
            "kind": "table" if isinstance(self._layout, TableLayout) else "libsvm",
            "layout": asdict(self._layout),
            "classes": asdict(self._classes),
            "missing": list(self._missing),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Rebuild a schema from the result of `to_dict`.

        Raises
        ------
        ValueError
            If `data` is damaged, or was written by a newer koil.
        """
        _require(isinstance(data, dict), "it is not a dictionary")
        version = data.get("version")
        if type(version) is int and version > _VERSION:
            raise ValueError(
                f"The schema has version {version}, and this koil reads up to "
                f"{_VERSION}. Upgrade koil."
            )
        _check_fields(
            data, version=int, kind=str, layout=dict, classes=dict, missing=list
        )
        _require(version == _VERSION, f"there is no version {version}")
        _require(data["kind"] in ("table", "libsvm"), "its kind is unknown")
        load_layout = _load_table if data["kind"] == "table" else _load_sparse
        return cls(
            load_layout(data["layout"]),
            _load_classes(data["classes"]),
            _load_texts(data["missing"], "the spellings of missing"),
        )


def _load_classes(data: Any) -> Classes:
    _check_fields(
        data,
        positive=str,
        negative=(str, NoneType),
        one_vs_rest=bool,
        blank_is_negative=bool,
    )
    classes = Classes(**data)
    _require(
        classes.negative is None
        or label_key(classes.negative) != label_key(classes.positive),
        "its two labels are the same",
    )
    return classes


def _load_sparse(data: Any) -> SparseLayout:
    _check_fields(data, base=int, width=int)
    layout = SparseLayout(**data)
    _require(layout.base in (0, 1), "the index base is not 0 or 1")
    _require(1 <= layout.width <= MAX_INDEX + 1, "the width is out of range")
    return layout


def _load_table(data: Any) -> TableLayout:
    _check_fields(
        data,
        label=(str, NoneType),
        columns=list,
        names=list,
        has_header=bool,
        separator=(str, NoneType),
    )
    separator = data["separator"]
    _require(
        separator is None or can_separate(separator), "its separator cannot be one"
    )
    names = _load_texts(data["names"], "the column names")
    _require(len(names) <= MAX_COLUMNS, "it has too many columns")
    columns = [_load_column(column) for column in data["columns"]]
    labels = [] if data["label"] is None else [data["label"]]
    used = _load_texts(labels + [c.name for c in columns], "the columns used")
    _require(bool(columns), "it has no features")
    _require(set(used) <= set(names), "it uses a column that it does not name")
    return TableLayout(**data | {"names": names, "columns": columns})


def _load_column(data: Any) -> Column:
    _check_fields(
        data,
        name=str,
        kind=str,
        style=(str, NoneType),
        unit=str,
        categories=list,
        n_one_hot=int,
    )
    what = f"column {data['name']!r}"
    categories = _load_texts(data["categories"], f"the categories of {what}")
    column = Column(**data | {"categories": categories})
    _require(column.kind in KINDS, f"{what} is of an unknown kind")
    styles = DATE_STYLES if column.kind in DATE_PARTS else NUMBER_STYLES
    _require(column.style in (None, *styles), f"{what} has an unknown style")
    _require(
        0 <= column.n_one_hot <= MAX_CATEGORIES
        and 0 <= len(categories) - column.n_one_hot <= len(LATE_CODES),
        f"{what} has the wrong number of categories",
    )
    return column


def _load_texts(texts: list[Any], what: str) -> list[str]:
    _require(all(isinstance(text, str) for text in texts), f"{what} are not all text")
    _require(len(set(texts)) == len(texts), f"{what} repeat")
    return list(texts)


def _check_fields(data: Any, /, **types: type | tuple[type, ...]) -> None:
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
