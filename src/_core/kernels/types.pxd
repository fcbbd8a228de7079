"""The structures that the engine fills and the algorithms read."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from kernels.collector cimport Collector
from kernels.matrix cimport Matrix
from kernels.metric cimport MINKOWSKI, SCALED, TO_UNIT_LENGTH, UNMAPPED, Metric
from kernels.worker cimport Worker, padded


# Which rows a search may find.
cdef struct Visibility:
    const uint8_t* allowed  # a stamp for each row, or NULL...
    uint8_t hidden_up_to  # ...which must be above this: 0 for plain flags, and else few rows are hidden
    const uint16_t* earlier_copies  # for each row, or NULL...
    Py_ssize_t copies_wanted  # ...since only the first so many equal rows can win

# Some queries against one share of the rows, with a collector for each.
cdef struct Batch:
    const Matrix* queries
    const int64_t* numbers  # of its queries
    Py_ssize_t count
    Collector* collectors
    Visibility visibility
    Py_ssize_t share
    Py_ssize_t shares

# Anything that answers batches. An index's own structure begins with this one.
cdef struct Searcher:
    void (*search)(const Searcher*, const Batch*, Worker*) noexcept nogil  # concludes each collector
    void (*merge)(Collector*, const Collector*, Worker*) noexcept nogil
    void (*write_nearest)(const Searcher*, const Batch*, double*, int64_t*) noexcept nogil
    void (*write_distances)(const Metric*, const int64_t*, Py_ssize_t, double*) noexcept nogil
    # For a searcher that likes near queries to come together: a bucket for each of some queries. Else NULL.
    void (*locate)(const Searcher*, const Matrix*, uint32_t* buckets, Worker*) noexcept nogil
    Py_ssize_t bucket_count
    const int32_t* own_order  # the best order for its own rows as queries, or NULL
    Matrix rows
    const uint16_t* earlier_copies  # NULL unless equal rows are common
    Metric metric
    Py_ssize_t candidates  # what each query chooses among
    double cycles_per_query  # roughly, to decide whether threads will pay
    double cycles_per_batch
    Py_ssize_t bytes_per_query  # of scratch, apart from the collector
    Py_ssize_t best_batch  # the queries that it likes to see at once...
    Py_ssize_t best_single_batch  # ...and, unless 0, when each wants only one neighbour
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

cdef enum:
    BRANCHES = 8
    LEAF_BLOCK = 32  # rows
    MOST_LEVELS = 8  # a byte for each fits 64 bits

# See tree_layout.pxd.
cdef struct Tree:
    Searcher searcher
    bint has_balls
    bint has_tiny_values  # whose differences may have squares that underflow
    Frame frame  # with a centre if the tree holds images, and not the rows' own values
    Matrix blocks  # `data` is NULL if leaves hold only row numbers
    Py_ssize_t width  # coordinates of a point
    Py_ssize_t leaf_size
    int32_t* row_numbers
    double* nodes
    uint16_t* least_copies  # for each entry, the least of its rows' earlier copies; or NULL
    int levels
    Py_ssize_t[MOST_LEVELS] entries
    Py_ssize_t[MOST_LEVELS] first_node

# A tree being built.
cdef struct Sapling:
    Tree* tree
    Matrix points
    const int32_t* split_columns  # those of the points along which it may split
    Py_ssize_t split_width
    float* sketch  # their values in float32, column after column, and then a spare column
    Py_ssize_t column_stride
    bint is_exact  # the sketch holds the points themselves, so leaves can be filled from it in order
    Py_ssize_t unsplit_rows  # ranges of up to so many are left in any order, for a tree that serves only briefly
    double* radii  # for each level and leaf: how far its points reach from that ancestor's centre

# In the order of its twin in nearwise._products.
cdef enum Care:
    ROUGH  # products in float32, with no second look at those that cancel
    USUAL
    STEADY  # never expanded, so that an entry depends on its two rows alone
    EXACT  # every entry by the exact formula

cdef enum:
    WIDEST_TILED_ROW = 1 << 16  # float32 is within 1e-4 up to here
    COSINE_COLUMNS = 2  # see read_operand

# A block of the distance matrix.
cdef struct PairwiseBlock:
    const Metric* metric
    Matrix x
    Matrix y
    Matrix out
    char* mirror  # where the transpose of `out` goes as well, with the same dense rows; or NULL
    Care care
    bint overflowed
    const double* origin  # from which squares are expanded into products, or NULL: see expansion.pxd

# As the bits of float64 values, which order as magnitudes do.
cdef struct Magnitudes:
    int64_t greatest  # NaN if any value is
    int64_t least_row  # the least of the rows' greatest, zero rows aside
    bint lost  # a value changed on its way to the copy


cdef inline bint hides_rows(const Visibility* visibility) noexcept nogil:
    return visibility.allowed != NULL or visibility.earlier_copies != NULL


cdef inline bint is_visible(const Visibility* visibility, Py_ssize_t row) noexcept nogil:
    if visibility.allowed != NULL:
        return visibility.allowed[row] > visibility.hidden_up_to
    return visibility.earlier_copies == NULL or visibility.earlier_copies[row] < visibility.copies_wanted


cdef inline bint has_tile(const PairwiseBlock* block) noexcept nogil:
    cdef const Metric* metric = block.metric
    if block.care == EXACT or metric.kind == MINKOWSKI or metric.columns > WIDEST_TILED_ROW:
        return False
    return metric.mapping in (UNMAPPED, TO_UNIT_LENGTH, SCALED)


cdef inline size_t origin_bytes(Py_ssize_t columns) noexcept nogil:
    return padded(columns + COSINE_COLUMNS) * sizeof(double)
