"""Finding each point's nearest centre by way of bounds and the screen.

Each point keeps an upper bound on the distance to its centre, and for each group of centres a lower bound
on the distance to the others in it (simplified Yinyang; with one group, Hamerly). By the triangle
inequality, moving a centre changes those distances by at most its drift. A group whose bound is
above the upper one cannot hold the nearest centre. The others are screened, and whatever that leaves in
doubt is settled in kmeans_ballot.pxd.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy

from algorithms.kmeans_ballot cimport Ballot, elect, nominate, open_ballot
from kernels.cluster_types cimport (
    CODE_RECORDS, SPAN_PLACES, Assignment, Points, centre_in, centre_values, point_record_bytes,
)
from kernels.margins cimport (
    Lineup, cutoff_for, fill_place, infinite_if_far, line_up, lower_of, score_span, sift_span, upper_of,
)
from kernels.metric cimport two_to
from kernels.points cimport records_from
from kernels.reading cimport prefetch_span
from kernels.shortlist cimport lanes_before
from kernels.sums cimport sum_of_squares
from kernels.tile cimport PANEL_ROWS
from kernels.vectors cimport append_slots, store
from kernels.worker cimport Worker, take, take_zeroed
from platform.atomic cimport shared_add
from platform.simd cimport *


cdef enum:
    LINEUP_COST = 12  # of gathering and transposing a point, in centres scored (the Lloyd benchmarks)


cdef inline void move_centres(
    Assignment* assignment, const double* centres, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    """Give some places their centres' new values."""
    cdef const Points* points = assignment.points
    cdef Py_ssize_t j, place, centre, columns = points.rows.columns
    cdef double* gaps = <double*>take(&worker.scratch, columns * sizeof(double))
    cdef double* values
    for place in range(start, start if gaps == NULL else stop):
        if place < assignment.codebook.centres.rows:
            centre = centre_in(&assignment.codebook, place)
            values = centre_values(&assignment.codebook, centre)
            if not assignment.starts_afresh:
                for j in range(columns):
                    gaps[j] = (centres[centre * columns + j] - values[j]) * points.frame.scale
                assignment.drifts[centre] = <float>(sqrt(sum_of_squares(gaps, columns)) * 1.001 + two_to(-100))
                if memcmp(values, centres + centre * columns, columns * sizeof(double)) == 0:
                    continue
            memcpy(values, centres + centre * columns, columns * sizeof(double))
        fill_place(points, &assignment.codebook, place, worker)


cdef inline Py_ssize_t loosen_bounds(Ballot* ballot) noexcept nogil:
    """List the points that may have to move, and return the number of groups that they may move to."""
    cdef const Assignment* assignment = ballot.assignment
    cdef const int32_t* labels = assignment.labels + ballot.start
    cdef const float* drifts = assignment.drifts
    cdef f32v upper, lower, up = splat_f32(1 + <float>two_to(-22)), down = splat_f32(1 - <float>two_to(-22))
    cdef Py_ssize_t i, group, pairs = 0, count = 0, size = ballot.size
    cdef float* uppers = ballot.uppers
    cdef float* lowers
    cdef unsigned is_open, is_any_open
    cdef bint is_few = assignment.codebook.centres.rows <= 2 * F32_LANES
    for i in range(0 if is_few else size):
        uppers[i] += drifts[labels[i]]
    for i from 0 <= i < size by F32_LANES:
        upper = load_f32(uppers + i)
        if is_few:
            upper = upper + shuffle_f32(
                load_f32(drifts), load_f32(drifts + F32_LANES), load_i32(labels + i) & splat_i32(2 * F32_LANES - 1)
            )
        upper, is_any_open = upper * up, 0
        store(uppers + i, upper)
        for group in range(assignment.groups):
            lowers = ballot.lowers + group * ballot.lowers_stride + i
            lower = (load_f32(lowers) - splat_f32(assignment.group_drifts[group])) * down
            store(lowers, lower)
            is_open = at_most_f32(lower, upper) & lanes_before(size - i)
            pairs, is_any_open = pairs + count_bits(is_open), is_any_open | is_open
        count = append_slots(ballot.voters, count, i, is_any_open)
    ballot.voter_count = count
    return pairs


cdef inline never_inlined screen_groups(
    Ballot* ballot, const int32_t* slots, Py_ssize_t count, Py_ssize_t first_group, Py_ssize_t stop_group
) noexcept nogil:
    """Lower each point's upper bound, nominate the centres within it, and bound the rest of each group."""
    cdef const Assignment* assignment = ballot.assignment
    cdef const Points* points = assignment.points
    cdef Py_ssize_t first, lane, group, place, stop, size, record_size = point_record_bytes(points)
    cdef const void* records[PANEL_ROWS]
    cdef f32v[SPAN_PLACES * PANEL_VECTORS] lows
    cdef f32v[PANEL_VECTORS] uppers
    cdef f32v[PANEL_VECTORS] cutoffs
    cdef f32v[PANEL_VECTORS] least
    cdef f32v[PANEL_VECTORS] rest
    cdef i32v[PANEL_VECTORS] passed
    cdef bint is_stored = ballot.start + ballot.size <= points.stored_rows
    cdef Lineup lineup
    cdef int32_t slot
    cdef int v, span
    lineup.panel = ballot.panel
    for first from 0 <= first < count by PANEL_ROWS:
        size = min(count - first, <Py_ssize_t>PANEL_ROWS)
        for lane in range(PANEL_ROWS):
            slot = slots[first + min(lane, size - 1)]
            records[lane], (<float*>uppers)[lane] = ballot.records + slot * record_size, ballot.uppers[slot]
        line_up(points, records, &lineup)
        for lane in range(first + PANEL_ROWS, min(first + 2 * PANEL_ROWS, count) if is_stored else 0):
            prefetch_span(ballot.records + slots[lane] * record_size, record_size)
        for group in range(first_group, stop_group):
            if ballot.worker.should_stop(ballot.worker) if ballot.is_slow else False:
                return
            for v in range(PANEL_VECTORS):
                rest[v] = splat_f32(<float>two_to(120))
            stop = min((group + 1) * assignment.group_size, assignment.codebook.centres.rows)
            for place from group * assignment.group_size <= place < stop by SPAN_PLACES:
                span = <int>min(stop - place, <Py_ssize_t>SPAN_PLACES)
                score_span(points, &assignment.codebook, &lineup, place, span, lows, least)
                for v in range(PANEL_VECTORS):
                    uppers[v] = min_f32(upper_of(&lineup.margins[v], least[v]), infinite_if_far(uppers[v]))
                    cutoffs[v] = cutoff_for(&lineup.margins[v], uppers[v])
                if points.form == CODE_RECORDS:
                    sift_span(lows, span, cutoffs, passed, least, rest)
                elif assignment.uppers != NULL:  # without doubts, the least high score is the least low one
                    sift_span(lows, span, cutoffs, passed, NULL, rest)
                else:
                    sift_span(lows, span, cutoffs, passed, NULL, NULL)
                for v in range(PANEL_VECTORS):
                    nominate(
                        &ballot.nominations, load_i32(slots + first + v * F32_LANES), group, place, passed[v],
                        lower_of(&lineup.margins[v], least[v]), size - v * F32_LANES,
                    )
            for v in range(PANEL_VECTORS):
                least[v] = lower_of(&lineup.margins[v], rest[v])
            for lane in range(size if assignment.uppers != NULL else 0):
                ballot.lowers[group * ballot.lowers_stride + slots[first + lane]] = (<float*>least)[lane]
        for lane in range(size):
            ballot.uppers[slots[first + lane]] = (<float*>uppers)[lane]


cdef inline void screen_open_groups(Ballot* ballot) noexcept nogil:
    """Each point's own group comes first, since a tighter upper bound closes many of the others."""
    cdef const Assignment* assignment = ballot.assignment
    cdef int32_t* slots = <int32_t*>take(&ballot.worker.scratch, (ballot.size + PANEL_ROWS) * sizeof(int32_t))
    cdef float* own_groups = <float*>take_zeroed(&ballot.worker.scratch, ballot.size * sizeof(float))
    cdef Py_ssize_t i, group, count
    cdef unsigned mask, is_own
    cdef f32v number
    cdef int is_second_pass
    if ballot.worker.scratch.exhausted:
        return
    for i in range(ballot.voter_count):  # counted from 1
        own_groups[ballot.voters[i]] = 1 + assignment.group_numbers[assignment.labels[ballot.start + ballot.voters[i]]]
    for is_second_pass in range(2):
        for group in range(assignment.groups):
            count, number = 0, splat_f32(1 + group)
            for i from 0 <= i < ballot.size by F32_LANES:
                mask = is_own = at_most_f32(load_f32(own_groups + i), number) & at_most_f32(
                    number, load_f32(own_groups + i)
                )
                if is_second_pass:
                    mask = ~is_own & at_most_f32(
                        load_f32(ballot.lowers + group * ballot.lowers_stride + i), load_f32(ballot.uppers + i)
                    )
                count = append_slots(slots, count, i, mask & lanes_before(ballot.size - i))
            screen_groups(ballot, slots, count, group, group + 1)


cdef inline void assign_records(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    cdef Ballot ballot = open_ballot(assignment, start, stop, worker)
    cdef Py_ssize_t i, cost = 0, cost_of_all = 0
    if worker.scratch.exhausted:
        return
    if assignment.starts_afresh:
        for i in range(ballot.size):
            ballot.voters[i], ballot.uppers[i] = <int32_t>i, INFINITY
    else:
        cost = loosen_bounds(&ballot) * (assignment.group_size + LINEUP_COST)
        cost_of_all = ballot.voter_count * (assignment.codebook.centres.rows + LINEUP_COST)
    ballot.records = records_from(assignment.points, start, stop, ballot.voters, ballot.voter_count, &worker.scratch)
    if worker.scratch.exhausted:
        return
    if cost < cost_of_all and assignment.groups > 1:
        screen_open_groups(&ballot)
    else:
        screen_groups(&ballot, ballot.voters, ballot.voter_count, 0, assignment.groups)
    if not worker.should_stop(worker):
        shared_add(&assignment.second_looks, elect(&ballot))
