"""Hits as the Python lists, sets and dicts that SciPy's interface returns."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SetItem
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_Pack
from libc.stdint cimport int64_t

from boundary.buffers cimport data_of
from platform.simd cimport prefetch


cdef extern from "Python.h":
    void PyObject_GC_UnTrack(object)
    void PyObject_GC_Track(object)


cdef enum:
    PAIRS_AT_ONCE = 256


cdef class Numbers:
    """Row numbers as ints. Where each is needed several times, one object serves them all."""

    cdef object owner
    cdef PyObject** shared

    def __init__(self, Py_ssize_t rows, Py_ssize_t uses):
        self.owner = np.arange(rows).astype(object) if uses > 2 * rows else None
        self.shared = <PyObject**>data_of(self.owner)

    cdef inline object at(self, int64_t row):
        if self.shared == NULL:
            return row
        return <object>self.shared[row]

    cdef list pairs(self, const int64_t* firsts, const int64_t* seconds, Py_ssize_t stride, Py_ssize_t count):
        """Up to PAIRS_AT_ONCE tuples. Each loop does one thing, so that the processor overlaps its cache misses."""
        cdef Py_ssize_t i
        count = min(count, <Py_ssize_t>PAIRS_AT_ONCE)
        cdef list pairs = PyList_New(count)
        if self.shared != NULL:
            for i in range(count):
                prefetch(self.shared[seconds[i * stride]])
        for i in range(count):
            first, second = self.at(firsts[i * stride]), self.at(seconds[i * stride])
            pair = PyTuple_Pack(2, <PyObject*>first, <PyObject*>second)
            PyObject_GC_UnTrack(pair)  # it is in no cycle, as the collector would find out only after many visits
            Py_INCREF(pair)
            PyList_SetItem(pairs, i, pair)
        PyErr_CheckSignals()
        return pairs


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
    cdef Py_ssize_t start, count = len(pairs)
    cdef set found = set()
    for start from 0 <= start < count by PAIRS_AT_ONCE:
        found.update(numbers.pairs(flat + 2 * start, flat + 2 * start + 1, 2, count - start))
    return found


def as_pair_dict(firsts, seconds, values, Py_ssize_t rows):
    cdef const int64_t* i = <int64_t*>data_of(firsts)
    cdef const int64_t* j = <int64_t*>data_of(seconds)
    cdef Py_ssize_t start, count = len(values)
    cdef Numbers numbers = Numbers(rows, 2 * count)
    cdef dict found = {}
    for start from 0 <= start < count by PAIRS_AT_ONCE:
        keys = numbers.pairs(i + start, j + start, 1, count - start)
        found.update(zip(keys, values[start:start + PAIRS_AT_ONCE].tolist()))
    return found
