"""Screening a batch of queries against the panels, so that only a few rows need measuring.

The panels are visited in rounds, each several times as long as all before it. Within a round the
cutoffs stand still, and the rows that pass them are only shortlisted. Between rounds each query
measures its few most promising rows and tightens its cutoff. The rest wait for the end, when the
cutoff is at its tightest and most of them are dropped unmeasured.
"""

from libc.math cimport INFINITY, sqrt

from algorithms.blocks cimport Block, load_block, measure_panel, open_block, repays_packing, stored_panels, sweep_block
from algorithms.hunt cimport (
    BY_FLOATS, Hunt, Method, Party, check_best, check_by_windows, finish, likely_rank, start_again,
)
from algorithms.probes cimport prepare
from kernels.collector cimport NEAREST
from kernels.frame cimport is_clamped
from kernels.matrix cimport Matrix
from kernels.tile cimport PANEL_ROWS
from kernels.types cimport Scan
from platform.simd cimport F32_LANES


# All set by the Gaussian and MNIST cases of the brute-force benchmark.
cdef enum:
    ROUND_GROWTH_BITS = 2
    LEAST_FIRST_ROUND = 256  # rows


cdef inline double loss_per_row(
    const Hunt* hunt, Py_ssize_t rows_seen, double fraction_seen, double pair_cost
) noexcept nogil:
    """In exact distances: what staying with these codes would cost beyond the next method's tile."""
    cdef Py_ssize_t wasted = hunt.wasted + hunt.shortlist.count - 8 * hunt.collector.k - 64
    if is_clamped(hunt.sight.squared_norm):
        return INFINITY  # its codes bound nothing
    # Survivors thin out as the cutoff tightens, by at least this root of the rows seen.
    return wasted * sqrt(sqrt(fraction_seen)) / max(rows_seen, 1) - pair_cost


cdef inline Py_ssize_t drop_futile(
    const Scan* scan, Hunt** hunts, Py_ssize_t count, Py_ssize_t rows_seen, double fraction_seen
) noexcept nogil:
    """Pass on the hunts whose codes prune too little, if that repays packing anew. Return how many remain."""
    cdef const Matrix* matrix = &scan.searcher.rows
    cdef bint checks_records = scan.components and scan.records != NULL
    cdef double check_cycles = 30 + matrix.columns * (1 if checks_records else matrix.itemsize) / 6.0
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


cdef inline void screen(
    const Party* party, Hunt** hunts, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Take hunts that share a method through the panels. Each ends finished, or ready to start again."""
    cdef Block block
    cdef bint is_stored
    cdef double fraction_seen = 0
    cdef Py_ssize_t i, rank, round_stop, position = start, rounds_left = 0
    cdef Py_ssize_t least_first_round = max(<Py_ssize_t>LEAST_FIRST_ROUND, 4 * hunts[0].collector.k) // PANEL_ROWS
    open_block(&block, party, hunts[0].method != BY_FLOATS, count)
    if party.worker.scratch.exhausted:
        return
    for i from 0 <= i < count by PANEL_ROWS:
        prepare(party, hunts + i, min(count - i, <Py_ssize_t>PANEL_ROWS), block.coded, &block.packer)
    while (stop - start) >> (ROUND_GROWTH_BITS * (rounds_left + 1)) >= least_first_round:
        rounds_left += 1
    while position < stop:
        if block.coded:
            count = drop_futile(party.scan, hunts, count, (position - start) * PANEL_ROWS, fraction_seen)
        round_stop = start + ((stop - start) >> (ROUND_GROWTH_BITS * rounds_left))
        while position < round_stop:
            if count == 0 or party.worker.should_stop(party.worker):
                return
            is_stored = position < stored_panels(party.scan, block.coded)
            if not (is_stored or repays_packing(party.scan, count, block.coded)):
                measure_panel(party, hunts, count, block.packer.dealt, position)
                position += 1
            else:
                load_block(&block, party, position, round_stop)
                sweep_block(party, hunts, count, &block)
                position += block.panels.count
        fraction_seen = <double>(position - start) / (stop - start)
        if position < stop:
            for i in range(count):
                rank = likely_rank(hunts[i], fraction_seen)
                check_best(party, hunts[i], rank, rank)
        rounds_left -= 1
    for i in range(count):
        if hunts[i].collector.goal == NEAREST:
            check_best(party, hunts[i], hunts[i].collector.k, hunts[i].collector.k)
    check_by_windows(party, hunts, count)
    for i in range(count):
        finish(party, hunts[i])
