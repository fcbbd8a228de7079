"""The state of queries on their way through a tree, and the bound that each prunes by."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from kernels.collector cimport Collector, Goal
from kernels.exact cimport Point
from kernels.frame cimport between_images
from kernels.mapping cimport exact_rounding, reach_within
from kernels.metric cimport EUCLIDEAN, Metric, bits_of, two_to, value_of
from kernels.regions cimport Spot
from kernels.tree_layout cimport periods_of, tree_kind
from kernels.types cimport MOST_LEVELS, Tree, Visibility
from kernels.worker cimport Worker
from platform.simd cimport always_inlined, f64v


# What the walks of one batch share.
cdef struct Outing:
    const Tree* tree
    Worker* worker
    const Visibility* visibility  # NULL if every row is visible
    Goal goal
    bint is_exact
    bint is_slow  # measuring one block may take long enough to look for Ctrl-C first
    bint screens_blocks  # the points and the queries are float32, which rules out most blocks sooner
    bint counts_boxes  # a box wholly within the radius is counted without a visit
    bint hides_lanes  # each row's visibility is looked up; late copies alone need not be, where a podium sheds them

# What a walk's loops may take as constant. A plain tree has boxes, no periods, and no entries to settle.
cdef struct PlainTwoColumns:
    char unused

cdef struct PlainThreeColumns:
    char unused

cdef struct AnyTree:
    char unused

ctypedef fused TreeForm:
    PlainTwoColumns
    PlainThreeColumns
    AnyTree

# One query's way through a tree. It has one open node at each level.
cdef struct Walk:
    const double* spot
    const float* narrow_spot  # the same values, where blocks are screened
    double bound  # no wanted row has a greater sum
    Collector* collector
    uint64_t unvisited  # a byte for each level, with a bit for each entry of its open node
    f64v* least  # for each level, the least sum that each of those entries can hold
    f64v* nearness  # and what to order them by
    int32_t[MOST_LEVELS] open_nodes
    int32_t entry  # to visit next...
    int32_t level  # ...and its level
    # Only where rows are measured:
    Point point
    double blur
    double image_norm


cdef inline Spot spot_in(const TreeForm* form, const Tree* tree, const double* values) noexcept nogil:
    if TreeForm is AnyTree:
        return Spot(values, tree.width, periods_of(tree))
    else:
        return Spot(values, 2 if TreeForm is PlainTwoColumns else 3, NULL)


cdef inline double filter_bound(const Tree* tree, const Walk* walk) noexcept nogil:
    """No wanted row has a greater sum in the tree's own metric.

    A wanted row is within the reach, and so its image within ``between_images`` of the query's. Its Euclidean
    distance is at most ``stretch`` times that. The last factor covers the rounding of the tree's sum.
    """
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


cdef inline always_inlined follow_limit(const Outing* outing, Walk* walk) noexcept nogil:
    if not outing.is_exact:
        walk.bound = filter_bound(outing.tree, walk)
    else:  # a key below 0 admits only equal rows
        walk.bound = value_of(min(max(walk.collector.limit, 0), bits_of(INFINITY)))
