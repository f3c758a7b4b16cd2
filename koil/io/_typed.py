"""Split lines into cells, for the text formats that declare each column's type."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from koil._features.report import Reporter, shown
from koil.io._rows import Chunk, matches, without_bad_rows

NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan))"


def split_cells(
    texts: Chunk, separator: str, width: int, faults: dict[int, str]
) -> tuple[pa.Array, Chunk]:
    """Return the cells of all lines that have `width` of them, and those lines."""
    rows = pc.split_pattern(texts.cells[0], separator)
    counts = np.diff(rows.offsets.to_numpy())
    fits = counts == width
    for line, count in zip(texts.lines[~fits], counts[~fits], strict=True):
        faults.setdefault(int(line), f"expected {width} cells but found {count}.")
    return (rows if fits.all() else rows.filter(fits)).flatten(), texts.where(fits)


def typed_rows(
    cells: pa.Array,
    texts: Chunk,
    numbers: Sequence[str | None],
    faults: dict[int, str],
    report: Reporter,
) -> Iterator[Chunk]:
    """Deal cells into columns. `numbers` has the name of each that is numeric."""
    columns = []
    for place, name in enumerate(numbers):
        column = cells.take(np.arange(place, len(cells), len(numbers)))
        if name is not None:
            column = _as_numbers(column, name, texts, faults)
        columns.append(column)
    return without_bad_rows(Chunk.of(columns, texts.lines), faults, report)


def _as_numbers(
    cells: pa.Array, name: str, texts: Chunk, faults: dict[int, str]
) -> pa.Array:
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        good = matches(cells, f"^({NUMBER}|[-+]?(?i:inf|infinity))$")
        bad = ~good & cells.is_valid().to_numpy(zero_copy_only=False)
        for line, text in zip(
            texts.lines[bad], cells.filter(bad).to_pylist(), strict=True
        ):
            reason = (
                f"column {shown(name)} is declared a number, but holds {shown(text)}."
            )
            faults.setdefault(int(line), reason)
        cells = pc.if_else(good, cells, None)
        values = cells.cast(pa.float64())
    # An ID must keep every digit, and Arrow writes a larger float with an exponent.
    if (pc.max(pc.abs(values)).as_py() or 0) >= 10**10:
        for whole in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(whole)
    return values


def with_nulls(cells: pa.Array, spellings: Sequence[str]) -> pa.Array:
    is_missing = pc.is_in(cells, pa.array(spellings, pa.string()))
    return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells
