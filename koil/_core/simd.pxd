cdef extern from "routines.h" nogil:
    enum: TILE "KOIL_TILE"

    ctypedef void (*Comparison "koil_comparison")(
        const double*, Py_ssize_t, Py_ssize_t, const double*, double*
    ) noexcept nogil

    ctypedef struct Routines "koil_routines":
        const char* name
        Comparison squared_distances
        Comparison manhattan_distances
        Comparison dot_products
        # values = exp(factor * values)
        void exponentiate(double* values, Py_ssize_t n, double factor) noexcept nogil
        double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil
        # target += factor * source
        void add_multiple(
            double* target, const double* source, Py_ssize_t n, double factor
        ) noexcept nogil

# The routines of the path in use.
cdef const Routines* simd
