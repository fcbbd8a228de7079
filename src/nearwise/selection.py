"""Selecting the least or greatest values of an array."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _config
from nearwise._arguments import as_bool, as_integer, as_k, as_n_jobs
from nearwise._arrays import SAFE_INTEGERS, Array, as_real_array, refuse_rounded_integers
from nearwise._core import cores, engine_scan, engine_search

# Set by the sweep.
_LEAST_NUMPY_ROW_BYTES = 512
_LEAST_THREADED_BYTES = 4 << 20
_MOST_NUMPY_BYTES = 256 << 20
_NUMPY_LEAD = 12  # over one of our threads, for values of one byte


def topk(
    a: ArrayLike, k: int, axis: int = -1, largest: bool = False, n_jobs: int | None = None
) -> tuple[Array, NDArray[np.int64]]:
    """The ``k`` least values along an axis, in order, and their places.

    Equal values come in order of place. NaN comes last, also with ``largest=True``.

    Parameters
    ----------
    a : array-like
        Of any real dtype, with at least one dimension.
    k : int
        From 1 to the length of the axis.
    axis : int, default -1
    largest : bool, default False
        Select the greatest values instead, greatest first.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default.

    Returns
    -------
    values, indices : ndarray
        Shaped like ``a``, but ``k`` long along the axis. The indices are int64.

    Examples
    --------
    >>> topk([5, 1, 4, 1], 3)
    (array([1, 1, 4]), array([1, 3, 2]))
    """
    array, axis, n_jobs = as_real_array(a, "a"), as_integer(axis, "axis"), as_n_jobs(n_jobs)
    largest, was_converted = as_bool(largest, "largest"), not isinstance(a, np.ndarray) and array.dtype.kind == "f"
    if was_converted and not float(abs(array).max(initial=0)) < SAFE_INTEGERS:
        refuse_rounded_integers(a, array, "a")
    if not -array.ndim <= axis < array.ndim:
        raise ValueError(f"axis={axis} is out of range: a has {array.ndim} dimensions")
    k = as_k(k, array.shape[axis], "values of a along the axis")
    if array.ndim == 2 and axis in (1, -1):
        return _select_in_rows(array, k, largest, n_jobs)
    lanes = array.swapaxes(axis, -1)
    values, indices = _select_in_rows(lanes.reshape(-1, lanes.shape[-1]), k, largest, n_jobs)
    shape = (*lanes.shape[:-1], k)
    return values.reshape(shape).swapaxes(axis, -1), indices.reshape(shape).swapaxes(axis, -1)


def _select_in_rows(rows: Array, k: int, largest: bool, n_jobs: int | None) -> tuple[Array, NDArray[np.int64]]:
    if rows.dtype.char == "g":
        return _select_long_doubles(rows, k, largest)
    if k == 1 and _suits_numpy(rows, n_jobs) and (found := _select_one(rows, largest)) is not None:
        return found
    return engine_search.select(engine_scan.Selector(_config.kernels, rows, largest), rows, k, n_jobs)


def _select_long_doubles(rows: Array, k: int, largest: bool) -> tuple[Array, NDArray[np.int64]]:
    """These do not fit the core's 64-bit keys."""
    indices = np.argsort(-rows if largest else rows, kind="stable")[:, :k].astype(np.int64)
    return np.take_along_axis(rows, indices, axis=1), indices


def _suits_numpy(rows: Array, n_jobs: int | None) -> bool:
    """NumPy finds one extreme in the array's own dtype, as fast as one thread can read."""
    if not rows.flags.carray or rows.nbytes > _MOST_NUMPY_BYTES:  # it would copy them, or keep Ctrl-C waiting
        return False
    if rows.dtype.char in "e?" or rows.shape[1] * rows.itemsize < _LEAST_NUMPY_ROW_BYTES:
        return False
    return rows.nbytes < _LEAST_THREADED_BYTES or cores.thread_count(n_jobs) * rows.itemsize < _NUMPY_LEAD


def _select_one(rows: Array, largest: bool) -> tuple[Array, NDArray[np.int64]] | None:
    """None if there is a NaN, which NumPy would choose."""
    places = rows.argmax(axis=1) if largest else rows.argmin(axis=1)
    values = rows[np.arange(len(rows)), places]
    if rows.dtype.kind == "f" and np.count_nonzero(np.isnan(values)):
        return None
    return values[:, None], places.astype(np.int64, copy=False)[:, None]
