"""Taking hunts through one block of panels, which stays in the cache while they all sweep it."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport UINT64_MAX, int32_t, uint64_t

from algorithms.dealing cimport Deal, first_row_after, first_row_at
from algorithms.hunt cimport Hunt, Party, check_rows, shorten
from algorithms.panels cimport Packer, floats_per_panel, open_packer, pack_panel, packs_as_given, words_per_row
from kernels.exact cimport MOST_MEASURED
from kernels.glance cimport allows_glances
from kernels.metric cimport MINKOWSKI, TO_UNIT_LENGTH
from kernels.shortlist cimport Shortlist, append
from kernels.sweep cimport Hits, Panels, Probe, sweep
from kernels.tile cimport PANEL_ROWS, TILE_QUERIES
from kernels.types cimport Scan, Visibility, hides_rows, is_visible
from kernels.worker cimport PADDING, Arena, divide_up, take
from platform.simd cimport *


# Set by the Gaussian and small-jobs cases of the benchmarks.
cdef enum:
    BLOCK_FLOATS = 48 << 10  # well within any L2 cache
    MOST_BLOCK_PANELS = 2048 // PANEL_ROWS
    LEAST_QUERIES_TO_VEIL = 4
    LEAST_QUERIES_TO_PACK = 7  # fewer measure a row, or glance at it, sooner than they could pack it...
    LEAST_QUERIES_TO_TRANSPOSE = 3  # ...or pack it as given...
    LEAST_QUERIES_TO_ENCODE = 14  # ...or encode it
    SLOW_MEASURING = 4  # where rows are measured one by one

# The panels being swept, with scratch for them.
cdef struct Block:
    Panels panels
    int32_t[MOST_BLOCK_PANELS] first_rows
    Py_ssize_t most_panels
    bint coded
    bint hides_late  # asks only about the rows that pass, in place of veils for all
    uint64_t[MOST_BLOCK_PANELS] real_lanes
    Packer packer
    float* packed
    float* veils
    Hits hits


cdef inline void open_block(Block* block, const Party* party, bint coded, Py_ssize_t queries) noexcept nogil:
    cdef Arena* arena = &party.worker.scratch
    cdef Py_ssize_t size = floats_per_panel(party.scan, coded)
    cdef const Visibility* visibility = &party.visibility
    block.coded = coded
    block.hides_late = visibility.allowed != NULL and (visibility.hidden_up_to > 0 or queries < LEAST_QUERIES_TO_VEIL)
    block.panels.words = words_per_row(party.scan, coded)
    block.most_panels = min(divide_up(BLOCK_FLOATS, size), <Py_ssize_t>MOST_BLOCK_PANELS)
    block.packed = <float*>take(arena, block.most_panels * size * sizeof(float))
    block.veils = <float*>take(arena, block.most_panels * PANEL_ROWS * sizeof(float))
    block.hits.scores = <f32v*>take(arena, block.most_panels * TILE_QUERIES * PANEL_ROWS * sizeof(float))
    block.hits.places = <int32_t*>take(arena, block.most_panels * TILE_QUERIES * sizeof(int32_t))
    open_packer(&block.packer, party.scan, arena)


cdef inline Py_ssize_t stored_panels(const Scan* scan, bint coded) noexcept nogil:
    return scan.stored_panels if coded == scan.prefers_codes else 0


cdef inline bint repays_packing(const Scan* scan, Py_ssize_t queries, bint coded) noexcept nogil:
    if scan.searcher.metric.kind == MINKOWSKI or scan.searcher.metric.mapping > TO_UNIT_LENGTH:
        queries *= SLOW_MEASURING
    if coded:
        return queries >= LEAST_QUERIES_TO_ENCODE
    if packs_as_given(scan) and not allows_glances(&scan.searcher.metric, &scan.searcher.rows):
        return queries >= LEAST_QUERIES_TO_TRANSPOSE
    return queries >= LEAST_QUERIES_TO_PACK


cdef inline bint is_shown(const Party* party, Py_ssize_t row) noexcept nogil:
    return row < party.scan.searcher.rows.rows and is_visible(&party.visibility, row)


cdef inline void load_block(Block* block, const Party* party, Py_ssize_t position, Py_ssize_t stop) noexcept nogil:
    """Ready as many panels from ``position`` on as fit, packing them if they are not stored."""
    cdef const Scan* scan = party.scan
    cdef Py_ssize_t p, lane, size = floats_per_panel(scan, block.coded), stored = stored_panels(scan, block.coded)
    cdef Deal dealt = block.packer.dealt
    cdef Py_ssize_t first_row = first_row_at(dealt, position)
    cdef Py_ssize_t full_lanes = scan.searcher.rows.rows // dealt.panel_count
    cdef Py_ssize_t longer_panels = scan.searcher.rows.rows - full_lanes * dealt.panel_count
    block.panels.count = min(block.most_panels, (min(stop, stored) if position < stored else stop) - position)
    block.panels.start = <f32v*>(scan.panels + position * size if position < stored else block.packed)
    block.panels.veils = <f32v*>block.veils if hides_rows(&party.visibility) and not block.hides_late else NULL
    for p in range(block.panels.count):
        block.first_rows[p] = <int32_t>first_row
        block.real_lanes[p] = UINT64_MAX >> (64 - full_lanes - (first_row < longer_panels))
        if position >= stored:
            pack_panel(scan, block.coded, first_row, &block.packer, block.packed + p * size)
        if block.panels.veils != NULL:
            for lane in range(PANEL_ROWS):
                block.veils[p * PANEL_ROWS + lane] = INFINITY * <float>(
                    1 - 2 * is_shown(party, first_row + lane * dealt.panel_count)
                )
        first_row = first_row_after(dealt, first_row)


cdef inline uint64_t shown_lanes(const Party* party, int32_t first_row, int32_t step, uint64_t mask) noexcept nogil:
    cdef uint64_t rest = mask
    while rest:
        mask ^= <uint64_t>(not is_visible(&party.visibility, first_row + lowest_bit(rest) * step)) << lowest_bit(rest)
        rest &= rest - 1
    return mask


cdef inline void shortlist_hits(const Party* party, Hunt** group, const Block* block) noexcept nogil:
    cdef int32_t first_row, step = <int32_t>block.packer.dealt.panel_count
    cdef const f32v* scores
    cdef Shortlist shortlist
    cdef uint64_t passed
    cdef Hunt* hunt
    cdef Py_ssize_t hit
    cdef int v, lane
    for hit in range(block.hits.count):
        hunt = group[<unsigned>block.hits.places[hit] % TILE_QUERIES]
        if hunt.shortlist.count > party.shortlist_capacity - PANEL_ROWS:
            shorten(party, hunt, party.shortlist_capacity // 2)
        first_row = block.first_rows[<unsigned>block.hits.places[hit] // TILE_QUERIES]
        shortlist, scores, passed = hunt.shortlist, block.hits.scores + hit * PANEL_VECTORS, 0
        for v in range(PANEL_VECTORS):
            passed |= <uint64_t>at_most_f32(scores[v], splat_f32(hunt.probe.cutoff)) << v * F32_LANES
        passed &= block.real_lanes[<unsigned>block.hits.places[hit] // TILE_QUERIES]  # whatever a file's panels say
        if block.hides_late:
            passed = shown_lanes(party, first_row, step, passed)
        if passed != 0 and passed & (passed - 1) == 0:  # one row: the usual case
            lane = lowest_bit(passed)
            shortlist.scores[shortlist.count] = (<const float*>scores)[lane]
            shortlist.rows[shortlist.count] = first_row + lane * step
            shortlist.count += 1
        else:
            for v in range(PANEL_VECTORS):
                append(
                    &shortlist, scores[v], (lane_numbers_i32() + v * F32_LANES) * step + first_row,
                    (passed >> v * F32_LANES) & ((1 << F32_LANES) - 1),
                )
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


cdef inline void measure_panel(
    const Party* party, Hunt** hunts, Py_ssize_t count, Deal dealt, Py_ssize_t position
) noexcept nogil:
    cdef int32_t[MOST_MEASURED + PADDING] rows
    cdef Py_ssize_t i, _lane, shown = 0, row = first_row_at(dealt, position)
    for _lane in range(PANEL_ROWS):
        rows[shown] = <int32_t>row
        shown += is_shown(party, row)
        row += dealt.panel_count
    for i in range(count):
        check_rows(party, hunts[i], rows, shown)
