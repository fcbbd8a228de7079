"""One pass of greedy k-means++: what each candidate would gain, or the adoption of one.

A candidate gains only from points that are nearer to it than to any seed. Boxes and the screen rule out
most others, and the exact distance decides the rest. The screen also bounds each gain, so that most
candidates lose unmeasured.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from kernels.cluster_types cimport (
    BOUND_UNIT, EXACT_BLOCKS, MASS_RUN, MOST_BLOCK_COLUMNS, SPAN_PLACES, Points, Seeding, centre_values,
    point_record_bytes, weight_of,
)
from kernels.exact cimport MOST_MEASURED, Point, make_point, measure, point_scratch_bytes
from kernels.mapping cimport exact_rounding
from kernels.margins cimport Lineup, cutoff_for, line_up, lineup_bytes, score_span, sift_span
from kernels.matrix cimport UINT8
from kernels.metric cimport COSINE, two_to
from kernels.points cimport read_block, records_from, square_in_units
from kernels.regions cimport Spot, sums_to_boxes, sums_to_points
from kernels.terms cimport Squares
from kernels.tile cimport PANEL_ROWS
from kernels.tree_layout cimport BLOCK_VECTORS, BRANCH_BITS, BRANCH_VECTORS, node_at
from kernels.types cimport BRANCHES, LEAF_BLOCK, Tree
from kernels.vectors cimport append_slots, first_lane, lane_max, lane_sum, lanes_before, unequal_lanes
from kernels.worker cimport Arena, Worker, divide_up, take
from platform.atomic cimport shared_add
from platform.simd cimport *


cdef inline f64v whole_gains(f64v savings, f64v weights, double per_mass) noexcept nogil:
    """Rounded to integers, of which any sum is exact."""
    cdef f64v shift = splat_f64(two_to(52))
    return (max_f64(savings, splat_f64(0)) * weights * splat_f64(per_mass) + shift) - shift


cdef inline void bring_nearer(const Seeding* seeding, Py_ssize_t slot, Py_ssize_t row, double square) noexcept nogil:
    seeding.nearest[slot], seeding.masses[row] = square, square * weight_of(seeding.points, row)
    if not seeding.is_outdated[<size_t>row // MASS_RUN]:  # a write would take the line from the other threads
        seeding.is_outdated[<size_t>row // MASS_RUN] = True


cdef inline Py_ssize_t row_in(const Points* points, Py_ssize_t slot) noexcept nogil:
    return slot if points.tree == NULL else points.tree.row_numbers[slot]


cdef inline double try_on_block(
    const Seeding* seeding, Py_ssize_t slot, unsigned candidates, f64v* gains
) noexcept nogil:
    """Returns the greatest of its ``nearest``, which are 0 past the last point, after an adoption."""
    cdef const Points* points = seeding.points
    cdef Py_ssize_t lane, count = min(points.rows.rows - slot, <Py_ssize_t>LEAF_BLOCK)
    cdef f64v[MOST_BLOCK_COLUMNS * BLOCK_VECTORS] block
    cdef f64v[BLOCK_VECTORS] weights
    cdef f64v[BLOCK_VECTORS] sums
    cdef f64v* nearest = <f64v*>(seeding.nearest + slot)
    cdef f64v total, greatest = splat_f64(0)
    cdef Spot spot = Spot(NULL, points.rows.columns, NULL)
    cdef unsigned nearer = 0
    cdef int v, candidate
    read_block(points, slot, <double*>block)
    for v in range(spot.width * BLOCK_VECTORS):
        block[v] = block[v] * splat_f64(points.unit)
    for v in range(BLOCK_VECTORS):
        weights[v] = splat_f64(1)
    if points.weights != NULL:
        for lane in range(count):
            (<double*>weights)[lane] = points.weights[row_in(points, slot + lane)]
    while candidates:
        candidate, total = lowest_bit(candidates), splat_f64(0)
        spot.values, candidates = seeding.in_units + candidate * spot.width, candidates & (candidates - 1)
        sums_to_points(<Squares*>NULL, BLOCK_VECTORS, spot, <const double*>block, sums)
        if not seeding.adopts:
            for v in range(BLOCK_VECTORS):
                total = total + whole_gains(nearest[v] - sums[v], weights[v], seeding.per_mass)
            gains[candidate] = gains[candidate] + total
    if not seeding.adopts:
        return 0
    for v in range(BLOCK_VECTORS):
        nearer |= less_lanes(bits_of_f64(sums[v]), bits_of_f64(nearest[v])) << v * F64_LANES
        nearest[v] = min_f64(sums[v], nearest[v])
        greatest = max_f64(nearest[v], greatest)
    if seeding.masses == seeding.nearest:
        seeding.is_outdated[<size_t>slot // MASS_RUN], nearer = True, 0
    while nearer:
        lane, nearer = lowest_bit(nearer), nearer & (nearer - 1)
        bring_nearer(seeding, slot + lane, row_in(points, slot + lane), seeding.nearest[slot + lane])
    return lane_max(greatest)


cdef inline void try_on_node(
    const Seeding* seeding, int level, Py_ssize_t node, Py_ssize_t first_leaf, Py_ssize_t stop_leaf,
    unsigned candidates,
    f64v* gains,
) noexcept nogil:
    """A reach is lowered only by a chunk that has all of its entry, so those of the top levels stay infinite."""
    cdef const Tree* tree = seeding.points.tree
    cdef double* reaches = seeding.reaches + (tree.first_node[level] + node) * BRANCHES
    cdef f64v[BRANCH_VECTORS] least
    cdef f64v unit = splat_f64(seeding.points.unit), shrink = splat_f64(1 - 2 * exact_rounding(tree.width))
    cdef unsigned[BRANCHES] kept
    cdef Py_ssize_t lane, entry, first, stop
    cdef unsigned mask
    cdef int v, candidate
    memset(kept, 0, sizeof(kept))
    while candidates:
        candidate, candidates, mask = lowest_bit(candidates), candidates & (candidates - 1), 0
        sums_to_boxes(
            <Squares*>NULL, False, Spot(centre_values(&seeding.candidates, candidate), tree.width, NULL),
            node_at(tree, level, node), least,
        )
        for v in range(BRANCH_VECTORS):
            least[v] = (least[v] - splat_f64(two_to(-1000))) * shrink * unit * unit  # less what underflow may add
            mask |= at_most_f64(least[v], load_f64(reaches + v * F64_LANES)) << v * F64_LANES
        for lane in range(BRANCHES):
            kept[lane] |= (mask >> lane & 1) << candidate
    for lane in range(BRANCHES):
        entry = node * BRANCHES + lane
        first, stop = entry << BRANCH_BITS * level, min((entry + 1) << BRANCH_BITS * level, tree.entries[0])
        if not kept[lane] or max(first, first_leaf) >= min(stop, stop_leaf):
            continue
        if level == 0:
            if not seeding.adopts:
                try_on_block(seeding, entry * LEAF_BLOCK, kept[lane], gains)
            else:
                reaches[lane] = try_on_block(seeding, entry * LEAF_BLOCK, kept[lane], gains)
            continue
        try_on_node(seeding, level - 1, entry, first_leaf, stop_leaf, kept[lane], gains)
        if seeding.adopts and first_leaf <= first and stop <= stop_leaf:
            reaches[lane] = 0
            for v in range(min(tree.entries[level - 1] - entry * BRANCHES, <Py_ssize_t>BRANCHES)):
                reaches[lane] = max(reaches[lane], seeding.reaches[(tree.first_node[level - 1] + entry) * BRANCHES + v])


cdef inline void try_on_blocks(const Seeding* seeding, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Tree* tree = seeding.points.tree
    cdef Py_ssize_t i, count = seeding.candidates.centres.rows
    cdef unsigned candidates = 1u << seeding.chosen if seeding.adopts else (1u << count) - 1
    cdef f64v[SPAN_PLACES] gains
    for i in range(count):
        gains[i] = splat_f64(0)
    if tree != NULL:
        try_on_node(seeding, tree.levels - 1, 0, start // LEAF_BLOCK, divide_up(stop, LEAF_BLOCK), candidates, gains)
    else:
        for i from start <= i < stop by LEAF_BLOCK:
            try_on_block(seeding, i, candidates, gains)
    if not seeding.adopts:
        for i in range(count):
            shared_add(seeding.gains + i, <int64_t>lane_sum(gains[i]))


cdef inline always_inlined bound_gains(
    const Seeding* seeding, Py_ssize_t first, const Lineup* lineup, const f32v* lows, f32v* bounds
) noexcept nogil:
    """Mark a panel's points with the candidates that may be nearer than any seed, and add what they may gain.

    Scores rise at least as fast as squared distances, so a saving is at most the cutoff less the low score.
    Under cosine, the slack is that of ``reach_within``.
    """
    cdef const Points* points = seeding.points
    cdef Py_ssize_t i, count = seeding.candidates.centres.rows
    cdef double slack = (points.metric.kind == COSINE) * 32 * exact_rounding(points.rows.columns) * points.unit
    cdef f64v factor = splat_f64(points.frame.scale / points.unit * (1 + two_to(-20)))
    cdef f32v[PANEL_VECTORS] cutoffs
    cdef f32v[PANEL_VECTORS] weights
    cdef int v
    for i from 0 <= i < PANEL_ROWS by F64_LANES:
        store_narrowed(
            <float*>cutoffs + i,
            sqrt_f64(load_f64(seeding.nearest + first + i) + splat_f64(slack * points.unit)) * factor,
        )
    for v in range(PANEL_VECTORS):
        cutoffs[v], weights[v] = cutoff_for(&lineup.margins[v], cutoffs[v]), splat_f32(1)
    if points.weights != NULL:
        for i in range(min(points.rows.rows - first, <Py_ssize_t>PANEL_ROWS)):
            (<float*>weights)[i] = <float>max(points.weights[first + i], two_to(-20))
    sift_span(lows, <int>count, cutoffs, <i32v*>(seeding.marks + first), NULL, NULL)
    for i in range(count):
        for v in range(PANEL_VECTORS):
            bounds[i] = fma_f32(max_f32(cutoffs[v] - lows[i * PANEL_VECTORS + v], splat_f32(0)), weights[v], bounds[i])


cdef inline void mark_records(const Seeding* seeding, Py_ssize_t start, Py_ssize_t stop, Arena* arena) noexcept nogil:
    cdef const Points* points = seeding.points
    cdef const char* all = records_from(points, start, stop, NULL, stop - start, arena)
    cdef Py_ssize_t i, first, size = point_record_bytes(points), count = seeding.candidates.centres.rows
    cdef double bound, in_units = points.unit / points.frame.scale
    cdef const void* records[2 * PANEL_ROWS]
    cdef f32v[SPAN_PLACES * PANEL_VECTORS] lows
    cdef f32v[SPAN_PLACES] bounds
    cdef f32v[PANEL_VECTORS] unused
    cdef Lineup lineup
    lineup.panel = <f32v*>take(arena, lineup_bytes(points))
    memset(bounds, 0, sizeof(bounds))
    if not arena.exhausted:
        for first from start <= first < stop by PANEL_ROWS:
            for i in range(2 * PANEL_ROWS):
                records[i] = all + (min(first + i, stop - 1) - start) * size
            line_up(points, records, &lineup)
            score_span(points, &seeding.candidates, &lineup, 0, <int>count, lows, unused)
            bound_gains(seeding, first, &lineup, lows, bounds)
    for i in range(count):  # with room for the rounding of this sum, and of each exact term to a whole number
        bound = lane_sum(bounds[i]) * (1.001 + (stop - start) * two_to(-23)) * in_units * in_units * seeding.per_mass
        shared_add(
            seeding.gain_bounds + i,
            <int64_t>(((bound if bound < two_to(52) else two_to(52)) + (stop - start)) / BOUND_UNIT) + 1,
        )


cdef inline void measure_marked(const Seeding* seeding, Py_ssize_t start, Py_ssize_t stop, Arena* arena) noexcept nogil:
    """Find the chosen candidate's gain, and unmark the rows that it is no nearer to; or adopt it."""
    cdef const Points* points = seeding.points
    cdef Py_ssize_t i, first, row, size, count = 0, columns = points.rows.columns
    cdef int32_t* rows = <int32_t*>take(arena, (stop - start) * sizeof(int32_t))
    cdef double* scratch = <double*>take(arena, point_scratch_bytes(columns))
    cdef uint8_t* as_bytes = <uint8_t*>take(arena, columns) if points.rows.dtype == UINT8 else NULL
    cdef int64_t[MOST_MEASURED] keys
    cdef double square, gain = 0
    cdef unsigned marked
    if arena.exhausted:
        return
    cdef Point point = make_point(&points.metric, centre_values(&seeding.candidates, seeding.chosen), as_bytes, scratch)
    for first from start <= first < stop by F32_LANES:
        marked = unequal_lanes(load_i32(seeding.marks + first) & splat_i32(1 << seeding.chosen), splat_i32(0))
        count = append_slots(rows, count, first, marked & lanes_before(stop - first))
    if seeding.adopts and seeding.chosen == seeding.favourite:
        for i in range(count):
            bring_nearer(seeding, rows[i], rows[i], seeding.favourite_squares[rows[i]])
        return
    for first from 0 <= first < count by MOST_MEASURED:
        size = min(count - first, <Py_ssize_t>MOST_MEASURED)
        measure(&points.metric, &point, &points.rows, rows + first, size, keys)
        for i in range(size):
            row, square = rows[first + i], square_in_units(points, keys[i]) * (1 + (points.metric.kind == COSINE))
            if seeding.adopts:
                bring_nearer(seeding, row, row, min(square, seeding.nearest[row]))
            else:
                if seeding.chosen == seeding.favourite:
                    seeding.favourite_squares[row] = square
                seeding.marks[row] ^= (square >= seeding.nearest[row]) << seeding.chosen
                gain += first_lane(
                    whole_gains(
                        splat_f64(seeding.nearest[row] - square), splat_f64(weight_of(points, row)), seeding.per_mass
                    )
                )
    shared_add(seeding.gains + seeding.chosen, <int64_t>gain)


cdef inline void try_seeds(const Seeding* seeding, Py_ssize_t start, Py_ssize_t stop, Worker* worker) noexcept nogil:
    if seeding.points.form == EXACT_BLOCKS:
        try_on_blocks(seeding, start, stop)
    elif seeding.chosen < 0:
        mark_records(seeding, start, stop, &worker.scratch)
    else:
        measure_marked(seeding, start, stop, &worker.scratch)
