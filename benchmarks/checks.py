"""Checking a contender's first answers against plain float64 arithmetic."""

import numpy as np
from scipy.spatial.distance import cdist


def true_distances(X, Q, metric="euclidean", **options):
    X, Q = X.astype(float), Q.astype(float)
    if metric == "inner_product":
        return -np.einsum("ik,jk->ij", Q, X)
    return cdist(Q, X, {"manhattan": "cityblock"}.get(metric, metric), **options)


def share_right(case, X, Q, answers, tolerance):
    """The share of the answers that are right to a relative tolerance. Tied rows are equally right."""
    options, Q = dict(case.parameters), Q[: len(answers)]
    if case.job == "matrix":
        return np.isclose(answers, true_distances(X, Q, "sqeuclidean"), max(tolerance, 1e-4), 0).mean()
    if case.job == "radius":
        counts = (true_distances(X, Q) <= options["r"]).sum(axis=1)
        return np.isclose(answers, counts, tolerance, 0).mean()
    k = options.pop("k")
    values = Q if case.job == "topk" else true_distances(X, Q, **options)
    found = np.sort(np.take_along_axis(values, answers.astype(np.intp), axis=1), axis=1)
    return np.isclose(found, np.sort(values, axis=1)[:, :k], tolerance, 0).mean()
