/* The routines of the second-order learner; included by routines_body.h.
 *
 * A symmetric matrix is packed: row i holds its columns up to the end of the block of
 * KOIL_BLOCK that i is in. Sizes are multiples of KOIL_BLOCK, so no loop has a tail.
 */

TARGET static inline double ROUTINE(add_four)(double sum, const double *factors, double a,
                                              double b, double c, double d)
{
    return MULADD(factors[3], d,
                  MULADD(factors[2], c, MULADD(factors[1], b, MULADD(factors[0], a, sum))));
}

/* out = matrix vector, four rows at a time. An entry serves for its mirror image too. */
TARGET static void ROUTINE(symmetric_product)(const double *restrict matrix, ptrdiff_t n,
                                              const double *restrict vector,
                                              double *restrict out)
{
    for (ptrdiff_t i = 0; i < n; i += 4) {
        const ptrdiff_t last = i - i % KOIL_BLOCK, width = last + KOIL_BLOCK;
        const double *own = vector + i;
        double sums[4][4];

        for (int row = 0; row < 4; row++) {
            const double *block = matrix + row * width + last;
            KOIL_LANES
            for (int lane = 0; lane < 4; lane++)
                sums[row][lane] = block[lane] * vector[last + lane]
                                  + block[4 + lane] * vector[last + 4 + lane];
        }
        for (ptrdiff_t first = 0; first < last; first += 4) {
            KOIL_LANES
            for (int lane = 0; lane < 4; lane++) {
                const ptrdiff_t j = first + lane;
                const double a = matrix[j], b = matrix[width + j];
                const double c = matrix[2 * width + j], d = matrix[3 * width + j];
                sums[0][lane] = MULADD(a, vector[j], sums[0][lane]);
                sums[1][lane] = MULADD(b, vector[j], sums[1][lane]);
                sums[2][lane] = MULADD(c, vector[j], sums[2][lane]);
                sums[3][lane] = MULADD(d, vector[j], sums[3][lane]);
                out[j] = ROUTINE(add_four)(out[j], own, a, b, c, d);
            }
        }
        for (int row = 0; row < 4; row++)
            out[i + row] = (sums[row][0] + sums[row][2]) + (sums[row][1] + sums[row][3]);
        matrix += 4 * width;
    }
}

#define VECTORS_PER_BLOCK (int)(KOIL_BLOCK * sizeof(double) / sizeof(VECTOR))
#define EACH_SUM                                  \
    UNROLLED for (int row = 0; row < 4; row++)    \
        UNROLLED for (int v = 0; v < VECTORS_PER_BLOCK; v++)

/* `add_product` for four rows and one block of columns, whose sums stay in registers. */
TARGET static inline void ROUTINE(add_patch)(double *out, ptrdiff_t out_stride,
                                             const double *left, ptrdiff_t row_stride,
                                             ptrdiff_t column_stride, const double *right,
                                             ptrdiff_t right_stride, ptrdiff_t depth,
                                             double sign)
{
    VECTOR sums[4][VECTORS_PER_BLOCK];

    EACH_SUM sums[row][v] = sign * ((const VECTOR *)(out + row * out_stride))[v];
    for (ptrdiff_t k = 0; k < depth; k++, left += column_stride, right += right_stride)
        EACH_SUM sums[row][v] = VECTOR_MULADD(BROADCAST(left[row * row_stride]),
                                              ((const VECTOR *)right)[v], sums[row][v]);
    EACH_SUM((VECTOR *)(out + row * out_stride))[v] = sign * sums[row][v];
}

/* out += sign left right, for a sign of 1 or -1 and sizes in whole blocks. `left` has
 * `depth` columns, and its two strides let it be a transpose. */
TARGET static void ROUTINE(add_product)(double *out, ptrdiff_t out_stride, ptrdiff_t n_rows,
                                        ptrdiff_t n_columns, const double *left,
                                        ptrdiff_t row_stride, ptrdiff_t column_stride,
                                        const double *right, ptrdiff_t right_stride,
                                        ptrdiff_t depth, double sign)
{
    const ptrdiff_t in_cache = 64;

    for (ptrdiff_t k = 0; k < depth; k += in_cache) {
        const ptrdiff_t part = depth - k < in_cache ? depth - k : in_cache;
        for (ptrdiff_t j = 0; j < n_columns; j += KOIL_BLOCK)
            for (ptrdiff_t i = 0; i < n_rows; i += 4)
                ROUTINE(add_patch)(out + i * out_stride + j, out_stride,
                                   left + i * row_stride + k * column_stride, row_stride,
                                   column_stride, right + k * right_stride + j,
                                   right_stride, part, sign);
    }
}

/* values += share (goals - values) */
TARGET static void ROUTINE(move_towards)(double *restrict values,
                                         const double *restrict goals, ptrdiff_t n,
                                         double share)
{
    for (ptrdiff_t i = 0; i < n; i++)
        values[i] = MULADD(share, goals[i] - values[i], values[i]);
}

/* target += the sum of factors[k] times row k, over n columns of an ordinary matrix. */
TARGET static void ROUTINE(add_rows)(double *restrict target, ptrdiff_t n,
                                     const double *restrict rows, ptrdiff_t stride,
                                     const double *restrict factors, ptrdiff_t n_rows)
{
    ptrdiff_t k = 0;

    for (; k + 4 <= n_rows; k += 4, rows += 4 * stride)
        for (ptrdiff_t j = 0; j < n; j++)
            target[j] = ROUTINE(add_four)(target[j], factors + k, rows[j], rows[stride + j],
                                          rows[2 * stride + j], rows[3 * stride + j]);
    for (; k < n_rows; k++, rows += stride)
        ROUTINE(add_multiple)(target, rows, n, factors[k]);
}

/* out = |distances + offset + the sum of factors[k] times feature features[k]|, for the
 * first n vectors of the tiles. `distances` is padded to whole tiles. */
TARGET static void ROUTINE(amend_distances)(const double *restrict tiles, ptrdiff_t n,
                                            ptrdiff_t n_features, const double *distances,
                                            double offset, const ptrdiff_t *features,
                                            const double *factors, ptrdiff_t count,
                                            double *restrict out)
{
    for (ptrdiff_t first = 0; first < n; first += KOIL_TILE) {
        const double *tile = tiles + first * n_features;
        VECTOR sums[VECTORS_PER_TILE], last[VECTORS_PER_TILE];
        VECTOR *result = n - first >= KOIL_TILE ? (VECTOR *)(out + first) : last;

        EACH_VECTOR sums[v] = ((const VECTOR *)(distances + first))[v] + offset;
        for (ptrdiff_t k = 0; k < count; k++) {
            const VECTOR *line = (const VECTOR *)(tile + features[k] * KOIL_TILE);
            EACH_VECTOR sums[v] = VECTOR_MULADD(BROADCAST(factors[k]), line[v], sums[v]);
        }
        EACH_VECTOR result[v] = VECTOR_ABS(sums[v]);
        if (result == last)
            memcpy(out + first, last, (size_t)(n - first) * sizeof(double));
    }
}

/* The functions of cells.h for a dense row, whose columns' fields never overlap. */
#ifndef INDEPENDENT
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define INDEPENDENT _Pragma("GCC ivdep")
#else
#define INDEPENDENT
#endif
#endif

TARGET static void ROUTINE(scale_cells)(const double *restrict columns, ptrdiff_t stride,
                                        const double *restrict values, ptrdiff_t n,
                                        double *restrict out)
{
    for (ptrdiff_t j = 0; j < n; j++)
        out[j] = koil_scale(columns + j, stride, values[j]);
}

TARGET static void ROUTINE(count_cells)(double *restrict columns, ptrdiff_t stride,
                                        const double *restrict values, ptrdiff_t n, int side)
{
    INDEPENDENT
    for (ptrdiff_t j = 0; j < n; j++)
        koil_count(columns + j, stride, values[j], side, 1.0);
}

/* values = (values + values^4 + values^16) / 3, for values from 0 to 1. */
TARGET static void ROUTINE(mix_powers)(double *values, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        /* The powers of smaller values would be slow denormals, and lost in the sum. */
        double base = values[i] < 1e-10 ? 0.0 : values[i], square = base * base;
        double fourth = square * square, eighth = fourth * fourth;
        values[i] = (values[i] + (fourth + eighth * eighth)) * (1.0 / 3.0);
    }
}
