/* The sums that judge the members of an ensemble; routines_body.h includes it. */

/* Defines a routine that sums TERM, an expression in i, in the order of `dot`. */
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
