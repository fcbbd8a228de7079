"""Cutting a distance matrix into blocks."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from boundary.table cimport Kernels
from boundary.tasks cimport Crew
from kernels.matrix cimport Matrix, address, block_of, transposed
from kernels.metric cimport COSINE, EUCLIDEAN, SCALED, SQEUCLIDEAN
from kernels.types cimport USUAL, PairwiseBlock, has_tile, origin_bytes
from kernels.worker cimport Worker, divide_up, round_up
from platform.atomic cimport shared_add


cdef enum:
    MOST_BLOCK_ROWS = 1152  # of x: enough to repay packing y (the matrix benchmark)
    MOST_BLOCK_VALUES = 1 << 20
    NARROW_OUTPUT = 32  # columns, below which the matrix is computed as its transpose
    MOST_SQUARE_SIDE = 384  # such a block is still in the L2 cache when it is mirrored
    LEAST_MIRRORED_ROWS = 128
    LEAST_MIRRORED_COLUMNS = 24  # with fewer, a tile takes less time than its copy
    LEAST_EXPANDED_ENTRIES = 1 << 16  # fewer do not repay finding an origin
    LEAST_EXPANDED_ROWS = 96  # on each side: with fewer, centring them takes the time that products save
    LEAST_EXPANDED_COLUMNS = 48  # with fewer, so do the entries that cancel

cdef struct Pairwise:
    const Kernels* kernels
    PairwiseBlock whole
    Py_ssize_t block_rows
    Py_ssize_t block_columns
    Py_ssize_t blocks
    bint mirrors  # the blocks are square, and those below the diagonal are copies
    int64_t overflowed
    double* origin  # room for one


cdef inline void fill_pairwise_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pairwise* pairwise = <Pairwise*>job
    cdef PairwiseBlock block = pairwise.whole
    cdef Py_ssize_t across = divide_up(block.y.rows, pairwise.block_columns)
    cdef Py_ssize_t i = chunk // across * pairwise.block_rows, j = chunk % across * pairwise.block_columns
    if pairwise.mirrors and j < i:
        return
    if pairwise.mirrors and j > i:
        block.mirror = address(&block.out, j, i)
    block.x = block_of(&block.x, i, pairwise.block_rows, 0, block.x.columns)
    block.y = block_of(&block.y, j, pairwise.block_columns, 0, block.y.columns)
    block.out = block_of(&block.out, i, pairwise.block_rows, j, pairwise.block_columns)
    pairwise.kernels.fill_block(&block, worker)
    shared_add(&pairwise.overflowed, block.overflowed)


cdef inline bint repays_mirroring(const PairwiseBlock* whole) noexcept nogil:
    cdef const Matrix* x = &whole.x
    cdef const Matrix* y = &whole.y
    if x.data != y.data or x.rows != y.rows or x.dtype != y.dtype:
        return False
    if x.row_stride != y.row_stride or x.column_stride != y.column_stride:
        return False
    if x.rows < LEAST_MIRRORED_ROWS or whole.out.column_stride != whole.out.itemsize:
        return False
    return x.columns >= LEAST_MIRRORED_COLUMNS or not has_tile(whole)


cdef inline Pairwise plan_pairwise(const Kernels* kernels, PairwiseBlock whole, int threads) noexcept nogil:
    """For a matrix that is not empty."""
    # The lanes run along y, and every metric is symmetric.
    if whole.y.rows < min(whole.x.rows, <Py_ssize_t>NARROW_OUTPUT):
        whole = PairwiseBlock(whole.metric, whole.y, whole.x, transposed(&whole.out), NULL, whole.care, False, NULL)
    cdef Py_ssize_t most_rows = min(<Py_ssize_t>MOST_BLOCK_ROWS, divide_up(MOST_BLOCK_VALUES, whole.x.columns))
    cdef Py_ssize_t down = divide_up(whole.x.rows, most_rows), across = 1
    if whole.x.rows >= whole.y.rows or down >= threads:
        down = round_up(down, threads)
    else:
        across = threads
    cdef Py_ssize_t rows = round_up(divide_up(whole.x.rows, down), 6)
    cdef Py_ssize_t columns = round_up(divide_up(whole.y.rows, across), 64)
    cdef bint mirrors = repays_mirroring(&whole)
    if mirrors:
        rows = columns = round_up(min(whole.x.rows // 8, most_rows, <Py_ssize_t>MOST_SQUARE_SIDE), 64)
    cdef Py_ssize_t blocks = divide_up(whole.x.rows, rows) * divide_up(whole.y.rows, columns)
    return Pairwise(kernels, whole, rows, columns, blocks, mirrors, 0, NULL)


cdef inline bint may_expand(const PairwiseBlock* whole) noexcept nogil:
    if whole.metric.kind not in (EUCLIDEAN, SQEUCLIDEAN, COSINE) or whole.metric.mapping == SCALED:
        return False
    if min(whole.x.rows, whole.y.rows) < LEAST_EXPANDED_ROWS or whole.x.columns < LEAST_EXPANDED_COLUMNS:
        return False
    return whole.x.rows * whole.y.rows >= LEAST_EXPANDED_ENTRIES and whole.care == USUAL and has_tile(whole)


cdef inline void find_origin_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pairwise* pairwise = <Pairwise*>job
    pairwise.origin = <double*>malloc(origin_bytes(pairwise.whole.x.columns))
    if pairwise.origin == NULL:
        worker.scratch.exhausted = True
    else:
        pairwise.kernels.find_origin(&pairwise.whole, pairwise.origin, worker)


cdef inline void fill_matrix(void* job, Crew* crew) noexcept nogil:
    cdef Pairwise* pairwise = <Pairwise*>job
    if not may_expand(&pairwise.whole) or crew.run(crew, find_origin_chunk, job, 1):
        crew.run(crew, fill_pairwise_chunk, job, pairwise.blocks)
    free(pairwise.origin)
