"""Learn a table's schema from its first rows."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from koil.io._cells import MISSING, TRUTH, key, read_date, read_number
from koil.io._columns import Column
from koil.io._labels import infer_classes, label_key
from koil.io._names import Names
from koil.io._options import Options
from koil.io._report import Report, listed, shown
from koil.io._rows import Rows, as_text, distinct, matches
from koil.io._schema import Schema, TableLayout

DEFAULT_MAX_CATEGORIES = 32

_PLAIN_NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]"
    r"|^(index|row|row.?(id|no|number)|unnamed: 0|#)$)"
    r"|[a-z]I[Dd]$"
)
_ENOUGH_TO_TELL = 50  # Rows that must all differ before values alone suggest an ID.


def infer_schema(
    sample: Rows,
    header: Names,
    options: Options,
    report: Report,
    *,
    has_header: bool,
    separator: str | None,
) -> Schema:
    assert options.label is not None
    label = header.choose(options.label, "--label", report)
    if header.names[label] in header.repeated:
        raise report.error(
            f"more than one column is called {shown(header.names[label])}, so the "
            "label is ambiguous. Rename one."
        )
    if header.repeated:
        report.warn(
            f"more than one column is called {listed(sorted(header.repeated))}. They "
            "are told apart by their order."
        )
    roles = _roles(header, label, options, report)
    classes = infer_classes(sample.cells.column(label), options, report)
    missing = MISSING | {key(text) for text in options.missing}

    # Rows of totals or units have no label, and say nothing of their columns.
    texts, places = distinct(sample.cells.column(label))
    labelled = np.array(
        [label_key(text) not in missing - {"none", "-"} for text in texts]
    )
    if labelled.any():
        sample = sample.where(labelled[places])

    columns = []
    for place, name in enumerate(header.names):
        role, cells = roles.get(place), sample.cells.column(place)
        if role in ("--label", "--ignore", "--id"):
            continue
        if not is_flat(cells.type):
            report.warn(f"column {shown(name)} holds {cells.type}, and is left out.")
            continue
        counts = _count(cells, missing)
        unnamed = has_header and place in header.unnamed
        if unnamed and not counts:
            continue
        column = _infer_column(name, cells, counts, role, options)
        if role or not _is_left_out_as_id(column, counts, unnamed, report):
            columns.append(column)
    if not columns:
        raise report.error("there is no column to learn from besides the label.")
    layout = TableLayout(
        header.names[label], columns, header.names, has_header, separator
    )
    return Schema(layout, classes, sorted({key(text) for text in options.missing}))


def is_flat(kind: pa.DataType) -> bool:
    """Whether cells of this type can be read as numbers or text."""
    try:
        pa.nulls(0, kind).cast(pa.string())
    except pa.ArrowException:
        return False
    return not (pa.types.is_nested(kind) or "binary" in str(kind))


def _roles(
    header: Names, label: int, options: Options, report: Report
) -> dict[int, str]:
    """Map the columns that options name to those options."""
    roles = {label: "--label"}
    named = {
        "--ignore": options.ignore,
        "--text": options.text,
        "--numeric": options.numeric,
    }
    for flag, names in named.items():
        for name in names:
            place = header.choose(name, flag, report)
            if roles.setdefault(place, flag) != flag:
                raise report.error(
                    f"column {shown(name)} is named by both {roles[place]} and {flag}."
                )
    if options.id_column is not None:
        roles.setdefault(header.choose(options.id_column, "--id", report), "--id")
    return roles


def _count(cells: pa.Array, missing: frozenset[str]) -> Counter[str]:
    """Count the values that are not missing, in order of appearance."""
    texts, places = distinct(cells)
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(places).tolist(), strict=True):
        if (value := key(text)) not in missing:
            counts[value] += count
    return counts


def _infer_column(
    name: str, cells: pa.Array, counts: Counter[str], role: str | None, options: Options
) -> Column:
    if role != "--text":
        if pa.types.is_boolean(cells.type):
            return Column(name, "flag")
        if pa.types.is_timestamp(cells.type) and not counts:
            return Column(name, "datetime")
        if pa.types.is_date(cells.type):
            return Column(name, "date")
        if 2 * matches(as_text(cells), _PLAIN_NUMBER).sum() > len(cells):
            return Column(name, "number")
        # A few words among numbers are faults, to be reported with their lines.
        unit, n_numbers = _commonest_unit(counts)
        if role == "--numeric" or 2 * n_numbers >= counts.total():
            return Column(name, "number", unit=unit)
        dates = [text for text in counts if read_date(text)]
        if 2 * sum(counts[text] for text in dates) >= counts.total():
            timed = any(":" in text for text in dates)
            return Column(name, "datetime" if timed else "date")
        # A lone "f" or "n" could as well stand for female or north.
        if counts.keys() <= TRUTH.keys() and (
            len({TRUTH[text] for text in counts}) == 2 or min(map(len, counts)) > 1
        ):
            return Column(name, "flag")
    common = dict(counts.most_common(options.max_categories or DEFAULT_MAX_CATEGORIES))
    categories = [text for text in counts if text in common]
    return Column(name, "text", categories=categories, n_one_hot=len(categories))


def _commonest_unit(counts: Counter[str]) -> tuple[str, int]:
    """Return the usual unit, and how many cells are numbers with it or with none."""
    units: Counter[str] = Counter()
    for text, count in counts.items():
        readings, unit = read_number(text)
        if readings:
            units[unit] += count
    n_bare = units.pop("", 0)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    return unit, count + n_bare


def _is_left_out_as_id(
    column: Column, counts: Counter[str], unnamed: bool, report: Report
) -> bool:
    """Warn of a column that looks like an ID, and say whether there is no doubt."""
    n_rows, name = counts.total(), shown(column.name)
    whole = column.kind == "number" and all(t.lstrip("-").isdecimal() for t in counts)
    if n_rows < 2 or not (whole or column.kind == "text"):
        return False
    named = bool(_ID_NAME.search(column.name))
    unique = len(counts) >= 0.98 * n_rows
    telling = unique and n_rows >= _ENOUGH_TO_TELL
    if (unique and (named or unnamed)) or (telling and not whole):
        flag = "--numeric" if whole else "--text"
        report.warn(
            f"column {name} looks like an ID, as its values do not repeat, and is left "
            f"out. Name it with --id or --ignore to confirm, or with {flag} to use it."
        )
        return True
    if named or (telling and _counts_up(list(counts))):
        report.warn(
            f"column {name} looks like an ID, but is used as a feature. Name it with "
            "--ignore to leave it out, or with --text or --numeric to confirm."
        )
    return False


def _counts_up(numbers: list[str]) -> bool:
    """Whether distinct whole numbers rise throughout, or leave no gaps."""
    values = np.array([float(text) for text in numbers])
    return bool(
        (values[1:] > values[:-1]).all() or values.max() - values.min() < len(values)
    )
