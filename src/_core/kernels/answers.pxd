"""Turning keys into the distances that users see."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from kernels.metric cimport EUCLIDEAN, Metric, distance_of, key_of
from kernels.ranking cimport Pairs
from kernels.reading cimport prefetch_span
from kernels.types cimport Batch, Searcher
from kernels.vectors cimport lanes_before
from platform.simd cimport *


cdef enum:
    ANSWERS_AHEAD = 6  # whose places in the result are prefetched


cdef inline void write_distances(
    const Metric* metric, const int64_t* keys, Py_ssize_t count, double* out
) noexcept nogil:
    """The keys may be read a vector past their end."""
    cdef int64_t least = key_of(metric.least_sum)
    cdef unsigned is_any_tiny = 0
    cdef Py_ssize_t j
    if metric.kind != EUCLIDEAN:
        for j in range(count):
            out[j] = distance_of(metric, keys[j])
        return
    for j from 0 <= j < count by F64_LANES:
        is_any_tiny |= less_lanes(load_i64(keys + j), splat_i64(least)) & lanes_before(count - j)
        store_first(out + j, sqrt_f64(load_f64(keys + j)), count - j)
    if is_any_tiny:
        for j in range(count):
            if keys[j] < least:
                out[j] = distance_of(metric, keys[j])


cdef inline void write_nearest(
    const Searcher* searcher, const Batch* batch, double* distances, int64_t* indices
) noexcept nogil:
    """Into the whole result's arrays. Missing neighbours are infinitely far, one past the last row."""
    cdef Py_ssize_t i, j, start, k = batch.collectors[0].k
    cdef Metric metric = searcher.metric
    cdef Pairs found
    for i in range(batch.count):
        found, start = batch.collectors[i].found, batch.numbers[i] * k
        if k == found.count == 1:  # the loops below would take longer than a tree's search
            distances[start], indices[start] = distance_of(&metric, found.keys[0]), found.rows[0]
            continue
        if i + ANSWERS_AHEAD < batch.count:
            prefetch_span(<char*>(distances + batch.numbers[i + ANSWERS_AHEAD] * k), k * sizeof(double))
            prefetch_span(<char*>(indices + batch.numbers[i + ANSWERS_AHEAD] * k), k * sizeof(int64_t))
        write_distances(&metric, found.keys, found.count, distances + start)
        for j from 0 <= j < found.count by F64_LANES:
            store_first(indices + start + j, load_f64(found.rows + j), found.count - j)
        for j in range(found.count, k):
            distances[start + j], indices[start + j] = INFINITY, searcher.candidates
