"""Brute force: each query of a batch goes by codes, by floats or by plain measuring, whichever pays."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from algorithms.blocks cimport repays_packing, stored_panels
from algorithms.dealing cimport panel_count
from algorithms.duel cimport settle_by_duels, suits_duels
from algorithms.hunt cimport (
    BY_CODES, BY_FLOATS, BY_MEASURING, BY_PROJECTED_CODES, FINISHED, Hunt, Method, Party, check_rows, finish,
    start_again,
)
from algorithms.panels cimport without_basis
from algorithms.screen cimport screen
from kernels.collector cimport OFFER_SIZE
from kernels.exact cimport Point, make_point, point_scratch_bytes
from kernels.glance cimport allows_glances
from kernels.matrix cimport UINT8
from kernels.metric cimport EUCLIDEAN, SQEUCLIDEAN, UNMAPPED, Metric
from kernels.reading cimport read_row
from kernels.sums cimport fold
from kernels.terms cimport Squares
from kernels.tile cimport PANEL_ROWS
from kernels.types cimport Batch, Scan, Searcher, is_visible
from kernels.worker cimport PADDING, Arena, Worker, padded, share_start, take
from platform.simd cimport f32v


cdef enum:
    LEAST_SHORTLIST = 1024
    SHORTLIST_PER_RANK = 24
    FAR = 1 << 14  # in the frame
    MEASURED_VALUES = 1 << 20  # between two looks for Ctrl-C


cdef inline void measure_all(const Party* party, Hunt** hunts, Py_ssize_t count, const Batch* batch) noexcept nogil:
    cdef const Searcher* searcher = &party.scan.searcher
    cdef int32_t[OFFER_SIZE + PADDING] rows
    cdef Py_ssize_t i, row, shown, work = 0
    cdef Py_ssize_t start, stop = share_start(searcher.rows.rows, batch.share + 1, batch.shares)
    for start from share_start(searcher.rows.rows, batch.share, batch.shares) <= start < stop by OFFER_SIZE:
        shown = 0
        for row in range(start, min(start + OFFER_SIZE, stop)):
            rows[shown] = <int32_t>row
            shown += is_visible(&batch.visibility, row)
        for i in range(count):
            check_rows(party, hunts[i], rows, shown)
            work += OFFER_SIZE * searcher.rows.columns
            if work > MEASURED_VALUES:
                work = 0
                if party.worker.should_stop(party.worker):
                    return
    for i in range(count):
        finish(party, hunts[i])


cdef inline Method first_method(const Scan* scan, const Batch* batch) noexcept nogil:
    cdef Py_ssize_t rows = scan.searcher.rows.rows // batch.shares
    if not scan.has_frame or 2 * batch.collectors[0].k > rows:
        return BY_MEASURING
    if scan.components:
        return BY_PROJECTED_CODES
    return BY_CODES if scan.prefers_codes else BY_FLOATS


cdef inline bint is_far(const Scan* scan, const Point* point) noexcept nogil:
    """Too far for float32 to tell the rows' distances apart. Codes, which score by products, still can."""
    cdef const Metric* metric = &scan.searcher.metric
    if metric.kind not in (EUCLIDEAN, SQEUCLIDEAN) or metric.mapping != UNMAPPED:
        return False
    return sqrt(fold(<Squares*>NULL, point.values, scan.frame.centre, metric.columns)) * scan.frame.scale > FAR


cdef inline Hunt* open_hunts(
    Party* party, const Batch* batch, const uint8_t* is_settled, Py_ssize_t* count
) noexcept nogil:
    """For the queries that are not yet settled, which it counts."""
    cdef const Scan* scan = party.scan
    cdef Arena* arena = &party.worker.scratch
    cdef Py_ssize_t i, columns = scan.searcher.rows.columns
    cdef Method method = first_method(scan, batch)
    cdef Py_ssize_t listed = 0 if method == BY_MEASURING else party.shortlist_capacity + PADDING
    cdef Hunt* hunts = <Hunt*>take(arena, batch.count * sizeof(Hunt))
    cdef double* scratch = <double*>take(arena, point_scratch_bytes(columns))
    cdef double* values
    cdef uint8_t* as_bytes = NULL
    cdef bint has_glances = allows_glances(&scan.searcher.metric, &scan.searcher.rows)
    cdef Hunt* hunt
    party.taken = <int32_t*>take(arena, listed * sizeof(int32_t))
    party.minima = <f32v*>take(arena, listed * sizeof(float))
    for i in range(batch.count):
        if is_settled != NULL and is_settled[i]:
            continue
        values = <double*>take(arena, padded(columns) * sizeof(double))
        if scan.searcher.rows.dtype == UINT8:
            as_bytes = <uint8_t*>take(arena, columns)
        if arena.exhausted:
            return NULL
        memset(values + padded(columns) - PADDING, 0, PADDING * sizeof(double))
        read_row(batch.queries, batch.numbers[i], values)
        hunt, count[0] = hunts + count[0], count[0] + 1
        hunt.point = make_point(&scan.searcher.metric, values, as_bytes, scratch)
        hunt.words = take(arena, padded(scan.searcher.metric.image_columns) * sizeof(float))  # a code takes less
        hunt.glance.query = <float*>take(arena, columns * sizeof(float)) if has_glances else NULL
        hunt.glance.drift = -1
        hunt.shortlist.scores = <float*>take(arena, listed * sizeof(float))
        hunt.shortlist.rows = <int32_t*>take(arena, listed * sizeof(int32_t))
        hunt.collector = batch.collectors + i
        hunt.initial_limit = hunt.collector.limit
        hunt.bets = True
        start_again(hunt, BY_CODES if method == BY_FLOATS and is_far(scan, &hunt.point) else method)
    return hunts


cdef inline void search_scan(const Searcher* searcher, const Batch* batch, Worker* worker) noexcept nogil:
    cdef const Scan* scan = <const Scan*>searcher
    cdef Py_ssize_t i, count, opened = 0, panels = panel_count(searcher.rows.rows)
    cdef Py_ssize_t start = share_start(panels, batch.share, batch.shares)
    cdef Py_ssize_t capacity = min(
        LEAST_SHORTLIST + SHORTLIST_PER_RANK * batch.collectors[0].k, (panels + 1) * PANEL_ROWS
    )
    cdef Scan plain = without_basis(scan)
    cdef Party party = Party(scan, &plain, batch.visibility, worker, capacity, NULL, NULL)
    cdef Hunt** chosen = <Hunt**>take(&worker.scratch, batch.count * sizeof(Hunt*))
    cdef uint8_t* is_settled = <uint8_t*>take(&worker.scratch, batch.count) if suits_duels(scan, batch) else NULL
    if is_settled != NULL:
        settle_by_duels(scan, batch, is_settled, worker)
    cdef Hunt* hunts = open_hunts(&party, batch, is_settled, &opened)
    cdef int method = BY_PROJECTED_CODES
    while method != FINISHED and not worker.scratch.exhausted:
        count = 0
        for i in range(opened):
            if hunts[i].method == method:
                chosen[count] = hunts + i
                count += 1
        if count == 0:
            method += 1
            party.scan = &plain
        elif worker.should_stop(worker):
            return
        elif method == BY_MEASURING:
            measure_all(&party, chosen, count, batch)
        elif stored_panels(party.scan, method != BY_FLOATS) or repays_packing(party.scan, count, method != BY_FLOATS):
            screen(&party, chosen, count, start, share_start(panels, batch.share + 1, batch.shares))
        else:
            for i in range(count):
                chosen[i].method = <Method>(method + 1)
