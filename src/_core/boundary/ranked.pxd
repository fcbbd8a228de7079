"""Answers of a fixed size: the nearest rows, or the best values of each row of an array."""

from libc.stdint cimport int64_t

from boundary.batches cimport Search
from boundary.table cimport Kernels
from kernels.matrix cimport Matrix, address, copy_item
from kernels.types cimport Batch, Searcher, Selection
from kernels.worker cimport Worker, divide_up


cdef enum:
    SELECTED_VALUES = 1 << 18  # in one batch of rows

cdef struct Ranked:
    void* values
    int64_t* indices


cdef inline void deliver_nearest(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Ranked* output = <Ranked*>search.output
    search.searcher.write_nearest(search.searcher, batch, <double*>output.values, output.indices)


cdef inline void deliver_selected(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Matrix array = search.queries
    cdef char* values = <char*>(<Ranked*>search.output).values
    cdef int64_t* indices = (<Ranked*>search.output).indices
    cdef Py_ssize_t i, j, row, place, k = search.k
    for i in range(batch.count):
        row = batch.numbers[i]
        for j in range(k):
            indices[row * k + j] = place = batch.collectors[i].found.rows[j]
            copy_item(values + (row * k + j) * array.itemsize, address(&array, row, place), array.itemsize)


cdef inline Selection selection_of(const Kernels* kernels, Matrix array, bint largest) noexcept nogil:
    cdef Searcher searcher = kernels.blank_searcher
    searcher.search, searcher.rows, searcher.candidates = kernels.search_selection, array, array.columns
    searcher.cycles_per_query, searcher.divides_rows = 200 + array.columns / 2.0, True
    searcher.best_batch = min(divide_up(SELECTED_VALUES, array.columns), 256)
    return Selection(searcher, largest)
