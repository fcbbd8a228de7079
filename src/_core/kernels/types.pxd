"""The structures that the engine fills and the algorithms read."""

from libc.stdint cimport int64_t, uint8_t

from kernels.collector cimport Collector
from kernels.matrix cimport Matrix
from kernels.metric cimport Metric
from kernels.worker cimport Worker


# Some consecutive queries against one share of the rows, with a collector for each.
cdef struct Batch:
    const Matrix* queries
    Py_ssize_t first
    Py_ssize_t count
    Collector* collectors
    const uint8_t* allowed  # a flag for each row, or NULL
    Py_ssize_t share
    Py_ssize_t shares

# Anything that answers batches. An index's own structure begins with this one.
cdef struct Searcher:
    void (*search)(const Searcher*, const Batch*, Worker*) noexcept nogil  # concludes each collector
    void (*merge)(Collector*, const Collector*, Worker*) noexcept nogil
    Matrix rows
    Metric metric
    Py_ssize_t candidates  # what each query chooses among
    double cycles_per_query  # roughly, to decide whether threads will pay
    double cycles_per_batch
    Py_ssize_t bytes_per_query  # of scratch, apart from the collector
    Py_ssize_t best_batch  # the queries that it likes to see at once
    bint divides_rows  # whether it can search a share of the rows

cdef struct Frame:
    double* centre
    double scale

cdef struct Scan:
    Searcher searcher
    bint has_frame  # without one, every pair is measured
    Frame frame
    Py_ssize_t components  # of the basis; 0 for none
    const float* basis_panels
    double error_ratio  # no row's stated error is less than this times the norm of its code
    bint prefers_codes
    Py_ssize_t stored_panels  # the first ones, of the preferred kind; the rest are packed on demand
    float* panels
    char* records  # beside a basis, each row's code at full width, for a second look; or NULL

cdef struct Selection:
    Searcher searcher
    bint largest

# A block of the distance matrix.
cdef struct PairwiseBlock:
    const Metric* metric
    Matrix x
    Matrix y
    Matrix out
    bint rough  # products in float32, with no second look at those that cancel
    bint overflowed

# As the bits of float64 values, which order as magnitudes do.
cdef struct Magnitudes:
    int64_t greatest  # NaN if any value is
    int64_t least_row  # the least of the rows' greatest, zero rows aside
    bint lost  # a value changed on its way to the copy
