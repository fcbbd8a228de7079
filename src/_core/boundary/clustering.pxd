"""What the engines of k-means share: the points, their chunks, and the room for centres."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.float cimport FLT_MAX
from libc.math cimport ceil, log2

from kernels.cluster_types cimport (
    CODE_RECORDS, EXACT_BLOCKS, RECORD_ROWS, CentreTerms, Codebook, Points, centre_code_bytes,
)
from kernels.matrix cimport FLOAT32, FLOAT64, Matrix, has_dense_rows
from kernels.metric cimport UNMAPPED, two_to
from kernels.tile cimport TILE_QUERIES
from kernels.types cimport Frame
from kernels.worker cimport PADDING, divide_up, padded, round_up


cdef enum:
    CHUNKS_PER_THREAD = 4


cdef inline const Points* points_in(object source) except NULL:
    return <const Points*>PyCapsule_GetPointer(source.handle, "nearwise.Points")


cdef inline Py_ssize_t chunk_rows_for(const Points* points, double most_rows, int threads) noexcept nogil:
    """Whole panels, in enough chunks to share out evenly."""
    cdef Py_ssize_t chunks = <Py_ssize_t>ceil(points.rows.rows / most_rows)
    if threads > 1:
        chunks = round_up(max(chunks, CHUNKS_PER_THREAD * threads), threads)
    return round_up(divide_up(points.rows.rows, chunks), RECORD_ROWS)


cdef inline size_t codebook_bytes(const Points* points, Py_ssize_t centres) noexcept nogil:
    cdef Py_ssize_t columns = points.rows.columns, size = sizeof(double) * padded(columns)
    size += sizeof(float) * padded(columns) if points.form != EXACT_BLOCKS else 0
    size += sizeof(CentreTerms) + centre_code_bytes(columns) if points.form == CODE_RECORDS else 0
    return round_up(centres, TILE_QUERIES) * size


cdef inline Codebook codebook_in(const Points* points, Py_ssize_t centres, void* zeros) noexcept nogil:
    """In ``codebook_bytes`` of aligned memory. Pointers that the form does not use lie beyond it."""
    cdef Py_ssize_t columns = points.rows.columns, places = round_up(centres, TILE_QUERIES), size = sizeof(double)
    cdef Matrix values = Matrix(<char*>zeros, centres, columns, columns * size, size, size, FLOAT64)
    cdef float* images = <float*>(<double*>zeros + places * padded(columns))
    cdef CentreTerms* terms = <CentreTerms*>(images + places * padded(columns))
    return Codebook(values, NULL, images, <char*>(terms + places), terms)


cdef inline void allow_narrow_images(Points* points, double* room) noexcept nogil:
    """For dense float32 rows, round the frame so that float32 subtracts with one rounding, and scales with none.

    A difference that overflows would be clamped anyway. The last rows are left out, since padding reads past them.
    The room takes a padded row of each width.
    """
    cdef Py_ssize_t j, width = padded(points.rows.columns)
    cdef float* narrow = <float*>(room + width)
    if not has_dense_rows(&points.rows, FLOAT32) or points.metric.mapping != UNMAPPED or points.rows.row_stride <= 0:
        return
    if two_to(-60) < points.frame.scale < two_to(60):
        for j in range(width):
            narrow[j] = <float>min(max(points.frame.centre[j], -FLT_MAX), FLT_MAX)
            room[j] = narrow[j]
        points.frame, points.narrow_centre = Frame(room, two_to(<int>log2(points.frame.scale))), narrow
        points.narrow_rows = points.rows.rows - divide_up(PADDING * sizeof(float), points.rows.row_stride)


cdef inline double cycles_per_point(const Points* points, Py_ssize_t centres) noexcept nogil:
    """Roughly, to score one against so many centres."""
    return 10 + (centres + 8.0) * (points.rows.columns + 4) / (64 if points.form == CODE_RECORDS else 16)
