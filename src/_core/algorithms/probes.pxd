"""Turning queries into what a sweep reads: images or codes, with their first cutoffs."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from algorithms.hunt cimport BY_FLOATS, Hunt, Party, aim, takes_second_look
from algorithms.panels cimport NO_PANEL, Packer, code_width, encode_images
from kernels.codes cimport append_run_starts
from kernels.frame cimport write_image
from kernels.mapping cimport blur_of, exact_rounding, mapped, unit_factor
from kernels.metric cimport INNER_PRODUCT, Metric, two_to
from kernels.sums cimport fold, sum_of_squares
from kernels.terms cimport Products
from kernels.tile cimport PANEL_ROWS
from kernels.types cimport Frame, Scan
from kernels.worker cimport ALIGNMENT, padded
from platform.simd cimport ROW_CODE_OFFSET


cdef inline void write_query_image(const Scan* scan, Hunt* hunt, double* buffer, float* image) noexcept nogil:
    """The buffer is all zeros unless the metric maps."""
    cdef const Metric* metric = &scan.searcher.metric
    cdef const double* values = hunt.point.values
    cdef Frame frame = scan.frame
    cdef double factor, norms
    if metric.kind == INNER_PRODUCT:
        # -q.x = -q.(x - centre) - q.centre. The formula rounds by under exact_rounding * |q| |x|: the
        # part due to the centre is allowed for here, and the row's own error dwarfs the rest.
        factor = unit_factor(hunt.point.squared_norm)
        norms = sqrt(hunt.point.squared_norm) * sqrt(sum_of_squares(frame.centre, metric.columns) + two_to(-1000))
        hunt.sight.product_scale = factor * frame.scale
        hunt.sight.product_shift = fold(<Products*>NULL, values, frame.centre, metric.columns)
        hunt.sight.product_shift += 4 * exact_rounding(metric.columns) * norms + two_to(-1000)  # for underflow
        frame = Frame(buffer, -factor if hunt.method == BY_FLOATS else factor)
    hunt.sight.blur = blur_of(metric, values)
    hunt.sight.squared_norm = write_image(&frame, mapped(metric, values, buffer), metric.image_columns, image)


cdef inline void prepare_second_looks(const Scan* plain, Hunt** hunts, Py_ssize_t count, Packer* packer) noexcept nogil:
    cdef Py_ssize_t i, j, columns = plain.searcher.metric.image_columns
    cdef char* codes[PANEL_ROWS]
    cdef int32_t total
    for i in range(count):
        codes[i] = <char*>hunts[i].words + 2 * padded(columns)  # clear of the projected code
    encode_images(plain, packer, count, True, codes, NO_PANEL)
    for i in range(count):
        hunts[i].second_sight, total = hunts[i].sight, 0
        hunts[i].second_sight.code = packer.codes[i]
        memset(codes[i] + columns, 0, ALIGNMENT)
        for j in range(columns):
            total += <signed char>codes[i][j]
        hunts[i].second_probe.words, hunts[i].second_probe.offset_product = codes[i], ROW_CODE_OFFSET * total


cdef inline void prepare(const Party* party, Hunt** hunts, Py_ssize_t count, bint coded, Packer* packer) noexcept nogil:
    """Give up to a panel's worth of hunts their images or codes, and their first cutoffs."""
    cdef const Scan* scan = party.scan
    cdef Py_ssize_t i, width = padded(scan.searcher.metric.image_columns)
    cdef char* words[PANEL_ROWS]
    for i in range(count):
        hunts[i].probe.words = words[i] = <char*>hunts[i].words
        write_query_image(scan, hunts[i], packer.values, packer.images + i * width if coded else <float*>words[i])
        packer.squared_norms[i] = hunts[i].sight.squared_norm
    if coded:
        encode_images(scan, packer, count, True, words, NO_PANEL)
        for i in range(count):
            hunts[i].sight.code = packer.codes[i]
            append_run_starts(<int32_t*>words[i], code_width(scan))
    if takes_second_look(party, hunts[0]):
        prepare_second_looks(party.plain, hunts, count, packer)
    for i in range(count):
        aim(party, hunts[i])
