"""Putting a tree's rows in order, by splitting ranges of slots in two.

Splits decide only speed: bounds are taken afterwards from the true values. So they work on a float32
sketch of at most a few dozen columns, whatever the rows' dtype and width. Where float32 cannot tell
a range's points apart, that range is sketched again from an origin of its own. Partitions are stable,
so equal rows stay in order. Slots past the last row hold +inf, and stay last.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint16_t

from algorithms.tree_keys cimport Cut, Survey, choose_cut, survey_range
from kernels.matrix cimport Matrix, transposed
from kernels.metric cimport two_to
from kernels.reading cimport read_row, read_span
from kernels.tree_layout cimport middle_of, sketch_column
from kernels.types cimport LEAF_BLOCK, Sapling
from kernels.vectors cimport lanes_before, store
from kernels.worker cimport Arena, Worker, round_up, take
from platform.simd cimport *


cdef enum:
    SKETCH_LIMIT_EXPONENT = 60
    SKETCH_SPAN = 512  # rows read at once
    LONG_RANGE = 1 << 14  # long enough to look for Ctrl-C first

# Scratch for splitting ranges up to some size.
cdef struct Splitter:
    const Sapling* sapling
    Worker* worker
    float* keys
    float* spare
    uint16_t* masks
    double* values
    double* origin


cdef inline float sketched(double value) noexcept nogil:
    return <float>min(max(value, -two_to(SKETCH_LIMIT_EXPONENT)), two_to(SKETCH_LIMIT_EXPONENT))


cdef inline double median_value(
    const Matrix* points, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c, Py_ssize_t column
) noexcept nogil:
    cdef double x, y, z
    read_span(points, a, column, 1, &x)
    read_span(points, b, column, 1, &y)
    read_span(points, c, column, 1, &z)
    return max(min(x, y), min(max(x, y), z))


cdef inline void sketch_rows(const Sapling* sapling, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The first sketch, while slots are still rows."""
    cdef Matrix by_column = transposed(&sapling.points)
    cdef Py_ssize_t j, i, first, count, rows = sapling.points.rows
    cdef double[SKETCH_SPAN] values
    cdef double origin
    cdef float* column
    cdef int32_t* row_numbers = sapling.tree.row_numbers
    for first from start <= first < stop by SKETCH_SPAN:
        count = min(stop - first, <Py_ssize_t>SKETCH_SPAN)
        for j in range(sapling.split_width):
            origin = median_value(&sapling.points, rows // 4, rows // 2, 3 * rows // 4, sapling.split_columns[j])
            read_span(&by_column, sapling.split_columns[j], first, count, values)
            column = sketch_column(sapling, j, first)
            for i in range(count):
                column[i] = <float>values[i] if sapling.is_exact else sketched(values[i] - origin)
            for i in range(count, round_up(count, LEAF_BLOCK)):
                column[i] = INFINITY
        for i in range(first, first + round_up(count, LEAF_BLOCK)):
            row_numbers[i] = <int32_t>min(i, rows - 1)


cdef inline bint sketch_again(const Splitter* splitter, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """In units that resolve the range's least difference. Returns whether it has any."""
    cdef const Sapling* sapling = splitter.sapling
    cdef const int32_t* rows = sapling.tree.row_numbers
    cdef double gap, least = INFINITY
    cdef Py_ssize_t slot, j
    cdef int is_writing
    for j in range(sapling.split_width):
        splitter.origin[j] = median_value(
            &sapling.points, rows[start], rows[(start + stop) // 2], rows[stop - 1], sapling.split_columns[j]
        )
    for is_writing in range(2):
        for slot in range(start, stop):
            read_row(&sapling.points, rows[slot], splitter.values)
            for j in range(sapling.split_width):
                gap = splitter.values[sapling.split_columns[j]] - splitter.origin[j]
                if is_writing:
                    sketch_column(sapling, j, slot)[0] = sketched(gap / least * two_to(-50))
                elif gap != 0:
                    least = min(least, fabs(gap))
        if least == INFINITY:
            return False
    return True


cdef inline void restore_sketch(const Splitter* splitter, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef const Sapling* sapling = splitter.sapling
    cdef Py_ssize_t slot, j
    for slot in range(start, stop):
        read_row(&sapling.points, sapling.tree.row_numbers[slot], splitter.values)
        for j in range(sapling.split_width):
            sketch_column(sapling, j, slot)[0] = <float>splitter.values[j]


cdef inline void mark_lowest(Cut cut, Py_ssize_t count, Py_ssize_t wanted, const Splitter* splitter) noexcept nogil:
    """Set exactly so many bits of the masks. The last keys that equal the pivot make way, if any must."""
    cdef const float* keys = cut.keys
    cdef uint16_t* masks = splitter.masks
    cdef f32v pivot = splat_f32(cut.pivot)
    cdef Py_ssize_t i, excess = -wanted, vectors = count // F32_LANES
    cdef unsigned mask, ties
    for i in range(vectors):
        masks[i] = mask = at_most_f32(load_f32(keys + i * F32_LANES), pivot)
        excess += count_bits(mask)
    while excess > 0:
        vectors -= 1
        ties = at_most_f32(pivot, load_f32(keys + vectors * F32_LANES)) & masks[vectors]
        while count_bits(ties) > excess:
            ties &= ties - 1
        masks[vectors] ^= ties
        excess -= count_bits(ties)


cdef inline void partition_column(int32_t* column, Py_ssize_t count, const Splitter* splitter) noexcept nogil:
    """Marked words close up in place, and the others follow by way of the spare array."""
    cdef const uint16_t* masks = splitter.masks
    cdef int32_t* spare = <int32_t*>splitter.spare
    cdef Py_ssize_t i, marked = 0
    cdef unsigned mask
    cdef i32v words
    for i from 0 <= i < count by F32_LANES:
        words, mask = load_i32(column + i), masks[<size_t>i // F32_LANES]
        store(spare + i - marked, compress(words, ~mask & lanes_before(F32_LANES)))
        store(column + marked, compress(words, mask))
        marked += count_bits(mask)
    for i from marked <= i < count by F32_LANES:
        store(column + i, load_i32(spare + i - marked))


cdef inline void split_range(
    const Splitter* splitter, Py_ssize_t start, Py_ssize_t stop, int depth, bint expects_ties
) noexcept nogil:
    """Split so many times over, or down to leaves."""
    cdef const Sapling* sapling = splitter.sapling
    cdef Py_ssize_t j, middle = middle_of(sapling.tree, start, stop), count = round_up(stop - start, LEAF_BLOCK)
    cdef Survey survey
    if depth == 0 or middle == stop or count <= sapling.unsplit_rows:
        return
    survey = survey_range(sapling, start, stop)
    cdef double resolution = (0 if sapling.is_exact else survey.magnitude * two_to(-18)) + two_to(-60)
    cdef bint is_blurred = not resolution < survey.extent < two_to(SKETCH_LIMIT_EXPONENT)
    if is_blurred:
        if not sketch_again(splitter, start, stop):
            return
        survey = survey_range(sapling, start, stop)
    cdef Cut cut = choose_cut(sapling, survey, middle, stop, expects_ties, splitter.keys, splitter.spare)
    mark_lowest(cut, count, middle - start, splitter)
    for j in range(sapling.split_width):
        if count > LONG_RANGE and splitter.worker.should_stop(splitter.worker):
            return
        if sapling.is_exact or middle - start > sapling.tree.leaf_size:  # else no one will read the sketch again
            partition_column(<int32_t*>sketch_column(sapling, j, start), count, splitter)
    partition_column(sapling.tree.row_numbers + start, count, splitter)
    split_range(splitter, start, middle, depth - 1, cut.tie_breaks > 0)
    split_range(splitter, middle, stop, depth - 1, cut.tie_breaks > 0)
    if is_blurred and sapling.is_exact:
        restore_sketch(splitter, start, stop)


cdef inline void split_slots(
    const Sapling* sapling, Py_ssize_t start, Py_ssize_t stop, int depth, Worker* worker
) noexcept nogil:
    cdef Py_ssize_t count = round_up(stop - start, LEAF_BLOCK)
    cdef Arena* arena = &worker.scratch
    cdef Splitter splitter = Splitter(
        sapling,
        worker,
        <float*>take(arena, count * sizeof(float)),
        sketch_column(sapling, sapling.split_width, start),
        <uint16_t*>take(arena, count // F32_LANES * sizeof(uint16_t)),
        <double*>take(arena, sapling.points.columns * sizeof(double)),
        <double*>take(arena, sapling.split_width * sizeof(double)),
    )
    if not arena.exhausted:
        split_range(&splitter, start, stop, depth, False)
