"""Filling a tree whose rows are in order: its blocks, and then its boxes or balls, from the true values."""

from libc.math cimport INFINITY
from libc.stdint cimport UINT16_MAX, uint16_t
from libc.string cimport memcpy

from kernels.mapping cimport blur_of
from kernels.matrix cimport FLOAT64, Matrix, address, copy_item
from kernels.metric cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, MetricKind
from kernels.reading cimport prefetch_row, read_row, read_span
from kernels.regions cimport Spot, ball_radius, sums_to_points
from kernels.sums cimport has_tiny_values
from kernels.terms cimport Gaps, LargestGap, Mismatches, Squares
from kernels.tree_layout cimport (
    BLOCK_VECTORS, BRANCH_BITS, block_at, entry_at, least_copies_at, node_at, periods_of, rows_under, sketch_column,
    tree_kind,
)
from kernels.types cimport BRANCHES, LEAF_BLOCK, Sapling, Tree
from kernels.vectors cimport lane_max, lane_min, lane_sum
from kernels.worker cimport Worker, round_up, take
from platform.simd cimport f64v, max_f64, min_f64


cdef enum:
    SLOTS_AHEAD = 32  # prefetched while gathering


cdef inline Matrix gathered_block(const Sapling* sapling, Py_ssize_t slot, char* scratch) noexcept nogil:
    """One row for each column of the points. Slots past the last row repeat it."""
    cdef const Tree* tree = sapling.tree
    cdef Matrix points = sapling.points, block = tree.blocks
    cdef Py_ssize_t lane, j, last = points.rows - 1
    cdef const char* point
    block.data = scratch if tree.blocks.data == NULL else block_at(tree, slot)
    if sapling.is_exact and slot + LEAF_BLOCK <= last:
        for j in range(points.columns):
            memcpy(address(&block, j, 0), sketch_column(sapling, j, slot), LEAF_BLOCK * sizeof(float))
        return block
    for lane in range(LEAF_BLOCK):
        prefetch_row(&points, tree.row_numbers[min(slot + lane + SLOTS_AHEAD, last)])
        point = address(&points, tree.row_numbers[min(slot + lane, last)], 0)
        for j in range(points.columns):
            copy_item(address(&block, j, lane), point + j * points.column_stride, points.itemsize)
    return block


cdef inline void bound_block(
    const Tree* tree, const Matrix* block, double* entry, bint is_first, double share
) noexcept nogil:
    """Widen a leaf's box to hold the block, or add its share to the leaf's centre."""
    cdef f64v[BLOCK_VECTORS] values
    cdef f64v low, high, total
    cdef Py_ssize_t j
    cdef int v
    for j in range(tree.width):
        read_row(block, j, <double*>values)
        low = high = total = values[0]
        for v in range(1, BLOCK_VECTORS):
            low, high, total = min_f64(values[v], low), max_f64(values[v], high), total + values[v]
        if tree.has_balls:
            entry[j * BRANCHES] = (0 if is_first else entry[j * BRANCHES]) + share * lane_sum(total)
        else:
            entry[2 * j * BRANCHES] = min(lane_min(low), INFINITY if is_first else entry[2 * j * BRANCHES])
            entry[(2 * j + 1) * BRANCHES] = max(
                lane_max(high), -INFINITY if is_first else entry[(2 * j + 1) * BRANCHES]
            )


cdef inline char* block_scratch(const Sapling* sapling, Worker* worker) noexcept nogil:
    return <char*>take(&worker.scratch, sapling.tree.width * LEAF_BLOCK * sizeof(double))


cdef inline bint fill_leaves(const Sapling* sapling, Py_ssize_t first, Py_ssize_t stop, Worker* worker) noexcept nogil:
    """Returns whether any value is tiny."""
    cdef const Tree* tree = sapling.tree
    cdef char* scratch = block_scratch(sapling, worker)
    cdef Py_ssize_t leaf, slot, start, count
    cdef bint has_tiny = False
    cdef uint16_t* least
    cdef Matrix block
    if not worker.scratch.exhausted:
        for leaf in range(first, stop):
            start, count = leaf * tree.leaf_size, rows_under(tree, 0, leaf)
            for slot from start <= slot < start + count by LEAF_BLOCK:
                block = gathered_block(sapling, slot, scratch)
                bound_block(tree, &block, entry_at(tree, 0, leaf), slot == start, 1.0 / round_up(count, LEAF_BLOCK))
                if block.dtype == FLOAT64:
                    has_tiny |= has_tiny_values(<const double*>block.data, tree.width * LEAF_BLOCK)
            if tree.least_copies != NULL:
                least = least_copies_at(tree, 0, leaf)
                least[0] = UINT16_MAX
                for slot in range(start, start + count):
                    least[0] = min(least[0], tree.searcher.earlier_copies[tree.row_numbers[slot]])
    return has_tiny


cdef inline void bound_entry(const Tree* tree, int level, Py_ssize_t entry) noexcept nogil:
    """A box round the boxes below, or the mean of the centres below."""
    cdef const double* below = node_at(tree, level - 1, entry)
    cdef double* bounds = entry_at(tree, level, entry)
    cdef Py_ssize_t j, lane, count = min(tree.entries[level - 1] - entry * BRANCHES, <Py_ssize_t>BRANCHES)
    cdef double value, other
    for j in range(tree.width if tree.has_balls else 2 * tree.width):
        value = below[j * BRANCHES]
        for lane in range(1, count):
            other = below[j * BRANCHES + lane]
            value = value + other if tree.has_balls else max(value, other) if j % 2 else min(value, other)
        bounds[j * BRANCHES] = value / count if tree.has_balls else value
    if tree.least_copies != NULL:
        least_copies_at(tree, level, entry)[0] = UINT16_MAX
        for lane in range(entry * BRANCHES, entry * BRANCHES + count):
            least_copies_at(tree, level, entry)[0] = min(
                least_copies_at(tree, level, entry)[0], least_copies_at(tree, level - 1, lane)[0]
            )


cdef inline void fill_upper_levels(const Tree* tree) noexcept nogil:
    cdef Py_ssize_t entry
    cdef int level
    for level in range(1, tree.levels):
        for entry in range(tree.entries[level]):
            bound_entry(tree, level, entry)


cdef inline double greatest_sum(MetricKind kind, Spot centre, const double* block) noexcept nogil:
    cdef f64v[BLOCK_VECTORS] sums
    cdef int v
    if kind == EUCLIDEAN:
        sums_to_points(<Squares*>NULL, BLOCK_VECTORS, centre, block, sums)
    elif kind == MANHATTAN:
        sums_to_points(<Gaps*>NULL, BLOCK_VECTORS, centre, block, sums)
    elif kind == CHEBYSHEV:
        sums_to_points(<LargestGap*>NULL, BLOCK_VECTORS, centre, block, sums)
    else:
        sums_to_points(<Mismatches*>NULL, BLOCK_VECTORS, centre, block, sums)
    for v in range(1, BLOCK_VECTORS):
        sums[0] = max_f64(sums[v], sums[0])
    return lane_max(sums[0])


cdef inline void reach_from_centres(
    const Sapling* sapling, Py_ssize_t first, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    """For balls: how far each leaf's points lie from the centre of each of its ancestors."""
    cdef const Tree* tree = sapling.tree
    cdef char* scratch = block_scratch(sapling, worker)
    cdef double* values = <double*>block_scratch(sapling, worker)
    cdef double* centre = <double*>take(&worker.scratch, tree.width * sizeof(double))
    cdef Py_ssize_t leaf, slot, j
    cdef Matrix block = tree.blocks
    cdef double* reach
    cdef int level
    if worker.scratch.exhausted:
        return
    for leaf in range(first, stop):
        for slot from leaf * tree.leaf_size <= slot < leaf * tree.leaf_size + rows_under(tree, 0, leaf) by LEAF_BLOCK:
            if tree.blocks.data == NULL:
                block = gathered_block(sapling, slot, scratch)
            else:
                block.data = block_at(tree, slot)
            read_span(&block, 0, 0, tree.width * LEAF_BLOCK, values)
            for level in range(tree.levels):
                for j in range(tree.width):
                    centre[j] = entry_at(tree, level, leaf >> (BRANCH_BITS * level))[j * BRANCHES]
                reach = sapling.radii + leaf * tree.levels + level
                reach[0] = max(
                    reach[0], greatest_sum(tree_kind(tree), Spot(centre, tree.width, periods_of(tree)), values)
                )


cdef inline void fill_radii(const Sapling* sapling) noexcept nogil:
    """A periodic gap, being the period less another, errs in proportion to the period."""
    cdef const Tree* tree = sapling.tree
    cdef double blur = blur_of(&tree.searcher.metric, NULL) if periods_of(tree) != NULL else 0
    cdef Py_ssize_t leaf
    cdef double* radius
    cdef int level
    for leaf in range(tree.entries[0]):
        for level in range(tree.levels):
            radius = entry_at(tree, level, leaf >> (BRANCH_BITS * level)) + tree.width * BRANCHES
            radius[0] = max(
                radius[0], ball_radius(tree_kind(tree), sapling.radii[leaf * tree.levels + level], tree.width) + blur
            )
