from libc.stdint cimport uint64_t


cdef extern from "platform/cpu.h" nogil:
    const bint CHECKS_ADDRESSES  # whether this is a build for AddressSanitizer
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()
    bint cpu_runs_dotprod()
    uint64_t begin_ieee_arithmetic()  # returns the mode to end with
    void end_ieee_arithmetic(uint64_t mode)
