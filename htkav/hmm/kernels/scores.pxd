cdef enum:
    BLOCK = 16  # Number of frames scored at once: one 512-bit vector.

cdef class Scorer:
    cdef float[:, ::1] cache
    cdef int[::1] cached_block
    cdef void score_block(self, int state, int block) noexcept nogil

cdef inline float get_state_score(Scorer scorer, int state, unsigned int frame) noexcept nogil:
    cdef int block = frame // BLOCK
    if scorer.cached_block[state] != block:
        scorer.score_block(state, block)
        scorer.cached_block[state] = block
    return scorer.cache[state, frame % BLOCK]
