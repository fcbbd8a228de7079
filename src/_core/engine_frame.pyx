"""Finding the frame of some rows, and their images in it."""

import numpy as np

from boundary.buffers cimport data_of, frame_of, metric_of, view
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Pool, import_pool
from kernels.matrix cimport Matrix, block_of
from kernels.metric cimport WHITENED, Metric
from kernels.types cimport Frame
from kernels.worker cimport Worker, divide_up, padded


cdef enum:
    CHUNK_CYCLES = 1 << 18

cdef const Pool* pool = import_pool()


cdef struct Framing:
    const Kernels* kernels
    Metric metric
    Matrix rows
    Frame frame


cdef void find_frame_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Framing* framing = <Framing*>job
    framing.kernels.find_frame(&framing.metric, &framing.rows, &framing.frame, worker)


def find_frame(kernels, rows, metric):
    """Return the padded centre and the scale."""
    cdef Matrix matrix = view(rows)
    cdef Framing framing = Framing(kernels_in(kernels), metric_of(metric, matrix.columns), matrix, Frame(NULL, 1))
    centre = np.empty(padded(framing.metric.image_columns))
    framing.frame.centre = <double*>data_of(centre)
    pool.run(find_frame_chunk, &framing, 1, 1, None, NULL)
    return centre, framing.frame.scale


cdef struct Imaging:
    Framing framing
    Matrix images
    Py_ssize_t chunk_rows


cdef void image_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Imaging* imaging = <Imaging*>job
    cdef Framing* framing = &imaging.framing
    cdef Py_ssize_t row = chunk * imaging.chunk_rows
    cdef Matrix rows = block_of(&framing.rows, row, imaging.chunk_rows, 0, framing.rows.columns)
    cdef Matrix images = block_of(&imaging.images, row, imaging.chunk_rows, 0, imaging.images.columns)
    framing.kernels.write_images_of(&framing.metric, &framing.frame, &rows, &images, worker)


def images_of(kernels, rows, metric, frame, n_jobs):
    """The rows mapped by their metric and put in the frame, as float32."""
    cdef Matrix matrix = view(rows)
    cdef Framing framing = Framing(kernels_in(kernels), metric_of(metric, matrix.columns), matrix, frame_of(frame))
    images = np.empty((matrix.rows, framing.metric.image_columns), np.float32)
    cdef Py_ssize_t cycles = 128 + matrix.columns * (matrix.columns // 4 if framing.metric.mapping == WHITENED else 1)
    cdef Imaging imaging = Imaging(framing, view(images), divide_up(CHUNK_CYCLES, cycles))
    cdef int threads = pool.threads_for(n_jobs, <double>matrix.rows * cycles)
    pool.run(image_chunk, &imaging, divide_up(matrix.rows, imaging.chunk_rows), threads, None, NULL)
    return images
