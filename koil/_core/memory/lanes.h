/* Arithmetic on beliefs, for all lanes at once.
 *
 * Each loop over lanes becomes a few vector instructions. It uses only + - * / in
 * float32, none of them fused, so every instruction set gives the same bits. */
#ifndef KOIL_LANES_H
#define KOIL_LANES_H

#include <stddef.h>
#include <stdint.h>

#define N_LANES 8

#if defined(__GNUC__) && !defined(__clang__)
/* Unrolled first, the loop would stay scalar. */
#define EACH_LANE _Pragma("GCC unroll 2") for (int l = 0; l < N_LANES; l++)
#else
#define EACH_LANE for (int l = 0; l < N_LANES; l++)
#endif
#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define PREFETCH(address) ((void)0)
#endif

/* Any surer, and rounding would outweigh an update. */
#define MOST_PRECISION 16384.0f

/* What labels have added to a token's prior. It is zero at first, adds up over shards,
 * and stays true when the prior changes. */
typedef struct {
    float shift[N_LANES], precision[N_LANES];
} Evidence;

typedef struct {
    float mean[N_LANES], variance[N_LANES];
} Gaussian;

/* A family's prior, and the derivatives of the log likelihood in its log variance. */
typedef struct {
    float variance[N_LANES], precision[N_LANES], slope[N_LANES], curvature[N_LANES];
} Prior;

/* The derivatives of a label's log likelihood in the sum of a row's means. */
typedef struct {
    float slope[N_LANES], curvature[N_LANES];
} Surprise;

static inline void believe(Gaussian *__restrict belief,
                           const Evidence *__restrict evidence,
                           const Prior *__restrict prior)
{
    EACH_LANE {
        float variance = 1.0f / (evidence->precision[l] + prior->precision[l]);
        belief->mean[l] = evidence->shift[l] * variance;
        belief->variance[l] = variance;
    }
}

static inline void fade(Gaussian *__restrict belief, const Prior *__restrict prior,
                        const float *__restrict rates, float elapsed)
{
    EACH_LANE {
        float t = rates[l] * elapsed;
        float kept = 1.0f / (1.0f + t * (1.0f + 0.5f * t)); /* about exp(-t) */
        float lost = 1.0f - kept * kept;
        belief->mean[l] *= kept;
        belief->variance[l] += (prior->variance[l] - belief->variance[l]) * lost;
    }
}

static inline void accumulate(Gaussian *__restrict total,
                              const Gaussian *__restrict belief, float weight)
{
    EACH_LANE {
        total->mean[l] += weight * belief->mean[l];
        total->variance[l] += weight * weight * belief->variance[l];
    }
}

static inline void revise(Evidence *__restrict evidence, Prior *__restrict prior,
                          const Gaussian *__restrict belief,
                          const Surprise *__restrict surprise, float weight)
{
    EACH_LANE {
        float mean = belief->mean[l], variance = belief->variance[l];
        float slope = weight * surprise->slope[l];
        float curvature = weight * weight * surprise->curvature[l];
        float left = variance * (1.0f - variance * curvature);
        left = left > 1.0f / MOST_PRECISION ? left : 1.0f / MOST_PRECISION;
        float precision = 1.0f / left, gained = precision - prior->precision[l];
        evidence->precision[l] = gained > 0.0f ? gained : 0.0f;
        evidence->shift[l] = (mean + variance * slope) * precision;

        float shrinkage = mean * variance * prior->precision[l];
        prior->slope[l] += slope * shrinkage;
        prior->curvature[l] += curvature * shrinkage * shrinkage;
    }
}

static inline float weigh(const float *a, const float *b)
{
    return ((a[0] * b[0] + a[4] * b[4]) + (a[2] * b[2] + a[6] * b[6]))
         + ((a[1] * b[1] + a[5] * b[5]) + (a[3] * b[3] + a[7] * b[7]));
}

#endif
