"""One index for each block of rows.

Blocks answer with the keys by which the core orders distances. Two keys can have one square root, so merging by
distance could break a tie differently from a single index.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearwise import indexes
from nearwise._arguments import as_k
from nearwise._arrays import Array
from nearwise._core import engine_radius, engine_search, engine_union
from nearwise._dask.blocks import Blocks, aligned, compute, in_block, keep, shared, task, usable_threads
from nearwise._metrics import resolve_metric
from nearwise.indexes import Neighbors, RadiusNeighbors
from nearwise.indexes.results import Order
from nearwise.selection import topk

_MOST_TASK_NEIGHBOURS = 1 << 22
_LEAST_TASK_QUERIES = 512
_TASKS_PER_THREAD = 4


class Index:
    """An exact index over a Dask array, whose answers are bit-identical to those of one `nearwise.Index`.

    Every block is searched for every query, so use few large blocks: one or two for each thread.

    Parameters
    ----------
    X : dask.array.Array of shape (n, d)
    **options
        ``metric``, ``p``, ``V``, ``VI``, ``boxsize``, ``leaf_size`` and ``copy``, as for `nearwise.Index`.
        ``V`` and ``VI`` are not estimated.
    """

    def __init__(self, X: Any, **options: Any) -> None:
        blocks, metric = Blocks.of(X), resolve_metric(options.get("metric", "euclidean"), options.get("p", 2))
        needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(metric.name)
        if needed and options.get(needed) is None:
            raise ValueError(f"metric {metric.name!r} needs {needed} here, since each block would estimate its own")
        options = {"n_jobs": 1, **options}
        # It checks the options now, and the queries later.
        self._model = indexes.Index(np.zeros((1, blocks.columns)), **options)
        self._starts, self._sizes, self.shape = blocks.starts, blocks.sizes, (sum(blocks.sizes), blocks.columns)
        build = functools.partial(_build, options)
        self._indexes = keep(task(build, part, start) for part, start in zip(blocks.parts, self._starts, strict=True))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Index({len(self):,} rows x {self.shape[1]:,} columns in {len(self._indexes)} blocks)"

    def query(
        self, Q: ArrayLike, k: int = 1, *, max_distance: ArrayLike = math.inf, allowed: ArrayLike | None = None
    ) -> Neighbors:
        """As `nearwise.Index.query`, but ``Q`` is needed. The caller holds it and the result, as NumPy arrays."""
        k, (queries, is_one) = as_k(k, len(self), "rows in the index"), self._as_queries(Q)
        answers = self._ask(_nearest_in_block, queries, k, max_distance, "max_distance", allowed)
        keys, indices = map(
            np.concatenate, zip(*compute(task(_merge_nearest, k, *parts) for parts in answers), strict=True)
        )
        distances = self._distances(keys)
        return Neighbors(distances[0], indices[0]) if is_one else Neighbors(distances, indices)

    def query_radius(self, Q: ArrayLike, r: ArrayLike, *, allowed: ArrayLike | None = None) -> RadiusNeighbors:
        """As `nearwise.Index.query_radius`, but ``Q`` is needed."""
        answers = self._ask(_within_block, self._as_queries(Q)[0], 1, r, "r", allowed)
        keys, indices, counts = map(
            np.concatenate, zip(*compute(task(_merge_hits, *parts) for parts in answers), strict=True)
        )
        return RadiusNeighbors(self._distances(keys), indices, np.r_[0, counts.cumsum()], len(self))

    def _as_queries(self, Q: ArrayLike) -> tuple[Array, bool]:
        queries, _ = self._model._as_queries(Q)
        if queries is None:
            raise TypeError("Q must be given")
        return np.atleast_2d(queries), queries.ndim == 1

    def _distances(self, keys: Array) -> Array:
        return engine_union.distances_of_keys(self._model._settings.metric, self.shape[1], keys)

    def _ask(
        self, search: Any, queries: Array, k: int, r: ArrayLike, name: str, allowed: ArrayLike | None
    ) -> Iterator[list[Any]]:
        """For each chunk of queries, a task for each block."""
        radii, flags = self._model._as_radii(r, name, len(queries)), self._model._as_flags(allowed, len(self))
        ranges = list(zip(self._starts, self._sizes, strict=True))
        block_flags = [None if flags is None else shared(flags[start : start + size]) for start, size in ranges]
        wanted = min(-(-_TASKS_PER_THREAD * usable_threads() // len(ranges)), len(queries) // _LEAST_TASK_QUERIES)
        step = -(-len(queries) // max(wanted, len(queries) * k // _MOST_TASK_NEIGHBOURS + 1)) or 1
        for first in range(0, max(len(queries), 1), step):
            chunk = shared(
                (queries[first : first + step], k, radii if len(radii) == 1 else radii[first : first + step])
            )
            yield [
                task(search, index, start, len(self), own, chunk)
                for index, start, own in zip(self._indexes, self._starts, block_flags, strict=True)
            ]


def _build(options: dict[str, Any], rows: Array, start: int) -> indexes.Index:
    index: indexes.Index = in_block(start, indexes.Index, rows, **options)
    return index


def _keyed(
    index: indexes.Index, start: int, total: int, flags: Array | None, queries: int
) -> engine_union.UnionSearcher:
    searcher = index._holding.searcher_for(queries, index.n_jobs)
    member = searcher, start, None if flags is None else flags.view(np.uint8), 0
    return engine_union.UnionSearcher([member], total, gives_keys=True)


def _nearest_in_block(
    index: indexes.Index, start: int, total: int, flags: Array | None, chunk: Any
) -> tuple[Array, Array]:
    queries, k, radii = map(aligned, chunk)
    searcher, limit = _keyed(index, start, total, flags, len(queries)), None if np.isposinf(radii).all() else radii
    keys, indices = engine_search.nearest(searcher, queries, min(k, len(index)), limit, None, index.n_jobs, None)
    return keys.view(np.int64), indices


def _within_block(
    index: indexes.Index, start: int, total: int, flags: Array | None, chunk: Any
) -> tuple[Array, Array, Array]:
    queries, _, radii = map(aligned, chunk)
    searcher = _keyed(index, start, total, flags, len(queries))
    keys, indices, offsets = engine_radius.within(searcher, queries, radii, None, Order.BY_DISTANCE, index.n_jobs, None)
    return keys.view(np.int64), indices, np.diff(offsets)


def _merge_nearest(k: int, *parts: tuple[Array, Array]) -> tuple[Array, Array]:
    """Blocks come in the order of their rows, so of equal keys the first is the lowest row."""
    keys, indices = map(np.hstack, zip(*parts, strict=True))
    best, places = topk(keys, k, n_jobs=1)
    return best, np.take_along_axis(indices, places, axis=1)


def _merge_hits(*parts: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    keys, indices, counts = zip(*parts, strict=True)
    queries = np.concatenate([np.arange(len(one)).repeat(one) for one in counts])
    order = np.lexsort((all_keys := np.concatenate(keys), queries))
    return all_keys[order], np.concatenate(indices)[order], np.sum(counts, axis=0)
