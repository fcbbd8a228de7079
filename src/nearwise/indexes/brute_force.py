"""The index that screens every row."""

import math

import numpy as np
from numpy.typing import NDArray

from nearwise import _config
from nearwise._arrays import Array
from nearwise._core import engine_arrays, engine_scan
from nearwise.indexes._basis import find_basis
from nearwise.indexes.base import BaseIndex

# Set by the small-jobs benchmark.
_LEAST_EAGER_VALUES = 1 << 21  # a smaller screen takes under a millisecond, and waits until it will pay
_QUERIES_THAT_REPAY_A_SCREEN = 8

_MOST_SCREENED_COLUMNS = 32768  # products of codes must fit 32 bits
_LEAST_ROWS_WITH_COPIES = 1024
_COPIES_IN_SAMPLE = 12  # among sqrt(n) rows: a typical row then has some 24 copies in all
_MOST_COUNTED_COPIES = 65535


class BruteForce(BaseIndex):
    """An exact index for any number of columns, and the fastest for many.

    It screens every row with cheap bounds, and measures only those that could be neighbours.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows to search among, in any real dtype and layout.
    metric : str, default "euclidean"
        One of "euclidean" ("l2"), "sqeuclidean", "manhattan" ("l1", "cityblock"), "chebyshev",
        "minkowski", "cosine", "inner_product" (the distance is the negated product) and "hamming".
    p : float, default 2
        The power of the Minkowski metric, at least 1.
    copy : bool, default True
        With False the index borrows ``X``, which must then not change.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default.

    Examples
    --------
    >>> index = BruteForce([[0, 0], [3, 4], [6, 8]])
    >>> index.query([5, 8], k=2).indices
    array([2, 1])
    >>> index.query_pairs(5)
    array([[0, 1],
           [1, 2]])
    """

    def _build(self) -> None:
        self._kernels = _config.kernels
        self._earlier_copies: Array | None = None
        self._queries_until_screen: float = _QUERIES_THAT_REPAY_A_SCREEN
        if self._rows.shape[1] > _MOST_SCREENED_COLUMNS:
            self._queries_until_screen = math.inf
        elif self._rows.size >= _LEAST_EAGER_VALUES:
            self._build_screen()
            return
        self._scanner = engine_scan.Scanner(self._kernels, self._rows, self._metric.kind, self._metric.p)

    def _searcher_for(self, queries: int) -> engine_scan.Scanner:
        # Threads that race here may each build a screen, and any of those gives the same answers.
        self._queries_until_screen -= queries
        if self._queries_until_screen <= 0:
            self._build_screen()
        return self._scanner

    def _build_screen(self) -> None:
        rows, metric = self._rows, self._metric
        self._earlier_copies = self._count_copies_if_common()
        frame = engine_scan.find_frame(self._kernels, rows, metric.kind)
        is_coded = engine_scan.can_code(metric.kind, rows.shape[1])
        basis = find_basis(rows, metric, frame, self._n_jobs) if is_coded else None
        room = self._spare_bytes() if is_coded or rows.shape[1] < 32 else 0
        self._scanner = engine_scan.Scanner(self._kernels, rows, metric.kind, metric.p, frame, basis, room, self._n_jobs)
        self._queries_until_screen = math.inf

    def _spare_bytes(self) -> int:
        """What the memory limits in docs/performance.md leave for the screen. Small indexes have none."""
        count, columns = self._rows.shape
        given = self._rows.size * self._input_itemsize
        if columns < 32:
            limit = 2 * given + 12 * count
        else:
            limit = 2 * given if self._input_itemsize == 1 else 3 * given // 2
        held = self._rows.nbytes + (0 if self._earlier_copies is None else self._earlier_copies.nbytes)
        return max(limit - held - 16 * columns - 8192, 1 << 18)

    def _count_copies_if_common(self) -> Array | None:
        if len(self._rows) < _LEAST_ROWS_WITH_COPIES:
            return None
        in_sample = self._count_copies(self._rows[:: math.isqrt(len(self._rows))])
        return self._count_copies(self._rows) if sum(in_sample.tolist()) >= _COPIES_IN_SAMPLE else None

    def _count_copies(self, rows: Array) -> Array:
        counts = np.empty(len(rows), np.uint16)
        engine_arrays.count_earlier_copies(self._kernels, rows, counts)
        return counts

    def _possible_rows(self, k: int) -> NDArray[np.bool_] | None:
        if self._earlier_copies is None or k > _MOST_COUNTED_COPIES:
            return None
        return self._earlier_copies < k
