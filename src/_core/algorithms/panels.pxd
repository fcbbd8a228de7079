"""Dealing a scan's rows into panels, and packing those as float32 images or as codes.

Rows are dealt like cards, and the hands are shuffled: the panel at some position holds the rows
``first + lane * panel_count``, where ``first`` advances by the golden ratio from one position to the
next. So any run of panels is a fair sample, however the rows were sorted, and a search can judge
from the first few how near its neighbours will be.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t

from kernels.codes cimport Code, allow_for_drift, append_run_starts, code_words, encode
from kernels.frame cimport is_clamped, mapping_bytes, read_mapped, write_image
from kernels.matrix cimport Matrix
from kernels.metric cimport INNER_PRODUCT, two_to
from kernels.projection cimport append_remainder, project, projected_width
from kernels.reading cimport prefetch_row
from kernels.sweep cimport BASE, CODE_HEADER_WORDS, ERROR, FLOAT_HEADER_WORDS, STEP
from kernels.tile cimport PANEL_ROWS, TILE_QUERIES, float_rounding, write_panel
from kernels.types cimport Scan
from kernels.worker cimport Arena, Worker, divide_up, padded, take, take_zeroed
from platform.simd cimport ROW_CODE_LIMIT, f32v


cdef enum:
    ROWS_AHEAD = 4  # prefetched while packing
    RATIO_SAMPLES = 16
    RECORD_HEADER_BYTES = 4 * CODE_HEADER_WORDS

cdef struct Deal:
    Py_ssize_t panel_count
    Py_ssize_t stride

# Scratch for turning up to a panel's worth of rows, or of queries, into images and codes.
cdef struct Packer:
    double* values
    float* images
    float* projected
    char* records
    float* blank_record  # for the lanes that have no row
    double[PANEL_ROWS] squared_norms


cdef inline Py_ssize_t panel_count(Py_ssize_t rows) noexcept nogil:
    """At least one lane stays empty, so that stacked copies of a data set fall in different panels."""
    return rows // PANEL_ROWS + 1


cdef inline Py_ssize_t rows_in_panel(Py_ssize_t rows, Py_ssize_t first_row) noexcept nogil:
    return divide_up(rows - first_row, panel_count(rows))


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
    return scan.components + 1 if scan.components else scan.searcher.metric.image_columns


cdef inline Py_ssize_t words_per_row(const Scan* scan, bint coded) noexcept nogil:
    return code_words(code_width(scan)) if coded else scan.searcher.metric.image_columns


cdef inline Py_ssize_t floats_per_panel(const Scan* scan, bint coded) noexcept nogil:
    return PANEL_ROWS * (words_per_row(scan, coded) + (CODE_HEADER_WORDS if coded else FLOAT_HEADER_WORDS))


cdef inline Py_ssize_t record_bytes(const Scan* scan) noexcept nogil:
    return RECORD_HEADER_BYTES + padded(code_width(scan))


cdef inline Scan without_basis(const Scan* scan) noexcept nogil:
    cdef Scan plain = scan[0]
    if scan.components:
        plain.components = plain.stored_panels = 0
    return plain


cdef inline void open_packer(Packer* packer, const Scan* scan, Arena* arena) noexcept nogil:
    cdef Py_ssize_t width = padded(scan.searcher.metric.image_columns)
    packer.values = <double*>take_zeroed(arena, mapping_bytes(&scan.searcher.metric))
    packer.images = <float*>take(arena, PANEL_ROWS * width * sizeof(float))
    packer.records = <char*>take(arena, PANEL_ROWS * record_bytes(scan))
    packer.blank_record = <float*>take_zeroed(arena, record_bytes(scan))
    if packer.blank_record != NULL:
        packer.blank_record[BASE] = INFINITY
    if scan.components:
        packer.projected = <float*>take_zeroed(
            arena, (PANEL_ROWS + TILE_QUERIES) * projected_width(scan.components) * sizeof(float)
        )


cdef inline void project_images(const Scan* scan, Packer* packer, Py_ssize_t count) noexcept nogil:
    if scan.components:
        project(
            scan.basis_panels, scan.components, packer.images, count, scan.searcher.metric.image_columns,
            packer.projected,
        )


cdef inline Code encode_image(const Scan* scan, Packer* packer, Py_ssize_t i, bint is_query, void* out) noexcept nogil:
    """After ``project_images``, code phi(x') for image ``i``."""
    cdef Py_ssize_t columns = scan.searcher.metric.image_columns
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


cdef inline void write_record(const Scan* scan, Packer* packer, Py_ssize_t i, char* record) noexcept nogil:
    """A header (see bounds.pxd) and codes. The factors near 1 pay for rounding the header, and for its use."""
    cdef Code code = encode_image(scan, packer, i, False, record + RECORD_HEADER_BYTES)
    cdef double squared_norm = packer.squared_norms[i]
    cdef float* header = <float*>record
    header[BASE] = header[STEP] = header[ERROR] = 0
    if is_clamped(squared_norm):  # its image bounds only differences, so it must always survive
        header[BASE] = -INFINITY
        return
    header[STEP] = <float>code.step
    header[ERROR] = <float>(max(code.error, scan.error_ratio * code.norm) * (1 + two_to(-20)))
    if scan.searcher.metric.kind != INNER_PRODUCT:
        header[BASE] = <float>(squared_norm * (1 - two_to(-20)) - 2 * code.skew * (1 + two_to(-20)))


cdef inline Py_ssize_t write_images(const Scan* scan, Py_ssize_t first_row, Packer* packer) noexcept nogil:
    """Of one panel's rows; returns their number."""
    cdef const Matrix* matrix = &scan.searcher.rows
    cdef Py_ssize_t lane, step = panel_count(matrix.rows), count = rows_in_panel(matrix.rows, first_row)
    cdef Py_ssize_t columns = scan.searcher.metric.image_columns
    for lane in range(count):
        if lane + ROWS_AHEAD < count:
            prefetch_row(matrix, first_row + (lane + ROWS_AHEAD) * step)
        read_mapped(&scan.searcher.metric, matrix, first_row + lane * step, packer.values)
        packer.squared_norms[lane] = write_image(
            &scan.frame, packer.values, columns, packer.images + lane * padded(columns)
        )
    return count


cdef inline void pack_floats(const Scan* scan, Py_ssize_t first_row, Packer* packer, float* panel) noexcept nogil:
    cdef Py_ssize_t lane, columns = scan.searcher.metric.image_columns, count = write_images(scan, first_row, packer)
    cdef const void* rows[PANEL_ROWS]
    for lane in range(PANEL_ROWS):
        rows[lane] = packer.images + (lane if lane < count else 0) * padded(columns)
        if lane >= count:
            panel[lane] = INFINITY
        elif scan.searcher.metric.kind != INNER_PRODUCT:
            panel[lane] = 0
        elif is_clamped(packer.squared_norms[lane]):
            panel[lane] = -INFINITY
        else:
            panel[lane] = <float>(-float_rounding(columns) * sqrt(packer.squared_norms[lane]))
    write_panel(rows, columns, <f32v*>(panel + FLOAT_HEADER_WORDS * PANEL_ROWS))


cdef inline void pack_codes(const Scan* scan, Py_ssize_t first_row, Packer* packer, float* panel) noexcept nogil:
    """A panel is its rows' records, transposed."""
    cdef Py_ssize_t lane, rows = scan.searcher.rows.rows, count = rows_in_panel(rows, first_row)
    cdef bint is_stored = scan.records != NULL and not scan.components
    cdef const void* records[PANEL_ROWS]
    if not is_stored:
        project_images(scan, packer, write_images(scan, first_row, packer))
    for lane in range(PANEL_ROWS):
        if lane >= count:
            records[lane] = packer.blank_record
        elif is_stored:
            records[lane] = scan.records + (first_row + lane * panel_count(rows)) * record_bytes(scan)
        else:
            records[lane] = packer.records + lane * record_bytes(scan)
            write_record(scan, packer, lane, <char*>records[lane])
    write_panel(records, CODE_HEADER_WORDS + words_per_row(scan, True), <f32v*>panel)


cdef inline void pack_panel(
    const Scan* scan, bint coded, Py_ssize_t first_row, Packer* packer, float* panel
) noexcept nogil:
    if coded:
        pack_codes(scan, first_row, packer, panel)
    else:
        pack_floats(scan, first_row, packer, panel)


cdef inline void store_panels(const Scan* scan, Py_ssize_t start, Py_ssize_t stop, Worker* worker) noexcept nogil:
    """And their rows' records, if the scan keeps those."""
    cdef Py_ssize_t position, first_row, lane, row, rows = scan.searcher.rows.rows
    cdef Py_ssize_t size = floats_per_panel(scan, scan.prefers_codes)
    cdef Scan plain = without_basis(scan)
    cdef Deal dealt = deal(rows)
    cdef Packer packer
    open_packer(&packer, scan, &worker.scratch)
    for position in range(start, stop):
        if worker.should_stop(worker):
            return
        first_row = first_row_at(dealt, position)
        pack_panel(scan, scan.prefers_codes, first_row, &packer, scan.panels + position * size)
        if scan.records != NULL:
            for lane in range(rows_in_panel(rows, first_row)):
                row = first_row + lane * dealt.panel_count
                write_record(&plain, &packer, lane, scan.records + row * record_bytes(&plain))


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
        code = encode_image(scan, &packer, lane, False, packer.records)
        inverses += min(4.0 * ROW_CODE_LIMIT, code.norm / code.error)
    scan.error_ratio = count / max(inverses, 0.25 * ROW_CODE_LIMIT * count)
