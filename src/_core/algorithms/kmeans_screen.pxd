"""Finding each point's nearest centre by way of bounds and the screen.

Each point keeps an upper bound on the distance to its centre, and for each group of centres a lower bound
on the distance to the others in it (simplified Yinyang; with one group, Hamerly; with one centre in each,
Elkan). By the triangle inequality, moving a centre changes those distances by at most its drift. A group
whose bound is above the upper one cannot hold the nearest centre. The others are screened, and whatever
that leaves in doubt is settled in kmeans_runoff.pxd.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy

from algorithms.kmeans_ballot cimport Ballot, Sifted, elect, nominate, open_ballot
from algorithms.kmeans_runoff cimport hold_runoffs
from kernels.cluster_types cimport (
    CODE_RECORDS, SPAN_PLACES, Assignment, Points, bounds_each_centre, centre_in, centre_values, group_stop,
    point_record_bytes,
)
from kernels.margins cimport (
    Lineup, Margins, cutoff_for, fill_place, infinite_if_far, line_up, lower_of, score_span, sift_span, upper_of,
)
from kernels.metric cimport two_to
from kernels.points cimport records_from
from kernels.sums cimport sum_of_squares
from kernels.tile cimport PANEL_ROWS
from kernels.vectors cimport append_slots, lanes_before, store, unequal_lanes
from kernels.worker cimport Worker, divide_up, take, take_zeroed
from platform.atomic cimport shared_add
from platform.simd cimport *


cdef enum:
    LINEUP_COST = 12  # of gathering and transposing a point, in centres scored (the Lloyd benchmarks)


cdef inline void move_centres(
    Assignment* assignment, const double* centres, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    """Give some places their centres' new values. Drifts are rounded up, by far more than they can err."""
    cdef const Points* points = assignment.points
    cdef Py_ssize_t j, place, centre, columns = points.rows.columns
    cdef double* gaps = <double*>take(&worker.scratch, columns * sizeof(double))
    cdef double* values
    if gaps == NULL:
        return
    for place in range(start, stop):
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
    """List the points that may have to move, and return the number of groups that they may move to.

    Each bound moves by a drift, and then outwards by 2^-22 of itself, which is more than those two steps round by.
    """
    cdef const Assignment* assignment = ballot.assignment
    cdef const int32_t* labels = assignment.labels + ballot.start
    cdef const float* drifts = assignment.drifts
    cdef f32v upper, lower, up = splat_f32(1 + <float>two_to(-22)), down = splat_f32(1 - <float>two_to(-22))
    cdef Py_ssize_t i, group, pairs = 0, count = 0, size = ballot.size
    cdef float* uppers = ballot.uppers
    cdef float* lowers
    cdef unsigned is_open, is_any_open
    cdef bint is_few = assignment.codebook.centres.rows <= 2 * F32_LANES
    if not is_few:
        for i in range(size):
            uppers[i] += drifts[labels[i]]
    for i from 0 <= i < size by F32_LANES:
        upper = load_f32(uppers + i)
        if is_few:
            upper = upper + shuffle_f32(
                load_f32(drifts), load_f32(drifts + F32_LANES), load_i32(labels + i) & splat_i32(2 * F32_LANES - 1)
            )
        upper, is_any_open = upper * up, 0
        store(uppers + i, upper)
        for group in range(assignment.bound_count):
            lowers = ballot.lowers + group * ballot.lowers_stride + i
            lower = (load_f32(lowers) - splat_f32(assignment.group_drifts[group])) * down
            store(lowers, lower)
            is_open = at_most_f32(lower, upper) & lanes_before(size - i)
            pairs, is_any_open = pairs + count_bits(is_open), is_any_open | is_open
        count = append_slots(ballot.voters, count, i, is_any_open)
    ballot.voter_count = count
    return pairs


cdef inline void scatter(int32_t* to, const int32_t* slots, Py_ssize_t count, const int32_t* words) noexcept nogil:
    cdef Py_ssize_t i
    if count == PANEL_ROWS and slots[count - 1] - slots[0] == count - 1:
        memcpy(to + slots[0], words, PANEL_ROWS * sizeof(int32_t))
    else:
        for i in range(count):
            to[slots[i]] = words[i]


cdef inline never_inlined sift_groups(
    Ballot* ballot, const Lineup* lineup, Py_ssize_t first_group, Py_ssize_t stop_group, f32v* uppers, f32v* cutoffs
) noexcept nogil:
    """Score their spans in turn, each under the least upper bounds so far."""
    cdef const Assignment* assignment = ballot.assignment
    cdef const Points* points = assignment.points
    cdef Py_ssize_t group, place, stop
    cdef f32v* lows = ballot.lows
    cdef Sifted* sifted = ballot.sifted
    cdef int v, span
    for group in range(first_group, stop_group):
        stop = group_stop(assignment, group)
        for place from group * assignment.group_size <= place < stop by SPAN_PLACES:
            span = <int>min(stop - place, <Py_ssize_t>SPAN_PLACES)
            score_span(points, &assignment.codebook, lineup, place, span, lows, sifted.least)
            for v in range(PANEL_VECTORS):
                uppers[v] = min_f32(upper_of(&lineup.margins[v], sifted.least[v]), infinite_if_far(uppers[v]))
                cutoffs[v] = cutoff_for(&lineup.margins[v], uppers[v])
            # Constant arguments drop what is not needed. Without codes, the least high score is the least low one.
            if points.form == CODE_RECORDS and assignment.uppers != NULL:
                sift_span(lows, span, cutoffs, sifted.passed, sifted.least, sifted.least_failed)
            elif points.form == CODE_RECORDS:
                sift_span(lows, span, cutoffs, sifted.passed, sifted.least, NULL)
            elif assignment.uppers != NULL:
                sift_span(lows, span, cutoffs, sifted.passed, NULL, sifted.least_failed)
            else:
                sift_span(lows, span, cutoffs, sifted.passed, NULL, NULL)
            sifted += 1


cdef inline always_inlined find_lone_nominees(
    const Ballot* ballot, int v, f32v cutoff, i32v* places, i32v* is_contested
) noexcept nogil:
    """After all groups were sifted, for one vector of points: a nominee's place, and whether there are others."""
    cdef const Assignment* assignment = ballot.assignment
    cdef const Sifted* sifted = ballot.sifted
    cdef i32v passed, found = splat_i32(0), seen = splat_i32(0), others = splat_i32(0)
    cdef Py_ssize_t group, place
    for group in range(assignment.groups):
        for place from group * assignment.group_size <= place < group_stop(assignment, group) by SPAN_PLACES:
            passed = pick_by_at_most(sifted.least[v], cutoff, sifted.passed[v], splat_i32(0))
            others = pick_by_at_most(sifted.least[v], cutoff, others | seen | (passed & (passed - 1)), others)
            # A lone bit's number is its exponent as a float.
            found = pick_by_at_most(
                sifted.least[v], cutoff, (bits_of_f32(f32_of_i32(passed)) >> 23) + <int32_t>(place - 127), found
            )
            seen, sifted = seen | passed, sifted + 1
    places[0], is_contested[0] = found, others


cdef inline always_inlined close_group(
    Ballot* ballot, const Sifted* sifted, Py_ssize_t group, int v, const Margins* margins, f32v cutoff, i32v slots,
    unsigned open_lanes, f32v* lower,
) noexcept nogil:
    """For one vector of points: nominate the centres within the final cutoff, and bound the others."""
    cdef const Assignment* assignment = ballot.assignment
    cdef f32v rest = splat_f32(FLT_MAX)
    cdef Py_ssize_t place
    cdef unsigned is_named
    cdef i32v unnamed
    for place from group * assignment.group_size <= place < group_stop(assignment, group) by SPAN_PLACES:
        is_named = at_most_f32(sifted.least[v], cutoff) & open_lanes
        if open_lanes:
            nominate(
                &ballot.nominations, slots, group, place, sifted.passed[v], lower_of(margins, sifted.least[v]), is_named
            )
        unnamed = pick_by_at_most(
            sifted.least[v], cutoff, bits_of_f32(sifted.least_failed[v]), bits_of_f32(sifted.least[v])
        )
        rest, sifted = min_f32(f32_of_bits(unnamed), rest), sifted + 1
    lower[0] = lower_of(margins, min_f32(rest, splat_f32(<float>two_to(120))))


cdef inline never_inlined bound_each_centre(
    const Ballot* ballot, const Lineup* lineup, const f32v* cutoffs, const int32_t* slots, Py_ssize_t count
) noexcept nogil:
    """After the only span. A centre within the cutoff either wins and needs no bound, or gets one from the runoff."""
    cdef f32v[PANEL_VECTORS] lowers
    cdef f32v low, far = splat_f32(<float>two_to(120))
    cdef Py_ssize_t place
    cdef int v
    for place in range(ballot.assignment.bound_count):
        for v in range(PANEL_VECTORS):
            low = ballot.lows[place * PANEL_VECTORS + v]
            lowers[v] = lower_of(&lineup.margins[v], min_if_above(low, cutoffs[v], far))
        scatter(<int32_t*>ballot.lowers + place * ballot.lowers_stride, slots, count, <int32_t*>lowers)


cdef inline never_inlined screen_groups(
    Ballot* ballot, int32_t* slots, Py_ssize_t count, Py_ssize_t first_group, Py_ssize_t stop_group
) noexcept nogil:
    """Lower some points' upper bounds. If the groups are all there are, label the points that have one nominee."""
    cdef Assignment assignment = ballot.assignment[0]
    cdef Py_ssize_t first, lane, group, size, record_size = point_record_bytes(assignment.points)
    cdef bint is_final = stop_group - first_group == assignment.groups
    cdef int32_t* labels = assignment.labels + ballot.start
    cdef float* bounds = ballot.uppers
    cdef const char* stored = ballot.records
    cdef const void* records[2 * PANEL_ROWS]
    cdef f32v[PANEL_VECTORS] uppers
    cdef f32v[PANEL_VECTORS] cutoffs
    cdef f32v[PANEL_VECTORS] lowers
    cdef i32v[PANEL_VECTORS] places
    cdef unsigned[PANEL_VECTORS] open_lanes
    cdef i32v is_contested
    cdef Lineup lineup
    cdef int v
    lineup.panel = ballot.panel
    if count:
        for lane in range(2 * PANEL_ROWS):
            slots[count + lane] = slots[count - 1]
    for first from 0 <= first < count by PANEL_ROWS:
        if ballot.is_slow and ballot.worker.should_stop(ballot.worker):
            return
        size = min(count - first, <Py_ssize_t>PANEL_ROWS)
        for lane in range(2 * PANEL_ROWS):
            records[lane] = stored + slots[first + lane] * record_size
        for lane in range(PANEL_ROWS):
            (<float*>uppers)[lane] = bounds[slots[first + lane]]
        line_up(assignment.points, records, &lineup)
        sift_groups(ballot, &lineup, first_group, stop_group, uppers, cutoffs)
        for v in range(PANEL_VECTORS):
            open_lanes[v] = lanes_before(max(size - v * F32_LANES, 0))
            if is_final:
                find_lone_nominees(ballot, v, cutoffs[v], places + v, &is_contested)
                open_lanes[v] &= unequal_lanes(is_contested, splat_i32(0))
        if is_final and assignment.codebook.numbers != NULL:
            for lane in range(PANEL_ROWS):
                (<int32_t*>places)[lane] = assignment.codebook.numbers[(<int32_t*>places)[lane]]
        scatter(labels, slots + first, size if is_final else 0, <int32_t*>places)
        scatter(<int32_t*>bounds, slots + first, size, <int32_t*>uppers)
        for group in range(first_group, stop_group):
            for v in range(PANEL_VECTORS):
                close_group(
                    ballot, ballot.sifted + (group - first_group) * divide_up(assignment.group_size, SPAN_PLACES),
                    group, v,
                    &lineup.margins[v], cutoffs[v], load_i32(slots + first + v * F32_LANES), open_lanes[v], lowers + v,
                )
            if bounds_each_centre(&assignment):
                bound_each_centre(ballot, &lineup, cutoffs, slots + first, size)
            elif assignment.uppers != NULL:
                scatter(<int32_t*>ballot.lowers + group * ballot.lowers_stride, slots + first, size, <int32_t*>lowers)


cdef inline void screen_open_groups(Ballot* ballot) noexcept nogil:
    """Each point's own group comes first, since a tighter upper bound closes many of the others."""
    cdef const Assignment* assignment = ballot.assignment
    cdef int32_t* slots = <int32_t*>take(&ballot.worker.scratch, (ballot.size + 2 * PANEL_ROWS) * sizeof(int32_t))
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
    if 0.8 * cost < cost_of_all and assignment.groups > 1:  # tighter upper bounds will close some
        screen_open_groups(&ballot)
    else:
        screen_groups(&ballot, ballot.voters, ballot.voter_count, 0, assignment.groups)
    if not worker.should_stop(worker):
        shared_add(&assignment.second_looks, hold_runoffs(&ballot, ballot.voters, elect(&ballot)))
