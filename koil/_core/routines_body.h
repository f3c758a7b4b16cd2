/* The routines themselves; routines.c includes this once for each target.
 *
 * Every sum has a fixed order and only MULADD is fused, so all targets with a fused
 * multiply-add give the same bits.
 */

#define LANES (int)(sizeof(VECTOR) / sizeof(double))
#define VECTORS_PER_TILE (KOIL_TILE / LANES)
#define EACH_VECTOR UNROLLED for (int v = 0; v < VECTORS_PER_TILE; v++)
#define BROADCAST(value) ((value) - (VECTOR){0.0}) /* exact, even for -0.0 */
#define LOAD(address) (*(const VECTOR *)(address))

/* Defines a routine that folds ADD_TERM(sum, given, stored) over each stored vector.
 * Written on doubles, it would keep its sums in memory and take twice as long. */
#define COMPARISON(name, ADD_TERM)                                                     \
    TARGET static void ROUTINE(name)(const double *restrict tiles, ptrdiff_t n,        \
                                     ptrdiff_t n_features, const double *restrict x,   \
                                     double *restrict out)                             \
    {                                                                                  \
        for (ptrdiff_t first = 0; first < n; first += KOIL_TILE) {                     \
            const VECTOR *line = (const VECTOR *)(tiles + first * n_features);         \
            VECTOR sums[VECTORS_PER_TILE], last[VECTORS_PER_TILE];                     \
            VECTOR *result = n - first >= KOIL_TILE ? (VECTOR *)(out + first) : last;  \
            EACH_VECTOR sums[v] = BROADCAST(0.0);                                      \
            for (ptrdiff_t j = 0; j < n_features; j++, line += VECTORS_PER_TILE)       \
                EACH_VECTOR sums[v] = ADD_TERM(sums[v], BROADCAST(x[j]), line[v]);     \
            EACH_VECTOR result[v] = sums[v];                                           \
            if (result == last)                                                        \
                memcpy(out + first, last, (size_t)(n - first) * sizeof(double));       \
        }                                                                              \
    }

#define ADD_SQUARED_DIFFERENCE(sum, a, b) VECTOR_MULADD((a) - (b), (a) - (b), sum)
#define ADD_ABSOLUTE_DIFFERENCE(sum, a, b) ((sum) + VECTOR_ABS((a) - (b)))
#define ADD_PRODUCT(sum, a, b) VECTOR_MULADD(a, b, sum)

COMPARISON(squared_distances, ADD_SQUARED_DIFFERENCE)
COMPARISON(manhattan_distances, ADD_ABSOLUTE_DIFFERENCE)
COMPARISON(dot_products, ADD_PRODUCT)

/* values = exp(factor * values), with 0 in place of denormals. The error is about that
 * of rounding the product. exp(x) = 2^k 2^r with |r| <= 1/2, and the polynomial
 * interpolates (2^r - 1) / r at ten Chebyshev nodes. */
TARGET static void ROUTINE(exponentiate)(double *values, ptrdiff_t n, double factor)
{
    /* Adding this rounds to a whole number and leaves k + 1023 in the low bits. */
    const double rounder = 0x1.8p52 + 1023.0, to_base_2 = factor * 1.4426950408889634;

    for (ptrdiff_t i = 0; i < n; i++) {
        double rounded = MULADD(values[i], to_base_2, rounder), k = rounded - rounder;
        double r = MULADD(values[i], to_base_2, -k), r2 = r * r, power;
        double even = MULADD(7.070977866508139e-09, r2, 1.3215451633221434e-06);
        double odd = MULADD(1.0205905413765595e-07, r2, 1.5252672924850737e-05);
        uint64_t bits, tiny, huge;

        even = MULADD(even, r2, 0.00015403530424776529);
        odd = MULADD(odd, r2, 0.0013333558200794592);
        even = MULADD(even, r2, 0.009618129107618665);
        odd = MULADD(odd, r2, 0.05550410866465167);
        even = MULADD(even, r2, 0.24022650695910075);
        odd = MULADD(odd, r2, 0.6931471805599462);
        even = MULADD(even, r2, 1.0);
        memcpy(&bits, &rounded, sizeof bits);
        bits <<= 52;
        memcpy(&power, &bits, sizeof power);
        power *= MULADD(odd, r, even);
        /* Masks leave the multipliers free, where choosing with ?: would not. */
        tiny = -(uint64_t)(k < -1021.0), huge = -(uint64_t)(k > 1023.0);
        memcpy(&bits, &power, sizeof bits);
        bits = (bits & ~(tiny | huge)) | (huge & 0x7ff0000000000000u);
        memcpy(&values[i], &bits, sizeof bits);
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
        target[i] = MULADD(factor, source[i], target[i]);
}

#include "routines_bayesian.h"
#include "routines_ensemble.h"
#include "routines_pairwise.h"

static const koil_routines ROUTINE(table) = {
    .name = PATH,
    .squared_distances = ROUTINE(squared_distances),
    .manhattan_distances = ROUTINE(manhattan_distances),
    .dot_products = ROUTINE(dot_products),
    .exponentiate = ROUTINE(exponentiate),
    .dot = ROUTINE(dot),
    .sum = ROUTINE(sum),
    .absolute_dot = ROUTINE(absolute_dot),
    .net_rank = ROUTINE(net_rank),
    .add_multiple = ROUTINE(add_multiple),
    .add_multiples = ROUTINE(add_multiples),
    .first_largest = ROUTINE(first_largest),
    .symmetric_product = ROUTINE(symmetric_product),
    .add_product = ROUTINE(add_product),
    .move_towards = ROUTINE(move_towards),
    .add_rows = ROUTINE(add_rows),
    .amend_distances = ROUTINE(amend_distances),
    .scale_cells = ROUTINE(scale_cells),
    .count_cells = ROUTINE(count_cells),
    .mix_powers = ROUTINE(mix_powers),
};

#undef PATH
#undef ROUTINE
#undef TARGET
#undef MULADD
#undef VECTOR
#undef VECTOR_ABS
#undef VECTOR_EQUAL
#undef VECTOR_MAX
#undef VECTOR_MULADD
