"""Finding the nearest centres of points in a few columns, by the exact distance with lanes across points.

With a KD-tree of the points, each box keeps only the centres that can be nearest to a point in it (Kanungo's
filter). Let z be the centre nearest to its middle. For another centre c, |x - c|^2 - |x - z|^2 is a sum over the
columns of terms that are linear in x, so each is least at one of the box's two sides. If those least terms add up
to more than 0, c loses everywhere in the box. Most boxes are soon left with one centre.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, UINT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from kernels.cluster_types cimport MOST_BLOCK_COLUMNS, Assignment, Codebook, centre_values
from kernels.exact cimport Point, pair_key, point_scratch_bytes
from kernels.mapping cimport exact_rounding
from kernels.matrix cimport Matrix
from kernels.metric cimport SQEUCLIDEAN, Metric, make_metric, two_to
from kernels.points cimport read_block
from kernels.regions cimport Spot, sums_to_points
from kernels.terms cimport Squares
from kernels.tree_layout cimport BLOCK_VECTORS, BRANCH_BITS, BRANCH_VECTORS, node_at
from kernels.types cimport BRANCHES, LEAF_BLOCK, Tree
from kernels.vectors cimport append_slots, coarse_values, lanes_before, store, unequal_lanes
from kernels.worker cimport PADDING, Worker, divide_up, take
from platform.simd cimport *


cdef enum:
    LISTED_SLOTS = 1024

# One chunk's way through the tree.
cdef struct Descent:
    Assignment* assignment
    Py_ssize_t first_leaf
    Py_ssize_t stop_leaf
    double* exact_scratch


cdef inline never_inlined label_block(
    const double* block, const Matrix* centres, const int32_t* candidates, Py_ssize_t count, int32_t* labels
) noexcept nogil:
    """The candidates are in order, so the first of equally near ones wins."""
    cdef f64v[BLOCK_VECTORS] sums
    cdef f64v[BLOCK_VECTORS] best
    cdef f64v[BLOCK_VECTORS] winners  # in their upper halves
    cdef Spot spot = Spot(NULL, centres.columns, NULL)
    cdef i64v number
    cdef Py_ssize_t i
    cdef int v
    for v in range(BLOCK_VECTORS):
        best[v], winners[v] = splat_f64(INFINITY), splat_f64(0)
    for i in range(count):
        spot.values = <const double*>centres.data + candidates[i] * spot.width
        number = splat_i64(<int64_t>candidates[i] << 32)
        sums_to_points(<Squares*>NULL, BLOCK_VECTORS, spot, block, sums)
        for v in range(BLOCK_VECTORS):
            winners[v] = f64_of_bits(
                pick_by_less(bits_of_f64(sums[v]), bits_of_f64(best[v]), number, bits_of_f64(winners[v]))
            )
            best[v] = min_f64(sums[v], best[v])
    for v in range(LEAF_BLOCK // F32_LANES):
        store(labels + v * F32_LANES, coarse_values(winners, v))


cdef inline never_inlined label_by_keys(
    const Descent* descent, const double* block, const int32_t* candidates, Py_ssize_t count, int32_t* labels
) noexcept nogil:
    """Sums that underflow order centres wrongly only if two differ by less than 2^-443, which takes tiny values."""
    cdef const Codebook* codebook = &descent.assignment.codebook
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, codebook.centres.columns)
    cdef double[MOST_BLOCK_COLUMNS] values
    cdef Point point = Point(&values[0], NULL, 0, descent.exact_scratch)
    cdef Py_ssize_t lane, i, j
    cdef int64_t key, best
    for lane in range(LEAF_BLOCK):
        best = INT64_MAX
        for j in range(metric.columns):
            values[j] = block[j * LEAF_BLOCK + lane]
        for i in range(count):
            key = pair_key(&metric, &point, centre_values(codebook, candidates[i]))
            if key < best:
                best, labels[lane] = key, candidates[i]


cdef inline void label_slots(
    const Descent* descent, Py_ssize_t slot, const int32_t* candidates, Py_ssize_t count
) noexcept nogil:
    """Of one block, which is a leaf if there is a tree. Arrays of labels have room for whole blocks."""
    cdef const Assignment* assignment = descent.assignment
    cdef const Tree* tree = assignment.points.tree
    cdef f64v[MOST_BLOCK_COLUMNS * BLOCK_VECTORS] block
    cdef int32_t[LEAF_BLOCK] found
    cdef int32_t* labels = assignment.labels + slot if tree == NULL else &found[0]
    cdef unsigned changed = 0
    cdef int lane
    if count == 1:
        for lane in range(LEAF_BLOCK):
            labels[lane] = candidates[0]
    else:
        read_block(assignment.points, slot, <double*>block)
        if assignment.has_tiny_centres:
            label_by_keys(descent, <double*>block, candidates, count, labels)
        else:
            label_block(<double*>block, &assignment.codebook.centres, candidates, count, labels)
    if tree == NULL:
        return
    if not assignment.starts_afresh:
        for lane from 0 <= lane < LEAF_BLOCK by F32_LANES:
            changed |= unequal_lanes(load_i32(found + lane), load_i32(assignment.slot_labels + slot + lane)) << lane
    changed &= UINT32_MAX >> max(slot + LEAF_BLOCK - assignment.points.rows.rows, 0)
    memcpy(assignment.slot_labels + slot, found, sizeof(found))
    assignment.leaf_labels[slot // LEAF_BLOCK] = candidates[0] if count == 1 else -1
    while changed:
        assignment.labels[tree.row_numbers[slot + lowest_bit(changed)]] = found[lowest_bit(changed)]
        changed &= changed - 1


cdef inline void label_leaves(
    const Descent* descent, Py_ssize_t first, Py_ssize_t stop, const int32_t* candidates, Py_ssize_t count
) noexcept nogil:
    cdef const Assignment* assignment = descent.assignment
    cdef Py_ssize_t leaf
    for leaf in range(first, stop):
        if count > 1 or assignment.starts_afresh or assignment.leaf_labels[leaf] != candidates[0]:
            label_slots(descent, leaf * LEAF_BLOCK, candidates, count)


cdef inline always_inlined mark_contenders(
    const double* centres, Py_ssize_t width, const f64v* boxes, const int32_t* candidates, Py_ssize_t count,
    int32_t* masks, int v,
) noexcept nogil:
    """For one vector of a node's boxes.

    z's terms are raised by enough to cover rounding here and in the exact distance. That keeps them convex, and the
    differences concave, so that these are still least at the sides. The test against 2^-899 in place of 0 keeps
    centres whose squares may have underflowed.
    """
    cdef f64v[2 * MOST_BLOCK_COLUMNS] sides
    cdef f64v[2 * MOST_BLOCK_COLUMNS] to_beat
    cdef double[F64_LANES] leader_values
    cdef f64v gap, other, total, least = splat_f64(INFINITY), slack = splat_f64(1 + 8 * exact_rounding(width))
    cdef int64_t[F64_LANES] leaders
    cdef i64v leader = splat_i64(candidates[0])
    cdef Py_ssize_t i, j
    for j in range(2 * width):
        sides[j] = boxes[j * BRANCH_VECTORS + v]
    for i in range(count):
        total = splat_f64(0)
        for j in range(width):
            gap = (sides[2 * j] + sides[2 * j + 1]) * splat_f64(0.5) - splat_f64(centres[candidates[i] * width + j])
            total = fma_f64(gap, gap, total)
        leader = pick_by_less(bits_of_f64(total), bits_of_f64(least), splat_i64(candidates[i]), leader)
        least = min_f64(total, least)
    store(leaders, leader)
    for j in range(2 * width):
        for i in range(F64_LANES):
            leader_values[i] = centres[leaders[i] * width + j // 2]
        gap = sides[j] - load_f64(leader_values)
        to_beat[j] = -(gap * gap * slack)
    for i in range(count):
        total = splat_f64(0)
        for j in range(width):
            gap = sides[2 * j] - splat_f64(centres[candidates[i] * width + j])
            other = sides[2 * j + 1] - splat_f64(centres[candidates[i] * width + j])
            total = total + min_f64(fma_f64(gap, gap, to_beat[2 * j]), fma_f64(other, other, to_beat[2 * j + 1]))
        masks[i] = (masks[i] if v else 0) | at_most_f64(total, splat_f64(two_to(-899))) << v * F64_LANES


cdef inline void filter_centres(
    const Descent* descent, int level, Py_ssize_t node, int32_t* candidates, Py_ssize_t count
) noexcept nogil:
    """Each level's list is followed by its masks, and then by the next level's list."""
    cdef const double* centres = centre_values(&descent.assignment.codebook, 0)
    cdef const Tree* tree = descent.assignment.points.tree
    cdef const f64v* boxes = <const f64v*>node_at(tree, level, node)
    cdef int32_t* masks = candidates + count
    cdef int32_t* kept = masks + count
    cdef Py_ssize_t i, lane, first, stop, size
    cdef int v
    for v in range(BRANCH_VECTORS):
        if tree.width == 2:  # constant widths unroll
            mark_contenders(centres, 2, boxes, candidates, count, masks, v)
        elif tree.width == 3:
            mark_contenders(centres, 3, boxes, candidates, count, masks, v)
        elif tree.width == 4:
            mark_contenders(centres, 4, boxes, candidates, count, masks, v)
        else:
            mark_contenders(centres, tree.width, boxes, candidates, count, masks, v)
    for lane in range(BRANCHES):
        first = max((node * BRANCHES + lane) << BRANCH_BITS * level, descent.first_leaf)
        stop, size = min((node * BRANCHES + lane + 1) << BRANCH_BITS * level, descent.stop_leaf), 0
        if first >= stop:
            continue
        for i in range(count):
            kept[size] = candidates[i]
            size += masks[i] >> lane & 1
        if level == 0 or size == 1:
            label_leaves(descent, first, stop, kept, size)
        else:
            filter_centres(descent, level - 1, node * BRANCHES + lane, kept, size)


cdef inline void assign_blocks(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    cdef const Tree* tree = assignment.points.tree
    cdef Py_ssize_t i, count = assignment.codebook.centres.rows, lists = 1 if tree == NULL else 2 * tree.levels + 1
    cdef int32_t* candidates = <int32_t*>take(&worker.scratch, lists * count * sizeof(int32_t))
    cdef Descent descent = Descent(
        assignment, start // LEAF_BLOCK, divide_up(stop, LEAF_BLOCK),
        <double*>take(&worker.scratch, point_scratch_bytes(MOST_BLOCK_COLUMNS)),
    )
    if worker.scratch.exhausted:
        return
    for i in range(count):
        candidates[i] = <int32_t>i
    if tree != NULL:
        filter_centres(&descent, tree.levels - 1, 0, candidates, count)
    else:
        for i from start <= i < stop by LEAF_BLOCK:
            label_slots(&descent, i, candidates, count)


cdef inline void copy_slot_labels(const Assignment* assignment, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """To some rows, after a fresh start. Threads that shared out the slots would fight over every cache line."""
    cdef const int32_t* rows = assignment.points.tree.row_numbers
    cdef int32_t[LISTED_SLOTS + PADDING] slots
    cdef Py_ssize_t i, first, count, size = assignment.points.rows.rows
    cdef i32v outside
    for first from 0 <= first < size by LISTED_SLOTS:
        count = 0
        for i from first <= i < min(first + LISTED_SLOTS, size) by F32_LANES:
            outside = (load_i32(rows + i) - <int32_t>start) | (splat_i32(<int32_t>stop - 1) - load_i32(rows + i))
            count = append_slots(
                slots, count, i, at_most_f32(splat_f32(0), f32_of_i32(outside)) & lanes_before(size - i)
            )
        for i in range(count):
            assignment.labels[rows[slots[i]]] = assignment.slot_labels[slots[i]]
