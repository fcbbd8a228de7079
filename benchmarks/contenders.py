"""Each library at its fastest. Nothing is imported until a contender starts, in a process of its own.

A contender takes a case's parameters and returns ``build(X)`` and ``run(built, Q)``.
"""

import importlib.util
from functools import partial

import numpy as np

from benchmarks.data import Absent


def _import(name):
    if not importlib.util.find_spec(name.partition(".")[0]):
        raise Absent(f"{name} is not installed")
    return importlib.import_module(name)


def _unchanged(X):
    return X


def nearwise_search(k, **metric):
    return partial(_import("nearwise").BruteForce, **metric), lambda index, Q: index.query(Q, k).indices


def nearwise_radius(r):
    return _import("nearwise").BruteForce, lambda index, Q: np.diff(index.query_radius(Q, r).offsets)


def _faiss_builder(metric="euclidean", p=2, always_blas=False, panorama=False):
    faiss = _import("faiss")
    if always_blas:
        faiss.cvar.distance_compute_blas_threshold = 0
    kinds = {"euclidean": "L2", "manhattan": "L1", "chebyshev": "Linf", "minkowski": "Lp"}

    def build(X):
        columns = X.shape[1]
        if panorama:
            index = faiss.index_factory(columns, f"PCA{columns},FlatL2Panorama8")
            index.train(X)
        else:
            index = faiss.IndexFlat(columns, getattr(faiss, f"METRIC_{kinds.get(metric, 'INNER_PRODUCT')}"))
            index.metric_arg = p
        index.add(X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X)
        return index

    return build


def faiss_search(k, **options):
    return _faiss_builder(**options), lambda index, Q: index.search(Q, k)[1]


def faiss_radius(r, **options):
    return _faiss_builder(**options), lambda index, Q: np.diff(index.range_search(Q, r * r)[0])


def sklearn_search(k, package="sklearn", **metric):
    model = _import(f"{package}.neighbors").NearestNeighbors
    # Threads make only its chunked path faster; the others have their own.
    n_jobs = -1 if metric.get("metric") == "cosine" else None
    return lambda X: model(algorithm="brute", n_jobs=n_jobs, **metric).fit(X), lambda fit, Q: fit.kneighbors(Q, k)[1]


def sklearn_radius(r):
    build, _ = sklearn_search(None)
    return build, lambda fit, Q: np.array([len(hits) for hits in fit.radius_neighbors(Q, r)[1]])


def nearwise_matrix():
    function = _import("nearwise").pairwise_distances
    return _unchanged, lambda X, Q: function(Q, X, "sqeuclidean")


def faiss_matrix():
    function = _import("faiss").pairwise_distances
    return _unchanged, lambda X, Q: function(Q, X)


def sklearn_matrix():
    function = _import("sklearn.metrics.pairwise").euclidean_distances
    return _unchanged, lambda X, Q: function(Q, X, squared=True)


def scipy_matrix():
    function = _import("scipy.spatial.distance").cdist
    return _unchanged, lambda X, Q: function(Q, X, "sqeuclidean")


def nearwise_topk(k):
    function = _import("nearwise").topk
    return _unchanged, lambda X, Q: function(Q, k)[1]


def faiss_topk(k):
    function = _import("faiss").kmin
    return _unchanged, lambda X, Q: function(Q, k)[1]


def numpy_topk(k):
    return _unchanged, lambda X, Q: np.argpartition(Q, k - 1, axis=1)[:, :k]


CONTENDERS = {
    "search": {
        "nearwise": nearwise_search,
        "sklearnex": partial(sklearn_search, package="sklearnex"),
        "faiss": faiss_search,
        "faiss-blas": partial(faiss_search, always_blas=True),
        "faiss-panorama": partial(faiss_search, panorama=True),
        "sklearn": sklearn_search,
    },
    "radius": {
        "nearwise": nearwise_radius,
        "faiss": faiss_radius,
        "faiss-blas": partial(faiss_radius, always_blas=True),
        "sklearn": sklearn_radius,
    },
    "matrix": {"nearwise": nearwise_matrix, "faiss": faiss_matrix, "sklearn": sklearn_matrix, "scipy": scipy_matrix},
    "topk": {"nearwise": nearwise_topk, "faiss": faiss_topk, "numpy": numpy_topk},
}
