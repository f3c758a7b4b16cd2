"""The labels to learn between the rows of a batch."""

import numpy as np

cimport cython


@cython.final
cdef class Timetable:
    """Goes through a ranker's `Lessons`, which it checks first."""

    def __init__(self, lessons, traces):
        earlier = lessons.earlier if len(lessons.earlier) else traces[:0]
        rows, n_scored = lessons.rows, lessons.n_scored
        if not (
            earlier.shape[1] == traces.shape[1]
            and len(rows) == len(n_scored) == len(lessons.y) == len(lessons.weights)
            and (n_scored <= len(traces)).all()
            and (np.diff(n_scored) >= 0).all()
            and ((rows >= 0) & (rows < len(earlier) + n_scored)).all()
        ):
            raise ValueError("The lessons do not fit the rows.")
        self.earlier, self.traces = np.ascontiguousarray(earlier), traces
        self.rows = np.ascontiguousarray(rows)
        self.n_scored = np.ascontiguousarray(n_scored)
        self.y = np.ascontiguousarray(lessons.y)
        self.weights = np.ascontiguousarray(lessons.weights)

    cdef bint next_due(self, Py_ssize_t n_scored, Lesson* lesson) noexcept nogil:
        """Find the next lesson of any weight that is due after so many rows."""
        cdef Py_ssize_t k, row
        for k in range(self.n_done, self.rows.shape[0]):
            if self.n_scored[k] > n_scored:
                break
            row = self.rows[k]
            self.n_done += 1
            if self.weights[k] > 0:
                if row < self.earlier.shape[0]:
                    lesson.trace = &self.earlier[row, 0]
                else:
                    lesson.trace = &self.traces[row - self.earlier.shape[0], 0]
                lesson.y, lesson.weight = self.y[k] != 0, self.weights[k]
                return True
        return False
