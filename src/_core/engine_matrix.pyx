"""Distance matrices."""

import numpy as np

from boundary.buffers cimport data_of_new, metric_of, view, view_plain_numbers
from boundary.matrices cimport Pairwise, fill_matrix, plan_pairwise
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Pool, import_pool
from kernels.matrix cimport FLOAT16, FLOAT32, FLOAT64, Matrix, flattened
from kernels.metric cimport Metric, key_of, two_to
from kernels.types cimport Care, PairwiseBlock, has_tile


cdef enum:
    MOST_SHORTCUT_VALUES = 1 << 16  # that are read while the GIL is held

cdef const Pool* pool = import_pool()
cdef object empty = np.empty, ndarray = np.ndarray, float32 = np.dtype(np.float32), float64 = np.dtype(np.float64)


cdef bint fill_whole(const Kernels* kernels, PairwiseBlock whole, n_jobs) except -1:
    cdef double cycles_per_pair = 1 + whole.x.columns / 16.0 if has_tile(&whole) else 50 + whole.x.columns
    cdef double pairs = (min(whole.x.rows, whole.y.rows) + 8.0) * max(whole.x.rows, whole.y.rows)
    cdef int threads = pool.threads_for(n_jobs, pairs * cycles_per_pair)
    cdef Pairwise pairwise = plan_pairwise(kernels, whole, threads)
    pool.conduct(fill_matrix, &pairwise, <int>min(threads, pairwise.blocks), None, NULL)
    return not pairwise.overflowed


def fill_pairwise(kernels, x, y, out, source_metric, int care, n_jobs):
    """Fill a matrix that is not empty, and return whether every entry fitted its dtype."""
    cdef Metric metric = metric_of(source_metric, x.shape[1])
    return fill_whole(
        kernels_in(kernels), PairwiseBlock(&metric, view(x), view(y), view(out), NULL, <Care>care, False, NULL), n_jobs
    )


cdef bint is_small_and_ordinary(const Kernels* kernels, array, Matrix* rows) except -1:
    """Far from the magnitudes at which distances overflow or underflow, and integers are rounded."""
    if type(array) is not ndarray or view_plain_numbers(array, rows) != 2:
        return False
    if not 0 < rows.rows * rows.columns <= MOST_SHORTCUT_VALUES:
        return False
    cdef Matrix flat = flattened(rows[0])
    return key_of(two_to(-50)) < kernels.take_in(&flat, NULL).greatest < key_of(two_to(50))


def small_pairwise(kernels, x, y, source_metric, int care, n_jobs):
    """For small plain arrays, which take longer to check in Python, and a metric without a mapping. Else None."""
    cdef const Kernels* table = kernels_in(kernels)
    cdef PairwiseBlock whole
    if not (is_small_and_ordinary(table, x, &whole.x) and is_small_and_ordinary(table, y, &whole.y)):
        return None
    if whole.x.columns != whole.y.columns:
        return None
    cdef Metric metric = metric_of(source_metric, whole.x.columns)
    cdef bint is_single = whole.x.dtype in (FLOAT16, FLOAT32) and whole.y.dtype in (FLOAT16, FLOAT32)
    cdef Py_ssize_t size = sizeof(float) if is_single else sizeof(double)
    out = empty((whole.x.rows, whole.y.rows), float32 if is_single else float64)
    whole.out = Matrix(
        <char*>data_of_new(out), whole.x.rows, whole.y.rows, whole.y.rows * size, size, size,
        FLOAT32 if is_single else FLOAT64,
    )
    whole.metric, whole.mirror, whole.care, whole.overflowed, whole.origin = &metric, NULL, <Care>care, False, NULL
    return out if fill_whole(table, whole, n_jobs) else None
