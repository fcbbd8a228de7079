"""From an estimator's ``metric``, ``p``, ``metric_params`` and ``algorithm`` to what finds its neighbours."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearwise._arguments import as_count, as_real
from nearwise._arrays import Array, as_real_array
from nearwise._metrics import is_known_metric, resolve_metric
from nearwise.indexes import BallTree, BruteForce, Index, KDTree
from nearwise.indexes.base import BaseIndex
from nearwise.learn._finders import Finder, IndexFinder, MatrixFinder

PLACE_METRICS = ("haversine", "great_circle")
_INDEXES: dict[str, Callable[..., BaseIndex]] = {
    "auto": Index,
    "brute": BruteForce,
    "kd_tree": KDTree,
    "ball_tree": BallTree,
}
_USUAL_LEAF_SIZE = 30  # scikit-learn's default, which leaves the choice to the tree
_INDEX_OPTIONS = {"p", "V", "VI", "boxsize", "w"}
_SCIPY_METRICS = (
    "braycurtis", "canberra", "correlation", "dice", "jaccard", "jensenshannon",
    "rogerstanimoto", "russellrao", "sokalsneath", "yule",
)  # fmt: skip


class MetricChoice(NamedTuple):
    metric: Any  # a name or a callable
    options: dict[str, Any]

    @classmethod
    def resolve(cls, metric: Any, p: float | None, metric_params: dict[str, Any] | None) -> "MetricChoice":
        if not isinstance(metric_params, (dict, type(None))):
            raise TypeError(f"metric_params must be a dict or None, not {metric_params!r}")
        options = dict(metric_params or {})
        if callable(metric) or metric in ("precomputed", *_SCIPY_METRICS):
            return cls(metric, options)
        if isinstance(metric, str) and not is_known_metric(metric):
            try:
                resolve_metric(metric)
            except ValueError as error:
                raise ValueError(f"{error}, precomputed, {', '.join(_SCIPY_METRICS)}, or pass a function") from None
        if unknown := options.keys() - _INDEX_OPTIONS:
            raise ValueError(f"metric_params has {min(unknown)!r}, which metric {metric!r} does not take")
        if metric != "minkowski":
            return cls(resolve_metric(metric, options.pop("p", 2)).name, options)
        p = as_real(options.pop("p", p), "p")
        if 0 < p < 1:  # no metric, so no index can bound it
            return cls(metric, {**options, "p": p})
        name = resolve_metric(metric, p).name
        return cls(name, {**options, "p": p} if name == metric else options)

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    @property
    def has_index(self) -> bool:
        return isinstance(self.metric, str) and is_known_metric(self.metric) and self.options.get("p", 2) >= 1

    @property
    def takes_raw_columns(self) -> bool:
        return self.is_precomputed or self.metric in PLACE_METRICS or "boxsize" in self.options

    @property
    def learns_from_rows(self) -> bool:
        return self.metric in ("seuclidean", "mahalanobis") and not self.options.keys() & {"V", "VI"}

    def finder(self, rows: Any, algorithm: str, leaf_size: int, is_own_copy: bool, n_jobs: int | None) -> Finder:
        if not (isinstance(algorithm, str) and algorithm in _INDEXES):
            raise ValueError(f"algorithm must be one of {', '.join(_INDEXES)}, not {algorithm!r}")
        leaf = None if as_count(leaf_size, "leaf_size") == _USUAL_LEAF_SIZE else leaf_size
        if self.is_precomputed:
            return MatrixFinder(rows.copy(), None, {})
        if not self.has_index:
            if not callable(self.metric):
                importlib.import_module("scipy")  # so that its absence shows now
            return MatrixFinder(np.array(rows, np.float64, order="C"), self.metric, self.options)
        options = {name: value for name, value in self.options.items() if name != "w"}
        prepare = None if self.options.get("w") is None else functools.partial(np.multiply, self._column_factors(rows))
        rows = rows if prepare is None else prepare(rows)
        index = _INDEXES[algorithm](
            rows, metric=self.metric, leaf_size=leaf, copy=not is_own_copy, n_jobs=n_jobs, **options
        )
        return IndexFinder(index, prepare)

    def _column_factors(self, rows: Array) -> Array:
        """A weighted Minkowski distance is the plain one between rows times these."""
        powers = {
            "euclidean": 2,
            "sqeuclidean": 2,
            "manhattan": 1,
            "chebyshev": np.inf,
            "minkowski": self.options.get("p", 2),
        }
        weights = as_real_array(self.options["w"], "w").astype(np.float64)
        if self.metric not in powers or "boxsize" in self.options:
            raise ValueError(f"metric_params has 'w', which only a plain Minkowski metric takes, not {self.metric!r}")
        if weights.shape != rows.shape[1:] or not ((weights >= 0) & (weights < np.inf)).all():
            raise ValueError(f"w must have a finite weight, not negative, for each of the {rows.shape[1]} features")
        return np.asarray(weights ** (1 / powers[self.metric]) * (weights > 0))
