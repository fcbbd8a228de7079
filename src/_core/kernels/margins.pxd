"""Bounding the distances from a panel of points to a span of centres, from above and from below.

Lanes are points. Write x and c for two images (frame.pxd), X and C for their decoded codes, and
e_x, e_c for those codes' errors. Since x.c = X.C + (x - X).c + X.(c - C), Cauchy-Schwarz gives

    | |x - c|^2 - |x|^2 - (|c|^2 - 2 X.C) |  <=  2 e_x (|c| + e_c) + 2 |x| e_c.

The bracket is the *score*, and the right side its *doubt*. Rounding changes a score, and its sum with
|x|^2, by under 2^-19 |c|^2, which is added to the doubt, plus ``rough_rounding`` times |x|^2, which sets the
point's two offsets apart. Without codes, the score is the float32 tile's |x - c|^2,
and the offsets allow only for underflow.

The root of a score plus an offset is then the images' distance, to a factor of ``stretch``. An image
lies within 2^-24 of its own norm from its x', and |c| <= |x| + |x - c|, so a further ``blur`` of 2^-22 |x|
turns that into the true distance. Each margin has room to spare for the roundings here, and for those of
the exact distance. Clamped images are nearer than their points: they have an infinite blur if they are
a lane's, and else lie beyond 2^38, where upper bounds become infinite.
"""

from libc.float cimport FLT_MAX
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from kernels.cluster_types cimport (
    CODE_RECORDS, CentreTerms, Codebook, Points, centre_code_bytes, centre_in, centre_values, point_record_bytes,
)
from kernels.codes cimport Code, append_run_starts, code_words, encode
from kernels.frame cimport is_clamped, write_image
from kernels.metric cimport two_to
from kernels.reading cimport read_fast
from kernels.sums cimport sum_of_squares
from kernels.sweep cimport CODE_HEADER_WORDS
from kernels.terms cimport Squares
from kernels.tile cimport (
    FETCHED_ROWS, PANEL_ROWS, TILE_QUERIES, TILE_VECTORS, AllQueries, code_tile, float_rounding, float_tile,
    rough_rounding, write_panel,
)
from kernels.worker cimport Worker, padded, take_zeroed
from platform.simd cimport *


cdef struct Margins:
    f32v low_offset
    f32v high_offset
    f32v blur
    f32v stretch

# A panel of points, ready to be scored.
cdef struct Lineup:
    f32v* panel
    const void* next_records[PANEL_ROWS]
    Margins[PANEL_VECTORS] margins
    f32v[PANEL_VECTORS] norms


cdef inline f32v infinite_if_far(f32v distances) noexcept nogil:
    """From 2^38 up, by overflow."""
    return distances * splat_f32(<float>two_to(90)) * splat_f32(<float>two_to(-90))


cdef inline Margins margins_for(f32v squared_norms, bint coded, double rounding) noexcept nogil:
    """``rounding`` is that of the float32 sums: the norms' with codes, and else the scores'."""
    cdef f32v offset = squared_norms if coded else splat_f32(0)
    cdef f32v fuzz = fma_f32(offset, splat_f32(<float>(rounding + two_to(-19))), splat_f32(<float>two_to(-100)))
    cdef f32v blur = infinite_if_far(sqrt_f32(squared_norms)) * splat_f32(<float>two_to(-22))
    return Margins(offset - fuzz, offset + fuzz, blur, splat_f32(<float>(1 + rounding)))


cdef inline f32v upper_of(const Margins* margins, f32v scores) noexcept nogil:
    return infinite_if_far(
        fma_f32(sqrt_f32(max_f32(scores + margins.high_offset, splat_f32(0))), margins.stretch, margins.blur)
    )


cdef inline f32v lower_of(const Margins* margins, f32v scores) noexcept nogil:
    cdef f32v shrink = splat_f32(2) - margins.stretch
    return sqrt_f32(max_f32(scores + margins.low_offset, splat_f32(0))) * shrink - margins.blur


cdef inline f32v cutoff_for(const Margins* margins, f32v distances) noexcept nogil:
    """A centre with a higher low score is further than that."""
    cdef f32v reach = (distances + margins.blur) * margins.stretch
    return reach * reach - margins.low_offset


cdef inline void fill_place(
    const Points* points, const Codebook* codebook, Py_ssize_t place, Worker* worker
) noexcept nogil:
    """With its centre's image and code. Places past the last centre score 2^120.

    The weights of the doubt are 2.01, not 2, which covers their own rounding and that of the norms.
    """
    cdef Py_ssize_t columns = points.rows.columns
    cdef float* image = codebook.images + place * padded(columns)
    cdef double* values = <double*>take_zeroed(&worker.scratch, padded(columns) * sizeof(double))
    cdef char* codes
    cdef double squared_norm = two_to(120), norm
    cdef Code code = Code(0, 0, 0, 0)
    if values == NULL:
        return
    if place < codebook.centres.rows:
        memcpy(values, centre_values(codebook, centre_in(codebook, place)), columns * sizeof(double))
        squared_norm = write_image(&points.frame, values, columns, image)
        if is_clamped(squared_norm):
            read_fast(image, sizeof(float), columns, values)
            squared_norm = sum_of_squares(values, columns)
    else:
        image[0] = <float>two_to(60)
    if points.form == CODE_RECORDS:
        codes, norm = codebook.codes + place * centre_code_bytes(columns), sqrt(squared_norm)
        if place < codebook.centres.rows:
            code = encode(image, columns, True, codes)
            append_run_starts(<int32_t*>codes, columns)
        codebook.terms[place] = CentreTerms(
            <float>squared_norm, <float>(-2 * code.step), <float>(2.01 * (norm + code.error)),
            <float>(2.01 * code.error), <float>(squared_norm * two_to(-19)),
        )


cdef inline size_t lineup_bytes(const Points* points) noexcept nogil:
    return PANEL_ROWS * point_record_bytes(points)


cdef inline never_inlined line_up(const Points* points, const void** records, Lineup* lineup) noexcept nogil:
    """The records are followed by the next panel's."""
    cdef Py_ssize_t j, columns = points.rows.columns
    cdef bint coded = points.form == CODE_RECORDS
    cdef f32v code_blur = splat_f32(<float>(sqrt(columns) * two_to(-15)))
    cdef f32v[PANEL_VECTORS] squared_norms
    cdef f32v* panel = lineup.panel
    cdef f32v* residuals
    cdef int v
    for j in range(PANEL_ROWS):  # the tiles fetch the rest, but those of short records end too soon
        lineup.next_records[j] = records[PANEL_ROWS + j]
        prefetch(records[PANEL_ROWS + j])
    write_panel(records, CODE_HEADER_WORDS + code_words(columns) if coded else columns, panel)
    for v in range(PANEL_VECTORS):
        squared_norms[v] = panel[v] if coded else splat_f32(0)
    if not coded:
        for j in range(columns):
            for v in range(PANEL_VECTORS):
                squared_norms[v] = fma_f32(panel[j * PANEL_VECTORS + v], panel[j * PANEL_VECTORS + v], squared_norms[v])
    for v in range(PANEL_VECTORS):
        lineup.norms[v] = sqrt_f32(squared_norms[v])
        lineup.margins[v] = margins_for(
            squared_norms[v], coded, rough_rounding(columns) if coded else float_rounding(columns)
        )
    if coded:  # residuals become errors, with the blur of fit_step
        for v in range(PANEL_VECTORS):
            residuals = lineup.panel + 2 * PANEL_VECTORS + v
            residuals[0] = (sqrt_f32(residuals[0]) + code_blur) * lineup.panel[PANEL_VECTORS + v]


cdef inline const void** to_fetch(const Lineup* lineup, int place) noexcept nogil:
    """Each tile of a span prefetches a part of the next panel."""
    return <const void**>&lineup.next_records[<unsigned>place // TILE_QUERIES * FETCHED_ROWS % PANEL_ROWS]


cdef inline never_inlined score_by_floats(
    const Lineup* lineup, const float* images, Py_ssize_t columns, int count, f32v* lows, f32v* least_highs
) noexcept nogil:
    cdef const void* tile[TILE_QUERIES]
    cdef f32v[PANEL_VECTORS] zeros
    cdef f32v[TILE_VECTORS] sums
    cdef int first, i
    for i in range(PANEL_VECTORS):
        zeros[i] = splat_f32(0)
    for first from 0 <= first < count by TILE_QUERIES:
        for i in range(TILE_QUERIES):
            tile[i] = images + (first + i) * padded(columns)
        float_tile(<Squares*>NULL, <AllQueries*>NULL, tile, lineup.panel, columns, zeros, sums, to_fetch(lineup, first))
        for i in range(TILE_VECTORS):
            lows[first * PANEL_VECTORS + i] = sums[i]
        for i in range(TILE_VECTORS - PANEL_VECTORS):
            sums[i + PANEL_VECTORS] = min_f32(sums[i], sums[i + PANEL_VECTORS])
        for i in range(PANEL_VECTORS):
            least_highs[i] = min_f32(sums[TILE_VECTORS - PANEL_VECTORS + i], least_highs[i])


cdef inline never_inlined score_by_codes(
    const Lineup* lineup, const char* codes, const CentreTerms* terms, Py_ssize_t columns, int count, f32v* lows,
    f32v* least_highs,
) noexcept nogil:
    cdef const f32v* steps = lineup.panel + PANEL_VECTORS
    cdef const f32v* errors = lineup.panel + 2 * PANEL_VECTORS
    cdef const i32v* words = <const i32v*>lineup.panel + CODE_HEADER_WORDS * PANEL_VECTORS
    cdef const void* tile[TILE_QUERIES]
    cdef i32v[TILE_VECTORS] products
    cdef const CentreTerms* term
    cdef f32v score, doubt, least
    cdef int first, i, v
    for first from 0 <= first < count by TILE_QUERIES:
        for i in range(TILE_QUERIES):
            tile[i] = codes + (first + i) * centre_code_bytes(columns)
        code_tile(<AllQueries*>NULL, tile, words, code_words(columns), products, to_fetch(lineup, first))
        for v in range(PANEL_VECTORS):
            least = least_highs[v]
            for i in range(TILE_QUERIES):
                term = terms + first + i
                score = f32_of_i32(products[i * PANEL_VECTORS + v]) * steps[v]
                score = fma_f32(score, splat_f32(term.product_weight), splat_f32(term.squared_norm))
                doubt = fma_f32(lineup.norms[v], splat_f32(term.norm_weight), splat_f32(term.least_doubt))
                doubt = fma_f32(errors[v], splat_f32(term.error_weight), doubt)
                lows[(first + i) * PANEL_VECTORS + v] = score - doubt
                least = min_f32(score + doubt, least)
            least_highs[v] = least


cdef inline void score_span(
    const Points* points, const Codebook* codebook, const Lineup* lineup, Py_ssize_t place, int count, f32v* lows,
    f32v* least_highs,
) noexcept nogil:
    """Each score less its doubt, for up to SPAN_PLACES places; and each lane's least score plus doubt."""
    cdef Py_ssize_t v, columns = points.rows.columns
    for v in range(PANEL_VECTORS):
        least_highs[v] = splat_f32(FLT_MAX)
    if points.form == CODE_RECORDS:
        score_by_codes(
            lineup, codebook.codes + place * centre_code_bytes(columns), codebook.terms + place, columns, count, lows,
            least_highs,
        )
    else:
        score_by_floats(lineup, codebook.images + place * padded(columns), columns, count, lows, least_highs)


cdef inline always_inlined sift_span(
    const f32v* lows, int count, const f32v* cutoffs, i32v* passed, f32v* least, f32v* least_failed
) noexcept nogil:
    """For each lane, a bit for each place within its cutoff. Either array of least scores may be NULL."""
    cdef i32v[PANEL_VECTORS] bits
    cdef f32v[PANEL_VECTORS] all
    cdef f32v[PANEL_VECTORS] failed
    cdef i32v bit = splat_i32(1)
    cdef f32v low
    cdef int i, v
    for v in range(PANEL_VECTORS):
        bits[v], all[v], failed[v] = splat_i32(0), splat_f32(FLT_MAX), splat_f32(FLT_MAX)
    for i in range(count):
        for v in range(PANEL_VECTORS):
            low = lows[i * PANEL_VECTORS + v]
            bits[v] = pick_by_at_most(low, cutoffs[v], bits[v] | bit, bits[v])
            failed[v] = min_if_above(low, cutoffs[v], failed[v])
            all[v] = min_f32(low, all[v])
        bit = bit + bit
    for v in range(PANEL_VECTORS):
        passed[v] = bits[v]
        if least != NULL:
            least[v] = all[v]
        if least_failed != NULL:
            least_failed[v] = failed[v]
