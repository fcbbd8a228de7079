"""Checking a weight for each row."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arrays import as_real_array, first_place

NO_WEIGHT = "sample_weight is zero for every row"


def as_weights(weights: ArrayLike | None, count: int, *, may_all_be_zero: bool = False) -> NDArray[np.float64] | None:
    """A copy, with one number standing for all."""
    if weights is None:
        return None
    given = as_real_array(weights, "sample_weight")
    if given.shape not in ((), (count,)):
        raise ValueError(f"sample_weight must have a number for each of the {count} rows, but has shape {given.shape}")
    checked = np.full(count, given, np.float64)
    if (place := first_place(checked, lambda block: ~((block >= 0) & (block < np.inf)))) is not None:
        raise ValueError(f"sample_weight must be finite and not negative, but is {checked[place]} in row {place[0]}")
    if count and not (may_all_be_zero or checked.any()):
        raise ValueError(NO_WEIGHT)
    return checked


def normalise(weights: NDArray[np.float64]) -> int:
    """Bring the greatest to at most 1, exactly, so that no sum overflows. Returns the power of two taken out."""
    exponent = math.frexp(weights.max(initial=0))[1]
    np.ldexp(weights, -exponent, out=weights)
    return exponent
