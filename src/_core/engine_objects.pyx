"""Hits as the Python lists, sets and dicts that SciPy's interface returns."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SetItem
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t

from boundary.buffers cimport data_of


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(object)
    void PyObject_GC_Track(object)


cdef enum:
    SIGNAL_INTERVAL = 1024


cdef class Numbers:
    """Row numbers as ints. Where each is needed several times, one object serves them all."""

    cdef list shared
    cdef size_t pairs

    def __init__(self, Py_ssize_t rows, Py_ssize_t uses):
        self.shared = list(range(rows)) if uses > 2 * rows else None

    cdef inline object at(self, int64_t row):
        if self.shared is None:
            return row
        return self.shared[row]

    cdef inline tuple pair(self, int64_t i, int64_t j):
        """A tuple of ints is in no cycle, as the collector would find out only after many visits."""
        self.pairs += 1
        if self.pairs % SIGNAL_INTERVAL == 0:
            PyErr_CheckSignals()
        cdef tuple pair = (self.at(i), self.at(j))
        PyObject_GC_UnTrack(pair)
        return pair


def as_lists(indices, offsets, Py_ssize_t rows):
    cdef const int64_t* flat = <int64_t*>data_of(indices)
    cdef const int64_t* starts = <int64_t*>data_of(offsets)
    cdef Numbers numbers = Numbers(rows, len(indices))
    cdef Py_ssize_t query, j
    cdef list lists = [], hits
    try:
        for query in range(len(offsets) - 1):
            PyErr_CheckSignals()
            hits = PyList_New(starts[query + 1] - starts[query])
            for j in range(starts[query], starts[query + 1]):
                number = numbers.at(flat[j])
                Py_INCREF(number)
                PyList_SetItem(hits, j - starts[query], number)
            lists.append(hits)
            PyObject_GC_UnTrack(hits)  # until all are made, so that the collector does not walk them again and again
    finally:
        for hits in lists:
            PyObject_GC_Track(hits)
    return lists


def as_pair_set(pairs, Py_ssize_t rows):
    cdef const int64_t* flat = <int64_t*>data_of(pairs)
    cdef Numbers numbers = Numbers(rows, pairs.size)
    cdef Py_ssize_t i
    return {numbers.pair(flat[2 * i], flat[2 * i + 1]) for i in range(len(pairs))}


def as_pair_dict(firsts, seconds, values, Py_ssize_t rows):
    cdef const int64_t* i = <int64_t*>data_of(firsts)
    cdef const int64_t* j = <int64_t*>data_of(seconds)
    cdef const double* v = <double*>data_of(values)
    cdef Numbers numbers = Numbers(rows, 2 * len(values))
    cdef Py_ssize_t hit
    return {numbers.pair(i[hit], j[hit]): v[hit] for hit in range(len(values))}
