"""Finding repeated rows. No bound separates equal rows, but only the first k of them can ever win."""

from libc.stdint cimport UINT16_MAX, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from kernels.matrix cimport Matrix
from kernels.reading cimport read_row
from kernels.worker cimport Worker, take, take_zeroed


cdef inline uint64_t hash_row(const double* values, Py_ssize_t count) noexcept nogil:
    cdef uint64_t bits, total = 0
    cdef Py_ssize_t j
    for j in range(count):
        memcpy(&bits, values + j, sizeof(bits))
        bits = (bits ^ (bits >> 32) ^ (<uint64_t>j << 20)) * 0x9E3779B97F4A7C15ULL
        total += (bits ^ (bits >> 29)) * 0xBF58476D1CE4E5B9ULL
    return total


cdef inline void count_earlier_copies(const Matrix* matrix, uint16_t* counts, Worker* worker) noexcept nogil:
    """For each row, how many equal rows precede it, up to UINT16_MAX."""
    cdef size_t row_bytes = matrix.columns * sizeof(double)
    cdef uint64_t slot, slots = 2 * matrix.rows
    cdef uint32_t* latest = <uint32_t*>take_zeroed(&worker.scratch, slots * sizeof(uint32_t))  # row + 1
    cdef double* values = <double*>take(&worker.scratch, row_bytes)
    cdef double* other = <double*>take(&worker.scratch, row_bytes)
    cdef Py_ssize_t row
    for row in range(matrix.rows):
        if row % 256 == 0 and worker.should_stop(worker):
            return
        read_row(matrix, row, values)
        slot = (hash_row(values, matrix.columns) >> 32) * slots >> 32
        counts[row] = 0
        while latest[slot]:
            read_row(matrix, latest[slot] - 1, other)
            if memcmp(values, other, row_bytes) == 0:
                counts[row] = min(counts[latest[slot] - 1] + 1, UINT16_MAX)
                break
            slot = slot + 1 if slot + 1 < slots else 0
        latest[slot] = <uint32_t>row + 1
