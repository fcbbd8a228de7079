"""Dealing a scan's rows into panels, and packing those as float32 images or as codes.

Rows are dealt like cards, and the hands are shuffled: the panel at some position holds the rows
``first + lane * panel_count``, where ``first`` advances by the golden ratio from one position to the
next. So any run of panels is a fair sample, however the rows were sorted, and a search can judge
from the first few how near its neighbours will be.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t

from kernels.codes cimport *
from kernels.frame cimport *
from kernels.matrix cimport Matrix
from kernels.metric cimport *
from kernels.projection cimport *
from kernels.reading cimport prefetch_row
from kernels.sweep cimport *
from kernels.tile cimport *
from kernels.types cimport Scan
from kernels.worker cimport *
from platform.simd cimport *


cdef enum:
    ROWS_AHEAD = 4  # prefetched while packing
    RATIO_SAMPLES = 16

cdef struct Deal:
    Py_ssize_t panel_count
    Py_ssize_t stride

# Scratch for turning up to a panel's worth of rows, or of queries, into images and codes.
cdef struct Packer:
    double* values
    float* images
    float* projected
    char* codes
    double[PANEL_ROWS] squared_norms


cdef inline Py_ssize_t panel_count(Py_ssize_t rows) noexcept nogil:
    """At least one lane stays empty, so that stacked copies of a data set fall in different panels."""
    return rows // PANEL_ROWS + 1


cdef inline Deal deal(Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t a, b, count = panel_count(rows), stride = <Py_ssize_t>(0.618034 * count)
    while True:
        a, b = count, stride
        while b:
            a, b = b, a % b
        if a == 1:
            return Deal(count, stride)
        stride += 1


cdef inline Py_ssize_t first_row_at(Deal deal, Py_ssize_t position) noexcept nogil:
    return <int64_t>position * deal.stride % deal.panel_count


cdef inline Py_ssize_t code_width(const Scan* scan) noexcept nogil:
    return scan.components + 1 if scan.components else scan.searcher.rows.columns


cdef inline Py_ssize_t words_per_row(const Scan* scan, bint coded) noexcept nogil:
    return code_words(code_width(scan)) if coded else scan.searcher.rows.columns


cdef inline Py_ssize_t floats_per_panel(const Scan* scan, bint coded) noexcept nogil:
    return PANEL_ROWS * (words_per_row(scan, coded) + (CODE_HEADER_WORDS if coded else FLOAT_HEADER_WORDS))


cdef inline double float_rounding(Py_ssize_t columns) noexcept nogil:
    """Twice the relative error of a float32 tile, which leaves room for that of its inputs."""
    return (roundings_in_tile(columns) + 4) * two_to(-23)


cdef inline Py_ssize_t code_row_bytes(const Scan* scan) noexcept nogil:
    return 4 * padded(code_words(code_width(scan)))


cdef inline void open_packer(Packer* packer, const Scan* scan, Arena* arena) noexcept nogil:
    cdef Py_ssize_t width = padded(scan.searcher.rows.columns)
    packer.values = <double*>take_zeroed(arena, width * sizeof(double))
    packer.images = <float*>take(arena, PANEL_ROWS * width * sizeof(float))
    packer.codes = <char*>take(arena, PANEL_ROWS * code_row_bytes(scan))
    if scan.components:
        packer.projected = <float*>take_zeroed(
            arena, (PANEL_ROWS + TILE_QUERIES) * projected_width(scan.components) * sizeof(float)
        )


cdef inline void project_images(const Scan* scan, Packer* packer, Py_ssize_t count) noexcept nogil:
    if scan.components:
        project(scan.basis_panels, scan.components, packer.images, count, scan.searcher.rows.columns, packer.projected)


cdef inline Code encode_image(const Scan* scan, Packer* packer, Py_ssize_t i, bint is_query, void* out) noexcept nogil:
    """After ``project_images``, code phi(x') for image ``i``."""
    cdef Py_ssize_t columns = scan.searcher.rows.columns
    cdef double norm = sqrt(packer.squared_norms[i]), drift = norm * two_to(-23) + two_to(-140)
    cdef float* values = packer.images + i * padded(columns)
    cdef Code code
    if scan.components:
        values = packer.projected + i * projected_width(scan.components)
        drift += append_remainder(values, scan.components, columns, packer.squared_norms[i])
    code = encode(values, code_width(scan), is_query, out)
    if is_query:
        append_run_starts(<int32_t*>out, code_width(scan))
    allow_for_drift(&code, drift, norm)
    return code


cdef inline void write_code_header(const Scan* scan, Code code, double squared_norm, float* header) noexcept nogil:
    """See bounds.pxd. The factors near 1 pay for rounding these, and for the sweep's use of them."""
    header[STEP * PANEL_ROWS] = <float>code.step
    header[ERROR * PANEL_ROWS] = <float>(max(code.error, scan.error_ratio * code.norm) * (1 + two_to(-20)))
    header[BASE * PANEL_ROWS] = 0
    if scan.searcher.metric.kind != INNER_PRODUCT:
        header[BASE * PANEL_ROWS] = <float>(squared_norm * (1 - two_to(-20)) - 2 * code.skew * (1 + two_to(-20)))


cdef inline Py_ssize_t write_images(const Scan* scan, Py_ssize_t first_row, Packer* packer) noexcept nogil:
    """Of one panel's rows; returns their number."""
    cdef const Matrix* matrix = &scan.searcher.rows
    cdef Py_ssize_t lane, step = panel_count(matrix.rows), count = divide_up(matrix.rows - first_row, step)
    cdef double factor
    for lane in range(count):
        if lane + ROWS_AHEAD < count:
            prefetch_row(matrix, first_row + (lane + ROWS_AHEAD) * step)
        factor = read_with_factor(&scan.searcher.metric, matrix, first_row + lane * step, packer.values)
        packer.squared_norms[lane] = write_image(
            &scan.frame, packer.values, factor, matrix.columns, packer.images + lane * padded(matrix.columns)
        )
    return count


cdef inline void pack_panel(const Scan* scan, bint coded, Py_ssize_t first_row, Packer* packer, float* panel) noexcept nogil:
    cdef Py_ssize_t lane, columns = scan.searcher.rows.columns, count = write_images(scan, first_row, packer)
    cdef int header_words = CODE_HEADER_WORDS if coded else FLOAT_HEADER_WORDS
    cdef bint has_products = coded or scan.searcher.metric.kind == INNER_PRODUCT
    cdef const void* records[PANEL_ROWS]
    cdef double squared_norm
    if coded:
        project_images(scan, packer, count)
    for lane in range(count):
        squared_norm = packer.squared_norms[lane]
        if coded:
            records[lane] = packer.codes + lane * code_row_bytes(scan)
            write_code_header(scan, encode_image(scan, packer, lane, False, <void*>records[lane]), squared_norm, panel + lane)
        else:
            records[lane] = packer.images + lane * padded(columns)
            panel[lane] = <float>(-float_rounding(columns) * sqrt(squared_norm)) if has_products else 0
        if has_products and is_clamped(squared_norm):  # its image bounds only differences: it must always survive
            write_constant_header(-INFINITY, header_words, panel + lane)
    for lane in range(count, PANEL_ROWS):
        records[lane] = packer.codes if coded else <char*>packer.images
        write_constant_header(INFINITY, header_words, panel + lane)
    write_panel(records, words_per_row(scan, coded), <f32v*>(panel + header_words * PANEL_ROWS))


cdef inline void write_constant_header(float score, int header_words, float* header) noexcept nogil:
    cdef int word
    for word in range(header_words):
        header[word * PANEL_ROWS] = score if word == BASE else 0


cdef inline void store_panels(const Scan* scan, Py_ssize_t start, Py_ssize_t stop, Worker* worker) noexcept nogil:
    cdef Deal dealt = deal(scan.searcher.rows.rows)
    cdef Py_ssize_t position, size = floats_per_panel(scan, scan.prefers_codes)
    cdef Packer packer
    open_packer(&packer, scan, &worker.scratch)
    for position in range(start, stop):
        if worker.should_stop(worker):
            return
        pack_panel(scan, scan.prefers_codes, first_row_at(dealt, position), &packer, scan.panels + position * size)


cdef inline void find_error_ratio(Scan* scan, Worker* worker) noexcept nogil:
    """Any ratio up to 1 is safe, and the bounds are tightest for the rows' own: take a sample's, a little low."""
    cdef Py_ssize_t lane, count
    cdef double inverses = 0
    cdef Packer packer
    cdef Code code
    open_packer(&packer, scan, &worker.scratch)
    if worker.scratch.exhausted:
        return
    count = min(write_images(scan, 0, &packer), <Py_ssize_t>RATIO_SAMPLES)
    project_images(scan, &packer, count)
    for lane in range(count):
        code = encode_image(scan, &packer, lane, False, packer.codes)
        inverses += min(4.0 * ROW_CODE_LIMIT, code.norm / code.error)
    scan.error_ratio = count / max(inverses, 0.25 * ROW_CODE_LIMIT * count)
