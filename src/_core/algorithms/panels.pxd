"""Dealing a scan's rows into panels, and packing those as float32 images or as codes.

Rows are dealt like cards, and the hands are shuffled: the panel at some position holds the rows
``first + lane * panel_count``, where ``first`` advances by the golden ratio from one position to the
next. So any run of panels is a fair sample, however the rows were sorted, and a search can judge
from the first few how near its neighbours will be.
"""

from libc.math cimport INFINITY, ldexp, sqrt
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


cdef inline Deal deal(Py_ssize_t rows) noexcept nogil:
    # At least one lane stays empty, so that stacked copies of a data set fall in different panels.
    cdef Py_ssize_t a, b, count = rows // PANEL_ROWS + 1, stride = <Py_ssize_t>(0.618034 * count)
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


cdef inline double least_error_ratio() noexcept nogil:
    """Each row's ERROR is at least this times its code's norm: about what rounding costs anyway."""
    return 0.5 / ROW_CODE_LIMIT


cdef inline double float_rounding(Py_ssize_t columns) noexcept nogil:
    """Twice the relative error of a float32 tile, which leaves room for that of its inputs."""
    return ldexp(roundings_in_tile(columns) + 4, -23)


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


cdef inline const float* embed(const Scan* scan, Packer* packer, Py_ssize_t i, double* drift) noexcept nogil:
    """What is coded for image ``i``, after ``project_images``; it is within ``drift`` of phi(x')."""
    cdef Py_ssize_t columns = scan.searcher.rows.columns
    cdef float* projected
    drift[0] = ldexp(sqrt(packer.squared_norms[i]), -23)
    if not scan.components:
        return packer.images + i * padded(columns)
    projected = packer.projected + i * projected_width(scan.components)
    drift[0] += append_remainder(projected, scan.components, columns, packer.squared_norms[i])
    return projected


cdef inline void write_code_header(const Scan* scan, Code code, double drift, float* header) noexcept nogil:
    """See bounds.pxd. The factors near 1 pay for rounding these, and for the sweep's use of them."""
    cdef double error = max(code.error + drift, least_error_ratio() * sqrt(code.squared_norm)) * (1 + ldexp(1, -20))
    header[STEP * PANEL_ROWS] = <float>code.step
    header[ERROR * PANEL_ROWS] = <float>error
    header[BASE * PANEL_ROWS] = 0
    if scan.searcher.metric.kind != INNER_PRODUCT:
        header[BASE * PANEL_ROWS] = <float>(
            code.squared_norm * (1 - ldexp(1, -20)) - error * error * (1 + ldexp(1, -20))
        )


cdef inline void pack_panel(const Scan* scan, bint coded, Py_ssize_t first_row, Packer* packer, float* panel) noexcept nogil:
    cdef const Matrix* matrix = &scan.searcher.rows
    cdef const Metric* metric = &scan.searcher.metric
    cdef Py_ssize_t lane, row, step = matrix.rows // PANEL_ROWS + 1, width = padded(matrix.columns)
    cdef Py_ssize_t count = divide_up(matrix.rows - first_row, step)
    cdef int header_words = CODE_HEADER_WORDS if coded else FLOAT_HEADER_WORDS
    cdef const void* records[PANEL_ROWS]
    cdef double factor, drift
    cdef const float* embedded
    cdef Code code
    for lane in range(count):
        row = first_row + lane * step
        if lane + ROWS_AHEAD < count:
            prefetch_row(matrix, row + ROWS_AHEAD * step)
        factor = read_with_factor(metric, matrix, row, packer.values)
        records[lane] = packer.images + lane * width
        packer.squared_norms[lane] = write_image(&scan.frame, packer.values, factor, matrix.columns, <float*>records[lane])
    if coded:
        project_images(scan, packer, count)
    for lane in range(count):
        if coded:
            embedded = embed(scan, packer, lane, &drift)
            records[lane] = packer.codes + lane * code_row_bytes(scan)
            code = encode(embedded, code_width(scan), ROW_CODE_LIMIT, ROW_CODE_OFFSET, <void*>records[lane])
            write_code_header(scan, code, drift, panel + lane)
        elif metric.kind == INNER_PRODUCT:
            panel[lane] = <float>(-float_rounding(matrix.columns) * sqrt(packer.squared_norms[lane]))
        else:
            panel[lane] = 0
        # A clamped image bounds distances, but not products: such a row always survives.
        if (coded or metric.kind == INNER_PRODUCT) and is_clamped(packer.squared_norms[lane]):
            write_constant_header(-INFINITY, header_words, panel + lane)
    for lane in range(count, PANEL_ROWS):
        records[lane] = records[0]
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
