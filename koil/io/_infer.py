"""Turn the options of `read` and a file's first rows into a schema."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from koil._features import Classes, Hints, Schema, infer_classes
from koil._features.cells import MISSING, key
from koil._features.columns import Column
from koil._features.hints import conflict
from koil._features.infer import infer_columns
from koil._features.labels import label_key
from koil._features.layouts import TableLayout
from koil._features.names import Names
from koil._features.one_hot_kinds import DEFAULT_MAX_CATEGORIES
from koil._features.plain import text_of
from koil._features.report import Reporter, listed, shown
from koil._features.series import as_series, plain_values
from koil._features.tables import ColumnTable
from koil.io._options import Options
from koil.io._rows import Chunk, Table, as_text


def infer_schema(
    table: Table, sample: Chunk | None, options: Options, report: Reporter
) -> Schema:
    header = table.header
    label = _label(table, options, report)
    roles, keep_case = _roles(header, label, options, report)
    if sample is None and not options.frozen:
        raise report.error("there are no rows below the header.")
    labels = pa.nulls(0)
    if sample is not None and label is not None:
        labels = sample.cells[header.names.index(label)]
    if not is_flat(labels.type):
        raise report.error(f"the label column holds {labels.type}.")
    classes = classes_of(labels, options, report)

    if options.features is not None:
        columns = _fitted_columns(header, label, roles, options.features, report)
    else:
        assert sample is not None
        if not options.blank_is_negative:
            sample = _labelled(sample, labels, options)
        columns = _columns(table, sample, roles, keep_case, options, report)
    if not columns:
        raise report.error("there is no column to learn from besides the label.")
    layout = TableLayout(
        label, columns, list(header.names), table.has_header, table.separator
    )
    version = 2 if options.hashed and options.features is None else 1
    return Schema(layout, classes, options.missing_keys, version)


def classes_of(labels: pa.Array, options: Options, report: Reporter) -> Classes:
    is_named = options.positive or options.negative
    # If frozen, no more rows can be awaited, and these may have no labels.
    return infer_classes(
        ["1"] if options.frozen and not is_named else labels,
        positive=options.positive,
        negative=options.negative,
        one_vs_rest=options.one_vs_rest,
        blank_is_negative=options.blank_is_negative,
        missing=options.missing_keys,
        report=report,
    )


def is_flat(kind: pa.DataType) -> bool:
    """Whether cells of this type can be read as numbers or text."""
    try:
        pa.nulls(0, kind).cast(pa.string())
    except pa.ArrowException:
        return False
    return not (pa.types.is_nested(kind) or "binary" in str(kind))


def _label(table: Table, options: Options, report: Reporter) -> str | None:
    header, given = table.header, options.label or table.label
    if given is None:
        if options.frozen:
            return None
        raise report.error(
            "name the label column with `label=`. The columns are "
            f"{listed(header.names)}."
        )
    label = header.names[header.choose(given, "label", report)]
    if label in header.repeated:
        raise report.error(
            f"more than one column is called {shown(given)}, so the label is "
            "ambiguous. Rename one."
        )
    return label


def _roles(
    header: Names, label: str | None, options: Options, report: Reporter
) -> tuple[dict[str, str], set[str]]:
    def named(option: str, names: Iterable[str | None]) -> list[str]:
        places = (header.choose(n, option, report) for n in names if n is not None)
        return [header.names[place] for place in places]

    hints = Hints(
        categories=named("categories", options.text),
        words=named("words", options.words),
        numbers=named("numbers", options.numeric),
        ignore=named("ignore", options.ignore),
        time=named("time", [options.time]),
        keep_case=options.keep_case is True or named("keep_case", options.case_names),
    )
    roles, keep_case = hints.resolve(header.names, report)
    weight = named("weight", [options.weight])
    if label in roles or label in weight:
        assert label is not None
        raise conflict(label, "label", roles.get(label, "weight"), report)
    for name in filter(
        None, [label, *weight, *named("id_column", [options.id_column])]
    ):
        roles.setdefault(name, "ignore")
    return roles, keep_case


def _labelled(sample: Chunk, labels: pa.Array, options: Options) -> Chunk:
    """Rows of totals or units have no label, and say nothing of their columns."""
    blanks = (MISSING - {"none", "-"}) | set(options.missing_keys)
    blanks -= set(map(key, [*options.positive, *options.negative]))
    values = plain_values(as_series(labels))
    has_label = {v: label_key(text_of(v)) not in blanks for v in set(values)}
    if not any(has_label.values()):
        return sample
    return sample.where(np.array([has_label[value] for value in values]))


def _columns(
    table: Table,
    sample: Chunk,
    roles: dict[str, str],
    keep_case: set[str],
    options: Options,
    report: Reporter,
) -> list[Column]:
    header = table.header
    if repeated := sorted(header.repeated):
        report.warn(
            f"more than one column is called {listed(repeated)}. They are told apart "
            "by their order."
        )
    series = {}
    for name, cells in zip(header.names, sample.cells.columns, strict=True):
        if roles.get(name) == "ignore":
            continue
        if not is_flat(cells.type):
            report.warn(f"column {shown(name)} holds {cells.type}, and is left out.")
        elif options.hashed or roles.get(name) != "categories":
            series[name] = as_series(cells)
        else:
            series[name] = as_series(as_text(cells))
    # Version 1 has always looked into Parquet's text for numbers.
    declared = table.declared if options.hashed or report.unit != "row" else ()
    max_categories = options.max_categories or DEFAULT_MAX_CATEGORIES
    return infer_columns(
        ColumnTable(series, len(sample.lines)),
        list(series),
        roles,
        keep_case,
        report,
        missing=MISSING | set(options.missing_keys),
        undeclared={n for place, n in enumerate(header.names) if place not in declared},
        unnamed={header.names[place] for place in header.unnamed if table.has_header},
        max_categories=None if options.hashed else max_categories,
    )


def _fitted_columns(
    header: Names,
    label: str | None,
    roles: dict[str, str],
    features: int | Sequence[str],
    report: Reporter,
) -> list[Column]:
    """Return the columns for a model that was fitted on numbers in Python."""
    free = [name for name in header.names if roles.get(name) != "ignore"]
    if not isinstance(features, int):
        free = [header.names[place] for place in header.match(features, report)]
        if label in free:
            raise report.error("the label column is one of the model's features.")
    elif len(free) != features:
        raise report.error(
            f"the model takes {features} columns by their order, but there are "
            f"{len(free)}. Name any others with `label=`, `id_column=` or `ignore=`."
        )
    return [Column(name, "number") for name in free]
