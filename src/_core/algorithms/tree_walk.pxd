"""One traversal for both trees and every goal: depth first, nearest entry first.

One query's search is a chain of steps that each wait for the last, with branches that no processor
can predict. So a batch's walks advance together, in waves. Each picks its next entry; those that
picked a node open it; those that picked a leaf scan it. Within such a stage nothing branches, and the
processor overlaps the waits of several walks.

Near queries that come together find the same nodes and leaves in the cache.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from algorithms.tree_leaves cimport Catch, scan_leaves
from algorithms.tree_outing cimport AnyTree, Outing, TreeForm, Walk, spot_in
from kernels.collector cimport NEAREST
from kernels.mapping cimport exact_rounding
from kernels.regions cimport Spot, TreeTerm, find_least_lane, lanes_at_most, sums_to_balls, sums_to_boxes
from kernels.tree_layout cimport (
    BRANCH_BITS, BRANCH_VECTORS, Level, entries_of, level_of, least_copies_at, node_at, rows_under, size_of_node,
)
from kernels.types cimport BRANCHES, LEAF_BLOCK, Tree
from kernels.worker cimport take
from platform.simd cimport always_inlined, f64v, lowest_bit, never_inlined


cdef enum:
    ROWS_PER_POLL = 1 << 16


cdef inline always_inlined bound_entries(
    const TreeTerm* term, bint has_balls, Spot spot, const double* node, f64v* nearness, f64v* least
) noexcept nogil:
    """A box's nearness is its least sum, so for boxes ``least`` is not written: let it be the same array."""
    if has_balls:
        sums_to_balls(term, spot, node, nearness, least)
    else:
        sums_to_boxes(term, False, spot, node, nearness)


cdef inline bint settles_entries(const Outing* outing) noexcept nogil:
    return outing.counts_boxes or (outing.visibility != NULL and outing.visibility.earlier_copies != NULL)


cdef inline unsigned settle_entries(
    const TreeTerm* term, const Outing* outing, Walk* walk, int level, Py_ssize_t node, unsigned mask
) noexcept nogil:
    """Take out of the mask the entries that can be counted whole, or that hold only late copies.

    No point's gaps exceed those to its box's far corner, so its sum exceeds the corner's by at most two roundings.
    """
    cdef const Tree* tree = outing.tree
    cdef f64v[BRANCH_VECTORS] greatest
    cdef unsigned settled = 0
    cdef int lane
    if outing.counts_boxes:
        sums_to_boxes(term, True, spot_in(<AnyTree*>NULL, tree, walk.spot), node_at(tree, level, node), greatest)
        settled = lanes_at_most(BRANCH_VECTORS, greatest, walk.bound * (1 - 2 * exact_rounding(tree.width))) & mask
        if settled:
            for lane in range(BRANCHES):
                walk.collector.accepted += (settled >> lane & 1) * rows_under(tree, level, node * BRANCHES + lane)
    else:
        for lane in range(BRANCHES):
            settled |= (least_copies_at(tree, level, node * BRANCHES)[lane] >= outing.visibility.copies_wanted) << lane
    return mask & ~settled


cdef inline always_inlined open_node(
    const TreeTerm* term, const TreeForm* form, const Outing* outing, Level at, Walk* walk
) noexcept nogil:
    """The one below the walk's entry."""
    cdef bint has_balls = TreeForm is AnyTree and outing.tree.has_balls
    cdef Spot spot = spot_in(form, outing.tree, walk.spot)
    cdef Py_ssize_t node = walk.entry, place = at.number * BRANCH_VECTORS
    cdef const double* bounds = at.nodes + node * size_of_node(spot.width, has_balls)
    cdef unsigned mask = entries_of(at, node)
    walk.open_nodes[at.number] = <int32_t>node
    bound_entries(term, has_balls, spot, bounds, walk.nearness + place, walk.least + place)
    if TreeForm is AnyTree and settles_entries(outing):
        mask = settle_entries(term, outing, walk, at.number, node, mask)
    walk.unvisited |= <uint64_t>mask << at.number * BRANCHES


cdef inline always_inlined find_first_entry(const f64v* nearness, unsigned mask, int* lane) noexcept nogil:
    """Above the leaves most queries lie inside some box, which one comparison finds."""
    cdef unsigned inside = lanes_at_most(BRANCH_VECTORS, nearness, 0) & mask
    if inside:
        lane[0] = lowest_bit(inside)
    else:
        find_least_lane(nearness, mask, lane)


cdef inline void enter(Walk* walk, int level, int lane) noexcept nogil:
    walk.unvisited &= ~(<uint64_t>1 << level * BRANCHES + lane)
    walk.entry = walk.open_nodes[level] * BRANCHES + lane


cdef inline never_inlined go_down(
    const TreeTerm* term, const TreeForm* form, const Outing* outing, Walk* walks, Py_ssize_t count, int lowest_level
) noexcept nogil:
    """The first waves, in which nothing can be ruled out yet: from the root, by the nearest entries."""
    cdef Py_ssize_t i
    cdef Level at
    cdef Walk* walk
    cdef int level, lane
    for i in range(count):
        walks[i].entry = walks[i].unvisited = 0
    for level in range(outing.tree.levels - 1, lowest_level - 1, -1):
        at = level_of(outing.tree, level)
        for i in range(count):
            open_node(term, form, outing, at, walks + i)
        if level == lowest_level:
            return
        for i in range(count):
            walk = walks + i
            find_first_entry(
                walk.nearness + level * BRANCH_VECTORS, <uint8_t>(walk.unvisited >> level * BRANCHES), &lane
            )
            enter(walk, level, lane)


cdef inline never_inlined open_nodes(
    const TreeTerm* term, const TreeForm* form, const Outing* outing, Walk** walks, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        open_node(term, form, outing, level_of(outing.tree, walks[i].level - 1), walks[i])


cdef inline Py_ssize_t drop_finished(const Tree* tree, Walk** walks, Py_ssize_t count) noexcept nogil:
    """Rule out the entries beyond each walk's bound. Returns how many walks have any left."""
    cdef Py_ssize_t i, kept = 0
    cdef double bound, slack = 1 + 2 * exact_rounding(tree.width)
    cdef uint64_t within
    cdef Walk* walk
    cdef int level, levels = tree.levels
    for i in range(count):
        walk, within, bound = walks[i], 0, walks[i].bound * slack
        for level in range(levels - 1, -1, -1):
            within = within << BRANCHES | lanes_at_most(BRANCH_VECTORS, walk.least + level * BRANCH_VECTORS, bound)
        walk.unvisited &= within
        walks[kept] = walk
        kept += walk.unvisited != 0
    return kept


cdef inline Py_ssize_t pick_entries(
    bint is_nearest_first, Walk** walks, Py_ssize_t count, Walk** at_leaves, Walk** at_nodes
) noexcept nogil:
    """Each takes an entry from its lowest level that has any. Returns how many took a leaf."""
    cdef Py_ssize_t i, leaves = 0
    cdef int level, lane
    cdef Walk* walk
    for i in range(count):
        walk = at_leaves[leaves] = at_nodes[i - leaves] = walks[i]
        level, lane = lowest_bit(walk.unvisited) >> BRANCH_BITS, lowest_bit(walk.unvisited) & (BRANCHES - 1)
        if is_nearest_first:
            find_least_lane(
                walk.nearness + level * BRANCH_VECTORS, <uint8_t>(walk.unvisited >> level * BRANCHES), &lane
            )
        enter(walk, level, lane)
        walk.level = level
        walk.collector.effort += level == 0
        leaves += level == 0
    return leaves


cdef inline void take_walks(
    const TreeTerm* term, const TreeForm* form, const Outing* outing, Walk* walks, Py_ssize_t count
) noexcept nogil:
    cdef Walk** active = <Walk**>take(&outing.worker.scratch, 3 * count * sizeof(Walk*))
    cdef Catch* catches = <Catch*>take(&outing.worker.scratch, count * sizeof(Catch))
    cdef f64v* sums = <f64v*>take(&outing.worker.scratch, count * LEAF_BLOCK * sizeof(double))
    cdef Py_ssize_t i, leaves, left = count, rows = 0
    if outing.worker.scratch.exhausted:
        return
    go_down(term, form, outing, walks, count, outing.tree.levels - 1 if outing.counts_boxes else 0)
    for i in range(count):
        active[i] = walks + i
    if walks.bound < INFINITY or settles_entries(outing):
        left = drop_finished(outing.tree, active, left)
    while left:
        rows += left * outing.tree.leaf_size
        if rows > ROWS_PER_POLL and outing.worker.should_stop(outing.worker):
            return
        rows *= rows <= ROWS_PER_POLL
        leaves = pick_entries(outing.goal == NEAREST, active, left, active + count, active + 2 * count)
        if leaves < left:
            open_nodes(term, form, outing, active + 2 * count, left - leaves)
        if leaves > 0:
            scan_leaves(term, form, outing, active + count, leaves, active + 2 * count, catches, sums)
        left = drop_finished(outing.tree, active, left)
