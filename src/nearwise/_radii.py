"""Checking radii."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arrays import as_real_array, describe_place, first_place


def as_radii(r: ArrayLike | None, name: str, count: int, may_be_negative: bool = False) -> NDArray[np.float64]:
    """One, or one for each of so many queries."""
    if r is None:
        raise TypeError(f"{name} must be given, as a number")
    radii = as_real_array(r, name)
    if radii.shape not in ((), (count,)):
        each = "" if count == 1 else f", or one for each of the {count} queries"
        raise ValueError(f"{name} must be one number{each}, but has shape {radii.shape}")
    radii = np.ascontiguousarray(radii, np.float64)
    least = -math.inf if may_be_negative else 0
    if len(radii) and not (radii[0] if len(radii) == 1 else radii.min()) >= least:
        place = first_place(radii, lambda block: ~(block >= least)) or ()
        where = f" at {describe_place(place)}" if len(radii) > 1 else ""
        raise ValueError(f"{name} must not be {'NaN' if least else 'negative or NaN'}, but is {radii[place]}{where}")
    return radii
