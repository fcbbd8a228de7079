"""The one nearest of a few rows, for many queries: the float32 tile with lanes across the queries.

Rows compete in teams of a few neighbours, whose score is the least of theirs, and each lane keeps its best two
teams. The best one's rows are measured. If the runner-up's score is beyond the cutoff that the nearest of them sets, so
is every other row's, and the query is answered with no shortlist. Near-ties are left to the screen.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memset

from algorithms.bounds cimport aim_floats, reach_of
from algorithms.copies cimport count_earlier_copies
from algorithms.hunt cimport Hunt
from algorithms.probes cimport write_query_image
from kernels.collector cimport NEAREST, Collector, keep
from kernels.exact cimport Point, make_point, measure, point_scratch_bytes
from kernels.frame cimport mapping_bytes, read_mapped, write_image
from kernels.metric cimport EUCLIDEAN, SQEUCLIDEAN, Metric, two_to
from kernels.podium cimport Entrants
from kernels.reading cimport read_row
from kernels.terms cimport Squares
from kernels.tile cimport PANEL_ROWS, TILE_QUERIES, TILE_VECTORS, AllQueries, float_tile, write_panel
from kernels.types cimport Batch, Scan, Searcher
from kernels.vectors cimport kept_in_memory, store
from kernels.worker cimport Arena, Worker, padded, take, take_zeroed
from platform.simd cimport *


# Set by the small-jobs benchmarks with k=1.
cdef enum:
    LEAST_DUEL_QUERIES = 32
    MOST_DUEL_CYCLES = 2500  # for one query, beyond what the screen's own sweep would take
    COLUMNS_AT_PAR = 8  # floats score this many in the time that codes take for a narrow row...
    MOST_EXTRA_VALUES = 40000  # ...and this many more for one query in the time that its shortlist takes
    TEAM_ROWS = 3  # a divisor of the tile's height
    TAGGED_ROWS = 252  # whole tiles, whose numbers fit the bits below
    TAG_MASK = 255  # of a score, which make way for its first row: cleared, they only lower it


cdef inline bint repays_duels(const Scan* scan) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    cdef double rows = scan.searcher.rows.rows
    if not scan.has_frame or metric.image_kind not in (EUCLIDEAN, SQEUCLIDEAN):
        return False
    if scan.prefers_codes and rows * (metric.image_columns - COLUMNS_AT_PAR) > MOST_EXTRA_VALUES:
        return False
    return rows * (0.15 + metric.image_columns / 42.0) * (16 / F32_LANES) < MOST_DUEL_CYCLES


cdef inline bint suits_duels(const Scan* scan, const Batch* batch) noexcept nogil:
    cdef const Collector* collector = batch.collectors
    if collector.goal != NEAREST or collector.k > 1 or collector.own_row >= 0 or batch.visibility.allowed != NULL:
        return False
    return batch.shares == 1 and batch.count >= LEAST_DUEL_QUERIES and repays_duels(scan)


cdef inline never_inlined find_best_two(
    const float* images, Py_ssize_t rows, Py_ssize_t columns, const f32v* queries, int32_t* best_rows, float* runners_up
) noexcept nogil:
    """For a panel of queries. The images are followed by very far ones, up to a whole tile."""
    cdef f32v[PANEL_VECTORS] zeros
    cdef f32v[PANEL_VECTORS] best
    cdef f32v[PANEL_VECTORS] second
    cdef f32v[PANEL_VECTORS] best_before
    cdef f32v[TILE_VECTORS] sums
    cdef const void* tile[TILE_QUERIES]
    cdef Py_ssize_t start, row
    cdef i32v changed, found
    cdef f32v tagged
    cdef int r, v, mate
    for v in range(PANEL_VECTORS):
        zeros[v], best[v], second[v] = splat_f32(0), splat_f32(FLT_MAX), splat_f32(FLT_MAX)
    for start from 0 <= start < rows by TAGGED_ROWS:
        for v in range(PANEL_VECTORS):
            kept_in_memory(best_before)[v] = best[v]
        for row from start <= row < min(start + TAGGED_ROWS, rows) by TILE_QUERIES:
            for r in range(TILE_QUERIES):
                tile[r] = images + (row + r) * padded(columns)
            float_tile(<Squares*>NULL, <AllQueries*>NULL, tile, queries, columns, zeros, sums, NULL)
            for v in range(PANEL_VECTORS):
                for r from 0 <= r < TILE_QUERIES by TEAM_ROWS:
                    tagged = sums[r * PANEL_VECTORS + v]
                    for mate in range(1, TEAM_ROWS):
                        tagged = min_f32(sums[(r + mate) * PANEL_VECTORS + v], tagged)
                    tagged = f32_of_bits((bits_of_f32(tagged) & ~TAG_MASK) | <int32_t>(row - start + r))
                    second[v] = min_f32(max_f32(tagged, best[v]), second[v])
                    best[v] = min_f32(tagged, best[v])
        for v in range(PANEL_VECTORS):
            changed = unequal_f32(best[v], kept_in_memory(best_before)[v])
            found = (bits_of_f32(best[v]) & TAG_MASK) + <int32_t>start
            store(
                best_rows + v * F32_LANES, <i32v>((found & changed) | (load_i32(best_rows + v * F32_LANES) & ~changed))
            )
    for v in range(PANEL_VECTORS):
        store(runners_up + v * F32_LANES, <i32v>(bits_of_f32(second[v]) & ~TAG_MASK))


cdef inline float* images_for_duels(const Scan* scan, double* buffer, Arena* arena) noexcept nogil:
    cdef const Metric* metric = &scan.searcher.metric
    cdef Py_ssize_t row, rows = scan.searcher.rows.rows, width = padded(metric.image_columns)
    cdef float* images = <float*>take(arena, (rows + TILE_QUERIES) * width * sizeof(float))
    if arena.exhausted:
        return NULL
    for row in range(rows):
        read_mapped(metric, &scan.searcher.rows, row, buffer)
        write_image(&scan.frame, buffer, metric.image_columns, images + row * width)
    memset(images + rows * width, 0, TILE_QUERIES * width * sizeof(float))
    for row in range(rows, rows + TILE_QUERIES):
        images[row * width] = <float>two_to(60)  # further than any clamped image, with a finite square
    return images


cdef inline void hide_later_copies(const Searcher* searcher, float* images, Worker* worker) noexcept nogil:
    """They never win, but would leave every duel that their first copy wins in doubt."""
    cdef uint16_t* counts = <uint16_t*>searcher.earlier_copies
    cdef Py_ssize_t row
    if counts == NULL:
        counts = <uint16_t*>take_zeroed(&worker.scratch, searcher.rows.rows * sizeof(uint16_t))
        if counts == NULL:
            return
        count_earlier_copies(&searcher.rows, counts, worker)
    for row in range(searcher.rows.rows):
        if counts[row]:
            images[row * padded(searcher.metric.image_columns)] = <float>two_to(60)


cdef inline Hunt* open_duellists(const Scan* scan, Arena* arena) noexcept nogil:
    """One panel's worth, which all the panels of a batch share so as to stay in the L1 cache."""
    cdef const Metric* metric = &scan.searcher.metric
    cdef Py_ssize_t i, width = padded(metric.columns), image_width = padded(metric.image_columns)
    cdef Hunt* hunts = <Hunt*>take(arena, PANEL_ROWS * sizeof(Hunt))
    cdef double* values = <double*>take_zeroed(arena, PANEL_ROWS * width * sizeof(double))
    cdef float* images = <float*>take_zeroed(arena, PANEL_ROWS * image_width * sizeof(float))
    cdef double* scratch = <double*>take(arena, point_scratch_bytes(metric.columns))
    if arena.exhausted:
        return NULL
    for i in range(PANEL_ROWS):
        hunts[i].point, hunts[i].words = Point(values + i * width, NULL, 0, scratch), images + i * image_width
    return hunts


cdef inline int64_t measure_team(const Searcher* searcher, const Point* point, int32_t* row) noexcept nogil:
    """Replace a team's first row by its nearest, and return that one's key."""
    cdef int32_t[TEAM_ROWS] rows
    cdef int64_t[TEAM_ROWS] keys
    cdef int64_t best = INT64_MAX
    cdef int i
    for i in range(TEAM_ROWS):
        rows[i] = <int32_t>min(row[0] + i, searcher.rows.rows - 1)
    measure(&searcher.metric, point, &searcher.rows, rows, TEAM_ROWS, keys)
    for i in range(TEAM_ROWS):
        row[0] += (rows[i] - row[0]) & -<int32_t>(keys[i] < best)
        best = min(keys[i], best)
    return best


cdef inline void settle_by_duels(
    const Scan* scan, const Batch* batch, uint8_t* is_settled, Worker* worker
) noexcept nogil:
    """Answer the queries that have a clear winner."""
    cdef const Metric* metric = &scan.searcher.metric
    cdef double* buffer = <double*>take_zeroed(&worker.scratch, mapping_bytes(metric))
    cdef f32v* panel = <f32v*>take(&worker.scratch, metric.image_columns * PANEL_ROWS * sizeof(float))
    cdef float* images = images_for_duels(scan, buffer, &worker.scratch)
    cdef Hunt* hunts = open_duellists(scan, &worker.scratch)
    cdef const void* queries[PANEL_ROWS]
    cdef int32_t[PANEL_ROWS] best_rows
    cdef float[PANEL_ROWS] runners_up
    cdef int64_t[PANEL_ROWS] keys
    cdef Py_ssize_t first, i, size, settled = 0
    cdef Collector* collector
    if hunts == NULL:
        return
    for first from 0 <= first < batch.count by PANEL_ROWS:
        size = min(batch.count - first, <Py_ssize_t>PANEL_ROWS)
        for i in range(PANEL_ROWS):
            queries[i], best_rows[i] = hunts[i].words, 0
        for i in range(size):
            read_row(batch.queries, batch.numbers[first + i], <double*>hunts[i].point.values)
        for i in range(size):
            hunts[i].point = make_point(metric, hunts[i].point.values, NULL, hunts[i].point.scratch)
            write_query_image(scan, hunts + i, buffer, <float*>queries[i])
        write_panel(queries, metric.image_columns, panel)
        find_best_two(images, scan.searcher.rows.rows, metric.image_columns, panel, best_rows, runners_up)
        for i in range(size):
            keys[i] = measure_team(&scan.searcher, &hunts[i].point, best_rows + i)
        for i in range(size):
            aim_floats(scan, &hunts[i].sight, reach_of(scan, &hunts[i].sight, keys[i]), &hunts[i].probe)
        for i in range(size):
            collector, is_settled[first + i] = batch.collectors + first + i, runners_up[i] > hunts[i].probe.cutoff
            if is_settled[first + i] and keys[i] <= collector.limit:
                keep(collector, Entrants(&keys[i], &best_rows[i], 0, 1), 1, worker)
            settled += is_settled[first + i]
        if first == 0 and 8 * settled < 7 * size and batch.count > 4 * size:
            hide_later_copies(&scan.searcher, images, worker)
