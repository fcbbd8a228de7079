"""One block of a distance matrix.

Distances are summed from differences, so their error is relative whatever the data's offset: see
``roundings_in_tile``. A large matrix may take products instead: see expansion.pxd. Cosine is half the
squared distance of unit rows.
"""

from algorithms.entries cimport (
    NO_FLOOR, PRODUCT_OF_SIZES, SHARE_OF_SIZES, Site, conclude_tile, open_site, put_sums, write_careful_entry,
)
from algorithms.operands cimport Operand, Workspace, open_operand, pack_y, read_operand, sums_in_float32
from kernels.exact cimport point_scratch_bytes
from kernels.matrix cimport FLOAT32, Matrix, address, copy_item
from kernels.metric cimport CHEBYSHEV, COSINE, HAMMING, INNER_PRODUCT, MANHATTAN, Metric, MetricKind
from kernels.terms cimport Gaps, LargestGap, Mismatches, Products, Squares
from kernels.tile cimport TILE_QUERIES, TILE_VECTORS, AllQueries, Height, OneQuery, float_tile
from kernels.types cimport COSINE_COLUMNS, PairwiseBlock, has_tile
from kernels.vectors cimport *
from kernels.worker cimport Worker, divide_up, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    PANEL_BLOCK_BYTES = 256 << 10  # stays in the L2 cache while every row of x passes

# A tile's height of x against the rows of y that are packed.
cdef struct Strip:
    const void** rows
    Py_ssize_t start
    Py_ssize_t stop

ctypedef fused MatrixTerm:
    Squares
    Gaps
    LargestGap
    Mismatches
    Products


cdef inline Py_ssize_t panel_start(const vector* like, const PairwiseBlock* block, Py_ssize_t j) noexcept nogil:
    """The last panel overlaps the one before, so that it too is stored by whole vectors."""
    return max(min(j, block.y.rows - PANEL_VECTORS * lanes(like)), 0)


cdef inline never_inlined fill_strip(
    const MatrixTerm* term, const Height* height, Site* site, const Strip* strip, const vector* panel
) noexcept nogil:
    cdef vector[PANEL_VECTORS] zeros
    cdef vector[TILE_VECTORS] sums
    cdef Py_ssize_t j, columns = site.space.columns
    cdef int v
    for j from strip.start <= j < strip.stop by PANEL_VECTORS * lanes(panel):
        for v in range(PANEL_VECTORS):
            zeros[v] = splat(panel, 0)
        site.column, site.y_sizes = panel_start(panel, site.block, j), panel
        if site.is_in_place:
            site.corner = address(&site.block.out, site.row, site.column)
        float_tile(term, height, strip.rows, panel + PANEL_VECTORS, columns, zeros, sums, NULL)
        if MatrixTerm is Products and site.floor == SHARE_OF_SIZES:  # constant arguments drop what is not needed
            put_sums(SHARE_OF_SIZES, height, site, sums)
        elif MatrixTerm is Products or (MatrixTerm is Squares and site.floor == PRODUCT_OF_SIZES):
            put_sums(PRODUCT_OF_SIZES, height, site, sums)
        else:
            put_sums(NO_FLOOR, height, site, sums)
        conclude_tile(<const vector*>NULL, site)
        panel += (1 + columns) * PANEL_VECTORS


cdef inline void fill_any_strip(
    const Height* height, Site* site, const Strip* strip, const vector* panel
) noexcept nogil:
    cdef MetricKind kind = site.block.metric.kind
    if kind == MANHATTAN:
        fill_strip(<Gaps*>NULL, height, site, strip, panel)
    elif kind == CHEBYSHEV:
        fill_strip(<LargestGap*>NULL, height, site, strip, panel)
    elif kind == HAMMING:
        fill_strip(<Mismatches*>NULL, height, site, strip, panel)
    elif kind == INNER_PRODUCT or site.floor == SHARE_OF_SIZES:
        fill_strip(<Products*>NULL, height, site, strip, panel)
    else:
        fill_strip(<Squares*>NULL, height, site, strip, panel)


cdef inline void fill_by_tiles(vector* like, PairwiseBlock* block, Workspace* space, Worker* worker) noexcept nogil:
    cdef Py_ssize_t panel_rows = PANEL_VECTORS * lanes(like), panel_size = (space.columns + 1) * PANEL_VECTORS
    cdef Py_ssize_t most_panels = divide_up(PANEL_BLOCK_BYTES, panel_size * sizeof(vector))
    cdef vector* panels = <vector*>take(&worker.scratch, most_panels * panel_size * sizeof(vector))
    cdef Operand x = open_operand(block.x.rows, space.columns, &worker.scratch)
    cdef Operand y = open_operand(panel_rows, space.columns, &worker.scratch)
    cdef vector[TILE_VECTORS] buffer
    cdef Site site = open_site(buffer, block, space)
    cdef Strip strip = Strip(NULL, 0, 0)
    cdef Py_ssize_t i
    if worker.scratch.exhausted:
        return
    read_operand(like, block, space, False, 0, block.x.rows, &x)
    for i in range(block.x.rows, block.x.rows + TILE_QUERIES):
        x.rows[i], x.sizes[i] = x.rows[i - 1], x.sizes[i - 1]
    while strip.stop < block.y.rows and not worker.should_stop(worker):
        strip.start, strip.stop = strip.stop, min(strip.stop + most_panels * panel_rows, block.y.rows)
        for i in range(divide_up(strip.stop - strip.start, panel_rows)):
            pack_y(block, space, panel_start(like, block, strip.start + i * panel_rows), &y, panels + i * panel_size)
        for i from 0 <= i < block.x.rows by TILE_QUERIES:
            site.row, site.height = i, <int>min(block.x.rows - i, <Py_ssize_t>TILE_QUERIES)
            strip.rows, site.x_sizes = x.rows + i, x.sizes + i
            if site.height == 1:
                fill_any_strip(<OneQuery*>NULL, &site, &strip, panels)
            else:
                fill_any_strip(<AllQueries*>NULL, &site, &strip, panels)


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
