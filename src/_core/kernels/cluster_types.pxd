"""The structures of k-means that the engine fills and the algorithms read."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from kernels.matrix cimport Matrix, address
from kernels.metric cimport Metric
from kernels.sweep cimport CODE_HEADER_WORDS
from kernels.types cimport Frame, Tree
from kernels.worker cimport PADDING, divide_up, padded, round_up


# How points meet centres. In the order of its twin in nearwise.cluster._plan.
cdef enum Form:
    EXACT_BLOCKS  # a few columns, by the exact distance itself
    FLOAT_RECORDS  # screened as float32 images
    CODE_RECORDS  # screened as 8-bit codes

# What is clustered: rows as their metric maps them.
cdef struct Points:
    Matrix rows
    Metric metric  # squared Euclidean, or cosine to put the rows on the unit sphere
    Frame frame
    const float* narrow_centre  # the frame's, if images can be made in float32...
    Py_ssize_t narrow_rows  # ...for so many rows
    double unit  # a power of two that multiplies values, so that sums of their squares stay in range
    const double* weights  # or NULL
    Form form
    const Tree* tree  # for blocks; without one, slots are rows
    char* records  # of the first rows; the others' are made when needed
    Py_ssize_t stored_rows

# What a centre's code adds to a score and to its doubt: see margins.pxd.
cdef struct CentreTerms:
    float squared_norm
    float product_weight
    float error_weight
    float norm_weight
    float least_doubt

# Centres, with what the screen needs of them in places that fill whole tiles.
cdef struct Codebook:
    Matrix centres  # dense float64
    const int32_t* numbers  # the centre in each place, or NULL if they are in order
    float* images
    char* codes
    CentreTerms* terms

# Each point's nearest centre, and what spares work the next time.
cdef struct Assignment:
    const Points* points
    Codebook codebook
    int32_t* labels
    bint starts_afresh
    # For blocks:
    bint has_tiny_centres
    int32_t* slot_labels  # for a tree
    int32_t* leaf_labels  # the label that all of a leaf's points have, if that is known; else -1
    # For records, in the frame's units:
    Py_ssize_t groups  # of neighbouring places
    Py_ssize_t group_size
    Py_ssize_t bound_count  # lower bounds for each point: one for each group, or one for each centre
    int32_t* group_numbers  # for each centre, which of those covers it
    float* drifts  # how far each centre has moved, at most...
    float* group_drifts  # ...and any under each bound
    float* uppers  # for each point: its centre is no further. NULL if no bounds are kept.
    float* lowers  # for each bound and point: no other centre under it is nearer
    Py_ssize_t lowers_stride
    int64_t second_looks  # pairs that the screen left in doubt

# Running sums of each cluster's points, in one table for each fixed segment of the rows.
cdef struct Ledger:
    const Points* points
    const int32_t* labels
    int32_t* entered  # the labels that the tables reflect
    bint starts_afresh
    const double* origin
    Py_ssize_t clusters
    Py_ssize_t segments
    double* tables

# Greedy k-means++.
cdef struct Seeding:
    const Points* points
    Codebook candidates
    double* in_units  # for blocks: their values times the unit
    double* nearest  # for each slot, the squared distance to its nearest seed
    double* masses  # for each row, that times its weight
    uint8_t* is_outdated  # for each run of rows, whose masses are summed together
    double per_mass  # gains are counted in whole units, so that they add up alike in any order
    int64_t* gains  # of each candidate
    int64_t* gain_bounds  # for records: at least those, over BOUND_UNIT
    int chosen  # the one candidate to measure, or -1 to try them all
    bint adopts  # it as a seed
    double* reaches  # for each entry of a tree, the greatest of its `nearest`
    int32_t* marks  # for each record, a bit for each candidate that is nearer than any seed
    int favourite  # the candidate that is measured first, and usually wins; or -1...
    double* favourite_squares  # ...whose distances are kept for its adoption

cdef enum:
    MOST_BLOCK_COLUMNS = 16
    SPAN_PLACES = 30  # whole tiles, with a bit each in 32
    MASS_RUN = 128
    BOUND_UNIT = 1 << 24
    RECORD_ROWS = 64  # the widest panel: chunks start at multiples of this

# What follows the sums in a cluster's account.
cdef enum:
    WEIGHT
    MASS  # weight times squared norm
    DEPARTED_WEIGHT
    DEPARTED_MASS
    LEDGER_EXTRAS


cdef inline Py_ssize_t centre_in(const Codebook* codebook, Py_ssize_t place) noexcept nogil:
    return place if codebook.numbers == NULL else codebook.numbers[place]


cdef inline double* centre_values(const Codebook* codebook, Py_ssize_t centre) noexcept nogil:
    return <double*>address(&codebook.centres, centre, 0)


cdef inline Py_ssize_t span_count(const Assignment* assignment) noexcept nogil:
    return assignment.groups * divide_up(assignment.group_size, SPAN_PLACES)


cdef inline Py_ssize_t group_stop(const Assignment* assignment, Py_ssize_t group) noexcept nogil:
    return min((group + 1) * assignment.group_size, assignment.codebook.centres.rows)


cdef inline bint bounds_each_centre(const Assignment* assignment) noexcept nogil:
    return assignment.bound_count > assignment.groups


cdef inline double weight_of(const Points* points, Py_ssize_t row) noexcept nogil:
    return 1 if points.weights == NULL else points.weights[row]


cdef inline Py_ssize_t point_record_bytes(const Points* points) noexcept nogil:
    cdef Py_ssize_t width = padded(points.rows.columns)
    return 4 * CODE_HEADER_WORDS + width if points.form == CODE_RECORDS else 4 * width


cdef inline Py_ssize_t centre_code_bytes(Py_ssize_t columns) noexcept nogil:
    """With room for a word for each run, on any instruction set."""
    return padded(columns) + 4 * divide_up(columns, 64)


cdef inline Py_ssize_t ledger_width(Py_ssize_t columns) noexcept nogil:
    return round_up(columns + LEDGER_EXTRAS, PADDING // 2)
