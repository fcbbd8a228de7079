"""The table of functions that nearwise.h describes."""

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from boundary.assigning cimport Assigning, assign_all, label_slots_for, plan_assigning
from boundary.batches cimport Search, answer_batch, batch_count, plan_for_threads, search_of, searcher_in
from boundary.clustering cimport allow_narrow_images, codebook_bytes, codebook_in
from boundary.guest cimport (
    Guest, as_matrix, begin_call, end_call, greatest_in, run_alone, stop_if_exhausted, wrapped_into_box,
)
from boundary.matrices cimport Pairwise, fill_matrix, plan_pairwise
from boundary.ranked cimport Ranked, deliver_nearest, deliver_selected, selection_of
from boundary.table cimport Kernels, kernels_in
from kernels.cluster_types cimport CODE_RECORDS, EXACT_BLOCKS, FLOAT_RECORDS, RECORD_ROWS, Assignment, Form, Points
from kernels.collector cimport NEAREST, WITHIN
from kernels.matrix cimport FLOAT16, FLOAT32, Matrix, block_of, transposed
from kernels.metric cimport INNER_PRODUCT, PERIODIC, SQEUCLIDEAN, Metric, make_metric, value_of
from kernels.ranking cimport Pairs
from kernels.reading cimport read_row
from kernels.types cimport USUAL, Batch, Frame, PairwiseBlock, Searcher, Selection
from kernels.worker cimport Arena, Worker, padded, recycle, release, take, take_zeroed
from nearwise.capi cimport *

from nearwise import _config
from nearwise._metrics import METRICS
from nearwise._rows import value_limits
from nearwise.indexes.base import BaseIndex


cdef enum:
    ASSIGNED_ROWS = 1 << 16  # at once
    # Simpler than the plan of KMeans, and set by the same benchmarks.
    MOST_BLOCK_PRODUCTS = 100  # centres times columns
    LEAST_CODED_PRODUCTS = 3000

cdef const Kernels* kernels = kernels_in(_config.kernels)
cdef double GREATEST_VALUE = METRICS["sqeuclidean"].greatest_value


cdef struct Limits:
    double greatest
    double least_row  # of those that are not zero
    double greatest_first  # in the first column

cdef struct Opened:
    const Searcher* searcher
    Py_ssize_t rows
    Limits limits
    void* owner


cdef class OpenIndex:
    cdef Opened opened
    cdef object searcher


cdef nw_index* open_index(object index) except NULL:
    if not isinstance(index, BaseIndex):
        raise TypeError(f"expected a nearwise index, not {type(index).__name__}")
    cdef OpenIndex handle = OpenIndex()
    handle.searcher, metric, rows = index._snapshot()
    greatest, least_row, greatest_first = value_limits(metric)
    handle.opened = Opened(
        searcher_in(handle.searcher), rows,
        Limits(greatest, least_row, greatest_first), <void*>handle,
    )
    Py_INCREF(handle)
    return <nw_index*>&handle.opened


cdef void close_index(nw_index* index) noexcept:
    if index != NULL:
        Py_DECREF(<object>(<Opened*>index).owner)


cdef const char* describe(nw_status status) noexcept nogil:
    if status == NW_BAD_ARGUMENT:
        return "a null pointer, or a wrong shape, dtype, alignment, k or radius"
    if status == NW_BAD_VALUE:
        return "a value is NaN, infinite, or out of the metric's range"
    if status == NW_NO_MEMORY:
        return "not enough memory"
    if status == NW_TOO_SMALL:
        return "more hits than the capacity"
    if status == NW_OK:
        return "success"
    return "an unknown status"


cdef int64_t index_rows(const nw_index* index) noexcept nogil:
    return (<const Opened*>index).rows


cdef int64_t index_columns(const nw_index* index) noexcept nogil:
    return (<const Opened*>index).searcher.rows.columns


cdef nw_workspace* new_workspace() noexcept nogil:
    cdef Guest* guest = <Guest*>calloc(1, sizeof(Guest))
    if guest != NULL:
        guest.crew.run, guest.worker.should_stop = run_alone, stop_if_exhausted
    return <nw_workspace*>guest


cdef void free_workspace(nw_workspace* workspace) noexcept nogil:
    if workspace != NULL:
        release(&(<Guest*>workspace).worker.scratch)
        release(&(<Guest*>workspace).call_scratch)
        free(workspace)


cdef bint is_within(const Limits* limits, const Matrix* queries) noexcept nogil:
    cdef Matrix firsts = block_of(queries, 0, queries.rows, 0, 1)
    if not greatest_in(kernels, queries[0]) <= limits.greatest:
        return False
    if limits.least_row > 0 and value_of(kernels.take_in(queries, NULL).least_row) < limits.least_row:
        return False
    if limits.greatest_first >= limits.greatest:
        return True
    return greatest_in(kernels, transposed(&firsts)) <= limits.greatest_first


cdef nw_status answer_alone(Guest* guest, Search* search) noexcept nogil:
    if search.queries.rows and search.queries.data != NULL:
        plan_for_threads(search, 0, search.queries.rows, 1)
        guest.crew.run(&guest.crew, answer_batch, search, batch_count(search))
    return NW_OK


cdef nw_status search_index(Guest* guest, const Opened* opened, const nw_matrix* given, Search* search) noexcept nogil:
    cdef const Metric* metric = &opened.searcher.metric
    if not as_matrix(given, &search.queries) or search.queries.columns != metric.columns:
        return NW_BAD_ARGUMENT
    if not is_within(&opened.limits, &search.queries):
        return NW_BAD_VALUE
    if metric.mapping == PERIODIC:
        search.queries = wrapped_into_box(&search.queries, metric.parameters, &guest.call_scratch)
    return answer_alone(guest, search)


cdef nw_status nearest(
    nw_workspace* workspace, const nw_index* index, const nw_matrix* queries, int64_t k, double* distances,
    int64_t* indices,
) noexcept nogil:
    if not (workspace and index and distances and indices and 0 < k <= index_rows(index)):
        return NW_BAD_ARGUMENT
    cdef Ranked output = Ranked(distances, indices)
    cdef Search search = search_of((<const Opened*>index).searcher, NEAREST, k, False, NULL)
    cdef Guest* guest = begin_call(workspace)
    search.deliver, search.output = deliver_nearest, &output
    return end_call(guest, search_index(guest, <const Opened*>index, queries, &search))


cdef struct Listing:
    int64_t capacity
    int64_t* offsets
    double* distances
    int64_t* indices


cdef void deliver_hits(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    """One thread takes the batches in order, so each query's hits follow the last one's."""
    cdef Listing listing = (<Listing*>search.output)[0]
    cdef Py_ssize_t i, start
    cdef Pairs found
    for i in range(batch.count):
        found, start = batch.collectors[i].found, listing.offsets[batch.numbers[i]]
        listing.offsets[batch.numbers[i] + 1] = start + found.count
        if found.count and start + found.count <= listing.capacity:
            memcpy(listing.indices + start, found.rows, found.count * sizeof(int64_t))
            search.searcher.write_distances(&search.searcher.metric, found.keys, found.count, listing.distances + start)


cdef nw_status within(
    nw_workspace* workspace, const nw_index* index, const nw_matrix* queries, double radius, int64_t capacity,
    int64_t* offsets, double* distances, int64_t* indices,
) noexcept nogil:
    if not (workspace and index and offsets and (capacity == 0 or (capacity > 0 and distances and indices))):
        return NW_BAD_ARGUMENT
    cdef Listing listing = Listing(capacity, offsets, distances, indices)
    cdef Search search = search_of((<const Opened*>index).searcher, WITHIN, 0, False, NULL)
    if not radius >= (-INFINITY if search.searcher.metric.kind == INNER_PRODUCT else 0):
        return NW_BAD_ARGUMENT
    cdef Guest* guest = begin_call(workspace)
    offsets[0], search.radii, search.deliver, search.output = 0, &radius, deliver_hits, &listing
    cdef nw_status status = end_call(guest, search_index(guest, <const Opened*>index, queries, &search))
    return NW_TOO_SMALL if status == NW_OK and offsets[queries.rows] > capacity else status


cdef nw_status top_k(
    nw_workspace* workspace, const nw_matrix* array, int64_t k, int largest, void* values, int64_t* places
) noexcept nogil:
    cdef Matrix rows
    if not (workspace and values and places and as_matrix(array, &rows) and 0 < k <= rows.columns):
        return NW_BAD_ARGUMENT
    cdef Selection selection = selection_of(kernels, rows, largest != 0)
    cdef Ranked output = Ranked(values, places)
    cdef Search search = search_of(&selection.searcher, NEAREST, k, False, NULL)
    cdef Guest* guest = begin_call(workspace)
    search.queries, search.deliver, search.output = rows, deliver_selected, &output
    return end_call(guest, answer_alone(guest, &search))


cdef bint as_pair(const nw_matrix* a, const nw_matrix* b, Matrix* x, Matrix* y) noexcept nogil:
    return as_matrix(a, x) and as_matrix(b, y) and x.columns == y.columns


cdef bint are_finite(Matrix x, Matrix y) noexcept nogil:
    return greatest_in(kernels, x) <= GREATEST_VALUE and greatest_in(kernels, y) <= GREATEST_VALUE


cdef nw_status squared_distances(
    nw_workspace* workspace, const nw_matrix* a, const nw_matrix* b, nw_dtype dtype, void* out
) noexcept nogil:
    cdef Matrix x, y, result
    if not (workspace and as_pair(a, b, &x, &y) and dtype in (NW_FLOAT32, NW_FLOAT64)):
        return NW_BAD_ARGUMENT
    if dtype == NW_FLOAT32 and not (x.dtype in (FLOAT16, FLOAT32) and y.dtype in (FLOAT16, FLOAT32)):
        return NW_BAD_ARGUMENT
    if x.rows == 0 or y.rows == 0:
        return NW_OK
    cdef nw_matrix dense = nw_rows(out, dtype, x.rows, y.rows)
    if not as_matrix(&dense, &result):
        return NW_BAD_ARGUMENT
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, x.columns)
    cdef Pairwise pairwise = plan_pairwise(kernels, PairwiseBlock(&metric, x, y, result, NULL, USUAL, False, NULL), 1)
    cdef Guest* guest = begin_call(workspace)
    cdef bint is_sound = are_finite(x, y)
    if is_sound:
        fill_matrix(&pairwise, &guest.crew)
    return end_call(guest, NW_OK if is_sound and not pairwise.overflowed else NW_BAD_VALUE)


cdef struct Labelling:
    Assigning assigning
    Points points
    double* squares


cdef void frame_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Labelling* labelling = <Labelling*>job
    cdef Matrix centres = labelling.assigning.assignment.codebook.centres
    centres.data = <char*>labelling.assigning.centres
    kernels.find_frame(&labelling.points.metric, &centres, &labelling.points.frame, worker)


cdef void squares_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Labelling* labelling = <Labelling*>job
    cdef const Assignment* assignment = &labelling.assigning.assignment
    kernels.sum_errors(
        &labelling.points, &assignment.codebook.centres, assignment.labels, 0, labelling.points.rows.rows,
        labelling.squares, worker,
    )


cdef Form simple_form(Py_ssize_t centres, Py_ssize_t columns) noexcept nogil:
    if centres * columns <= MOST_BLOCK_PRODUCTS and columns <= 8:
        return EXACT_BLOCKS
    return CODE_RECORDS if centres * columns >= LEAST_CODED_PRODUCTS and 16 <= columns <= 32768 else FLOAT_RECORDS


cdef void label_rows(Guest* guest, Matrix rows, const Matrix* centres, int32_t* labels, double* squares) noexcept nogil:
    cdef Arena* arena = &guest.call_scratch
    cdef Py_ssize_t i, columns = rows.columns
    cdef Labelling labelling
    cdef Points* points = &labelling.points
    cdef double* values = <double*>take(arena, centres.rows * columns * sizeof(double))
    cdef int32_t* found = <int32_t*>take(arena, label_slots_for(rows.rows) * sizeof(int32_t))
    cdef double* middle = <double*>take(arena, padded(columns) * (sizeof(double) + sizeof(float)))
    labelling.squares, points[0] = squares, Points(
        rows, make_metric(SQEUCLIDEAN, 2, columns), Frame(middle, 1), NULL, 0, 1, NULL,
        simple_form(centres.rows, columns),
        NULL, NULL, 0,
    )
    cdef void* room = take_zeroed(arena, codebook_bytes(points, centres.rows))
    if arena.exhausted:
        return
    for i in range(centres.rows):
        read_row(centres, i, values + i * columns)
    labelling.assigning = plan_assigning(kernels, points, codebook_in(points, centres.rows, room), found, 0, 1)
    labelling.assigning.centres = values
    if points.form != EXACT_BLOCKS and guest.crew.run(&guest.crew, frame_chunk, &labelling, 1):
        allow_narrow_images(points, middle)
    if assign_all(&labelling.assigning, &guest.crew):
        memcpy(labels, found, rows.rows * sizeof(int32_t))
        guest.crew.run(&guest.crew, squares_chunk, &labelling, squares != NULL)


cdef nw_status assign(
    nw_workspace* workspace, const nw_matrix* points, const nw_matrix* centres, int32_t* labels, double* squares
) noexcept nogil:
    cdef Matrix x, y
    cdef Py_ssize_t start
    if not (workspace and labels and as_pair(points, centres, &x, &y) and 0 < y.rows < INT32_MAX - RECORD_ROWS):
        return NW_BAD_ARGUMENT
    cdef Guest* guest = begin_call(workspace)
    if not are_finite(x, y):
        return end_call(guest, NW_BAD_VALUE)
    for start from 0 <= start < x.rows by ASSIGNED_ROWS:
        label_rows(
            guest, block_of(&x, start, ASSIGNED_ROWS, 0, x.columns), &y, labels + start,
            squares + start if squares else NULL,
        )
        recycle(&guest.call_scratch)
    return end_call(guest, NW_OK)


cdef nw_api api = nw_api(
    NW_API_MAJOR, NW_API_MINOR, open_index, close_index, describe, index_rows, index_columns, new_workspace,
    free_workspace, nearest, within, squared_distances, top_k, assign,
)
table = PyCapsule_New(&api, NW_CAPSULE_NAME, NULL)
