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

#define VECTORS_PER_BLOCK (KOIL_BLOCK / LANES)
#define EACH_ROW UNROLLED for (int row = 0; row < 4; row++)
#define EACH_PART UNROLLED for (int v = 0; v < VECTORS_PER_BLOCK; v++)

/* out = matrix vector, four rows at a time. An entry serves for its mirror image too. */
TARGET static void ROUTINE(symmetric_product)(const double *restrict matrix, ptrdiff_t n,
                                              const double *restrict vector,
                                              double *restrict out)
{
    for (ptrdiff_t i = 0; i < n; i += 4) {
        const ptrdiff_t last = i - i % KOIL_BLOCK, width = last + KOIL_BLOCK;
        VECTOR sums[4][VECTORS_PER_BLOCK];

        EACH_ROW EACH_PART sums[row][v] = LOAD(matrix + row * width + last + v * LANES)
                                          * LOAD(vector + last + v * LANES);
        for (ptrdiff_t first = 0; first < last; first += KOIL_BLOCK)
            EACH_PART {
                const ptrdiff_t j = first + v * LANES;
                VECTOR mirrored = LOAD(out + j);

                EACH_ROW {
                    const VECTOR entries = LOAD(matrix + row * width + j);
                    sums[row][v] = VECTOR_MULADD(entries, LOAD(vector + j), sums[row][v]);
                    mirrored = VECTOR_MULADD(entries, BROADCAST(vector[i + row]), mirrored);
                }
                *(VECTOR *)(out + j) = mirrored;
            }
        EACH_ROW out[i + row] = BLOCK_SUM(sums[row]);
        matrix += 4 * width;
    }
}

/* The widest patch of a product whose sums, for four rows, all stay in registers. */
#define MOST_BLOCKS (LANES == KOIL_BLOCK ? 4 : 1)
#define EACH_SUM \
    EACH_ROW UNROLLED for (int v = 0; v < n_blocks * VECTORS_PER_BLOCK; v++)

/* `add_product` for a few blocks of columns. `n_blocks` and `sign` must be constants. */
TARGET static ALWAYS_INLINE void ROUTINE(add_strip)(
    double *out, ptrdiff_t out_stride, ptrdiff_t n_rows, const double *left,
    ptrdiff_t row_stride, ptrdiff_t column_stride, const double *right,
    ptrdiff_t right_stride, ptrdiff_t depth, const int n_blocks, const double sign)
{
    for (ptrdiff_t i = 0; i < n_rows; i += 4, out += 4 * out_stride, left += 4 * row_stride) {
        VECTOR sums[4][MOST_BLOCKS * VECTORS_PER_BLOCK];

        EACH_SUM sums[row][v] = LOAD(out + row * out_stride + v * LANES);
        for (ptrdiff_t k = 0; k < depth; k++)
            EACH_SUM sums[row][v] =
                VECTOR_MULADD(sign * BROADCAST(left[row * row_stride + k * column_stride]),
                              LOAD(right + k * right_stride + v * LANES), sums[row][v]);
        EACH_SUM((VECTOR *)(out + row * out_stride))[v] = sums[row][v];
    }
}

#define ADD_STRIPS(n_blocks, sign)                                                       \
    for (; n_blocks <= MOST_BLOCKS && j + n_blocks * KOIL_BLOCK <= n_columns;            \
         j += n_blocks * KOIL_BLOCK)                                                     \
    ROUTINE(add_strip)(out + j, out_stride, n_rows, left + k * column_stride, row_stride, \
                       column_stride, right + k * right_stride + j, right_stride, part,  \
                       n_blocks <= MOST_BLOCKS ? n_blocks : 1, sign)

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
        ptrdiff_t j = 0;

        if (sign > 0.0) {
            ADD_STRIPS(4, 1.0);
            ADD_STRIPS(2, 1.0);
            ADD_STRIPS(1, 1.0);
        } else {
            ADD_STRIPS(4, -1.0);
            ADD_STRIPS(2, -1.0);
            ADD_STRIPS(1, -1.0);
        }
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

/* Count rows of one side, one after another in `values`. Taking several in one pass keeps
 * each column's sums in registers, which saves most of the trips to memory. */
TARGET static void ROUTINE(count_cells)(double *restrict columns, ptrdiff_t stride,
                                        const double *restrict values, ptrdiff_t n,
                                        ptrdiff_t n_rows, int side)
{
    for (; n_rows >= KOIL_ROWS_COUNTED; n_rows -= KOIL_ROWS_COUNTED) {
        INDEPENDENT
        for (ptrdiff_t j = 0; j < n; j++) {
            koil_sums sums = koil_load_sums(columns + j, stride, side);

            UNROLLED for (int row = 0; row < KOIL_ROWS_COUNTED; row++)
                sums = koil_add_cells(sums, columns + j, stride, values[row * n + j], 1.0);
            koil_store_sums(sums, columns + j, stride, side);
        }
        values += KOIL_ROWS_COUNTED * n;
    }
    for (; n_rows; n_rows--, values += n) {
        INDEPENDENT
        for (ptrdiff_t j = 0; j < n; j++)
            koil_count(columns + j, stride, values[j], side, 1.0);
    }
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
