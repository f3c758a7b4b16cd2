"""What the text of one cell can mean.

A number or a date may read differently in different *styles* (1,234 and 01/02/2024
do), so each parser returns its value in every style that allows it.
"""

import hashlib
import re
import unicodedata
from datetime import UTC, datetime
from typing import TypeAlias

Readings: TypeAlias = dict[str, float]

NUMBER_STYLES = (".", ",")
DATE_STYLES = ("day-first", "month-first")

MISSING = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "\\n", "(blank)", "(null)", "<na>"}
    | {
        "na",
        "n/a",
        "n.a.",
        "n.a",
        "nan",
        "-nan",
        "nat",
        "nil",
        "none",
        "null",
        "missing",
    }
    | {"#n/a", "#na", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
TRUTH = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "positive", "pos"], True),
    **dict.fromkeys(["0", "-1", "false", "f", "no", "n", "negative", "neg"], False),
}

_LONGEST_KEY = 100
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\0\u200b\u200e\u200f\ufeff]")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?", re.ASCII)
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}")
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
ADDRESS = re.compile(rf"{_OCTET}(\.{_OCTET}){{3}}")  # It can look like billions.

_CURRENCY = r"[a-z]{0,2}\$|[£¥€₹₩₽₺₪₫฿]|usd|eur|gbp|chf|jpy"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019]| (?=\d))*+)(?P<exponent>e[-+]?\d+)?"
    rf"(?P<last_sign>-?)(?: ?(?P<symbol>%|{_CURRENCY})| (?P<unit>[a-z°μ/]{{1,10}}))?",
    re.ASCII,
)
_DIGITS = {
    mark: re.compile(
        # The second form of groups is the Indian one: 12,34,567.
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+"
        rf"|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})(?:[{mark}](?P<fraction>\d*))?"
    )
    for mark, group in [(".", ","), (",", ".")]
}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS, 1)
    for length in (3, 4, None)
}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:,? |t)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?(?: ?(?P<half>[ap])m)?"
    r"(?: ?(?:z|utc|gmt|(?P<zone>[-+]\d\d)(?::?(?P<zone_minutes>\d\d))?))?)?"
)
_DATES = [
    re.compile(day + _CLOCK, re.ASCII)
    for day in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<day>\d\d?)([-/])(?P<month>\d\d?)(?P<either_order>\2)" + _YEAR,
        # A short year only in 31.01.24, as 3.1.24 is more likely a version.
        r"(?=\d\d\.\d\d|.*\d{4})(?P<day>\d\d?)\.(?P<month>\d\d?)\." + _YEAR,
        r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ]" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? " + _YEAR,
    )
]


def fold(text: str, *, keep_case: bool = False) -> str:
    """Drop differences that people do not mean: case, spaces, the form of accents."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        text = text.replace("\u2212", "-")
    return " ".join((text if keep_case else text.casefold()).split())


def key(text: str, *, keep_case: bool = False) -> str:
    """Return what identifies a category: short, and the same for 12 and 12.0."""
    text = fold(text, keep_case=keep_case)
    if text.endswith(".") and text[-2:-1].isalpha():
        text = text[:-1]
    if len(text) > _LONGEST_KEY:
        digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
        return f"{text[: _LONGEST_KEY - 20]}...{digest[:16]}"
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def read_number(text: str) -> tuple[Readings, str]:
    """Return the value of folded text under each decimal mark, and its unit."""
    in_brackets = text.startswith("(") and text.endswith(")")
    number = _NUMBER.fullmatch(text[1:-1] if in_brackets else text)
    if number is None:
        return {}, ""
    sign = number["sign"] + number["inner_sign"] + number["last_sign"]
    sign += "-" * in_brackets
    unit = number["symbol"] or number["unit"] or ""
    if len(sign) > 1 or (unit and number["currency"]):
        return {}, ""
    readings = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(number["digits"]):
            whole = "".join(filter(str.isdigit, digits["whole"]))
            plain = f"{sign}{whole}.{digits['fraction'] or 0}{number['exponent'] or ''}"
            readings[mark] = float(plain) / (100 if unit == "%" else 1)
    return readings, number["currency"] or unit.strip("%")


def as_decimal(text: str) -> str:
    """Return folded text as it is, but 0x1f as 31."""
    return str(int(text, 16)) if _HEXADECIMAL.fullmatch(text) else text


def read_date(text: str) -> Readings:
    """Return the seconds from 1970 (UTC) to a folded date, in each order."""
    date = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if date is None:
        return {}
    day, month = int(date["day"]), date["month"]
    month = int(month) if month.isdigit() else _MONTH_NUMBERS.get(month, 0)
    seconds = _seconds(date, month, day)
    swapped = (
        _seconds(date, day, month) if "either_order" in date.re.groupindex else seconds
    )
    return {
        style: value
        for style, value in zip(DATE_STYLES, (seconds, swapped), strict=True)
        if value is not None
    }


def read_compact_date(text: str) -> Readings:
    """Like `read_date`, for 20240131."""
    is_compact = len(text) == 8 and text.startswith(("19", "20"))
    return read_date(f"{text[:4]}-{text[4:6]}-{text[6:]}") if is_compact else {}


def read_time(text: str) -> Readings:
    """Return the seconds from midnight to a folded time of day."""
    return read_date(f"1970-01-01 {text}")


def _seconds(date: re.Match[str], month: int, day: int) -> float | None:
    year, hour = int(date["year"]), int(date["hour"] or 0)
    if len(date["year"]) == 2:
        year += 2000 if year < 69 else 1900  # The POSIX rule.
    if date["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if date["half"] == "p" else 0)
    minute, second = int(date["minute"] or 0), int(date["second"] or 0)
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    offset = 0
    if zone := date["zone"]:
        offset = 3600 * int(zone) + 60 * int(zone[0] + (date["zone_minutes"] or "0"))
    return moment.timestamp() - offset
