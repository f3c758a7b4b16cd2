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

    void PREFETCH(const void* address)
    void believe(Gaussian* belief, const Evidence* evidence, const Prior* prior)
    void fade(Gaussian* belief, const Prior* prior, const float* rates, float elapsed)
    void accumulate(Gaussian* total, const Gaussian* belief, float weight)
    void revise(
        Evidence* evidence,
        Prior* prior,
        const Gaussian* belief,
        const Surprise* surprise,
        float weight,
    )
    float weigh(const float* a, const float* b)
