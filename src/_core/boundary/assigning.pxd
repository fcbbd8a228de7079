"""Assigning points to centres, on all threads."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from boundary.clustering cimport chunk_rows_for, cycles_per_point
from boundary.table cimport Kernels
from boundary.tasks cimport Crew
from kernels.cluster_types cimport (
    EXACT_BLOCKS, RECORD_ROWS, SPAN_PLACES, Assignment, Codebook, Points, point_record_bytes, span_count,
)
from kernels.matrix cimport Matrix, block_of, flattened, transposed
from kernels.metric cimport key_of, two_to
from kernels.sums cimport has_tiny_values
from kernels.tile cimport TILE_QUERIES
from kernels.worker cimport PADDING, Worker, divide_up, round_up, share_start
from platform.atomic cimport shared_add


# Set by the Lloyd and predict benchmarks.
cdef enum:
    MOST_CHUNK_CYCLES = 20 << 20
    MOST_NOMINATIONS = 1 << 18  # that a chunk could make
    MOST_CHUNK_BYTES = 4 << 20  # of records
    CACHED_CHUNK_BYTES = 256 << 10  # of rows that are checked, and then read again
    ROWS_PER_GROUP = 512  # in a chunk, so that each group's panels are mostly full
    MOVED_VALUES = 1 << 14  # of centres, in one chunk

cdef struct Assigning:
    const Kernels* kernels
    Assignment assignment
    const double* centres  # to assign to next
    Py_ssize_t chunk_rows
    int threads
    bint checks_rows
    int64_t doubtful_chunks  # with a value that is huge or not finite, which were left alone


cdef inline Py_ssize_t label_slots_for(Py_ssize_t rows) noexcept nogil:
    return round_up(rows, RECORD_ROWS) + PADDING


cdef inline Assigning plan_assigning(
    const Kernels* kernels, const Points* points, Codebook codebook, int32_t* labels, Py_ssize_t groups, int threads
) noexcept nogil:
    """With no groups, it keeps no bounds and serves once. With one for each centre, it bounds those singly."""
    cdef Assigning assigning
    cdef Assignment* assignment = &assigning.assignment
    cdef Py_ssize_t clusters = codebook.centres.rows
    cdef bint are_singles = groups == clusters <= SPAN_PLACES  # and so are screened together
    cdef double most_rows = MOST_CHUNK_CYCLES / cycles_per_point(points, clusters)
    memset(&assigning, 0, sizeof(assigning))
    assigning.kernels, assigning.threads = kernels, threads
    assignment.points, assignment.codebook, assignment.labels, assignment.starts_afresh = points, codebook, labels, True
    assignment.group_size = round_up(divide_up(clusters, 1 if are_singles else max(groups, 1)), TILE_QUERIES)
    assignment.groups = divide_up(clusters, assignment.group_size)
    assignment.bound_count = clusters if are_singles else assignment.groups
    if points.tree != NULL:
        most_rows = max(most_rows, 64.0 * clusters)
    elif points.form != EXACT_BLOCKS:
        most_rows = min(
            <double>ROWS_PER_GROUP * (assignment.groups + 2), <double>MOST_CHUNK_BYTES / point_record_bytes(points),
            <double>MOST_NOMINATIONS / span_count(assignment),
        )
    if not groups and points.tree == NULL:
        most_rows = min(most_rows, <double>CACHED_CHUNK_BYTES / (points.rows.columns * points.rows.itemsize))
    assigning.chunk_rows = chunk_rows_for(points, most_rows, threads)
    return assigning


cdef inline Py_ssize_t places_per_chunk(const Assigning* assigning) noexcept nogil:
    return divide_up(MOVED_VALUES, assigning.assignment.points.rows.columns + 64)


cdef inline void move_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Assigning* assigning = <Assigning*>job
    cdef Py_ssize_t start = chunk * places_per_chunk(assigning)
    cdef Py_ssize_t places = round_up(assigning.assignment.codebook.centres.rows, TILE_QUERIES)
    assigning.kernels.move_centres(
        &assigning.assignment, assigning.centres, start, min(start + places_per_chunk(assigning), places), worker
    )


cdef inline bint has_ordinary_values(const Kernels* kernels, Matrix block) noexcept nogil:
    block = transposed(&block) if block.row_stride == block.itemsize else flattened(block)
    return block.itemsize == 1 or kernels.take_in(&block, NULL).greatest < key_of(two_to(53))


cdef inline void assign_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Assigning* assigning = <Assigning*>job
    cdef const Points* points = assigning.assignment.points
    cdef Py_ssize_t start = chunk * assigning.chunk_rows, stop = min(start + assigning.chunk_rows, points.rows.rows)
    cdef Matrix block = block_of(&points.rows, start, stop - start, 0, points.rows.columns)
    if assigning.checks_rows and not has_ordinary_values(assigning.kernels, block):
        shared_add(&assigning.doubtful_chunks, 1)
    elif points.form == EXACT_BLOCKS:
        assigning.kernels.assign_blocks(&assigning.assignment, start, stop, worker)
    else:
        assigning.kernels.assign_records(&assigning.assignment, start, stop, worker)


cdef inline void copy_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Assigning* assigning = <Assigning*>job
    cdef Py_ssize_t rows = assigning.assignment.points.rows.rows
    assigning.kernels.copy_slot_labels(
        &assigning.assignment, share_start(rows, chunk, assigning.threads), share_start(
            rows, chunk + 1, assigning.threads
        )
    )


cdef inline bint assign_all(Assigning* assigning, Crew* crew) noexcept nogil:
    """Returns false if the call has stopped."""
    cdef Assignment* assignment = &assigning.assignment
    cdef Matrix* centres = &assignment.codebook.centres
    cdef Py_ssize_t centre, places = round_up(centres.rows, TILE_QUERIES)
    cdef float* drift
    if assignment.points.form == EXACT_BLOCKS:
        memcpy(centres.data, assigning.centres, centres.rows * centres.columns * sizeof(double))
        assignment.has_tiny_centres = has_tiny_values(assigning.centres, centres.rows * centres.columns)
    elif not crew.run(crew, move_chunk, assigning, divide_up(places, places_per_chunk(assigning))):
        return False
    if assignment.uppers != NULL:
        memset(assignment.group_drifts, 0, assignment.bound_count * sizeof(float))
        for centre in range(centres.rows):
            drift = assignment.group_drifts + assignment.group_numbers[centre]
            drift[0] = max(drift[0], assignment.drifts[centre])
    cdef bint goes_on = crew.run(
        crew, assign_chunk, assigning, divide_up(assignment.points.rows.rows, assigning.chunk_rows)
    )
    if assignment.starts_afresh and assignment.points.tree != NULL:
        goes_on = crew.run(crew, copy_chunk, assigning, assigning.threads)
    assignment.starts_afresh = False
    return goes_on


cdef inline void assign_once(void* job, Crew* crew) noexcept nogil:
    assign_all(<Assigning*>job, crew)
