"""The interface that all indexes share. A subclass supplies only the source of its searcher."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _config
from nearwise._arguments import as_bool, as_count, as_k, as_leaf_size, as_n_jobs
from nearwise._arrays import Array, as_real_array
from nearwise._core import engine_radius, engine_search
from nearwise._fitting import fit_metric
from nearwise._labels import check_labels, column_labels, plain_labels
from nearwise._metrics import Mapping, Metric, resolve_metric
from nearwise._progress import with_progress_bar
from nearwise._radii import as_radii
from nearwise._rows import MOST_ROWS, as_rows, check_row_count, check_values, checked_copy, wrapped
from nearwise._version import FORMAT_VERSION, check_format
from nearwise.indexes._holding import Holding, Tier
from nearwise.indexes._sources import SOURCES
from nearwise.indexes._state import Settings, describe, read_holding, read_rows, read_settings
from nearwise.indexes._stock import LAYOUT, Arrays, Source, Stock, Stored
from nearwise.indexes.results import Neighbors, Order, RadiusNeighbors

T = TypeVar("T")

_QUERIES_PER_MERGED_ROW = 0.25  # set by the benchmarks of changes
_UNLIMITED = math.inf
_MANY_ROWS = 1 << 24
_OWN_ATTRIBUTES = ("_settings", "_holding", "_changing", "_n_jobs")


class _Plan(NamedTuple):
    """How one call is to search."""

    holding: Holding
    searcher: "engine_search.Searcher"
    queries: Array | None  # None for the searcher's own rows
    count: int  # type: ignore[assignment]
    flags: NDArray[np.bool_] | None
    numbers: NDArray[np.int64] | None  # of the searcher's rows, unless it knows them

    def renumbered(self, indices: NDArray[np.int64]) -> NDArray[np.int64]:
        return indices if self.numbers is None else np.append(self.numbers, self.holding.next_number)[indices]


class BaseIndex(ABC):
    """Exact searches among rows."""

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
        resolved, self._n_jobs, leaf_size = resolve_metric(metric, p), as_n_jobs(n_jobs), as_leaf_size(leaf_size)
        self._check_metric(resolved)
        given = rows = as_rows(X, "X")
        if not len(rows):
            raise ValueError("X has no rows")
        check_row_count(len(rows), "X")
        if copy is True or as_bool(copy, "copy"):
            rows = checked_copy(X, rows, "X", resolved, self._n_jobs)
        else:
            check_values(X, rows, "X", resolved, self._n_jobs)
            rows = rows.view()  # whose shape no one else can change
        fitted = fit_metric(resolved, (rows,), V, VI, boxsize, self._n_jobs)
        if fitted is not resolved:
            check_values(rows, rows, "X", fitted, self._n_jobs)
            rows = wrapped(rows, fitted)
        self._settings = Settings(metric, p, fitted, leaf_size, column_labels(X), given.itemsize, rows.shape[1])
        self._holding = Holding([Tier(rows, self._build(rows), is_borrowed=not copy)], len(rows))
        self._changing = threading.Lock()

    def _check_metric(self, metric: Metric) -> None:  # noqa: B027 - most indexes take any
        """Refuse one that this kind of index cannot search by."""

    @abstractmethod
    def _make_source(self, stock: Stock) -> Source:
        """Build whatever searches the rows."""

    def _build(self, rows: Array, stored: Stored | None = None) -> Source:
        stock = Stock(_config.kernels, rows, self._settings.metric, self._settings.input_itemsize, self._n_jobs)
        if stored is None or stored.values["layout"] != LAYOUT:
            return self._make_source(stock)
        return SOURCES[stored.values["algorithm"]](stock, None, stored)

    def _holding_for(self, queries: int | None) -> Holding:
        """In one tier if its own rows are the queries, or once queries have lost as much time as merging takes."""
        holding = self._holding
        if holding.is_whole:
            return holding
        holding.queries_seen += queries or 0
        is_borrowed = holding.tiers[0].is_borrowed
        if queries is not None and (is_borrowed or holding.queries_seen < _QUERIES_PER_MERGED_ROW * holding.size):
            return holding
        whole = holding.as_whole(self._build)
        if not is_borrowed and self._changing.acquire(blocking=False):
            try:
                self._holding = whole if self._holding is holding else self._holding
            finally:
                self._changing.release()
        return whole

    def _plan(self, Q: ArrayLike | None, allowed: ArrayLike | None, k: int = 1) -> _Plan:
        queries, count = self._as_queries(Q, k)
        holding = self._holding_for(None if Q is None else count)
        flags = self._as_flags(allowed, holding.next_number)
        if queries is None and holding.size:
            numbers = None if holding.is_plain else holding.numbers()
            flags = flags if flags is None or numbers is None else flags[numbers]
            searcher = holding.tiers[0].source.searcher_for(holding.size, self._n_jobs)
            return _Plan(holding, searcher, None, holding.size, flags, numbers)
        queries = np.empty((0, self._settings.columns)) if queries is None else queries
        if flags is not None and not holding.is_plain:
            return _Plan(holding, holding.union(count, self._n_jobs, flags), queries, count, None, None)
        searcher, metric = holding.searcher_for(count, self._n_jobs), self._settings.metric
        if holding.shortcut is None and searcher is holding.final and metric.checks_only_magnitude:
            holding.shortcut = engine_search.Shortcut(searcher, holding.size, metric.greatest_value, Neighbors)
        return _Plan(holding, searcher, queries, count, flags, None)

    def _snapshot(self) -> tuple["engine_search.Searcher", Metric, int]:
        """For the C API: a searcher that will serve any number of queries, its metric, and its number of rows."""
        holding = self._holding
        return holding.searcher_for(MOST_ROWS, self._n_jobs), self._settings.metric, holding.size

    @property
    def algorithm(self) -> str:
        """How it searches: "brute", "kd_tree" or "ball_tree"."""
        return self._holding.tiers[0].source.algorithm

    @property
    def metric(self) -> str:
        """The metric's name, as given."""
        return self._settings.name

    @property
    def p(self) -> float:
        """The power of the Minkowski metric, as given."""
        return self._settings.p

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self._holding.size, self._settings.columns

    @property
    def ids(self) -> NDArray[np.int64]:
        """The numbers of its rows, in order."""
        return self._holding.numbers()

    @property
    def next_id(self) -> int:
        """The number that the next row added will get. It is ``len(self)`` unless rows were removed."""
        return self._holding.next_number

    @property
    def n_jobs(self) -> int | None:
        """The number of threads, as in joblib. It may be changed at any time."""
        return self._n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int | None) -> None:
        self._n_jobs = as_n_jobs(n_jobs)

    def __len__(self) -> int:
        return self._holding.size

    def __sizeof__(self) -> int:
        """Roughly. Dask goes by it when it places work."""
        return 2 * sum(tier.rows.nbytes for tier in self._holding.tiers)

    def __repr__(self) -> str:
        power = f", p={self.p:g}" if self.metric == "minkowski" else ""
        box = ", periodic" if self._settings.metric.mapping == Mapping.PERIODIC else ""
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
            By default each indexed row is a query, in the order of `ids`, and is left out of its own neighbours.
        k : int, default 1
        max_distance : float, default inf
            Find only rows at this distance or less.
        allowed : array-like of bool, shape (next_id,), optional
            Find only rows that are flagged true.
        progress : bool, default False
            Show a progress bar. Needs tqdm.

        Returns
        -------
        Neighbors
            float64 ``distances`` and int64 ``indices``, of shape (m, k), or (k,) for a
            one-dimensional ``Q``. Where fewer than ``k`` rows qualify, the rest are at distance
            ``inf`` with the index `next_id`.
        """
        shortcut = self._holding.shortcut
        if shortcut is not None and allowed is None and max_distance is _UNLIMITED and not progress:
            found: Neighbors | None = shortcut.nearest(Q, k, self._n_jobs)
            if found is not None:
                return found
        plan = self._plan(Q, allowed, min(as_count(k, "k"), len(self)))
        k = as_k(k, max(plan.holding.size - (Q is None), 0), f"{'other ' * (Q is None)}rows in the index")
        limit = None if max_distance is _UNLIMITED else self._as_radii(max_distance, "max_distance", plan.count)
        distances, indices = self._run(engine_search.nearest, plan, progress, plan.queries, k, limit, plan.flags)
        return Neighbors(distances, plan.renumbered(indices))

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
        plan = self._plan(Q, allowed)
        arguments = plan.queries, self._as_radii(r, "r", plan.count), plan.flags, Order.BY_DISTANCE
        distances, indices, offsets = self._run(engine_radius.within, plan, progress, *arguments)
        return RadiusNeighbors(distances, plan.renumbered(indices), offsets, plan.holding.next_number)

    def count_radius(
        self,
        Q: ArrayLike | None = None,
        r: ArrayLike | None = None,
        *,
        allowed: ArrayLike | None = None,
        progress: bool = False,
    ) -> NDArray[np.int64] | np.int64:
        """Count what `query_radius` would find, without holding it. A one-dimensional ``Q`` gives one number."""
        plan = self._plan(Q, allowed)
        radii = self._as_radii(r, "r", plan.count)
        counts = self._run(engine_search.count_within, plan, progress, plan.queries, radii, plan.flags)
        return counts if plan.queries is None or plan.queries.ndim == 2 else np.int64(counts[0])

    def query_pairs(self, r: float, *, progress: bool = False) -> NDArray[np.int64]:
        """Find all pairs of rows at distance ``r`` or less, as sorted rows ``(i, j)`` with ``i < j``."""
        radii, plan = self._as_radii(r, "r", 1), self._plan(None, None)
        if not plan.count:
            return np.empty((0, 2), np.int64)
        return plan.renumbered(self._run(engine_radius.pairs_within, plan, progress, radii, Order.BY_ROW))

    def add(self, rows: ArrayLike) -> NDArray[np.int64]:
        """Add a copy of some rows, or of one, and return their numbers. No number is ever used twice.

        A ``V`` or ``VI`` that was estimated from the first rows stays as it is.
        """
        checked = self._as_known_rows(rows, "rows", 0)
        new = np.array(checked, ndmin=2, order="C")
        with self._changing:
            holding = self._holding
            numbers = holding.next_number + np.arange(len(new), dtype=np.int64)
            check_row_count(holding.size + len(new), "the index with those added")
            if len(new):
                self._holding = holding.with_rows(new, self._build)
        return numbers

    def remove(self, ids: ArrayLike) -> None:
        """Remove the rows with some numbers, or one. Others keep theirs. If any is not there, none is removed."""
        given = as_real_array(ids, "ids")
        if given.size and given.dtype.kind not in "iu":
            raise TypeError(f"ids must hold row numbers, not {given.dtype}: for a mask, pass np.flatnonzero(mask)")
        numbers = (np.unique(given) if given.size > 1 else given.ravel()).astype(np.int64)
        with self._changing:
            holding = self._holding
            places = [tier.places_of(numbers) for tier in holding.tiers]
            if sum(map(len, places)) < len(numbers):
                absent = given.flat[np.isin(given.astype(np.int64), holding.numbers()).argmin()]
                raise ValueError(
                    f"ids has {absent}, which {'was removed' if 0 <= absent < holding.next_number else 'is no row'}"
                )
            try:
                self._holding = holding.without(places, self._build)
            finally:
                if self._holding is holding:
                    for tier, chosen in zip(holding.tiers, places, strict=True):
                        tier.restore(chosen)

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the index to one file, which `load` opens. Any file there stays whole until the new one is complete."""
        from nearwise import _archive  # zipfile would add half to the time that nearwise takes to import

        state, arrays = describe(self._settings, self._holding, has_searchers=True)
        kind = next(one for one in type(self).__mro__ if one.__module__.startswith("nearwise.")).__name__
        _archive.write(path, {"kind": kind, **state, "labels": plain_labels(state["labels"])}, arrays, self._n_jobs)

    def _run(self, search: Callable[..., T], plan: _Plan, progress: bool, *arguments: Any) -> T:
        if progress:
            return with_progress_bar(plan.count, "query", search, plan.searcher, *arguments, self._n_jobs)
        return search(plan.searcher, *arguments, self._n_jobs, None)

    def _as_queries(self, Q: ArrayLike | None, k: int = 1) -> tuple[Array | None, int]:
        if Q is None:
            return None, 0
        queries = self._as_known_rows(Q, "Q", 2 * k)
        return queries, len(queries) if queries.ndim == 2 else 1

    def _as_known_rows(self, data: ArrayLike, name: str, results_per_row: int) -> Array:
        rows, (_, _, metric, _, labels, _, columns) = as_rows(data, name, one_row_is_fine=True), self._settings
        if labels is not None:
            check_labels(data, name, labels, "the index")
        if rows.shape[-1] != columns:
            if rows.shape == (0,):
                return rows.reshape(0, columns)
            hint = ": use .reshape(-1, 1) for several queries" if columns == rows.ndim == 1 else ""
            raise ValueError(f"{name} has {rows.shape[-1]} columns, but the index has {columns}{hint}")
        if not results_per_row:
            check_row_count(len(self) + rows.size // columns, "the index with those added")
        elif len(rows) > _MANY_ROWS:  # a MemoryError now, before a long read
            np.empty((len(rows), results_per_row))
        check_values(data, rows, name, metric, self._n_jobs)
        return wrapped(rows, metric)

    def _as_radii(self, r: ArrayLike | None, name: str, count: int) -> NDArray[np.float64]:
        return as_radii(r, name, count, self._settings.metric.is_product)

    @staticmethod
    def _as_flags(allowed: ArrayLike | None, count: int) -> NDArray[np.bool_] | None:
        if allowed is None:
            return None
        flags = as_real_array(allowed, "allowed")
        if flags.dtype != bool:
            raise TypeError(f"allowed must hold a bool for each row, not {flags.dtype}")
        if flags.shape != (count,):
            raise ValueError(f"allowed must hold a bool for each of the {count} rows, but has shape {flags.shape}")
        return np.ascontiguousarray(flags)

    def __copy__(self) -> Self:
        """It shares the rows and the searchers, and changes on its own."""
        twin, holding = object.__new__(type(self)), self._holding
        tiers = [tier if tier.stamps is None else tier.with_own_stamps() for tier in holding.tiers]
        twin.__dict__.update(self.__dict__, _holding=Holding(tiers, holding.next_number), _changing=threading.Lock())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Without the searchers, which take less time to build than to send."""
        state, arrays = describe(self._settings, self._holding, has_searchers=False)
        others = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}  # a subclass's
        return {"version": FORMAT_VERSION, **state, "arrays": arrays, "n_jobs": self._n_jobs, "others": others}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["version"], "this index")
        vars(self).update(state["others"])
        self._restore(state, state["arrays"], state["n_jobs"], is_borrowed=False)

    def _restore(self, state: dict[str, Any], arrays: Arrays, n_jobs: int | None, is_borrowed: bool) -> None:
        rows = read_rows(state, arrays)
        self._settings, self._n_jobs = read_settings(state, arrays, rows[0].shape[1]), n_jobs
        self._check_metric(self._settings.metric)
        for tier in rows:
            if tier.dtype.kind == "f":
                check_values(tier, tier, "its rows", self._settings.metric, n_jobs)
        self._holding, self._changing = read_holding(state, arrays, rows, self._build, is_borrowed), threading.Lock()
