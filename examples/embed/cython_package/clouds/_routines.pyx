import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, realloc

from nearwise.capi cimport NW_FLOAT64, NW_NO_MEMORY, NW_OK, NW_TOO_SMALL
from nearwise.capi cimport nw_api, nw_import, nw_index, nw_matrix, nw_rows, nw_status, nw_workspace

import nearwise

cdef const nw_api* nw = nw_import()


cdef class Neighbourhood:
    """An index of some points, a workspace, and room for one point's neighbours."""

    cdef const double[:, ::1] points
    cdef nw_index* index
    cdef nw_workspace* workspace
    cdef int64_t* rows
    cdef double* distances
    cdef int64_t count, capacity

    def __cinit__(self, points):
        self.points = points = np.ascontiguousarray(points, np.float64)
        self.index, self.workspace = nw.open_index(nearwise.Index(points)), nw.new_workspace()
        if self.workspace == NULL:
            raise MemoryError

    def __dealloc__(self):
        nw.close_index(self.index)
        nw.free_workspace(self.workspace)
        free(self.rows)

    cdef int reserve(self, int64_t capacity) except -1 nogil:
        cdef void* memory = realloc(self.rows, capacity * (sizeof(int64_t) + sizeof(double)))
        check(NW_OK if memory else NW_NO_MEMORY)
        self.rows, self.distances, self.capacity = <int64_t*>memory, <double*>memory + capacity, capacity
        return 0

    cdef inline nw_matrix point(self, int64_t row) noexcept nogil:
        return nw_rows(&self.points[row, 0], NW_FLOAT64, 1, self.points.shape[1])

    cdef int find_nearest(self, int64_t row, int64_t k) except -1 nogil:
        cdef nw_matrix query = self.point(row)
        if k > self.capacity:
            self.reserve(k)
        self.count = k
        return check(nw.nearest(self.workspace, self.index, &query, k, self.distances, self.rows))

    cdef int find_within(self, int64_t row, double radius) except -1 nogil:
        cdef nw_matrix query = self.point(row)
        cdef int64_t[2] offsets
        cdef nw_status status = nw.within(
            self.workspace, self.index, &query, radius, self.capacity, offsets, self.distances, self.rows
        )
        if status == NW_TOO_SMALL:
            self.reserve(2 * offsets[1])
            return self.find_within(row, radius)
        check(status)
        self.count = offsets[1]
        return 0


cdef int check(nw_status status) except -1 nogil:
    if status != NW_OK:
        with gil:
            raise (MemoryError if status == NW_NO_MEMORY else ValueError)(nw.describe(status).decode())
    return 0


def thin(points, double radius):
    """Flag the points to keep so that no two are within the radius: each that is kept strikes out the later ones."""
    cdef Neighbourhood near = Neighbourhood(points)
    flags = np.ones(len(points), np.uint8)
    cdef uint8_t[::1] is_kept = flags
    cdef int64_t row, i
    with nogil:
        for row in range(is_kept.shape[0]):
            if is_kept[row]:
                near.find_within(row, radius)
                for i in range(near.count):
                    is_kept[near.rows[i]] &= near.rows[i] <= row
    return flags.view(bool)


def climb(points, const double[::1] heights, int64_t start, int64_t k):
    """From a point, step to the highest of its k nearest until none is higher. Returns where that ends."""
    cdef Neighbourhood near = Neighbourhood(points)
    cdef int64_t i, here = -1, best = start
    with nogil:
        while best != here:
            here = best
            near.find_nearest(here, k)
            for i in range(k):
                if heights[near.rows[i]] > heights[best]:
                    best = near.rows[i]
    return here
