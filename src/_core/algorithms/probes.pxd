"""Turning queries into what a sweep reads: images or codes, with their first cutoffs."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from algorithms.hunt cimport BY_FLOATS, Hunt, Party, aim, takes_second_look
from algorithms.panels cimport Packer, encode_image, project_images
from kernels.frame cimport write_image
from kernels.mapping cimport blur_of, exact_rounding, mapped, unit_factor
from kernels.metric cimport INNER_PRODUCT, Metric, two_to
from kernels.sums cimport fold, sum_of_squares
from kernels.terms cimport Products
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


cdef inline void prepare_second_look(const Scan* plain, Hunt* hunt, Packer* packer, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j, columns = plain.searcher.metric.image_columns
    cdef signed char* codes = <signed char*>hunt.words + 2 * padded(columns)  # clear of the projected code
    cdef int32_t total = 0
    hunt.second_sight = hunt.sight
    hunt.second_sight.code = encode_image(plain, packer, i, True, codes)
    memset(codes + columns, 0, ALIGNMENT)
    for j in range(columns):
        total += codes[j]
    hunt.second_probe.words, hunt.second_probe.offset_product = codes, ROW_CODE_OFFSET * total


cdef inline void prepare(const Party* party, Hunt** hunts, Py_ssize_t count, bint coded, Packer* packer) noexcept nogil:
    """Give up to a panel's worth of hunts their images or codes, and their first cutoffs."""
    cdef const Scan* scan = party.scan
    cdef Py_ssize_t i, width = padded(scan.searcher.metric.image_columns)
    cdef Hunt* hunt
    for i in range(count):
        write_query_image(scan, hunts[i], packer.values, packer.images + i * width if coded else <float*>hunts[i].words)
        packer.squared_norms[i] = hunts[i].sight.squared_norm
    if coded:
        project_images(scan, packer, count)
    for i in range(count):
        hunt = hunts[i]
        if coded:
            hunt.sight.code = encode_image(scan, packer, i, True, hunt.words)
        if takes_second_look(party, hunt):
            prepare_second_look(party.plain, hunt, packer, i)
        hunt.probe.words = hunt.words
        aim(party, hunt)
