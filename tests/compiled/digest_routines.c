/* Prints a digest of each routine's output on the fastest path, for .ci/cross. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "routines.h"

#define SIZE 20000 /* doubles, which is more than any case reads or writes */
#define MAX_N 104

static double a[SIZE], b[SIZE], out[SIZE];
static uint64_t digest;

/* Numbers in (0, 1), from integer arithmetic alone so that every machine has the same. */
static void fill(double *values, uint64_t seed)
{
    for (int i = 0; i < SIZE; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u;
        values[i] = (double)(seed >> 11) / 0x1p53;
    }
}

static void digest_output(void)
{
    for (int i = 0; i < SIZE; i++) {
        uint64_t bits;
        memcpy(&bits, &out[i], sizeof bits);
        digest = (digest ^ bits) * 1099511628211u;
        digest ^= digest >> 32;
    }
}

/* Makes the call for every n that is a multiple of `step`. */
#define REPORT(step, call)                                \
    do {                                                  \
        digest = 0;                                       \
        for (ptrdiff_t n = step; n <= MAX_N; n += step) { \
            fill(out, 3);                                 \
            call;                                         \
            digest_output();                              \
        }                                                 \
        printf("%016" PRIx64 " %s\n", digest, #call);     \
    } while (0)

int main(void)
{
    const koil_routines *path = koil_supported_routines(0);
    const ptrdiff_t features[] = {0, 2, 3};

    for (int i = 1; koil_supported_routines(i); i++)
        path = koil_supported_routines(i);
    fprintf(stderr, "took the %s path\n", path->name);
    fill(a, 1);
    fill(b, 2);

    REPORT(1, path->squared_distances(a, n, 1 + n % 37, b, out));
    REPORT(1, path->manhattan_distances(a, n, 1 + n % 37, b, out));
    REPORT(1, path->dot_products(a, n, 1 + n % 37, b, out));
    REPORT(1, path->exponentiate(out, n, -0.1 * (double)(n * n)));
    REPORT(1, out[0] = path->dot(a, b, n));
    REPORT(1, out[0] = path->sum(a, n));
    REPORT(1, out[0] = path->absolute_dot(a, b, n));
    REPORT(1, out[0] = (double)path->net_rank(a, n, a[n / 2]));
    REPORT(1, path->add_multiple(out, a, n, b[0]));
    REPORT(1, path->add_rows(out, n, a, MAX_N, b, n % 11));
    REPORT(1, path->amend_distances(a, n, 5, b, -0.5, features, b, n % 4, out));
    REPORT(1, path->mix_powers(out, n));
    REPORT(KOIL_BLOCK, path->symmetric_product(a, n, b, out));
    REPORT(KOIL_BLOCK, path->add_product(out, n, 16, n, a, 1, 16, b, n, n - 3, -1.0));
    REPORT(1, path->move_towards(out, a, n, b[0]));
    return 0;
}
