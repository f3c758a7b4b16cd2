/* What the learned scaling does with one cell of a row. */
#ifndef KOIL_CELLS_H
#define KOIL_CELLS_H

#include <math.h>
#include <stddef.h>

/* statistics.py describes these fields. */
typedef struct {
    double mean, inverse_sd, floor, ceiling, factor, missing_place, low, high;
    double fresh_sum, fresh_squares, fresh_ignored, fresh_counted[2], last_stray;
    double missing[2], sums[2], sizes[2], squares[2];
    double variance, n_ignored, n_nonzero, log_gain;
} koil_column;

/* The fields of a `column` lie `stride` apart. Sparse rows want each record together,
 * and dense rows want each field of all the columns together, for vector lanes. */
#define KOIL_PAIR(name, side) \
    column[((ptrdiff_t)(offsetof(koil_column, name) / sizeof(double)) + (side)) * stride]
#define KOIL_FIELD(name) KOIL_PAIR(name, 0)

/* Standardised values stay within 1 / KOIL_SQUASH of 0. */
#define KOIL_SQUASH 0.2
/* Raw values count as no larger than this, so that sums of their squares stay finite. */
#define KOIL_LARGEST 1e140
/* A value beyond the limits and this many standard deviations is no part of the moments. */
#define KOIL_FAR 75.0

static inline double koil_clip(double value, double low, double high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

/* The distance from the mean, with its tails drawn in; 0 for NaN. */
static inline double koil_standardise(const double *column, ptrdiff_t stride, double value)
{
    const double inside = koil_clip(value, KOIL_FIELD(floor), KOIL_FIELD(ceiling));
    const double t = (inside - KOIL_FIELD(mean)) * KOIL_FIELD(inverse_sd);
    const double z = t / (1.0 + KOIL_SQUASH * fabs(t));
    return value == value ? z : 0.0;
}

static inline double koil_scale(const double *column, ptrdiff_t stride, double value)
{
    const double scaled = KOIL_FIELD(factor) * koil_standardise(column, stride, value);
    const double missing_place = KOIL_FIELD(missing_place);
    return value == value ? scaled : missing_place;
}

/* The fields that counting a cell of one side changes. */
typedef struct {
    double fresh_sum, fresh_squares, fresh_ignored, last_stray;
    double fresh_counted, missing, sums, sizes, squares;
} koil_sums;

#define KOIL_EACH_SUM(DO)                                                         \
    DO(fresh_sum, 0) DO(fresh_squares, 0) DO(fresh_ignored, 0) DO(last_stray, 0)  \
    DO(fresh_counted, side) DO(missing, side) DO(sums, side) DO(sizes, side)      \
    DO(squares, side)
#define KOIL_LOAD(name, which) total.name = KOIL_PAIR(name, which);
#define KOIL_STORE(name, which) KOIL_PAIR(name, which) = total.name;

static inline koil_sums koil_load_sums(const double *column, ptrdiff_t stride, int side)
{
    koil_sums total;

    KOIL_EACH_SUM(KOIL_LOAD)
    return total;
}

static inline void koil_store_sums(koil_sums total, double *column, ptrdiff_t stride,
                                   int side)
{
    KOIL_EACH_SUM(KOIL_STORE)
}

static inline koil_sums koil_add_cells(koil_sums total, const double *column,
                                       ptrdiff_t stride, double value, double n)
{
    const double low = KOIL_FIELD(low), high = KOIL_FIELD(high), mean = KOIL_FIELD(mean);
    const double clipped = koil_clip(value, low < high ? low : -KOIL_LARGEST,
                                     low < high ? high : KOIL_LARGEST);
    const double z = koil_standardise(column, stride, value);
    const double distance = fabs(value - mean) * KOIL_FIELD(inverse_sd);
    const double kept = ((clipped == value) | (distance <= KOIL_FAR)) ? n : 0.0;

    total.fresh_sum += kept * (clipped - mean);
    total.fresh_squares += kept * (clipped - mean) * (clipped - mean);
    total.fresh_ignored += n - kept;
    total.last_stray = ((clipped != value) & (fabs(value) > 0.0)) ? value : total.last_stray;
    total.fresh_counted += n;
    total.missing += value == value ? 0.0 : n;
    total.sums += n * z;
    total.sizes += n * fabs(z);
    total.squares += n * z * z;
    return total;
}

/* Add n cells of this value and side to the column's sums. */
static inline void koil_count(double *column, ptrdiff_t stride, double value, int side,
                              double n)
{
    const koil_sums total = koil_load_sums(column, stride, side);

    koil_store_sums(koil_add_cells(total, column, stride, value, n), column, stride, side);
}

#endif
