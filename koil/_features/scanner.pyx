"""The loops over a column's cells and over a record's fields.

A `Scanner` converts values that are written plainly, and hands any other to its
Python method `read_cell`. That defines the result: the compiled cases only agree.
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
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
from libc.math cimport floor, isnan
from libc.stdint cimport INT64_MIN, int64_t

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

import_datetime()

cdef enum:
    MEMO_ENTRIES = 2048
    MEMO_LONGEST = 100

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
            return datetime_year(value) > 1000 and self.moment(seconds_of(value), out)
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


cdef class RecordScanner:
    """Sends each field of a record to its column's scanner.

    `places` maps a name to (scanner, start), or to None if it is to be passed over.
    """

    cdef readonly dict places
    cdef object _blank

    def __init__(self, dict places, Py_ssize_t width):
        for scanner, start in filter(None, places.values()):
            if not 0 <= start <= width - (<Scanner?>scanner).width:
                raise ValueError("A column does not fit the row.")
        self.places = places
        self._blank = np.full(width, np.nan)

    def scan_one(self, record, Py_ssize_t row=0):
        """Return the row; or None, unless it is a flat dict of names that are known."""
        cdef Py_buffer buffer
        out = self._blank.copy()
        PyObject_GetBuffer(out, &buffer, PyBUF_WRITABLE)
        try:
            return out if self._scan(record, row, <double*>buffer.buf) else None
        finally:
            PyBuffer_Release(&buffer)

    def scan_many(self, list records, double[:, ::1] out):
        """Yield the places of the records that `scan_one` would decline."""
        cdef Py_ssize_t row
        if out.shape[0] != len(records) or out.shape[1] != len(self._blank):
            raise ValueError("The output does not fit the records.")
        for row in range(out.shape[0]):
            if not self._scan(records[row], row, &out[row, 0]):
                yield row

    cdef bint _scan(self, record, Py_ssize_t row, double* out) except -1:
        cdef Scanner scanner
        cdef double* cells
        cdef bint has_field = False
        if type(record) is not dict:
            return False
        for name, value in (<dict>record).items():
            place = self.places.get(name, self)
            if place is self or isinstance(value, dict):
                return False
            if place is not None:
                scanner = (<tuple>place)[0]
                cells = out + <Py_ssize_t>(<tuple>place)[1]
                if not scanner.quickly(value, cells):
                    scanner.slowly(value, row, cells)
                has_field = True
        return has_field
