"""One point against a block of points, eight boxes or eight balls, with lanes across those.

A block's sums are the exact distance's own, in the order of sums.pxd. A box's sum is made of gaps no
greater than any of its points', so it exceeds their sums by no more than the rounding of two sums.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint8_t

from kernels.mapping cimport exact_rounding
from kernels.matrix cimport FLOAT16, FLOAT32, FLOAT64, Dtype
from kernels.metric cimport EUCLIDEAN, MetricKind, bits_of, two_to
from kernels.reading cimport fast_element, half, vector_at
from kernels.sums cimport PARTIAL_SUMS
from kernels.terms cimport Gaps, LargestGap, Mismatches, Squares, add_term_quickly, combine, exact_term
from kernels.types cimport BRANCHES, LEAF_BLOCK
from kernels.vectors cimport absolute, lane_min
from platform.simd cimport *


ctypedef fused TreeTerm:
    Squares
    Gaps
    LargestGap
    Mismatches

# A query as a tree sees it.
cdef struct Spot:
    const double* values
    Py_ssize_t width
    const double* periods  # or NULL


cdef inline always_inlined add_columns(
    const TreeTerm* term, int vectors, Spot spot, const fast_element* points, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t step, f64v* totals,
) noexcept nogil:
    """The points are axis-major: ``vectors`` vectors of each column in turn."""
    cdef f64v gap
    cdef Py_ssize_t j
    cdef int v
    for j from start <= j < stop by step:
        for v in range(vectors):
            gap = splat_f64(spot.values[j]) - vector_at(points + (j * vectors + v) * F64_LANES)
            if spot.periods != NULL:
                gap = min_f64(absolute(gap), splat_f64(spot.periods[j]) - absolute(gap))
            totals[v] = combine(term, totals[v], exact_term(term, gap, splat_f64(0)))


cdef inline always_inlined loop_over_points(
    const TreeTerm* term, int vectors, Spot spot, const fast_element* points, f64v* sums
) noexcept nogil:
    cdef f64v[LEAF_BLOCK] totals
    cdef f64v[LEAF_BLOCK] half_total
    cdef f64v[LEAF_BLOCK] even
    cdef f64v[LEAF_BLOCK] odd
    cdef Py_ssize_t first = 0, whole = spot.width & -PARTIAL_SUMS
    cdef int v
    for v in range(vectors):
        totals[v], half_total[v] = splat_f64(-0.0), splat_f64(0)  # adding to -0.0 takes no instruction
    while first < min(whole, <Py_ssize_t>PARTIAL_SUMS):  # two partial sums at a time
        for v in range(vectors):
            even[v] = odd[v] = splat_f64(0)
        add_columns(term, vectors, spot, points, first, whole, PARTIAL_SUMS, even)
        add_columns(term, vectors, spot, points, first + 1, whole, PARTIAL_SUMS, odd)
        for v in range(vectors):
            half_total[v] = combine(term, half_total[v], combine(term, even[v], odd[v]))
            if first & 2:
                totals[v], half_total[v] = combine(term, totals[v], half_total[v]), splat_f64(0)
        first += 2
    add_columns(term, vectors, spot, points, whole, spot.width, 1, totals)
    for v in range(vectors):
        sums[v] = totals[v]


cdef inline always_inlined sums_to_points(
    const TreeTerm* term, int vectors, Spot spot, const fast_element* points, f64v* sums
) noexcept nogil:
    """The same loop, with the commonest widths made constant so that it unrolls."""
    if TreeTerm is Squares and sizeof(fast_element) >= 4 and spot.periods == NULL and spot.width == 3:
        loop_over_points(term, vectors, Spot(spot.values, 3, NULL), points, sums)
    elif TreeTerm is Squares and sizeof(fast_element) >= 4 and spot.periods == NULL and spot.width == 2:
        loop_over_points(term, vectors, Spot(spot.values, 2, NULL), points, sums)
    else:
        loop_over_points(term, vectors, spot, points, sums)


cdef inline always_inlined sums_to_block(
    const TreeTerm* term, Spot spot, Dtype dtype, const char* block, f64v* sums
) noexcept nogil:
    if dtype == FLOAT64:
        sums_to_points(term, LEAF_BLOCK // F64_LANES, spot, <const double*>block, sums)
    elif dtype == FLOAT32:
        sums_to_points(term, LEAF_BLOCK // F64_LANES, spot, <const float*>block, sums)
    elif dtype == FLOAT16:
        sums_to_points(term, LEAF_BLOCK // F64_LANES, spot, <const half*>block, sums)
    else:
        sums_to_points(term, LEAF_BLOCK // F64_LANES, spot, <const uint8_t*>block, sums)


cdef inline f32v least_rough_sums(
    const TreeTerm* term, const float* spot, const f32v* block, Py_ssize_t width
) noexcept nogil:
    """Sums in float32, of which each lane keeps the least."""
    cdef f32v[LEAF_BLOCK] totals
    cdef Py_ssize_t j
    cdef int v, vectors = LEAF_BLOCK // F32_LANES
    for v in range(vectors):
        totals[v] = splat_f32(0)
    for j in range(width):
        for v in range(vectors):
            totals[v] = add_term_quickly(term, totals[v], splat_f32(spot[j]), block[j * vectors + v])
    for v in range(1, vectors):
        totals[0] = min_f32(totals[v], totals[0])
    return totals[0]


cdef inline always_inlined loop_over_boxes(
    const TreeTerm* term, bint farthest, Spot spot, const double* node, f64v* sums
) noexcept nogil:
    """The least, or the greatest, that any point of each box can have."""
    cdef f64v[BRANCHES] totals
    cdef f64v value, low, high, gap
    cdef Py_ssize_t j
    cdef int v, vectors = BRANCHES // F64_LANES
    for v in range(vectors):
        totals[v] = splat_f64(-0.0)
    for j in range(spot.width):
        for v in range(vectors):
            value, low = splat_f64(spot.values[j]), load_f64(node + 2 * j * BRANCHES + v * F64_LANES)
            high = load_f64(node + (2 * j + 1) * BRANCHES + v * F64_LANES)
            gap = max_f64(value - low, high - value) if farthest else value - min_f64(max_f64(value, low), high)
            if spot.periods != NULL and not farthest:  # or the other way round, to the far side
                gap = min_f64(absolute(gap), splat_f64(spot.periods[j]) + min_f64(low - value, value - high))
            totals[v] = add_term_quickly(term, totals[v], gap, splat_f64(0))
    for v in range(vectors):
        sums[v] = totals[v]


cdef inline always_inlined sums_to_boxes(
    const TreeTerm* term, bint farthest, Spot spot, const double* node, f64v* sums
) noexcept nogil:
    if TreeTerm is Squares and spot.periods == NULL and spot.width == 3:
        loop_over_boxes(term, farthest, Spot(spot.values, 3, NULL), node, sums)
    elif TreeTerm is Squares and spot.periods == NULL and spot.width == 2:
        loop_over_boxes(term, farthest, Spot(spot.values, 2, NULL), node, sums)
    else:
        loop_over_boxes(term, farthest, spot, node, sums)


cdef inline double ball_radius(MetricKind kind, double greatest_sum, Py_ssize_t width) noexcept nogil:
    """Rounded up, by enough for squares that underflowed."""
    cdef double radius = sqrt(greatest_sum) + two_to(-500) if kind == EUCLIDEAN else greatest_sum
    return radius * (1 + 2 * exact_rounding(width))


cdef inline always_inlined sums_to_balls(
    const TreeTerm* term, Spot spot, const double* node, f64v* to_centres, f64v* sums
) noexcept nogil:
    """By the triangle inequality no point is nearer than the centre less the radius.

    Each factor of ``shrink`` covers the rounding of one sum: the centre's, and the point's own.
    """
    cdef f64v gap, shrink = splat_f64(1 - 2 * exact_rounding(spot.width))
    cdef int v
    sums_to_points(term, BRANCHES // F64_LANES, spot, node, to_centres)
    for v in range(BRANCHES // F64_LANES):
        gap = sqrt_f64(to_centres[v]) if TreeTerm is Squares else to_centres[v]
        gap = max_f64(gap * shrink - load_f64(node + spot.width * BRANCHES + v * F64_LANES), splat_f64(0)) * shrink
        sums[v] = gap * gap if TreeTerm is Squares else gap


cdef inline unsigned lanes_at_most(int vectors, const f64v* sums, double bound) noexcept nogil:
    cdef unsigned mask = 0
    cdef int v
    for v in range(vectors):
        mask |= at_most_f64(sums[v], splat_f64(bound)) << v * F64_LANES
    return mask


cdef inline always_inlined find_least_lane(const f64v* sums, unsigned mask, int* lane) noexcept nogil:
    """Of the BRANCHES sums, about the least of those in the mask: its lowest bits make way for its number."""
    cdef f64v least = splat_f64(INFINITY)
    cdef i64v numbers, tagged, is_in
    cdef int v
    for v in range(BRANCHES // F64_LANES):
        numbers = lane_numbers_i64() + v * F64_LANES
        is_in = splat_i64(mask) & (splat_i64(1) << numbers)
        tagged = (bits_of_f64(min_f64(sums[v], splat_f64(DBL_MAX))) & ~(BRANCHES - 1)) | numbers
        tagged = pick_by_less(splat_i64(0), is_in, tagged, bits_of_f64(splat_f64(INFINITY)))
        least = min_f64(f64_of_bits(tagged), least) if v else f64_of_bits(tagged)
    lane[0] = bits_of(lane_min(least)) & (BRANCHES - 1)
