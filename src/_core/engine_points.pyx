"""The points of k-means, and their distances to given centres."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t

from boundary.batches cimport searcher_in
from boundary.buffers cimport allocate, data_of, frame_of, metric_of, view
from boundary.clustering cimport allow_narrow_images
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport ChunkFunction, Pool, import_pool
from kernels.cluster_types cimport EXACT_BLOCKS, Form, Points, point_record_bytes
from kernels.matrix cimport Matrix
from kernels.types cimport Tree
from kernels.worker cimport Worker, divide_up, padded


cdef enum:
    CHUNK_VALUES = 1 << 17  # fixed, since it decides the order of sums

cdef const Pool* pool = import_pool()


cdef struct Pass:
    const Kernels* kernels
    const Points* points
    Py_ssize_t rows
    Py_ssize_t chunk_rows
    Matrix centres
    const int32_t* labels
    double* errors
    double* totals


cdef void store_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pass* one = <Pass*>job
    one.kernels.store_point_records(
        one.points, chunk * one.chunk_rows, min((chunk + 1) * one.chunk_rows, one.rows), worker
    )


cdef void errors_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pass* one = <Pass*>job
    one.totals[chunk] = one.kernels.sum_errors(
        one.points, &one.centres, one.labels, chunk * one.chunk_rows, min((chunk + 1) * one.chunk_rows, one.rows),
        one.errors, worker,
    )


cdef class PointSet:
    """It never changes once made."""

    cdef Points points
    cdef list arrays  # that `points` points into
    cdef readonly object handle, kernels, n_jobs

    def __init__(self, kernels, rows, metric, frame, double unit, weights, int form, tree, Py_ssize_t room, n_jobs):
        """Records may take ``room`` bytes."""
        cdef Matrix matrix = view(rows)
        self.arrays, self.kernels, self.n_jobs = [rows, metric, frame, weights, tree], kernels, n_jobs
        self.points = Points(
            matrix, metric_of(metric, matrix.columns), frame_of(frame), NULL, 0, unit, <double*>data_of(weights),
            <Form>form,
            NULL,
            NULL, 0,
        )
        self.handle = PyCapsule_New(&self.points, "nearwise.Points", NULL)
        if tree is not None:
            self.points.tree = <const Tree*>searcher_in(tree)
        if form != EXACT_BLOCKS:
            centre_bytes = (sizeof(double) + sizeof(float)) * padded(matrix.columns)
            allow_narrow_images(&self.points, <double*>allocate(self.arrays, centre_bytes, np.empty))
        if form != EXACT_BLOCKS and room:
            self.points.stored_rows = min(matrix.rows, room // point_record_bytes(&self.points))
            self.points.records = <char*>allocate(
                self.arrays, self.points.stored_rows * point_record_bytes(&self.points), np.empty
            )
            self.run(store_chunk, self.open_pass(self.points.stored_rows))

    cdef Pass open_pass(self, Py_ssize_t rows) except *:
        cdef Pass one
        one.kernels, one.points, one.rows = kernels_in(self.kernels), &self.points, rows
        one.chunk_rows = divide_up(CHUNK_VALUES, self.points.rows.columns + 8)
        return one

    cdef run(self, ChunkFunction do_chunk, Pass one):
        cdef int threads = pool.threads_for(self.n_jobs, one.rows * (8 + self.points.rows.columns / 2.0))
        pool.run(do_chunk, &one, divide_up(one.rows, one.chunk_rows), threads, None, NULL)

    def inertia(self, centres, labels, errors=None):
        """In units squared, like each point's unweighted share, which ``errors`` takes."""
        cdef Pass one = self.open_pass(self.points.rows.rows)
        totals = np.empty(divide_up(one.rows, one.chunk_rows))
        one.centres, one.labels = view(centres), <int32_t*>data_of(labels)
        one.errors, one.totals = <double*>data_of(errors), <double*>data_of(totals)
        self.run(errors_chunk, one)
        return one.kernels.sum_masses(one.totals, len(totals))

    def values(self, rows):
        """The points with the given int64 numbers, as float64."""
        values = np.empty((len(rows), self.points.rows.columns))
        kernels_in(self.kernels).read_points(&self.points, <int64_t*>data_of(rows), len(rows), <double*>data_of(values))
        return values
