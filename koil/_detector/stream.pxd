# Types for compiling stream.py, which spares one row most of Python's overhead.

cimport cython
from libc.stdint cimport int64_t

from koil._events.ledger cimport Ledger


@cython.final
cdef class CaseIds:
    cdef object _model, _ledger
    cdef dict _ids, _batches, _singles
    cdef int64_t _n_lessons, _pruned_at

    cpdef add_one(self, entry, id)


@cython.final
cdef class Stream:
    cdef public Ledger ledger
    cdef public CaseIds cases
    cdef public tuple backlogs
    cdef public object model, timetable, clock, recent, threshold, drift
    cdef public object settings, clock_cell
    cdef public int64_t n_rows, n_learned
    cdef public bint is_calibrated
    cdef bint _is_sparse
    cdef object _width

    @cython.locals(alert=bint, is_drawn=bint)
    cpdef observe_one(self, x, id)
    cdef tuple _take_in(self, x)
    cdef _learn_lessons(self)
    cdef _learn(
        self, trace, y, double weight, int part, score, alert, int64_t row, entry
    )
