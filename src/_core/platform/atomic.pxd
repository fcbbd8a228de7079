from libc.stdint cimport int64_t


cdef extern from "platform/atomic.h" nogil:
    int64_t shared_add(int64_t* counter, int64_t n)  # returns the value before
    int64_t shared_read(const int64_t* counter)
    void relax_cpu()
    double clock_seconds()
