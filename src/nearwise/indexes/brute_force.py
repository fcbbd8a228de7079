"""The index that screens every row."""

import math

import numpy as np
from numpy.typing import NDArray

from nearwise import _config
from nearwise._arrays import Array
from nearwise._core import engine_arrays, engine_scan
from nearwise.indexes._basis import find_basis
from nearwise.indexes.base import BaseIndex

# A small index builds its screen once its queries have cost about as much. Costs are in queries that
# measure every row, and are set by the small-jobs benchmarks.
_LEAST_EAGER_VALUES = 1 << 21  # a smaller screen takes about a millisecond at most
_SCREEN_COST = 18
_PACKING_COST = 3  # of float32 panels, made for one call
_TILE_COST = 1 / 12  # of each query against those

_CODED_METRICS = ("euclidean", "sqeuclidean", "cosine", "inner_product")
_LEAST_CODED_COLUMNS = 12  # in fewer, neighbours are too close for eight bits
_MOST_SCREENED_COLUMNS = 32768  # products of codes must fit 32 bits
_LEAST_ROWS_WITH_COPIES = 2048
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
        self._scanner: engine_scan.Scanner | None = None
        self._frame: tuple[Array, float] | None = None
        self._cost_until_screen: float = _SCREEN_COST
        if self._rows.size >= _LEAST_EAGER_VALUES:
            self._build_screen()

    def _searcher_for(self, queries: int) -> engine_scan.Scanner:
        # Threads that race here may each build a scanner, and any of those gives the same answers.
        if self._scanner is not None and self._cost_until_screen == math.inf:
            return self._scanner
        packed_cost = _PACKING_COST + queries * _TILE_COST
        self._cost_until_screen -= min(queries, packed_cost)
        if self._cost_until_screen <= 0 or (queries > _PACKING_COST and self._has_common_copies()):
            return self._build_screen()
        if self._scanner is None or (self._frame is None and queries > packed_cost):
            frame = self._find_frame() if queries > packed_cost else None
            self._scanner = engine_scan.Scanner(self._kernels, self._rows, self._metric.kind, self._metric.p, frame)
        return self._scanner

    def _find_frame(self) -> tuple[Array, float] | None:
        if self._frame is None and self._rows.shape[1] <= _MOST_SCREENED_COLUMNS:
            self._frame = engine_scan.find_frame(self._kernels, self._rows, self._metric.kind)
        return self._frame

    def _build_screen(self) -> engine_scan.Scanner:
        rows, metric, frame = self._rows, self._metric, self._find_frame()
        self._earlier_copies = self._count_copies(rows) if self._has_common_copies() else None
        coded = metric.name in _CODED_METRICS and rows.shape[1] >= _LEAST_CODED_COLUMNS
        basis = find_basis(rows, metric, frame, self._n_jobs) if coded and frame else None
        room = self._spare_bytes() if coded or rows.shape[1] < 32 else 0
        self._scanner = engine_scan.Scanner(
            self._kernels, rows, metric.kind, metric.p, frame, coded, basis, room, self._n_jobs
        )
        self._cost_until_screen = math.inf
        return self._scanner

    def _spare_bytes(self) -> int:
        """What the memory limits in docs/performance.md leave for the screen. Small indexes have none."""
        count, columns = self._rows.shape
        given = self._rows.size * self._input_itemsize
        limit = 2 * given if columns < 32 or self._input_itemsize == 1 else 3 * given // 2
        limit += 12 * count if columns < 32 else 0
        held = self._rows.nbytes + (0 if self._earlier_copies is None else self._earlier_copies.nbytes)
        return max(limit - held - 16 * columns - 8192, 1 << 18)

    def _has_common_copies(self) -> bool:
        if len(self._rows) < _LEAST_ROWS_WITH_COPIES:
            return False
        in_sample: list[int] = self._count_copies(self._rows[:: math.isqrt(len(self._rows))]).tolist()
        return sum(in_sample) >= _COPIES_IN_SAMPLE

    def _count_copies(self, rows: Array) -> Array:
        counts = np.empty(len(rows), np.uint16)
        engine_arrays.count_earlier_copies(self._kernels, rows, counts)
        return counts

    def _possible_rows(self, k: int) -> NDArray[np.bool_] | None:
        if self._earlier_copies is None or k > _MOST_COUNTED_COPIES:
            return None
        return self._earlier_copies < k
