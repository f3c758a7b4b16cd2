"""The loops over a column's cells and over a record's fields.

A `Scanner` converts values that are written plainly, and hands any other to its
Python method `read_cell`. That defines the result: the compiled cases only agree.
"""

cimport cython
from cpython.datetime cimport (
    PyDate_Check,
    PyDateTime_Check,
    datetime_day,
    datetime_hour,
    datetime_minute,
    datetime_month,
    datetime_second,
    datetime_tzinfo,
    datetime_year,
    import_datetime,
)
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8
from libc.math cimport NAN, floor, isnan
from libc.stdint cimport INT64_MIN, int64_t

import numpy as np

from koil._records import limits

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

import_datetime()

cdef enum:
    MEMO_ENTRIES = 2048
    MEMO_LONGEST = 100
    DEEPEST_ROUTE = 8

cdef Py_ssize_t MAX_RECORD = limits.MAX_RECORD, MAX_NAME = limits.MAX_NAME
cdef Py_ssize_t MAX_COLUMNS = limits.MAX_COLUMNS
cdef set NUMPY_NUMBERS = {np.dtype(code).type for code in "bhilqBHILQef"}
cdef double YEAR_1000 = -30610224000, YEAR_10000 = 253402300800


cdef class Scanner:
    """Turns the values of one column into `width` cells each.

    `memo` holds what `read_cell` has answered lately; None turns that off.
    """

    def __init__(self, Py_ssize_t width=1):
        self.width = width
        self.memo = {}

    def scan_texts(
        self,
        bytes data,
        const int64_t[:] starts,
        const int64_t[:] stops,
        double[:, :] out,
    ):
        cdef Py_ssize_t row, n
        cdef const char* text
        for row in range(self._n_rows(starts.shape[0], out)):
            text, n = <const char*>data + starts[row], stops[row] - starts[row]
            if n and not self.text(<Text>text, n, &out[row, 0]):
                self.slowly(PyUnicode_DecodeUTF8(text, n, "replace"), row, &out[row, 0])

    def scan_floats(self, const double[:] values, double[:, :] out):
        cdef Py_ssize_t row
        for row in range(self._n_rows(values.shape[0], out)):
            if not isnan(values[row]) and not self.number(values[row], &out[row, 0]):
                self.slowly(values[row], row, &out[row, 0])

    def scan_integers(self, const int64_t[:] values, double[:, :] out):
        cdef Py_ssize_t row
        for row in range(self._n_rows(values.shape[0], out)):
            if not self.whole(values[row], &out[row, 0]):
                self.slowly(values[row], row, &out[row, 0])

    def scan_moments(self, moments, double[:, :] out):
        cdef const int64_t[:] seconds = moments.astype("M8[s]").view(np.int64)
        cdef Py_ssize_t row
        for row in range(self._n_rows(seconds.shape[0], out)):
            if seconds[row] != INT64_MIN and not (
                YEAR_1000 <= seconds[row] < YEAR_10000
                and self.moment(seconds[row], &out[row, 0])
            ):
                self.slowly(moments[row], row, &out[row, 0])

    def scan_objects(self, list values, double[:, :] out):
        cdef Py_ssize_t row
        for row in range(self._n_rows(len(values), out)):
            if not self.quickly(values[row], &out[row, 0]):
                self.slowly(values[row], row, &out[row, 0])

    def _n_rows(self, Py_ssize_t n_rows, double[:, :] out):
        if out.shape[0] != n_rows or out.shape[1] != self.width or (
            n_rows and self.width > 1 and out.strides[1] != sizeof(double)
        ):
            raise ValueError("The output does not fit the column.")
        return n_rows

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        return False

    cdef bint number(self, double value, double* out) except -1:
        return False

    cdef bint whole(self, int64_t value, double* out) except -1:
        return self.number(<double>value, out)

    cdef bint moment(self, double seconds, double* out) except -1:
        return False

    cdef int quickly(self, object value, double* out) except -1:
        cdef int overflow = 0
        cdef int64_t whole
        cdef double number
        if type(value) is str:
            return PyUnicode_IS_ASCII(value) and (
                not len(<str>value)
                or self.text(<Text>PyUnicode_DATA(value), len(<str>value), out)
            )
        if isinstance(value, float):
            number = value
            return isnan(number) or self.number(number, out)
        if value is None:
            return True
        if type(value) is int:
            whole = PyLong_AsLongLongAndOverflow(value, &overflow)
            return not overflow and self.whole(whole, out)
        if PyDate_Check(value):  # pandas.NaT is a date in the year 1.
            return 1000 < datetime_year(value) < 9999 and self.moment(
                seconds_of(value), out
            )
        if type(value) in NUMPY_NUMBERS:
            return self.quickly(value.item(), out)
        return False

    cdef int slowly(self, object value, Py_ssize_t row, double* out) except -1:
        cdef Py_ssize_t place
        cdef dict memo = self.memo
        if type(value) is bool:  # As a key, True would be taken for 1.
            value = "true" if value else "false"
        if type(value) is str:
            if len(<str>value) > MEMO_LONGEST:
                memo = None
        elif type(value) is not int and type(value) is not float:
            memo = None
        cells = None if memo is None else memo.get(value)
        if cells is None:
            cells = self.read_cell(value, row)
            if memo is not None:
                if len(memo) >= MEMO_ENTRIES:
                    memo.clear()
                memo[value] = cells
        if type(cells) is tuple:
            for place in range(min(len(<tuple>cells), self.width)):
                out[place] = (<tuple>cells)[place]
        else:
            out[0] = cells
        return 0


cdef double seconds_of(date) except? -1:
    cdef double seconds = 86400 * days_from_1970(
        datetime_year(date), datetime_month(date), datetime_day(date)
    )
    if not PyDateTime_Check(date):
        return seconds
    seconds += 3600 * datetime_hour(date) + 60 * datetime_minute(date)
    seconds += datetime_second(date)
    if datetime_tzinfo(date) is not None and (offset := date.utcoffset()):
        seconds -= offset.total_seconds()
    return floor(seconds)


cdef class Glance(Scanner):
    """Passes over text of one word, unless it may be a fraction, and whole numbers."""

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        cdef Py_ssize_t i, n_marks = 0
        for i in range(n):
            if not 32 < text[i] < 127:
                return False
            n_marks += text[i] in b".,"
        return n_marks != 1 or not is_digit(text[n - 1])

    cdef bint number(self, double value, double* out) except -1:
        return value == floor(value)


cdef class Leftovers(Scanner):
    """Passes over the values that another scanner, of one cell, takes."""

    cdef Scanner _first

    def __init__(self, Scanner first not None):
        if first.width != 1:
            raise ValueError("The first scanner must give one cell.")
        Scanner.__init__(self)
        self._first = first

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        cdef double unused
        return self._first.text(text, n, &unused)

    cdef bint number(self, double value, double* out) except -1:
        cdef double unused
        return self._first.number(value, &unused)

    cdef bint moment(self, double seconds, double* out) except -1:
        cdef double unused
        return self._first.moment(seconds, &unused)


@cython.final
cdef class Route:
    """Where the value under one key goes."""

    cdef Scanner scanner  # None if the value is passed over.
    cdef Py_ssize_t start  # -1 if the scanner only looks.
    cdef Route also
    cdef dict inner  # The routes of a nested dict's keys.
    cdef bint is_known, is_field, is_dotted


cdef struct Tally:
    Py_ssize_t n_characters
    bint has_field, has_dotted, has_nested


@cython.final
cdef class RecordScanner:
    """Sends each field of a record to its scanners. It is not safe for threads."""

    cdef dict _routes
    cdef list _warnings  # The scanners add to it.
    cdef double[::1] _row
    cdef object _copy_row
    cdef Py_ssize_t _width

    def __init__(self, Py_ssize_t width, list warnings not None):
        self._routes, self._width, self._warnings = {}, width, warnings
        self._row = row = np.empty(width)
        self._copy_row = row.copy

    def add(self, str name, scanners, bint is_field):
        """Give a name its (scanner, start) pairs; with a start of -1, one only looks.

        A record is declined unless one of its names `is_field`.
        """
        cdef Route route = Route(), last = route, nested
        cdef Scanner scanner
        cdef Py_ssize_t start
        for scanner, start in scanners:
            if not (0 <= start <= self._width - scanner.width or (
                start == -1 and scanner.width == 1
            )):
                raise ValueError("A column does not fit the row.")
            if last.scanner is not None:
                last.also = Route()
                last = last.also
            last.scanner, last.start = scanner, start
        route.is_known, route.is_field = True, is_field
        keys = name.split(".", DEEPEST_ROUTE)
        cdef dict routes = self._routes
        for key in keys[:len(keys) - 1]:
            nested = routes.setdefault(key, Route())
            if nested.inner is None:
                nested.inner = {}
            routes = nested.inner
        route.is_dotted = "." in name
        if (nested := routes.get(keys[len(keys) - 1])) is not None:
            route.inner = nested.inner
        routes[keys[len(keys) - 1]] = self._routes[name] = route

    def scan_one(self, record, Py_ssize_t row=0):
        """Return the row; or None, unless it is a dict of names that are known."""
        return self._scan_one(record, row)

    def scan_quietly(self, record):
        """Like `scan_one`, but decline any record that calls for a message."""
        try:
            cells = self._scan_one(record, 0)
        except Exception:  # The caller meets it again, on a way that words it.
            return None
        return None if self._warnings else cells

    cdef _scan_one(self, record, Py_ssize_t row):
        cdef Py_ssize_t place
        for place in range(self._width):
            self._row[place] = NAN
        return self._copy_row() if self._scan(record, row, &self._row[0]) else None

    def scan_many(self, list records, double[:, ::1] out):
        """Yield the places of the records that `scan_one` would decline."""
        cdef Py_ssize_t row
        if out.shape[0] != len(records) or out.shape[1] != self._width:
            raise ValueError("The output does not fit the records.")
        for row in range(out.shape[0]):
            if not self._scan(records[row], row, &out[row, 0]):
                yield row

    cdef bint _scan(self, record, Py_ssize_t row, double* out) except -1:
        cdef Tally tally = Tally(0, False, False, False)
        if type(record) is not dict:
            return False
        if not follow(self._routes, record, row, out, &tally, True):
            return False
        # With both forms of a dotted name, one field may be there twice.
        return tally.has_field and not (tally.has_dotted and tally.has_nested)


cdef bint follow(
    dict routes, dict record, Py_ssize_t row, double* out, Tally* tally, bint is_top
) except -1:
    cdef Route route
    cdef double unused
    cdef double* cells
    for name, value in record.items():
        route = <Route>routes.get(name)
        if route is None:
            return False
        if type(value) is str:
            tally.n_characters += len(<str>value)
            if tally.n_characters > MAX_RECORD:
                return False
        elif isinstance(value, dict):
            tally.has_nested = True
            if route.inner is None or type(value) is not dict:
                return False
            if not follow(route.inner, value, row, out, tally, False):
                return False
            continue
        if not route.is_known and value is not None:
            return False
        tally.has_field |= route.is_field
        tally.has_dotted |= is_top and route.is_dotted
        while route is not None and route.scanner is not None:
            cells = out + route.start if route.start >= 0 else &unused
            if not route.scanner.quickly(value, cells):
                route.scanner.slowly(value, row, cells)
            route = route.also
    return True


def is_plain_record(record):
    """Whether this is a flat dict of JSON's values, within the limits."""
    cdef Py_ssize_t n_characters = 0
    if type(record) is not dict or len(<dict>record) > MAX_COLUMNS:
        return False
    for name, value in (<dict>record).items():
        if type(name) is not str or len(<str>name) > MAX_NAME:
            return False
        if type(value) is str:
            n_characters += len(<str>value)
        elif type(value) is float:
            if isnan(<double>value):
                return False
        elif type(value) is int:
            if not INT64_MIN < value < 1e20:
                return False
        elif value is not None and type(value) is not bool:
            return False
    return n_characters <= MAX_RECORD


def decode_texts(bytes data, const int64_t[:] starts, const int64_t[:] stops):
    """Return each cell as text, or None if it is empty."""
    cdef Py_ssize_t row, n
    cdef list texts = [None] * starts.shape[0]
    for row in range(starts.shape[0]):
        if (n := stops[row] - starts[row]) > 0:
            texts[row] = PyUnicode_DecodeUTF8(<char*>data + starts[row], n, "replace")
    return texts


def find_marks(
    bytes data, const int64_t[:] starts, const int64_t[:] stops, bytes marks
):
    """Return which cells hold either of two characters."""
    cdef Py_ssize_t row, i
    cdef char first = marks[0], second = marks[1]
    cdef const char* text = data
    found = np.zeros(starts.shape[0], np.uint8)
    cdef unsigned char[::1] out = found
    for row in range(starts.shape[0]):
        for i in range(starts[row], stops[row]):
            out[row] |= text[i] == first or text[i] == second
    return found.view(bool)
