/* Compiles routines_body.h once for each instruction set and picks among them. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "routines.h"

#ifdef _MSC_VER
#define restrict __restrict
#endif

#define PATH "portable"
#define ROUTINE(name) name##_portable
#define TARGET
#include "routines_body.h"

/* MinGW cannot align the stack for AVX. */
#if defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)
#define KOIL_X86

#define PATH "avx2"
#define ROUTINE(name) name##_avx2
#define TARGET __attribute__((target("avx2")))
#include "routines_body.h"

#define PATH "avx512"
#define ROUTINE(name) name##_avx512
#ifdef __clang__
#define TARGET __attribute__((target("avx512f"), min_vector_width(512)))
#else
#define TARGET __attribute__((target("avx512f,prefer-vector-width=512")))
#endif
#include "routines_body.h"
#endif

const koil_routines *koil_supported_routines(int index)
{
    if (index == 0)
        return &table_portable;
#ifdef KOIL_X86
    if (index == 1 && __builtin_cpu_supports("avx2"))
        return &table_avx2;
    if (index == 2 && __builtin_cpu_supports("avx512f"))
        return &table_avx512;
#endif
    return NULL;
}
