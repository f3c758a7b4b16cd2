"""Which kind of column some values make, in version 2 of the schema."""

import re

import numpy as np

from koil._features.categories import spaced
from koil._features.cells import DATE_STYLES, TRUTH, as_decimal, read_date, read_time
from koil._features.columns import Column
from koil._features.limits import MAX_WORDS
from koil._features.position import (
    ENOUGH_TO_TELL,
    ID_NAME,
    ROW_NAME,
    SETTLE_IT,
    are_times,
    counts_rows,
    is_whole,
    unit_of_times,
    warn_if_rising,
)
from koil._features.report import Reporter, shown
from koil._features.sample import ColumnSample, Floats
from koil._features.series import EXACT

_TEXTS_LOOKED_AT = 300
_TOKEN = re.compile(r"[0-9a-z\x80-\U0010ffff]+|\S")
_WORDS = (re.compile(r"[^\W\d_]\S*"), re.compile(r"(?<![^\W_])[a-z]{2,}(?![^\W_])"))
_CODE_WITH_LETTERS = re.compile(r"[a-z]{1,3}-?\d[\w.]*|\d{3,}[a-z]{1,2}")
_LONGEST_PHRASE = 12  # Words, on average.


def hashed_column(
    sample: ColumnSample, hint: str | None, report: Reporter, *, is_unnamed: bool
) -> Column | None:
    """Return None for a column that only numbers the rows."""
    name = sample.name
    if hint == "categories":
        return Column(name, "category")
    if hint == "words":
        return Column(name, "words", n_words=_room(sample.spread(_TEXTS_LOOKED_AT)))
    if hint == "time":
        return Column(name, "clock", unit=time_unit(sample, report))
    if hint == "numbers":
        return Column(
            name, "number", unit=sample.unit if sample.numbers is None else ""
        )
    numbers = sample.numbers
    if numbers is not None and not len(numbers):
        return Column(name, "open")
    is_text = sample.is_declared and sample.types == {str}
    if numbers is not None and not is_text:
        return _plain_numbers(sample, numbers, report, is_unnamed)
    if not is_text and sample.is_mostly_numbers:
        return _written_numbers(sample)
    if holds_dates(sample):
        return Column(name, "moment")
    if sample.share(read_time) > 0.5:
        return Column(name, "time")
    if numbers is None and holds_yes_and_no(sample):
        is_boolean = sample.counts.keys() <= {"true", "false"}
        return Column(name, "flag" if is_boolean else "answer")
    return _text(sample)


def holds_dates(sample: ColumnSample) -> bool:
    if not any(map(read_date, sample.probes)):
        return False
    return any(np.isnan(sample.seconds(style)).mean() <= 0.5 for style in DATE_STYLES)


def holds_yes_and_no(sample: ColumnSample) -> bool:
    if not TRUTH.keys() >= {*sample.probes} or sample.share(TRUTH.__contains__) < 1:
        return False
    # A lone "f" or "n" could as well stand for female or north.
    counts = sample.counts
    return len({TRUTH[text] for text in counts}) == 2 or min(map(len, counts)) > 1


def time_unit(sample: ColumnSample, report: Reporter) -> str:
    """Check a column that is named as the time, and return its unit."""
    numbers = sample.numbers
    if numbers is not None:
        return unit_of_times(numbers)
    if not holds_dates(sample) and not sample.is_mostly_numbers:
        raise report.error(
            f"column {shown(sample.name)} is named by `time=`, but holds neither dates "
            f"nor seconds, as in {shown(sample.spread(1)[0])}.",
            field=sample.name,
        )
    return ""


def _plain_numbers(
    sample: ColumnSample, numbers: Floats, report: Reporter, is_unnamed: bool
) -> Column | None:
    name, numbers = sample.name, numbers[np.isfinite(numbers)]
    if are_times(name, numbers):
        return Column(name, "moment", unit=unit_of_times(numbers))
    if not len(numbers) or not is_whole(numbers) or _are_rounded(sample, numbers):
        warn_if_rising(name, numbers, report)
        return Column(name, "number")
    if np.abs(numbers).max() >= EXACT:
        return Column(name, "category")
    is_row_name = is_unnamed or bool(ROW_NAME.search(name))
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
    if is_row_name or ID_NAME.search(name):
        return Column(name, "category")
    warn_if_rising(name, numbers, report)
    is_binary = numbers.min() == 0 and numbers.max() == 1
    return Column(name, "number" if is_binary else "code")


def _are_rounded(sample: ColumnSample, numbers: Floats) -> bool:
    """Whether they are whole only for being floats too large to have a fraction."""
    if np.abs(numbers).max() < EXACT:
        return False
    return not any(
        isinstance(value, int | str) and abs(int(value)) >= EXACT
        for value in sample.values
        if str(value).strip().lstrip("+-").isdecimal()
    )


def _written_numbers(sample: ColumnSample) -> Column:
    """A few words among numbers are faults, to be reported. More are values."""
    name, odd, n_rows = sample.name, sample.odd, sample.counts.total()
    n_many = min(10, n_rows / 5) if sample.is_declared else 10
    are_codes = len(odd) > 1 and all(map(_CODE_WITH_LETTERS.fullmatch, odd))
    if are_codes or odd.total() >= max(n_many, n_rows / 20):
        return Column(name, "mixed", unit=sample.unit)
    texts = [as_decimal(text).lstrip("-") for text in sample.units]
    if not all(map(str.isdecimal, texts)):
        return Column(name, "number", unit=sample.unit)
    is_name = ID_NAME.search(name) or max(map(float, texts)) >= EXACT
    return Column(name, "category" if is_name else "code")


def _text(sample: ColumnSample) -> Column:
    """Free text has several words, and is too varied for a list of choices."""
    name, n_rows = sample.name, len(sample.present)
    if sample.n_distinct >= min(0.2 * n_rows, 200) and (
        _mean_words(sample.probes) >= 1.5
    ):
        texts = sample.spread(_TEXTS_LOOKED_AT)
        n_words = _mean_words(texts)
        if n_words >= (2 if sample.n_distinct >= 20 else 6):
            kind = "words" if n_words > _LONGEST_PHRASE else "phrase"
            return Column(name, kind, n_words=_room(texts))
    return Column(name, "category")


def _mean_words(texts: list[str]) -> float:
    """Count what spaces part, or else runs of letters, as in a path; never digits."""
    texts = [spaced(text[:1000]) for text in texts]
    counts = (sum(len(words.findall(text)) for text in texts) for words in _WORDS)
    return max(counts) / len(texts)


def _room(texts: list[str]) -> int:
    """Return a power of two with room to spare for nearly every text's words."""
    sizes = [len(set(_TOKEN.findall(spaced(text)))) for text in texts]
    needed = 1.25 * np.quantile(sizes, 0.99) if len(sizes) >= 20 else max([64, *sizes])
    return min(1 << max(int(needed) - 1, 15).bit_length(), MAX_WORDS)
