"""The interface that all indexes share. A subclass supplies only the source of its searcher."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _config
from nearwise._arguments import as_bool, as_k, as_leaf_size, as_n_jobs
from nearwise._arrays import Array, as_real_array
from nearwise._core import engine_radius, engine_search
from nearwise._fitting import fit_metric
from nearwise._metrics import Mapping, Metric, resolve_metric
from nearwise._progress import with_progress_bar
from nearwise._radii import as_radii
from nearwise._rows import as_rows, check_labels, check_values, checked_copy, column_labels, wrapped
from nearwise.indexes._stock import Source, Stock
from nearwise.indexes.results import Neighbors, Order, RadiusNeighbors

T = TypeVar("T")

_MOST_ROWS = 2**31 - 128  # the core numbers rows, and the empty lanes after them, in 32 bits
_STATE_VERSION = 1
_UNLIMITED = math.inf


class BaseIndex(ABC):
    """Exact searches among fixed rows."""

    def __init__(
        self,
        X: ArrayLike,
        *,
        metric: str = "euclidean",
        p: float = 2,
        V: ArrayLike | None = None,
        VI: ArrayLike | None = None,
        boxsize: ArrayLike | None = None,
        leaf_size: int | None = None,
        copy: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        resolved, self._parameters = resolve_metric(metric, p), (metric, p)
        self._n_jobs, self._leaf_size = as_n_jobs(n_jobs), as_leaf_size(leaf_size)
        self._check_metric(resolved)
        given = rows = as_rows(X, "X")
        if not 0 < len(rows) <= _MOST_ROWS:
            raise ValueError(f"X has {len(rows) or 'no'} rows, but an index takes from 1 to {_MOST_ROWS:,}")
        if copy is True or as_bool(copy, "copy"):
            rows = checked_copy(X, rows, "X", resolved, self._n_jobs)
        else:
            check_values(X, rows, "X", resolved, self._n_jobs)
            rows = rows.view()  # whose shape no one else can change
        self._metric = fit_metric(resolved, (rows,), V, VI, boxsize, self._n_jobs)
        if self._metric is not resolved:
            check_values(rows, rows, "X", self._metric, self._n_jobs)
            rows = wrapped(rows, self._metric)
        self._rows, self._labels, self._input_itemsize = rows, column_labels(X), given.itemsize
        self._build()

    def _check_metric(self, metric: Metric) -> None:  # noqa: B027 - most indexes take any
        """Refuse one that this kind of index cannot search by."""

    @abstractmethod
    def _make_source(self, stock: Stock) -> Source:
        """Build whatever searches the rows."""

    def _build(self) -> None:
        stock = Stock(_config.kernels, self._rows, self._metric, self._input_itemsize, self._n_jobs)
        self._source = self._make_source(stock)
        self._shortcut: engine_search.Shortcut[Neighbors] | None = None

    def _searcher_for(self, queries: int) -> "engine_search.Searcher":
        searcher = self._source.searcher_for(queries)
        if (
            self._shortcut is None
            and queries == 1
            and searcher is self._source.final
            and self._metric.checks_only_magnitude
        ):
            self._shortcut = engine_search.Shortcut(searcher, len(self._rows), self._metric.greatest_value, Neighbors)
        return searcher

    def _snapshot(self) -> tuple["engine_search.Searcher", Metric, int]:
        """For the C API: a searcher that will serve any number of queries, its metric, and its number of rows."""
        return self._searcher_for(_MOST_ROWS), self._metric, len(self)

    @property
    def algorithm(self) -> str:
        """How it searches: "brute", "kd_tree" or "ball_tree"."""
        return self._source.algorithm

    @property
    def metric(self) -> str:
        """The metric's name, as given."""
        return self._parameters[0]

    @property
    def p(self) -> float:
        """The power of the Minkowski metric, as given."""
        return self._parameters[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of columns."""
        return self._rows.shape

    @property
    def n_jobs(self) -> int | None:
        """The number of threads, as in joblib. It may be changed at any time."""
        return self._n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._n_jobs = as_n_jobs(n_jobs)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        power = f", p={self.p:g}" if self.metric == "minkowski" else ""
        box = ", periodic" if self._metric.mapping == Mapping.PERIODIC else ""
        threads = "" if self._n_jobs is None else f", n_jobs={self._n_jobs}"
        size = f"{self.shape[0]:,} rows x {self.shape[1]:,} columns"
        return f"{type(self).__name__}({size}, metric={self.metric!r}{power}{box}{threads})"

    def query(
        self,
        Q: ArrayLike | None = None,
        k: int = 1,
        *,
        max_distance: float = _UNLIMITED,
        allowed: ArrayLike | None = None,
        progress: bool = False,
    ) -> Neighbors:
        """Find the ``k`` nearest rows to each query. Of equally near rows, the first comes first.

        Parameters
        ----------
        Q : array-like of shape (m, d) or (d,), optional
            By default each indexed row is a query, and is left out of its own neighbours.
        k : int, default 1
        max_distance : float, default inf
            Find only rows at this distance or less.
        allowed : array-like of bool, shape (n,), optional
            Find only rows that are flagged true.
        progress : bool, default False
            Show a progress bar. Needs tqdm.

        Returns
        -------
        Neighbors
            float64 ``distances`` and int64 ``indices``, of shape (m, k), or (k,) for a
            one-dimensional ``Q``. Where fewer than ``k`` rows qualify, the rest are at distance
            ``inf`` with the index ``len(self)``.
        """
        if self._shortcut is not None and allowed is None and max_distance is _UNLIMITED and not progress:
            found = self._shortcut.nearest(Q, k, self._n_jobs)
            if found is not None:
                return found
        k = as_k(k, len(self._rows) - (Q is None), "other rows in the index" if Q is None else "rows in the index")
        queries, count = self._as_queries(Q)
        limit = None if max_distance is _UNLIMITED else self._as_radii(max_distance, "max_distance", count)
        flags, searcher = self._as_flags(allowed), self._searcher_for(count)
        return Neighbors(*self._run(engine_search.nearest, count, progress, searcher, queries, k, limit, flags))

    def query_radius(
        self,
        Q: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
        progress: bool = False,
    ) -> RadiusNeighbors:
        """Find all rows at distance ``r`` or less from each query, nearest first.

        ``r`` is one radius, or one for each query. The other parameters are those of `query`.
        """
        queries, count = self._as_queries(Q)
        radii, flags = self._as_radii(r, "r", count), self._as_flags(allowed)
        searcher = self._searcher_for(count)
        hits = self._run(engine_radius.within, count, progress, searcher, queries, radii, flags, Order.BY_DISTANCE)
        return RadiusNeighbors(*hits, len(self))

    def count_radius(
        self,
        Q: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
        progress: bool = False,
    ) -> NDArray[np.int64] | np.int64:
        """Count what `query_radius` would find, without holding it. A one-dimensional ``Q`` gives one number."""
        queries, count = self._as_queries(Q)
        radii, flags = self._as_radii(r, "r", count), self._as_flags(allowed)
        counts = self._run(
            engine_search.count_within, count, progress, self._searcher_for(count), queries, radii, flags
        )
        return counts if queries is None or queries.ndim == 2 else np.int64(counts[0])

    def query_pairs(self, r: float, *, progress: bool = False) -> NDArray[np.int64]:
        """Find all pairs of rows at distance ``r`` or less, as sorted rows ``(i, j)`` with ``i < j``."""
        radii, searcher = self._as_radii(r, "r", 1), self._searcher_for(len(self))
        return self._run(engine_radius.pairs_within, len(self), progress, searcher, radii, Order.BY_ROW)

    def _run(self, search: Callable[..., T], count: int, progress: bool, *arguments: Any) -> T:
        if progress:
            return with_progress_bar(count, "query", search, *arguments, self._n_jobs)
        return search(*arguments, self._n_jobs, None)

    def _as_queries(self, Q: ArrayLike | None) -> tuple[Array | None, int]:
        if Q is None:
            return None, len(self._rows)
        queries, columns = as_rows(Q, "Q", one_row_is_fine=True), self._rows.shape[1]
        if self._labels is not None:
            check_labels(Q, "Q", self._labels, "the index")
        if queries.shape[-1] != columns:
            if queries.shape == (0,):
                return queries.reshape(0, columns), 0
            hint = ": use .reshape(-1, 1) for several queries" if columns == queries.ndim == 1 else ""
            raise ValueError(f"Q has {queries.shape[-1]} columns, but the index has {columns}{hint}")
        check_values(Q, queries, "Q", self._metric, self._n_jobs)
        return wrapped(queries, self._metric), len(queries) if queries.ndim == 2 else 1

    def _as_radii(self, r: ArrayLike | None, name: str, count: int) -> NDArray[np.float64]:
        return as_radii(r, name, count, self._metric.name == "inner_product")

    def _as_flags(self, allowed: ArrayLike | None) -> NDArray[np.bool_] | None:
        if allowed is None:
            return None
        flags = as_real_array(allowed, "allowed")
        if flags.dtype != bool:
            raise TypeError(f"allowed must hold a bool for each row, not {flags.dtype}")
        if flags.shape != (len(self),):
            raise ValueError(f"allowed must hold a bool for each of the {len(self)} rows, but has shape {flags.shape}")
        return np.ascontiguousarray(flags)

    def __getstate__(self) -> dict[str, Any]:
        """Only the rows and the parameters: the rest depends on the instruction set."""
        return {
            "version": _STATE_VERSION,
            "rows": np.asarray(self._rows),
            "metric": self.metric,
            "p": self.p,
            "fitted": self._metric.fitted_state(),
            "leaf_size": self._leaf_size,
            "n_jobs": self._n_jobs,
            "labels": self._labels,
            "input_itemsize": self._input_itemsize,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _STATE_VERSION:
            raise ValueError(f"this index has format version {state['version']}: upgrade nearwise to load it")
        self._parameters = state["metric"], state["p"]
        self._metric = resolve_metric(*self._parameters).with_fitted_state(state["fitted"])
        self._n_jobs, self._leaf_size = state["n_jobs"], state["leaf_size"]
        self._rows, self._labels = as_rows(state["rows"], "X"), state["labels"]
        self._input_itemsize = state["input_itemsize"]
        self._build()
