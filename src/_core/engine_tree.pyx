"""Building a KD-tree or a ball tree, on all threads."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy

from boundary.buffers cimport allocate, data_of, frame_of, metric_of, part_of, view
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Pool, import_pool
from kernels.matrix cimport FLOAT32, Matrix
from kernels.tree_layout cimport LEAST_SCREENED_WIDTH, middle_of, node_size, plan_levels
from kernels.types cimport BRANCHES, LEAF_BLOCK, Sapling, Tree
from kernels.worker cimport PADDING, Worker, divide_up, padded, round_up
from platform.atomic cimport shared_add


cdef enum:
    TREE_BATCH = 96
    CHUNK_VALUES = 1 << 16
    BUILD_CYCLES_PER_VALUE = 30
    CACHED_TREE_BYTES = 8 << 20  # a smaller tree is as fast for unsorted queries (the shuffled benchmarks)
    RANGES_PER_THREAD = 8

ROWS_PER_BLOCK = LEAF_BLOCK
LEAST_SCREENED_COLUMNS = LEAST_SCREENED_WIDTH
cdef const Pool* pool = import_pool()


cdef struct Growing:
    const Kernels* kernels
    Sapling sapling
    Py_ssize_t chunk_leaves
    int depth  # of the ranges to split, which are the chunks
    int levels  # of splits to make in each
    int64_t tiny_chunks


cdef inline (Py_ssize_t, Py_ssize_t) leaves_in(const Growing* growing, Py_ssize_t chunk) noexcept nogil:
    return chunk * growing.chunk_leaves, min((chunk + 1) * growing.chunk_leaves, growing.sapling.tree.entries[0])


cdef void sketch_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Growing* growing = <Growing*>job
    cdef Py_ssize_t size = growing.chunk_leaves * growing.sapling.tree.leaf_size
    growing.kernels.sketch_rows(&growing.sapling, chunk * size, min((chunk + 1) * size, growing.sapling.points.rows))


cdef void split_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """The chunk's bits are the way down to its range."""
    cdef Growing* growing = <Growing*>job
    cdef Py_ssize_t start = 0, stop = growing.sapling.points.rows
    cdef int level
    for level in range(growing.depth - 1, -1, -1):
        if chunk >> level & 1:
            start = middle_of(growing.sapling.tree, start, stop)
        else:
            stop = middle_of(growing.sapling.tree, start, stop)
    growing.kernels.split_slots(&growing.sapling, start, stop, growing.levels, worker)


cdef void fill_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Growing* growing = <Growing*>job
    first, stop = leaves_in(growing, chunk)
    shared_add(&growing.tiny_chunks, growing.kernels.fill_leaves(&growing.sapling, first, stop, worker))


cdef void fill_upper_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    (<Growing*>job).kernels.fill_upper_levels((<Growing*>job).sapling.tree)


cdef void reach_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Growing* growing = <Growing*>job
    first, stop = leaves_in(growing, chunk)
    growing.kernels.reach_from_centres(&growing.sapling, first, stop, worker)


cdef void radii_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    (<Growing*>job).kernels.fill_radii(&(<Growing*>job).sapling)


cdef int grow_tree(
    const Kernels* kernels, Tree* tree, Matrix points, split_columns, Py_ssize_t unsplit_rows, n_jobs
) except -1:
    cdef Py_ssize_t width = len(split_columns), stride = round_up(points.rows, LEAF_BLOCK) + PADDING
    cdef list temporary = []
    cdef float* sketch = <float*>allocate(temporary, (width + 1) * stride * sizeof(float), np.empty)
    cdef bint is_exact = points.dtype == FLOAT32 and width == points.columns and not tree.has_balls
    cdef Sapling sapling = Sapling(
        tree, points, <int32_t*>data_of(split_columns), width, sketch, stride, is_exact, unsplit_rows, NULL
    )
    cdef int threads = pool.threads_for(n_jobs, <double>points.rows * points.columns * BUILD_CYCLES_PER_VALUE)
    cdef Py_ssize_t chunk_leaves = min(
        divide_up(CHUNK_VALUES, tree.leaf_size * tree.width), divide_up(tree.entries[0], threads)
    )
    cdef Py_ssize_t chunks = divide_up(tree.entries[0], chunk_leaves)
    cdef Growing growing = Growing(kernels, sapling, chunk_leaves, 0, 1, 0)
    pool.run(sketch_chunk, &growing, chunks, threads, None, NULL)
    while threads > 1 and 1 << growing.depth < RANGES_PER_THREAD * threads:
        pool.run(split_chunk, &growing, 1 << growing.depth, threads, None, NULL)
        growing.depth += 1
    growing.levels = -1
    pool.run(split_chunk, &growing, 1 << growing.depth, threads, None, NULL)
    if not is_exact:
        temporary.clear()
    pool.run(fill_chunk, &growing, chunks, threads, None, NULL)
    pool.run(fill_upper_chunk, &growing, 1, 1, None, NULL)
    tree.has_tiny_values = growing.tiny_chunks > 0
    if tree.has_balls:
        growing.sapling.radii = <double*>allocate(temporary, tree.entries[0] * tree.levels * sizeof(double), np.zeros)
        pool.run(reach_chunk, &growing, chunks, threads, None, NULL)
        pool.run(radii_chunk, &growing, 1, 1, None, NULL)
    return 0


cdef class TreeSearcher:
    """It never changes once made, so any number of threads may search it."""

    cdef Tree tree
    cdef list arrays  # that `tree` points into
    cdef readonly dict parts  # those of them that are worth storing
    cdef readonly object handle

    def __init__(
        self, kernels, rows, metric, earlier_copies, frame, points, split_columns, bint has_balls, bint has_blocks,
        Py_ssize_t leaf_size, n_jobs, stored=None, Py_ssize_t unsplit_rows=0,
    ):
        """The points are the rows, or their images in the frame. ``leaf_size`` is a multiple of LEAF_BLOCK.

        Given a ``stored`` tree's parts and whether it had tiny values, it reads only the points' shape and dtype.
        """
        cdef const Kernels* table = kernels_in(kernels)
        cdef Matrix matrix = view(points)
        cdef Tree* tree = &self.tree
        cdef Py_ssize_t nodes, slots = round_up(matrix.rows, LEAF_BLOCK)
        self.parts = {} if stored is None else dict(stored[0])
        self.arrays, given = [rows, metric, earlier_copies, frame, self.parts], len(self.parts)
        tree.searcher = table.blank_searcher
        tree.searcher.rows, tree.searcher.candidates = view(rows), matrix.rows
        tree.searcher.metric = metric_of(metric, tree.searcher.rows.columns)
        tree.searcher.earlier_copies = <uint16_t*>data_of(earlier_copies)
        tree.has_balls, tree.frame, tree.width, tree.leaf_size = has_balls, frame_of(frame), matrix.columns, leaf_size
        nodes = plan_levels(tree)
        tree.nodes = <double*>part_of(self.parts, "nodes", nodes * node_size(tree) * sizeof(double), np.zeros)
        tree.row_numbers = <int32_t*>part_of(self.parts, "row_numbers", slots * sizeof(int32_t), np.empty)
        tree.blocks = Matrix(
            NULL, 0, LEAF_BLOCK, LEAF_BLOCK * matrix.itemsize, matrix.itemsize, matrix.itemsize, matrix.dtype
        )
        if has_blocks:
            tree.blocks.data = <char*>part_of(self.parts, "blocks", slots * tree.width * matrix.itemsize, np.empty)
        if earlier_copies is not None:
            tree.least_copies = <uint16_t*>part_of(
                self.parts, "least_copies", nodes * BRANCHES * sizeof(uint16_t), np.zeros
            )
        if stored is None:
            grow_tree(table, tree, matrix, split_columns, unsplit_rows, n_jobs)
        elif len(self.parts) != given or self.parts["row_numbers"].view(np.uint32).max() >= matrix.rows:
            raise ValueError("its tree is incomplete, or names rows that it does not have")
        else:
            tree.has_tiny_values = stored[1]

        tree.searcher.search, tree.searcher.best_batch = table.search_tree, TREE_BATCH
        tree.searcher.bytes_per_query = 17 * padded(tree.width)
        tree.searcher.cycles_per_query = 100 + min(
            100 * 1.6 ** min(tree.width, 64), matrix.rows * (1 + tree.width / 4.0)
        )
        # Wider points send each query to more leaves, so sorting the queries pays sooner.
        if tree.levels > 1 and slots * tree.width * matrix.itemsize > CACHED_TREE_BYTES >> (4 if tree.width > 4 else 0):
            tree.searcher.locate, tree.searcher.bucket_count = table.locate_in_tree, tree.entries[1]
        tree.searcher.own_order = tree.row_numbers
        self.handle = PyCapsule_New(tree, "nearwise.Searcher", NULL)

    @property
    def holds_tiny_values(self):
        return self.tree.has_tiny_values

    def with_metric(self, metric):
        """The same KD-tree under another Minkowski metric, with the same periods."""
        cdef TreeSearcher twin = TreeSearcher.__new__(TreeSearcher)
        twin.tree, twin.arrays = self.tree, [self.arrays, metric]
        twin.tree.searcher.metric = metric_of(metric, self.tree.searcher.rows.columns)
        twin.handle = PyCapsule_New(&twin.tree, "nearwise.Searcher", NULL)
        return twin

    def row_numbers(self):
        """In the order of the leaves."""
        numbers = np.empty(self.tree.searcher.rows.rows, np.int32)
        memcpy(data_of(numbers), self.tree.row_numbers, numbers.nbytes)
        return numbers
