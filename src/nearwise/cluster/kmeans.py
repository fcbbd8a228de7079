"""k-means by Lloyd's algorithm."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise._arguments import as_bool, as_count, as_non_negative
from nearwise._progress import with_progress_bar
from nearwise._random import Seed, borrowed_random
from nearwise.cluster._base import BaseKMeans, Callback, Init
from nearwise.cluster._lloyd import Run, run_lloyd
from nearwise.cluster._points import Arranged, Labels

RANDOM_STARTS = 10
USUAL_STEPS = 30
_SAMPLE_PER_CLUSTER = 256


def _clusters_in_use(labels: Labels, clusters: int) -> int:
    """A sample usually has them all."""
    sampled = int(np.count_nonzero(np.bincount(labels[:: len(labels) // (_SAMPLE_PER_CLUSTER * clusters) + 1])))
    return sampled if sampled == clusters else int(np.count_nonzero(np.bincount(labels)))


class KMeans(BaseKMeans):
    """k-means clustering that takes exactly Lloyd's steps, and skips only work that cannot change a label.

    A fit with one ``random_state`` is bit-identical for any number of threads, instruction set, and
    dtype or layout of the same values.

    Parameters
    ----------
    n_clusters : int, default 8
    init : "k-means++", "random", array-like of shape (n_clusters, d) or callable
        A callable is given ``(X, n_clusters, random_state=...)``.
    n_init : int or "auto", default "auto"
        The number of starts, of which the one with the least inertia is kept. "auto" is 10 for
        "random" and for a callable, and otherwise 1.
    max_iter : int, default 300
    tol : float, default 1e-4
        Stop once the centres' squared moves add up to at most this times the columns' mean variance.
    verbose : int, default 0
        Print each start's result.
    random_state : int, RandomState or Generator, optional
    copy_x, algorithm
        Accepted for scikit-learn's sake. ``X`` is never changed, and the method is chosen by its shape.
    spherical : bool, default False
        Cluster by direction: rows count as scaled to length 1, and so are the centres.
    callback : callable, optional
        Called after each step with a copy of the centres. If it returns a true value, the fit stops.
    progress : bool, default False
        Show a progress bar. Needs tqdm.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default.

    Attributes
    ----------
    cluster_centers_ : float64 ndarray of shape (n_clusters, d)
    labels_ : int32 ndarray of shape (n,)
        Each row's nearest final centre.
    inertia_ : float
        The weighted sum of squared distances to those centres.
    n_iter_ : int
    converged_ : bool
        False if ``max_iter`` or the callback ended the fit before ``tol`` did.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [10, 0], [10, 2]])
    >>> model.cluster_centers_
    array([[10.,  1.],
           [ 0.,  1.]])
    >>> model.predict([[9, 9]])
    array([0], dtype=int32)
    """

    algorithm: str

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        spherical: bool = False,
        callback: Callback | None = None,
        progress: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres. ``y`` is ignored, and a row of weight w counts as w copies of it."""
        steps, tolerance = self._stopping_rule()
        points, clusters = self._training_points(X, sample_weight)
        steering = points.steering()
        starts = self._count_starts(RANDOM_STARTS)
        seeding_passes = clusters // 2 if isinstance(self.init, str) and self.init == "k-means++" else 0
        arranged = Arranged(steering, clusters, starts * (1 + min(steps, USUAL_STEPS) + seeding_passes))
        with borrowed_random(self.random_state, is_shared=callable(self.init)) as source:

            def runs(progress: Callable[[int], object] | None) -> Iterator[Run]:
                for _ in range(starts):
                    start = self._start(arranged, clusters, source)
                    yield run_lloyd(arranged, start, steps, tolerance, self.callback, progress)

            best = self._best_of(runs, points.in_given_units)
        if best.may_lack_clusters:
            self._warn_of_missing_clusters(_clusters_in_use(best.labels, clusters), clusters, best.has_converged)
        self.labels_, self.n_iter_, self.converged_ = best.labels, best.steps, best.has_converged
        self.inertia_ = (
            points.in_given_units(best.inertia) if steering is points else points.inertia(best.centres, best.labels)
        )
        self._keep_centres(X, best.centres)
        return self

    def _stopping_rule(self) -> tuple[int, float]:
        if self.algorithm not in ("lloyd", "elkan"):
            raise ValueError(f"algorithm must be 'lloyd' or 'elkan', not {self.algorithm!r}")
        return min(as_count(self.max_iter, "max_iter"), 2**62), as_non_negative(self.tol, "tol")

    def _best_of(self, runs: Callable[[Any], Iterator[Run]], in_given_units: Callable[[float], float]) -> Run:
        """``runs`` takes a function, or None, to which each run reports its steps."""

        def compare(report: Callable[[int], object] | None) -> Run:
            best, done = None, 0
            for run in runs(report and (lambda step: report(done + step))):  # noqa: B023 - it is to see the latest count
                best, done = run if best is None or run.inertia < best.inertia else best, done + run.steps
                if report is not None:
                    report(done)
                if self.verbose:
                    ending = "Converged" if run.has_converged else "Stopped"
                    print(f"{ending} after {run.steps} steps, with inertia {in_given_units(run.inertia):.8g}")
                if run.was_stopped:
                    break
            assert best is not None
            return best

        return with_progress_bar(None, "step", compare) if as_bool(self.progress, "progress") else compare(None)
