"""The hot loop of brute force: score a run of panels, and note the few that a query must look at.

A panel begins with one float32 per row for each field of its ``Header``. Scores are written
whether or not they are wanted, and only the count of hits depends on them, so nothing branches.
"""

from libc.stdint cimport int32_t

from kernels.metric cimport *
from kernels.terms cimport *
from kernels.tile cimport *
from kernels.vectors cimport *
from platform.simd cimport *


cdef enum Header:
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
    float cutoff  # a row with a higher score provably loses

cdef struct Panels:
    const f32v* start
    Py_ssize_t count
    Py_ssize_t words  # of each row, beyond the header
    const f32v* veils  # for each row, +inf to hide it and -inf to show it; or NULL

cdef struct Hits:
    f32v* scores  # a panel's worth for each hit
    int32_t* places  # panel * TILE_QUERIES + query


cdef inline Py_ssize_t sweep_with(
    const Scoring* scoring, const Height* height, const Probe* probes, Panels panels, Hits hits
) noexcept nogil:
    cdef const void* queries[TILE_QUERIES]
    cdef f32v[PANEL_VECTORS] base
    cdef f32v[TILE_VECTORS] scores
    cdef i32v[TILE_VECTORS] products
    cdef f32v score, lowest
    cdef const f32v* panel = panels.start
    cdef Py_ssize_t p, count = 0
    cdef int q, v, header = CODE_HEADER_WORDS if Scoring is Codes else FLOAT_HEADER_WORDS
    for q in range(height_of(height)):
        queries[q] = probes[q].words
    for p in range(panels.count):
        if Scoring is Codes:
            code_tile(height, queries, <const i32v*>panel + header * PANEL_VECTORS, panels.words, products)
        for v in range(PANEL_VECTORS):
            base[v] = panel[BASE * PANEL_VECTORS + v]
            if panels.veils != NULL:
                base[v] = max_f32(base[v], panels.veils[p * PANEL_VECTORS + v])
        if Scoring is not Codes:
            float_tile(scoring, height, queries, panel + header * PANEL_VECTORS, panels.words, base, scores)
        for q in range(height_of(height)):
            for v in range(PANEL_VECTORS):
                if Scoring is Codes:
                    score = f32_of_i32(products[q * PANEL_VECTORS + v]) * panel[STEP * PANEL_VECTORS + v]
                    score = fma_f32(score, splat_f32(probes[q].product_weight), base[v])
                    score = fma_f32(panel[ERROR * PANEL_VECTORS + v], splat_f32(probes[q].error_weight), score)
                else:
                    score = scores[q * PANEL_VECTORS + v]
                hits.scores[count * PANEL_VECTORS + v] = score
                if v == 0:
                    lowest = score
                lowest = min_f32(score, lowest)
            hits.places[count] = <int32_t>p * TILE_QUERIES + q
            count += at_most_f32(lowest, splat_f32(probes[q].cutoff)) != 0
        panel += (header + panels.words) * PANEL_VECTORS
    return count


cdef inline Py_ssize_t sweep_any_height(
    const Scoring* scoring, const Probe* probes, bint is_alone, Panels panels, Hits hits
) noexcept nogil:
    if is_alone:
        return sweep_with(scoring, <OneQuery*>NULL, probes, panels, hits)
    return sweep_with(scoring, <AllQueries*>NULL, probes, panels, hits)


cdef inline Py_ssize_t sweep(
    const Metric* metric, bint coded, const Probe* probes, bint is_alone, Panels panels, Hits hits
) noexcept nogil:
    """Score TILE_QUERIES probes, or one alone, and return the number of hits."""
    cdef RoughPowers powers = RoughPowers(<float>metric.p)
    if coded:
        return sweep_any_height(<Codes*>NULL, probes, is_alone, panels, hits)
    if metric.kind in (EUCLIDEAN, SQEUCLIDEAN, COSINE):
        return sweep_any_height(<Squares*>NULL, probes, is_alone, panels, hits)
    if metric.kind == INNER_PRODUCT:
        return sweep_any_height(<Products*>NULL, probes, is_alone, panels, hits)
    if metric.kind == MANHATTAN:
        return sweep_any_height(<Gaps*>NULL, probes, is_alone, panels, hits)
    if metric.kind == HAMMING:
        return sweep_any_height(<Mismatches*>NULL, probes, is_alone, panels, hits)
    if metric.kind == MINKOWSKI and metric.p <= GREATEST_PLAIN_POWER:
        return sweep_any_height(&powers, probes, is_alone, panels, hits)
    return sweep_any_height(<LargestGap*>NULL, probes, is_alone, panels, hits)  # no p-norm is less
