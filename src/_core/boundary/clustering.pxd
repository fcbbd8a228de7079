"""What the engines of k-means share: the points, their chunks, and the room for centres."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport ceil

from boundary.buffers cimport allocate, view
from kernels.cluster_types cimport (
    CODE_RECORDS, EXACT_BLOCKS, RECORD_ROWS, CentreTerms, Codebook, Points, centre_code_bytes,
)
from kernels.tile cimport TILE_QUERIES
from kernels.worker cimport divide_up, padded, round_up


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


cdef inline Codebook open_codebook(const Points* points, object centres, list owner, object zeros) except *:
    """The list keeps the memory."""
    cdef Codebook codebook = Codebook(view(centres), NULL, NULL, NULL, NULL)
    cdef Py_ssize_t columns = points.rows.columns, places = round_up(codebook.centres.rows, TILE_QUERIES)
    owner.append(centres)
    if points.form != EXACT_BLOCKS:
        codebook.images = <float*>allocate(owner, places * padded(columns) * sizeof(float), zeros)
    if points.form == CODE_RECORDS:
        codebook.codes = <char*>allocate(owner, places * centre_code_bytes(columns), zeros)
        codebook.terms = <CentreTerms*>allocate(owner, places * sizeof(CentreTerms), zeros)
    return codebook


cdef inline double cycles_per_point(const Points* points, Py_ssize_t centres) noexcept nogil:
    """Roughly, to score one against so many centres."""
    return 10 + (centres + 8.0) * (points.rows.columns + 4) / (64 if points.form == CODE_RECORDS else 16)
