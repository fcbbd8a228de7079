"""The hot loop of brute force: score a run of panels, and note the few that a query must look at.

A panel begins with one float32 per row for each field of its header. Scores are compared in
registers, and one branch for each tile decides whether any of them is written.
"""

from libc.stdint cimport int32_t

from kernels.metric cimport (
    EUCLIDEAN, GREATEST_PLAIN_POWER, HAMMING, INNER_PRODUCT, MANHATTAN, MINKOWSKI, SQEUCLIDEAN, Metric,
)
from kernels.terms cimport Gaps, LargestGap, Mismatches, Products, RoughPowers, Squares
from kernels.tile cimport TILE_QUERIES, TILE_VECTORS, AllQueries, Height, OneQuery, code_tile, float_tile, height_of
from kernels.vectors cimport integer_lane_sum
from platform.simd cimport *


# The fields of a header.
cdef enum:
    BASE  # what a row's score starts from: +inf where there is no row
    STEP  # codes only: what one unit of the row's code is worth
    ERROR  # codes only: how far the code may lie from the row

cdef enum:
    FLOAT_HEADER_WORDS = 1
    CODE_HEADER_WORDS = 3

cdef struct Codes:
    char unused

ctypedef fused Scoring:
    Codes
    Squares
    Gaps
    LargestGap
    Mismatches
    Products
    RoughPowers

# A query as the sweep sees it. With codes, its score for a row is
#     BASE + product_weight * STEP * (product of the codes) + error_weight * ERROR
cdef struct Probe:
    const void* words
    float product_weight
    float error_weight
    int32_t offset_product  # for passes_alone: ROW_CODE_OFFSET times the sum of its codes
    float cutoff  # a row with a higher score provably loses

cdef struct Panels:
    const f32v* start
    Py_ssize_t count
    Py_ssize_t words  # of each row, beyond the header
    const f32v* veils  # for each row, +inf to hide it and -inf to show it; or NULL

cdef struct Hits:
    f32v* scores  # a panel's worth for each hit
    int32_t* places  # panel * TILE_QUERIES + query
    Py_ssize_t count


cdef inline always_inlined score_codes(
    const Height* height, const Probe* probes, const f32v* panel, const f32v* base, const i32v* products, f32v* scores
) noexcept nogil:
    cdef f32v score
    cdef int q, v
    for v in range(PANEL_VECTORS):
        for q in range(height_of(height)):
            score = f32_of_i32(products[q * PANEL_VECTORS + v]) * panel[STEP * PANEL_VECTORS + v]
            score = fma_f32(score, splat_f32(probes[q].product_weight), base[v])
            scores[q * PANEL_VECTORS + v] = fma_f32(
                panel[ERROR * PANEL_VECTORS + v], splat_f32(probes[q].error_weight), score
            )


cdef inline never_inlined sweep_with(
    const Scoring* scoring, const Height* height, const Probe* probes, Panels panels, Hits* found
) noexcept nogil:
    cdef Hits hits = found[0]
    cdef const void* queries[TILE_QUERIES]
    cdef f32v[PANEL_VECTORS] base
    cdef f32v[TILE_VECTORS] scores
    cdef i32v[TILE_VECTORS] products
    cdef unsigned[TILE_QUERIES] is_hit
    cdef unsigned any_hit
    cdef f32v lowest
    cdef const f32v* panel = panels.start
    cdef Py_ssize_t p, count = 0
    cdef int q, v, header = CODE_HEADER_WORDS if Scoring is Codes else FLOAT_HEADER_WORDS
    for q in range(height_of(height)):
        queries[q] = probes[q].words
    for p in range(panels.count):
        if Scoring is Codes:
            code_tile(height, queries, <const i32v*>panel + header * PANEL_VECTORS, panels.words, products, NULL)
        for v in range(PANEL_VECTORS):
            base[v] = panel[BASE * PANEL_VECTORS + v]
            if panels.veils != NULL:
                base[v] = max_f32(base[v], panels.veils[p * PANEL_VECTORS + v])
        if Scoring is not Codes:
            float_tile(scoring, height, queries, panel + header * PANEL_VECTORS, panels.words, base, scores, NULL)
        else:
            score_codes(height, probes, panel, base, products, scores)
        any_hit = 0
        for q in range(height_of(height)):
            lowest = scores[q * PANEL_VECTORS]
            for v in range(1, PANEL_VECTORS):
                lowest = min_f32(scores[q * PANEL_VECTORS + v], lowest)
            is_hit[q] = at_most_f32(lowest, splat_f32(probes[q].cutoff))
            any_hit |= is_hit[q]
        if any_hit:
            for q in range(height_of(height)):
                for v in range(PANEL_VECTORS):
                    hits.scores[count * PANEL_VECTORS + v] = scores[q * PANEL_VECTORS + v]
                hits.places[count] = <int32_t>p * TILE_QUERIES + q
                count += is_hit[q] != 0
        panel += (header + panels.words) * PANEL_VECTORS
    found.count = count


cdef inline void sweep_any_height(
    const Scoring* scoring, const Probe* probes, bint is_alone, Panels panels, Hits* hits
) noexcept nogil:
    if is_alone:
        sweep_with(scoring, <OneQuery*>NULL, probes, panels, hits)
    else:
        sweep_with(scoring, <AllQueries*>NULL, probes, panels, hits)


cdef inline void sweep(
    const Metric* metric, bint coded, const Probe* probes, bint is_alone, Panels panels, Hits* hits
) noexcept nogil:
    """Score TILE_QUERIES probes, or one alone."""
    cdef RoughPowers powers = RoughPowers(<float>metric.p)
    if coded:
        sweep_any_height(<Codes*>NULL, probes, is_alone, panels, hits)
    elif metric.image_kind in (EUCLIDEAN, SQEUCLIDEAN):
        sweep_any_height(<Squares*>NULL, probes, is_alone, panels, hits)
    elif metric.image_kind == INNER_PRODUCT:
        sweep_any_height(<Products*>NULL, probes, is_alone, panels, hits)
    elif metric.image_kind == MANHATTAN:
        sweep_any_height(<Gaps*>NULL, probes, is_alone, panels, hits)
    elif metric.image_kind == HAMMING:
        sweep_any_height(<Mismatches*>NULL, probes, is_alone, panels, hits)
    elif metric.image_kind == MINKOWSKI and metric.p <= GREATEST_PLAIN_POWER:
        sweep_any_height(&powers, probes, is_alone, panels, hits)
    else:
        sweep_any_height(<LargestGap*>NULL, probes, is_alone, panels, hits)  # no p-norm is less


cdef inline bint passes_alone(
    const Probe* probe, const float* header, const char* codes, Py_ssize_t width
) noexcept nogil:
    """Score one row's codes, with lanes along the row. The probe's words are zero up to a whole vector."""
    cdef i32v query, products = splat_i32(0), zeros = splat_i32(0)
    cdef Py_ssize_t j
    cdef float score
    for j from 0 <= j < width by 4 * F32_LANES:
        query = load_i32(<const char*>probe.words + j)
        products = products + widen_sums(dot_bytes(zeros, load_i32(codes + j), query))
    score = header[STEP] * <float>(integer_lane_sum(products) - probe.offset_product)
    return header[BASE] + probe.product_weight * score + probe.error_weight * header[ERROR] <= probe.cutoff
