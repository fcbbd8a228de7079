"""Choosing rows to start from."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arguments import as_count, as_n_jobs
from nearwise._arrays import Array
from nearwise._core import engine_seeding
from nearwise._random import Random, Seed, borrowed_random
from nearwise._rows import as_rows
from nearwise.cluster._points import Arranged, Points


def as_n_clusters(n_clusters: int, rows: int) -> int:
    clusters = as_count(n_clusters, "n_clusters")
    if clusters > rows:
        raise ValueError(f"n_clusters={clusters} is more than the rows of X (n_samples={rows})")
    return clusters


def usual_trials(clusters: int) -> int:
    return 2 + int(math.log(clusters))


def greedy_seeds(arranged: Arranged, clusters: int, trials: int, source: Random) -> NDArray[np.int64]:
    count, weights = len(arranged.points.rows), arranged.points.weights
    if weights is None:
        first = int(source.random() * count)
    else:
        totals = weights.cumsum()
        first = min(int(totals.searchsorted(source.random() * totals[-1], "right")), count - 1)
    seeds = engine_seeding.choose_seeds(arranged.core, first, source.random((clusters - 1, trials)))
    if len(seeds) < clusters:  # every row equals some seed
        return np.concatenate([seeds, np.setdiff1d(np.arange(clusters), seeds)])[:clusters]
    return seeds


def random_seeds(points: Points, clusters: int, source: Random) -> NDArray[np.int64]:
    """Rows without weight come last."""
    weights = np.ones(len(points.rows)) if points.weights is None else np.maximum(points.weights, 1e-200)
    return source.choice(len(weights), clusters, replace=False, p=weights / weights.sum()).astype(np.int64)


def kmeans_plusplus(
    X: ArrayLike,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Array, NDArray[np.int64]]:
    """Choose rows that lie far apart, by greedy k-means++, as starting centres.

    Parameters
    ----------
    X : array-like of shape (n, d)
    n_clusters : int
    sample_weight : array-like of shape (n,), optional
    x_squared_norms
        Accepted for scikit-learn's sake, and not needed.
    random_state : int, RandomState or Generator, optional
    n_local_trials : int, optional
        The candidates for each centre: ``2 + log(n_clusters)`` by default, and 1 for plain k-means++.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default.

    Returns
    -------
    centers : ndarray of shape (n_clusters, d)
    indices : ndarray of shape (n_clusters,)
        Their row numbers, all different.

    Examples
    --------
    >>> kmeans_plusplus([[0.0], [1.0], [50.0], [51.0]], 2, random_state=0)[0]
    array([[50.],
           [ 1.]])
    """
    rows = as_rows(X, "X")
    clusters = as_n_clusters(n_clusters, len(rows))
    trials = usual_trials(clusters) if n_local_trials is None else as_count(n_local_trials, "n_local_trials")
    points = Points.checked(X, rows, sample_weight, False, as_n_jobs(n_jobs))
    with borrowed_random(random_state) as source:
        seeds = greedy_seeds(Arranged(points, clusters, max(clusters // 2, 2)), clusters, trials, source)
    return rows[seeds].astype(np.float32 if rows.dtype == np.float32 else np.float64), seeds
