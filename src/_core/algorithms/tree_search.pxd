"""One traversal for both trees and every goal.

A query starts at the bottom, in the node where it belongs, and works upwards: at each level one pass
of vectors bounds the eight entries, and those that could still hold a wanted row are visited, nearest
first. The search for that first node starts from the previous query's, so near queries should come
together.

With few columns and a plain metric a block's sums are exact, and go straight to the collector.
Otherwise they only filter, and the rows that pass are measured.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX, UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from kernels.collector cimport COUNT, NEAREST, Collector, conclude, is_left_out, keep, narrow, offer
from kernels.exact cimport PREFETCH_DISTANCE, Point, make_point, measure, point_scratch_bytes
from kernels.frame cimport between_images, write_image
from kernels.mapping cimport blur_of, exact_rounding, mapped, reach_within
from kernels.matrix cimport UINT8, Matrix, address
from kernels.metric cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, MINKOWSKI, Metric, MetricKind, two_to, value_of
from kernels.reading cimport prefetch_row, read_row
from kernels.regions cimport Spot, TreeTerm, lanes_at_most, least_lane, sums_to_balls, sums_to_block, sums_to_boxes
from kernels.shortlist cimport count_for_rank
from kernels.sums cimport PARTIAL_SUMS, has_tiny_values
from kernels.terms cimport Gaps, LargestGap, Mismatches, Squares
from kernels.tree_layout cimport (
    BLOCK_VECTORS, BRANCH_BITS, BRANCH_VECTORS, entry_at, least_copies_at, node_at, periods_of, rows_under, tree_kind,
)
from kernels.types cimport BRANCHES, LEAF_BLOCK, Batch, Searcher, Tree, Visibility, hides_rows, is_visible
from kernels.vectors cimport coarse_values, lane_min
from kernels.worker cimport Arena, Worker, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    LEAVES_PER_POLL = 1024
    COARSE_VECTORS = LEAF_BLOCK // F32_LANES

cdef struct Walk:
    const Tree* tree
    Worker* worker
    Visibility visibility
    Collector* collector
    Point point
    Spot spot
    bint is_exact
    bint counts_boxes  # a box wholly within the radius is counted without a visit
    double bound  # no wanted row has a greater sum
    double blur
    double image_norm
    Py_ssize_t home  # the lowest node at which the last query started
    double* values
    double* mapped_values
    float* image
    uint8_t* bytes


cdef inline double filter_bound(const Walk* walk) noexcept nogil:
    cdef const Tree* tree = walk.tree
    cdef const Metric* metric = &tree.searcher.metric
    cdef double reach
    if tree.frame.centre == NULL:
        reach = reach_within(metric, walk.collector.limit, 0)
    else:
        reach = reach_within(metric, walk.collector.limit, walk.blur) * tree.frame.scale
        reach = between_images(reach, walk.image_norm)
    if tree_kind(tree) == EUCLIDEAN:
        reach = (reach * metric.stretch) * (reach * metric.stretch) + two_to(-1000)
    return reach * (1 + 2 * exact_rounding(tree.width))


cdef inline void follow_limit(Walk* walk) noexcept nogil:
    if not walk.is_exact:
        walk.bound = filter_bound(walk)
    elif walk.collector.limit == INT64_MAX:
        walk.bound = INFINITY
    else:
        walk.bound = value_of(max(walk.collector.limit, 0))  # a key below 0 admits only equal rows


cdef inline void take_lanes(Walk* walk, const int32_t* row_numbers, const double* sums, unsigned mask) noexcept nogil:
    """Give the collector the rows of a block that are in the mask."""
    cdef const Searcher* searcher = &walk.tree.searcher
    cdef Collector* collector = walk.collector
    cdef int64_t[LEAF_BLOCK] keys
    cdef int64_t[LEAF_BLOCK] rows
    cdef int32_t[LEAF_BLOCK] to_measure
    cdef int64_t key, zero_key = searcher.metric.low_shift
    cdef bint may_hide = hides_rows(&walk.visibility)
    cdef Py_ssize_t count = 0
    cdef int lane
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        key = (<const int64_t*>sums)[lane]
        keys[count] = key if key else zero_key
        rows[count] = to_measure[count] = row_numbers[lane]
        count += not is_left_out(collector, rows[count]) and (not may_hide or is_visible(&walk.visibility, rows[count]))
    if count == 0:
        return
    if walk.is_exact:
        keep(collector, keys, rows, count, walk.worker)
    else:
        measure(&searcher.metric, &walk.point, &searcher.rows, to_measure, count, keys)
        offer(collector, keys, 0, to_measure, count, walk.worker)
    if collector.goal == NEAREST:
        if collector.limit_row == INT64_MAX:
            narrow(collector, collector.k, walk.worker)
        follow_limit(walk)


cdef inline unsigned best_lanes(const f64v* sums, Py_ssize_t wanted) noexcept nogil:
    """About so many of a block's least sums: taking them first spares the collector most of the rest."""
    cdef f32v[COARSE_VECTORS] scores
    cdef f64v least = sums[0]
    cdef unsigned mask = 0
    cdef float bound
    cdef int v
    if wanted == 1:
        for v in range(1, BLOCK_VECTORS):
            least = min_f64(sums[v], least)
        return lanes_at_most(BLOCK_VECTORS, sums, lane_min(least))
    for v in range(COARSE_VECTORS):
        scores[v] = coarse_values(sums, v)
    bound = count_for_rank(scores, COARSE_VECTORS, wanted)
    for v in range(COARSE_VECTORS):
        mask |= at_most_f32(scores[v], splat_f32(bound)) << v * F32_LANES
    return mask


cdef inline void scan_leaf(const TreeTerm* term, Walk* walk, Py_ssize_t leaf) noexcept nogil:
    cdef const Tree* tree = walk.tree
    cdef Collector* collector = walk.collector
    cdef Py_ssize_t slot, stop = min((leaf + 1) * tree.leaf_size, tree.searcher.rows.rows)
    cdef f64v[BLOCK_VECTORS] sums
    cdef unsigned mask, best
    collector.effort += 1
    if collector.effort % LEAVES_PER_POLL == 0 and walk.worker.should_stop(walk.worker):
        walk.bound = -1  # nothing more passes
        return
    for slot from leaf * tree.leaf_size <= slot < stop by LEAF_BLOCK:
        mask = UINT32_MAX if stop - slot >= LEAF_BLOCK else (1u << (stop - slot)) - 1
        if tree.blocks.data == NULL:
            memset(sums, 0, sizeof(sums))
        else:
            sums_to_block(
                term, walk.spot, tree.blocks.dtype, address(&tree.blocks, slot // LEAF_BLOCK * tree.width, 0), sums
            )
            if collector.found.count == 0 and 0 < collector.k <= LEAF_BLOCK // 2:
                best = best_lanes(sums, collector.k + (collector.own_row >= 0)) & mask
                take_lanes(
                    walk, tree.row_numbers + slot, <const double*>sums,
                    best & lanes_at_most(BLOCK_VECTORS, sums, walk.bound),
                )
                mask &= ~best
            mask &= lanes_at_most(BLOCK_VECTORS, sums, walk.bound)
        if mask == 0:
            continue
        if walk.counts_boxes:
            collector.accepted += count_wide_bits(mask)
        else:
            take_lanes(walk, tree.row_numbers + slot, <const double*>sums, mask)


cdef inline always_inlined bound_entries(
    const TreeTerm* term, const Walk* walk, int level, Py_ssize_t node, f64v* nearness, f64v* least
) noexcept nogil:
    """The least sum that each entry's points can have, and what to order the entries by."""
    cdef int v
    if walk.tree.has_balls:
        sums_to_balls(term, walk.spot, node_at(walk.tree, level, node), nearness, least)
    else:
        sums_to_boxes(term, False, walk.spot, node_at(walk.tree, level, node), least)
        for v in range(BRANCH_VECTORS):
            nearness[v] = least[v]


cdef inline unsigned entries_of(const Tree* tree, int level, Py_ssize_t node) noexcept nogil:
    return (1u << min(tree.entries[level] - node * BRANCHES, <Py_ssize_t>BRANCHES)) - 1


cdef inline unsigned settle_entries(
    const TreeTerm* term, Walk* walk, int level, Py_ssize_t node, unsigned mask
) noexcept nogil:
    """Take out of the mask the entries that hold only late copies, or that can be counted whole."""
    cdef f64v[BRANCH_VECTORS] greatest
    cdef const uint16_t* least_copies
    cdef unsigned settled = 0
    cdef int lane
    if walk.counts_boxes and not walk.tree.has_balls:
        sums_to_boxes(term, True, walk.spot, node_at(walk.tree, level, node), greatest)
        settled = lanes_at_most(BRANCH_VECTORS, greatest, walk.bound) & mask
        for lane in range(BRANCHES if settled else 0):
            walk.collector.accepted += (settled >> lane & 1) * rows_under(walk.tree, level, node * BRANCHES + lane)
    elif walk.visibility.earlier_copies != NULL:
        least_copies = least_copies_at(walk.tree, level, node * BRANCHES)
        for lane in range(BRANCHES):
            settled |= (least_copies[lane] >= walk.visibility.copies_wanted) << lane
    return mask & ~settled


cdef inline void visit(const TreeTerm* term, Walk* walk, int level, Py_ssize_t node, unsigned done) noexcept nogil:
    """Visit a node's entries and, unless ``done`` is 0, then the rest of the tree, from there up."""
    cdef f64v[BRANCH_VECTORS] nearness
    cdef f64v[BRANCH_VECTORS] least
    cdef unsigned mask
    cdef int lane
    while True:
        bound_entries(term, walk, level, node, nearness, least)
        mask = lanes_at_most(BRANCH_VECTORS, least, walk.bound) & entries_of(walk.tree, level, node) & ~done
        if mask and (walk.counts_boxes or walk.visibility.earlier_copies != NULL):
            mask = settle_entries(term, walk, level, node, mask)
        while mask:
            lane = lowest_bit(mask)
            if mask & (mask - 1) and walk.collector.goal == NEAREST:
                lane = least_lane(nearness, mask)
            if level == 0:
                scan_leaf(term, walk, node * BRANCHES + lane)
            else:
                visit(term, walk, level - 1, node * BRANCHES + lane, 0)
            mask &= lanes_at_most(BRANCH_VECTORS, least, walk.bound) & ~(1u << lane)
        level += 1
        if done == 0 or level == walk.tree.levels:
            return
        done = 1u << (node & (BRANCHES - 1))
        node >>= BRANCH_BITS


cdef inline Py_ssize_t nearest_entry(const TreeTerm* term, const Walk* walk, int level, Py_ssize_t node) noexcept nogil:
    cdef f64v[BRANCH_VECTORS] nearness
    cdef f64v[BRANCH_VECTORS] least
    bound_entries(term, walk, level, node, nearness, least)
    return node * BRANCHES + least_lane(nearness, entries_of(walk.tree, level, node))


cdef inline bint box_holds(const Walk* walk, int level, Py_ssize_t entry) noexcept nogil:
    cdef const double* box = entry_at(walk.tree, level, entry)
    cdef bint holds = True
    cdef Py_ssize_t j
    for j in range(walk.spot.width):
        holds &= (box[2 * j * BRANCHES] <= walk.spot.values[j]) & (walk.spot.values[j] <= box[(2 * j + 1) * BRANCHES])
    return holds


cdef inline void find_home(const TreeTerm* term, Walk* walk) noexcept nogil:
    """Climb from the last query's node until one holds this query, and go down by the nearest entries."""
    cdef int level = 0
    while level + 1 < walk.tree.levels and (walk.tree.has_balls or not box_holds(walk, level + 1, walk.home)):
        walk.home >>= BRANCH_BITS
        level += 1
    while level > 0:
        walk.home = nearest_entry(term, walk, level, walk.home)
        level -= 1


cdef inline Walk open_walk(const Tree* tree, Worker* worker) noexcept nogil:
    cdef const Metric* metric = &tree.searcher.metric
    cdef Arena* arena = &worker.scratch
    cdef Walk walk
    memset(&walk, 0, sizeof(walk))
    walk.tree, walk.worker = tree, worker
    walk.values = <double*>take(arena, metric.columns * sizeof(double))
    walk.point.scratch = <double*>take(arena, point_scratch_bytes(metric.columns))
    walk.spot = Spot(walk.values, tree.width, periods_of(tree))
    if tree.frame.centre != NULL:
        walk.spot.values = walk.mapped_values = <double*>take_zeroed(arena, padded(tree.width) * sizeof(double))
        walk.image = <float*>take(arena, padded(tree.width) * sizeof(float))
    if tree.searcher.rows.dtype == UINT8:
        walk.bytes = <uint8_t*>take(arena, metric.columns)
    return walk


cdef inline void read_query(Walk* walk, const Matrix* queries, Py_ssize_t number) noexcept nogil:
    cdef const Tree* tree = walk.tree
    cdef const Metric* metric = &tree.searcher.metric
    cdef Py_ssize_t j
    read_row(queries, number, walk.values)
    if tree.frame.centre != NULL:
        mapped(metric, walk.values, walk.mapped_values)
        walk.image_norm = sqrt(write_image(&tree.frame, walk.mapped_values, tree.width, walk.image))
        walk.blur = blur_of(metric, walk.values)
        for j in range(tree.width):
            walk.mapped_values[j] = walk.image[j]


cdef inline void answer_queries(const TreeTerm* term, Walk* walk, const Batch* batch) noexcept nogil:
    cdef const Tree* tree = walk.tree
    cdef const Metric* metric = &tree.searcher.metric
    cdef bint is_plain = tree.frame.centre == NULL and metric.kind != MINKOWSKI
    cdef bint has_exact_sums = is_plain and tree.blocks.data and tree.width < PARTIAL_SUMS and not tree.has_tiny_values
    cdef Py_ssize_t i
    for i in range(batch.count):
        if i + PREFETCH_DISTANCE < batch.count:
            prefetch_row(batch.queries, batch.numbers[i + PREFETCH_DISTANCE])
        read_query(walk, batch.queries, batch.numbers[i])
        walk.collector = batch.collectors + i
        walk.is_exact = has_exact_sums and not has_tiny_values(walk.values, tree.width)
        if not walk.is_exact:
            walk.point = make_point(metric, walk.values, walk.bytes, walk.point.scratch)
        walk.counts_boxes = walk.is_exact and walk.collector.goal == COUNT and not hides_rows(&walk.visibility)
        if walk.counts_boxes and walk.collector.own_row >= 0:
            walk.collector.accepted = -1
        follow_limit(walk)
        find_home(term, walk)
        visit(term, walk, 0, walk.home, 1u << BRANCHES)
        conclude(walk.collector, walk.worker)
        if walk.collector.effort > LEAVES_PER_POLL // 16 and walk.worker.should_stop(walk.worker):
            return


cdef inline void search_tree(const Searcher* searcher, const Batch* batch, Worker* worker) noexcept nogil:
    cdef Walk walk = open_walk(<const Tree*>searcher, worker)
    cdef MetricKind kind = tree_kind(walk.tree)
    walk.visibility = batch.visibility
    if worker.scratch.exhausted:
        return
    if kind == EUCLIDEAN:
        answer_queries(<Squares*>NULL, &walk, batch)
    elif kind == MANHATTAN:
        answer_queries(<Gaps*>NULL, &walk, batch)
    elif kind == CHEBYSHEV:
        answer_queries(<LargestGap*>NULL, &walk, batch)
    else:
        answer_queries(<Mismatches*>NULL, &walk, batch)


cdef inline void locate_in_tree(
    const Searcher* searcher, const Matrix* queries, uint32_t* buckets, Worker* worker
) noexcept nogil:
    """Each query's lowest node. Level by level, so that the processor overlaps the queries' waits."""
    cdef Walk walk = open_walk(<const Tree*>searcher, worker)
    cdef Py_ssize_t i, width = walk.spot.width
    cdef double* spots = <double*>take(&worker.scratch, queries.rows * width * sizeof(double))
    cdef int level
    if worker.scratch.exhausted:
        return
    for i in range(queries.rows):
        if walk.tree.frame.centre == NULL:
            read_row(queries, i, spots + i * width)
        else:
            read_query(&walk, queries, i)
            memcpy(spots + i * width, walk.spot.values, width * sizeof(double))
        buckets[i] = 0
    for level in range(walk.tree.levels - 1, 0, -1):
        for i in range(queries.rows):
            walk.spot.values = spots + i * width
            buckets[i] = <uint32_t>nearest_entry(<Squares*>NULL, &walk, level, buckets[i])
