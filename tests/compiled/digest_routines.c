/* Prints a digest of each routine's output on the fastest path, for .ci/cross.
 * It prints with puts alone, which is all that bare_metal/runtime.c has. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "memory/lanes.h"
#include "routines.h"

#define SIZE 20000 /* doubles, which is more than any case reads or writes */
#define MAX_N 104

static double a[SIZE], b[SIZE], signs[SIZE], start[SIZE], out[SIZE];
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

/* The memory's arithmetic, which each compiler vectorises in its own way. */
static void learn_in_lanes(ptrdiff_t n_labels, int wide)
{
    Token tokens[] = {{.slot = 0, .weight = 0.7f, .age = 0.1f},
                      {.slot = 1, .weight = 1.0f, .age = 3.0f}};
    Evidence evidence[2] = {0};
    Gaussian beliefs[2], total = {0};
    Prior prior = {0};
    Workspace work = {.tokens = tokens, .n_tokens = 2, .beliefs = beliefs,
                      .effects = &total, .evidence = evidence, .priors = &prior};

    EACH_LANE {
        prior.variance[l] = (float)a[l];
        prior.precision[l] = 1.0f / prior.variance[l];
        prior.fading[l] = (float)b[l];
    }
    for (ptrdiff_t i = 0; i < n_labels; i++) {
        EACH_LANE {
            work.surprise.slope[l] = (float)signs[N_LANES * i + l];
            work.surprise.curvature[l] = (float)(a[N_LANES * i + l] / 4.0);
        }
        wide ? recall_tokens_wide(&work) : recall_tokens(&work);
        wide ? revise_tokens_wide(&work) : revise_tokens(&work);
        out[i] = weigh(total.mean, total.variance) + weigh(prior.slope, prior.curvature);
    }
}

/* Writes the digest over the first 16 characters of the line. */
static void print_digest(char *line)
{
    for (int i = 0; i < 16; i++)
        line[i] = "0123456789abcdef"[digest >> (60 - 4 * i) & 15];
    puts(line);
}

/* Makes the call for every n that is a multiple of `step`. */
#define REPORT(step, call)                                \
    do {                                                  \
        char line[] = "................ " #call;          \
        digest = 0;                                       \
        for (ptrdiff_t n = step; n <= MAX_N; n += step) { \
            memcpy(out, start, sizeof out);               \
            call;                                         \
            digest_output();                              \
        }                                                 \
        print_digest(line);                               \
    } while (0)

int main(void)
{
    const koil_routines *path = koil_supported_routines(0);
    const ptrdiff_t features[] = {0, 2, 3};
    ptrdiff_t places[MAX_N];
    const double *const rows[] = {a, b, a + 1, b + 200, a + 333};

    for (int i = 1; koil_supported_routines(i); i++)
        path = koil_supported_routines(i);
    puts(path->name);
    fill(a, 1);
    fill(b, 2);
    fill(start, 3);
    for (int i = 0; i < SIZE; i++)
        signs[i] = b[i] - 0.5;

    REPORT(1, path->squared_distances(a, n, 1 + n % 37, b, out));
    REPORT(1, path->manhattan_distances(a, n, 1 + n % 37, b, out));
    REPORT(1, path->dot_products(a, n, 1 + n % 37, b, out));
    REPORT(1, path->exponentiate(out, n, -0.1 * (double)(n * n)));
    REPORT(1, path->exponentiate(out, n, 0.1 * (double)(n * n)));
    REPORT(1, out[0] = path->dot(a, b, n));
    REPORT(1, out[0] = path->sum(a, n));
    REPORT(1, out[0] = path->absolute_dot(a, signs, n));
    REPORT(1, out[0] = (double)path->net_rank(a, n, a[n / 2]));
    REPORT(1, path->add_multiple(out, a, n, b[0]));
    REPORT(1, path->add_products(out, a, b, n));
    REPORT(1, out[0] = (double)(path->digest_cells(signs, n) >> 11));
    REPORT(1, out[0] = (double)path->find_differences(a, n % 2 ? a : b, n, places, 70));
    REPORT(1, path->add_multiples(out, n % 2 ? out : a, n, rows, b, n % 6));
    REPORT(1, out[0] = (double)path->first_largest(a + 7 * n, n * (1 + n % 3)));
    REPORT(1, path->add_rows(out, n, a, MAX_N, b, n % 11));
    REPORT(1, path->amend_distances(a, n, 5, b, -0.5, features, b, n % 4, out));
    REPORT(1, path->scale_cells(a, MAX_N, b, n, out));
    REPORT(1, path->count_cells(out, MAX_N, b, n, 1 + n % 5, (int)(n % 2)));
    REPORT(1, path->mix_powers(out, n));
    REPORT(KOIL_BLOCK, path->symmetric_product(a, n, b, out));
    REPORT(KOIL_BLOCK, path->add_product(out, n, 16, n, a, 1, 16, b, n, n - 3, -1.0));
    REPORT(1, path->move_towards(out, a, n, b[0]));
    REPORT(KOIL_BLOCK, learn_in_lanes(n, path != koil_supported_routines(0)));
    return 0;
}
