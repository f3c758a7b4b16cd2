"""One column's values, in a form that the scanners can walk."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from koil._features.arrow import text_chunks
from koil._features.plain import Plain, plain, text_of
from koil._features.scanner import Scanner

EXACT = 2**53  # From here on, float64 skips whole numbers.
_IN_NUMPY = (nw.Boolean, nw.Datetime, nw.Date, nw.Duration)


@dataclass(frozen=True)
class Texts:
    """UTF-8 cut into cells. An empty one is missing."""

    data: bytes
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, starts=self.starts[rows], stops=self.stops[rows])

    def may_hold(self, character: str) -> bool:
        start, stop = self.starts.min(initial=len(self.data)), self.stops.max(initial=0)
        return self.data.find(character.encode(), start, stop) >= 0

    def tolist(self) -> list[Plain]:
        spans = zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [self.data[a:b].decode(errors="replace") or None for a, b in spans]


# An array holds float64, int64, datetime64 or objects.
Series: TypeAlias = Texts | NDArray[Any]


def as_series(values: Any) -> Series:
    """Take a sequence, an array, or a column of any library of frames."""
    if isinstance(values, Texts):
        return values
    if isinstance(values, list | tuple | range):
        return np.fromiter(values, object, len(values))
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return _from_numpy(values)
    if hasattr(values, "__arrow_c_array__") and hasattr(values, "type"):
        import pyarrow as pa  # Which made it. Its plain arrays have no stream.

        values = pa.chunked_array([values])
    if (texts := _from_arrow_text(values)) is not None:
        return texts
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_narwhals(series)
    return _from_numpy(np.asarray(values, object))


def _from_numpy(values: Any) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"Expected one value a row, got shape {array.shape}.")
    if np.ma.is_masked(values):
        return np.fromiter(values.tolist(), object, len(array))
    kind = array.dtype.kind
    if kind == "f":
        return array.astype(np.float64, copy=False)
    if kind == "i" or (kind == "u" and array.max(initial=0) < 2**63):
        return array.astype(np.int64, copy=False)
    if kind == "m":
        return array / np.timedelta64(1, "s")
    return array if kind in "MO" else array.astype(object)


def _from_arrow_text(values: Any) -> Texts | None:
    try:
        stream = values.__arrow_c_stream__()
    except Exception:  # pandas needs pyarrow for it, and categories of one type.
        return None
    chunks = text_chunks(stream)
    if not chunks:
        return None
    if len(chunks) == 1:
        return Texts(*chunks[0])
    data, starts, stops = zip(*chunks, strict=True)
    shifts = [0, *accumulate(map(len, data[:-1]))]
    return Texts(
        b"".join(data),
        np.concatenate([a + shift for a, shift in zip(starts, shifts, strict=True)]),
        np.concatenate([b + shift for b, shift in zip(stops, shifts, strict=True)]),
    )


def _from_narwhals(series: nw.Series[Any]) -> Series:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):  # As text, digits are never a magnitude.
        return as_series([text_of(plain(v)) or None for v in series.to_list()])
    if dtype in (nw.Int128, nw.UInt128):
        return as_series(series.to_list())
    if dtype.is_integer() and series.null_count():
        values = series.to_numpy()
        if values.dtype == np.float64 and not (np.abs(values) >= EXACT).any():
            return values
    elif dtype.is_integer() or dtype.is_float() or dtype in _IN_NUMPY:
        return _from_numpy(series.to_numpy())
    return as_series(series.to_list())


def plain_values(series: Series) -> list[Plain]:
    if isinstance(series, Texts) or series.dtype == np.int64:
        return series.tolist()
    if series.dtype == np.float64:
        return [value if value == value else None for value in series.tolist()]
    if series.dtype.kind == "M":
        unit: Any = "D" if holds_days(series) else "s"
        texts = np.datetime_as_string(series.astype(f"M8[{unit}]")).tolist()
        return [None if text == "NaT" else text.replace("T", " ") for text in texts]
    return [value if type(value) is str else plain(value) for value in series.tolist()]


def count_texts(series: Series) -> Counter[str]:
    """Count the values as a file would spell them, in order of appearance."""
    if isinstance(series, Texts) or series.dtype.kind not in "if":
        return Counter(
            v if type(v) is str else text_of(v) for v in plain_values(series)
        )
    counts = Counter(plain_values(series))
    return Counter({text_of(value): count for value, count in counts.items()})


def holds_days(moments: NDArray[Any]) -> bool:
    return np.datetime_data(moments.dtype)[0] in "YMWD"


def scan(series: Series, scanner: Scanner, out: NDArray[np.float64]) -> None:
    """Write each value's cells to its row of `out`, which holds NaN so far."""
    if isinstance(series, Texts):
        scanner.scan_texts(series.data, series.starts, series.stops, out)
    elif series.dtype == np.float64:
        scanner.scan_floats(series, out)
    elif series.dtype == np.int64:
        scanner.scan_integers(series, out)
    elif series.dtype == object:
        scanner.scan_objects(series.tolist(), out)
    else:
        scanner.scan_moments(series, out)


def scanned(series: Series, scanner: Scanner) -> NDArray[np.float64]:
    """Return the cells of a scanner that gives one for each value."""
    out = np.full((len(series), 1), np.nan)
    scan(series, scanner, out)
    return out[:, 0]
