"""What every neighbours estimator shares: fitting its finder, and searching it a chunk at a time."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _sklearn
from nearwise._arguments import as_count, as_n_jobs
from nearwise._arrays import Array
from nearwise._estimator import Estimator, as_samples
from nearwise._metrics import METRICS
from nearwise._radii import as_radii
from nearwise._rows import check_values
from nearwise.learn._features import Features, Table
from nearwise.learn._finders import Finder, Flags, Found, IndexFinder, RerankingFinder, check_distances
from nearwise.learn._frames import is_frame, row_labels
from nearwise.learn._metric_choice import PLACE_METRICS, MetricChoice
from nearwise.learn._scaling import SCALES
from nearwise.reranking import check_distance

Method = TypeVar("Method", bound=Callable[..., Any])

CHUNK_VALUES = 1 << 22  # neighbours, or features that had to be made: enough queries to be worth sorting
_FIRST_RADIUS_CHUNK = 1024  # queries
_RADIUS_CHUNK_GROWTH = 32

PARAMETERS = """algorithm : "auto", "brute", "kd_tree" or "ball_tree", default "auto"
    leaf_size : int, default 30
        Neither changes any answer.
    metric : str or callable, default "minkowski"
        Any of `Index`'s; "precomputed", for which ``X`` holds distances to the training rows, dense or as a
        sparse graph; or, far more slowly, another of SciPy's names or a function of two rows.
    p : float, default 2
    metric_params : dict, optional
        ``V``, ``VI`` or ``boxsize`` as for `Index`, Minkowski weights ``w``, or a function's keywords.
    scale : None, "standard", "minmax" or "robust", default None
        Put the numeric columns on one scale, as found from the training rows. A DataFrame's categorical and text
        columns become one-hot features, which are not scaled.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default."""

RERANKING = """rerank : callable or compiled function, optional
    shortlist : int, default 50
        A second distance, as for `rerank`, that orders so many rows found by ``metric``. It is given the features
        as scaled and encoded. The search is approximate under it.
    """


class _UnlessPrecomputed:
    """A method that is absent under that metric, whose matrix has a column for each row and so cannot grow."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is not None and "precomputed" in (model.metric, getattr(model, "effective_metric_", None)):
            raise AttributeError(f"{self._method.__name__} is not available with metric 'precomputed'")
        return self._method.__get__(model, owner)


def unless_precomputed(method: Method) -> Method:
    return cast("Method", _UnlessPrecomputed(method))


class NeighborsBase(Estimator):
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    scale: str | None
    n_jobs: int | None
    n_samples_fit_: int
    _finder: Finder
    _choice: MetricChoice
    _features: Features
    _table: Table | None  # the training rows as given, where more rows would change how all are treated
    _row_labels: Array | None
    _plain_row: tuple[int, int] | None = None  # the shape of a query that the index can take as it is
    _may_be_negative: bool  # a distance

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace(
            "{shared parameters}", RERANKING * ("rerank" in cls._parameter_names()) + PARAMETERS
        )

    def _fit_rows(self, X: Any, learn_targets: Callable[[int], dict[str, Any]] = lambda count: {}) -> None:
        """Nothing changes until all has gone well. ``learn_targets`` returns further attributes."""
        choice, n_jobs = MetricChoice.resolve(self.metric, self.p, self.metric_params), as_n_jobs(self.n_jobs)
        self._check_parameters(choice)
        if choice.is_precomputed:
            features, table = Features(None, {}, None), Table(_as_distances(X))
            if not 0 < table.numbers.shape[0] == table.numbers.shape[1]:
                raise ValueError(f"a precomputed X must be square, with some rows, but has shape {table.numbers.shape}")
        else:
            features, table = Features.learn(X, self.scale, n_jobs)
            if features.categories and choice.takes_raw_columns:
                raise ValueError(f"X has categorical columns, which metric {choice.metric!r} cannot take")
        attributes = learn_targets(table.numbers.shape[0])
        self.__dict__.update(self._index(choice, features, table), **attributes, _row_labels=row_labels(X))
        self._remember_columns(X, table.numbers.shape[1] + len(features.categories))

    def _index(self, choice: MetricChoice, features: Features, table: Table) -> dict[str, Any]:
        """The attributes that follow from the rows."""
        finder = self._make_finder(choice, features.rows(table), features.changes_rows, self.n_jobs)
        is_plain = isinstance(finder, IndexFinder) and not features.changes_rows
        keeps_table = not (choice.is_precomputed or (is_plain and not choice.learns_from_rows))
        return {
            "_finder": finder,
            "_choice": choice,
            "_features": features,
            "_table": table._replace(numbers=np.array(table.numbers)) if keeps_table else None,
            "_plain_row": (1, table.numbers.shape[1]) if is_plain else None,
            "_may_be_negative": not isinstance(finder, IndexFinder) or choice.metric == "inner_product",
            "effective_metric_": choice.metric,
            "effective_metric_params_": dict(choice.options),
            "n_samples_fit_": table.numbers.shape[0],
        }

    def _add_rows(self, X: Any, learn_targets: Callable[[int], dict[str, Any]] = lambda count: {}) -> None:
        """As `_fit_rows`, for more rows."""
        more, count = self._read_table(X).numbers, self.n_samples_fit_
        if not len(more):
            return
        attributes, labels = learn_targets(len(more)), [self._row_labels, row_labels(X)]
        if isinstance(self._finder, IndexFinder) and self._table is None:
            attributes.update(_finder=self._finder.with_rows(more), n_samples_fit_=count + len(more))
        else:
            assert self._table is not None
            attributes.update(
                self._index(self._choice, *self._features.extended(self._table, X, self.scale, self.n_jobs))
            )
        if any(part is not None for part in labels):
            numbers = np.arange(count), count + np.arange(len(more))
            parts = [own if given is None else given for given, own in zip(labels, numbers, strict=True)]
            attributes["_row_labels"] = np.concatenate(
                parts, dtype=None if parts[0].dtype.kind == parts[1].dtype.kind else object
            )
        self.__dict__.update(attributes)

    def _make_finder(self, choice: MetricChoice, rows: Any, is_own_copy: bool, n_jobs: int | None) -> Finder:
        return choice.finder(rows, self.algorithm, self.leaf_size, is_own_copy, n_jobs)

    def _check_parameters(self, choice: MetricChoice) -> None:
        if self.scale not in SCALES:
            raise ValueError(f"scale must be None, 'standard', 'minmax' or 'robust', not {self.scale!r}")
        if self.scale is not None and choice.takes_raw_columns:
            raise ValueError(f"scale={self.scale!r} would change what the columns mean to metric {choice.metric!r}")

    def _read(self, X: Any) -> Table | None:
        """Check queries. None stands for the training rows."""
        self._check_fitted()
        return None if X is None else self._read_table(X)

    def _read_table(self, X: Any) -> Table:
        if self._features.categories or is_frame(X):
            if len(shape := X.shape if is_frame(X) else np.asarray(X, object).shape) != 2:
                raise ValueError(f"X must have two dimensions, but has shape {shape}. Reshape your data")
            self._check_columns(X, shape[1])
            return self._read_values(X)
        table = self._read_values(X)
        self._check_columns(X, table.numbers.shape[1])
        return table

    def _read_values(self, X: Any) -> Table:
        metric = self._choice.metric
        table = Table(_as_distances(X)) if metric == "precomputed" else self._features.read(X, self.n_jobs)
        if metric in PLACE_METRICS:  # here, so that an error names X and its own row
            check_values(table.numbers, table.numbers, "X", METRICS[metric], self.n_jobs)
        return table

    def _chunk_rows(self, table: Table, neighbours: float) -> int:
        made = self._features.width(table) if self._features.changes_rows else 0
        return int(CHUNK_VALUES / (neighbours + made + 1)) + 1

    def _queries(self, table: Table | None, chosen: slice | Array = slice(None)) -> Any:
        return None if table is None else self._features.rows(table, chosen)

    @staticmethod
    def _check_mode(mode: str) -> None:
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance', not {mode!r}")

    def _as_graph(self, found: Found, mode: str) -> Any:
        self._check_mode(mode)
        offsets = found.offsets
        if offsets is None:
            offsets = np.arange(len(found.indices) + 1) * found.indices.shape[1]
        values = found.distances.ravel() if mode == "distance" else np.ones(found.indices.size)
        sparse = importlib.import_module("scipy.sparse")
        graph = sparse.csr_matrix((values, found.indices.ravel(), offsets), (len(offsets) - 1, self.n_samples_fit_))
        return sparse.csr_array(graph) if _sklearn.setting("sparse_interface", None) == "sparray" else graph

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = inputs.sparse = self.metric == "precomputed"
        return tags


def _as_distances(X: Any) -> Any:
    distances = X.tocsr() if hasattr(X, "tocsr") else as_samples(X)
    check_distances(distances)
    return distances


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

    def _nearest(self, X: Any, n_neighbors: int | None) -> Found:
        table = self._read(X)
        return self._finder.nearest(self._queries(table), self._as_k(n_neighbors, table), None, self.n_jobs)

    def _search_in_chunks(self, X: Any, allowed: Flags) -> Iterable[Found]:
        if type(X) is np.ndarray and X.shape == self._plain_row and allowed is None:
            try:  # the index checks one row much sooner; what it refuses is refused again below, by name
                return [self._finder.nearest(X, self.n_neighbors, None, self.n_jobs)]
            except (TypeError, ValueError):
                pass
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
            as_radii(self.radius, "radius", 1, choice.metric == "inner_product")

    def _within(self, X: Any, radius: ArrayLike | None) -> Found:
        table = self._read(X)
        count = self.n_samples_fit_ if table is None else table.numbers.shape[0]
        radii = as_radii(self.radius if radius is None else radius, "radius", count, self.metric == "inner_product")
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
