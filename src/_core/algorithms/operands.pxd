"""The rows of a distance matrix as its tile reads them, with the least sums that can be trusted for each."""

from libc.math cimport sqrt

from kernels.mapping cimport map_linearly, unit_factor
from kernels.matrix cimport FLOAT32, FLOAT64, Dtype, Matrix, address, has_dense_rows, transposed
from kernels.metric cimport COSINE, EUCLIDEAN, INNER_PRODUCT, SCALED, SQEUCLIDEAN, UNMAPPED, two_to
from kernels.reading cimport prefetch_row, read_row, read_span
from kernels.sums cimport sum_of_squares
from kernels.tile cimport TILE_QUERIES, roundings_in_tile, write_panel
from kernels.types cimport ROUGH, PairwiseBlock
from kernels.vectors cimport lane_sum, lanes, splat, store, vector
from kernels.worker cimport Arena, padded, take
from platform.simd cimport *


cdef enum:
    MOST_PARALLEL_COLUMNS = 32  # rows this short are often too nearly parallel for float32 to give their cosines
    LEAST_TRANSPOSED = 3  # columns; fewer are read one by one...
    LEAST_CONVERTED = 16  # ...as are fewer than these, if they must be converted (both set by the sweep)

# Rows of x or y as the tile reads them.
cdef struct Operand:
    const void** rows
    double* sizes  # that decide which sums are trusted: see entries.pxd
    char* copies

cdef struct Workspace:
    Py_ssize_t columns  # that the tile sums
    double* x_values
    double* y_values
    double* scratch
    Py_ssize_t x_row  # whose values are held


cdef inline Dtype dtype_of_lanes(const vector* like) noexcept nogil:
    return FLOAT32 if vector is f32v else FLOAT64


cdef inline void store_as(const vector* like, void* array, Py_ssize_t place, f64v values) noexcept nogil:
    if vector is f32v:
        store_narrowed(<float*>array + place, values)
    else:
        store(<double*>array + place, values)


cdef inline double least_trusted_sum(const vector* like, const PairwiseBlock* block) noexcept nogil:
    if block.metric.kind in (EUCLIDEAN, SQEUCLIDEAN):  # each square loses under 2^-149, or 2^-1074, to underflow
        return two_to(-100 if vector is f32v else -1000)
    if block.metric.kind == COSINE:  # unit rows round by u, so a chord c squared errs by 4 u / c
        return two_to(-14 if vector is f32v else -64 if block.out.dtype == FLOAT32 else -24)
    if block.metric.kind == INNER_PRODUCT and block.care != ROUGH:  # per unit of |x| |y|, which no sum of terms exceeds
        return roundings_in_tile(block.x.columns) * two_to(-53) / (1e-5 if block.out.dtype == FLOAT32 else 1e-11)
    return 0


cdef inline bint has_own_floors(const PairwiseBlock* block) noexcept nogil:
    return block.metric.mapping == SCALED or (block.metric.kind == INNER_PRODUCT and block.care != ROUGH)


cdef inline bint sums_in_float32(const PairwiseBlock* block) noexcept nogil:
    if block.metric.kind == COSINE and block.metric.columns <= MOST_PARALLEL_COLUMNS:
        return False
    return block.out.dtype == FLOAT32 and not has_own_floors(block)


cdef inline bint takes_rows_as_given(const PairwiseBlock* block) noexcept nogil:
    return block.metric.mapping == UNMAPPED and not has_own_floors(block) and block.origin == NULL


cdef inline double floor_of_scaled(const double* values, Py_ssize_t columns) noexcept nogil:
    """Scaling moves rows of norms a and b by up to u (a + b), and (a + b)^2 <= d^2 + 4 a b at a distance d.

    So d errs by under 2^-38 of itself if d^2 >= 2^-26 a b. The other term is for underflow.
    """
    return sqrt(sum_of_squares(values, columns)) * two_to(-13) + two_to(-500)


cdef inline double write_copy(
    const vector* like, const double* values, double factor, const double* origin, Py_ssize_t width, char* copy
) noexcept nogil:
    """Returns its squared norm, if there is an origin to subtract."""
    cdef f64v value, total = splat_f64(0)
    cdef Py_ssize_t j
    for j from 0 <= j < width by F64_LANES:
        value = load_f64(values + j) * splat_f64(factor)
        if origin != NULL:
            value = value - load_f64(origin + j)
            total = fma_f64(value, value, total)
        store_as(like, copy, j, value)
    return 0 if origin == NULL else lane_sum(total)


cdef inline void read_operand(
    const vector* like, const PairwiseBlock* block, Workspace* space, bint is_y, Py_ssize_t first, Py_ssize_t count,
    Operand* operand,
) noexcept nogil:
    """Point at rows in place where the tile can read them so, and at converted copies otherwise."""
    cdef Matrix matrix = block.y if is_y else block.x
    cdef Py_ssize_t i, width = padded(space.columns)
    cdef bint in_place = block.metric.mapping == UNMAPPED and has_dense_rows(&matrix, dtype_of_lanes(like))
    cdef double* values = space.y_values
    cdef double squared_norm, factor = 1, floor = 1 if is_y else least_trusted_sum(like, block)
    cdef bint is_zero = False
    cdef char* copy
    in_place &= block.origin == NULL
    if is_y and matrix.columns % lanes(like):  # whole vectors are read, so more rows must follow
        in_place &= matrix.row_stride == matrix.columns * matrix.itemsize
        in_place &= (matrix.rows - first - count) * matrix.columns >= lanes(like)
    for i in range(count):
        operand.sizes[i], operand.rows[i] = floor, address(&matrix, first + i, 0)
    if in_place and takes_rows_as_given(block) and matrix.columns < LEAST_CONVERTED:
        return
    for i in range(count):
        if is_y and first + count + i < matrix.rows:
            prefetch_row(&matrix, first + count + i)
        if has_own_floors(block) or not in_place:
            read_row(&matrix, first + i, values)
        if block.metric.mapping == SCALED:
            map_linearly(block.metric, values, values)
            operand.sizes[i] = floor_of_scaled(values, matrix.columns)
        elif has_own_floors(block):
            operand.sizes[i] *= sqrt(sum_of_squares(values, matrix.columns))
        if in_place:
            continue
        if block.metric.kind == COSINE:
            factor = unit_factor(sum_of_squares(values, matrix.columns))
            is_zero = factor == 1 and sum_of_squares(values, matrix.columns) == 0
        operand.rows[i] = copy = operand.copies + i * width * sizeof(double)
        squared_norm = write_copy(like, values, factor, block.origin, width, copy)
        if block.origin != NULL:
            operand.sizes[i] = squared_norm + is_zero
        # Under cosine a zero row becomes a unit row on an axis of its own side, at right angles to all others.
        if is_zero and vector is f32v:
            (<float*>copy)[matrix.columns + is_y] = 1
        elif is_zero:
            (<double*>copy)[matrix.columns + is_y] = 1


cdef inline Operand open_operand(Py_ssize_t count, Py_ssize_t columns, Arena* arena) noexcept nogil:
    return Operand(
        <const void**>take(arena, (count + TILE_QUERIES) * sizeof(void*)),
        <double*>take(arena, (count + TILE_QUERIES) * sizeof(double)),
        <char*>take(arena, count * padded(columns) * sizeof(double)),
    )


cdef inline void write_panel_column(double* values, Py_ssize_t count, vector* column) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(count, PANEL_VECTORS * lanes(column)):
        values[lane] = values[0]
    for lane from 0 <= lane < PANEL_VECTORS * lanes(column) by F64_LANES:
        store_as(column, column, lane, load_f64(values + lane))


cdef inline bint reads_by_columns(const vector* like, const PairwiseBlock* block) noexcept nogil:
    cdef const Matrix* y = &block.y
    cdef Py_ssize_t least = LEAST_TRANSPOSED if has_dense_rows(y, dtype_of_lanes(like)) else LEAST_CONVERTED
    return takes_rows_as_given(block) and (y.columns < least or y.row_stride == y.itemsize)


cdef inline void pack_y(
    const PairwiseBlock* block, Workspace* space, Py_ssize_t first, Operand* y, vector* panel
) noexcept nogil:
    """A panel whose first "column" holds the sizes. Spare lanes repeat some row."""
    cdef Py_ssize_t j, lane, panel_rows = PANEL_VECTORS * lanes(panel), count = min(panel_rows, block.y.rows - first)
    cdef Matrix by_column = transposed(&block.y)
    if reads_by_columns(panel, block):
        for lane in range(PANEL_VECTORS):
            panel[lane] = splat(panel, 1)
        for j in range(space.columns):
            read_span(&by_column, j, first, count, y.sizes)
            write_panel_column(y.sizes, count, panel + (j + 1) * PANEL_VECTORS)
        return
    read_operand(panel, block, space, True, first, count, y)
    for lane in range(count, panel_rows):
        y.rows[lane] = y.rows[0]
    write_panel_column(y.sizes, count, panel)
    write_panel(y.rows, space.columns, panel + PANEL_VECTORS)
