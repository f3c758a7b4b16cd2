"""Which kind of column some values make."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from koil._records.cells import (
    ADDRESS,
    BYTES,
    EXACT,
    TRUTH,
    Plain,
    as_decimal,
    has_lost_digits,
    key,
    plain,
    read_number,
    read_scaled,
    scale_of,
    spaced,
    text_of,
)
from koil._records.limits import LONGEST_TEXT, MAX_QUANTITY, MAX_WORDS
from koil._records.names import (
    loose,
)
from koil._records.parsing import unix_seconds
from koil._records.readers import (
    CODE,
    EARLIEST_UNIX_TIME,
    LOST_DIGITS,
    BadCell,
    CategoryReader,
    MomentReader,
    NumberReader,
    Setting,
)
from koil._records.report import Reporter, listed, shown
from koil._records.schema import DAYS, SECONDS, Column
from koil._records.tables import (
    Floats,
    Series,
    as_series,
    count_texts,
    plain_values,
    scanned,
)
from koil._records.times import (
    DATE_STYLES,
    find_format,
    fits_format,
    in_utc,
    names_year,
    read_compact_date,
    read_date,
    read_formatted,
    read_time,
    split_zone,
)

ENOUGH_TO_TELL = 50  # Rows it takes before values alone suggest an ID or a clock.
SETTLE_IT = (
    "Name it with `ignore=` to leave it out, or with `categories=` or `numbers=` to "
    "confirm."
)

_ROW_NAME = r"^(index|row|row.?(id|no|number)|unnamed: 0|#)$"
ROW_NAME = re.compile(rf"(?i)^(id)?$|{_ROW_NAME}")
ID_NAME = re.compile(rf"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|{_ROW_NAME})|[a-z]I[Dd]$")
_TIME_NAME = re.compile(r"(?i)time|date|epoch|(^|[\W_])(ts|at)$")
_DATE_WORD = re.compile(r"(?<!\bto )\b(date|datetime)\b|ed (at|on)$|^day$")
_TIME_WORD = re.compile(r"\b(time|timestamp|ts)\b")
_PACKED_FORMATS = {  # By their digits.
    10: "%Y%m%d%H",
    12: "%Y%m%d%H%M",
    14: "%Y%m%d%H%M%S",
    17: "%Y%m%d%H%M%S%f",
}
_SERIAL_2000, _SERIAL_2040 = 36_526, 51_136
_YEAR_2100 = 4_102_444_800
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A column called just so holds these things; one whose name ends so, their labels.
_THINGS = frozenset(
    {"account", "card", "client", "customer", "member", "patient", "user"}
    | {"merchant", "seller", "shop", "store", "vendor", "product", "sku"}
    | {"device", "host", "machine", "terminal", "ip", "zip", "postcode"}
)
_LABELS = frozenset({"code", "ip", "key", "nbr", "no", "nr", "number", "ref"})
_DAY = 86_400
_FEW_VALUES = 20  # So many may be a list of choices.


# One column's values

_PROBES = 24
_BARE = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", re.ASCII)
_LONG_WHOLE = re.compile(r"[-+]?(\d{16,})(\.0+)?", re.ASCII)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?")


class _PlainNumbers(NumberReader):
    """Refuses any number that needs a style or a unit, and all but missing text."""

    def read(self, value: Plain, row: int) -> float:
        text = self._folded(value)
        if key(text) in self.missing:
            return math.nan
        if not _PLAIN_NUMBER.fullmatch(text := key(text) if "," in text else text):
            raise ValueError
        return float(text)


class _AnyMoments(MomentReader):
    def read_cell(self, value: object, row: int) -> float:
        text = text_of(plain(value))[: MAX_QUANTITY + 1]
        text, zone = split_zone(text, self.column.time_format)
        readings = self._local_readings(text if self.has_format else key(text))
        seconds = readings.get(self.style or "", math.nan)
        if zone and self.style in readings:
            with suppress(ValueError):  # A time in an unknown zone is still a time.
                return in_utc(seconds, zone, "")
        return seconds


@dataclass
class ColumnSample:
    """One column of the first rows, looked at in several ways, each only when asked."""

    name: str
    series: Series
    missing: frozenset[str]
    hint: str | None = None
    time_format: str = ""
    keep_case: bool = False
    is_declared: bool = False  # Its file says that it holds names.
    is_unnamed: bool = False

    @property
    def setting(self) -> Setting:
        return Setting(self.missing)

    @property
    def holds_moments(self) -> bool:
        return isinstance(self.series, np.ndarray) and self.series.dtype.kind == "M"

    @property
    def holds_text(self) -> bool:
        is_typed = isinstance(self.series, np.ndarray) and self.series.dtype != object
        return not is_typed and str in self.types

    @cached_property
    def values(self) -> list[Plain]:
        return plain_values(self.series)

    @cached_property
    def types(self) -> set[type]:
        """The types of the plain values, but for None."""
        if not isinstance(self.series, np.ndarray) or self.series.dtype.kind == "M":
            return {str}
        if self.series.dtype != object:
            return {float if self.series.dtype.kind == "f" else int}
        return set(map(type, self.values)) - {type(None)}

    @cached_property
    def hashes(self) -> Floats:
        """Each row's category, or NaN if it is missing."""
        return scanned(self.series, CategoryReader(Column("", ""), self.setting))

    @cached_property
    def present(self) -> Series:
        if self.holds_moments:
            return self.series[~np.isnat(np.asarray(self.series))]
        is_float = isinstance(self.series, np.ndarray) and self.series.dtype.kind == "f"
        if is_float and not self.missing:
            return self.series[~np.isnan(np.asarray(self.series))]
        return self.series[~np.isnan(self.hashes)]

    @cached_property
    def n_distinct(self) -> int:
        return len(np.unique(self.hashes[~np.isnan(self.hashes)]))

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each key occurs, in order of appearance."""
        counts: Counter[str] = Counter()
        for text, count in self.spellings.items():
            counts[key(text[:LONGEST_TEXT])] += count
        return counts

    @cached_property
    def spellings(self) -> Counter[str]:
        return count_texts(self.present)

    def spread(self, n_values: int) -> list[str]:
        """Return up to so many texts, from all over the sample."""
        n_present = len(self.present)
        rows = np.arange(min(n_values, n_present)) * max(n_present / n_values, 1)
        values = plain_values(self.present[rows.astype(int)])
        return [text_of(value)[:LONGEST_TEXT] for value in values]

    @cached_property
    def probes(self) -> list[str]:
        return [key(text) for text in self.written_probes]

    @cached_property
    def written_probes(self) -> list[str]:
        return list(dict.fromkeys(self.spread(_PROBES)))

    def local_probes(self, form: str = "") -> list[str]:
        """Return the written probes without the names of any time zones."""
        return [split_zone(text, form)[0] for text in self.written_probes]

    def share(self, test: Callable[[str], object]) -> float:
        """Return the share of keys that pass, or 0 if a few probes all fail."""
        if not any(map(test, self.probes)):
            return 0.0
        n_passed = sum(count for text, count in self.counts.items() if test(text))
        return n_passed / self.counts.total()

    @cached_property
    def numbers(self) -> Floats | None:
        """The values that are there, if all are plainly numbers."""
        if bool in self.types:
            return None
        try:
            values = scanned(
                self.series, _PlainNumbers(Column("", "", "."), self.setting)
            )
        except BadCell:
            return None
        return values[~np.isnan(values)]

    @cached_property
    def holds_addresses(self) -> bool:
        """Whether 172.131.100.112 is an IP address here, and not billions."""
        return self.share(ADDRESS.fullmatch) >= 0.5

    @cached_property
    def units(self) -> dict[str, str]:
        """The unit of each key that is a number."""
        is_decimal = any(read_number(text)[0] for text in self.counts)
        units = {}
        for text in self.counts if is_decimal else ():
            if _BARE.fullmatch(text):
                units[text] = ""
                continue
            readings, unit = read_number(as_decimal(text))
            if readings or _PLAIN_NUMBER.fullmatch(text):
                units[text] = unit
        return units

    @cached_property
    def unit(self) -> str:
        """The commonest unit, unless most numbers are bare and it is a fault."""
        n_bare = sum(n for text, n in self.counts.items() if _BARE.fullmatch(text))
        if 2 * n_bare > len(self.series):
            return ""
        usual: Counter[str] = Counter()
        for text, unit in self.units.items():
            if unit:
                usual[unit] += self.counts[text]
        return max(usual, key=usual.__getitem__, default="")

    @cached_property
    def odd(self) -> Counter[str]:
        """The keys that are not numbers with the usual unit or with none."""
        return Counter(
            {
                text: count
                for text, count in self.counts.items()
                if self.units.get(text) not in ("", self.unit)
            }
        )

    @property
    def is_mostly_numbers(self) -> bool:
        if not any(read_number(text)[0] for text in self.probes):
            return False
        return not self.holds_addresses and 2 * self.odd.total() <= self.counts.total()

    def seconds(self, style: str, like: Column | None = None) -> Floats:
        """Return the values that are there as times, with NaN for any other."""
        column = replace(like or Column("", "moment"), style=style)
        column.unit = DAYS if column.unit == DAYS else ""
        return scanned(self.present, _AnyMoments(column, self.setting))


# Its kind

_TEXTS_LOOKED_AT = 300
_TOKEN = re.compile(r"[0-9a-z\x80-\U0010ffff]+|\S")
_WORDS = (re.compile(r"[^\W\d_]\S*"), re.compile(r"(?<![^\W_])[a-z]{2,}(?![^\W_])"))
_LONGEST_PHRASE = 12  # Words, on average.
_MIXED_CASE = re.compile(r"\S*[a-z]\d*[A-Z]\S*")
# Beside bare numbers these may change the size or the sign, so cannot be dropped.
_MAY_BE_FACTORS = frozenset(
    {"m", "mm", "mil", "mln", "mio", "mrd", "tsd", "lakh", "crore", "cr", "dr"}
    | {"thousand", "million", "billion"}
)
_SUFFIXED = re.compile(r"[-+]?\d[\d,]*(?P<fraction>\.\d+)?(?P<unit>[a-zμ]{1,4})")


def hashed_column(
    sample: ColumnSample, report: Reporter, *, provisional: bool = False
) -> Column | None:
    """Return None for a column that only numbers the rows."""
    column = _kind(sample, report, provisional)
    if column is None:
        return None
    if column.kind in ("category", "phrase", "words"):
        column.is_text = sample.numbers is None or not len(sample.numbers)
    if column.kind in ("category", "phrase", "mixed", "open"):
        column.keep_case = sample.keep_case or (
            column.kind == "category" and column.is_text and case_matters(sample)
        )
    return column


def _kind(sample: ColumnSample, report: Reporter, provisional: bool) -> Column | None:
    name, hint = sample.name, sample.hint
    if hint == "categories":
        return Column(name, "category")
    if hint == "words":
        return Column(name, "words", n_words=room_for(sample.spread(_TEXTS_LOOKED_AT)))
    if hint == "time":
        return named_clock(sample, report)
    if hint is None and sample.holds_moments and len(sample.present):
        return Column(name, "moment")
    numbers = sample.numbers
    if hint == "numbers":
        scaled = None if numbers is not None else _scaled_numbers(sample)
        unit = scaled.unit if scaled else sample.unit if numbers is None else ""
        return Column(name, "number", unit=unit)
    if numbers is not None and not len(numbers):
        return Column(name, "open")
    if sample.time_format and (column := formatted(sample, sample.time_format)):
        return column
    if not sample.is_declared:
        if column := serial_dates(sample, report):
            return column
        if numbers is not None:
            return _plain_numbers(sample, numbers, report, provisional)
        if any("," in text and has_lost_digits(text) for text in sample.probes):
            pointed = [text_of(value).replace(",", ".") for value in sample.values]
            return _kind(
                replace(sample, series=as_series(pointed)), report, provisional
            )
        if column := _scaled_numbers(sample):
            return column
        if not provisional:
            _check_units(sample, report)
        if sample.is_mostly_numbers:
            return _written_numbers(sample, provisional)
    if sample.share(read_time) > 0.5:
        return Column(name, "time")
    if column := dates_in(sample):
        return column
    if numbers is None and holds_yes_and_no(sample):
        is_boolean = sample.counts.keys() <= {"true", "false"}
        return Column(name, "flag" if is_boolean else "answer")
    return _text(sample)


def holds_yes_and_no(sample: ColumnSample) -> bool:
    if not TRUTH.keys() >= {*sample.probes} or sample.share(TRUTH.__contains__) < 1:
        return False
    # A lone "f" or "n" could as well stand for female or north.
    counts = sample.counts
    return len({TRUTH[text] for text in counts}) == 2 or min(map(len, counts)) > 1


def _plain_numbers(
    sample: ColumnSample, numbers: Floats, report: Reporter, provisional: bool
) -> Column | None:
    name, numbers = sample.name, numbers[np.isfinite(numbers)]
    if column := packed_times(sample):
        return column
    if are_times(name, numbers):
        return Column(name, "moment", unit=unit_of_times(numbers))
    is_rounded = len(numbers) > 0 and _are_rounded(sample, numbers)
    if is_rounded and not provisional and _were_ids(sample, numbers):
        raise report.error(
            f"column {shown(name)} {LOST_DIGITS}, or name it with `numbers=` if it "
            "holds sizes.",
            field=name,
        )
    if is_rounded and _names_things(sample) and has_lost_digits(float(numbers.max())):
        return Column(name, "category")  # Its reader refuses each such value.
    if not len(numbers) or not is_whole(numbers) or is_rounded:
        warn_if_rising(name, numbers, report)
        return Column(name, "number")
    if np.abs(numbers).max() >= EXACT:
        return Column(name, "category")
    is_row_name = sample.is_unnamed or bool(ROW_NAME.search(name))
    if len(numbers) >= (2 if is_row_name else ENOUGH_TO_TELL) and counts_rows(numbers):
        if is_row_name and np.ptp(numbers) < len(numbers):
            report.warn(
                f"column {shown(name)} numbers the rows, and is left out. Name it with "
                "`ignore=` to confirm, or with `categories=` to use it."
            )
            return None
        if not ID_NAME.search(name):
            report.warn(
                f"column {shown(name)} seems to number the rows, so it is read as a "
                f"name and not by its size. {SETTLE_IT}"
            )
        return Column(name, "category")
    if is_row_name or _names_things(sample):
        return Column(name, "category")
    warn_if_rising(name, numbers, report)
    if numbers.min() == 0 and numbers.max() == 1:
        return Column(name, "number")
    is_long = numbers.min() >= 1e11 and numbers.max() < 10 * numbers.min()
    is_long = is_long and not any(map(has_lost_digits, sample.values))
    return Column(name, "code", is_long=bool(is_long))


def _are_rounded(sample: ColumnSample, numbers: Floats) -> bool:
    """Whether they are whole only for being floats too large to have a fraction."""
    if np.abs(numbers).max() < EXACT:
        return False
    texts = (str(v).strip() for v in sample.values if isinstance(v, int | str))
    # A float is written with a point too, but has no digits that a float cannot hold.
    return not any(
        int(whole[1]) >= EXACT and not (whole[2] and int(whole[1]) == float(whole[1]))
        for whole in filter(None, map(_LONG_WHOLE.fullmatch, texts))
    )


def _names_things(sample: ColumnSample) -> bool:
    """Whether a column's name says that its whole numbers are no sizes."""
    if ID_NAME.search(sample.name):
        return True
    words = loose(_HUMP.sub(" ", sample.name)).replace(".", " ").split()
    if len(words) == 1 and words[0] in _THINGS:
        return sample.n_distinct > 2
    # Not the few values of a week_number.
    return bool(words) and words[-1] in _LABELS and sample.n_distinct > 3 * _FEW_VALUES


def _were_ids(sample: ColumnSample, numbers: Floats) -> bool:
    """Whether huge floats are of one size and repeat, as measurements do not."""
    middle = np.median(numbers)
    if middle < EXACT or numbers.max() > min(100 * middle, 1e25):
        return False
    return len(numbers) >= _FEW_VALUES and 1 < sample.n_distinct <= 0.9 * len(numbers)


def _written_numbers(sample: ColumnSample, provisional: bool = False) -> Column:
    """A few words among numbers are faults, to be reported. More are values."""
    name, odd, n_rows = sample.name, sample.odd, sample.counts.total()
    texts = [as_decimal(text).lstrip("-") for text in sample.units if text not in odd]
    are_whole = all(map(str.isdecimal, texts))
    n_faults = int(not provisional and n_rows > 2)  # So many may always be slips.
    are_codes = len(odd) > (0 if are_whole else n_faults)
    are_codes = are_codes and all(map(CODE.fullmatch, odd))
    is_name = _names_things(sample) or any(len(text) > 16 for text in texts)
    if are_whole and (is_name or max(map(float, texts), default=0) >= EXACT):
        return Column(name, "category")
    if are_codes and len(odd) >= 5 and odd.total() >= n_rows / 100:
        return Column(name, "category")
    if are_codes or odd.total() >= max(n_faults + 1, min(10, n_rows / 5), n_rows / 20):
        if sample.unit and sample.n_distinct <= _FEW_VALUES:  # 1 car, 2 cars, 3 or more
            return Column(name, "category")
        return Column(name, "mixed", unit=sample.unit)
    return Column(name, "code" if are_whole else "number", unit=sample.unit)


def kind_in_style(column: Column, sample: ColumnSample) -> str:
    """Return the kind of a "number" whose style is known: 1,234 may prove whole."""
    if sample.numbers is not None and column.style != ",":
        return column.kind
    reader = NumberReader(column, Setting(sample.missing, is_lenient=True))
    values = scanned(sample.present, reader)
    values = np.abs(values[~np.isnan(values)])
    is_code = len(values) > 0 and is_whole(values) and 1 < values.max() < EXACT
    return "code" if is_code else column.kind


def _scaled_numbers(sample: ColumnSample) -> Column | None:
    """Take the likes of 4.1 M and 3 KiB for the numbers that they stand for."""
    if not any(scale_of(t) or read_number(key(t))[0] for t in sample.written_probes):
        return None
    scaled = {text: scale for text in sample.spellings if (scale := scale_of(text))}
    in_b = [text for text, scale in scaled.items() if scale == "B"]
    are_bytes = any(len(scale) > 1 and scale.endswith("B") for scale in scaled.values())
    are_bytes |= bool(in_b) and all(text.strip(" B").isdecimal() for text in in_b)
    unit, spelled = BYTES if are_bytes else "", {}
    for text in scaled:
        readings, currency = read_scaled(text.strip(), unit)
        if readings:
            spelled[text] = currency + text_of(next(iter(readings.values())))
    if not spelled or _names_things(sample):
        return None
    values = [spelled.get(v, v) if isinstance(v, str) else v for v in sample.values]
    numbers = replace(sample, series=as_series(values))
    if not numbers.is_mostly_numbers or any(map(_has_unit, numbers.odd)):
        return None
    column = _written_numbers(numbers)
    if column.kind not in ("number", "code") or column.unit in _MAY_BE_FACTORS:
        return None
    return replace(column, unit=column.unit or unit)


def _has_unit(text: str) -> bool:
    return bool(read_number(text)[1])


def _check_units(sample: ColumnSample, report: Reporter) -> None:
    """Refuse sizes in several units, as no one reading of them is right."""
    n_rows = len(sample.present)
    # 12b may be a seat, but 12.5s is a size.
    suffixed = filter(None, map(_SUFFIXED.fullmatch, sample.probes))
    are_sizes = 2 * sum(bool(m["fraction"]) for m in suffixed) > len(sample.probes)
    if not (are_sizes or any(map(_has_unit, sample.probes))):
        return
    if sample.n_distinct <= _FEW_VALUES:
        return
    suffixed = filter(None, map(_SUFFIXED.fullmatch, sample.counts))
    n_by_unit: Counter[str] = Counter()
    for text, unit in ({m[0]: m["unit"] for m in suffixed} | sample.units).items():
        # One day and two days are in one unit.
        singular = unit.removesuffix("s") if len(unit) > 3 else unit
        n_by_unit[singular] += sample.counts[text]
    units = [unit for unit in n_by_unit if unit]
    may_be_scale = n_by_unit[""] > 0 and any(unit in _MAY_BE_FACTORS for unit in units)
    if n_by_unit.total() >= 0.9 * n_rows and (1 < len(units) <= 8 or may_be_scale):
        raise report.error(
            f"column {shown(sample.name)} has numbers in mixed units: {listed(units)}"
            f"{' and none' * (n_by_unit[''] > 0)}. Convert them to one, or name the "
            "column with `categories=` or `ignore=`.",
            field=sample.name,
        )


def case_matters(sample: ColumnSample) -> bool:
    """Whether a column holds IDs or codes that case tells apart, unlike Web and web."""
    probes = sample.written_probes
    tokens = [text[:100] for text in probes if " " not in text and "@" not in text]
    n_mixed = sum(bool(_MIXED_CASE.fullmatch(text)) for text in tokens)
    n_coded = sum(any(map(str.isdigit, text)) for text in tokens)
    reader = CategoryReader(Column("", "", keep_case=True), sample.setting)
    n_cased = len(np.unique(scanned(sample.present, reader)))
    signs = [
        bool(ID_NAME.search(sample.name)),
        4 * max(n_mixed, n_coded) > len(probes),
        n_cased > _FEW_VALUES,
    ]
    if n_cased == sample.n_distinct:
        # Random tokens, as in base 64, may be too many for two to meet so soon.
        are_random = 2 * n_mixed > len(probes) and (
            signs[0] or 4 * n_coded > len(probes)
        )
        return sum(signs) > 1 and are_random
    # Sh and sH, as in a connection's history, are not ways of typing one word.
    common = {
        key(text, keep_case=True)
        for text, count in sample.spellings.items()
        if count >= 5 and len(text) <= 100 and not (text.islower() or text.isupper())
    }
    return sum(signs) > 1 or len(set(map(key, common))) < len(common)


def _text(sample: ColumnSample) -> Column:
    """Free text has several words, and is too varied for a list of choices."""
    name, n_rows = sample.name, len(sample.present)
    if sample.n_distinct >= min(0.2 * n_rows, 200) and (
        mean_words(sample.probes) >= 1.5
    ):
        texts = sample.spread(_TEXTS_LOOKED_AT)
        n_words = mean_words(texts)
        if n_words >= (2 if sample.n_distinct >= 20 else 6):
            kind = "words" if n_words > _LONGEST_PHRASE else "phrase"
            return Column(name, kind, n_words=room_for(texts))
    return Column(name, "category")


def mean_words(texts: list[str]) -> float:
    """Count what spaces part, or else runs of letters, as in a path; never digits."""
    texts = [spaced(text[:1000]) for text in texts]
    counts = (sum(len(words.findall(text)) for text in texts) for words in _WORDS)
    return max(counts) / len(texts)


def room_for(texts: list[str]) -> int:
    """Return a power of two with room to spare for nearly every text's words."""
    sizes = [len(set(_TOKEN.findall(spaced(text)))) for text in texts]
    needed = 1.25 * np.quantile(sizes, 0.99) if len(sizes) >= 20 else max([64, *sizes])
    return min(1 << max(int(needed) - 1, 15).bit_length(), MAX_WORDS)


# Times, and other columns that tell which row it is rather than what it is like. As
# magnitudes they would set each later row apart from all that were learned.


def holds_dates(sample: ColumnSample) -> bool:
    if not any(read_date(key(text)) for text in sample.local_probes()):
        return False
    return any(np.isnan(sample.seconds(style)).mean() <= 0.5 for style in DATE_STYLES)


def dates_in(sample: ColumnSample) -> Column | None:
    """Return the column that reads text as dates, if it holds them."""
    if holds_dates(sample):
        return Column(sample.name, "moment")
    form = find_format(sample.local_probes())
    return formatted(sample, form) if form else None


def formatted(sample: ColumnSample, form: str) -> Column | None:
    texts = sample.local_probes(form)
    if not fits_format(texts, form):
        return None
    column = Column(sample.name, "moment", time_format=form)
    texts = [text for text in texts if read_formatted(text, form, 0) is not None]
    if texts and not names_year(texts[0], form):
        # As syslog's readers do, take the first row to be from the past year.
        first = read_formatted(texts[0], form, time.time() - 364 * _DAY) or 0.0
        near = [
            read_formatted(text, form, first - 182 * _DAY) or first for text in texts
        ]
        column.since = int(min(near)) - 31 * _DAY
    return column


def packed_times(sample: ColumnSample) -> Column | None:
    """Return the column for the likes of 20240131093000, going by name or order."""
    numbers = sample.numbers
    if numbers is None or not len(numbers):
        return None
    digits = f"{numbers[0]:.0f}"
    form = _PACKED_FORMATS.get(len(digits))
    if form is None or not digits.startswith(("19", "20")):
        return None
    n_faults = sum(read_formatted(text, form, 0) is None for text in sample.probes)
    if sample.hint == "time" or _TIME_NAME.search(sample.name):
        fits = 10 * n_faults < len(sample.probes)
    else:  # The likes of an invoice's number start with a date too.
        fits = len(digits) == 14 and not n_faults and is_clock(numbers)
        fits = fits and not _names_things(sample) and sample.n_distinct > _FEW_VALUES
    return formatted(sample, form) if fits else None


def serial_dates(sample: ColumnSample, report: Reporter) -> Column | None:
    """Return the column for a spreadsheet's 45702.41, if it is named as a time."""
    words = loose(_HUMP.sub(" ", sample.name))
    is_date = bool(_DATE_WORD.search(words))
    if not is_date and not _TIME_WORD.search(words):
        return None
    if not any(read_number(text)[0] for text in sample.probes):
        return None
    readings = (read_number(key(text)) for text in sample.spread(_TEXTS_LOOKED_AT))
    days = np.array([max(r.values(), default=0) * (not unit) for r, unit in readings])
    low, high = np.quantile(days, [0.02, 0.98], method="nearest")
    if not _SERIAL_2000 <= low <= high < _SERIAL_2040:
        return None
    if not is_date:  # A "time" may as well count seconds, or be how long one took.
        may_be_clock = sample.hint or _TIME_WORD.fullmatch(words) or direction(days)
        if is_whole(days) or not may_be_clock:
            return None
        if not _fall_on_seconds(days):
            raise report.error(
                f"column {shown(sample.name)} may count a spreadsheet's days, or "
                f"seconds, as in {shown(sample.spread(1)[0])}. Call it 'date' or "
                "'seconds' to say which.",
                field=sample.name,
            )
    return Column(sample.name, "moment", unit=DAYS)


def _fall_on_seconds(days: Floats) -> bool:
    """Whether they do, to more digits than a count of seconds could by chance."""
    seconds = days * 86_400
    is_fine = (np.round(days, 3) != days).any()
    return bool(is_fine and np.median(np.abs(seconds - np.round(seconds))) < 0.05)


def named_clock(sample: ColumnSample, report: Reporter) -> Column:
    """Return the column that `time=` names."""
    name, form = sample.name, sample.time_format
    if form and not len(sample.present):
        return Column(name, "clock", time_format=form)
    if form and (column := formatted(sample, form)):
        return replace(column, kind="clock")
    if column := packed_times(sample) or serial_dates(sample, report):
        return replace(column, kind="clock")
    if sample.numbers is not None:
        return Column(name, "clock", unit=unit_of_times(sample.numbers))
    if column := dates_in(sample):
        return replace(column, kind="clock")
    if sample.is_mostly_numbers:
        return Column(name, "clock")
    remedy = f"`time_format=` is {shown(form)}" if form else "Name their `time_format=`"
    raise report.error(
        f"column {shown(name)} is named by `time=`, but holds neither dates nor "
        f"seconds that can be read, as in {shown(sample.spread(1)[0])}. {remedy}.",
        field=name,
    )


def is_whole(numbers: Floats) -> bool:
    return bool((numbers == np.floor(numbers)).all())


def counts_rows(numbers: Floats) -> bool:
    """Whether whole numbers never repeat, and rise throughout or leave no gaps."""
    if (numbers[1:] > numbers[:-1]).all():
        return True
    return np.ptp(numbers) + 1 == len(numbers) == len(np.unique(numbers))


def direction(values: Floats) -> int:
    """Return 1 or -1 if the rows are in their order, or nearly so, and otherwise 0."""
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return 1 if (steps >= 0).all() else -1
    if len(values) < ENOUGH_TO_TELL:
        return 0
    ranks = np.searchsorted(np.sort(values), values)  # These shrug off a stray value.
    for measure in (values, ranks):
        correlation = np.corrcoef(measure, np.arange(len(values)))[0, 1]
        if abs(correlation) > 0.9:
            return int(np.sign(correlation))
    return 0


def _are_compact_dates(numbers: Floats) -> bool:
    if not len(numbers) or not 19e6 < numbers.min() <= numbers.max() < 21e6:
        return False
    return all(read_compact_date(text_of(n)) for n in np.unique(numbers).tolist())


def _are_unix_times(numbers: Floats) -> bool:
    """Whether all but a few strays are recent, and in one unit."""
    if numbers.max() < EARLIEST_UNIX_TIME:
        return False
    low, high = np.quantile(numbers, [0.02, 0.98], method="nearest")
    is_recent = (
        EARLIEST_UNIX_TIME <= unix_seconds(low) <= unix_seconds(high) < _YEAR_2100
    )
    return is_recent and high < 10 * low


def unit_of_times(numbers: Floats) -> str:
    """Return the `Column.unit` for times that are written as these numbers."""
    return SECONDS if len(numbers) and not _are_compact_dates(numbers) else ""


def are_times(name: str, numbers: Floats) -> bool:
    """Whether numbers are times, going by their size, and their name or order."""
    if not len(numbers) or ID_NAME.search(name):
        return False
    if not _are_unix_times(numbers) and not _are_compact_dates(numbers):
        return False
    if _TIME_NAME.search(name):
        return True
    return len(np.unique(numbers)) >= 10 and is_clock(numbers)


def is_clock(values: Floats) -> bool:
    """Whether enough rows are in the order of these values, either way."""
    return bool(
        np.count_nonzero(~np.isnan(values)) >= ENOUGH_TO_TELL and direction(values) != 0
    )


def warn_if_rising(name: str, values: Floats, report: Reporter) -> None:
    """Warn of numbers that look like a clock; unlike a date, they may well not be."""
    if len(values) < ENOUGH_TO_TELL:
        return
    if (values[1:] >= values[:-1]).all() and (values[1:] > values[:-1]).sum() >= 10:
        report.warn(
            f"column {shown(name)} only rises, like a clock, so later rows will look "
            "unlike those that were learned. Name it with `ignore=` to leave it out, "
            "with `time=` if it counts seconds, or with `numbers=` to confirm.",
            topic=f"position {name}",
        )
