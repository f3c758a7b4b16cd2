"""Numbers and dates that are written plainly."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport INFINITY, NAN, fabs, floor, fma, fmod, isnan
from libc.stdint cimport int64_t, uint64_t

from koil._records.hashing cimport hash_whole
from koil._records.scanner cimport Scanner, Text, days_from_1970, is_digit

cdef enum:
    LONGEST_NUMBER = 63
    # A spreadsheet's numbers for the first days of these years.
    SERIAL_1970 = 25_569
    SERIAL_10000 = 2_958_466

cdef double EXACT = 2.0 ** 53
cdef double[23] POWERS_OF_TEN = [float(10 ** int(power)) for power in range(23)]


cdef double parse_number(Text text, Py_ssize_t n, unsigned char mark) except? -1:
    """Return the correctly rounded value of text like -12.5e3, or NaN for other."""
    cdef Py_ssize_t i = text[0] in b"+-", n_digits = 0, power = 0, start
    cdef uint64_t digits = 0
    cdef bint in_fraction = False, fits = True
    if n > LONGEST_NUMBER:
        return NAN
    while i < n:
        if is_digit(text[i]):
            fits &= digits < 1_000_000_000_000_000_000ULL
            digits = 10 * digits + (text[i] - c'0')
            n_digits += 1
            power -= in_fraction
        elif text[i] == mark and mark and n_digits and not in_fraction:
            in_fraction = True
        else:
            break
        i += 1
    if n_digits == 0:
        return NAN
    if i < n:
        if i + 1 == n or text[i] not in b"eE":
            return NAN
        start = i + 1 + (text[i + 1] in b"+-")
        if not 0 < n - start < 4 or digits_at(text + start, n - start) < 0:
            return NAN
        power += (-1 if text[i + 1] == c'-' else 1) * digits_at(text + start, n - start)
    cdef double value = scaled(digits, power) if fits else NAN
    if not isnan(value):
        return -value if text[0] == c'-' else value
    cdef char[LONGEST_NUMBER + 1] copy
    for i in range(n):
        copy[i] = c'.' if text[i] == mark else text[i]
    copy[n] = 0
    return PyOS_string_to_double(copy, NULL, NULL)


cdef inline double scaled(uint64_t digits, Py_ssize_t power) noexcept nogil:
    """Return digits times ten to the power, or NaN if its rounding is in doubt."""
    if not -22 <= power <= 22:
        return NAN
    cdef double high = digits, factor = POWERS_OF_TEN[max(power, -power)]
    if high < EXACT:  # Both are exact, so there is one rounding.
        return high * factor if power > 0 else high / factor
    if power > 0:
        return NAN
    # Mend the quotient by its exact remainder, unless that comes close to a tie.
    cdef double low = <int64_t>(digits - <uint64_t>high), value = high / factor
    cdef double step = (fma(-value, factor, high) + low) / factor
    if value + step * (1 + 1e-9) != value + step * (1 - 1e-9):
        return NAN
    return value + step


cdef inline int digits_at(Text text, Py_ssize_t n) noexcept nogil:
    """Return the value of a few digits, or -1."""
    cdef int value = 0
    cdef Py_ssize_t i
    for i in range(n):
        if not is_digit(text[i]):
            return -1
        value = 10 * value + (text[i] - c'0')
    return value


cdef class Quantities(Scanner):
    """A base for scanners whose text has a style, which is None until it is known."""

    cdef object _style
    cdef unsigned char _initial  # The mark itself; or d or m, for what comes first.
    cdef frozenset _sentinels

    def __init__(self, sentinels=(), Py_ssize_t width=1):
        Scanner.__init__(self, width)
        self._sentinels = frozenset(sentinels) or None

    @property
    def style(self):
        return self._style

    @style.setter
    def style(self, style):
        self._style = style
        self._initial = ord(style[0]) if style else 0

    cdef inline bint is_sentinel(self, double value) except -1:
        return self._sentinels is not None and value in self._sentinels


cdef class Numbers(Quantities):
    """Leaves to `read_cell` any from `largest` on, and exponents if `is_plain`."""

    cdef public double largest
    cdef public bint is_plain

    def __cinit__(self):
        self.largest = INFINITY

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        while n > 1 and text[n - 1] == c' ':
            n -= 1
        while n > 1 and text[0] == c' ':
            text, n = text + 1, n - 1
        if self.is_plain and n > 4 and text[n - 3] in b"+eE":
            return False
        cdef double value = parse_number(text, n, self._initial)
        return not isnan(value) and self.number(value, out)

    cdef bint number(self, double value, double* out) except -1:
        if not fabs(value) < self.largest:
            return False
        out[0] = NAN if self.is_sentinel(value) else value
        return True


cdef class NumbersOrNames(Numbers):
    """Gives a number, and after it the hash of one that is whole."""

    cdef bint number(self, double value, double* out) except -1:
        if not fabs(value) < EXACT:
            return False
        if not self.is_sentinel(value):
            out[0] = value
            out[1] = hash_whole(<int64_t>value) if value == floor(value) else NAN
        return True


def unix_seconds(double value):
    """Read a Unix time in seconds, or milli-, micro- or nanoseconds, by its size."""
    return _unix_seconds(value)


cdef inline double _unix_seconds(double value) noexcept nogil:
    cdef double size = fabs(value)
    if size >= 1e11:
        value /= 1e3 if size < 1e14 else 1e6 if size < 1e17 else 1e9
    return floor(value)


cdef class Moments(Quantities):
    """Gives whole seconds from 1970. Numbers from `earliest` on are Unix times.

    If the column `has_format` of its own, text and numbers are left to `read_cell`.
    If it `counts_days`, smaller numbers are a spreadsheet's dates.
    """

    cdef public double earliest
    cdef public bint has_format, counts_days

    cpdef double seconds(self, double value) noexcept:
        """Return the time that a number stands for, or NaN."""
        if self.counts_days and 0 <= value < SERIAL_10000:
            return floor(86400 * (value - SERIAL_1970) + 0.5)
        value = _unix_seconds(value)
        return value if self.earliest <= value < 1e11 else NAN

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        cdef Py_ssize_t length = 0
        if self.has_format:
            return False
        cdef double seconds = 86400 * parse_date(text, n, self._initial, &length)
        if isnan(seconds):
            return self.number(parse_number(text, n, c'.' * self.counts_days), out)
        if length < n:
            if text[length] not in b"T ":
                return False
            seconds += parse_clock(text + length + 1, n - length - 1)
        out[0] = seconds
        return not isnan(seconds)

    cdef bint number(self, double value, double* out) except -1:
        cdef double seconds = self.seconds(value)
        if self.has_format or isnan(seconds) or self.is_sentinel(value):
            return False
        out[0] = seconds
        return True

    cdef bint moment(self, double seconds, double* out) except -1:
        out[0] = seconds
        return True


cdef class Hours(Scanner):
    """Gives the hour of a time of day."""

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        cdef double seconds = parse_clock(text, n)
        out[0] = seconds / 3600
        return 0 <= seconds < 86400


cdef double parse_date(
    Text text, Py_ssize_t n, unsigned char first, Py_ssize_t* length
) noexcept nogil:
    """Return the days to a leading 2024-01-31, 31.01.2024 or 1/31/2024, or NaN."""
    cdef int[3] parts
    cdef Py_ssize_t[3] sizes
    cdef Py_ssize_t part, i = 0
    cdef unsigned char mark = 0
    for part in range(3):
        parts[part] = sizes[part] = 0
        while i < n and is_digit(text[i]) and sizes[part] < 5:
            parts[part] = 10 * parts[part] + (text[i] - c'0')
            sizes[part] += 1
            i += 1
        if part < 2:
            if i == n or text[i] not in b"-/." or (mark and text[i] != mark):
                return NAN
            mark = text[i]
            i += 1
    length[0] = i
    if sizes[1] > 2 or min(sizes[0], sizes[2]) > 2:
        return NAN
    if sizes[0] == 4:
        return valid_days(parts[0], parts[1], parts[2])
    if sizes[0] > 2 or sizes[2] not in (2, 4):
        return NAN
    if sizes[2] == 2:
        if mark == c'.' and sizes[0] + sizes[1] < 4:
            return NAN
        parts[2] += 2000 if parts[2] < 69 else 1900
    if mark == c'.' or first == c'd':
        return valid_days(parts[2], parts[1], parts[0])
    return valid_days(parts[2], parts[0], parts[1]) if first == c'm' else NAN


cdef inline double valid_days(int year, int month, int day) noexcept nogil:
    if year < 1000 or not 1 <= month <= 12 or day < 1:
        return NAN
    cdef int64_t days = days_from_1970(year, month, day)
    return days if day < 29 or days < days_from_1970(year, month + 1, 1) else NAN


cdef double parse_clock(Text text, Py_ssize_t n) noexcept nogil:
    """Return the seconds in 9:30 pm, 09:30:15.25Z or 09:30+01:00, or NaN."""
    cdef Py_ssize_t i = 4 if n > 1 and text[1] == c':' else 5
    cdef double seconds = parse_minutes(text, i) if n >= i else NAN
    cdef int second
    if n >= i + 3 and text[i] == c':':
        second = digits_at(text + i + 1, 2)
        seconds += second if 0 <= second < 60 else NAN
        i += 3
        if n >= i + 2 and text[i] == c'.' and is_digit(text[i + 1]):
            i += 1
            while i < n and is_digit(text[i]):
                i += 1
    if i == n - 3 and text[i] == c' ' and text[i + 1] in b"aApP":
        if text[i + 2] not in b"mM" or not seconds < 13 * 3600:
            return NAN
        return fmod(seconds, 12 * 3600) + 12 * 3600 * (text[i + 1] in b"pP")
    if i == n or (i == n - 1 and text[i] == c'Z'):
        return seconds
    if i == n - 6 and text[i] in b"+-":
        return seconds + (1 if text[i] == c'-' else -1) * parse_minutes(text + i + 1, 5)
    return NAN


cdef inline double parse_minutes(Text text, Py_ssize_t n) noexcept nogil:
    cdef int hour = digits_at(text, n - 3), minute = digits_at(text + n - 2, 2)
    if text[n - 3] != c':' or not (0 <= hour < 24 and 0 <= minute < 60):
        return NAN
    return 3600 * hour + 60 * minute
