from koil._core.bayesian.posterior cimport Step


# Decides how much work a row gets. Any row can move the weights for one dot product.
# A few, drawn by chance, also update their covariance, and fewer are offered a slot.
cdef class Triage:
    cdef double draw  # the next row's; drawn ahead, so that a failed step draws nothing
    # The sum of the probabilities given to the wrong label, in so many rows.
    cdef double errors, n_rows
    # By side: the mean variance of the drawn rows' scores, which stands in for that of
    # the others, and the promise that a row needs to be offered a slot.
    cdef double variances[2]
    cdef double bars[2]

    # A row's chance to be drawn, as a multiple of its error. It falls as the evidence
    # grows, but not so far that under one row in twenty is drawn.
    cdef inline double eagerness(self) noexcept nogil:
        cdef double inverse = 1.0 / (self.errors + 1.0)
        return min(max(1e5 * inverse, 0.05 * self.n_rows) * inverse, 25.0)

    # Let the evidence count for this share of what it did.
    cdef inline void forget(self, double retention) noexcept nogil:
        self.errors *= retention
        self.n_rows *= retention

    # No heavy row goes undrawn, as only the variance keeps its step within bounds.
    cdef inline double chance(self, double error, double weight) noexcept nogil:
        return min(max(self.eagerness() * error, 0.005) * max(weight, 1.0), 1.0)

    # Whether deferred slopes that add up to this have waited long enough.
    cdef inline bint is_overdue(self, double gross_pull) noexcept nogil:
        return gross_pull * self.eagerness() > 8.0

    # Of a drawn row with this step and explained variance.
    cdef bint is_promising(self, int side, Step step, double variance) noexcept nogil
    cdef void note_drawn(
        self, int side, double variance, bint offered, bint entered
    ) noexcept nogil
