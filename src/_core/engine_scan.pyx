"""The searchers that look at every candidate: a brute-force index, and top-k selection."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint16_t
from libc.string cimport memcpy

from boundary.buffers cimport allocate, data_of, frame_of, metric_of, part_of, view
from boundary.ranked cimport selection_of
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Pool, import_pool
from kernels.matrix cimport Matrix
from kernels.types cimport Scan, Selection
from kernels.worker cimport ALIGNMENT, Worker, divide_up, padded


cdef enum:
    SCAN_BATCH = 384  # queries that share each fetch of a panel
    DUEL_BATCH = 2048  # queries that share one making of the rows' images: see duel.pxd
    PACKED_VALUES = 1 << 18  # in one chunk of a build

cdef double USUAL_ERROR_RATIO = 0.004
cdef const Pool* pool = import_pool()


def panel_layout(kernels):
    """Panels serve any instruction set that has the same."""
    cdef const Kernels* table = kernels_in(kernels)
    return [table.panel_rows, table.code_offset, table.sums_in_halves]


cdef struct Packing:
    const Kernels* kernels
    Scan* scan
    Py_ssize_t chunk_panels


cdef void calibrate_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    (<Packing*>job).kernels.find_error_ratio((<Packing*>job).scan, worker)


cdef void pack_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Packing* packing = <Packing*>job
    cdef Py_ssize_t start = chunk * packing.chunk_panels
    packing.kernels.store_panels(
        packing.scan, start, min(start + packing.chunk_panels, packing.scan.stored_panels), worker
    )


cdef class Scanner:
    """Rows, and what screens them. It never changes once made, so any number of threads may search it."""

    cdef Scan scan
    cdef list arrays  # that `scan` points into
    cdef readonly dict parts  # those of them that are worth storing
    cdef readonly object handle

    def __init__(
        self, kernels, rows, metric, earlier_copies=None, frame=None, bint coded=False, basis=None, Py_ssize_t room=0,
        n_jobs=None, stored=None,
    ):
        """Without a frame, every pair is measured. Panels are kept in up to ``room`` bytes.

        A ``stored`` scanner's parts and error ratio, from the same arguments and instruction set, spare it the work.
        """
        cdef const Kernels* table = kernels_in(kernels)
        cdef Matrix matrix = view(rows)
        cdef double cycles_per_row = (8 if metric.parameters is None else 100) + matrix.columns / 4.0
        cdef Py_ssize_t record_floats, panel_floats, unstored_rows
        self.arrays, self.parts = [rows, metric, earlier_copies, frame], {} if stored is None else dict(stored[0])
        self.scan.searcher = table.blank_searcher
        self.scan.searcher.search = table.search_scan
        self.scan.searcher.rows, self.scan.searcher.candidates = matrix, matrix.rows
        self.scan.searcher.metric = metric_of(metric, matrix.columns)
        self.scan.searcher.earlier_copies = <uint16_t*>data_of(earlier_copies)
        self.scan.searcher.bytes_per_query = (sizeof(double) + 2 * sizeof(float) + 1) * padded(matrix.columns)
        self.scan.searcher.best_batch, self.scan.searcher.divides_rows = SCAN_BATCH, True
        if frame is not None:
            self.scan.has_frame, self.scan.frame = True, frame_of(frame)
            self.scan.prefers_codes = coded
            self.scan.searcher.best_single_batch = min(matrix.rows, DUEL_BATCH) * table.repays_duels(&self.scan)
            record_floats = matrix.rows * table.record_bytes(&self.scan) // 4 + ALIGNMENT
            if basis is not None:
                room -= self.adopt_basis(table, basis)
                panel_floats = (matrix.rows // table.panel_rows + 1) * table.floats_per_panel(&self.scan, True)
                if matrix.itemsize > 2 and 4 * (record_floats + panel_floats) <= room:
                    self.scan.records = <char*>part_of(self.parts, "records", 4 * record_floats, np.zeros)
            self.store_panels(table, room, n_jobs, stored)
            cycles_per_row = table.floats_per_panel(&self.scan, self.scan.prefers_codes) / table.panel_rows / 24.0
            unstored_rows = max(matrix.rows - self.scan.stored_panels * table.panel_rows, 0)
            self.scan.searcher.cycles_per_batch = 3 * matrix.rows * cycles_per_row  # to fetch the panels
            self.scan.searcher.cycles_per_batch += unstored_rows * (40.0 + matrix.columns)
        self.scan.searcher.cycles_per_query = 1000 + matrix.rows * cycles_per_row
        self.handle = PyCapsule_New(&self.scan, "nearwise.Searcher", NULL)

    @property
    def error_ratio(self):
        return self.scan.error_ratio

    cdef Py_ssize_t adopt_basis(self, const Kernels* table, basis) except -1:
        """Return the bytes that it takes."""
        components, columns = basis.shape
        padded_basis = np.pad(basis, ((0, -components % table.panel_rows), (0, 0)))
        panels = np.ascontiguousarray(padded_basis.reshape(-1, table.panel_rows, columns).transpose(0, 2, 1))
        self.scan.components, self.scan.basis_panels = components, <float*>allocate(
            self.arrays, panels.nbytes, np.empty
        )
        memcpy(<void*>self.scan.basis_panels, data_of(panels.ravel()), panels.nbytes)
        return panels.nbytes

    cdef store_panels(self, const Kernels* table, Py_ssize_t room, n_jobs, stored):
        cdef Py_ssize_t size = table.floats_per_panel(&self.scan, self.scan.prefers_codes)
        cdef Py_ssize_t values = table.panel_rows * (self.scan.searcher.rows.columns + 128)
        cdef Packing packing = Packing(table, &self.scan, 0)
        self.scan.error_ratio = USUAL_ERROR_RATIO if stored is None else stored[1]
        if self.scan.prefers_codes and stored is None:
            pool.run(calibrate_chunk, &packing, 1, 1, None, NULL)
        self.scan.stored_panels = min(self.scan.searcher.rows.rows // table.panel_rows + 1, max(room, 0) // (4 * size))
        if self.scan.stored_panels == 0:
            return
        self.scan.panels = <float*>part_of(self.parts, "panels", 4 * self.scan.stored_panels * size, np.empty)
        if stored is not None:
            if len(self.parts) != len(stored[0]):
                raise ValueError("its screen is incomplete")
            return
        cdef int threads = pool.threads_for(n_jobs, <double>self.scan.stored_panels * values)
        packing.chunk_panels = min(divide_up(PACKED_VALUES, values), divide_up(self.scan.stored_panels, threads))
        pool.run(pack_chunk, &packing, divide_up(self.scan.stored_panels, packing.chunk_panels), threads, None, NULL)


cdef class Selector:
    """Searches each row of an array for its least or greatest values."""

    cdef Selection selection
    cdef object array
    cdef readonly object handle

    def __init__(self, kernels, array, bint largest):
        self.array, self.selection = array, selection_of(kernels_in(kernels), view(array), largest)
        self.handle = PyCapsule_New(&self.selection, "nearwise.Searcher", NULL)
