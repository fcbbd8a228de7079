"""One block of a distance matrix.

Distances are summed from differences, never from the expansion |x|^2 + |y|^2 - 2 x.y, so their
error is relative whatever the data's offset: see ``roundings_in_tile``. Cosine is half the squared
distance of unit rows. An entry is computed again, carefully, if its sum overflowed or is so small
that underflow or cancellation may have spoilt it.
"""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from algorithms.operands cimport COSINE_COLUMNS, Operand, Workspace, open_operand, pack_y, read_operand, sums_in_float32
from kernels.exact cimport Point, key_of_row, point_scratch_bytes
from kernels.matrix cimport FLOAT32, FLOAT64, Matrix, address, copy_item
from kernels.metric cimport (
    CHEBYSHEV, COSINE, EUCLIDEAN, HAMMING, INNER_PRODUCT, MANHATTAN, Metric, MetricKind, distance_of,
)
from kernels.precise cimport precise_cosine_distance, precise_product
from kernels.reading cimport read_row
from kernels.terms cimport Gaps, LargestGap, Mismatches, Products, Squares
from kernels.tile cimport TILE_QUERIES, TILE_VECTORS, AllQueries, Height, OneQuery, float_tile
from kernels.types cimport EXACT, PairwiseBlock, has_tile
from kernels.vectors cimport *
from kernels.worker cimport Worker, divide_up, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    PANEL_BLOCK_BYTES = 256 << 10  # stays in the L2 cache while every row of x passes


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


cdef inline void sum_tile(
    MetricKind kind, const Height* height, const void** rows, const vector* panel, Py_ssize_t columns, vector* sums
) noexcept nogil:
    cdef vector[PANEL_VECTORS] zeros
    memset(zeros, 0, sizeof(zeros))
    if kind == MANHATTAN:
        float_tile(<Gaps*>NULL, height, rows, panel, columns, zeros, sums, NULL)
    elif kind == CHEBYSHEV:
        float_tile(<LargestGap*>NULL, height, rows, panel, columns, zeros, sums, NULL)
    elif kind == HAMMING:
        float_tile(<Mismatches*>NULL, height, rows, panel, columns, zeros, sums, NULL)
    elif kind == INNER_PRODUCT:
        float_tile(<Products*>NULL, height, rows, panel, columns, zeros, sums, NULL)
    else:
        float_tile(<Squares*>NULL, height, rows, panel, columns, zeros, sums, NULL)


cdef inline always_inlined finish_all(const Metric* metric, const vector* sums, vector* distances) noexcept nogil:
    cdef MetricKind kind = metric.kind
    cdef int v
    for v in range(PANEL_VECTORS):
        if kind == EUCLIDEAN:
            distances[v] = root(sums[v])
        elif kind == COSINE:
            distances[v] = smaller(<vector>(sums[v] * splat(sums, 0.5)), splat(sums, 2))
        elif kind == HAMMING:
            distances[v] = sums[v] / splat(sums, metric.columns)
        else:
            distances[v] = splat(sums, 0) - sums[v] if kind == INNER_PRODUCT else sums[v]


cdef inline unsigned trusted_lanes(vector sums, vector least, vector greatest) noexcept nogil:
    return at_most(least, absolute(sums)) & at_most(absolute(sums), greatest)


cdef inline never_inlined store_some(char* out, const void* values, Py_ssize_t size) noexcept nogil:
    memcpy(out, values, size)


cdef inline always_inlined write_sums(
    PairwiseBlock* block, Workspace* space, Py_ssize_t i, Py_ssize_t j, const vector* sums, vector x_floor,
    const vector* y_floors,
) noexcept nogil:
    """Write row ``i`` of a tile, whose panel begins at column ``j``."""
    cdef bint narrows = vector is f64v and block.out.dtype == FLOAT32
    cdef vector greatest = splat(sums, FLT_MAX if vector is f32v or narrows else DBL_MAX)
    cdef Py_ssize_t count = min(block.y.rows - j, PANEL_VECTORS * lanes(sums)), itemsize = block.out.itemsize
    cdef bint is_dense = block.out.column_stride == itemsize
    cdef unsigned trusted = (1u << lanes(sums)) - 1
    cdef vector[PANEL_VECTORS] distances
    cdef vector[PANEL_VECTORS] entries
    cdef char* out = address(&block.out, i, j)
    cdef char* target = out if is_dense and count == PANEL_VECTORS * lanes(sums) else <char*>entries
    cdef int v
    for v in range(PANEL_VECTORS):
        trusted &= trusted_lanes(sums[v], <vector>(x_floor * y_floors[v]), greatest)
    finish_all(block.metric, sums, distances)
    if vector is f64v and narrows:
        for v in range(PANEL_VECTORS):
            store_narrowed(<float*>target + v * F64_LANES, distances[v])
    else:
        for v in range(PANEL_VECTORS):
            store(target + v * sizeof(vector), distances[v])
    if target != out:
        if is_dense:
            store_some(out, entries, count * itemsize)
        else:
            for v in range(count):
                copy_item(out + v * block.out.column_stride, target + v * itemsize, itemsize)
    if trusted != (1u << lanes(sums)) - 1:
        rewrite_doubtful(block, space, i, j, sums, x_floor, y_floors, greatest)


cdef inline never_inlined rewrite_doubtful(
    PairwiseBlock* block, Workspace* space, Py_ssize_t i, Py_ssize_t j, const vector* sums, vector x_floor,
    const vector* y_floors, vector greatest,
) noexcept nogil:
    cdef unsigned doubtful
    cdef Py_ssize_t first
    cdef int v
    for v in range(PANEL_VECTORS):
        first = j + v * lanes(sums)
        doubtful = ~trusted_lanes(sums[v], <vector>(x_floor * y_floors[v]), greatest) & ((1u << lanes(sums)) - 1)
        while doubtful and first + lowest_bit(doubtful) < block.y.rows:
            write_careful_entry(block, space, i, first + lowest_bit(doubtful))
            doubtful &= doubtful - 1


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


cdef inline void write_mirror(vector* like, const PairwiseBlock* block) noexcept nogil:
    """A block that has a mirror lies above the diagonal, so its rows fill whole vectors."""
    cdef Matrix out = block.out, mirror = block.out
    cdef vector[F32_LANES] square
    cdef Py_ssize_t i, j, whole_columns = out.columns - out.columns % lanes(like)
    cdef int lane, size = lanes(like)
    mirror.data = block.mirror
    for j from 0 <= j < whole_columns by size:
        for i from 0 <= i < out.rows by size:
            for lane in range(size):
                square[lane] = load_vector(<const vector*>address(&out, i + lane, j))
            transpose(square)
            for lane in range(size):
                store(address(&mirror, j + lane, i), square[lane])
    for j in range(whole_columns, out.columns):
        for i in range(out.rows):
            copy_item(address(&mirror, j, i), address(&out, i, j), out.itemsize)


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
    cdef Py_ssize_t i, j
    if worker.scratch.exhausted:
        return
    if not has_tile(block):
        for i in range(block.x.rows):
            for j in range(block.y.rows):
                if j % 16 == 0 and worker.should_stop(worker):
                    return
                write_careful_entry(block, &space, i, j)
    elif sums_in_float32(block):
        fill_by_tiles(<f32v*>NULL, block, &space, worker)
    else:
        fill_by_tiles(<f64v*>NULL, block, &space, worker)
    if block.mirror != NULL and block.out.dtype == FLOAT32:
        write_mirror(<f32v*>NULL, block)
    elif block.mirror != NULL:
        write_mirror(<f64v*>NULL, block)
