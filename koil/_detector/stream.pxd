# Types for compiling stream.py, which spares one row most of Python's overhead.

cimport cython
from libc.stdint cimport int64_t

from koil._events.ledger cimport Ledger
from koil._events.timetable cimport DueLesson, Timetable

cdef int _FEW, _MOST_SINGLES, _BELIEFS, _COUNTS, _WHOLE, _BOTH, _ALERT, _LET_THROUGH


@cython.final
cdef class CaseIds:
    cdef object _model, _ledger
    cdef dict _ids, _batches
    cdef list _single_entries, _single_ids
    cdef int64_t _n_lessons, _pruned_at

    cpdef add_one(self, entry, id)


@cython.final
cdef class Stream:
    cdef public Ledger ledger
    cdef public CaseIds cases
    cdef public tuple backlogs
    cdef public Timetable timetable
    cdef public object model, clock, recent, threshold, drift
    cdef public object settings, clock_cell
    cdef public int64_t n_rows, n_learned
    cdef public bint is_calibrated
    cdef bint _is_sparse
    cdef double _let_through
    cdef object _width, _decide, _count

    @cython.locals(alert=bint, is_drawn=bint)
    cpdef observe_one(self, x, id)

    @cython.locals(pending=list)
    cdef tuple _take_in(self, x)

    @cython.locals(due=DueLesson)
    cdef _learn_lessons(self)
    cdef _learn(
        self,
        trace,
        int y,
        double weight,
        int part,
        score,
        bint alert,
        int64_t row,
        entry,
    )
