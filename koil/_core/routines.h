/* The vector routines, as a table with one instance for each instruction set. */
#ifndef KOIL_ROUTINES_H
#define KOIL_ROUTINES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Dense vectors are stored in tiles of this many, feature by feature, so that vector
 * lanes run across them. A tile's sums fill 10 AVX2 or 5 AVX-512 registers. */
#define KOIL_TILE 40

/* `count_cells` is quickest for this many rows. */
#define KOIL_ROWS_COUNTED 4

/* Symmetric matrices are packed in blocks of this many rows and columns. */
#define KOIL_BLOCK 8

/* Ask for values that will soon be read; of a long row, only for its start. */
static inline void koil_prefetch(const double *values, ptrdiff_t n)
{
#ifdef __GNUC__
    for (ptrdiff_t i = 0; i < n && i < 512; i += 8)
        __builtin_prefetch(values + i, 0, 2);
#endif
}

/* A cell's term in the digest of a row. Zeros vanish, and every NaN is one NaN. */
static inline uint64_t koil_digest_cell(double value, int64_t column)
{
    const double signless_zero = value + 0.0;
    uint64_t bits;

    memcpy(&bits, &signless_zero, sizeof bits);
    return (value != value ? 1 : bits ^ bits >> 32) * (uint64_t)(2 * column + 1);
}

/* Compare x with the first n vectors of the tiles; writes exactly n values. */
typedef void (*koil_comparison)(const double *tiles, ptrdiff_t n, ptrdiff_t n_features,
                                const double *x, double *out);

typedef struct {
    const char *name;
    koil_comparison squared_distances;
    koil_comparison manhattan_distances;
    koil_comparison dot_products;
    void (*exponentiate)(double *values, ptrdiff_t n, double factor);
    double (*dot)(const double *a, const double *b, ptrdiff_t n);
    double (*sum)(const double *values, ptrdiff_t n);
    double (*absolute_dot)(const double *a, const double *b, ptrdiff_t n);
    ptrdiff_t (*net_rank)(const double *values, ptrdiff_t n, double x);
    void (*add_multiple)(double *target, const double *source, ptrdiff_t n, double factor);
    void (*add_products)(double *target, const double *a, const double *b, ptrdiff_t n);
    uint64_t (*digest_cells)(const double *values, ptrdiff_t n);
    ptrdiff_t (*find_differences)(const double *a, const double *b, ptrdiff_t n,
                                  ptrdiff_t *places, ptrdiff_t at_most);
    void (*add_multiples)(double *out, const double *start, ptrdiff_t n,
                          const double *const *rows, const double *factors, ptrdiff_t n_rows);
    ptrdiff_t (*first_largest)(const double *values, ptrdiff_t n);
    void (*symmetric_product)(const double *matrix, ptrdiff_t n, const double *vector,
                              double *out);
    void (*add_product)(double *out, ptrdiff_t out_stride, ptrdiff_t n_rows,
                        ptrdiff_t n_columns, const double *left, ptrdiff_t row_stride,
                        ptrdiff_t column_stride, const double *right,
                        ptrdiff_t right_stride, ptrdiff_t depth, double sign);
    void (*move_towards)(double *values, const double *goals, ptrdiff_t n, double share);
    void (*add_rows)(double *target, ptrdiff_t n, const double *rows, ptrdiff_t stride,
                     const double *factors, ptrdiff_t n_rows);
    void (*amend_distances)(const double *tiles, ptrdiff_t n, ptrdiff_t n_features,
                            const double *distances, double offset,
                            const ptrdiff_t *features, const double *factors,
                            ptrdiff_t count, double *out);
    void (*scale_cells)(const double *columns, ptrdiff_t stride, const double *values,
                        ptrdiff_t n, double *out);
    void (*count_cells)(double *columns, ptrdiff_t stride, const double *values,
                        ptrdiff_t n, ptrdiff_t n_rows, int side);
    void (*mix_powers)(double *values, ptrdiff_t n);
} koil_routines;

/* The tables that this processor can run, slowest first; NULL past the last. */
const koil_routines *koil_supported_routines(int index);

#endif
