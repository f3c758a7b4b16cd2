/* Arithmetic on beliefs for all lanes at once, and on a row's signals.
 *
 * Each loop over lanes becomes a few vector instructions. It uses only + - * / in
 * float32, none of them fused, so every instruction set gives the same bits. */
#ifndef KOIL_LANES_H
#define KOIL_LANES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define N_LANES 8
#define N_SCALES 6

#if defined(__GNUC__) && !defined(__clang__)
/* Unrolled first, the loop would stay scalar. */
#define EACH(n) _Pragma("GCC unroll 2") for (int l = 0; l < n; l++)
#else
#define EACH(n) for (int l = 0; l < n; l++)
#endif
#define EACH_LANE EACH(N_LANES)
#define EACH_SCALE EACH(N_SCALES)
#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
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

/* What a family's tokens share. */
typedef struct {
    float variance[N_LANES], precision[N_LANES];
    float slope[N_LANES], curvature[N_LANES]; /* of the loss, in the log variance */
    float fading[N_LANES];                    /* a rate for each epoch */
} Prior;

/* The derivatives of a label's log likelihood in the sum of a row's means. */
typedef struct {
    float slope[N_LANES], curvature[N_LANES];
} Surprise;

typedef struct {
    uint64_t key;
    int32_t family, effect;
    float weight;
    int32_t slot; /* negative if it has none */
    float age;    /* in epochs since its last lesson */
} Token;

static const Evidence NO_EVIDENCE = {{0}, {0}};

INLINE void believe(Gaussian *__restrict belief, const Evidence *__restrict evidence,
                    const Prior *__restrict prior, float age)
{
    EACH_LANE {
        float variance = 1.0f / (evidence->precision[l] + prior->precision[l]);
        float t = prior->fading[l] * age;
        float kept = 1.0f / (1.0f + t * (1.0f + 0.5f * t)); /* about exp(-t) */
        belief->mean[l] = evidence->shift[l] * variance * kept;
        belief->variance[l] =
            variance + (prior->variance[l] - variance) * (1.0f - kept * kept);
    }
}

INLINE void accumulate(Gaussian *__restrict total, const Gaussian *__restrict belief,
                       float weight)
{
    EACH_LANE {
        total->mean[l] += weight * belief->mean[l];
        total->variance[l] += weight * weight * belief->variance[l];
    }
}

INLINE void revise(Evidence *__restrict evidence, Prior *__restrict prior,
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

        /* How the mean moves with the logarithm of the prior's variance. */
        float leverage = mean * variance * prior->precision[l];
        prior->slope[l] += slope * leverage;
        curvature = curvature > 0.0f ? curvature : 0.0f; /* of a lesson taken back */
        prior->curvature[l] += curvature * leverage * leverage;
    }
}

INLINE float weigh(const float *a, const float *b)
{
    return ((a[0] * b[0] + a[4] * b[4]) + (a[2] * b[2] + a[6] * b[6]))
         + ((a[1] * b[1] + a[5] * b[5]) + (a[3] * b[3] + a[7] * b[7]));
}

/* In an order that is fixed, and suits vectors. */
INLINE float add_up(const float *terms, ptrdiff_t n)
{
    float sums[N_LANES] = {0}, total = 0.0f;
    for (; n >= N_LANES; n -= N_LANES, terms += N_LANES)
        EACH_LANE sums[l] += terms[l];
    for (int l = 0; l < N_LANES; l++)
        total += sums[l] + (l < n ? terms[l] : 0.0f);
    return total;
}

/* A row's tokens, and the tables that they point into. */
typedef struct {
    Token *tokens;
    ptrdiff_t n_tokens;
    Gaussian *beliefs; /* one for each token */
    Gaussian *effects; /* their sums, by `Token.effect` */
    Evidence *evidence;
    Prior *priors;
    Surprise surprise;
} Workspace;

INLINE void recall_tokens(const Workspace *work)
{
    for (ptrdiff_t i = 0; i < work->n_tokens; i++) {
        const Token *token = work->tokens + i;
        believe(work->beliefs + i,
                token->slot < 0 ? &NO_EVIDENCE : work->evidence + token->slot,
                work->priors + token->family, token->age);
        accumulate(work->effects + token->effect, work->beliefs + i, token->weight);
    }
}

INLINE void revise_tokens(const Workspace *work)
{
    for (ptrdiff_t i = 0; i < work->n_tokens; i++) {
        const Token *token = work->tokens + i;
        if (token->slot >= 0)
            revise(work->evidence + token->slot, work->priors + token->family,
                   work->beliefs + i, &work->surprise, token->weight);
    }
}

/* About exp(-t), for t from 0 to 1e9. */
INLINE float kept_after(float t)
{
    return 1.0f / (1.0f + t * (1.0f + t * (0.5f + t * 0.25f)));
}

INLINE void keep_each(float *__restrict kept, const float *__restrict rates, float age)
{
    EACH_LANE kept[l] = kept_after(age * rates[l]);
}

/* At each scale of time, fade a sum and add an amount to it. */
INLINE void fade(float *__restrict sums, float *__restrict before,
                 const float *__restrict kept, float amount)
{
    EACH_SCALE {
        before[l] = sums[l] * kept[l];
        sums[l] = before[l] + amount;
    }
}

/* The same for counts of distinct values, of which one takes the place of its `left`. */
INLINE void renew(float *__restrict counts, float *__restrict others,
                  const float *__restrict kept, const float *__restrict left)
{
    EACH_SCALE {
        float rest = counts[l] * kept[l] - left[l];
        others[l] = rest > 0.0f ? rest : 0.0f;
        counts[l] = others[l] + 1.0f;
    }
}

/* Each of n signals as a byte; `coding` has their origins, then steps, then gains. */
INLINE void encode_signals(int32_t *__restrict codes, const float *__restrict values,
                           const float *__restrict coding, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        float value = values[i], size = value < 0.0f ? -value : value;
        float grown = 1.0f + coding[2 * n + i] * (size < 1e9f ? size : 1e9f);
        int32_t bits;
        memcpy(&bits, &grown, 4);
        /* The bits of a float are a logarithm, straight between powers of two. */
        float steps = coding[n + i] * (float)(bits - 0x3F800000) * (1.0f / 8388608.0f);
        float code = coding[i] + (value < 0.0f ? -steps : steps) + 0.5f;
        code = code < 1.0f ? 1.0f : code > 255.0f ? 255.0f : code;
        codes[i] = (int32_t)(value == value ? code : 0.0f);
    }
}

/* The same loops again, with a lane's worth in one register where there is AVX2. */
#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)
#define WIDE static inline __attribute__((target("avx2")))
#else
#define WIDE static inline
#endif
WIDE void recall_tokens_wide(const Workspace *work) { recall_tokens(work); }
WIDE void revise_tokens_wide(const Workspace *work) { revise_tokens(work); }
WIDE void encode_signals_wide(int32_t *codes, const float *values, const float *coding,
                              ptrdiff_t n)
{
    encode_signals(codes, values, coding, n);
}

#endif
