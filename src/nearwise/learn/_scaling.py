"""Putting columns on one scale."""

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array

SCALES = (None, "standard", "minmax", "robust")
_BLOCK_VALUES = 1 << 20


def fit_scale(rows: Array, scale: str) -> NDArray[np.float64]:
    """What to subtract from each column, and what to divide it by: 1 where it does not spread."""
    step = _BLOCK_VALUES // len(rows) + 1
    # Contiguous columns are summed in one order, whatever the input's layout.
    blocks = (np.array(rows[:, j : j + step].T, np.float64, order="C") for j in range(0, rows.shape[1], step))
    shifts, spreads = np.hstack([np.empty((2, 0)), *(np.array(_measure(block, scale)) for block in blocks)])
    return np.array([shifts, np.where(spreads > 0, spreads, 1)])


def _measure(columns: NDArray[np.float64], scale: str) -> tuple[Array, Array]:
    if scale == "robust":
        low, middle, high = np.percentile(columns, [25, 50, 75], axis=1)
        return middle, high - low
    least, extent = columns.min(axis=1), np.ptp(columns, axis=1)
    if scale == "minmax":
        return least, extent
    # From the least value, so that a constant column is exactly 0; and by a power of two, so that no square underflows.
    exponents = np.frexp(extent)[1]
    columns = np.ldexp(columns - least[:, None], -exponents[:, None])
    return least + np.ldexp(columns.mean(axis=1), exponents), np.ldexp(columns.std(axis=1), exponents)
