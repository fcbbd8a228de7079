"""What both k-means estimators share: their start, and all that follows from their centres."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from nearwise import _sklearn
from nearwise._arguments import as_bool, as_count, as_n_jobs
from nearwise._arrays import Array
from nearwise._estimator import Transformer, as_samples
from nearwise._labels import check_labels, column_labels
from nearwise._metrics import METRICS
from nearwise._products import Care
from nearwise._random import Random, Seed
from nearwise._rows import as_rows, check_values
from nearwise.cluster._points import Arranged, Floats, Labels, Points, metric_for, nearest_by_pairs
from nearwise.cluster._seeding import as_n_clusters, greedy_seeds, random_seeds, usual_trials
from nearwise.distances import distance_matrix

Init: TypeAlias = str | ArrayLike | Callable[..., ArrayLike]
Callback: TypeAlias = Callable[[Floats], object]


def on_unit_sphere(rows: Array) -> Floats:
    """Zero rows stay zero."""
    return Points(rows, metric_for(True), 1).values(np.arange(len(rows), dtype=np.int64))


class BaseKMeans(Transformer):
    _estimator_type = "clusterer"
    n_clusters: int
    init: Init
    n_init: int | str
    max_iter: int
    tol: float
    verbose: int
    progress: bool
    random_state: Seed
    spherical: bool
    callback: Callback | None
    n_jobs: int | None
    cluster_centers_: Floats
    labels_: Labels
    inertia_: float
    fit: Callable[..., Self]

    def _training_points(self, X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[Points, int]:
        rows, is_spherical = as_samples(X), as_bool(self.spherical, "spherical")
        clusters = as_n_clusters(self.n_clusters, len(rows))
        self._check_start(X)
        return Points.checked(X, rows, sample_weight, is_spherical, as_n_jobs(self.n_jobs)), clusters

    def _check_start(self, X: ArrayLike) -> None:
        if isinstance(self.init, str) and self.init not in ("k-means++", "random"):
            raise ValueError(f"init must be 'k-means++', 'random', an array or a callable, not {self.init!r}")
        if not (self.callback is None or callable(self.callback)):
            raise TypeError(f"callback must be callable, not {self.callback!r}")
        if (labels := column_labels(X)) is not None:
            check_labels(self.init, "init", labels, "X")

    def _count_starts(self, random_starts: int) -> int:
        is_given = not (isinstance(self.init, str) or callable(self.init))
        if self.n_init == "auto":
            return 1 if is_given or self.init == "k-means++" else random_starts
        if isinstance(self.n_init, str):
            raise ValueError(f"n_init must be a number or 'auto', not {self.n_init!r}")
        if as_count(self.n_init, "n_init") > 1 and is_given:
            _sklearn.warn(f"init is an array, so there is one start and not n_init={self.n_init}", RuntimeWarning)
        return 1 if is_given else self.n_init

    def _start(self, arranged: Arranged, clusters: int, source: Random) -> Floats:
        points = arranged.points
        if not isinstance(self.init, str):
            given = self.init(points.rows, clusters, random_state=source) if callable(self.init) else self.init
            return self._as_start(given, (clusters, points.rows.shape[1]))
        if self.init == "random":
            return self._with_directions(arranged.core.values(random_seeds(points, clusters, source)))
        return self._with_directions(
            arranged.core.values(greedy_seeds(arranged, clusters, usual_trials(clusters), source))
        )

    def _as_start(self, given: ArrayLike, shape: tuple[int, int]) -> Floats:
        rows = as_rows(given, "init")
        if rows.shape != shape:
            raise ValueError(f"init must have shape {shape}, for n_clusters and the columns of X, not {rows.shape}")
        check_values(given, rows, "init", metric_for(self.spherical), self.n_jobs)
        return self._with_directions(on_unit_sphere(rows) if self.spherical else np.array(rows, np.float64, order="C"))

    def _with_directions(self, centres: Floats) -> Floats:
        if self.spherical:
            centres[~centres.any(axis=1), 0] = 1  # a zero row has none, so any will do
        return centres

    @staticmethod
    def _warn_of_missing_clusters(found: int, clusters: int, has_converged: bool) -> None:
        if found < clusters:
            cause = "X may have no more distinct rows" if has_converged else "the fit did not converge"
            message = f"only {found} distinct clusters of n_clusters={clusters} hold any rows: {cause}"
            _sklearn.warn(message, _sklearn.ConvergenceWarning)

    def _keep_centres(self, X: ArrayLike | None, centres: Floats) -> None:
        self.cluster_centers_, self._is_spherical = centres, bool(self.spherical)
        self._remember_columns(X, centres.shape[1])

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _centres(self) -> Floats:
        """Checked again, since users replace them to reorder or load a codebook."""
        centres = as_rows(self.cluster_centers_, "cluster_centers_")
        if centres.shape[1] != self.n_features_in_ or not len(centres):
            raise ValueError(f"cluster_centers_ must have rows of {self.n_features_in_} columns, not {centres.shape}")
        check_values(centres, centres, "cluster_centers_", metric_for(False), self.n_jobs)
        return np.ascontiguousarray(centres, np.float64)

    def predict(self, X: ArrayLike) -> Labels:
        """The number of each row's nearest centre. Of equally near ones, the lowest."""
        rows, n_jobs = self._as_known_rows(X), as_n_jobs(self.n_jobs)
        labels = None if self._is_spherical else nearest_by_pairs(rows, self.cluster_centers_, n_jobs)
        if labels is not None:
            return labels
        return Points(rows, metric_for(self._is_spherical), n_jobs).nearest(self._centres(), unchecked=X)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of squared distances from the rows to their nearest centres."""
        points = Points.checked(X, self._as_known_rows(X), sample_weight, self._is_spherical, as_n_jobs(self.n_jobs))
        centres = self._centres()
        return -points.inertia(centres, points.nearest(centres))

    def transform(self, X: ArrayLike) -> Any:
        """The distance from each row to each centre: float32 for float32 rows, and otherwise float64."""
        rows = self._as_known_rows(X)
        if self._is_spherical:
            check_values(X, rows, "X", metric_for(True), self.n_jobs)
        points = on_unit_sphere(rows) if self._is_spherical else X
        distances = distance_matrix(points, self._centres(), METRICS["euclidean"], Care.STEADY, as_n_jobs(self.n_jobs))
        return self._in_container(distances.astype(np.float32) if rows.dtype == np.float32 else distances, X)

    def fit_predict(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Labels:
        """Fit, and return each row's label."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
