from libc.stdint cimport uint64_t


cdef extern from "platform/cpu.h" nogil:
    enum:
        CHECKS_ADDRESSES  # whether this is a build for AddressSanitizer

    const char* cpu_levels()
    uint64_t begin_ieee_arithmetic()  # returns the mode to end with
    void end_ieee_arithmetic(uint64_t mode)
