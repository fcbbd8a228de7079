"""Packing a scan's rows into panels, as float32 images or as codes."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from algorithms.dealing cimport Deal, deal, first_row_after, first_row_at, panel_count, rows_in_panel
from kernels.codes cimport CODE_PRODUCTS, Code, allow_for_drift, choose_step, code_words, fit_step, write_codes
from kernels.exact cimport CACHED_BYTES
from kernels.frame cimport is_clamped, mapping_bytes, read_mapped, suits_float32, turn_into_images, write_image
from kernels.matrix cimport FLOAT32, Matrix, address, has_dense_rows
from kernels.metric cimport HAMMING, INNER_PRODUCT, UNMAPPED, two_to
from kernels.projection cimport append_remainder, project, projected_width, shortfall_of
from kernels.reading cimport prefetch_row
from kernels.sweep cimport BASE, CODE_HEADER_WORDS, ERROR, FLOAT_HEADER_WORDS, STEP
from kernels.tile cimport PANEL_ROWS, TILE_QUERIES, float_rounding, transpose_rows, write_panel
from kernels.types cimport Scan
from kernels.vectors cimport lane_sum
from kernels.worker cimport Arena, Worker, padded, take, take_zeroed
from platform.simd cimport ROW_CODE_LIMIT, f32v


cdef enum:
    ROWS_AHEAD = 4  # prefetched while packing
    NO_PANEL = -1
    RATIO_SAMPLES = 16
    RECORD_HEADER_BYTES = 4 * CODE_HEADER_WORDS

# Scratch for turning up to a panel's worth of rows, or of queries, into images and codes.
cdef struct Packer:
    Deal dealt
    double* values
    float* images
    float* projected
    char* records
    float* blank_record  # for the lanes that have no row
    double[PANEL_ROWS] squared_norms
    Code[PANEL_ROWS] codes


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
    packer.dealt = deal(scan.searcher.rows.rows)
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


cdef inline void encode_images(
    const Scan* scan, Packer* packer, Py_ssize_t count, bint is_query, char** outs, Py_ssize_t next_row
) noexcept nogil:
    """Code phi(x') for each image. One row's steps each wait for the last, so all rows take each step together.

    Memory would be idle meanwhile, so the panel of ``next_row`` is fetched, unless that is NO_PANEL.
    """
    cdef Py_ssize_t i, columns = scan.searcher.metric.image_columns, width = padded(code_width(scan))
    cdef Py_ssize_t stride = projected_width(scan.components) if scan.components else width
    cdef float* values = packer.projected if scan.components else packer.images
    cdef double[PANEL_ROWS] drifts
    cdef float[4][PANEL_ROWS] parts  # each row's step, and its three products
    cdef f32v[CODE_PRODUCTS] products
    cdef double norm, shortfall = shortfall_of(scan.components)
    cdef Code code
    if scan.components:
        project(scan.basis_panels, scan.components, packer.images, count, columns, values)
    for i in range(count):
        drifts[i] = 0
        if scan.components:
            drifts[i] = append_remainder(values + i * stride, scan.components, columns, packer.squared_norms[i])
        parts[0][i] = choose_step(values + i * stride, width, is_query)
    for i in range(count):
        if next_row != NO_PANEL:
            prefetch_row(&scan.searcher.rows, next_row + i * packer.dealt.panel_count)
        write_codes(values + i * stride, width, parts[0][i], is_query, outs[i], products)
        parts[1][i], parts[2][i], parts[3][i] = lane_sum(products[0]), lane_sum(products[1]), lane_sum(products[2])
    for i in range(count):
        code, norm = fit_step(parts[0][i], parts[1][i], parts[2][i], parts[3][i], width), sqrt(packer.squared_norms[i])
        allow_for_drift(
            &code, drifts[i] + norm * two_to(-23) + two_to(-140), shortfall * packer.squared_norms[i] + two_to(-120)
        )
        packer.codes[i] = code


cdef inline void write_records(
    const Scan* scan, Packer* packer, Py_ssize_t count, char* first, Py_ssize_t spacing, Py_ssize_t next_row
) noexcept nogil:
    """For each image, a header (see bounds.pxd) and codes. The factors near 1 pay for the header's rounding and use."""
    cdef char* outs[PANEL_ROWS]
    cdef float* header
    cdef Code code
    cdef Py_ssize_t i
    for i in range(count):
        outs[i] = first + i * spacing + RECORD_HEADER_BYTES
    encode_images(scan, packer, count, False, outs, next_row)
    for i in range(count):
        header, code = <float*>(first + i * spacing), packer.codes[i]
        header[BASE] = header[STEP] = header[ERROR] = 0
        if is_clamped(packer.squared_norms[i]):  # its image bounds only differences, so it must always survive
            header[BASE] = -INFINITY
            continue
        header[STEP] = <float>code.step
        header[ERROR] = <float>(max(code.error, scan.error_ratio * code.norm) * (1 + two_to(-20)))
        if scan.searcher.metric.kind != INNER_PRODUCT:
            header[BASE] = <float>(packer.squared_norms[i] * (1 - two_to(-20)) - 2 * code.skew * (1 + two_to(-20)))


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


cdef inline bint packs_as_given(const Scan* scan) noexcept nogil:
    """Products need each row's norm, and Hamming needs the very roundings of the query's image."""
    cdef const Matrix* rows = &scan.searcher.rows
    if scan.searcher.metric.mapping != UNMAPPED or scan.searcher.metric.kind in (INNER_PRODUCT, HAMMING):
        return False
    return has_dense_rows(rows, FLOAT32) and rows.row_stride == 4 * rows.columns and suits_float32(&scan.frame)


cdef inline void pack_as_given(const Scan* scan, Py_ssize_t first_row, Packer* packer, float* panel) noexcept nogil:
    """Transpose first, so that images are made a whole column at a time."""
    cdef Matrix matrix = scan.searcher.rows
    cdef Py_ssize_t lane, row, width = padded(matrix.columns), step = packer.dealt.panel_count
    cdef Py_ssize_t next_row = first_row_after(packer.dealt, first_row)
    cdef bint is_cached = matrix.rows * matrix.row_stride < CACHED_BYTES
    cdef f32v* columns = <f32v*>(panel + FLOAT_HEADER_WORDS * PANEL_ROWS)
    cdef const void* rows[PANEL_ROWS]
    cdef const void* next_rows[PANEL_ROWS]
    for lane in range(PANEL_ROWS):
        rows[lane], panel[lane] = address(&matrix, first_row + lane * step, 0), 0
        next_rows[lane] = address(&matrix, next_row + lane * step, 0)
    for lane in range(PANEL_ROWS - 1, -1, -1):  # whole vectors are read, so the last rows need copies
        row = first_row + lane * step
        if (matrix.rows - row) * matrix.columns >= width:
            break
        panel[lane] = 0 if row < matrix.rows else INFINITY
        rows[lane] = memcpy(
            packer.images + lane * width, address(&matrix, min(row, matrix.rows - 1), 0), matrix.row_stride
        )
    transpose_rows(rows, NULL if is_cached else &next_rows[0], matrix.columns, columns)
    turn_into_images(&scan.frame, columns, matrix.columns)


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
    cdef Py_ssize_t lane, count = rows_in_panel(scan.searcher.rows.rows, first_row), spacing = record_bytes(scan)
    cdef char* first = packer.records
    cdef const void* records[PANEL_ROWS]
    if scan.records != NULL and not scan.components:
        first, spacing = scan.records + first_row * spacing, packer.dealt.panel_count * spacing
    else:
        write_images(scan, first_row, packer)
        write_records(scan, packer, count, first, spacing, first_row_after(packer.dealt, first_row))
    for lane in range(PANEL_ROWS):
        records[lane] = first + lane * spacing if lane < count else <char*>packer.blank_record
    write_panel(records, CODE_HEADER_WORDS + words_per_row(scan, True), <f32v*>panel)


cdef inline void pack_panel(
    const Scan* scan, bint coded, Py_ssize_t first_row, Packer* packer, float* panel
) noexcept nogil:
    if coded:
        pack_codes(scan, first_row, packer, panel)
    elif packs_as_given(scan):
        pack_as_given(scan, first_row, packer, panel)
    else:
        pack_floats(scan, first_row, packer, panel)


cdef inline void store_panels(const Scan* scan, Py_ssize_t start, Py_ssize_t stop, Worker* worker) noexcept nogil:
    """And their rows' records, if the scan keeps those."""
    cdef Py_ssize_t position, first_row, rows = scan.searcher.rows.rows
    cdef Py_ssize_t size = floats_per_panel(scan, scan.prefers_codes)
    cdef Scan plain = without_basis(scan)
    cdef Packer packer
    open_packer(&packer, scan, &worker.scratch)
    for position in range(start, stop):
        if worker.should_stop(worker):
            return
        first_row = first_row_at(packer.dealt, position)
        pack_panel(scan, scan.prefers_codes, first_row, &packer, scan.panels + position * size)
        if scan.records != NULL:
            write_records(
                &plain, &packer, rows_in_panel(rows, first_row), scan.records + first_row * record_bytes(&plain),
                packer.dealt.panel_count * record_bytes(&plain), NO_PANEL,
            )


cdef inline void find_error_ratio(Scan* scan, Worker* worker) noexcept nogil:
    """Any ratio up to 1 is safe, and the bounds are tightest for the rows' own: take a sample's, a little low."""
    cdef Py_ssize_t lane, count
    cdef double inverses = 0
    cdef Packer packer
    open_packer(&packer, scan, &worker.scratch)
    if worker.scratch.exhausted:
        return
    count = min(write_images(scan, 0, &packer), <Py_ssize_t>RATIO_SAMPLES)
    write_records(scan, &packer, count, packer.records, record_bytes(scan), NO_PANEL)
    for lane in range(count):
        inverses += min(4.0 * ROW_CODE_LIMIT, packer.codes[lane].norm / packer.codes[lane].error)
    scan.error_ratio = count / max(inverses, 0.25 * ROW_CODE_LIMIT * count)
