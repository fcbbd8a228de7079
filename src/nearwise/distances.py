"""Distance matrices."""

import numpy as np
from numpy.typing import ArrayLike

from nearwise import _config
from nearwise._arguments import as_n_jobs
from nearwise._arrays import Array
from nearwise._core import engine_matrix
from nearwise._fitting import fit_metric
from nearwise._labels import check_labels, column_labels
from nearwise._metrics import Metric, resolve_metric
from nearwise._products import Care
from nearwise._rows import as_rows, check_values, wrapped

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_LEAST_PRODUCT = {_SINGLE: 1e-37, _DOUBLE: 1e-307}


def pairwise_distances(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    metric: str = "euclidean",
    out: Array | None = None,
    n_jobs: int | None = None,
    *,
    p: float = 2,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
) -> Array:
    """The distance from each row of ``X`` to each row of ``Y``.

    Every entry is within 1e-4 (float32) or 1e-11 (float64) of its true value, relatively, whatever
    the data's offset. So equal rows are at exactly 0. A cosine distance may also err by 1e-28, and
    an inner product by 1e-28 of the sum of its terms' magnitudes. In a large matrix, an entry's last
    digits may depend on the other rows.

    Parameters
    ----------
    X : array-like of shape (m, d)
    Y : array-like of shape (n, d), optional
        ``X`` by default.
    metric : str, default "euclidean"
        Any metric of `Index`.
    out : ndarray of shape (m, n), optional
        Where to write the result. It must be aligned, and have the result's dtype.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default.
    p, V, VI, boxsize
        As for `Index`. ``V`` and ``VI`` are by default estimated from ``X`` and ``Y`` together.

    Returns
    -------
    ndarray of shape (m, n)
        float32 if each input is float32 or float16, and float64 otherwise.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]], metric="sqeuclidean")
    array([[ 0., 25.],
           [25.,  0.]])
    """
    return distance_matrix(X, Y, resolve_metric(metric, p), Care.USUAL, as_n_jobs(n_jobs), out, V, VI, boxsize)


def distance_matrix(
    X: ArrayLike,
    Y: ArrayLike | None,
    resolved: Metric,
    care: Care,
    n_jobs: int | None,
    out: Array | None = None,
    V: ArrayLike | None = None,
    VI: ArrayLike | None = None,
    boxsize: ArrayLike | None = None,
) -> Array:
    if out is V is VI is boxsize is None and not (resolved.mapping or resolved.is_angular):
        small = engine_matrix.small_pairwise(_config.kernels, X, X if Y is None else Y, resolved, care, n_jobs)
        if small is not None:
            return small
    x = as_rows(X, "X")
    y = x if Y is None else as_rows(Y, "Y")
    if (labels := column_labels(X)) is not None:
        check_labels(Y, "Y", labels, "X")
    if y.shape[1] != x.shape[1]:
        raise ValueError(f"Y has {y.shape[1]} columns, but X has {x.shape[1]}")
    dtype = _SINGLE if x.dtype.char in "ef" and y.dtype.char in "ef" else _DOUBLE
    if out is None:
        out = np.empty((len(x), len(y)), dtype)
    else:
        _check_out(out, (len(x), len(y)), dtype, x, y)

    x_magnitude = check_values(X, x, "X", resolved, n_jobs)
    y_magnitude = x_magnitude if Y is None else check_values(Y, y, "Y", resolved, n_jobs)
    fitted = fit_metric(resolved, (x,) if Y is None else (x, y), V, VI, boxsize, n_jobs)
    if fitted is not resolved:
        check_values(x, x, "X", fitted, n_jobs)
        check_values(y, y, "Y", fitted, n_jobs)
        x, y = wrapped(x, fitted), wrapped(y, fitted)
    _refuse_underflow(resolved, x_magnitude, y_magnitude, dtype)
    if out.size and not engine_matrix.fill_pairwise(_config.kernels, x, y, out, fitted, care, n_jobs):
        raise ValueError(
            f"X and Y reach a magnitude of {max(x_magnitude, y_magnitude):g}, at which {resolved.name} distances "
            f"overflow {dtype}: pass float64, or rescale the data"
        )
    return out


def _check_out(out: Array, shape: tuple[int, int], dtype: object, x: Array, y: Array) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != dtype:
        raise ValueError(f"out must be {dtype} of shape {shape}, not {out.dtype} of shape {out.shape}")
    if not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writeable and aligned")
    if np.shares_memory(out, x) or np.shares_memory(out, y):
        raise ValueError("out must not share memory with X or Y")


def _refuse_underflow(metric: Metric, x_magnitude: float, y_magnitude: float, dtype: np.dtype[np.floating]) -> None:
    """Refuse data so small that the whole matrix would round to zero."""
    if metric.name == "sqeuclidean":
        x_magnitude = y_magnitude = max(x_magnitude, y_magnitude)
    elif metric.name != "inner_product":
        return
    if x_magnitude and y_magnitude and x_magnitude * y_magnitude < _LEAST_PRODUCT[dtype]:
        raise ValueError(
            f"X and Y reach a magnitude of only {max(x_magnitude, y_magnitude):g}, at which {metric.name} distances "
            f"underflow {dtype}: rescale the data"
        )
