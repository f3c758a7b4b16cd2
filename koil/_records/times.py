"""Dates and times as text: their usual forms, their formats and their zones."""

import math
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from koil._records.cells import Readings
from koil._records.limits import MAX_QUANTITY
from koil._records.report import shown

DATE_STYLES = ("day-first", "month-first")

# The usual forms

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


def read_date(text: str) -> Readings:
    """Return the seconds from 1970 (UTC) to a folded date, in each order."""
    if len(text) > MAX_QUANTITY:
        return {}
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if found is None:
        return {}
    day, month = int(found["day"]), found["month"]
    month = int(month) if month.isdigit() else _MONTH_NUMBERS.get(month, 0)
    seconds = _seconds(found, month, day)
    swapped = (
        _seconds(found, day, month)
        if "either_order" in found.re.groupindex
        else seconds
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
    return read_date(f"1970-01-01 {'0:00' if text in ('24:00', '24:00:00') else text}")


def _seconds(found: re.Match[str], month: int, day: int) -> float | None:
    year, hour = int(found["year"]), int(found["hour"] or 0)
    if len(found["year"]) == 2:
        year += 2000 if year < 69 else 1900  # The POSIX rule.
    if found["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    minute, second = int(found["minute"] or 0), int(found["second"] or 0)
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    offset = 0
    if zone := found["zone"]:
        offset = 3600 * int(zone) + 60 * int(zone[0] + (found["zone_minutes"] or "0"))
    return moment.timestamp() - offset


# Formats

ANY_FORMAT = "any"  # Stands for dateutil's parser in place of strptime's codes.
_LOG_FORMATS = (
    "%d/%b/%Y:%H:%M:%S %z",  # Apache and nginx
    "[%d/%b/%Y:%H:%M:%S %z]",
    "[%d/%b/%Y:%H:%M:%S",  # The same, cut at its space.
    "%d/%b/%Y:%H:%M:%S",  # HAProxy
    "%m/%d/%Y:%H:%M:%S",  # Splunk
    "%b %d %Y %I:%M:%S:%f%p",  # SQL Server
    "%a %b %d %H:%M:%S %Y",  # ctime
    "[%a %b %d %H:%M:%S %Y]",  # Apache's errors
    "%b %d %H:%M:%S",  # syslog
    "%m/%d/%Y-%H:%M:%S",  # Suricata
    "%m/%d-%H:%M:%S",  # Snort
    "%b %d, %Y @ %H:%M:%S",  # Kibana
    "%Y-%m-%d-%H.%M.%S",  # Db2
    "%Y-%m-%d %H.%M.%S",
    "%d.%m.%Y %H.%M.%S",
    "%Y年%m月%d日 %H:%M:%S",
    "%Y年%m月%d日 %H:%M",
    "%d-%b-%y %I.%M.%S %p",  # Oracle
    "%d%b%Y:%H:%M:%S",  # SAS
    "%Y:%m:%d %H:%M:%S",  # Exif
    "%Y-%m-%d_%H-%M-%S",  # Names of files
    "%Y-%m-%dT%H-%M-%S",
    "%Y-%m-%d_%H:%M:%S",
    "%Y%m%d_%H%M%S",
)
EITHER_ORDER = re.compile(r"(?<![\d/.:-])\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(?![\d/.:-])")
_FRACTION = re.compile(r"(?<=\d[:.]\d\d[:.]\d\d)[.,]\d+")
_MAY_BE_DATE = re.compile(
    rf"(?i)\d[:.-]\d\d[:.-]\d\d|\d:\d\d|\d{{8}}[t_ ]\d{{4}}"
    rf"|(?:{'|'.join(_MONTH_NUMBERS)})\W*\d"
)
# An offset, with the names that JavaScript, Go and Java put around it.
_NAMED_OFFSET = re.compile(
    r"(?:GMT|UTC)?([-+]\d\d:?\d\d|Z)(?: \(.*\)| [A-Z]+|\[.*\])?$"
)
_BRACKETED = re.compile(r"^\[(.*)\]$")
_YEAR_LENGTH = 365.25 * 86_400


def find_format(texts: list[str]) -> str:
    """Return a format that reads most of these times, or nothing if none does."""
    n_likely = sum(bool(_MAY_BE_DATE.search(text[:MAX_QUANTITY])) for text in texts)
    if 2 * n_likely <= len(texts):
        return ""
    formats = (*_LOG_FORMATS, ANY_FORMAT)
    return next((form for form in formats if fits_format(texts, form)), "")


def fits_format(texts: list[str], form: str) -> bool:
    return 2 * sum(bool(read_in_styles(t, form, 0)) for t in texts) > len(texts)


def read_in_styles(text: str, form: str, since: float) -> Readings:
    """Like `read_formatted`, but with the value in each order of day and month."""
    texts = dict.fromkeys(DATE_STYLES, text)
    if form == ANY_FORMAT and (date := EITHER_ORDER.search(text[:MAX_QUANTITY])):
        texts = {
            style: text.replace(date[0], f"{_EPOCH + timedelta(0, day):%Y-%m-%d}")
            for style, day in read_date(date[0]).items()
        }
    read = {text: read_formatted(text, form, since) for text in {*texts.values()}}
    return {s: value for s, t in texts.items() if (value := read[t]) is not None}


def read_formatted(text: str, form: str, since: float) -> float | None:
    """Return the seconds from 1970 to a time in a format, or None if it is not in it.

    A time that names no year is taken to lie in the twelve months from `since`.
    """
    if len(text := text.strip()) > MAX_QUANTITY:
        return None
    first_year = 1970 + math.floor(since / _YEAR_LENGTH)
    found = None
    for year in range(first_year - 1, first_year + 4):  # One has a 29 February.
        try:
            moment = _parse(text, form, year)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, ArithmeticError, re.error):
            if "29" in text:
                continue
            return None
        found = float(math.floor(seconds))
        if found >= since or moment.year != year:
            break
    return found


def names_year(text: str, form: str) -> bool:
    return read_formatted(text, form, 0) == read_formatted(text, form, 4e9)


def _parse(text: str, form: str, year: int) -> datetime:
    if form == ANY_FORMAT:
        return _parse_any(_NAMED_OFFSET.sub(r"\1", _BRACKETED.sub(r"\1", text)), year)
    form = re.sub(r" ?[(\[]?%Z[)\]]?", "", form) if "%z" not in form else form
    if "%f" not in form:
        text = _FRACTION.sub("", text)
    if not re.search("%[YyGcx]", form):
        text, form = f"{year} {text}", f"%Y {form}"
    return datetime.strptime(text, form)


def _parse_any(text: str, year: int) -> datetime:
    """Refuse text that leaves its month or day open, or that reads in two orders."""
    from dateutil.parser import parse

    first, second = (
        parse(
            text,
            default=datetime(year, other, other),
            dayfirst=other > 1 and not re.search(r"^\d{4}|\d{4}[-/.]\d", text),
            tzinfos=_only_offsets,
        )
        for other in (1, 3)
    )
    if first != second or not (":" in text or str(first.year) in text):
        raise ValueError(text)
    return first


def _only_offsets(name: str | None, offset: int | None) -> int:
    """Left alone, dateutil would drop a name, or read it by this machine's zone."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0


# Zones

_OFFSET = r"[-+]\d\d?(?::?[0-5]\d)?"
_ZONED = re.compile(
    r"(?P<local>.*?\d[:.]\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?)(?: | ?[(\[])"
    rf"(?P<zone>(?:GMT|UTC) ?{_OFFSET}|[A-Z][A-Za-z]+/[A-Z][\w/+-]+"
    r"|[A-Z][A-Za-z]{0,3}[TZ]|MSK|UTC|WIB|WITA|(?:[A-Z][a-z]+ ){1,4}Time)"
    r"[)\]]?(?P<year> \d{4})?"
)
_ENDS_IN_OFFSET = re.compile(r":\d\d(\.\d+)? ?(GMT|UTC)?[-+]\d\d:\d\d$")
_MEANING = re.compile(r"(?:^|,) *([A-Z][A-Za-z ]*)=([^,%]+)")
# As RFC 5322 has them, though Manila and Havana use the same letters.
_SETTLED = {"PST": "-08:00", "CDT": "-05:00", "UTC": "+00:00", "GMT": "+00:00"}
_YEAR_OF_NAMES = 2025  # Fixed, so that a name means the same to a model for ever.
_EPOCH = datetime(1970, 1, 1)


def split_format(given: str | None) -> tuple[str, str]:
    """Return the codes in a `time_format`, and what it says of zones: CST=-06:00."""
    first = _MEANING.search(given := given or "")
    if first is None:
        return given, ""
    for name, meaning in _MEANING.findall(given):
        if _zone(meaning.strip()) is None:
            raise ValueError(
                f"`time_format=` gives {name} as {shown(meaning)}, which is neither an "
                "offset such as -06:00 nor a zone such as America/Chicago."
            )
    return given[: first.start()], given[first.start() :].lstrip(", ")


def split_zone(text: str, form: str = "") -> tuple[str, str]:
    """Return a time without the name of its zone, and that name if it has one.

    A name stays where an offset makes it idle, or the format spells it out.
    """
    found = len(text) <= MAX_QUANTITY and _ZONED.fullmatch(text.strip())
    if not found or found["zone"] in form or _ENDS_IN_OFFSET.search(found["local"]):
        return text, ""
    return found["local"] + (found["year"] or ""), found["zone"]


def in_utc(seconds: float, name: str, meanings: str) -> float:
    """Return the instant at which the clocks of a named zone show this time."""
    local = _EPOCH + timedelta(seconds=seconds)
    offset = _named_zone(name, meanings).utcoffset(local)
    assert offset is not None
    return seconds - offset.total_seconds()


@lru_cache(maxsize=256)
def _named_zone(name: str, meanings: str) -> tzinfo:
    known = _SETTLED | dict(_MEANING.findall(meanings))
    if zone := _zone(known.get(name, name).strip()):
        return zone
    offsets = sorted(_abbreviations().get(name, ()))
    if len(offsets) == 1 and (zone := _zone(offsets[0])):
        return zone
    fault = f"may stand for {' or '.join(offsets)}" if offsets else "is not known"
    raise ValueError(
        f"has the time zone {shown(name)}, which {fault}. Give its offset or its city, "
        f'as in `time_format="{name}={offsets[-1] if offsets else "+01:00"}"`.'
    )


def _zone(text: str) -> tzinfo | None:
    """Read an offset, or a name such as Europe/Paris."""
    if offset := re.fullmatch(r"(?:GMT|UTC)? ?([-+])([01]?\d)(?::?([0-5]\d))?", text):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    return ZoneInfo(text) if "/" in text and text in _zone_names() else None


_zone_names = cache(available_timezones)


@cache
def _abbreviations() -> dict[str | None, set[str]]:
    """Return the offsets that the database of zones has under names such as CET."""
    offsets = defaultdict(set)
    for zone in map(ZoneInfo, _zone_names()):
        for month in (1, 7):
            moment = datetime(_YEAR_OF_NAMES, month, 15, tzinfo=zone)
            offsets[moment.tzname()].add(moment.isoformat()[-6:])
    return offsets
