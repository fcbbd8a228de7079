"""Checking a contender's first answers against plain float64 arithmetic."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.contenders import drop_in
from benchmarks.learning import FOLDS, NEIGHBOURS, labels_for
from benchmarks.stopwatch import fingerprint


def true_distances(X, Q, metric="euclidean", **options):
    X, Q = X.astype(float), Q.astype(float)
    if metric == "inner_product":
        return -np.einsum("ik,jk->ij", Q, X)
    if metric == "haversine":
        north, east = (np.sin((Q[:, None, axis] - X[:, axis]) / 2) ** 2 for axis in (0, 1))
        return 2 * np.arcsin(np.sqrt(north + np.cos(Q[:, :1]) * np.cos(X[:, 0]) * east))
    return cdist(Q, X, {"manhattan": "cityblock"}.get(metric, metric), **options)


def inertia_of(X, centres):
    """On average, if there are several sets of centres."""
    if centres.ndim == 3:
        return np.mean([inertia_of(X, one) for one in centres])
    mean = X.mean(axis=0, dtype=float)
    centres, total = centres - mean, 0
    for rows in np.array_split(X, len(X) // 2000 + 1):
        rows = rows - mean
        total += ((centres**2).sum(axis=1) - 2 * rows @ centres.T).min(axis=1).sum() + (rows**2).sum()
    return total


def score_of_one_neighbour(X, scale=None):
    model = make_pipeline(StandardScaler() if scale else None, KNeighborsClassifier(1))
    return cross_val_score(model, X, labels_for(X), cv=FOLDS).mean()


def share_right(case, X, Q, answers, tolerance):
    """The share of the answers that are right to a relative tolerance. Tied rows are equally right."""
    options = dict(case.parameters)
    if case.job == "drop-in":
        build, run = drop_in(package="scipy", **options)
        return float(np.isclose(answers, fingerprint(run(build(X), Q)), 1e-11, 0))
    if case.job == "tune":
        return float(abs(answers[0] - score_of_one_neighbour(X, **options)) < 0.01)  # tied rows may differ in label
    if options.get("metric") == "seuclidean":
        options["V"] = np.concatenate([Q, X]).astype(float).var(axis=0, ddof=1)
    if options.get("metric") == "mahalanobis":
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate([Q, X]).astype(float).T)))
    Q = (X if case.job == "self" else Q)[: len(answers)]
    if case.job == "classify":
        nearest = labels_for(X)[true_distances(X, Q).argsort(axis=1, kind="stable")[:, :NEIGHBOURS]]
        return np.mean([np.bincount(votes).argmax() for votes in nearest] == answers)
    if case.job == "matrix":
        expected = true_distances(X, Q, **{"metric": "sqeuclidean", **options})
        return np.isclose(answers, expected, 1e-4, 1e-12).mean()
    if case.job == "radius":
        counts = (true_distances(X, Q) <= options["r"]).sum(axis=1)
        return np.isclose(answers, counts, tolerance, 0).mean()
    k = options.pop("k")
    if case.job == "assign":
        X, k = X[:k], 1
    values = Q if case.job == "topk" else true_distances(X, Q, **options)
    best = np.sort(np.partition(values, k, axis=1)[:, : k + 1], axis=1)
    found = np.sort(np.take_along_axis(values, answers.astype(np.intp), axis=1), axis=1)
    return np.isclose(found, best[:, 1:] if case.job == "self" else best[:, :k], tolerance, 1e-14).mean()
