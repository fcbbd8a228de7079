"""What classifiers and regressors share: how much say each neighbour has."""

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arrays import Array
from nearwise._core import engine_votes
from nearwise._metrics import is_product
from nearwise._weights import as_weights, normalise
from nearwise.learn._base import NeighborsBase
from nearwise.learn._finders import Flags, Found
from nearwise.learn._metric_choice import MetricChoice

Weights: TypeAlias = str | Callable[[Array], ArrayLike] | None
Stops: TypeAlias = NDArray[np.int64] | None

# Its twin is in the core's engine_votes.pyx.
Weighting = enum.IntEnum("Weighting", "UNIFORM BY_INVERSE_DISTANCE AS_GIVEN", start=0)
_WEIGHTINGS = {None: Weighting.UNIFORM, "uniform": Weighting.UNIFORM, "distance": Weighting.BY_INVERSE_DISTANCE}


class Explanation(NamedTuple):
    """The training rows behind each prediction, nearest first: a row for each query, or an array under a radius."""

    rows: Array
    """Their labels in the training DataFrame's index, or else their numbers."""
    distances: Array
    targets: Array
    weights: Array
    """Each one's share of the say. With several outputs, class weights are left out."""


class Supervised(NeighborsBase):
    weights: Weights
    _row_weights: NDArray[np.float64] | None
    _weight_exponent: int
    _allowed: Flags  # rows without weight are as good as absent
    _replayed: Found | None = None  # set by tune_k, in place of a search
    _search_in_chunks: Callable[[Any, Flags], Iterable[Found]]

    def _check_parameters(self, choice: MetricChoice) -> None:
        super()._check_parameters(choice)
        if self._weighting() == Weighting.BY_INVERSE_DISTANCE and is_product(choice.metric):
            raise ValueError("weights='distance' needs distances that are never negative, unlike 'inner_product'")

    def _weighting(self) -> Weighting:
        if callable(self.weights):
            return Weighting.AS_GIVEN
        if not isinstance(self.weights, (str, type(None))) or self.weights not in _WEIGHTINGS:
            raise ValueError(f"weights must be 'uniform', 'distance' or a function, not {self.weights!r}")
        return _WEIGHTINGS[self.weights]

    def _learn_weights(self, sample_weight: ArrayLike | None, count: int, extends: bool) -> dict[str, Any]:
        """Of so many rows, which follow the model's own if they extend it."""
        weights = as_weights(sample_weight, count, may_all_be_zero=extends)
        if extends and not (weights is None and self._row_weights is None):
            earlier = (
                np.ones(self.n_samples_fit_)
                if self._row_weights is None
                else np.ldexp(self._row_weights, self._weight_exponent)
            )
            weights = np.concatenate([earlier, np.ones(count) if weights is None else weights])
        exponent = 0 if weights is None else normalise(weights)
        return {
            "_row_weights": weights,
            "_weight_exponent": exponent,
            "_allowed": None if weights is None or weights.all() else weights > 0,
        }

    def _neighbourhoods(self, X: Any) -> Iterable[Found]:
        self._check_fitted()
        return self._search_in_chunks(X, self._allowed) if self._replayed is None else [self._replayed]

    def _poll(self, found: Found) -> tuple[Found, int, NDArray[np.float64] | None]:
        """The core's first arguments."""
        weighting = self._weighting()
        if weighting == Weighting.BY_INVERSE_DISTANCE and self._may_be_negative and found.distances.min(initial=0) < 0:
            raise ValueError(f"weights='distance' needs distances that are never negative, not {found.distances.min()}")
        if callable(self.weights) and found.distances.size:
            blocks = (
                [found.distances]
                if found.offsets is None
                else [row[None] for row in found.by_query(found.distances) if len(row)]
            )
            weights = np.concatenate([_given_weights(self.weights, block).ravel() for block in blocks])
            found = found._replace(distances=weights)
        return found, weighting, self._row_weights

    def _targets_of(self, indices: NDArray[np.int64]) -> Array:
        raise NotImplementedError

    def _say_of(self, found: Found) -> NDArray[np.float64]:
        return engine_votes.weigh(*self._poll(found))

    def explain(self, X: ArrayLike | None) -> Explanation:
        """Tell which training rows drive each row's prediction, and how much."""
        parts = []
        for found in self._neighbourhoods(X):
            rows = found.indices if self._row_labels is None else self._row_labels[found.indices]
            say = self._say_of(found)
            for weights in found.by_query(say):
                weights /= weights.sum() or 1
            parts.append(map(found.by_query, (rows, found.distances, self._targets_of(found.indices), say)))
        return Explanation(*map(np.concatenate, zip(*parts, strict=True)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _given_weights(function: Callable[[Array], ArrayLike], distances: Array) -> NDArray[np.float64]:
    weights = np.asarray(function(distances.copy()), np.float64)
    if weights.shape != distances.shape:
        raise ValueError(
            f"the weights function was given distances of shape {distances.shape}, but returned {weights.shape}"
        )
    if not (weights >= 0).all():
        raise ValueError(f"the weights function must not return negative weights or NaN, but returned {weights.min()}")
    is_infinite = np.isinf(weights)  # such neighbours share all the say, as at distance 0
    return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights + 0.0)


def joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def refuse_silence(is_silent: Array) -> None:
    if np.count_nonzero(is_silent):
        raise ValueError(f"all the neighbors of row {np.argwhere(is_silent)[0, 0]} of X have zero weight")
