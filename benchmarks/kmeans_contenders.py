"""k-means in each library. ``run`` takes the starting centres as its queries, and returns the final ones."""

from functools import partial

import numpy as np

from benchmarks.data import imported, unchanged

STEPS = 30


def _estimator(package, name="KMeans"):
    return getattr(imported(package if package == "nearwise" else f"{package}.cluster"), name)


def estimator_lloyd(package, **options):
    kind = partial(_estimator(package), n_init=1, max_iter=STEPS, tol=0, **options)
    return unchanged, lambda X, start: kind(len(start), init=start).fit(X).cluster_centers_


def estimator_fit(package, name="KMeans", seeds=1):
    """The number of steps depends on the luck of the start, which several fits even out."""
    kind = _estimator(package, name)
    return unchanged, lambda X, start: [
        kind(len(start), random_state=seed).fit(X).cluster_centers_ for seed in range(seeds)
    ]


def estimator_predict(package, k):
    kind = _estimator(package)

    def build(X):
        model = kind(k, init=X[:k], n_init=1, max_iter=1).fit(X[: 4 * k])
        model.cluster_centers_ = X[:k].astype(model.cluster_centers_.dtype)
        return model

    return build, lambda model, Q: model.predict(Q)[:, None]


def faiss_kmeans(from_start):
    def run(X, start):
        options = {"niter": STEPS} if from_start else {}
        model = kind(X.shape[1], len(start), max_points_per_centroid=len(X), min_points_per_centroid=1, **options)
        model.train(X, init_centroids=start if from_start else None)
        return model.centroids

    kind = imported("faiss").Kmeans
    return unchanged, run


def faiss_predict(k):
    def build(X):
        index = kind(X.shape[1])
        index.add(X[:k])
        return index

    kind = imported("faiss").IndexFlatL2
    return build, lambda index, Q: index.search(Q, 1)[1]


def mlpack_kmeans(algorithm, from_start=True):
    def run(X, start):
        options = {"initial_centroids": start.astype(float), "max_iterations": STEPS} if from_start else {}
        return function(input_=X, clusters=len(start), algorithm=algorithm, labels_only=True, **options)["centroid"]

    function = imported("mlpack").kmeans
    return partial(np.asarray, dtype=float), run


def superkmeans_fit():
    """On all rows, for as many steps, but from a start of its own."""
    options = {"hierarchical": False, "iters": STEPS, "sampling_fraction": 1.0, "early_termination": False}
    kind = partial(imported("superkmeans").SuperKMeans, **options)
    return unchanged, lambda X, start: kind(*start.shape, max_points_per_cluster=len(X)).train(X)


ESTIMATORS = ("nearwise", "sklearn", "sklearnex")
KMEANS_CONTENDERS = {
    "lloyd": {
        **{package: partial(estimator_lloyd, package) for package in ESTIMATORS},
        "sklearn-elkan": partial(estimator_lloyd, "sklearn", algorithm="elkan"),
        "faiss": partial(faiss_kmeans, True),
        "mlpack-hamerly": partial(mlpack_kmeans, "hamerly"),
        "mlpack-dualtree": partial(mlpack_kmeans, "dualtree"),
        "superkmeans": superkmeans_fit,
    },
    "kmeans": {
        **{package: partial(estimator_fit, package) for package in ESTIMATORS},
        "faiss": partial(faiss_kmeans, False),
        "mlpack": partial(mlpack_kmeans, "naive", False),
    },
    "minibatch": {package: partial(estimator_fit, package, "MiniBatchKMeans") for package in ESTIMATORS[:2]},
    "assign": {**{package: partial(estimator_predict, package) for package in ESTIMATORS}, "faiss": faiss_predict},
}
