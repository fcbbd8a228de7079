"""How a tree lies in memory.

Every leaf but the last is full, and every node but the last of its level has eight entries, so
there are no pointers and the depth is the least possible. Entry e of level 0 is leaf e. Entry e of
a higher level is node e of the level below. It lies in lane e % 8 of node e // 8:

    a KD node:    | low x  * 8 | high x * 8 | low y * 8 | high y * 8 | ...     tight boxes
    a ball node:  | x      * 8 | y      * 8 | ...       | radius * 8 |         centres and radii

So one pass of vectors bounds all eight. A leaf is one or more blocks of 32 points, in a dtype that holds them,

    a block:      | x * 32 | y * 32 | ...

and ``row_numbers`` says which row each slot holds. Within a leaf they ascend, so of two equally near rows the
first lane wins. ``blocks`` views the first block as a matrix.
"""

from libc.stdint cimport uint16_t

from kernels.metric cimport CHEBYSHEV, EUCLIDEAN, HAMMING, MANHATTAN, PERIODIC, Metric, MetricKind
from kernels.types cimport BRANCHES, LEAF_BLOCK, Sapling, Tree
from kernels.worker cimport divide_up
from platform.simd cimport F64_LANES


cdef enum:
    BRANCH_BITS = 3
    BRANCH_VECTORS = BRANCHES // F64_LANES
    BLOCK_VECTORS = LEAF_BLOCK // F64_LANES
    GREATEST_POWER_BY_SQUARES = 4  # Minkowski: above it the largest gap is the tighter bound
    LEAST_SCREENED_WIDTH = 5  # of float32 blocks: set by the Index benchmarks

# One level, as a loop holds it in registers.
cdef struct Level:
    int number
    const double* nodes
    Py_ssize_t entries


cdef inline Py_ssize_t size_of_node(Py_ssize_t width, bint has_balls) noexcept nogil:
    return BRANCHES * (width + 1 if has_balls else 2 * width)


cdef inline Py_ssize_t node_size(const Tree* tree) noexcept nogil:
    return size_of_node(tree.width, tree.has_balls)


cdef inline double* node_at(const Tree* tree, int level, Py_ssize_t node) noexcept nogil:
    return tree.nodes + (tree.first_node[level] + node) * node_size(tree)


cdef inline Level level_of(const Tree* tree, int level) noexcept nogil:
    return Level(level, node_at(tree, level, 0), tree.entries[level])


cdef inline unsigned entries_of(Level at, Py_ssize_t node) noexcept nogil:
    """A bit for each."""
    return (1u << min(at.entries - node * BRANCHES, <Py_ssize_t>BRANCHES)) - 1


cdef inline double* entry_at(const Tree* tree, int level, Py_ssize_t entry) noexcept nogil:
    """Its values lie BRANCHES apart."""
    return node_at(tree, level, entry >> BRANCH_BITS) + (entry & (BRANCHES - 1))


cdef inline char* block_at(const Tree* tree, Py_ssize_t slot) noexcept nogil:
    return tree.blocks.data + slot * tree.width * tree.blocks.itemsize


cdef inline uint16_t* least_copies_at(const Tree* tree, int level, Py_ssize_t entry) noexcept nogil:
    return tree.least_copies + tree.first_node[level] * BRANCHES + entry


cdef inline Py_ssize_t rows_under(const Tree* tree, int level, Py_ssize_t entry) noexcept nogil:
    cdef Py_ssize_t capacity = tree.leaf_size << (BRANCH_BITS * level)
    return min(capacity, tree.searcher.rows.rows - entry * capacity)


cdef inline Py_ssize_t plan_levels(Tree* tree) noexcept nogil:
    """Return the number of nodes."""
    cdef Py_ssize_t nodes = 0, entries = divide_up(tree.searcher.rows.rows, tree.leaf_size)
    tree.levels = 0
    while tree.levels == 0 or entries > 1:
        tree.entries[tree.levels], tree.first_node[tree.levels] = entries, nodes
        entries = divide_up(entries, BRANCHES)
        nodes += entries
        tree.levels += 1
    return nodes


cdef inline Py_ssize_t middle_of(const Tree* tree, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Where a range of slots is split: between whole entries, as evenly as may be. ``stop`` for a leaf."""
    cdef Py_ssize_t unit = tree.leaf_size
    while unit * BRANCHES < stop - start:
        unit *= BRANCHES
    return min(start + (divide_up(stop - start, unit) + 1) // 2 * unit, stop)


cdef inline MetricKind tree_kind(const Tree* tree) noexcept nogil:
    """The metric of the tree's own arithmetic: EUCLIDEAN (squared), MANHATTAN, CHEBYSHEV or HAMMING."""
    cdef const Metric* metric = &tree.searcher.metric
    if metric.kind in (MANHATTAN, CHEBYSHEV, HAMMING):
        return metric.kind
    return CHEBYSHEV if metric.p > GREATEST_POWER_BY_SQUARES else EUCLIDEAN


cdef inline const double* periods_of(const Tree* tree) noexcept nogil:
    return tree.searcher.metric.parameters if tree.searcher.metric.mapping == PERIODIC else NULL


cdef inline float* sketch_column(const Sapling* sapling, Py_ssize_t j, Py_ssize_t slot) noexcept nogil:
    return sapling.sketch + j * sapling.column_stride + slot
