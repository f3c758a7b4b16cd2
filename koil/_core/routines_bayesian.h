/* The routines of the second-order learner; included by routines_body.h.
 *
 * A symmetric matrix is packed: row i holds its columns up to the end of the block of
 * KOIL_BLOCK that i is in. Sizes are multiples of KOIL_BLOCK, so no loop has a tail.
 */

/* out = matrix vector. Each stored entry serves its row and its mirror image. */
TARGET static void ROUTINE(symmetric_product)(const double *restrict matrix, ptrdiff_t n,
                                              const double *restrict vector,
                                              double *restrict out)
{
    for (ptrdiff_t i = 0; i < n; i += 2) {
        const ptrdiff_t last = i - i % KOIL_BLOCK, width = last + KOIL_BLOCK;
        const double *upper = matrix, *lower = matrix + width;
        const double first = vector[i], second = vector[i + 1];
        double a[KOIL_BLOCK], b[KOIL_BLOCK];

        for (int lane = 0; lane < KOIL_BLOCK; lane++) {
            a[lane] = upper[last + lane] * vector[last + lane];
            b[lane] = lower[last + lane] * vector[last + lane];
        }
        for (ptrdiff_t j = 0; j < last; j += KOIL_BLOCK)
            for (int lane = 0; lane < KOIL_BLOCK; lane++) {
                a[lane] += upper[j + lane] * vector[j + lane];
                b[lane] += lower[j + lane] * vector[j + lane];
                out[j + lane] += upper[j + lane] * first + lower[j + lane] * second;
            }
        out[i] = ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]));
        out[i + 1] = ((b[0] + b[4]) + (b[2] + b[6])) + ((b[1] + b[5]) + (b[3] + b[7]));
        matrix += 2 * width;
    }
}

/* matrix += sign v v', for a sign of 1 or -1, which keeps the matrix exactly symmetric. */
TARGET static void ROUTINE(add_square)(double *restrict matrix, ptrdiff_t n,
                                       const double *restrict v, double sign)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        const ptrdiff_t width = (i | (KOIL_BLOCK - 1)) + 1;
        const double factor = sign * v[i];
        for (ptrdiff_t j = 0; j < width; j++)
            matrix[j] += factor * v[j];
        matrix += width;
    }
}

/* matrix += a b' + b a' */
TARGET static void ROUTINE(add_cross)(double *restrict matrix, ptrdiff_t n,
                                      const double *restrict a, const double *restrict b)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        const ptrdiff_t width = (i | (KOIL_BLOCK - 1)) + 1;
        for (ptrdiff_t j = 0; j < width; j++)
            matrix[j] += a[i] * b[j] + b[i] * a[j];
        matrix += width;
    }
}

/* target += the sum of factors[k] times row k, over n columns of an ordinary matrix. */
TARGET static void ROUTINE(add_rows)(double *restrict target, ptrdiff_t n,
                                     const double *restrict rows, ptrdiff_t stride,
                                     const double *restrict factors, ptrdiff_t n_rows)
{
    ptrdiff_t k = 0;

    for (; k + 4 <= n_rows; k += 4, rows += 4 * stride)
        for (ptrdiff_t j = 0; j < n; j++)
            target[j] += (factors[k] * rows[j] + factors[k + 1] * rows[stride + j])
                         + (factors[k + 2] * rows[2 * stride + j]
                            + factors[k + 3] * rows[3 * stride + j]);
    for (; k < n_rows; k++, rows += stride)
        ROUTINE(add_multiple)(target, rows, n, factors[k]);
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
