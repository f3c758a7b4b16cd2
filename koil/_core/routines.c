/* Compiles routines_body.h once for each instruction set and picks among them. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cells.h"
#include "routines.h"

#ifdef __GNUC__
#define UNROLLED _Pragma("GCC unroll 40")
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define DECLARE_VECTOR(name, n) \
    typedef double name __attribute__((vector_size(8 * n), aligned(8), may_alias))
#else
#define UNROLLED
#define ALWAYS_INLINE inline
#define restrict __restrict
#endif

static inline size_t lowest_bit(uint64_t bits)
{
#ifdef __GNUC__
    return (unsigned)__builtin_ctzll(bits);
#else
    size_t place = 0;
    while (!(bits >> place & 1))
        place++;
    return place;
#endif
}

/* VECTOR_EQUAL gives a bit for each lane. BLOCK_SUM adds up the vectors of one block, in
 * the same order on every path: halves first, then quarters. */
#define PATH "portable"
#define ROUTINE(name) name##_portable
#define TARGET
#if defined(FP_FAST_FMA) || defined(__aarch64__)
#define MULADD(a, b, c) fma(a, b, c)
#else /* Emulating the single rounding would cost far more than it is worth. */
#define MULADD(a, b, c) ((a) * (b) + (c))
#endif
#ifdef __GNUC__
DECLARE_VECTOR(vector2, 2);
#define BLOCK_SUM(parts) sum_of_2((parts[0] + parts[2]) + (parts[1] + parts[3]))
static inline double sum_of_2(vector2 a) { return a[0] + a[1]; }
#define VECTOR vector2
#define VECTOR_ABS(a) (vector2){fabs((a)[0]), fabs((a)[1])}
#define VECTOR_EQUAL(a, b) (((a)[0] == (b)[0]) | ((a)[1] == (b)[1]) << 1)
#define VECTOR_MAX(a, b) \
    (vector2){(a)[0] > (b)[0] ? (a)[0] : (b)[0], (a)[1] > (b)[1] ? (a)[1] : (b)[1]}
#define VECTOR_MULADD(a, b, c) \
    (vector2){MULADD((a)[0], (b)[0], (c)[0]), MULADD((a)[1], (b)[1], (c)[1])}
#else
#define BLOCK_SUM(p) \
    (((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7])))
#define VECTOR double
#define VECTOR_ABS fabs
#define VECTOR_EQUAL(a, b) ((a) == (b))
#define VECTOR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define VECTOR_MULADD MULADD
#endif
#include "routines_body.h"

/* MinGW cannot align the stack for AVX. */
#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)
#define KOIL_X86
#include <immintrin.h>

#define PATH "avx2"
#define ROUTINE(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define MULADD fma
DECLARE_VECTOR(vector4, 4);
#define SUM_OF_4(a) sum_of_2(_mm256_castpd256_pd128(a) + _mm256_extractf128_pd(a, 1))
#define BLOCK_SUM(parts) SUM_OF_4(parts[0] + parts[1])
#define VECTOR vector4
#define VECTOR_ABS(a) _mm256_andnot_pd(_mm256_set1_pd(-0.0), a)
#define VECTOR_EQUAL(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_EQ_OQ))
#define VECTOR_MAX _mm256_max_pd
#define VECTOR_MULADD _mm256_fmadd_pd
#include "routines_body.h"

#define PATH "avx512"
#define ROUTINE(name) name##_avx512
#ifdef __clang__
#define TARGET __attribute__((target("avx512f,fma"), min_vector_width(512)))
#else
#define TARGET __attribute__((target("avx512f,fma,prefer-vector-width=512")))
#endif
#define MULADD fma
DECLARE_VECTOR(vector8, 8);
#define BLOCK_SUM(parts) \
    SUM_OF_4(_mm512_castpd512_pd256(parts[0]) + _mm512_extractf64x4_pd(parts[0], 1))
#define VECTOR vector8
#define VECTOR_ABS _mm512_abs_pd
#define VECTOR_EQUAL(a, b) _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ)
#define VECTOR_MAX _mm512_max_pd
#define VECTOR_MULADD _mm512_fmadd_pd
#include "routines_body.h"
#endif

const koil_routines *koil_supported_routines(int index)
{
    if (index == 0)
        return &table_portable;
#ifdef KOIL_X86
    if (index == 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &table_avx2;
    if (index == 2 && __builtin_cpu_supports("avx512f"))
        return &table_avx512;
#endif
    return NULL;
}
