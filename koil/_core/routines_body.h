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

/* Defines a routine that sums TERM, an expression in i, in eight lanes. */
#define REDUCTION(name, parameters, TERM)                                              \
    TARGET static double ROUTINE(name) parameters                                      \
    {                                                                                  \
        double sums[8] = {0.0}, rest = 0.0;                                            \
        ptrdiff_t first = 0;                                                           \
                                                                                       \
        for (; first + 8 <= n; first += 8)                                             \
            for (ptrdiff_t lane = 0, i = first; lane < 8; lane++, i++)                 \
                sums[lane] += TERM;                                                    \
        for (ptrdiff_t i = first; i < n; i++)                                          \
            rest += TERM;                                                              \
        for (int lane = 0; lane < 4; lane++)                                           \
            sums[lane] += sums[lane + 4];                                              \
        return ((sums[0] + sums[2]) + (sums[1] + sums[3])) + rest;                     \
    }

REDUCTION(dot, (const double *a, const double *b, ptrdiff_t n), a[i] * b[i])
REDUCTION(sum, (const double *a, ptrdiff_t n), a[i])
REDUCTION(absolute_dot, (const double *a, const double *b, ptrdiff_t n),
          fabs(a[i] * b[i]))

/* How many of the values lie below x, less how many lie above it. */
TARGET static ptrdiff_t ROUTINE(net_rank)(const double *values, ptrdiff_t n, double x)
{
    ptrdiff_t rank = 0;

    for (ptrdiff_t i = 0; i < n; i++)
        rank += (values[i] < x ? (ptrdiff_t)1 : 0) - (values[i] > x ? (ptrdiff_t)1 : 0);
    return rank;
}

TARGET static void ROUTINE(add_multiple)(double *restrict target,
                                         const double *restrict source, ptrdiff_t n,
                                         double factor)
{
    for (ptrdiff_t i = 0; i < n; i++)
        target[i] = MULADD(factor, source[i], target[i]);
}

TARGET static void ROUTINE(add_products)(double *restrict target, const double *restrict a,
                                         const double *restrict b, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i++)
        target[i] = MULADD(a[i], b[i], target[i]);
}

TARGET static uint64_t ROUTINE(digest_cells)(const double *values, ptrdiff_t n)
{
    uint64_t total = 0;

    for (ptrdiff_t i = 0; i < n; i++)
        total += koil_digest_cell(values[i], i);
    return total;
}

/* A bit for each of up to 64 values, which is set where `a` equals `b`. */
TARGET static inline uint64_t ROUTINE(equal_bits)(const double *a, const double *b,
                                                  ptrdiff_t count)
{
    uint64_t bits = 0;
    ptrdiff_t j = 0;

    for (; j + LANES <= count; j += LANES)
        bits |= (uint64_t)VECTOR_EQUAL(LOAD(a + j), LOAD(b + j)) << j;
    for (; j < count; j++)
        bits |= (uint64_t)(a[j] == b[j]) << j;
    return bits;
}

/* Write the places at which `a` and `b` differ, and return how many there are. If they
 * are too many, it returns at_most + 1. */
TARGET static ptrdiff_t ROUTINE(find_differences)(const double *a, const double *b,
                                                  ptrdiff_t n, ptrdiff_t *places,
                                                  ptrdiff_t at_most)
{
    ptrdiff_t found = 0;

    for (ptrdiff_t i = 0; i < n; i += 64) {
        const ptrdiff_t count = n - i < 64 ? n - i : 64;
        uint64_t bits = ~ROUTINE(equal_bits)(a + i, b + i, count) & UINT64_MAX >> (64 - count);

        for (; bits; bits &= bits - 1) {
            if (found == at_most)
                return at_most + 1;
            places[found++] = i + (ptrdiff_t)lowest_bit(bits);
        }
    }
    return found;
}

/* The place of the largest of n > 0 values, the first if several tie. With a NaN among
 * them it is some place below n. */
TARGET static ptrdiff_t ROUTINE(first_largest)(const double *values, ptrdiff_t n)
{
    double largest = values[0], lanes[LANES];
    ptrdiff_t i = 0;

    if (n >= LANES) {
        VECTOR even = LOAD(values), odd = LOAD(values + n - LANES);

        for (; i + 2 * LANES <= n; i += 2 * LANES) {
            even = VECTOR_MAX(even, LOAD(values + i));
            odd = VECTOR_MAX(odd, LOAD(values + i + LANES));
        }
        even = VECTOR_MAX(even, LOAD(values + (i + LANES <= n ? i : 0)));
        even = VECTOR_MAX(even, odd);
        memcpy(lanes, &even, sizeof lanes);
        for (int lane = 0; lane < LANES; lane++)
            largest = lanes[lane] > largest ? lanes[lane] : largest;
    } else
        for (; i < n; i++)
            largest = values[i] > largest ? values[i] : largest;

    /* A branch for each vector would be mispredicted where one for 64 values is not. */
    for (i = 0; i < n; i += 64) {
        const ptrdiff_t count = n - i < 64 ? n - i : 64;
        uint64_t found = 0;
        ptrdiff_t j = 0;

        for (; j + LANES <= count; j += LANES)
            found |= (uint64_t)VECTOR_EQUAL(LOAD(values + i + j), BROADCAST(largest)) << j;
        for (; j < count; j++)
            found |= (uint64_t)(values[i + j] == largest) << j;
        if (found)
            return i + (ptrdiff_t)lowest_bit(found);
    }
    return 0;
}

/* out = start + the sum of factors[k] times rows[k], rounded as by add_multiple for each
 * row in turn. Reading them side by side hides the wait for memory. out may be start. */
TARGET static void ROUTINE(add_multiples)(double *out, const double *start, ptrdiff_t n,
                                          const double *const *rows, const double *factors,
                                          ptrdiff_t n_rows)
{
    ptrdiff_t i = 0;

    for (; i + KOIL_TILE <= n; i += KOIL_TILE) {
        VECTOR sums[VECTORS_PER_TILE];

        EACH_VECTOR sums[v] = LOAD(start + i + v * LANES);
        for (ptrdiff_t k = 0; k < n_rows; k++)
            EACH_VECTOR sums[v] = VECTOR_MULADD(BROADCAST(factors[k]),
                                                LOAD(rows[k] + i + v * LANES), sums[v]);
        EACH_VECTOR((VECTOR *)(out + i))[v] = sums[v];
    }
    for (ptrdiff_t j = i; j < n; j++)
        out[j] = start[j];
    for (ptrdiff_t k = 0; k < n_rows && i < n; k++)
        ROUTINE(add_multiple)(out + i, rows[k] + i, n - i, factors[k]);
}

#include "routines_bayesian.h"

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
    .add_products = ROUTINE(add_products),
    .digest_cells = ROUTINE(digest_cells),
    .find_differences = ROUTINE(find_differences),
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
#undef BLOCK_SUM
#undef VECTOR
#undef VECTOR_ABS
#undef VECTOR_EQUAL
#undef VECTOR_MAX
#undef VECTOR_MULADD
