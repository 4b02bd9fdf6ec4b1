# A SIMD vector of floats as wide as the processor's registers. C compilers do arithmetic on it lane by
# lane, so Cython can treat it as a scalar float.
cdef extern from *:
    """
    #if defined(__AVX512F__)
    #define LANES 16
    #elif defined(__AVX__)
    #define LANES 8
    #else
    #define LANES 4
    #endif
    typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
    typedef int Mask __attribute__((vector_size(4 * LANES)));
    static inline Lanes splat(float x) { return x - (Lanes){0}; }
    static inline Lanes maximum(Lanes a, Lanes b) {
        return (Lanes)(((Mask)a & (a > b)) | ((Mask)b & ~(a > b)));
    }
    """
    enum: LANES
    ctypedef float Lanes
    Lanes splat(float x) nogil
    Lanes maximum(Lanes a, Lanes b) nogil
