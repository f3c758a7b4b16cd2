from libc.stdint cimport int32_t, uint64_t


cdef extern from "memory/lanes.h" nogil:
    enum: N_LANES

    ctypedef struct Evidence:
        float shift[N_LANES]
        float precision[N_LANES]

    ctypedef struct Gaussian:
        float mean[N_LANES]
        float variance[N_LANES]

    ctypedef struct Prior:
        float variance[N_LANES]
        float precision[N_LANES]
        float slope[N_LANES]
        float curvature[N_LANES]

    ctypedef struct Surprise:
        float slope[N_LANES]
        float curvature[N_LANES]

    ctypedef struct Token:
        uint64_t key
        int32_t family
        int32_t effect
        float weight
        int32_t slot
        float age

    ctypedef struct Workspace:
        Token* tokens
        Py_ssize_t n_tokens
        Gaussian* beliefs
        Gaussian* effects
        Evidence* evidence
        Prior* priors
        Surprise surprise

    void PREFETCH(const void* address)
    void accumulate(Gaussian* total, const Gaussian* belief, float weight)
    float add_up(const float* terms, Py_ssize_t n)
    float weigh(const float* a, const float* b)
    void recall_tokens(const Workspace* work)
    void revise_tokens(const Workspace* work)
    void recall_tokens_wide(const Workspace* work)
    void revise_tokens_wide(const Workspace* work)
    float kept_after(float t)
    void keep_each(float* kept, const float* rates, float age)
    void fade(float* sums, float* before, const float* kept, float amount)
    void renew(float* counts, float* others, const float* kept, const float* left)
    void encode_signals(
        int32_t* codes, const float* values, const float* coding, Py_ssize_t n
    )
    void encode_signals_wide(
        int32_t* codes, const float* values, const float* coding, Py_ssize_t n
    )
