# Starts to load the cache line of an address, without waiting for it.
cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) nogil
