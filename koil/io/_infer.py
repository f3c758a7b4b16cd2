"""Learn a table's schema from its first rows."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from koil.io._cells import MISSING, TRUTH, key, read_date, read_number, read_time
from koil.io._columns import CLOCK_KINDS, Column
from koil.io._labels import infer_classes, label_key
from koil.io._names import Names
from koil.io._options import Options
from koil.io._position import follows_the_rows, is_left_out_as_id, warn_if_rising
from koil.io._report import Reporter, listed, shown
from koil.io._rows import Chunk, Table, as_text, distinct, matches
from koil.io._schema import Schema, TableLayout

DEFAULT_MAX_CATEGORIES = 32

_NOT_FEATURES = ("--label", "--ignore", "--id")
_PLAIN_NUMBER = r"^[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?$"


def infer_schema(
    table: Table, sample: Chunk | None, options: Options, report: Reporter
) -> Schema:
    header = table.header
    if options.label is None and not options.frozen:
        raise report.error(
            f"name the label column with --label. The columns are "
            f"{listed(header.names)}."
        )
    roles = _roles(header, options, report)
    label = next((place for place, role in roles.items() if role == "--label"), None)
    if sample is None and not options.frozen:
        raise report.error("there are no rows below the header.")
    labels = pa.nulls(0) if sample is None or label is None else sample.cells[label]
    if not is_flat(labels.type):
        raise report.error(f"the label column holds {labels.type}.")
    classes = infer_classes(labels, options, report)
    extra_missing = {key(text) for text in options.missing}

    if options.features is not None:
        columns = _fitted_columns(header, roles, options.features, report)
    else:
        assert sample is not None
        missing = MISSING | extra_missing
        # Rows of totals or units have no label, and say nothing of their columns.
        texts, places = distinct(labels)
        labelled = np.array(
            [label_key(t) not in missing - {"none", "-"} for t in texts]
        )
        if labelled.any() and not options.blank_is_negative:
            sample = sample.where(labelled[places])
        columns = list(_infer_columns(table, sample, roles, missing, options, report))
    if not columns:
        raise report.error("there is no column to learn from besides the label.")
    layout = TableLayout(
        None if label is None else header.names[label],
        columns,
        header.names,
        table.has_header,
        table.separator,
    )
    return Schema(layout, classes, sorted(extra_missing))


def _fitted_columns(
    header: Names,
    roles: dict[int, str],
    features: int | Sequence[str],
    report: Reporter,
) -> list[Column]:
    """Return the columns for a model that was fitted on numbers in Python."""
    free = [p for p in range(len(header.names)) if roles.get(p) not in _NOT_FEATURES]
    if not isinstance(features, int):
        free = header.match(features, report)
        if "--label" in map(roles.get, free):
            raise report.error("the label column is one of the model's features.")
    elif len(free) != features:
        raise report.error(
            f"the model takes {features} columns by their order, but there are "
            f"{len(free)}. Name any others with --label, --id or --ignore."
        )
    return [Column(header.names[place], "number") for place in free]


def _infer_columns(
    table: Table,
    sample: Chunk,
    roles: dict[int, str],
    missing: frozenset[str],
    options: Options,
    report: Reporter,
) -> Iterator[Column]:
    if repeated := sorted(table.header.repeated):
        report.warn(
            f"more than one column is called {listed(repeated)}. They are told apart "
            "by their order."
        )
    for place, name in enumerate(table.header.names):
        role, cells = roles.get(place), sample.cells.column(place)
        if role in _NOT_FEATURES:
            continue
        if not is_flat(cells.type):
            report.warn(f"column {shown(name)} holds {cells.type}, and is left out.")
            continue
        numbers = _plain_numbers(cells)
        if role != "--text" and (numbers != np.floor(numbers)).any():
            column = Column(name, "number")  # Fractions spare a wide table the rest.
        else:
            counts = _count(cells, missing)
            unnamed = table.has_header and place in table.header.unnamed
            if unnamed and not counts:
                continue
            column = _infer_column(name, cells, counts, role, options)
            if not role and is_left_out_as_id(column, counts, unnamed, report):
                continue
        if column.kind in CLOCK_KINDS and follows_the_rows(cells):
            column.kind = CLOCK_KINDS[column.kind]
        if column.kind == "number" and not role:
            warn_if_rising(name, numbers, report)
        yield column


def is_flat(kind: pa.DataType) -> bool:
    """Whether cells of this type can be read as numbers or text."""
    try:
        pa.nulls(0, kind).cast(pa.string())
    except pa.ArrowException:
        return False
    return not (pa.types.is_nested(kind) or "binary" in str(kind))


def _roles(header: Names, options: Options, report: Reporter) -> dict[int, str]:
    """Map the columns that options name to those options."""
    roles: dict[int, str] = {}
    named = {
        "--label": [] if options.label is None else [options.label],
        "--ignore": options.ignore,
        "--text": options.text,
        "--numeric": options.numeric,
    }
    for flag, names in named.items():
        for name in names:
            place = header.choose(name, flag, report)
            if flag == "--label" and header.names[place] in header.repeated:
                raise report.error(
                    f"more than one column is called {shown(name)}, so the label is "
                    "ambiguous. Rename one."
                )
            if roles.setdefault(place, flag) != flag:
                raise report.error(
                    f"column {shown(name)} is named by both {roles[place]} and {flag}."
                )
    if options.id_column is not None:
        roles.setdefault(header.choose(options.id_column, "--id", report), "--id")
    return roles


def _plain_numbers(cells: pa.Array) -> NDArray[np.float64]:
    """Return the finite values, or none unless every cell is plainly a number."""
    try:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return np.empty(0)
    return values[np.isfinite(values)]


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
    max_categories = options.max_categories or DEFAULT_MAX_CATEGORIES
    if role != "--text":
        if pa.types.is_boolean(cells.type):
            return Column(name, "flag")
        if pa.types.is_timestamp(cells.type) and not counts:
            return Column(name, "datetime")
        if pa.types.is_date(cells.type):
            return Column(name, "date")
        if not counts and role is None:
            return Column(name, "empty")
        if role == "--numeric" or not _is_graded(counts, max_categories):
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
        if 2 * sum(counts[text] for text in counts if read_time(text)) > counts.total():
            return Column(name, "time")
        # A lone "f" or "n" could as well stand for female or north.
        if counts.keys() <= TRUTH.keys() and (
            len({TRUTH[text] for text in counts}) == 2 or min(map(len, counts)) > 1
        ):
            return Column(name, "flag")
    common = dict(counts.most_common(max_categories))
    categories = [text for text in counts if text in common]
    return Column(name, "text", categories=categories, n_one_hot=len(categories))


def _is_graded(counts: Counter[str], max_categories: int) -> bool:
    """Whether a few values, like 1, 2 and "3+", have too many words to be faults."""
    if len(counts) > max_categories:
        return False
    n_words = counts.total() - _commonest_unit(counts)[1]
    return n_words >= max(10, counts.total() / 20)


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
