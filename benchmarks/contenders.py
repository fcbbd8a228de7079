"""Each library at its fastest. Nothing is imported until a contender starts, in a process of its own.

A contender takes a case's parameters and returns ``build(X)`` and ``run(built, Q)``.
"""

import os
from functools import partial

import numpy as np

from benchmarks.data import imported, unchanged
from benchmarks.kmeans_contenders import KMEANS_CONTENDERS
from benchmarks.learning import LEARNING_CONTENDERS

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
FAISS_METRICS = {"euclidean": "L2", "sqeuclidean": "L2", "manhattan": "L1", "chebyshev": "Linf", "minkowski": "Lp"}
FEW = 16  # answers that are checked


def nearwise_search(k, index="BruteForce", **metric):
    if index == "NearestNeighbors":
        model = imported("nearwise").NearestNeighbors
        return lambda X: model(**metric).fit(X), lambda fit, Q: fit.kneighbors(Q, k)[1]
    if index == "spatial":
        return imported("nearwise.spatial").cKDTree, scipy_search(k)[1]
    return partial(getattr(imported("nearwise"), index), **metric), lambda index, Q: index.query(Q, k).indices


def nearwise_radius(r, index="BruteForce"):
    return getattr(imported("nearwise"), index), lambda index, Q: np.diff(index.query_radius(Q, r).offsets)


def nearwise_self(k, index):
    return getattr(imported("nearwise"), index), lambda index, Q: index.query(k=k).indices


def flannrust_search(k):
    build = partial(imported("flannrust").KDTree, leaf_size=16, threads=CORES)
    return build, lambda tree, Q: tree.query(Q, k=k, workers=CORES if len(Q) > 1 else 1)[1].reshape(len(Q), k)


def flannrust_radius(r):
    build, _ = flannrust_search(None)
    return build, lambda tree, Q: [len(hits) for hits in tree.query_radius(Q, r * r, workers=CORES)[0][:FEW]]


def napf_search(k):
    return partial(imported("napf").KDT, leaf_size=16, nthread=CORES), lambda tree, Q: tree.knn_search(Q, k)[1]


def napf_radius(r):
    def run(tree, Q):
        found = tree.radius_search(Q, r * r, True)[0]
        return [len(found[i]) for i in range(min(FEW, len(Q)))]

    return napf_search(None)[0], run


def pykdtree_search(k):
    return imported("pykdtree.kdtree").KDTree, lambda tree, Q: tree.query(Q, k)[1].reshape(len(Q), k)


def quitefastmst_search(k):
    """It builds in every call, so its time for queries includes that."""
    function = imported("quitefastmst").knn_euclid
    return unchanged, lambda X, Q: function(X, k, Q)[1]


def quitefastmst_self(k):
    function = imported("quitefastmst").knn_euclid
    return unchanged, lambda X, Q: function(X, k)[1]


def scipy_search(k):
    build = partial(imported("scipy.spatial").cKDTree, balanced_tree=False, compact_nodes=False)
    return build, lambda tree, Q: tree.query(Q, k, workers=CORES if len(Q) > 1 else 1)[1].reshape(len(Q), k)


def scipy_radius(r):
    build, _ = scipy_search(None)
    return build, lambda tree, Q: [len(hits) for hits in tree.query_ball_point(Q, r, workers=CORES)[:FEW]]


def without_itself(search):
    """A self-query, from a peer that has none."""

    def contender(k):
        build, run = search(k + 1)
        return lambda X: (build(X), X), lambda built, Q: run(*built)[:, 1:]

    return contender


DROP_IN_CALLS = {
    "query": lambda tree, other: tree.query(other.data)[1],
    "query, k=10, all workers": lambda tree, other: tree.query(other.data, 10, workers=-1)[1],
    "query, p=3": lambda tree, other: tree.query(other.data[:10_000], 10, p=3)[1],
    "query, one point at a time": lambda tree, other: [tree.query(x)[1] for x in other.data[:2000]],
    "query_ball_point": lambda tree, other: tree.query_ball_point(other.data, 0.04),
    "query_ball_point, one at a time": lambda tree, other: [tree.query_ball_point(x, 0.03) for x in other.data[:2000]],
    "query_ball_tree": lambda tree, other: other.query_ball_tree(tree, 0.04),
    "query_pairs, a set": lambda tree, other: tree.query_pairs(0.025),
    "query_pairs, an array": lambda tree, other: tree.query_pairs(0.04, output_type="ndarray"),
    "count_neighbors": lambda tree, other: other.count_neighbors(tree, 0.1),
    "count_neighbors, 20 radii": lambda tree, other: other.count_neighbors(tree, np.linspace(0, 0.06, 20)),
    "count_neighbors, weighted": lambda tree, other: other.count_neighbors(
        tree, 0.06, weights=(other.data[:, 0], None)
    ),
    "sparse_distance_matrix": lambda tree, other: other.sparse_distance_matrix(tree, 0.02),
    "sparse_distance_matrix, coo": lambda tree, other: other.sparse_distance_matrix(tree, 0.04, 2, "coo_matrix"),
}


def drop_in(call, package, **options):
    """The queries' own tree is made once, in the first round, so only the best round's time means anything."""
    tree_type, others = partial(imported(f"{package}.spatial").cKDTree, **options), []

    def run(tree, Q):
        others.extend(() if others else [tree_type(Q)])
        return DROP_IN_CALLS[call](tree, others[0])

    return tree_type, run


def _faiss_builder(metric="euclidean", p=2, always_blas=False, panorama=False):
    faiss = imported("faiss")
    if always_blas:
        faiss.cvar.distance_compute_blas_threshold = 0

    def build(X):
        columns = X.shape[1]
        if panorama:
            index = faiss.index_factory(columns, f"PCA{columns},FlatL2Panorama8")
            index.train(X)
        else:
            index = faiss.IndexFlat(columns, getattr(faiss, f"METRIC_{FAISS_METRICS.get(metric, 'INNER_PRODUCT')}"))
            index.metric_arg = p
        index.add(X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X)
        return index

    return build


def faiss_search(k, **options):
    return _faiss_builder(**options), lambda index, Q: index.search(Q, k)[1]


def faiss_radius(r, **options):
    return _faiss_builder(**options), lambda index, Q: np.diff(index.range_search(Q, r * r)[0])


def sklearn_search(k, package="sklearn", algorithm="brute", **metric):
    model = imported(f"{package}.neighbors").NearestNeighbors
    # Its other paths have threads of their own.
    n_jobs = -1 if algorithm != "brute" or metric.get("metric") == "cosine" else None
    return lambda X: model(algorithm=algorithm, n_jobs=n_jobs, **metric).fit(X), lambda fit, Q: fit.kneighbors(Q, k)[1]


def sklearn_radius(r):
    build, _ = sklearn_search(None)
    return build, lambda fit, Q: np.array([len(hits) for hits in fit.radius_neighbors(Q, r)[1]])


def nearwise_matrix(metric="sqeuclidean", **options):
    function = imported("nearwise").pairwise_distances
    return unchanged, lambda X, Q: function(Q, X, metric, **options)


def faiss_matrix(metric="sqeuclidean", p=0):
    faiss = imported("faiss")
    kind = getattr(faiss, f"METRIC_{FAISS_METRICS.get(metric, 'INNER_PRODUCT')}")
    finish = {"euclidean": np.sqrt, "inner_product": np.negative, "minkowski": lambda D, out: np.power(D, 1 / p, out)}

    def run(X, Q):
        D = faiss.pairwise_distances(Q, X, kind, p)
        return finish[metric](D, out=D) if metric in finish else D

    return unchanged, run


def sklearn_matrix(metric="sqeuclidean", **options):
    pairwise = imported("sklearn.metrics.pairwise")
    if metric == "sqeuclidean":
        return unchanged, lambda X, Q: pairwise.euclidean_distances(Q, X, squared=True)
    return unchanged, lambda X, Q: pairwise.pairwise_distances(Q, X, metric, **options)


def scipy_matrix(metric="sqeuclidean", **options):
    function = imported("scipy.spatial.distance").cdist
    return unchanged, lambda X, Q: function(Q, X, {"manhattan": "cityblock"}.get(metric, metric), **options)


def numpy_products(metric):
    return unchanged, lambda X, Q: -Q @ X.T


def nearwise_topk(k):
    function = imported("nearwise").topk
    return unchanged, lambda X, Q: function(Q, k)[1]


def faiss_topk(k):
    function = imported("faiss").kmin
    return unchanged, lambda X, Q: function(Q, k)[1]


def numpy_topk(k):
    return unchanged, lambda X, Q: Q.argpartition(k - 1, axis=1)[:, :k] if k > 1 else Q.argmin(axis=1, keepdims=True)


CONTENDERS = {
    **KMEANS_CONTENDERS,
    **LEARNING_CONTENDERS,
    "search": {
        "nearwise": nearwise_search,
        "sklearnex": partial(sklearn_search, package="sklearnex"),
        "faiss": faiss_search,
        "faiss-blas": partial(faiss_search, always_blas=True),
        "faiss-panorama": partial(faiss_search, panorama=True),
        "sklearn": sklearn_search,
        "sklearn-ball": partial(sklearn_search, algorithm="ball_tree"),
        "flannrust": flannrust_search,
        "napf": napf_search,
        "pykdtree": pykdtree_search,
        "quitefastmst": quitefastmst_search,
        "scipy": scipy_search,
    },
    "self": {
        "nearwise": nearwise_self,
        "flannrust": without_itself(flannrust_search),
        "pykdtree": without_itself(pykdtree_search),
        "quitefastmst": quitefastmst_self,
        "faiss-blas": without_itself(partial(faiss_search, always_blas=True)),
        "sklearn": without_itself(sklearn_search),
        "sklearnex": without_itself(partial(sklearn_search, package="sklearnex")),
    },
    "drop-in": {"nearwise": partial(drop_in, package="nearwise"), "scipy": partial(drop_in, package="scipy")},
    "radius": {
        "nearwise": nearwise_radius,
        "faiss": faiss_radius,
        "faiss-blas": partial(faiss_radius, always_blas=True),
        "sklearn": sklearn_radius,
        "flannrust": flannrust_radius,
        "napf": napf_radius,
        "scipy": scipy_radius,
    },
    "matrix": {
        "nearwise": nearwise_matrix,
        "faiss": faiss_matrix,
        "sklearn": sklearn_matrix,
        "scipy": scipy_matrix,
        "numpy": numpy_products,
    },
    "topk": {"nearwise": nearwise_topk, "faiss": faiss_topk, "numpy": numpy_topk},
}
