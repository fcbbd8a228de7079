"""What a range of a tree's slots is split by, judged from a sample of its sketch."""

from libc.math cimport INFINITY

from kernels.metric cimport two_to
from kernels.quantile cimport value_at_rank
from kernels.tree_layout cimport sketch_column
from kernels.types cimport LEAF_BLOCK, Sapling
from kernels.vectors cimport absolute, first_lane, lane_max, lane_sum, store
from kernels.worker cimport round_up
from platform.simd cimport *


# Set by the Index benchmarks.
cdef enum:
    SAMPLE_VECTORS = 128 // F32_LANES
    MOST_TIE_BREAKS = 8
    TIED_PARTS = 8  # ties are worth breaking from one part in so many

cdef struct Survey:
    Py_ssize_t start
    Py_ssize_t stride  # between the sampled vectors
    Py_ssize_t vectors
    Py_ssize_t widest  # the column that spreads most
    double extent  # of any column
    double magnitude  # of any column

# The lower half is the keys below the pivot, and the first of those that equal it.
cdef struct Cut:
    const float* keys
    float pivot
    int tie_breaks  # columns that went into the keys, after the first


cdef inline f32v sampled_gaps(
    const float* column, const Survey* survey, Py_ssize_t i, f32v origin, const i32v* chosen
) noexcept nogil:
    cdef f32v gaps = load_f32(column + i * survey.stride) - origin
    return gaps if chosen == NULL else f32_of_bits(bits_of_f32(gaps) & chosen[i])


cdef inline always_inlined take_survey(
    const Sapling* sapling, const i32v* chosen, Py_ssize_t size, Py_ssize_t member, Survey* survey
) noexcept nogil:
    """Of the whole sample, or of its chosen lanes: ``size`` slots, of which ``member`` is one.

    Spread is the mean absolute deviation. Variance would favour outliers and rare flags, which no median cuts off.
    """
    cdef f32v first, gaps, mean, total, reach = splat_f32(0), magnitude = splat_f32(0)
    cdef double spread, greatest_spread = -1
    cdef const float* column
    cdef Py_ssize_t j, i
    for j in range(sapling.split_width):
        column = sketch_column(sapling, j, survey.start)
        first, total = splat_f32(column[member]), splat_f32(0)
        for i in range(survey.vectors):
            gaps = sampled_gaps(column, survey, i, first, chosen)
            total, reach = total + gaps, max_f32(absolute(gaps), reach)
        mean, total = fma_f32(splat_f32(<float>lane_sum(total)), splat_f32(<float>1 / size), first), splat_f32(0)
        for i in range(survey.vectors):
            total = total + absolute(sampled_gaps(column, survey, i, mean, chosen))
        spread, magnitude = lane_sum(total), max_f32(absolute(first), magnitude)
        survey.widest = j if spread > greatest_spread else survey.widest
        greatest_spread = max(spread, greatest_spread)
    survey.extent, survey.magnitude = lane_max(reach), first_lane(magnitude)


cdef inline Survey survey_range(const Sapling* sapling, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t whole = (stop - start) // F32_LANES, vectors = min(whole, <Py_ssize_t>SAMPLE_VECTORS)
    cdef Survey survey = Survey(start, (whole - 1) // (vectors - 1) * F32_LANES, vectors, 0, -1, 0)
    take_survey(sapling, NULL, vectors * F32_LANES, 0, &survey)
    return survey


cdef inline float* write_ball_keys(const Sapling* sapling, Survey survey, Py_ssize_t stop, float* keys) noexcept nogil:
    """Project on the widest column's covariances, which lean towards the principal axis."""
    cdef f32v total = splat_f32(0), weight, unit = splat_f32(<float>(1 / max(survey.extent, two_to(-60))))
    cdef const float* widest = sketch_column(sapling, survey.widest, survey.start)
    cdef Py_ssize_t i, j, count = stop - survey.start
    cdef const float* column
    cdef f32v mean, value
    for i in range(survey.vectors):
        total = total + load_f32(widest + i * survey.stride)
    mean = splat_f32(<float>(lane_sum(total) / (survey.vectors * F32_LANES)))
    for j in range(sapling.split_width):
        column, total = sketch_column(sapling, j, survey.start), splat_f32(0)
        for i in range(survey.vectors):
            value = (load_f32(column + i * survey.stride) - splat_f32(column[0])) * unit
            total = fma_f32((load_f32(widest + i * survey.stride) - mean) * unit, value, total)
        weight = splat_f32(<float>lane_sum(total))
        for i from 0 <= i < count by F32_LANES:
            total = load_f32(keys + i) if j else splat_f32(0)
            store(keys + i, min_f32(fma_f32(load_f32(column + i), weight, total), splat_f32(INFINITY)))
    for i in range(count, round_up(count, LEAF_BLOCK)):
        keys[i] = INFINITY
    return keys


cdef inline bint survey_ties(const Sapling* sapling, Cut cut, Survey* survey) noexcept nogil:
    """Returns whether many keys equal the pivot, and their slots differ elsewhere."""
    cdef f32v keys, pivot = splat_f32(cut.pivot)
    cdef i32v[SAMPLE_VECTORS] is_tied
    cdef Py_ssize_t i, member = 0, ties = 0
    cdef unsigned tied
    for i in range(survey.vectors):
        keys = load_f32(cut.keys + i * survey.stride)
        is_tied[i], tied = ~unequal_f32(keys, pivot), at_most_f32(keys, pivot) & at_most_f32(pivot, keys)
        ties, member = ties + count_bits(tied), i * survey.stride + lowest_bit(tied) if tied else member
    if TIED_PARTS * ties < survey.vectors * F32_LANES:
        return False
    take_survey(sapling, is_tied, ties, member, survey)
    return survey.extent > 0


cdef inline Cut choose_cut(
    const Sapling* sapling, Survey survey, Py_ssize_t middle, Py_ssize_t stop, bint expects_ties, float* keys,
    float* spare,
) noexcept nogil:
    """Both arrays are scratch.

    Slots that tie with the pivot are ordered by the column in which they spread most, and so on. Else a column of
    few values, as tables have, would leave both halves spread over all the others.
    """
    cdef Py_ssize_t i, count = round_up(stop - survey.start, LEAF_BLOCK), wanted = middle - survey.start
    cdef Cut cut = Cut(sketch_column(sapling, survey.widest, survey.start), 0, 0)
    cdef i32v ordered, last = bits_of_f32(splat_f32(INFINITY)), first = bits_of_f32(splat_f32(-INFINITY))
    cdef const float* column
    cdef f32v key, pivot
    if sapling.tree.has_balls:
        cut.keys = write_ball_keys(sapling, survey, stop, keys)
    while True:
        cut.pivot = value_at_rank(cut.keys, count, wanted, expects_ties or cut.tie_breaks, spare)
        if cut.tie_breaks == MOST_TIE_BREAKS or not survey_ties(sapling, cut, &survey):
            return cut
        column, pivot = sketch_column(sapling, survey.widest, survey.start), splat_f32(cut.pivot)
        for i from 0 <= i < count by F32_LANES:
            key = load_f32(cut.keys + i)
            ordered = pick_by_at_most(key, pivot, load_i32(column + i), last)
            store(keys + i, pick_by_at_most(pivot, key, ordered, first))
        cut.keys, cut.tie_breaks = keys, cut.tie_breaks + 1
