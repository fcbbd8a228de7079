"""Screening a batch of queries against the panels, so that only a few rows need measuring.

The panels are visited in rounds, each several times as long as all before it. Within a round the
cutoffs stand still, and the rows that pass them are only shortlisted. Between rounds each query
measures its few most promising rows and tightens its cutoff. The rest wait for the end, when the
cutoff is at its tightest and most of them are dropped unmeasured.
"""

from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t

from algorithms.bounds cimport *
from algorithms.hunt cimport *
from algorithms.panels cimport *
from kernels.collector cimport NEAREST
from kernels.frame cimport is_clamped, unit_factor, write_image
from kernels.matrix cimport Matrix
from kernels.metric cimport *
from kernels.shortlist cimport Shortlist, append
from kernels.sums cimport fold, sum_of_squares
from kernels.sweep cimport *
from kernels.terms cimport Products
from kernels.tile cimport *
from kernels.types cimport Frame, Scan
from kernels.worker cimport *
from platform.simd cimport *


# All set by the Gaussian and MNIST cases of the brute-force benchmark.
cdef enum:
    ROUND_GROWTH_BITS = 2
    LEAST_FIRST_ROUND = 256  # rows
    BLOCK_FLOATS = 48 << 10  # a block of panels stays in the L2 cache while every query sweeps it
    MOST_BLOCK_PANELS = 2048 // PANEL_ROWS
    LEAST_QUERIES_TO_PACK = 4  # fewer measure a row sooner than they could pack it...
    LEAST_QUERIES_TO_ENCODE = 12  # ...or encode it

# The panels being swept, with scratch for them.
cdef struct Block:
    Panels panels
    int32_t[MOST_BLOCK_PANELS] first_rows
    Deal dealt
    Py_ssize_t most_panels
    bint coded
    Packer packer
    float* packed
    float* veils
    Hits hits


cdef inline void open_block(Block* block, const Party* party, bint coded) noexcept nogil:
    cdef Arena* arena = &party.worker.scratch
    cdef Py_ssize_t size = floats_per_panel(party.scan, coded)
    block.coded = coded
    block.dealt = deal(party.scan.searcher.rows.rows)
    block.panels.words = words_per_row(party.scan, coded)
    block.most_panels = min(divide_up(BLOCK_FLOATS, size), <Py_ssize_t>MOST_BLOCK_PANELS)
    block.packed = <float*>take(arena, block.most_panels * size * sizeof(float))
    block.veils = <float*>take(arena, block.most_panels * PANEL_ROWS * sizeof(float))
    block.hits.scores = <f32v*>take(arena, block.most_panels * TILE_QUERIES * PANEL_ROWS * sizeof(float))
    block.hits.places = <int32_t*>take(arena, block.most_panels * TILE_QUERIES * sizeof(int32_t))
    open_packer(&block.packer, party.scan, arena)


cdef inline Py_ssize_t stored_panels(const Scan* scan, bint coded) noexcept nogil:
    return scan.stored_panels if coded == scan.prefers_codes else 0


cdef inline bint repays_packing(Py_ssize_t queries, bint coded) noexcept nogil:
    return queries >= (LEAST_QUERIES_TO_ENCODE if coded else LEAST_QUERIES_TO_PACK)


cdef inline bint is_shown(const Party* party, Py_ssize_t row) noexcept nogil:
    return row < party.scan.searcher.rows.rows and (party.allowed == NULL or party.allowed[row])


cdef inline void load_block(Block* block, const Party* party, Py_ssize_t position, Py_ssize_t stop) noexcept nogil:
    """Ready as many panels from ``position`` on as fit, packing them if they are not stored."""
    cdef const Scan* scan = party.scan
    cdef Py_ssize_t p, lane, size = floats_per_panel(scan, block.coded), stored = stored_panels(scan, block.coded)
    cdef Py_ssize_t first_row = first_row_at(block.dealt, position)
    block.panels.count = min(block.most_panels, (min(stop, stored) if position < stored else stop) - position)
    block.panels.start = <f32v*>(scan.panels + position * size if position < stored else block.packed)
    block.panels.veils = NULL if party.allowed == NULL else <f32v*>block.veils
    for p in range(block.panels.count):
        block.first_rows[p] = <int32_t>first_row
        if position >= stored:
            pack_panel(scan, block.coded, first_row, &block.packer, block.packed + p * size)
        if party.allowed != NULL:
            for lane in range(PANEL_ROWS):
                block.veils[p * PANEL_ROWS + lane] = INFINITY * <float>(
                    1 - 2 * is_shown(party, first_row + lane * block.dealt.panel_count)
                )
        first_row += block.dealt.stride
        if first_row >= block.dealt.panel_count:
            first_row -= block.dealt.panel_count


cdef inline void shortlist_hits(const Party* party, Hunt** group, const Block* block) noexcept nogil:
    cdef i32v rows, lane_steps = lane_numbers_i32() * <int32_t>block.dealt.panel_count
    cdef Shortlist shortlist
    cdef f32v scores, cutoff
    cdef Hunt* hunt
    cdef Py_ssize_t hit
    cdef int v
    for hit in range(block.hits.count):
        hunt = group[<unsigned>block.hits.places[hit] % TILE_QUERIES]
        if hunt.shortlist.count > party.shortlist_capacity - PANEL_ROWS:
            shorten(party, hunt, party.shortlist_capacity // 2)
        shortlist, cutoff = hunt.shortlist, splat_f32(hunt.probe.cutoff)
        rows = lane_steps + block.first_rows[<unsigned>block.hits.places[hit] // TILE_QUERIES]
        for v in range(PANEL_VECTORS):
            scores = block.hits.scores[hit * PANEL_VECTORS + v]
            append(&shortlist, scores, rows + <int32_t>(v * F32_LANES * block.dealt.panel_count), at_most_f32(scores, cutoff))
        hunt.shortlist.count = shortlist.count


cdef inline void sweep_block(const Party* party, Hunt** hunts, Py_ssize_t count, Block* block) noexcept nogil:
    cdef Probe[TILE_QUERIES] probes
    cdef Py_ssize_t first, q
    for first from 0 <= first < count by TILE_QUERIES:
        for q in range(TILE_QUERIES):
            probes[q] = hunts[min(first + q, count - 1)].probe
            if first + q >= count:
                probes[q].cutoff = NAN  # not even -inf passes
        sweep(&party.scan.searcher.metric, block.coded, probes, first + 1 == count, block.panels, &block.hits)
        shortlist_hits(party, hunts + first, block)


cdef inline void measure_panel(const Party* party, Hunt** hunts, Py_ssize_t count, Deal dealt, Py_ssize_t position) noexcept nogil:
    cdef int32_t[PANEL_ROWS] rows
    cdef Py_ssize_t i, shown = 0, row = first_row_at(dealt, position)
    for i in range(PANEL_ROWS):
        rows[shown] = <int32_t>row
        shown += is_shown(party, row)
        row += dealt.panel_count
    for i in range(count):
        check_rows(party, hunts[i], rows, shown)


cdef inline void write_query_image(const Scan* scan, Hunt* hunt, const double* zeros, float* image) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    cdef const double* centre = scan.frame.centre
    cdef Frame frame = scan.frame
    cdef double factor = unit_factor(hunt.point.squared_norm)  # 1 unless the metric is angular
    if metric.kind == INNER_PRODUCT:
        # -q.x = -q.(x - centre) - q.centre. The formula rounds by under exact_rounding * |q| |x|: the
        # part due to the centre is allowed for here, and the row's own error dwarfs the rest.
        frame = Frame(<double*>zeros, 1)
        hunt.sight.product_scale = factor * scan.frame.scale
        hunt.sight.product_shift = fold(<Products*>NULL, hunt.point.values, centre, metric.columns) + (
            4 * exact_rounding(metric.columns) * sqrt(hunt.point.squared_norm * sum_of_squares(centre, metric.columns))
        )
        if hunt.method == BY_FLOATS:
            factor = -factor
    hunt.sight.squared_norm = write_image(&frame, hunt.point.values, factor, metric.columns, image)


cdef inline void prepare(const Party* party, Hunt** hunts, Py_ssize_t count, Block* block) noexcept nogil:
    """Give up to a panel's worth of hunts their images or codes, and their first cutoffs."""
    cdef const Scan* scan = party.scan
    cdef Packer* packer = &block.packer
    cdef Py_ssize_t i, width = padded(scan.searcher.rows.columns)
    cdef Hunt* hunt
    for i in range(count):
        write_query_image(scan, hunts[i], packer.values, packer.images + i * width if block.coded else <float*>hunts[i].words)
        packer.squared_norms[i] = hunts[i].sight.squared_norm
    if block.coded:
        project_images(scan, packer, count)
    for i in range(count):
        hunt = hunts[i]
        if block.coded:
            hunt.sight.code = encode_image(scan, packer, i, True, hunt.words)
        hunt.probe.words = hunt.words
        aim(party, hunt)


cdef inline double loss_per_row(const Hunt* hunt, Py_ssize_t rows_seen, double fraction_seen, double pair_cost) noexcept nogil:
    """In exact distances: what staying with these codes would cost beyond the next method's tile."""
    cdef Py_ssize_t wasted = hunt.measured + hunt.shortlist.count - hunt.collector.accepted - 8 * hunt.collector.k - 64
    if is_clamped(hunt.sight.squared_norm):
        return INFINITY  # its codes bound nothing
    # Survivors thin out as the cutoff tightens, by at least this root of the rows seen.
    return wasted * sqrt(sqrt(fraction_seen)) / max(rows_seen, 1) - pair_cost


cdef inline Py_ssize_t drop_futile(
    const Scan* scan, Hunt** hunts, Py_ssize_t count, Py_ssize_t rows_seen, double fraction_seen
) noexcept nogil:
    """Pass on the hunts whose codes prune too little, if that repays packing anew. Return how many remain."""
    cdef const Matrix* matrix = &scan.searcher.rows
    cdef double check_cycles = 30 + matrix.columns * matrix.itemsize / 6.0
    cdef double pair_cost = (4.0 + matrix.columns) / (F32_LANES * (8 if scan.components else 2)) / check_cycles
    cdef double loss = 0
    cdef Py_ssize_t i, kept = 0
    for i in range(count):
        loss += max(loss_per_row(hunts[i], rows_seen, fraction_seen, pair_cost), 0.0)
    if loss * check_cycles < 60 + matrix.columns:
        return count
    for i in range(count):
        if loss_per_row(hunts[i], rows_seen, fraction_seen, pair_cost) > 0:
            start_again(hunts[i], <Method>(hunts[i].method + 1))
        else:
            hunts[kept] = hunts[i]
            kept += 1
    return kept


cdef inline void screen(const Party* party, Hunt** hunts, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Take hunts that share a method through the panels. Each ends finished, or ready to start again."""
    cdef Block block
    cdef Py_ssize_t i, rank, round_stop, position = start, rounds_left = 0
    cdef Py_ssize_t least_first_round = max(<Py_ssize_t>LEAST_FIRST_ROUND, 4 * hunts[0].collector.k) // PANEL_ROWS
    open_block(&block, party, hunts[0].method != BY_FLOATS)
    if party.worker.scratch.exhausted:
        return
    for i from 0 <= i < count by PANEL_ROWS:
        prepare(party, hunts + i, min(count - i, <Py_ssize_t>PANEL_ROWS), &block)
    while (stop - start) >> (ROUND_GROWTH_BITS * (rounds_left + 1)) >= least_first_round:
        rounds_left += 1
    while position < stop:
        if block.coded:
            count = drop_futile(party.scan, hunts, count, (position - start) * PANEL_ROWS, <double>(position - start) / (stop - start))
        round_stop = start + ((stop - start) >> (ROUND_GROWTH_BITS * rounds_left))
        while position < round_stop:
            if count == 0 or party.worker.should_stop(party.worker):
                return
            if not repays_packing(count, block.coded) and position >= stored_panels(party.scan, block.coded):
                measure_panel(party, hunts, count, block.dealt, position)
                position += 1
            else:
                load_block(&block, party, position, round_stop)
                sweep_block(party, hunts, count, &block)
                position += block.panels.count
        if position < stop:
            for i in range(count):
                rank = likely_rank(hunts[i], <double>(position - start) / (stop - start))
                check_best(party, hunts[i], rank, rank)
        rounds_left -= 1
    for i in range(count):
        if hunts[i].collector.goal == NEAREST:
            check_best(party, hunts[i], hunts[i].collector.k, hunts[i].collector.k)
    check_by_windows(party, hunts, count)
    for i in range(count):
        finish(party, hunts[i])
