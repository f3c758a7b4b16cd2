"""What one value means, whichever library or file held it.

Python's many types first become the few that JSON has. Text may then spell a number,
and may do so differently in different *styles* (1,234 does), so a parser returns its
value in every style that allows it.
"""

import hashlib
import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from numbers import Complex, Real
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from koil._records.limits import LONGEST_TEXT, MAX_QUANTITY
from koil._records.report import Reporter

Plain: TypeAlias = bool | int | float | str | list[str] | None
Readings: TypeAlias = dict[str, float]

EXACT = 2**53  # From here on, float64 skips whole numbers.
NUMBER_STYLES = (".", ",")

# In a column of text these may be meant, as NA is for Namibia.
MISSING_WORDS = frozenset({"na", "nat", "nil", "none", "missing"})
MISSING = MISSING_WORDS | frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "\\n", "(blank)", "(null)", "<na>"}
    | {"n/a", "n.a.", "n.a", "nan", "-nan", "null"}
    | {"#n/a", "#na", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
TRUTH = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "positive", "pos"], True),
    **dict.fromkeys(["0", "-1", "false", "f", "no", "n", "negative", "neg"], False),
}


# Values

_FIRST_SECOND = np.datetime64("0001-01-01T00:00:00")
_LAST_SECOND = np.datetime64("9999-12-31T23:59:59")


def is_missing(value: object) -> bool:
    """Whether a value is None, or any library's NaN, NaT or NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def plain(value: object) -> Plain:
    """Return None for a missing value, text for a time, and seconds for a duration."""
    if value is None or type(value) is str or type(value) is bool:
        return value
    if type(value) is int:
        is_spellable = value.bit_length() < 600
        return value if is_spellable else math.inf if value > 0 else -math.inf
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Decimal):
        return None if value.is_nan() else _exact(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biu":
        return plain(value.item())
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return plain(value[()])
    if isinstance(value, list | tuple | set | frozenset | np.ndarray | Mapping):
        # No column reads a list, so this is only for a message.
        return [i[:60] if isinstance(i, str) else "..." for i in islice(value, 3)]
    if is_missing(value):
        return None
    if isinstance(value, date | time | np.datetime64):
        return _time_as_text(value)
    if isinstance(value, timedelta):
        return value / timedelta(seconds=1)
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Fraction):
        return _exact(value)
    if isinstance(value, Real):
        return plain(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, Complex):
        raise Reporter().error(f"Complex data not supported, such as {value}.")
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return str(value)


def _exact(number: Decimal | Fraction) -> int | float:
    is_whole = math.isfinite(number) and number == math.floor(number)
    return math.floor(number) if is_whole else float(number)


def _time_as_text(value: date | time | np.datetime64) -> str:
    if isinstance(value, datetime):
        offset = value.utcoffset()
        if offset is None or 1 < value.year < 9999:
            in_utc = value if offset is None else value.astimezone(UTC)
            return in_utc.replace(tzinfo=None).isoformat(" ", "seconds")
        # In those two years astimezone may overflow.
        local = value.replace(tzinfo=None, microsecond=0).isoformat("T", "seconds")
        value = np.datetime64(local) - np.timedelta64(int(offset.total_seconds()), "s")
    if isinstance(value, np.datetime64):
        return str(spell_moments(np.array([value]))[0])
    return value.isoformat("seconds") if isinstance(value, time) else value.isoformat()


def spell_moments(moments: NDArray[np.generic]) -> list[Plain]:
    """Return datetime64 values as ISO text, within the years that it has room for."""
    seconds = np.clip(moments.astype("M8[s]"), _FIRST_SECOND, _LAST_SECOND)
    texts = np.datetime_as_string(seconds, "D" if holds_days(moments) else "s")
    return [
        None if text == "NaT" else text.replace("T", " ") for text in texts.tolist()
    ]


def holds_days(moments: NDArray[np.generic]) -> bool:
    return np.datetime_data(moments.dtype.str)[0] in "YMWD"


def text_of(value: Plain) -> str:
    """Spell a plain value as a file would."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


# Text

_LONGEST_KEY = 100
_PIECE = 128
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\0\u200b\u200e\u200f\ufeff]")
_PILE_OF_ACCENTS = re.compile(rb"[^\0]{32}")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2})?", re.ASCII)
# Scripts that put no spaces between words: each of their characters counts as one.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


def fold(text: str, *, keep_case: bool = False) -> str:
    """Drop differences that people do not mean: case, spaces, the form of accents."""
    if not (text.isascii() and text.isprintable()):
        text = _normalised(_INVISIBLE.sub("", text)).replace("\u2212", "-")
    return " ".join((text if keep_case else text.casefold()).split())


def _normalised(text: str) -> str:
    if len(text) > _PIECE and not text.isascii():
        # Sorting the accents on one letter takes time by the square of their number.
        starts = range(0, len(text), _PIECE)
        apart = "".join(
            unicodedata.normalize("NFKD", text[i : i + _PIECE]) for i in starts
        )
        if _PILE_OF_ACCENTS.search(bytes(map(unicodedata.combining, apart))):
            return apart
    return unicodedata.normalize("NFKC", text)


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


def spaced(text: str) -> str:
    """Fold text, and put spaces around each character beyond ASCII that is a word."""
    text = fold(text[:LONGEST_TEXT])
    return text if text.isascii() else "".join(map(_spaced_character, text))


@lru_cache(maxsize=8192)
def _spaced_character(character: str) -> str:
    if character.isascii():
        return character
    is_in_word = unicodedata.category(character)[0] in "LMN"
    if is_in_word and not unicodedata.name(character, "").startswith(_UNSPACED):
        return character
    return f" {character} "


def label_key(text: str) -> str:
    """Return what identifies a label: 1, +1 and 1.000e+00 are the same."""
    text = key(text[:LONGEST_TEXT])
    readings, unit = read_number(text)
    if readings and not unit and len(text) > 1 and ("." in text or "e" in text):
        value = next(iter(readings.values()))
        return str(int(value)) if value.is_integer() else text
    return text


# Numbers

_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}")
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
ADDRESS = re.compile(rf"{_OCTET}(\.{_OCTET}){{3}}")  # It can look like billions.

# Only codes that are no words and hardly start an ID. Any may follow as a unit.
_CURRENCY = (
    r"[a-z]{0,2}\$|[£¥฿\u20a0-\u20bf円元]|zł|kč|(?:kr|rs)(?:\.|(?= ))"
    r"|usd|eur|gbp|chf|jpy"
    r"|(?:aud|brl|cad|cny|dkk|hkd|inr|mxn|nok|nzd|pln|sek|sgd|zar)(?= )"
)
# Others need a space, as 12b is more likely a seat or a flat.
_CLOSE_UNIT = r"(?:[μnm]s|sec|min|[mk]g|[ck]m|ml|lbs?|°[cf])$"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019]| (?=\d))*+)(?P<exponent>e[-+]?\d+)?"
    rf"(?P<last_sign>[-+](?<=[.,]\d\d.)|-?)(?: ?(?P<symbol>%|{_CURRENCY})"
    rf"|(?: |(?={_CLOSE_UNIT}))(?P<unit>[a-z°μ/]{{1,10}}))?",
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
_BRACKETS = re.compile(
    rf"(?:({_CURRENCY}) ?)?\( ?([^()]*?) ?\)(?: ?(%|{_CURRENCY}))?", re.ASCII
)
_ACCOUNTANTS_ZERO = re.compile(rf"({_CURRENCY}) ?-|- ?({_CURRENCY})")
# As pandas and polars write them to files.
_DURATIONS = (
    re.compile(r"()(-?\d+) days \+?(\d\d):(\d\d):(\d\d(?:\.\d+)?)", re.ASCII),
    re.compile(
        r"(-?)p(?=0d$|.*s$)(?:(\d+)d)?(?:t(?:(\d+)h)?(?:(\d+)m)?(\d+(?:\.\d+)?)s)?",
        re.ASCII,
    ),
)
_EXPONENT = re.compile(r"(\d)(?:[.,](\d+)e\+?|e\+)(1\d|2[0-4])", re.ASCII)

BYTES = "b"  # The unit of a column in which B is a byte, and not a billion.
_SCALES = {
    **dict.fromkeys(["k", "K", "thousand", "Thousand"], 10**3),
    **dict.fromkeys(["M", "m", "mn", "Mn", "million", "Million"], 10**6),
    **dict.fromkeys(["G", "B", "bn", "Bn", "billion", "Billion"], 10**9),
    **dict.fromkeys(["T", "trillion", "Trillion"], 10**12),
}
_BYTE_SCALES = {
    "B": 1,
    "kB": 10**3,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("KMGT", 1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGT", 1)},
}
_SCALED = re.compile(
    rf"(?P<number>.*\d) ?(?P<scale>{'|'.join(_SCALES | _BYTE_SCALES)})"
    rf"(?P<rest>\)| (?i:{_CURRENCY}))?",
    re.ASCII,
)


def read_number(text: str) -> tuple[Readings, str]:
    """Return the value of folded text under each decimal mark, and its unit."""
    if len(text) > MAX_QUANTITY:
        return {}, ""
    if text.startswith("\u2013"):  # What a word processor makes of a minus.
        text = f"-{text[1:]}"
    brackets = _BRACKETS.fullmatch(text) if "(" in text else None
    number = _NUMBER.fullmatch("".join(brackets.groups("")) if brackets else text)
    if number is None:
        return _read_rare_form(text)
    sign = number["sign"] + number["inner_sign"] + number["last_sign"]
    sign += "-" * bool(brackets)
    unit = number["symbol"] or number["unit"] or ""
    if len(sign) > 1 or (unit and number["currency"]):
        return {}, ""
    readings = {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(number["digits"]):
            whole = "".join(filter(str.isdigit, digits["whole"]))
            plain = f"{sign}{whole}.{digits['fraction'] or 0}{number['exponent'] or ''}"
            readings[mark] = float(plain) / (100 if unit == "%" else 1)
    # A category's key has no final full stop, and "kr." must be one unit in both.
    return readings, (number["currency"] or unit).strip("%.")


def _read_rare_form(text: str) -> tuple[Readings, str]:
    if zero := _ACCOUNTANTS_ZERO.fullmatch(text):
        return dict.fromkeys(NUMBER_STYLES, 0.0), zero[1] or zero[2]
    if duration := _DURATIONS[text.startswith(("p", "-p"))].fullmatch(text):
        days, hours, minutes, seconds = map(float, duration.groups("0")[1:])
        seconds += 60 * (minutes + 60 * (hours + 24 * days))
        return dict.fromkeys(NUMBER_STYLES, -seconds if duration[1] else seconds), ""
    return {}, ""


def scale_of(text: str) -> str:
    """Return the M of 4.1 M or the KiB of 3KiB, or else nothing."""
    scaled = _SCALED.fullmatch(text.strip()[:MAX_QUANTITY])
    return scaled["scale"] if scaled else ""


def read_scaled(text: str, unit: str) -> tuple[Readings, str]:
    """Like `read_number`, for the likes of 4.1 M in a column of `unit`.

    Case counts here, so the text is folded but for that.
    """
    scaled = _SCALED.fullmatch(text[:MAX_QUANTITY])
    if scaled is None or scaled["scale"].lower() == unit != BYTES:
        return {}, ""
    scales = _SCALES | _BYTE_SCALES if unit == BYTES else _SCALES
    readings, currency = read_number(
        (scaled["number"] + (scaled["rest"] or "")).lower()
    )
    # Without a currency, m is as likely metres or minutes.
    if scaled["scale"] not in scales or (scaled["scale"] == "m" and not currency):
        return {}, ""
    factor = scales[scaled["scale"]]
    return {m: float(Decimal(repr(v)) * factor) for m, v in readings.items()}, currency


def as_decimal(text: str) -> str:
    """Return folded text as it is, but 0x1f as 31."""
    return str(int(text, 16)) if _HEXADECIMAL.fullmatch(text) else text


def digits_of(value: Plain) -> tuple[str, int] | None:
    """Read a long whole number that has been a float, such as 1.42431E+18.

    Return its digits and how many of them are sure, or None for any other value.
    """
    if isinstance(value, float) and EXACT <= abs(value) < 1e25:
        return str(int(value)), 15
    if not isinstance(value, str) or len(value) > 40:
        return None
    number = _EXPONENT.fullmatch(value.strip().lower())
    if number is None or len(number[2] or "") > int(number[3]):
        return None
    written = number[1] + (number[2] or "")
    digits = written.ljust(int(number[3]) + 1, "0")
    return digits, len(written) if int(digits) < EXACT else min(len(written), 15)


def has_lost_digits(value: Plain) -> bool:
    """Whether a value can only be an ID that a float or a spreadsheet has rounded."""
    found = digits_of(value)
    if found is None:
        return False
    # A spreadsheet shows six digits. Other writers drop only the zeros at the end.
    digits, n_sure = found
    return abs(int(digits)) >= EXACT or (n_sure <= 6 and len(digits) >= 12)
