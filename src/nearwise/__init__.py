"""Exact nearest-neighbour search and k-means, fast, with one answer everywhere."""

import importlib
from typing import TYPE_CHECKING, Any

from nearwise._config import get_include, show_config
from nearwise._sklearn import ConvergenceWarning, NotFittedError
from nearwise._version import __version__
from nearwise.distances import pairwise_distances
from nearwise.indexes import BallTree, BruteForce, Index, KDTree, Neighbors, RadiusNeighbors
from nearwise.selection import topk

if TYPE_CHECKING:
    from nearwise.cluster import KMeans, MiniBatchKMeans, kmeans_plusplus
    from nearwise.indexes.storage import load
    from nearwise.learn import (
        Explanation,
        KNeighborsClassifier,
        KNeighborsRegressor,
        KNeighborsTransformer,
        NearestNeighbors,
        RadiusNeighborsClassifier,
        RadiusNeighborsRegressor,
        RadiusNeighborsTransformer,
        TuningResult,
        kneighbors_graph,
        radius_neighbors_graph,
        tune_k,
    )
    from nearwise.reranking import rerank

__all__ = [
    "BallTree",
    "BruteForce",
    "ConvergenceWarning",
    "Explanation",
    "Index",
    "KDTree",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "MiniBatchKMeans",
    "NearestNeighbors",
    "Neighbors",
    "NotFittedError",
    "RadiusNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TuningResult",
    "__version__",
    "get_include",
    "kmeans_plusplus",
    "kneighbors_graph",
    "load",
    "pairwise_distances",
    "radius_neighbors_graph",
    "rerank",
    "show_config",
    "topk",
    "tune_k",
]

_HOMES = {
    "KMeans": "cluster",
    "MiniBatchKMeans": "cluster",
    "kmeans_plusplus": "cluster",
    "load": "indexes.storage",
    "rerank": "reranking",
}
_MODULES = ("cluster", "dask", "learn", "plot", "spatial")


def __getattr__(name: str) -> Any:
    """Estimators and optional modules load on first use, which keeps the import short for those who only search."""
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'learn')}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
