"""Where an estimator gets its neighbours: an index, a matrix of distances, or a sparse graph of them.

For all of them, queries of None stand for the training rows, each leaving itself out.
"""

import copy
import importlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array, describe_place, first_place
from nearwise._radii import as_radii
from nearwise.indexes.base import BaseIndex
from nearwise.reranking import rerank
from nearwise.selection import topk

Flags = NDArray[np.bool_] | None
_MATRIX_VALUES = 1 << 21  # held at once


class Found(NamedTuple):
    """Neighbours, nearest first: a row for each query, or flat with the offsets at which each query's begin."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]
    offsets: NDArray[np.int64] | None = None

    def by_query(self, values: Array) -> Array:
        """Values for each neighbour, as rows or as an array of arrays."""
        if self.offsets is None:
            return values
        ends = self.offsets.tolist()
        return np.fromiter(map(values.__getitem__, map(slice, ends, ends[1:])), object, len(ends) - 1)


class Finder(Protocol):
    def nearest(self, queries: Any, k: int, allowed: Flags, n_jobs: int | None) -> Found: ...

    def within(self, queries: Any, radius: Any, allowed: Flags, n_jobs: int | None) -> Found: ...


class IndexFinder(NamedTuple):
    searched: BaseIndex
    prepare: Callable[[Array], Array] | None = None

    def _queries(self, queries: Array | None, n_jobs: int | None) -> Array | None:
        if self.searched.n_jobs != n_jobs:
            self.searched.n_jobs = n_jobs
        return queries if queries is None or self.prepare is None else self.prepare(queries)

    def with_rows(self, rows: Array) -> "IndexFinder":
        index = copy.copy(self.searched)
        index.add(rows if self.prepare is None else self.prepare(rows))
        return self._replace(searched=index)

    def nearest(self, queries: Array | None, k: int, allowed: Flags, n_jobs: int | None) -> Found:
        return Found(*self.searched.query(self._queries(queries, n_jobs), k, allowed=allowed))

    def within(self, queries: Array | None, radius: Any, allowed: Flags, n_jobs: int | None) -> Found:
        hits = self.searched.query_radius(self._queries(queries, n_jobs), radius, allowed=allowed)
        return Found(hits.distances, hits.indices, hits.offsets)


class RerankingFinder(NamedTuple):
    inner: Finder
    rows: Array
    distance: Any
    shortlist: int

    def nearest(self, queries: Array | None, k: int, allowed: Flags, n_jobs: int | None) -> Found:
        if k > self.shortlist:
            raise ValueError(f"{k} neighbors are more than shortlist={self.shortlist}")
        available = (len(self.rows) if allowed is None else int(np.count_nonzero(allowed))) - (queries is None)
        candidates = self.inner.nearest(queries, max(min(self.shortlist, available), k), allowed, n_jobs).indices
        return Found(
            *rerank(self.rows, self.rows if queries is None else queries, candidates, self.distance, k, n_jobs=n_jobs)
        )

    def within(self, queries: Any, radius: Any, allowed: Flags, n_jobs: int | None) -> Found:
        raise ValueError("a radius search has no shortlist to rerank: leave rerank as None")


def _sorted_hits(queries: Array, indices: Array, distances: Array, count: int) -> Found:
    order, offsets = np.lexsort((indices, distances, queries)), np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(queries, minlength=count), out=offsets[1:])
    return Found(distances[order].astype(np.float64), indices[order].astype(np.int64), offsets)


def check_distances(distances: Any) -> None:
    """Of a precomputed matrix, dense or sparse."""
    values = distances if isinstance(distances, np.ndarray) else distances.data
    if (place := first_place(values, lambda block: ~((block >= 0) & (block < np.inf)))) is not None:
        where = f" at {describe_place(place)}" if values is distances else ""
        fault = "Negative values in data" if values[place] < 0 else "NaN and inf"
        raise ValueError(f"{fault} are no distances, but X has {values[place]}{where}, and metric is 'precomputed'")


class MatrixFinder(NamedTuple):
    """For precomputed distances, and for the metrics that SciPy or the user computes."""

    rows: Any
    metric: Any  # None if the rows are distances already
    options: dict[str, Any]

    def _matrix(self, queries: Array) -> NDArray[np.float64]:
        if self.metric is None:
            return np.array(queries, np.float64, order="C")
        if callable(self.metric):
            matrix = np.array(
                [[self.metric(query, row, **self.options) for row in self.rows] for query in queries], np.float64
            )
        else:
            matrix = importlib.import_module("scipy.spatial.distance").cdist(
                queries, self.rows, self.metric, **self.options
            )
        if matrix.ndim != 2 or np.isnan(matrix).any():
            raise ValueError(f"metric {self.metric!r} must give one number, not NaN, for each pair of rows")
        return matrix

    def _blocks(self, queries: Array | None, allowed: Flags) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """NaN hides a row."""
        rows, step = self.rows if queries is None else queries, _MATRIX_VALUES // self.rows.shape[0] + 1
        for start in range(0, max(len(rows), 1), step):
            block = self._matrix(rows[start : start + step]) if len(rows) else np.empty((0, self.rows.shape[0]))
            if allowed is not None:
                block[:, ~allowed] = np.nan
            if queries is None:
                np.fill_diagonal(block[:, start:], np.nan)
            yield start, block

    def nearest(self, queries: Any, k: int, allowed: Flags, n_jobs: int | None) -> Found:
        if not isinstance(self.rows if queries is None else queries, np.ndarray):
            return _first_of_each(self.within(queries, np.inf, allowed, n_jobs), k)
        parts = [topk(block, k, n_jobs=n_jobs) for _, block in self._blocks(queries, allowed)]
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def within(self, queries: Any, radius: Any, allowed: Flags, n_jobs: int | None) -> Found:
        source = self.rows if queries is None else queries
        radii, parts = np.broadcast_to(as_radii(radius, "radius", source.shape[0]), source.shape[:1]), []
        if not isinstance(source, np.ndarray):
            graph = source.tocoo()
            kept = (graph.data <= radii[graph.row]) & ((graph.row != graph.col) | (queries is not None))
            kept &= True if allowed is None else allowed[graph.col]
            return _sorted_hits(graph.row[kept], graph.col[kept], graph.data[kept], len(radii))
        for start, block in self._blocks(queries, allowed):
            places = np.nonzero(block <= radii[start : start + len(block), None])
            parts.append((start + places[0], places[1], block[places]))
        found_queries, indices, distances = map(np.concatenate, zip(*parts, strict=True))
        return _sorted_hits(found_queries, indices, distances, len(radii))


def _first_of_each(hits: Found, k: int) -> Found:
    assert hits.offsets is not None
    if (fewest := np.diff(hits.offsets).min(initial=k)) < k:
        raise ValueError(f"{k} neighbors per sample are needed, but a row of the precomputed graph has only {fewest}")
    places = hits.offsets[:-1, None] + np.arange(k)
    return Found(hits.distances[places], hits.indices[places])
