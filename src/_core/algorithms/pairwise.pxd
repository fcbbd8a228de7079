"""One block of a distance matrix.

Distances are summed from differences, never from the expansion |x|^2 + |y|^2 - 2 x.y, so their
error is relative whatever the data's offset: see ``roundings_in_tile``. Cosine is half the squared
distance of unit rows. An entry is computed again, carefully, if its sum overflowed or is so small
that underflow or cancellation may have spoilt it.
"""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from kernels.exact cimport Point, key_of_row, point_scratch_bytes
from kernels.mapping cimport unit_factor
from kernels.matrix cimport FLOAT32, FLOAT64, Matrix, address, has_dense_rows
from kernels.metric cimport (
    CHEBYSHEV, COSINE, EUCLIDEAN, HAMMING, INNER_PRODUCT, MANHATTAN, MINKOWSKI, SQEUCLIDEAN, TO_UNIT_LENGTH, UNMAPPED,
    Metric, MetricKind, distance_of, two_to,
)
from kernels.precise cimport precise_cosine_distance, precise_product
from kernels.reading cimport prefetch_row, read_row
from kernels.sums cimport sum_of_squares
from kernels.terms cimport Gaps, LargestGap, Mismatches, Products, Squares
from kernels.tile cimport (
    TILE_QUERIES, TILE_VECTORS, AllQueries, Height, OneQuery, float_tile, roundings_in_tile, write_panel,
)
from kernels.types cimport EXACT, ROUGH, PairwiseBlock
from kernels.vectors cimport *
from kernels.worker cimport Arena, Worker, divide_up, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    PANEL_BLOCK_BYTES = 256 << 10  # stays in the L2 cache while every row of x passes
    WIDEST_TILED_ROW = 1 << 16  # float32 is within 1e-4 up to here
    COSINE_COLUMNS = 2  # see read_operand

# Rows of x or y as the tile reads them.
cdef struct Operand:
    const void** rows
    double* floors  # a sum is trusted from its x's floor times its y's floor upwards
    char* copies

cdef struct Workspace:
    Py_ssize_t columns  # that the tile sums
    double* x_values
    double* y_values
    double* scratch
    Py_ssize_t x_row  # whose values are held


cdef inline void write_entry(PairwiseBlock* block, Py_ssize_t i, Py_ssize_t j, double distance) noexcept nogil:
    if block.out.dtype == FLOAT64:
        (<double*>address(&block.out, i, j))[0] = distance
    else:
        (<float*>address(&block.out, i, j))[0] = <float>distance
        block.overflowed |= fabs(distance) > FLT_MAX


cdef inline void write_careful_entry(PairwiseBlock* block, Workspace* space, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const Metric* metric = block.metric
    cdef Point point = Point(space.x_values, NULL, 0, space.scratch)
    cdef double distance
    if space.x_row != i:
        read_row(&block.x, i, space.x_values)
        space.x_row = i
    read_row(&block.y, j, space.y_values)
    if metric.kind == COSINE:
        distance = precise_cosine_distance(space.x_values, space.y_values, metric.columns)
    elif metric.kind == INNER_PRODUCT and block.care != EXACT:
        distance = 0 - precise_product(space.x_values, space.y_values, metric.columns).high
    else:
        distance = distance_of(metric, key_of_row(metric, &point, space.y_values))
    write_entry(block, i, j, distance)


cdef inline double least_trusted_sum(const vector* like, const PairwiseBlock* block) noexcept nogil:
    if block.metric.kind in (EUCLIDEAN, SQEUCLIDEAN):  # each square loses under 2^-149, or 2^-1074, to underflow
        return two_to(-100 if vector is f32v else -1000)
    if block.metric.kind == COSINE:  # unit rows round by u, so a chord c squared errs by 4 u / c
        return two_to(-14 if vector is f32v else -24)
    if block.metric.kind == INNER_PRODUCT and block.care != ROUGH:  # per unit of |x| |y|, which no sum of terms exceeds
        return roundings_in_tile(block.x.columns) * two_to(-53) / (1e-5 if block.out.dtype == FLOAT32 else 1e-11)
    return 0


cdef inline void read_operand(
    const vector* like, const PairwiseBlock* block, Workspace* space, bint is_y, Py_ssize_t first, Py_ssize_t count,
    Operand* operand,
) noexcept nogil:
    """Point at rows in place where the tile can read them so, and at converted copies otherwise."""
    cdef const Matrix* matrix = &block.y if is_y else &block.x
    cdef Py_ssize_t i, j, width = padded(space.columns)
    cdef bint in_place = block.metric.kind != COSINE and has_dense_rows(matrix, FLOAT32 if vector is f32v else FLOAT64)
    cdef double* values = space.y_values
    cdef double factor = 1
    cdef char* copy
    in_place &= not is_y or matrix.columns % lanes(like) == 0
    for i in range(count):
        if is_y and first + count + i < matrix.rows:
            prefetch_row(matrix, first + count + i)
        operand.floors[i] = 1 if is_y else least_trusted_sum(like, block)
        if block.metric.kind == INNER_PRODUCT or not in_place:
            read_row(matrix, first + i, values)
        if block.metric.kind == INNER_PRODUCT:
            operand.floors[i] *= sqrt(sum_of_squares(values, matrix.columns))
        if in_place:
            operand.rows[i] = address(matrix, first + i, 0)
            continue
        if block.metric.kind == COSINE:
            factor = unit_factor(sum_of_squares(values, matrix.columns))
            # A zero row becomes a unit row on an axis of its own side, at right angles to all others.
            values[matrix.columns + is_y] = factor == 1 and sum_of_squares(values, matrix.columns) == 0
        operand.rows[i] = copy = operand.copies + i * width * sizeof(double)
        for j from 0 <= j < width by F64_LANES:
            if vector is f32v:
                store_narrowed(<float*>copy + j, load_f64(values + j) * splat_f64(factor))
            else:
                store(<double*>copy + j, <f64v>(load_f64(values + j) * splat_f64(factor)))
        values[matrix.columns + is_y] = 0


cdef inline void sum_tile(
    MetricKind kind, const Height* height, const void** rows, const vector* panel, Py_ssize_t columns, vector* sums
) noexcept nogil:
    cdef vector[PANEL_VECTORS] zeros
    memset(zeros, 0, sizeof(zeros))
    if kind == MANHATTAN:
        float_tile(<Gaps*>NULL, height, rows, panel, columns, zeros, sums)
    elif kind == CHEBYSHEV:
        float_tile(<LargestGap*>NULL, height, rows, panel, columns, zeros, sums)
    elif kind == HAMMING:
        float_tile(<Mismatches*>NULL, height, rows, panel, columns, zeros, sums)
    elif kind == INNER_PRODUCT:
        float_tile(<Products*>NULL, height, rows, panel, columns, zeros, sums)
    else:
        float_tile(<Squares*>NULL, height, rows, panel, columns, zeros, sums)


cdef inline vector finished(const Metric* metric, vector total) noexcept nogil:
    if metric.kind == EUCLIDEAN:
        return root(total)
    if metric.kind == COSINE:
        return smaller(<vector>(total * splat(&total, 0.5)), splat(&total, 2))
    if metric.kind == HAMMING:
        return total / splat(&total, metric.columns)
    if metric.kind == INNER_PRODUCT:
        return splat(&total, 0) - total
    return total


cdef inline void write_sums(
    PairwiseBlock* block, Workspace* space, Py_ssize_t i, Py_ssize_t j, const vector* sums, vector x_floor,
    const vector* y_floors,
) noexcept nogil:
    """Write row ``i`` of a tile, whose panel begins at column ``j``."""
    cdef bint is_dense = has_dense_rows(&block.out, FLOAT32 if vector is f32v else FLOAT64)
    cdef vector distances, size, greatest = splat(sums, FLT_MAX if vector is f32v else DBL_MAX)
    cdef unsigned trusted
    cdef int v
    for v in range(PANEL_VECTORS):
        size = absolute(sums[v])
        trusted = at_most(<vector>(x_floor * y_floors[v]), size) & at_most(size, greatest)
        distances = finished(block.metric, sums[v])
        if is_dense and trusted == (1u << lanes(sums)) - 1 and j + lanes(sums) <= block.y.rows:
            store(address(&block.out, i, j), distances)
        else:
            write_lanes(block, space, i, j, distances, trusted)
        j += lanes(sums)


cdef inline void write_lanes(
    PairwiseBlock* block, Workspace* space, Py_ssize_t i, Py_ssize_t j, vector distances, unsigned trusted
) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(min(block.y.rows - j, <Py_ssize_t>lanes(&distances))):
        if trusted >> lane & 1:
            write_entry(block, i, j + lane, first_lane(splat_element(&distances, lane)))
        else:
            write_careful_entry(block, space, i, j + lane)


cdef inline Operand open_operand(Py_ssize_t count, Py_ssize_t columns, Arena* arena) noexcept nogil:
    return Operand(
        <const void**>take(arena, (count + TILE_QUERIES) * sizeof(void*)),
        <double*>take(arena, count * sizeof(double)),
        <char*>take(arena, count * padded(columns) * sizeof(double)),
    )


cdef inline void pack_y(
    const PairwiseBlock* block, Workspace* space, Py_ssize_t first, Operand* y, vector* panel
) noexcept nogil:
    """A panel whose first "column" holds the floors."""
    cdef Py_ssize_t lane, panel_rows = PANEL_VECTORS * lanes(panel), count = min(panel_rows, block.y.rows - first)
    read_operand(panel, block, space, True, first, count, y)
    for lane in range(panel_rows):
        y.rows[lane] = y.rows[min(lane, count - 1)]
        if vector is f32v:
            (<float*>panel)[lane] = <float>y.floors[min(lane, count - 1)]
        else:
            (<double*>panel)[lane] = y.floors[min(lane, count - 1)]
    write_panel(y.rows, space.columns, panel + PANEL_VECTORS)


cdef inline void fill_by_tiles(vector* like, PairwiseBlock* block, Workspace* space, Worker* worker) noexcept nogil:
    cdef Py_ssize_t panel_rows = PANEL_VECTORS * lanes(like), panel_size = (space.columns + 1) * PANEL_VECTORS
    cdef Py_ssize_t most_panels = divide_up(PANEL_BLOCK_BYTES, panel_size * sizeof(vector))
    cdef vector* panels = <vector*>take(&worker.scratch, most_panels * panel_size * sizeof(vector))
    cdef Operand x = open_operand(block.x.rows, space.columns, &worker.scratch)
    cdef Operand y = open_operand(panel_rows, space.columns, &worker.scratch)
    cdef vector[TILE_VECTORS] sums
    cdef vector* panel
    cdef Py_ssize_t i, p, q, count, j = 0
    if worker.scratch.exhausted:
        return
    read_operand(like, block, space, False, 0, block.x.rows, &x)
    for q in range(TILE_QUERIES):
        x.rows[block.x.rows + q] = x.rows[0]
    while j < block.y.rows and not worker.should_stop(worker):
        count = min(most_panels, divide_up(block.y.rows - j, panel_rows))
        for p in range(count):
            pack_y(block, space, j + p * panel_rows, &y, panels + p * panel_size)
        for i from 0 <= i < block.x.rows by TILE_QUERIES:
            for p in range(count):
                panel = panels + p * panel_size
                if i + 1 == block.x.rows:
                    sum_tile(block.metric.kind, <OneQuery*>NULL, x.rows + i, panel + PANEL_VECTORS, space.columns, sums)
                else:
                    sum_tile(
                        block.metric.kind, <AllQueries*>NULL, x.rows + i, panel + PANEL_VECTORS, space.columns, sums
                    )
                for q in range(min(block.x.rows - i, <Py_ssize_t>TILE_QUERIES)):
                    write_sums(
                        block, space, i + q, j + p * panel_rows, sums + q * PANEL_VECTORS, splat(like, x.floors[i + q]),
                        panel,
                    )
        j += count * panel_rows


cdef inline void fill_block(PairwiseBlock* block, Worker* worker) noexcept nogil:
    cdef const Metric* metric = block.metric
    cdef size_t row_bytes = padded(metric.columns + COSINE_COLUMNS) * sizeof(double)
    cdef Workspace space = Workspace(
        metric.columns + (COSINE_COLUMNS if metric.kind == COSINE else 0),
        <double*>take_zeroed(&worker.scratch, row_bytes),
        <double*>take_zeroed(&worker.scratch, row_bytes),
        <double*>take(&worker.scratch, point_scratch_bytes(metric.columns)),
        -1,
    )
    cdef bint has_tile = metric.kind != MINKOWSKI and metric.mapping in (UNMAPPED, TO_UNIT_LENGTH)
    cdef Py_ssize_t i, j
    if worker.scratch.exhausted:
        return
    if block.care == EXACT or not has_tile or metric.columns > WIDEST_TILED_ROW:
        for i in range(block.x.rows):
            for j in range(block.y.rows):
                if j % 16 == 0 and worker.should_stop(worker):
                    return
                write_careful_entry(block, &space, i, j)
    elif block.out.dtype == FLOAT32 and (metric.kind != INNER_PRODUCT or block.care == ROUGH):
        fill_by_tiles(<f32v*>NULL, block, &space, worker)
    else:
        fill_by_tiles(<f64v*>NULL, block, &space, worker)
