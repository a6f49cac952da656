cdef int usable_threads(int requested) noexcept nogil
