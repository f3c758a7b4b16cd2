/* The vector routines, as a table with one instance for each instruction set. */
#ifndef KOIL_ROUTINES_H
#define KOIL_ROUTINES_H

#include <stddef.h>

/* Dense vectors are stored in tiles of this many, feature by feature, so that vector
 * lanes run across them. A tile's sums fill 10 AVX2 or 5 AVX-512 registers. */
#define KOIL_TILE 40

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
    void (*add_multiple)(double *target, const double *source, ptrdiff_t n, double factor);
} koil_routines;

/* The tables that this processor can run, slowest first; NULL past the last. */
const koil_routines *koil_supported_routines(int index);

#endif
