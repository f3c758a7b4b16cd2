from libc.stdint cimport int64_t, uint64_t


cdef extern from "routines.h" nogil:
    enum: TILE "KOIL_TILE"
    enum: BLOCK "KOIL_BLOCK"
    enum: ROWS_COUNTED "KOIL_ROWS_COUNTED"

    void prefetch "koil_prefetch"(const double* values, Py_ssize_t n) noexcept
    uint64_t digest_cell "koil_digest_cell"(double value, int64_t column) noexcept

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
        double sum(const double* values, Py_ssize_t n) noexcept nogil
        # The sum of |a[i] * b[i]|.
        double absolute_dot(
            const double* a, const double* b, Py_ssize_t n
        ) noexcept nogil
        # How many of the values lie below x, less how many lie above it.
        Py_ssize_t net_rank(const double* values, Py_ssize_t n, double x) noexcept nogil
        # target += factor * source
        void add_multiple(
            double* target, const double* source, Py_ssize_t n, double factor
        ) noexcept nogil
        # target += a * b
        void add_products(
            double* target, const double* a, const double* b, Py_ssize_t n
        ) noexcept nogil
        # The sum of each value's `digest_cell`.
        uint64_t digest_cells(const double* values, Py_ssize_t n) noexcept nogil

        # The rest are described in routines_body.h and routines_bayesian.h.
        Py_ssize_t first_largest(const double* values, Py_ssize_t n) noexcept nogil
        void add_multiples(
            double* out,
            const double* start,
            Py_ssize_t n,
            const double* const* rows,
            const double* factors,
            Py_ssize_t n_rows,
        ) noexcept nogil
        Py_ssize_t find_differences(
            const double* a,
            const double* b,
            Py_ssize_t n,
            ptrdiff_t* places,
            Py_ssize_t at_most,
        ) noexcept nogil
        void symmetric_product(
            const double* matrix, Py_ssize_t n, const double* vector, double* out
        ) noexcept nogil
        void add_product(
            double* out,
            Py_ssize_t out_stride,
            Py_ssize_t n_rows,
            Py_ssize_t n_columns,
            const double* left,
            Py_ssize_t row_stride,
            Py_ssize_t column_stride,
            const double* right,
            Py_ssize_t right_stride,
            Py_ssize_t depth,
            double sign,
        ) noexcept nogil
        void move_towards(
            double* values, const double* goals, Py_ssize_t n, double share
        ) noexcept nogil
        void add_rows(
            double* target,
            Py_ssize_t n,
            const double* rows,
            Py_ssize_t stride,
            const double* factors,
            Py_ssize_t n_rows,
        ) noexcept nogil
        void amend_distances(
            const double* tiles,
            Py_ssize_t n,
            Py_ssize_t n_features,
            const double* distances,
            double offset,
            const ptrdiff_t* features,
            const double* factors,
            Py_ssize_t count,
            double* out,
        ) noexcept nogil
        void scale_cells(
            const double* columns,
            Py_ssize_t stride,
            const double* values,
            Py_ssize_t n,
            double* out,
        ) noexcept nogil
        void count_cells(
            double* columns,
            Py_ssize_t stride,
            const double* values,
            Py_ssize_t n,
            Py_ssize_t n_rows,
            int side,
        ) noexcept nogil
        void mix_powers(double* values, Py_ssize_t n) noexcept nogil

# The routines of the path in use.
cdef const Routines* simd
