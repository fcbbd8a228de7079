"""Readying a batch of queries for a tree."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memset

from algorithms.tree_outing cimport AnyTree, Outing, PlainTwoColumns, PlainThreeColumns, Walk, follow_limit, spot_in
from algorithms.tree_walk cimport bound_entries, find_first_entry, settles_entries, take_walks
from kernels.collector cimport COUNT, conclude, has_podium
from kernels.exact cimport make_point, point_scratch_bytes
from kernels.frame cimport write_image
from kernels.mapping cimport blur_of, mapped
from kernels.matrix cimport FLOAT32, UINT8, Matrix
from kernels.metric cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, MINKOWSKI, MetricKind
from kernels.reading cimport prefetch_row, read_rows, write_floats
from kernels.regions cimport Spot
from kernels.sums cimport PARTIAL_SUMS, has_tiny_values
from kernels.terms cimport Gaps, LargestGap, Mismatches, Squares
from kernels.tree_layout cimport (
    BRANCH_VECTORS, LEAST_SCREENED_WIDTH, entries_of, level_of, node_at, periods_of, tree_kind,
)
from kernels.types cimport BRANCHES, Batch, Searcher, Tree, Visibility, hides_rows
from kernels.worker cimport Arena, Worker, padded, take, take_zeroed
from platform.simd cimport f64v


cdef inline void place_on_image(const Tree* tree, Walk* walk, double* spot, float* image) noexcept nogil:
    """Where the tree holds images. The spot is padded with zeros."""
    cdef Py_ssize_t j
    mapped(&tree.searcher.metric, walk.point.values, spot)
    walk.blur = blur_of(&tree.searcher.metric, walk.point.values)
    walk.image_norm = sqrt(write_image(&tree.frame, spot, tree.width, image))
    for j in range(tree.width):
        spot[j] = image[j]
    walk.spot = spot


cdef inline Walk* open_walks(
    const Tree* tree, const Matrix* queries, const int64_t* numbers, Py_ssize_t count, Arena* arena
) noexcept nogil:
    """With only their spots set. Without numbers, they are for the first so many queries."""
    cdef Py_ssize_t i, columns = queries.columns, image_width = padded(tree.width)
    cdef Walk* walks = <Walk*>take(arena, count * sizeof(Walk))
    cdef double* values = <double*>take(arena, count * columns * sizeof(double))
    cdef double* spots = NULL
    cdef float* image = NULL
    if tree.frame.centre != NULL:
        spots = <double*>take_zeroed(arena, count * image_width * sizeof(double))
        image = <float*>take(arena, image_width * sizeof(float))
    if arena.exhausted:
        return NULL
    if numbers:
        for i in range(count):
            prefetch_row(queries, numbers[i])
    read_rows(queries, numbers, count, values)
    for i in range(count):
        walks[i].spot = walks[i].point.values = values + i * columns
        if spots != NULL:
            place_on_image(tree, walks + i, spots + i * image_width, image)
    return walks


cdef inline bint has_exact_sums(const Tree* tree, const Walk* walks, Py_ssize_t count) noexcept nogil:
    if tree.frame.centre != NULL or tree.searcher.metric.kind == MINKOWSKI or tree.blocks.data == NULL:
        return False
    return not (tree.has_tiny_values or has_tiny_values(walks.point.values, count * tree.width))


cdef inline bint narrow_spots(const Tree* tree, Walk* walks, Py_ssize_t count, Arena* arena) noexcept nogil:
    """Returns whether blocks can be screened in float32, and are wide enough for that to pay."""
    if tree.width < LEAST_SCREENED_WIDTH or tree.blocks.data == NULL or tree.blocks.dtype != FLOAT32:
        return False
    cdef float* spots = <float*>take(arena, count * tree.width * sizeof(float))
    cdef Py_ssize_t i
    for i in range(count):
        walks[i].narrow_spot = spots + i * tree.width
        if spots == NULL or not write_floats(walks[i].spot, tree.width, spots + i * tree.width):
            return False
    return periods_of(tree) == NULL


cdef inline void ready_points(const Searcher* searcher, Walk* walks, Py_ssize_t count, Arena* arena) noexcept nogil:
    cdef Py_ssize_t i, size = searcher.rows.columns * (searcher.rows.dtype == UINT8)
    cdef double* scratch = <double*>take(arena, point_scratch_bytes(searcher.rows.columns))
    cdef uint8_t* as_bytes = <uint8_t*>take(arena, count * size)
    if arena.exhausted:
        return
    for i in range(count):
        walks[i].point = make_point(
            &searcher.metric, walks[i].point.values, as_bytes + i * size if size else NULL, scratch
        )


cdef inline void search_tree(const Searcher* searcher, const Batch* batch, Worker* worker) noexcept nogil:
    cdef const Tree* tree = <const Tree*>searcher
    cdef Py_ssize_t i, path = tree.levels * BRANCH_VECTORS, both = path * (1 + tree.has_balls)
    cdef f64v* bounds = <f64v*>take(&worker.scratch, batch.count * both * sizeof(f64v))
    cdef Walk* walks = open_walks(tree, batch.queries, batch.numbers, batch.count, &worker.scratch)
    if walks == NULL:
        return
    cdef const Visibility* visibility = &batch.visibility if hides_rows(&batch.visibility) else NULL
    cdef Outing outing = Outing(
        tree, worker, visibility, batch.collectors.goal, has_exact_sums(tree, walks, batch.count), False,
        narrow_spots(tree, walks, batch.count, &worker.scratch), False, False,
    )
    cdef MetricKind kind = tree_kind(tree)
    outing.counts_boxes = outing.is_exact and outing.goal == COUNT and visibility == NULL and not tree.has_balls
    outing.hides_lanes = visibility != NULL and (
        visibility.allowed != NULL or not (outing.is_exact and has_podium(batch.collectors))
    )
    cdef bint is_plain = kind == EUCLIDEAN and not (tree.has_balls or periods_of(tree) or settles_entries(&outing))
    if not outing.is_exact:
        outing.is_slow = tree.width >= PARTIAL_SUMS
        ready_points(searcher, walks, batch.count, &worker.scratch)
    for i in range(batch.count):
        walks[i].collector = batch.collectors + i
        walks[i].least, walks[i].nearness = bounds + i * both, bounds + (i + 1) * both - path
        if outing.counts_boxes and walks[i].collector.own_row >= 0:  # it is sure to be counted, so discount it
            walks[i].collector.own_row = walks[i].collector.accepted = -1
        follow_limit(&outing, walks + i)
    if is_plain and tree.width == 2:
        take_walks(<Squares*>NULL, <PlainTwoColumns*>NULL, &outing, walks, batch.count)
    elif is_plain and tree.width == 3:
        take_walks(<Squares*>NULL, <PlainThreeColumns*>NULL, &outing, walks, batch.count)
    elif kind == EUCLIDEAN:
        take_walks(<Squares*>NULL, <AnyTree*>NULL, &outing, walks, batch.count)
    elif kind == MANHATTAN:
        take_walks(<Gaps*>NULL, <AnyTree*>NULL, &outing, walks, batch.count)
    elif kind == CHEBYSHEV:
        take_walks(<LargestGap*>NULL, <AnyTree*>NULL, &outing, walks, batch.count)
    else:
        take_walks(<Mismatches*>NULL, <AnyTree*>NULL, &outing, walks, batch.count)
    if not has_podium(batch.collectors):
        for i in range(batch.count):
            conclude(batch.collectors + i, worker)


cdef inline void locate_in_tree(
    const Searcher* searcher, const Matrix* queries, uint32_t* buckets, Worker* worker
) noexcept nogil:
    """Each query's lowest node."""
    cdef const Tree* tree = <const Tree*>searcher
    cdef Walk* walks = open_walks(tree, queries, NULL, queries.rows, &worker.scratch)
    cdef Py_ssize_t i
    cdef f64v[BRANCH_VECTORS] nearness
    cdef f64v[BRANCH_VECTORS] least
    cdef Spot spot = spot_in(<AnyTree*>NULL, tree, NULL)
    cdef const double* node
    cdef int level, lane
    if walks == NULL:
        return
    memset(buckets, 0, queries.rows * sizeof(uint32_t))
    for level in range(tree.levels - 1, 0, -1):
        for i in range(queries.rows):
            node = node_at(tree, level, buckets[i])
            spot.values = walks[i].spot
            bound_entries(<Squares*>NULL, tree.has_balls, spot, node, nearness, least)
            find_first_entry(nearness, entries_of(level_of(tree, level), buckets[i]), &lane)
            buckets[i] = buckets[i] * BRANCHES + lane
