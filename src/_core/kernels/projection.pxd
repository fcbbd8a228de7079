"""Shortening rows to their leading components plus the length of all the rest.

Let B be the basis, with spectral norm at most 1, and C = sqrt(I - B'B). Then x maps to
phi(x) = (Bx, |Cx|), where |Cx|^2 = |x|^2 - |Bx|^2. The map keeps every norm, and it can only raise
a product: q.x = Bq.Bx + Cq.Cx <= phi(q).phi(x) by Cauchy-Schwarz. So it can only shorten a
distance. Nothing here needs B to be orthonormal, or good: a poor basis just prunes less.
"""

from libc.math cimport sqrt

from kernels.metric cimport two_to
from kernels.terms cimport Products
from kernels.tile cimport (
    PANEL_ROWS, TILE_QUERIES, TILE_VECTORS, AllQueries, Height, OneQuery, float_tile, height_of, roundings_in_tile,
)
from kernels.vectors cimport lane_sum, store
from kernels.worker cimport padded, round_up
from platform.simd cimport F32_LANES, PANEL_VECTORS, f32v, fma_f32, load_f32, splat_f32


cdef inline Py_ssize_t projected_width(Py_ssize_t components) noexcept nogil:
    """Floats that ``project`` writes for each row."""
    return padded(round_up(components + 1, PANEL_ROWS))


cdef inline void project_tile(
    const Height* height, const void** images, const f32v* panel, Py_ssize_t columns, float* out, Py_ssize_t width
) noexcept nogil:
    cdef f32v[PANEL_VECTORS] zeros
    cdef f32v[TILE_VECTORS] sums
    cdef int i
    for i in range(PANEL_VECTORS):
        zeros[i] = splat_f32(0)
    float_tile(<Products*>NULL, height, images, panel, columns, zeros, sums, NULL)
    for i in range(height_of(height) * PANEL_VECTORS):
        store(out + i // PANEL_VECTORS * width + i % PANEL_VECTORS * F32_LANES, sums[i])


cdef inline void project(
    const float* basis_panels, Py_ssize_t components, const float* images, Py_ssize_t count, Py_ssize_t columns,
    float* out,
) noexcept nogil:
    """Write Bx for each padded image. ``out`` has room for a whole number of tiles, and starts as zeros."""
    cdef const void* tile[TILE_QUERIES]
    cdef const f32v* panel
    cdef Py_ssize_t first, component, width = projected_width(components)
    cdef int q
    for component from 0 <= component < components by PANEL_ROWS:
        panel = <const f32v*>(basis_panels + component * columns)
        for first from 0 <= first < count by TILE_QUERIES:
            for q in range(TILE_QUERIES):
                tile[q] = images + min(first + q, count - 1) * padded(columns)
            if first + 1 == count:
                project_tile(<OneQuery*>NULL, tile, panel, columns, out + first * width + component, width)
            else:
                project_tile(<AllQueries*>NULL, tile, panel, columns, out + first * width + component, width)


cdef inline double shortfall_of(Py_ssize_t components) noexcept nogil:
    """The most by which rounding lowers a squared norm, relatively, with a basis or without.

    The remainder makes up whatever the components lack, so only their sum's roundings count, and its own.
    """
    return (padded(components) // F32_LANES + 8) * two_to(-23)


cdef inline double append_remainder(
    float* projected, Py_ssize_t components, Py_ssize_t columns, double squared_norm
) noexcept nogil:
    """Complete phi(x) after ``project``, and return a bound on its distance from the true one."""
    cdef f32v value, total = splat_f32(0)
    cdef double remainder, doubt, drift
    cdef Py_ssize_t j
    projected[components] = 0
    for j from 0 <= j < padded(components) by F32_LANES:
        value = load_f32(projected + j)
        total = fma_f32(value, value, total)
    remainder = sqrt(max(squared_norm - lane_sum(total), 0.0))
    projected[components] = <float>remainder
    # Each component errs by at most its roundings, with the image's own, times 2^-24 |x|.
    drift = (roundings_in_tile(columns) + 4) * two_to(-24) * sqrt(components)
    # The squared remainder then errs by at most `doubt`. For roots a and b of values that differ by
    # so much, |a - b| is at most both doubt / a and sqrt(doubt).
    doubt = (2 * drift + drift * drift + (components + 16) * two_to(-23)) * squared_norm + two_to(-120)
    return drift * sqrt(squared_norm) + doubt / max(remainder, sqrt(doubt))
