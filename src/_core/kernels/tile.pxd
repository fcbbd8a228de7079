"""The register tiles: a few queries against one panel of rows.

A panel holds PANEL_VECTORS vectors of rows, transposed, so that lanes are rows:

    column 0: | row 0 | row 1 | ... | last row |
    column 1: | row 0 | row 1 | ... | last row |

In a panel of codes, each "column" is a 32-bit word of four. Queries stay plain arrays, and each of
their words is broadcast. A tile's sums are ``sums[query * PANEL_VECTORS + vector]``. They stay in
registers only because every loop over them has a constant bound and no call inside it, and lies
within some other loop: GCC unrolls an outermost one too late.
"""

from libc.stdint cimport int32_t

from kernels.metric cimport two_to
from kernels.terms cimport TileTerm, add_term_quickly, combine_quickly
from kernels.vectors cimport *
from kernels.worker cimport padded
from platform.simd cimport *


cdef enum:
    TILE_QUERIES = 6
    TILE_VECTORS = TILE_QUERIES * PANEL_VECTORS
    PANEL_ROWS = PANEL_VECTORS * F32_LANES  # of float32 or of codes
    FETCHED_ROWS = PANEL_ROWS // (1 + PANEL_ROWS // 64)  # during one tile; more would outrun the memory
    FLOAT_RUN = 128  # columns summed before a fresh start, which keeps rounding errors small

# A tile's height, chosen like a term.
cdef struct OneQuery:
    char unused

cdef struct AllQueries:
    char unused

ctypedef fused Height:
    OneQuery
    AllQueries


cdef inline int height_of(const Height* height) noexcept nogil:
    return 1 if Height is OneQuery else TILE_QUERIES


cdef inline double roundings_in_tile(Py_ssize_t columns) noexcept nogil:
    """The most roundings that any term passes through in ``float_tile``, its own included."""
    return min(columns, <Py_ssize_t>FLOAT_RUN) + columns // FLOAT_RUN + 4


cdef inline double float_rounding(Py_ssize_t columns) noexcept nogil:
    """Twice the relative error of a float32 tile, which leaves room for that of its inputs."""
    return (roundings_in_tile(columns) + 4) * two_to(-23)


cdef inline double rough_rounding(Py_ssize_t columns) noexcept nogil:
    """Twice the relative error of a float32 sum along a row."""
    return (padded(columns) // F32_LANES + 16) * two_to(-23)


cdef inline always_inlined fetch_ahead(const void** rows, Py_ssize_t word) noexcept nogil:
    """In the course of a tile, prefetch FETCHED_ROWS rows of its width, if any: a burst would stall the arithmetic."""
    cdef int first, turns = min(<int>FETCHED_ROWS, 16)  # a cache line has 16 words
    if rows != NULL:
        for first from 0 <= first < FETCHED_ROWS by turns:
            prefetch(<const int32_t*>rows[first + (word & turns - 1)] + word)


cdef inline always_inlined float_tile(
    const TileTerm* term, const Height* height, const void** queries, const vector* panel, Py_ssize_t columns,
    const vector* initial, vector* sums, const void** ahead,
) noexcept nogil:
    """Sum a term over the columns, starting from each row's ``initial`` value."""
    cdef vector[TILE_VECTORS] run
    cdef vector[TILE_VECTORS] earlier_runs
    cdef vector query
    cdef Py_ssize_t j, start = 0
    cdef int q, v, i, size = height_of(height) * PANEL_VECTORS
    for i in range(size):
        run[i] = initial[i % PANEL_VECTORS]
    while True:
        for j in range(start, min(start + FLOAT_RUN, columns)):
            fetch_ahead(ahead, j)
            for q in range(height_of(height)):
                query = splat_element(<const vector*>queries[q], j)
                for v in range(PANEL_VECTORS):
                    i = q * PANEL_VECTORS + v
                    run[i] = add_term_quickly(term, run[i], query, panel[j * PANEL_VECTORS + v])
        if start > 0:
            for i in range(size):
                run[i] = combine_quickly(term, run[i], kept_in_memory(earlier_runs)[i])
        start += FLOAT_RUN
        if start >= columns:
            break
        for i in range(size):
            kept_in_memory(earlier_runs)[i] = run[i]
            run[i] = splat(panel, 0)
    for i in range(size):
        sums[i] = run[i]


cdef inline always_inlined code_tile(
    const Height* height, const void** queries, const i32v* panel, Py_ssize_t words, i32v* sums, const void** ahead
) noexcept nogil:
    """The exact products of codes.

    Each query's words are followed by one more for each run: what its sums start from, so as to
    cancel ROW_CODE_OFFSET. Rows have at most 32,768 codes: so their products fit 32 bits, and without
    SUMS_IN_HALVES they are one run.
    """
    cdef i32v[TILE_VECTORS] run
    cdef i32v[TILE_VECTORS] earlier_runs
    cdef i32v query
    cdef Py_ssize_t j, start = 0
    cdef int q, v, i, size = height_of(height) * PANEL_VECTORS
    while True:
        for i in range(size):
            run[i] = splat_i32((<const int32_t*>queries[i // PANEL_VECTORS])[words + start // CODE_RUN])
        for j in range(start, min(start + CODE_RUN, words)):
            fetch_ahead(ahead, j)
            for q in range(height_of(height)):
                query = splat_i32((<const int32_t*>queries[q])[j])
                for v in range(PANEL_VECTORS):
                    i = q * PANEL_VECTORS + v
                    run[i] = dot_bytes(run[i], panel[j * PANEL_VECTORS + v], query)
        for i in range(size):
            run[i] = widen_sums(run[i])
        if not SUMS_IN_HALVES:
            break
        if start > 0:
            for i in range(size):
                run[i] = run[i] + kept_in_memory(earlier_runs)[i]
        start += CODE_RUN
        if start >= words:
            break
        for i in range(size):
            kept_in_memory(earlier_runs)[i] = run[i]
    for i in range(size):
        sums[i] = run[i]


cdef inline always_inlined put_columns(vector* square, int most, Py_ssize_t count, vector* panel) noexcept nogil:
    """The first ones of some rows. Where ``most`` is a constant half of them, half of the shuffles fall away."""
    cdef int i
    transpose(square)
    for i in range(most):
        if i < count:
            panel[i * PANEL_VECTORS] = square[i]


cdef inline always_inlined transpose_rows(
    const void** rows, const void** next_rows, Py_ssize_t columns, vector* panel
) noexcept nogil:
    """``write_panel``, which meanwhile prefetches as many other rows, unless they are NULL."""
    cdef vector[F32_LANES] square
    cdef int v, i, size = lanes(panel)
    cdef Py_ssize_t j
    for v in range(PANEL_VECTORS):
        for j from 0 <= j < columns by size:
            for i in range(size):
                square[i] = load_vector(<const vector*>rows[v * size + i] + j // size)
                if next_rows != NULL:
                    prefetch(<const vector*>next_rows[v * size + i] + j // size)
            if j + size <= columns:
                put_columns(square, size, size, panel + j * PANEL_VECTORS + v)
            elif j + size // 2 < columns:
                put_columns(square, size, columns - j, panel + j * PANEL_VECTORS + v)
            else:
                put_columns(square, size // 2, columns - j, panel + j * PANEL_VECTORS + v)


cdef inline void write_panel(const void** rows, Py_ssize_t columns, vector* panel) noexcept nogil:
    """Transpose a panel's rows into it. Each must be readable for a whole number of vectors."""
    transpose_rows(rows, NULL, columns, panel)
