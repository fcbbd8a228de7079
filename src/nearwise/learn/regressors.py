"""Predicting numbers as the means of neighbours'."""

import importlib
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _sklearn
from nearwise._arrays import Array
from nearwise._core import engine_votes
from nearwise._weights import as_weights
from nearwise.learn._base import unless_precomputed
from nearwise.learn._finders import Found
from nearwise.learn._searches import KSearch, RadiusSearch
from nearwise.learn._targets import as_values
from nearwise.learn._voting import Stops, Supervised, Weights, joined, refuse_silence


def r_squared(squared_errors: Array, variances: Array) -> Array:
    """Averaged over the last axis, the outputs. A constant target scores 1 if it is met, and otherwise 0."""
    unexplained = np.divide(squared_errors, variances, out=(squared_errors > 0).astype(float), where=variances > 0)
    return np.asarray((1 - unexplained).mean(axis=-1))


class Regressor(Supervised):
    _estimator_type = "regressor"
    _values: NDArray[np.float64]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows. ``y`` has a number, or a row of them, for each. A row's weight multiplies its say."""
        self._fit_rows(X, lambda count: self._learn_targets(y, sample_weight, count))
        return self

    @unless_precomputed
    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add more rows. The model is then as if it had been fitted to all of them."""
        extends = self.__sklearn_is_fitted__()
        (self._add_rows if extends else self._fit_rows)(
            X, lambda count: self._learn_targets(y, sample_weight, count, extends)
        )
        return self

    def _learn_targets(
        self, y: Any, sample_weight: ArrayLike | None, count: int, extends: bool = False
    ) -> dict[str, Any]:
        values = as_values(y, count)
        if extends and not count:
            return {}
        if extends:
            if values[0].size != self._values[0].size:
                raise ValueError(f"y has {values[0].size} outputs, but the model has {self._values[0].size}")
            values = np.concatenate([self._values, values.reshape(count, *self._values.shape[1:])])
        return {"_values": values, **self._learn_weights(sample_weight, count, extends)}

    def _average(self, found: Found, stops: Stops = None) -> NDArray[np.float64]:
        """For each query, stop and output."""
        return engine_votes.average(*self._poll(found), stops, self._values.reshape(len(self._values), -1), self.n_jobs)

    def _report_silence(self, is_silent: Array) -> None:
        refuse_silence(is_silent)

    def predict(self, X: ArrayLike | None) -> NDArray[np.float64]:
        """The weighted mean of each row's neighbours' targets. With None, of each training row's, leaving it out."""
        means = joined([self._average(found) for found in self._neighbourhoods(X)])
        self._report_silence(np.isnan(means[:, 0, 0]))
        return means[:, 0] if self._values.ndim == 2 else means[:, 0, 0]

    def score(self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the outputs."""
        return self._score_of(self.predict(X), y, sample_weight)

    @staticmethod
    def _score_of(predicted: Array, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        values, weights = as_values(y, len(predicted)), as_weights(sample_weight, len(predicted))
        if values.size != predicted.size or not values.size:
            raise ValueError(f"y has shape {values.shape}, but the predictions have {predicted.shape}, or are empty")
        values, predicted = values.reshape(len(values), -1), predicted.reshape(len(values), -1)
        errors, deviations = predicted - values, values - np.average(values, 0, weights)
        return float(r_squared(np.average(errors**2, 0, weights), np.average(deviations**2, 0, weights)))

    def _targets_of(self, indices: NDArray[np.int64]) -> Array:
        return self._values[indices]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags = importlib.import_module("sklearn.utils").RegressorTags(
            poor_score=tags.input_tags.pairwise
        )
        return tags


class KNeighborsRegressor(Regressor, KSearch):
    """Predicts the mean of the nearest training rows' targets.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : "uniform", "distance" or callable, default "uniform"
        As for `KNeighborsClassifier`.
    {shared parameters}

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        rerank: Any = None,
        shortlist: int = 50,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class RadiusNeighborsRegressor(Regressor, RadiusSearch):
    """Predicts the mean of the targets of the training rows within a radius, and NaN, with a warning, if there is none.

    Parameters
    ----------
    radius : float, default 1
    weights : "uniform", "distance" or callable, default "uniform"
        As for `KNeighborsClassifier`.
    {shared parameters}
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _report_silence(self, is_silent: Array) -> None:
        if count := np.count_nonzero(is_silent):
            _sklearn.warn(f"{count} rows of X have no neighbors within the radius, so their predictions are NaN")
