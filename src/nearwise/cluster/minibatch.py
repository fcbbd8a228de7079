"""k-means from small batches of rows."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise._arguments import as_bool, as_count, as_n_jobs, as_non_negative
from nearwise._progress import with_progress_bar
from nearwise._random import Random, Seed, as_random, row_numbers
from nearwise.cluster._base import BaseKMeans, Callback, Init, on_unit_sphere
from nearwise.cluster._points import Arranged, Floats, Points

_RANDOM_STARTS = 3
_MOST_WEIGHT = 1e307
_ROWS_BETWEEN_REVIVALS = 10  # for each cluster


class _State(NamedTuple):
    """All that one step hands to the next. A step makes a new one, so an interrupted call changes nothing."""

    centres: Floats
    means: Floats  # the same, unless the centres are these scaled to length 1
    weights: Floats  # that each centre has seen
    rows_since_revival: int = 0
    steps: int = 0
    inertia: float = math.inf  # of the latest batch, before the step and in its units


class MiniBatchKMeans(BaseKMeans):
    """k-means that moves each centre to the running mean of the rows it has won, a batch at a time.

    It is for streams, through `partial_fit`, and for quick rough codebooks. `KMeans` finds better centres.

    Parameters
    ----------
    n_clusters, init, random_state, spherical, callback, progress, n_jobs
        As for `KMeans`.
    max_iter : int, default 100
        The most passes' worth of batches that `fit` draws.
    batch_size : int, default 1024
    verbose : int, default 0
        Print each batch's inertia.
    compute_labels : bool, default True
        Find ``labels_`` and the true ``inertia_``. Otherwise `fit` estimates the inertia from its batches.
    tol : float, default 0
        If positive, stop as `KMeans` does, with the variance of the first batch.
    max_no_improvement : int or None, default 10
        Stop after so many batches in a row that do not lower the smoothed inertia.
    init_size : int, optional
        The rows that a start is chosen from: three batches by default, and never fewer than the clusters.
    n_init : int or "auto", default "auto"
        The number of starts, of which only the best is run. "auto" is 3 for "random" and for a callable,
        and otherwise 1.
    reassignment_ratio : float, default 0.01
        A centre that has seen less than this share of the busiest one's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, converged_, n_features_in_, feature_names_in_
        As for `KMeans`. After `partial_fit`, the labels and inertia are those of its batch.
    n_iter_ : int
        Passes' worth of batches.
    n_steps_ : int
        Batches.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model.partial_fit([[1], [9]]).partial_fit([[3], [13]]).cluster_centers_
    array([[ 2.],
           [11.]])
    """

    batch_size: int
    compute_labels: bool
    max_no_improvement: int | None
    init_size: int | None
    reassignment_ratio: float
    _state: tuple[Any, ...]  # a plain one, so that pickles name no private class
    _source: Random

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        spherical: bool = False,
        callback: Callback | None = None,
        progress: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres from batches drawn at random, in proportion to the rows' weights."""
        given, clusters = self._training_points(X, sample_weight)
        points, source, starts = given.steering(), as_random(self.random_state), self._count_starts(_RANDOM_STARTS)
        judges = points.subset(row_numbers(source, len(points.rows), self._seeding_size(points, clusters)))
        tried = [self._first_state(points, clusters, source) for _ in range(starts)]
        if starts > 1:
            tried.sort(key=lambda state: judges.inertia(state.centres, judges.nearest(state.centres)))
        if as_bool(self.progress, "progress"):
            state, has_converged = with_progress_bar(None, "batch", self._descend, points, tried[0], source)
        else:
            state, has_converged = self._descend(points, tried[0], source, None)
        self._keep_state(given, state, source)
        self._keep_centres(X, self.cluster_centers_)
        self.n_iter_, self.converged_ = (
            math.ceil(state.steps * self._batch_rows(points) / len(points.rows)),
            has_converged,
        )
        if not self.compute_labels:
            self.inertia_ = points.in_given_units(state.inertia * points.total_weight())
        elif self.inertia_ == 0:
            self._warn_of_missing_clusters(len(np.unique(self.labels_)), clusters, True)
        return self

    def partial_fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step, with ``X`` as its batch. The first call also chooses the start from it."""
        if self.__sklearn_is_fitted__():
            rows, source, state = self._as_known_rows(X), self._source, _State(*self._state)
            points = Points.checked(X, rows, sample_weight, self._is_spherical, as_n_jobs(self.n_jobs))
            if not len(rows):
                return self
            if not np.array_equal(self.cluster_centers_, state.centres):
                centres = self._centres()
                weights = state.weights if len(centres) == len(state.weights) else np.zeros(len(centres))
                state = state._replace(centres=centres, means=centres, weights=weights)
        else:
            (points, clusters), source = self._training_points(X, sample_weight), as_random(self.random_state)
            state = self._first_state(points.steering(), clusters, source)
        self._keep_state(points, self._step(points.steering(), state, source), source)
        if not self.__sklearn_is_fitted__():
            self._keep_centres(X, self.cluster_centers_)
        if self.callback is not None:
            self.callback(self.cluster_centers_.copy())
        return self

    def _batch_rows(self, points: Points) -> int:
        return min(as_count(self.batch_size, "batch_size"), len(points.rows))

    def _seeding_size(self, points: Points, clusters: int) -> int:
        size = 3 * self._batch_rows(points) if self.init_size is None else as_count(self.init_size, "init_size")
        return min(size if size >= clusters else 3 * clusters, len(points.rows))

    def _first_state(self, points: Points, clusters: int, source: Random) -> _State:
        size = self._seeding_size(points, clusters)
        if size < len(points.rows):
            sample = points.subset(row_numbers(source, len(points.rows), size))
            points = sample if sample.total_weight() > 0 else points
        centres = self._start(Arranged(points, clusters, max(clusters // 2, 2)), clusters, source)
        return _State(centres, centres, np.zeros(clusters))

    def _batches(self, points: Points, source: Random) -> Iterator[Points]:
        count, size = len(points.rows), self._batch_rows(points)
        totals = None if points.weights is None else points.weights.cumsum()
        unweighted = points._replace(weights=None, weight_exponent=0)
        for _ in range(as_count(self.max_iter, "max_iter") * count // size):
            draws = source.random(size)
            rows = (
                (draws * count).astype(np.int64) if totals is None else totals.searchsorted(draws * totals[-1], "right")
            )
            yield unweighted.subset(np.minimum(rows, count - 1))

    def _descend(
        self, points: Points, state: _State, source: Random, report: Callable[[int], object] | None
    ) -> tuple[_State, bool]:
        """Return the last state, with the smoothed inertia of a row; and whether it converged."""
        patience, tolerance = self.max_no_improvement, as_non_negative(self.tol, "tol")
        patience_left = most_patience = math.inf if patience is None else as_count(patience, "max_no_improvement", 0)
        size, least, smoothed, has_converged = self._batch_rows(points), math.inf, math.inf, False
        for batch in self._batches(points, source):
            before, state = state, self._step(batch, state, source)
            if state.steps == 1 and tolerance:
                tolerance *= batch.variance()
            # The first batch met only the start, so the second replaces it.
            share = 1 if state.steps <= 2 else min(2 * size / (len(points.rows) + 1), 1)
            smoothed = state.inertia / size if share == 1 else smoothed + share * (state.inertia / size - smoothed)
            if state.steps > 1:
                least, patience_left = (smoothed, most_patience) if smoothed < least else (least, patience_left - 1)
                has_settled = tolerance > 0 and points.squares_between(state.centres, before.centres) <= tolerance
                has_converged = has_settled or patience_left <= 0
            if self.verbose:
                print(f"Batch {state.steps}: mean inertia {batch.in_given_units(state.inertia / size):.8g}")
            if report is not None:
                report(state.steps)
            if (self.callback is not None and self.callback(state.centres.copy())) or has_converged:
                break
        return state._replace(inertia=smoothed), has_converged

    def _step(self, batch: Points, state: _State, source: Random) -> _State:
        batch_means, batch_weights, inertia = batch.means_by_nearest(state.centres)
        if not max(batch_weights.max(), state.weights.max()) < _MOST_WEIGHT:
            raise ValueError(f"sample_weight adds up to over {_MOST_WEIGHT:g} in a cluster: use smaller weights")
        weights = state.weights + batch_weights
        shares = np.divide(batch_weights, weights, out=np.zeros_like(weights), where=weights > 0)
        means = batch_means - state.means
        means *= shares[:, None]
        means += state.means
        if not state.weights.all():  # a start may be too far away for the difference to be exact
            means[shares == 1] = batch_means[shares == 1]
        waited = state.rows_since_revival + len(batch.rows)
        if waited >= _ROWS_BETWEEN_REVIVALS * len(weights) or not state.weights.all():
            waited = 0
            self._revive(batch, means, weights, source)
        centres = means
        if batch.metric.mapping:
            centres = np.where(means.any(axis=1, keepdims=True), on_unit_sphere(means), state.centres)
        return _State(centres, means, weights, waited, state.steps + 1, inertia)

    def _revive(self, batch: Points, means: Floats, weights: Floats, source: Random) -> None:
        """Move the idlest centres, up to one for each two rows of the batch, to some of those rows."""
        idle = np.flatnonzero(
            weights < min(as_non_negative(self.reassignment_ratio, "reassignment_ratio"), 1) * weights.max()
        )
        if not len(idle):
            return
        rows = np.arange(len(batch.rows)) if batch.weights is None else np.flatnonzero(batch.weights)
        idle = np.sort(idle[weights[idle].argsort(kind="stable")[: len(rows) // 2]])
        means[idle] = batch.values(source.choice(rows, len(idle), replace=False).astype(np.int64))
        weights[idle] = np.delete(weights, idle).min()  # so that they are not moved again at once

    def _keep_state(self, points: Points, state: _State, source: Random) -> None:
        if as_bool(self.compute_labels, "compute_labels"):
            labels = points.nearest(state.centres)
            self.labels_, self.inertia_ = labels, points.inertia(state.centres, labels)
        else:
            self.__dict__.pop("labels_", None)
            self.__dict__.pop("inertia_", None)
        self._state, self._source, self.n_steps_ = tuple(state), source, state.steps
        self.cluster_centers_ = state.centres.copy()
