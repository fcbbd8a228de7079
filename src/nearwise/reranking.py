"""Ordering shortlists by the user's own distance."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arguments import as_k, as_n_jobs
from nearwise._arrays import Array, as_real_array, describe_place, first_place, refuse_rounded_integers
from nearwise._compiled import SIGNATURE, Compiled, as_compiled
from nearwise._core import engine_rerank
from nearwise._labels import check_labels, column_labels
from nearwise._metrics import METRICS
from nearwise._progress import with_progress_bar
from nearwise._rows import as_rows, check_row_count, check_values
from nearwise.indexes import Index, Neighbors
from nearwise.selection import topk

_CHECKED_VALUES = 1 << 20  # at once


def rerank(
    X: ArrayLike,
    Q: ArrayLike,
    candidates: ArrayLike | Neighbors | int,
    distance: Any,
    k: int = 1,
    *,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """The ``k`` best of each query's shortlist, under a distance of your own.

    Of equally near rows, the first comes first. The search is approximate under that distance: a row
    that is not on the shortlist cannot be found.

    Parameters
    ----------
    X : array-like of shape (n, ...)
    Q : array-like of shape (m, ...), or one row
        Numbers must be finite, and reach the distance as float64, so that differences of bytes cannot wrap.
        A Python function may also be given rows of any shape, or objects such as strings.
        Pass 64-bit hashes as ``.view(np.uint8)``.
    candidates : integer array-like of shape (m, c), Neighbors or int
        Row numbers, as `Index.query` returns them: ``n`` stands for none, and repeats count once. A number
        asks for so many Euclidean neighbours.
    distance : callable or compiled function
        ``distance(query_row, candidate_rows)`` returns a distance for each candidate. A capsule, SciPy
        ``LowLevelCallable``, ctypes function or numba ``cfunc`` is
        ``double (double *query, double *row, int64_t columns)``, optionally with a ``void *data`` last, and runs on
        several threads at once without the GIL. Rows of several dimensions reach it flattened.
    k : int, default 1
    n_jobs : int, optional
        The number of threads for a compiled function, as in joblib. All usable cores by default.
    progress : bool, default False
        Show a progress bar. Needs tqdm.

    Returns
    -------
    Neighbors
        As from `Index.query`.

    Examples
    --------
    >>> largest_gap = lambda query, rows: abs(rows - query).max(axis=1)
    >>> rerank([[0, 3], [2.5, 2.5], [9, 9]], [[0, 0]], 2, largest_gap).indices
    array([[1]])
    """
    rows, queries, n_jobs = _as_items(X, "X"), _as_items(Q, "Q"), as_n_jobs(n_jobs)
    if (labels := column_labels(X)) is not None and rows.ndim == 2:
        check_labels(Q, "Q", labels, "X")
    is_one = rows.ndim > 0 and queries.shape == rows.shape[1:]
    queries = queries[None] if is_one else queries
    if not rows.ndim or queries.shape[1:] != rows.shape[1:] or not queries.ndim:
        raise ValueError(f"X and Q must hold rows of one shape, but have shapes {rows.shape} and {queries.shape}")
    if not rows.size:
        raise ValueError(f"X has no {'columns' if len(rows) else 'rows'}")
    _check_numbers(Q, queries, "Q")
    if isinstance(candidates, (int, np.integer)):
        size = as_k(candidates, len(rows), "rows of X", "candidates")
        candidates = Index(_flat(rows, "X"), n_jobs=n_jobs).query(_flat(queries, "Q"), size)
    shortlists = _as_shortlists(candidates, len(queries), len(rows), is_one)
    _check_numbers(X, rows, "X", shortlists)
    k = as_k(k, shortlists.shape[1], "candidates of each query")
    arguments = rows, queries, shortlists, check_distance(distance), n_jobs
    distances = (
        with_progress_bar(shortlists.size, "pair", _measure, *arguments) if progress else _measure(*arguments, None)
    )
    if (place := first_place(distances, np.isnan)) is not None:
        raise ValueError(f"distance gave NaN for query {place[0]} and row {shortlists[place]}")
    distances[shortlists == len(rows)] = np.nan  # which comes last
    best, places = topk(distances, k, n_jobs=n_jobs)
    best[np.isnan(best)] = np.inf
    indices = np.take_along_axis(shortlists, places, axis=1)
    return Neighbors(best[0], indices[0]) if is_one else Neighbors(best, indices)


def check_distance(distance: Any) -> Compiled | Callable[[Any, Array], ArrayLike]:
    if (compiled := as_compiled(distance)) is None and not callable(distance):
        raise TypeError(f"distance must be a function of (query_row, candidate_rows), or {SIGNATURE}, not {distance!r}")
    return compiled or distance


def _as_items(data: Any, name: str) -> Array:
    """Numbers as an index reads them. Text and other objects are the distance's own affair."""
    try:
        array = as_real_array(data, name)
    except TypeError:
        array = np.asarray(data)
        if array.dtype.kind == "c" or hasattr(data, "toarray"):
            raise
        return array
    check_row_count(len(array) if array.ndim else 0, name)
    return array


def _check_numbers(data: Any, array: Array, name: str, used: NDArray[np.int64] | None = None) -> None:
    """Of a large array, only the rows that will be used, unless one of those is bad."""
    if array.dtype.kind not in "fiub" or not array.size:
        return
    if used is not None and used.size < len(array) and isinstance(data, np.ndarray) and data.dtype == array.dtype:
        with contextlib.suppress(ValueError):
            for part in np.array_split(used[used < len(array)], used.size * array[0].size // _CHECKED_VALUES + 1):
                _check_numbers(rows := array[part], rows, name)
            return
    check_values(data, _flat(array, name), name + " (flattened)" * (array.ndim > 2), METRICS["euclidean"], None)


def _flat(rows: Array, name: str) -> Array:
    return as_rows(rows.reshape(len(rows), int(np.prod(rows.shape[1:]))), name)


def _as_shortlists(candidates: Any, queries: int, rows: int, is_one: bool) -> NDArray[np.int64]:
    """Each in the order of the rows, which settles ties, with repeats struck out."""
    given = as_real_array(candidates.indices if isinstance(candidates, Neighbors) else candidates, "candidates")
    given = given[None] if is_one and given.ndim == 1 else given
    if given.dtype.kind not in "iu":
        raise TypeError(f"candidates must hold row numbers, not {given.dtype}")
    if given.ndim != 2 or len(given) != queries:
        raise ValueError(f"candidates must have a row for each of the {queries} queries, but has shape {given.shape}")
    shortlists = np.empty(given.shape, np.int64)
    if (place := first_place(given, lambda block: (block < 0) | (block > rows))) is not None:
        raise ValueError(f"candidates has {given[place]} at {describe_place(place)}, but X has {rows} rows")
    shortlists[:] = given
    shortlists.sort(axis=1)
    shortlists[:, 1:][shortlists[:, 1:] == shortlists[:, :-1]] = rows
    return shortlists


def _measure(
    rows: Array, queries: Array, shortlists: NDArray[np.int64], distance: Any, n_jobs: int | None, report: Any
) -> NDArray[np.float64]:
    if isinstance(distance, Compiled):
        return engine_rerank.measure_candidates(
            _flat(rows, "X"), _flat(queries, "Q"), shortlists, *distance, n_jobs, report
        )
    distances = np.zeros(shortlists.shape)
    for i, shortlist in enumerate(shortlists):
        if (is_real := shortlist < len(rows)).any():
            returned = distance(_widened(queries[i : i + 1])[0], _widened(rows[shortlist[is_real]]))
            found = as_real_array(returned, "what distance returned")
            if found.shape != (np.count_nonzero(is_real),):
                wanted = f"a real number for each of the {np.count_nonzero(is_real)} candidate rows"
                raise ValueError(f"distance must return {wanted}, but returned {found.dtype} of shape {found.shape}")
            if found.dtype.kind in "iu":
                refuse_rounded_integers(found, found, "what distance returned")
            distances[i, is_real] = found
        if report is not None:
            report((i + 1) * shortlists.shape[1])
    return distances


def _widened(rows: Array) -> Array:
    return np.array(rows, np.float64, order="C") if rows.dtype.kind in "fiub" else rows.copy()
