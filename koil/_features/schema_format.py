"""A schema as JSON, and back with every part checked."""

from dataclasses import asdict
from types import NoneType
from typing import Any

from koil._features.cells import DATE_STYLES, NUMBER_STYLES
from koil._features.columns import DATE_KINDS, LATE_CODES, ONE_HOT_KINDS, ROLES, Column
from koil._features.labels import Classes, identities
from koil._features.layouts import SparseLayout, TableLayout, can_separate
from koil._features.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_INDEX, MAX_WORDS

_KINDS = {1: ONE_HOT_KINDS, 2: ROLES}
# Written only where they are set, since the first release does not know them.
_LATER_KEYS = {"keep_case": False, "n_words": 0}


def dump(
    layout: TableLayout | SparseLayout,
    classes: Classes | None,
    missing: list[str],
    version: int,
) -> dict[str, Any]:
    saved = asdict(layout)
    for column in saved.get("columns", ()):
        for name in _LATER_KEYS:
            if not column[name]:
                del column[name]
    return {
        "version": version,
        "kind": "table" if isinstance(layout, TableLayout) else "libsvm",
        "layout": saved,
        "classes": classes
        and {
            "positive": _one_or_list(classes.positives),
            "negative": _one_or_list(classes.negatives),
            "one_vs_rest": classes.one_vs_rest,
            "blank_is_negative": classes.blank_is_negative,
        },
        "missing": list(missing),
    }


def _one_or_list(labels: list[str]) -> str | list[str] | None:
    return labels[0] if len(labels) == 1 else list(labels) or None


def load(
    data: Any,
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
    _require(classes is not None or version > 1 or not is_table, "it has no classes")
    return (
        _load_table(layout, version) if is_table else _load_sparse(layout),
        None if classes is None else _load_classes(classes),
        _load_texts(data["missing"], "the spellings of missing"),
        version,
    )


def _load_classes(data: Any) -> Classes:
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


def _load_sparse(data: Any) -> SparseLayout:
    _check_fields(data, base=int, width=int)
    layout = SparseLayout(**data)
    _require(layout.base in (0, 1), "the index base is not 0 or 1")
    _require(1 <= layout.width <= MAX_INDEX + 1, "the width is out of range")
    return layout


def _load_table(data: Any, version: int) -> TableLayout:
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
    columns = [_load_column(column, version) for column in data["columns"]]
    labels = [] if data["label"] is None else [data["label"]]
    used = _load_texts(labels + [c.name for c in columns], "the columns used")
    _require(sum(c.kind == "clock" for c in columns) < 2, "it has two clocks")
    _require(bool(columns), "it has no features")
    _require(set(used) <= set(names), "it uses a column that it does not name")
    return TableLayout(**data | {"names": names, "columns": columns})


def _load_column(data: Any, version: int) -> Column:
    data = _LATER_KEYS | data if isinstance(data, dict) else data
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
