"""A second look at points for which the screen nominated several centres.

They are measured in float32, and those that this leaves in doubt by the exact distance. Each loser's lower
bound joins that of its group. A batch of points goes through each stage together, so that their waits overlap.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from algorithms.kmeans_ballot cimport Ballot, Nominations
from kernels.cluster_types cimport (
    CODE_RECORDS, Assignment, Codebook, Points, bounds_each_centre, centre_in, centre_values, point_record_bytes,
)
from kernels.exact cimport Point, pair_key, point_scratch_bytes
from kernels.frame cimport mapping_bytes, read_mapped
from kernels.margins cimport Margins, cutoff_for, lower_of, margins_for, upper_of
from kernels.matrix cimport address
from kernels.metric cimport SQEUCLIDEAN, Metric, make_metric
from kernels.points cimport PointHeader, rough_squared_norm, write_point_image
from kernels.ranking cimport precedes
from kernels.reading cimport prefetch_row, prefetch_span
from kernels.terms cimport Squares, add_term_quickly
from kernels.tile cimport rough_rounding
from kernels.vectors cimport lane_sum, store
from kernels.worker cimport Arena, padded, take, take_zeroed
from platform.simd cimport F32_LANES, f32v, load_f32, lowest_bit, never_inlined, splat_f32


cdef enum:
    RUNOFF_POINTS = 16
    ROUGH_SUMS = 4  # at once, which hides the wait for each
    PREFETCHED_ROW_BYTES = 8192  # ahead of the row being read

cdef struct Runoff:
    const Ballot* ballot
    double* values
    double* exact_scratch
    float* images
    int32_t[RUNOFF_POINTS] slots
    int32_t[RUNOFF_POINTS + 1] starts  # of each point's nominees
    Py_ssize_t size
    # For each nominee:
    int32_t* owners  # its point's place in the batch
    int32_t* places
    int32_t* groups
    float* sums
    float* blurs


cdef inline float rough_squares(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    """To within ``rough_rounding``, over padded images."""
    cdef f32v[ROUGH_SUMS] sums
    cdef Py_ssize_t j = 0
    cdef int i
    for i in range(ROUGH_SUMS):
        sums[i] = splat_f32(0)
    while j + ROUGH_SUMS * F32_LANES <= width:
        for i in range(ROUGH_SUMS):
            sums[i] = add_term_quickly(<Squares*>NULL, sums[i], load_f32(a + j), load_f32(b + j))
            j += F32_LANES
    for j from j <= j < width by F32_LANES:
        sums[0] = add_term_quickly(<Squares*>NULL, sums[0], load_f32(a + j), load_f32(b + j))
    return <float>lane_sum(<f32v>((sums[0] + sums[1]) + (sums[2] + sums[3])))


cdef inline void list_nominees(Runoff* runoff, const int32_t* last_nominations) noexcept nogil:
    cdef Nominations all = runoff.ballot.nominations
    cdef Py_ssize_t i, count = 0
    cdef int32_t nomination
    cdef unsigned mask
    for i in range(runoff.size):
        nomination = last_nominations[i]
        runoff.slots[i], runoff.starts[i] = all.slots[nomination], <int32_t>count
        while nomination >= 0:
            mask = all.masks[nomination]
            while mask:
                runoff.owners[count], runoff.groups[count] = <int32_t>i, all.groups[nomination]
                runoff.places[count] = all.places[nomination] + lowest_bit(mask)
                count, mask = count + 1, mask & (mask - 1)
            nomination = all.earlier[nomination]
    runoff.starts[runoff.size] = <int32_t>count


cdef inline void measure_roughly(
    Runoff* runoff, const int32_t* later, Py_ssize_t later_count, float* squared_norms
) noexcept nogil:
    """``later`` are the last nominations of the points from the batch's first on, whose rows are prefetched."""
    cdef const Ballot* ballot = runoff.ballot
    cdef Points points = ballot.assignment.points[0]
    cdef const float* centres = ballot.assignment.codebook.images
    cdef Py_ssize_t i, j, width = padded(points.rows.columns), ahead = min(PREFETCHED_ROW_BYTES // (4 * width) + 1, 16)
    cdef bint is_wide = ahead < RUNOFF_POINTS  # then each image is used while it is in the cache
    cdef Py_ssize_t row, share
    cdef const char* record
    cdef const char* next_row
    cdef float* image
    for i in range(runoff.size):
        row = ballot.start + ballot.nominations.slots[later[min(i + ahead, later_count - 1)]]
        next_row = address(&points.rows, row, 0)
        if not is_wide:
            prefetch_row(&points.rows, row)
        image = runoff.images + (0 if is_wide else i * width)
        write_point_image(&points, ballot.start + runoff.slots[i], runoff.values, image)
        if points.form == CODE_RECORDS:
            record = ballot.records + runoff.slots[i] * point_record_bytes(&points)
            squared_norms[i] = (<const PointHeader*>record).squared_norm
        else:
            squared_norms[i] = rough_squared_norm(image, width)
        share = <int32_t>(width * points.rows.itemsize) // (runoff.starts[i + 1] - runoff.starts[i]) if is_wide else 0
        if is_wide:
            for j in range(runoff.starts[i], runoff.starts[i + 1]):
                # A share of the row each time: the processor drops most of a long burst.
                prefetch_span(next_row + (j - runoff.starts[i]) * share, share)
                runoff.sums[j] = rough_squares(image, centres + runoff.places[j] * width, width)
    if not is_wide:
        for j in range(runoff.starts[runoff.size]):
            runoff.sums[j] = rough_squares(
                runoff.images + runoff.owners[j] * width, centres + runoff.places[j] * width, width
            )


cdef inline int32_t nearest_exactly(const Runoff* runoff, Py_ssize_t owner, float cutoff) noexcept nogil:
    cdef const Points* points = runoff.ballot.assignment.points
    cdef const Codebook* codebook = &runoff.ballot.assignment.codebook
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, codebook.centres.columns)
    cdef Point point = Point(runoff.values, NULL, 0, runoff.exact_scratch)
    cdef int64_t key, centre, best_key = INT64_MAX, best_centre = INT64_MAX
    cdef int32_t i, winner = 0
    read_mapped(&points.metric, &points.rows, runoff.ballot.start + runoff.slots[owner], runoff.values)
    for i in range(runoff.starts[owner], runoff.starts[owner + 1]):
        if runoff.sums[i] <= cutoff:
            centre = centre_in(codebook, runoff.places[i])
            key = pair_key(&metric, &point, centre_values(codebook, centre))
            if precedes(key, centre, best_key, best_centre):
                winner, best_key, best_centre = i, key, centre
    return winner


cdef inline void bound_losers(const Runoff* runoff, Margins margins) noexcept nogil:
    """The margins are any point's, but for the blur."""
    cdef const int32_t* groups = runoff.places if bounds_each_centre(runoff.ballot.assignment) else runoff.groups
    cdef float* lowers = runoff.ballot.lowers
    cdef Py_ssize_t i, place, stride = runoff.ballot.lowers_stride, count = runoff.starts[runoff.size]
    for i from 0 <= i < count by F32_LANES:
        margins.blur = load_f32(runoff.blurs + i)
        store(runoff.sums + i, lower_of(&margins, load_f32(runoff.sums + i)))
    for i in range(count):
        place = groups[i] * stride + runoff.slots[runoff.owners[i]]
        lowers[place] = min(lowers[place], runoff.sums[i])


cdef inline never_inlined decide_batch(Runoff* runoff, const int32_t* later, Py_ssize_t later_count) noexcept nogil:
    cdef const Ballot* ballot = runoff.ballot
    cdef const Assignment* assignment = ballot.assignment
    cdef float[RUNOFF_POINTS] squared_norms
    cdef float[RUNOFF_POINTS] uppers
    cdef float[RUNOFF_POINTS] cutoffs
    cdef float[RUNOFF_POINTS] blurs
    cdef int32_t[RUNOFF_POINTS] close
    cdef int32_t[RUNOFF_POINTS] winners
    cdef Margins margins
    cdef int32_t i, owner, is_close
    for i in range(RUNOFF_POINTS):
        squared_norms[i], uppers[i], close[i], winners[i] = 0, FLT_MAX, 0, 0
    list_nominees(runoff, later)
    measure_roughly(runoff, later, later_count, squared_norms)
    for i in range(runoff.starts[runoff.size]):
        uppers[runoff.owners[i]] = min(uppers[runoff.owners[i]], runoff.sums[i])
    for i from 0 <= i < RUNOFF_POINTS by F32_LANES:
        margins = margins_for(load_f32(squared_norms + i), False, rough_rounding(assignment.points.rows.columns))
        store(uppers + i, upper_of(&margins, load_f32(uppers + i)))
        store(cutoffs + i, cutoff_for(&margins, load_f32(uppers + i)))
        store(blurs + i, margins.blur)
    for i in range(runoff.starts[runoff.size]):
        owner = runoff.owners[i]
        is_close, runoff.blurs[i] = runoff.sums[i] <= cutoffs[owner], blurs[owner]
        close[owner], winners[owner] = close[owner] + is_close, winners[owner] | (i & -is_close)
    for i in range(runoff.size):
        if close[i] > 1:
            winners[i] = nearest_exactly(runoff, i, cutoffs[i])
        assignment.labels[ballot.start + runoff.slots[i]] = <int32_t>centre_in(
            &assignment.codebook, runoff.places[winners[i]]
        )
        ballot.uppers[runoff.slots[i]], runoff.sums[winners[i]] = uppers[i], FLT_MAX
    if assignment.uppers != NULL:
        bound_losers(runoff, margins)


cdef inline Py_ssize_t hold_runoffs(
    const Ballot* ballot, const int32_t* last_nominations, Py_ssize_t count
) noexcept nogil:
    """Label the points, and return the number of their nominees."""
    cdef const Points* points = ballot.assignment.points
    cdef Arena* arena = &ballot.worker.scratch
    cdef Py_ssize_t first, looks = 0, size = 4 * RUNOFF_POINTS * ballot.assignment.codebook.centres.rows
    cdef Runoff runoff
    runoff.ballot, runoff.values = ballot, <double*>take_zeroed(arena, mapping_bytes(&points.metric))
    runoff.exact_scratch = <double*>take(arena, point_scratch_bytes(points.rows.columns))
    runoff.images = <float*>take(arena, RUNOFF_POINTS * padded(points.rows.columns) * sizeof(float))
    runoff.owners, runoff.places = <int32_t*>take(arena, size), <int32_t*>take(arena, size)
    runoff.groups = <int32_t*>take(arena, size)
    runoff.sums, runoff.blurs = <float*>take(arena, size), <float*>take(arena, size)
    for first from 0 <= first < count by RUNOFF_POINTS:
        if arena.exhausted or (ballot.is_slow and ballot.worker.should_stop(ballot.worker)):
            break
        runoff.size = min(count - first, <Py_ssize_t>RUNOFF_POINTS)
        decide_batch(&runoff, last_nominations + first, count - first)
        looks += runoff.starts[runoff.size]
    return looks
