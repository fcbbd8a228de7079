"""Turning a tile's sums into entries of a distance matrix.

An entry is computed again, carefully, if its sum overflowed or is so small that underflow or cancellation may have
spoilt it.
"""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from algorithms.expansion cimport least_share
from algorithms.operands cimport Workspace, dtype_of_lanes, has_own_floors, least_trusted_sum
from kernels.exact cimport Point, key_of_row
from kernels.matrix cimport FLOAT32, FLOAT64, Matrix, address, copy_item, has_dense_rows
from kernels.metric cimport COSINE, EUCLIDEAN, HAMMING, INNER_PRODUCT, Metric, MetricKind, distance_of
from kernels.precise cimport precise_cosine_distance, precise_product
from kernels.reading cimport read_row
from kernels.tile cimport TILE_VECTORS, Height, height_of
from kernels.types cimport EXACT, PairwiseBlock
from kernels.vectors cimport *
from platform.simd cimport *


# What a sum must exceed, by its least trusted margin.
cdef enum Floor:
    NO_FLOOR
    PRODUCT_OF_SIZES
    SHARE_OF_SIZES  # which are squared norms, and the sum is expanded from them

# Where a tile's sums go, and by what they are judged.
cdef struct Site:
    PairwiseBlock* block
    Workspace* space
    Floor floor
    double share
    double least_margin
    double greatest_sum
    bint is_in_place  # or else they go by way of a buffer
    char* corner
    Py_ssize_t stride
    Py_ssize_t row
    Py_ssize_t column
    int height  # the tile's further rows repeat the last of these
    const double* x_sizes
    const void* y_sizes
    bint has_doubts


cdef inline Site open_site(vector* buffer, PairwiseBlock* block, Workspace* space) noexcept nogil:
    cdef const Matrix* out = &block.out
    cdef Site site
    site.block, site.space, site.share = block, space, least_share(block)
    site.floor, site.least_margin = SHARE_OF_SIZES if block.origin else NO_FLOOR, least_trusted_sum(buffer, block)
    if has_own_floors(block) or block.metric.kind == INNER_PRODUCT:
        site.floor, site.least_margin = PRODUCT_OF_SIZES, 0
    site.greatest_sum = FLT_MAX if out.dtype == FLOAT32 else DBL_MAX
    site.is_in_place = has_dense_rows(out, dtype_of_lanes(buffer)) and out.columns >= PANEL_VECTORS * lanes(buffer)
    site.corner, site.stride = <char*>buffer, out.row_stride if site.is_in_place else PANEL_VECTORS * sizeof(vector)
    return site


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


cdef inline vector sizes_at(Floor floor, const Site* site, const vector* like, int i) noexcept nogil:
    cdef vector x = splat(like, site.x_sizes[i // PANEL_VECTORS]), y = (<const vector*>site.y_sizes)[i % PANEL_VECTORS]
    return x + y if floor == SHARE_OF_SIZES else x * y


cdef inline vector margin_of(Floor floor, vector total, vector sizes, double share) noexcept nogil:
    if floor == SHARE_OF_SIZES:
        return multiply_add(sizes, splat(&total, -share), total)
    return absolute(total) - sizes if floor == PRODUCT_OF_SIZES else total


cdef inline unsigned doubtful_lanes(const Site* site, vector margins, vector magnitudes) noexcept nogil:
    cdef unsigned trusted = at_most(splat(&margins, site.least_margin), margins)
    return ~(trusted & at_most(magnitudes, splat(&margins, site.greatest_sum))) & ((1u << lanes(&margins)) - 1)


cdef inline always_inlined put_sums(Floor floor, const Height* height, Site* shared, const vector* sums) noexcept nogil:
    """Store them, and judge them all together. Unlike a maximum, their total keeps a NaN."""
    cdef Site site = shared[0]
    cdef vector value, sizes, least = splat(sums, INFINITY), total = splat(sums, 0), row_least, row_total
    cdef int q, v
    for q in range(height_of(height)):
        row_least, row_total = least, total
        for v in range(PANEL_VECTORS):
            value, sizes = sums[q * PANEL_VECTORS + v], sizes_at(floor, &site, sums, q * PANEL_VECTORS + v)
            if floor == SHARE_OF_SIZES:
                value = multiply_add(value, splat(sums, -2), sizes)
            store(site.corner + v * sizeof(vector), value)
            sizes = margin_of(floor, value, sizes, site.share)
            value = absolute(value) if floor == PRODUCT_OF_SIZES else value
            row_least, row_total = (smaller(sizes, row_least), row_total + value) if v else (sizes, value)
        least, total = smaller(row_least, least), total + row_total
        site.corner += site.stride if q + 1 < site.height else 0
    shared.has_doubts = doubtful_lanes(&site, least, total) != 0


cdef inline void finish_entries(const vector* like, Site site) noexcept nogil:
    cdef const Metric* metric = site.block.metric
    cdef MetricKind kind = metric.kind
    cdef vector value, columns = splat(like, metric.columns)
    cdef int _row, v
    for _row in range(site.height):
        for v in range(PANEL_VECTORS):
            value = load_vector(<const vector*>site.corner + v)
            if kind == EUCLIDEAN:
                value = root(value)
            elif kind == COSINE:
                value = smaller(<vector>(value * splat(like, 0.5)), splat(like, 2))
            else:
                value = value / columns if kind == HAMMING else splat(like, 0) - value
            store(site.corner + v * sizeof(vector), value)
        site.corner += site.stride


cdef inline void copy_entries(const vector* like, const Site* site) noexcept nogil:
    cdef Matrix out = site.block.out
    cdef Py_ssize_t i, j, count = min(out.columns - site.column, PANEL_VECTORS * lanes(like))
    cdef char* entries
    cdef char* target
    for i in range(site.height):
        entries, target = site.corner + i * site.stride, address(&out, site.row + i, site.column)
        if vector is f64v and out.dtype == FLOAT32:
            for j in range(PANEL_VECTORS):
                store_narrowed(<float*>entries + j * F64_LANES, (<f64v*>entries)[j])
        if out.column_stride == out.itemsize:
            memcpy(target, entries, count * out.itemsize)
        else:
            for j in range(count):
                copy_item(target + j * out.column_stride, entries + j * out.itemsize, out.itemsize)


cdef inline void find_doubts(const vector* like, const Site* site, unsigned* doubts) noexcept nogil:
    cdef vector value
    cdef int i
    for i in range(site.height * PANEL_VECTORS):
        value = load_vector(<vector*>(site.corner + i // PANEL_VECTORS * site.stride) + i % PANEL_VECTORS)
        doubts[i] = doubtful_lanes(
            site, margin_of(site.floor, value, sizes_at(site.floor, site, like, i), site.share), absolute(value)
        )


cdef inline never_inlined rewrite_doubtful(const Site* site, int width, unsigned* doubts) noexcept nogil:
    cdef Py_ssize_t first
    cdef int i
    for i in range(site.height * PANEL_VECTORS):
        first = site.column + i % PANEL_VECTORS * width
        while doubts[i] and first + lowest_bit(doubts[i]) < site.block.y.rows:
            write_careful_entry(site.block, site.space, site.row + i // PANEL_VECTORS, first + lowest_bit(doubts[i]))
            doubts[i] &= doubts[i] - 1


cdef inline never_inlined conclude_tile(const vector* like, const Site* site) noexcept nogil:
    cdef unsigned[TILE_VECTORS] doubts
    if site.has_doubts:
        find_doubts(like, site, doubts)
    if site.block.metric.kind in (EUCLIDEAN, COSINE, HAMMING, INNER_PRODUCT):
        finish_entries(like, site[0])
    if not site.is_in_place:
        copy_entries(like, site)
    if site.has_doubts:
        rewrite_doubtful(site, lanes(like), doubts)
