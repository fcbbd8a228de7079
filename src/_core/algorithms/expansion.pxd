"""Squared distances as |a|^2 + |b|^2 - 2 a.b, which takes one operation for each column where differences take two.

Here a and b are two rows less an origin. Write N for |a|^2 + |b|^2, and u for the unit of rounding. The product's
terms are together at most N / 2 in magnitude, so doubling it errs by under ``roundings_in_tile`` times u N. Rounding a
and b, their norms and the last two additions adds under 10 u N, and summing the norms in float64 under N 2^-53 for each
column. So a result is accurate enough if it is at least ``least_share`` of N. Any other is computed again, and a
matrix is expanded only if a sample shows that those are rare.

The origin is a median of the rows, so whole numbers give exact distances while N is below 2^24, or 2^53 in float64.
"""

from libc.string cimport memset

from kernels.frame cimport find_frame, mapping_bytes, read_sample
from kernels.matrix cimport FLOAT32
from kernels.metric cimport EUCLIDEAN, Metric, two_to
from kernels.sums cimport fold
from kernels.terms cimport Squares
from kernels.tile cimport roundings_in_tile
from kernels.types cimport Frame, PairwiseBlock, origin_bytes
from kernels.worker cimport Worker, take_zeroed


# Set by the matrix benchmark, on photograph patches.
cdef enum:
    SAMPLED_ROWS = 24  # of each side
    MOST_DOUBTFUL_PAIRS = 2
    COLUMNS_PER_DOUBT = 128  # a narrow tile saves less to pay for them


cdef inline double least_share(const PairwiseBlock* block) noexcept nogil:
    """The tolerances leave room for a root's rounding, and in float64 for that of unit rows."""
    cdef Py_ssize_t columns = block.metric.columns
    cdef bint is_single = block.out.dtype == FLOAT32
    cdef double error = (roundings_in_tile(columns) + 12) * two_to(-24 if is_single else -53) + columns * two_to(-53)
    return error / (9.9e-5 if is_single else 7e-12) / (2 if block.metric.kind == EUCLIDEAN else 1)


cdef inline void find_origin(PairwiseBlock* whole, double* origin, Worker* worker) noexcept nogil:
    """Give the matrix an origin, in ``origin_bytes`` of the caller's memory, if it pays to expand it."""
    cdef const Metric* metric = whole.metric
    cdef Py_ssize_t i, j, doubtful = 0, columns = metric.columns, size = mapping_bytes(metric) // sizeof(double)
    cdef double* x = <double*>take_zeroed(&worker.scratch, (SAMPLED_ROWS + 1) * size * sizeof(double))
    cdef double[SAMPLED_ROWS] x_norms
    cdef double y_norm, squares, share = least_share(whole)
    cdef Frame frame = Frame(<double*>memset(origin, 0, origin_bytes(columns)), 0)
    find_frame(metric, &whole.y, &frame, worker)
    if worker.scratch.exhausted:
        return
    cdef double* y = x + SAMPLED_ROWS * size
    for i in range(SAMPLED_ROWS):
        read_sample(metric, &whole.x, i, x + i * size)
        x_norms[i] = fold(<Squares*>NULL, x + i * size, origin, columns)
    for j in range(SAMPLED_ROWS):
        read_sample(metric, &whole.y, SAMPLED_ROWS + j, y)
        y_norm = fold(<Squares*>NULL, y, origin, columns)
        for i in range(SAMPLED_ROWS):
            squares = fold(<Squares*>NULL, x + i * size, y, columns)
            doubtful += squares <= share * (x_norms[i] + y_norm)
    if doubtful <= min(columns // COLUMNS_PER_DOUBT, <Py_ssize_t>MOST_DOUBTFUL_PAIRS):
        whole.origin = origin
