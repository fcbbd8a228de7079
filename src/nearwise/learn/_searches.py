"""Searching an estimator's finder for the k nearest rows, or for those within a radius, a chunk at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arguments import as_count
from nearwise._metrics import is_product
from nearwise._radii import as_radii
from nearwise.learn._base import NeighborsBase
from nearwise.learn._features import Table
from nearwise.learn._finders import Finder, Flags, Found, RerankingFinder
from nearwise.learn._metric_choice import MetricChoice
from nearwise.reranking import check_distance

_MOST_UNCHUNKED_VALUES = 4096
_FIRST_RADIUS_CHUNK = 1024  # queries
_RADIUS_CHUNK_GROWTH = 32


class KSearch(NeighborsBase):
    n_neighbors: int
    rerank: Any
    shortlist: int

    def _make_finder(self, choice: MetricChoice, rows: Any, is_own_copy: bool, n_jobs: int | None) -> Finder:
        if self.rerank is None:
            return super()._make_finder(choice, rows, is_own_copy, n_jobs)
        if choice.is_precomputed:
            raise ValueError("rerank needs rows of features, which metric 'precomputed' does not have")
        check_distance(self.rerank)
        rows, shortlist = rows if is_own_copy else np.array(rows, order="C"), as_count(self.shortlist, "shortlist")
        return RerankingFinder(super()._make_finder(choice, rows, True, n_jobs), rows, self.rerank, shortlist)

    def _check_parameters(self, choice: MetricChoice) -> None:
        super()._check_parameters(choice)
        if self.n_neighbors is not None:
            as_count(self.n_neighbors, "n_neighbors")

    def _as_k(self, n_neighbors: int | None, table: Table | None) -> int:
        k = as_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        if k > self.n_samples_fit_ - (table is None):
            others = ", one of which is the query itself" if table is None else ""
            raise ValueError(
                f"n_neighbors={k} is more than the training rows (n_samples={self.n_samples_fit_}{others})"
            )
        return k

    def _nearest_at_once(self, X: Any, k: int) -> Found | None:
        """The index checks an array sooner. None if it is not one for the index as it is, or is refused there."""
        if type(X) is np.ndarray and X.shape[1:] == self._plain_row:
            try:
                return self._finder.nearest(X, k, None, self.n_jobs)
            except (TypeError, ValueError):  # which the long way names in the estimator's terms
                pass
        return None

    def _nearest(self, X: Any, n_neighbors: int | None) -> Found:
        if (found := self._nearest_at_once(X, self.n_neighbors if n_neighbors is None else n_neighbors)) is not None:
            return found
        table = self._read(X)
        return self._finder.nearest(self._queries(table), self._as_k(n_neighbors, table), None, self.n_jobs)

    def _search_in_chunks(self, X: Any, allowed: Flags) -> Iterable[Found]:
        is_one_chunk = allowed is None and type(X) is np.ndarray and X.size <= _MOST_UNCHUNKED_VALUES
        if is_one_chunk and (found := self._nearest_at_once(X, self.n_neighbors)) is not None:
            return [found]
        table = self._read(X)
        k = self._as_k(None, table)
        if allowed is not None:
            k = min(k, int(np.count_nonzero(allowed)) - (table is None))
            if k < 1:
                raise ValueError("some rows have no neighbors at all whose sample and class weights are above zero")
        if table is None or not table.numbers.shape[0]:
            return [self._finder.nearest(self._queries(table), k, allowed, self.n_jobs)]
        step = self._chunk_rows(table, k)
        chunks = (self._queries(table, slice(start, start + step)) for start in range(0, table.numbers.shape[0], step))
        return (self._finder.nearest(queries, k, allowed, self.n_jobs) for queries in chunks)

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's nearest training rows, and their numbers; or only the numbers.

        Without ``X``, each training row is a query, and is left out of its own neighbours.
        """
        distances, indices, _ = self._nearest(X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a SciPy CSR matrix of ones, or with ``mode="distance"`` of distances."""
        return self._as_graph(self._nearest(X, n_neighbors), mode)


class RadiusSearch(NeighborsBase):
    radius: float

    def _check_parameters(self, choice: MetricChoice) -> None:
        super()._check_parameters(choice)
        if self.radius is not None:
            as_radii(self.radius, "radius", 1, is_product(choice.metric))

    def _within(self, X: Any, radius: ArrayLike | None) -> Found:
        table = self._read(X)
        count = self.n_samples_fit_ if table is None else table.numbers.shape[0]
        radii = as_radii(self.radius if radius is None else radius, "radius", count, is_product(self.metric))
        return self._finder.within(self._queries(table), radii[0] if len(radii) == 1 else radii, None, self.n_jobs)

    def _search_in_chunks(self, X: Any, allowed: Flags) -> Iterable[Found]:
        """Each chunk is sized by the hits of the one before."""
        table, start, size = self._read(X), 0, _FIRST_RADIUS_CHUNK
        while True:
            found = self._finder.within(
                self._queries(table, slice(start, start + size)), self.radius, allowed, self.n_jobs
            )
            yield found
            start += size
            if table is None or start >= table.numbers.shape[0]:
                return
            size = min(self._chunk_rows(table, len(found.indices) / size), _RADIUS_CHUNK_GROWTH * size)

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """As `kneighbors`, for all training rows within the radius, as arrays of arrays, always nearest first."""
        found = self._within(X, radius)
        indices: NDArray[np.object_] = found.by_query(found.indices)
        return (found.by_query(found.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a SciPy CSR matrix of ones, or with ``mode="distance"`` of distances."""
        return self._as_graph(self._within(X, radius), mode)
