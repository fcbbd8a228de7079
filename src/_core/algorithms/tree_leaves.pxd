"""What a query does at a leaf.

Under a plain metric a block's sums are exact, and go straight to the collector.
Otherwise they only filter, and the rows that pass are measured.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, UINT32_MAX, int32_t, int64_t, uint32_t
from libc.string cimport memset

from algorithms.tree_outing cimport AnyTree, Outing, TreeForm, Walk, follow_limit, spot_in
from kernels.collector cimport NEAREST, Collector, keep, keep_only_k, left_out_lanes, offer
from kernels.exact cimport measure
from kernels.matrix cimport Matrix
from kernels.metric cimport bits_of, two_to
from kernels.podium cimport Entrants, seat_by_rank
from kernels.reading cimport prefetch_span
from kernels.regions cimport Spot, TreeTerm, lanes_at_most, least_rough_sums, sums_to_block
from kernels.shortlist cimport count_for_rank
from kernels.tree_layout cimport BLOCK_VECTORS, block_at
from kernels.types cimport LEAF_BLOCK, Searcher, Tree, Visibility, is_visible
from kernels.vectors cimport coarse_values, kept_in_memory, lane_min, splat_element
from platform.simd cimport *


cdef enum:
    COARSE_VECTORS = LEAF_BLOCK // F32_LANES

# A block in which some rows are within a walk's bound.
cdef struct Catch:
    Walk* walk
    const int32_t* rows
    unsigned mask


cdef inline unsigned visible_lanes(const Visibility* visibility, const int32_t* rows, unsigned mask) noexcept nogil:
    cdef unsigned rest = mask
    while rest:
        mask ^= <unsigned>(not is_visible(visibility, rows[lowest_bit(rest)])) << lowest_bit(rest)
        rest &= rest - 1
    return mask


cdef inline never_inlined measure_lanes(
    const Outing* outing, Walk* walk, const int32_t* rows, unsigned mask
) noexcept nogil:
    cdef const Searcher* searcher = &outing.tree.searcher
    cdef int64_t[LEAF_BLOCK] keys
    cdef int32_t[LEAF_BLOCK] chosen
    cdef Py_ssize_t count = 0
    while mask:
        chosen[count] = rows[lowest_bit(mask)]
        count += 1
        mask &= mask - 1
    measure(&searcher.metric, &walk.point, &searcher.rows, chosen, count, keys)
    offer(walk.collector, keys, 0, chosen, count, outing.worker)


cdef inline always_inlined find_best_lanes(const f64v* sums, Py_ssize_t wanted, unsigned* mask) noexcept nogil:
    """About so many of a block's least sums: taking them first spares the collector most of the rest."""
    cdef f32v[COARSE_VECTORS] scores
    cdef f64v least = sums[0]
    cdef float bound
    cdef int v
    if wanted == 1:
        for v in range(1, BLOCK_VECTORS):
            least = min_f64(sums[v], least)
        mask[0] = lanes_at_most(BLOCK_VECTORS, sums, lane_min(least))
        return
    for v in range(COARSE_VECTORS):
        scores[v] = coarse_values(sums, v)
    bound, mask[0] = count_for_rank(scores, COARSE_VECTORS, wanted), 0
    for v in range(COARSE_VECTORS):
        mask[0] |= at_most_f32(scores[v], splat_f32(bound)) << v * F32_LANES


cdef inline always_inlined write_keys(f64v* sums, const Tree* tree) noexcept nogil:
    """A sum's bits are its key, but for 0."""
    cdef i64v zero_key = splat_i64(tree.searcher.metric.low_shift)  # as a float64 it is at most 0
    cdef int v
    for v in range(BLOCK_VECTORS):
        sums[v] = f64_of_bits(pick_by_less(splat_i64(0), bits_of_f64(sums[v]), bits_of_f64(sums[v]), zero_key))


cdef inline never_inlined seat_first(
    Collector* collector, Catch* catch, const f64v* keys, unsigned* taken
) noexcept nogil:
    """Fill an empty collector from a block at once, and take those rows out of the catch.

    Ranks go by the keys' leading bits and then by lane, since a block's rows are in order. If that misorders the best
    k, ``taken`` is narrowed to them, to be inserted one by one.
    """
    cdef f32v[COARSE_VECTORS] scores
    cdef i32v[COARSE_VECTORS] ranks
    cdef i32v lanes, tags
    cdef f32v is_in
    cdef unsigned best = 0
    cdef int v, lane
    for v in range(COARSE_VECTORS):
        lanes = lane_numbers_i32() + v * F32_LANES
        is_in = f32_of_i32(splat_i32(<int32_t>catch.mask) >> lanes & 1)
        tags = bits_of_f32(max_f32(min_f32(coarse_values(keys, v), splat_f32(FLT_MAX)), splat_f32(0)))
        tags = tags & -LEAF_BLOCK | lanes  # all finite, and all different
        scores[v] = f32_of_bits(pick_by_at_most(is_in, splat_f32(0), bits_of_f32(splat_f32(INFINITY)), tags))
        ranks[v] = splat_i32(0)
    for lane in range(LEAF_BLOCK):
        for v in range(COARSE_VECTORS):
            ranks[v] = count_if_less(ranks[v], splat_element(kept_in_memory(scores), lane), scores[v])
    for v in range(COARSE_VECTORS):
        best |= at_most_f32(f32_of_i32(ranks[v]), splat_f32(collector.k - 1)) << v * F32_LANES
    taken[0] = best & catch.mask or catch.mask
    if count_wide_bits(best) == collector.k and best & ~catch.mask == 0:
        if seat_by_rank(&collector.found, collector.k, Entrants(<int64_t*>keys, catch.rows, 0, best), <int32_t*>ranks):
            keep_only_k(collector)
            catch.mask, taken[0] = catch.mask & ~best, 0


cdef inline unsigned without_late_ties(const Collector* collector, Catch catch, const f64v* keys) noexcept nogil:
    """On a grid, many rows tie with the limit and come after its own."""
    cdef i64v limit = splat_i64(collector.limit), limit_row = splat_i64(collector.limit_row)
    cdef unsigned tied = 0, late = 0
    cdef int v
    for v in range(BLOCK_VECTORS):
        tied |= equal_lanes(bits_of_f64(keys[v]), limit) << v * F64_LANES
    if tied & catch.mask:
        for v in range(BLOCK_VECTORS):
            late |= less_lanes(limit_row, widen_i32(catch.rows + v * F64_LANES)) << v * F64_LANES
    return catch.mask & ~(tied & late)


cdef inline bint take_nearest(const Outing* outing, Catch catch, const f64v* sums) noexcept nogil:
    """For one neighbour, with no branch on the sums. False if the block's nearest row is not in the catch."""
    cdef Collector* collector = catch.walk.collector
    cdef unsigned nearest
    find_best_lanes(sums, 1, &nearest)
    if not nearest & catch.mask:
        return False
    cdef int lane = lowest_bit(nearest & catch.mask)  # a block's rows are in order
    cdef int64_t key = bits_of((<const double*>sums)[lane]) or outing.tree.searcher.metric.low_shift
    cdef int64_t row = min(catch.rows[lane], collector.limit_row if key == collector.limit else INT64_MAX)
    collector.found.keys[0], collector.found.rows[0], collector.found.count = key, row, 1
    collector.limit, collector.limit_row, catch.walk.bound = key, row, (<const double*>sums)[lane]
    return True


cdef inline always_inlined take_catch(const Outing* outing, Catch catch, f64v* sums) noexcept nogil:
    """Give the collector the rows, the most promising first if they are many. Turns the sums into keys."""
    cdef Collector* collector = catch.walk.collector
    cdef Py_ssize_t wanted = collector.k + (collector.own_row >= 0)
    cdef unsigned taken
    if outing.hides_lanes:
        catch.mask = visible_lanes(outing.visibility, catch.rows, catch.mask)
    if collector.own_row >= 0:
        catch.mask &= ~left_out_lanes(collector, catch.rows, LEAF_BLOCK)
    if outing.is_exact and outing.goal == NEAREST and collector.k == 1 and take_nearest(outing, catch, sums):
        return
    write_keys(sums, outing.tree)
    while catch.mask:
        # Ties are likely among copies, and on a grid, whose sums have few digits.
        if outing.is_exact and (outing.visibility != NULL or <uint32_t>collector.limit == 0):
            catch.mask = without_late_ties(collector, catch, sums)
        taken = catch.mask
        if outing.is_exact and collector.found.count == 0 and 1 < collector.k <= count_wide_bits(taken):
            seat_first(collector, &catch, sums, &taken)
        elif outing.goal == NEAREST and count_wide_bits(taken) > wanted + wanted // 2 + 2 and outing.tree.blocks.data:
            find_best_lanes(sums, wanted, &taken)
            taken = taken & catch.mask or catch.mask
        if taken and outing.is_exact:
            keep(collector, Entrants(<const int64_t*>sums, catch.rows, 0, taken), LEAF_BLOCK, outing.worker)
        elif taken:
            measure_lanes(outing, catch.walk, catch.rows, taken)
        if outing.goal != NEAREST:
            return
        follow_limit(outing, catch.walk)
        catch.mask &= ~taken & lanes_at_most(BLOCK_VECTORS, sums, catch.walk.bound)


cdef inline never_inlined take_catches(
    const Outing* shared, const Catch* catches, f64v* sums, Py_ssize_t count
) noexcept nogil:
    cdef Outing outing = shared[0]
    cdef Py_ssize_t i
    for i in range(count):
        if outing.is_slow and outing.worker.should_stop(outing.worker):
            return
        take_catch(&outing, catches[i], sums + i * BLOCK_VECTORS)


cdef inline Py_ssize_t screen_blocks(
    const TreeTerm* term, const Tree* tree, Walk** walks, Py_ssize_t count, Py_ssize_t offset, Walk** kept
) noexcept nogil:
    """Keep the walks whose block may hold a wanted row, and return how many they are.

    The operands are exact, so a float32 sum exceeds the true one by at most a rounding for each column and
    two for its term, or by what underflowed. It overflows only if the true one is beyond the cutoff.
    """
    cdef Py_ssize_t i, slot, found = 0
    cdef double slack = 1 + (tree.width + 4) * two_to(-23), bound
    cdef f32v least
    for i in range(count):
        slot = walks[i].entry * tree.leaf_size + offset
        if slot < tree.searcher.rows.rows:
            least = least_rough_sums(term, walks[i].narrow_spot, <const f32v*>block_at(tree, slot), tree.width)
            bound = walks[i].bound * slack + two_to(-100)
            kept[found] = walks[i]
            found += (at_most_f32(least, splat_f32(<float>min(bound, FLT_MAX))) != 0) | (bound >= FLT_MAX)
    return found


cdef inline never_inlined scan_leaves(
    const TreeTerm* term, const TreeForm* form, const Outing* outing, Walk** arrived, Py_ssize_t arrivals,
    Walk** spare, Catch* catches, f64v* sums,
) noexcept nogil:
    """Each walk's entry is a leaf."""
    cdef bint screens_blocks = TreeForm is AnyTree and outing.screens_blocks
    cdef Walk** walks = spare if screens_blocks else arrived
    cdef const Tree* tree = outing.tree
    cdef const int32_t* row_numbers = tree.row_numbers
    cdef Py_ssize_t i, offset, slot, caught, count = arrivals
    cdef Py_ssize_t leaf_size = tree.leaf_size, rows = tree.searcher.rows.rows
    cdef Spot spot = spot_in(form, tree, NULL)
    cdef Matrix blocks = tree.blocks
    cdef f64v[BLOCK_VECTORS] block_sums
    cdef unsigned mask
    cdef Walk* walk
    cdef int v
    for offset from 0 <= offset < leaf_size by LEAF_BLOCK:
        caught = 0
        if screens_blocks:
            count = screen_blocks(term, tree, arrived, arrivals, offset, spare)
        for i in range(count):
            walk = walks[i]
            slot, spot.values = walk.entry * leaf_size + offset, walk.spot
            if slot >= rows:
                continue
            if blocks.data == NULL:
                memset(block_sums, 0, sizeof(block_sums))
            else:
                sums_to_block(term, spot, blocks.dtype, blocks.data + slot * spot.width * blocks.itemsize, block_sums)
            mask = lanes_at_most(BLOCK_VECTORS, block_sums, walk.bound)
            if slot + LEAF_BLOCK > rows:
                mask &= UINT32_MAX >> slot + LEAF_BLOCK - rows
            for v in range(BLOCK_VECTORS):
                sums[caught * BLOCK_VECTORS + v] = block_sums[v]
            catches[caught] = Catch(walk, row_numbers + slot, mask)
            prefetch_span(<const char*>(row_numbers + slot), LEAF_BLOCK * sizeof(int32_t))
            caught += mask != 0
        take_catches(outing, catches, sums, caught)
