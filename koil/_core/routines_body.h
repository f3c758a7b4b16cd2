/* Plain C that the compiler vectorises; routines.c includes it once a target.
 *
 * Every sum has a fixed order and nothing is contracted, so all targets give the
 * same bits.
 */

/* Defines a routine that sums TERM(stored, given) over the features of each vector. */
#define COMPARISON(name, TERM)                                                         \
    TARGET static void ROUTINE(name)(const double *restrict tiles, ptrdiff_t n,        \
                                     ptrdiff_t n_features, const double *restrict x,   \
                                     double *restrict out)                             \
    {                                                                                  \
        for (ptrdiff_t first = 0; first < n; first += KOIL_TILE) {                     \
            const double *line = tiles + first * n_features;                           \
            double sums[KOIL_TILE], last[KOIL_TILE];                                   \
            double *result = n - first >= KOIL_TILE ? out + first : last;              \
            for (int lane = 0; lane < KOIL_TILE; lane++)                      \
                sums[lane] = 0.0;                                                      \
            for (ptrdiff_t j = 0; j < n_features; j++, line += KOIL_TILE)              \
                for (int lane = 0; lane < KOIL_TILE; lane++)                  \
                    sums[lane] += TERM(line[lane], x[j]);                              \
            for (int lane = 0; lane < KOIL_TILE; lane++)                      \
                result[lane] = sums[lane];                                             \
            if (result == last)                                                        \
                memcpy(out + first, last, (size_t)(n - first) * sizeof(double));       \
        }                                                                              \
    }

#define SQUARED_DIFFERENCE(a, b) (((a) - (b)) * ((a) - (b)))
#define ABSOLUTE_DIFFERENCE(a, b) fabs((a) - (b))
#define PRODUCT(a, b) ((a) * (b))

COMPARISON(squared_distances, SQUARED_DIFFERENCE)
COMPARISON(manhattan_distances, ABSOLUTE_DIFFERENCE)
COMPARISON(dot_products, PRODUCT)

/* values = exp(factor * values), within 1e-15 relative, and 0 instead of denormals.
 * exp(x) = 2^k exp(r) with |r| <= log(2) / 2; the polynomial interpolates
 * (exp(r) - 1) / r at ten Chebyshev nodes. */
TARGET static void ROUTINE(exponentiate)(double *values, ptrdiff_t n, double factor)
{
    /* Adding this rounds to a whole number and leaves k + 1023 in the low bits. */
    const double rounder = 0x1.8p52 + 1023.0;
    const double log2_high = 0x1.62e42feep-1, log2_low = 0x1.a39ef35793c76p-33;

    for (ptrdiff_t i = 0; i < n; i++) {
        double x = factor * values[i];
        double rounded = x * 0x1.71547652b82fep0 + rounder, k = rounded - rounder;
        double r = (x - k * log2_high) - k * log2_low, r2 = r * r, r4 = r2 * r2;
        double low = (1.0000000000000013 + 0.5000000000000001 * r)
                     + (0.16666666666615607 + 0.04166666666662413 * r) * r2;
        double middle = (0.008333333367332009 + 0.0013888888917213717 * r)
                        + (0.0001984119061583585 + 2.4801521295954376e-05 * r) * r2;
        double high = 2.763265575933203e-06 + 2.7620088445409746e-07 * r;
        double exp_r = 1.0 + r * (low + (middle + high * r4) * r4), power;
        uint64_t bits;

        memcpy(&bits, &rounded, sizeof bits);
        bits <<= 52;
        memcpy(&power, &bits, sizeof power);
        values[i] = x < -708.0 ? 0.0 : x > 709.0 ? HUGE_VAL : exp_r * power;
    }
}

TARGET static double ROUTINE(dot)(const double *a, const double *b, ptrdiff_t n)
{
    double sums[8] = {0.0}, rest = 0.0;
    ptrdiff_t i = 0;

    for (; i + 8 <= n; i += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < n; i++)
        rest += a[i] * b[i];
    for (int lane = 0; lane < 4; lane++)
        sums[lane] += sums[lane + 4];
    return ((sums[0] + sums[2]) + (sums[1] + sums[3])) + rest;
}

TARGET static void ROUTINE(add_multiple)(double *restrict target,
                                         const double *restrict source, ptrdiff_t n,
                                         double factor)
{
    for (ptrdiff_t i = 0; i < n; i++)
        target[i] += factor * source[i];
}

#include "routines_bayesian.h"

static const koil_routines ROUTINE(table) = {
    .name = PATH,
    .squared_distances = ROUTINE(squared_distances),
    .manhattan_distances = ROUTINE(manhattan_distances),
    .dot_products = ROUTINE(dot_products),
    .exponentiate = ROUTINE(exponentiate),
    .dot = ROUTINE(dot),
    .add_multiple = ROUTINE(add_multiple),
    .symmetric_product = ROUTINE(symmetric_product),
    .add_square = ROUTINE(add_square),
    .add_cross = ROUTINE(add_cross),
    .add_rows = ROUTINE(add_rows),
    .mix_powers = ROUTINE(mix_powers),
};

#undef PATH
#undef ROUTINE
#undef TARGET
