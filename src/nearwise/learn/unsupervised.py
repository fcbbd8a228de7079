"""Neighbours for their own sake, and as graphs for other estimators."""

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike

from nearwise._arguments import as_count
from nearwise._estimator import Transformer
from nearwise.learn._base import NeighborsBase, unless_precomputed
from nearwise.learn._metric_choice import MetricChoice
from nearwise.learn._searches import KSearch, RadiusSearch


class _Unsupervised(NeighborsBase):
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Index the rows. ``y`` is ignored."""
        self._fit_rows(X)
        return self

    @unless_precomputed
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Add more rows. The model is then as if it had been fitted to all of them."""
        (self._add_rows if self.__sklearn_is_fitted__() else self._fit_rows)(X)
        return self


class NearestNeighbors(_Unsupervised, KSearch, RadiusSearch):
    """Exact searches, with scikit-learn's interface.

    Parameters
    ----------
    n_neighbors : int, default 5
    radius : float, default 1
    {shared parameters}

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [3], [4]]).kneighbors([[1]])
    (array([[1.]]), array([[0]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        rerank: Any = None,
        shortlist: int = 50,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class _GraphTransformer(_Unsupervised, Transformer):
    mode: str
    transform: Callable[[ArrayLike], Any]

    def _check_parameters(self, choice: MetricChoice) -> None:
        super()._check_parameters(choice)
        self._check_mode(self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def fit_transform(self, X: ArrayLike, y: Any = None) -> Any:
        """Fit, and return the training rows' graph, in which each is among its own neighbours."""
        return self.fit(X).transform(X)


class KNeighborsTransformer(_GraphTransformer, KSearch):
    """Turns rows into a sparse graph of their neighbours, for estimators that take ``metric="precomputed"``.

    Parameters
    ----------
    mode : "distance" or "connectivity", default "distance"
    n_neighbors : int, default 5
        A graph of distances has one more, since each training row is its own neighbour.
    {shared parameters}
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        rerank: Any = None,
        shortlist: int = 50,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def transform(self, X: ArrayLike) -> Any:
        """A SciPy CSR matrix, with a column for each training row."""
        k = as_count(self.n_neighbors, "n_neighbors") + (self.mode == "distance")
        return self._in_container(self.kneighbors_graph(X, k, self.mode), X)


class RadiusNeighborsTransformer(_GraphTransformer, RadiusSearch):
    """As `KNeighborsTransformer`, for all neighbours within a radius.

    Parameters
    ----------
    mode : "distance" or "connectivity", default "distance"
    radius : float, default 1
    {shared parameters}
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def transform(self, X: ArrayLike) -> Any:
        """A SciPy CSR matrix, with a column for each training row."""
        return self._in_container(self.radius_neighbors_graph(X, mode=self.mode), X)


def _graph_queries(X: ArrayLike, mode: str, include_self: bool | str) -> ArrayLike | None:
    return X if (mode == "connectivity" if include_self == "auto" else include_self) else None


def kneighbors_graph(
    X: ArrayLike, n_neighbors: int, *, mode: str = "connectivity", include_self: bool | str = False, **options: Any
) -> Any:
    """The graph of the rows' nearest neighbours among themselves. The options are those of `NearestNeighbors`."""
    model = NearestNeighbors(n_neighbors=n_neighbors, **options).fit(X)
    return model.kneighbors_graph(_graph_queries(X, mode, include_self), mode=mode)


def radius_neighbors_graph(
    X: ArrayLike, radius: float, *, mode: str = "connectivity", include_self: bool | str = False, **options: Any
) -> Any:
    """The graph of the pairs of rows within a radius. The options are those of `NearestNeighbors`."""
    model = NearestNeighbors(radius=radius, **options).fit(X)
    return model.radius_neighbors_graph(_graph_queries(X, mode, include_self), mode=mode)
