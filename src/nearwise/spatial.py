"""SciPy's KD-tree interface over nearwise's engine: change the import, and nothing else.

Results are exact, and ties go to the lowest row. A positive ``eps`` saves no time, and only lets a
radius forgive rounding. docs/scipy.md lists the other differences.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _config
from nearwise._arguments import as_leaf_size
from nearwise._arrays import Array, as_real_array
from nearwise._core import engine_objects, engine_radius, engine_search, engine_tree
from nearwise._fitting import fit_metric
from nearwise._metrics import METRICS, Metric, resolve_metric
from nearwise._rows import as_rows, check_row_count, check_values, checked_copy, wrapped
from nearwise._scipy_arguments import as_broadcast_radii, as_ranks, as_workers
from nearwise._version import FORMAT_VERSION, check_format
from nearwise.indexes._stock import Stock
from nearwise.indexes._tree import Tree
from nearwise.indexes.results import Order

__all__ = ["KDTree", "cKDTree"]

_EUCLIDEAN = METRICS["euclidean"]
_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)
_MOST_COUNTED_RADII = 2  # each takes a pass of its own, in which whole boxes are counted
_MOST_CACHED_POWERS = 8


class cKDTree:
    """A KD-tree with the constructor, attributes and methods of ``scipy.spatial.cKDTree``.

    The tree always keeps a copy of its own, so changing ``data`` afterwards changes no answer.
    ``leafsize``, ``compact_nodes`` and ``balanced_tree`` only tune SciPy's tree, and change nothing here.

    Examples
    --------
    >>> from nearwise.spatial import cKDTree
    >>> cKDTree([[0, 0], [3, 4]]).query([3, 5])
    (1.0, 1)
    """

    _single_index_type: Callable[[int], Any] = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        self.leafsize = as_leaf_size(int(leafsize), "leafsize")
        given = as_rows(data, "data")
        self.n, self.m = given.shape
        check_row_count(self.n, "data")
        self._rows = checked_copy(data, given, "data", _EUCLIDEAN, None)
        self._given, self._input_itemsize = None if copy_data else given, max(given.itemsize, 8)
        self._metric = fit_metric(_EUCLIDEAN, (self._rows,), None, None, boxsize, None)
        self.boxsize = None if boxsize is None else np.broadcast_to(np.asarray(boxsize, np.float64), self.m).copy()
        if wrapped(self._rows, self._metric) is not self._rows:
            raise ValueError("data must lie within the periodic box, from 0 up to boxsize; nearwise.KDTree wraps it")
        self._build()

    def _build(self) -> None:
        # An empty tree is one row that no search is allowed to find.
        self._allowed = None if self.n else np.zeros(1, bool)
        rows = self._rows if self.n else np.zeros((1, self.m))
        self._tree = Tree(Stock(_config.kernels, rows, self._metric, self._input_itemsize, None), "kd_tree", None)
        self._searchers = {2.0: self._tree.final}

    def __getstate__(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION, "data": self._rows, "leafsize": self.leafsize, "boxsize": self.boxsize}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["version"], "this tree")
        cKDTree.__init__(self, state["data"], state["leafsize"], boxsize=state["boxsize"])

    @functools.cached_property
    def data(self) -> NDArray[np.float64]:
        """The points, as float64: the very array given, if it was such a one and ``copy_data`` is false."""
        return self._rows.astype(np.float64) if self._given is None else np.ascontiguousarray(self._given, np.float64)

    @functools.cached_property
    def mins(self) -> NDArray[np.float64]:
        return np.array([column.min() if self.n else 0 for column in self._rows.T], np.float64)

    @functools.cached_property
    def maxes(self) -> NDArray[np.float64]:
        return np.array([column.max() if self.n else 0 for column in self._rows.T], np.float64)

    @functools.cached_property
    def indices(self) -> NDArray[np.intp]:
        """The points' numbers, in the order of the leaves."""
        return self._tree.final.row_numbers()[: self.n].astype(np.intp)

    @property
    def size(self) -> int:
        """The nodes of a binary tree over the same leaves."""
        return 2 * max(math.ceil(self.n / self._tree.leaf_size), 1) - 1

    def _searcher(self, p: float) -> engine_tree.TreeSearcher:
        searcher = self._searchers.get(p) if type(p) in (int, float) else None
        if searcher is None:
            metric: Metric = resolve_metric("minkowski", np.asarray(p).item())
            searcher = self._tree.final.with_metric(
                self._metric._replace(name=metric.name, kind=metric.kind, p=metric.p)
            )
            if len(self._searchers) < _MOST_CACHED_POWERS:
                self._searchers[float(p)] = searcher
        return searcher

    def _as_points(self, x: ArrayLike, n_jobs: int | None) -> tuple[Array, tuple[int, ...]]:
        """As rows, and the shape in which they came."""
        array = as_real_array(x, "x")
        array = array if array.ndim else array[None]
        if array.shape[-1:] != (self.m,):
            raise ValueError(f"x must consist of vectors of length {self.m} but has shape {array.shape}")
        points = array.reshape(-1, self.m)
        if points.dtype.char not in "fd":
            points = as_rows(points, "x")
        check_values(x if array.ndim <= 2 else points, points, "x", self._metric, n_jobs)
        return wrapped(points, self._metric), array.shape[:-1]

    def _points_to_meet(self, other: "cKDTree") -> Array:
        """This tree's points, as queries for another."""
        if not isinstance(other, cKDTree):
            raise TypeError(f"other must be a tree from nearwise.spatial, not {type(other).__name__}")
        if other.m != self.m:
            raise ValueError(f"the trees have different dimensions: {self.m} and {other.m}")
        periods = [np.inf if tree._metric.parameters is None else tree._metric.parameters for tree in (self, other)]
        if np.any(periods[0] != periods[1]):
            raise ValueError(f"the trees have different periodic boxes: {self.boxsize} and {other.boxsize}")
        return self._rows

    def query(
        self,
        x: ArrayLike,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        """The distances and numbers of the ``k`` nearest points, or of those at the ranks that ``k`` lists.

        Only points strictly nearer than ``distance_upper_bound`` count. Missing ones are at ``inf``, with
        the number ``n``. The last axis is dropped for ``k=1``.
        """
        ranks, count = as_ranks(k)
        points, shape = self._as_points(x, n_jobs := as_workers(workers))
        limit, allowed = None, self._allowed
        if distance_upper_bound != math.inf:
            limit = np.nextafter(as_broadcast_radii(distance_upper_bound, "distance_upper_bound", ()), -np.inf)
            if limit[0] < 0:
                limit, allowed = None, np.zeros(max(self.n, 1), bool)
        found = min(count, max(self.n, 1))
        distances, indices = engine_search.nearest(self._searcher(p), points, found, limit, allowed, n_jobs, None)
        if found < count or not self.n:
            distances = np.pad(distances, ((0, 0), (0, count - found)), constant_values=np.inf)
            indices = np.pad(np.minimum(indices, self.n), ((0, 0), (0, count - found)), constant_values=self.n)
        if ranks is not None:
            distances, indices = distances[:, ranks - 1], indices[:, ranks - 1]
        elif count == 1 and not shape:
            return distances.item(), self._single_index_type(indices.item())
        shape += () if ranks is None and count == 1 else distances.shape[1:]
        return distances.reshape(shape), indices.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """A sorted list of the points within ``r`` of each of ``x``, in an object array if there are several."""
        points, shape = self._as_points(x, n_jobs := as_workers(workers))
        radii, searcher = as_broadcast_radii(r, "r", shape, eps), self._searcher(p)
        if return_length:
            return engine_search.count_within(searcher, points, radii, self._allowed, n_jobs, None).reshape(shape)[()]
        lists = self._lists_within(searcher, points, radii, n_jobs)
        return np.fromiter(lists, object, len(lists)).reshape(shape) if shape else lists[0]

    def _lists_within(
        self, searcher: engine_tree.TreeSearcher, points: Array, radii: Array, n_jobs: int | None
    ) -> list[list[int]]:
        _, indices, offsets = engine_radius.within(searcher, points, radii, self._allowed, Order.BY_ROW, n_jobs, None)
        return engine_objects.as_lists(indices, offsets, self.n)

    def query_ball_tree(self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0) -> list[list[int]]:
        """For each of this tree's points, a sorted list of the other's that are within ``r``."""
        points = self._points_to_meet(other)
        return other._lists_within(other._searcher(p), points, as_broadcast_radii(r, "r", (), eps), None)

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs ``(i, j)``, ``i < j``, of points within ``r``: a "set" of tuples, or a sorted "ndarray"."""
        if output_type not in ("set", "ndarray"):
            raise ValueError(f"output_type must be 'set' or 'ndarray', not {output_type!r}")
        order = Order.BY_ROW if output_type == "ndarray" else Order.AS_FOUND
        pairs = engine_radius.pairs_within(self._searcher(p), as_broadcast_radii(r, "r", (), eps), order, None, None)
        return pairs if output_type == "ndarray" else engine_objects.as_pair_set(pairs, self.n)

    def count_neighbors(
        self, other: "cKDTree", r: ArrayLike, p: float = 2.0, weights: Any = None, cumulative: bool = True
    ) -> Any:
        """The pairs, one point from each tree, within each radius; or between it and the last if not cumulative.

        ``weights`` is a pair with an array, or None, for each tree; or one array if both are the same tree.
        """
        points, searcher, given = self._points_to_meet(other), other._searcher(p), as_real_array(r, "r")
        if given.ndim > 1:
            raise ValueError(f"r must be one radius or a one-dimensional array, but has shape {given.shape}")
        radii, places = np.unique(as_broadcast_radii(given, "r", given.shape), return_inverse=True)
        if not cumulative and (np.diff(places) < 0).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting")
        own_weights, other_weights = self._as_weights(other, weights)
        is_weighted = own_weights is not None or other_weights is not None
        if not (len(radii) and self.n and other.n):
            shells = np.zeros(len(radii))
        elif not is_weighted and len(radii) <= _MOST_COUNTED_RADII:
            counts = (engine_search.count_within(searcher, points, one, None, None, None) for one in radii[:, None])
            shells = np.diff([count.sum() for count in counts], prepend=0)
        else:
            shells = engine_search.tally_within(searcher, points, radii, own_weights, other_weights)
        totals = shells.cumsum()[places] if cumulative else shells[places] * (np.diff(places, prepend=-1) > 0)
        totals = totals.astype(np.float64 if is_weighted else np.intp)
        return totals if given.ndim else totals[0] if is_weighted else totals.item()

    def _as_weights(self, other: "cKDTree", weights: Any) -> list[Array | None]:
        if not isinstance(weights, tuple):
            if weights is not None and other is not self:
                raise ValueError("two different trees need a tuple of two weights")
            weights = weights, weights
        checked = [None if w is None else as_real_array(w, "weights").astype(np.float64, order="C") for w in weights]
        for tree, values in zip((self, other), checked, strict=True):
            if values is not None and (values.shape != (tree.n,) or not np.isfinite(values).all()):
                raise ValueError(f"weights must hold a finite number for each of {tree.n} points")
        return checked

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances up to ``max_distance``, as a "dok_matrix", "coo_matrix", "dict" or record "ndarray"."""
        if output_type not in ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray"):
            raise ValueError(f"output_type {output_type!r} is unknown")
        points, radii = self._points_to_meet(other), as_broadcast_radii(max_distance, "max_distance", ())
        v, j, offsets = engine_radius.within(
            other._searcher(p), points, radii, other._allowed, Order.AS_FOUND, None, None
        )
        i = np.repeat(np.arange(self.n), np.diff(offsets))
        if output_type == "ndarray":
            entries = np.empty(len(i), _ENTRY)
            entries["i"], entries["j"], entries["v"] = i, j, v
            return entries
        if output_type == "dict":
            return engine_objects.as_pair_dict(i, j, v, max(self.n, other.n))
        from scipy import sparse

        matrix = (sparse.coo_matrix if output_type.endswith("matrix") else sparse.coo_array)(
            (v, (i, j)), (self.n, other.n)
        )
        matrix.has_canonical_format = output_type.startswith("dok")  # it has no duplicates for todok to sum
        return matrix.todok() if output_type.startswith("dok") else matrix


class KDTree(cKDTree):
    """The same as `cKDTree` but for two details in which SciPy's classes differ.

    ``leafsize`` defaults to 10, and a single neighbour's number is a NumPy integer.
    """

    _single_index_type = np.intp

    def __init__(self, data: ArrayLike, leafsize: int = 10, *arguments: Any, **options: Any) -> None:
        super().__init__(data, leafsize, *arguments, **options)
