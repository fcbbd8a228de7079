"""Checking rows of coordinates, and making an index's own copy of them."""

from typing import Any

import numpy as np

from nearwise import _config
from nearwise._arrays import (
    SAFE_INTEGERS,
    Array,
    as_real_array,
    describe_place,
    first_place,
    refuse_rounded_integers,
)
from nearwise._core import engine_arrays
from nearwise._metrics import Mapping, Metric

MOST_ROWS = 2**31 - 256  # the core numbers rows, and the empty lanes after them, in 32 bits
_LEAST_ANGULAR_ROW = 1e-70

_LEAST_NARROWED_VALUES = 1 << 16
_NARROWING_SAMPLE = 64  # rows


def as_rows(data: Any, name: str, *, one_row_is_fine: bool = False) -> Array:
    """A two-dimensional array, or one row, in a dtype that the core reads. Values are not yet checked."""
    array = as_real_array(data, name)
    if array.ndim != 2 and not (one_row_is_fine and array.ndim == 1):
        hint = ": use .reshape(-1, 1) for one column, or .reshape(1, -1) for one row" if array.ndim == 1 else ""
        hint += ": give k and r by name if there are no queries" if one_row_is_fine and array.ndim == 0 else ""
        raise ValueError(f"{name} must have two dimensions, rows by columns, but has shape {array.shape}{hint}")
    if array.ndim == 2 and array.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    if array.shape[-1] > MOST_ROWS:
        raise ValueError(f"{name} has {array.shape[-1]:,} columns, but nearwise takes at most {MOST_ROWS:,}")
    if array.dtype.char == "g":
        return _narrow_long_doubles(array, name)
    return array.view(np.uint8) if array.dtype.char == "?" else array


def check_row_count(count: int, name: str) -> None:
    if count > MOST_ROWS:
        raise ValueError(f"{name} has {count:,} rows, but nearwise takes at most {MOST_ROWS:,}")


def _narrow_long_doubles(array: Array, name: str) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        place = first_place(array, lambda block: (block.astype(np.float64) != block) & ~np.isnan(block))
    if place is not None:
        raise ValueError(
            f"{name} has {array[place]!s} at {describe_place(place)}, which float64 cannot hold exactly: "
            "subtract an origin, or round it with .astype(float)"
        )
    return array.astype(np.float64)


def check_values(data: Any, rows: Array, name: str, metric: Metric, n_jobs: int | None) -> float:
    """Refuse values on which the distance would be wrong, and return the greatest magnitude."""
    greatest, least_row, _ = engine_arrays.take_in(_config.kernels, rows, None, metric.is_angular, n_jobs)
    _judge(data, rows, name, metric, greatest, least_row)
    return greatest


def checked_copy(data: Any, rows: Array, name: str, metric: Metric, n_jobs: int | None) -> Array:
    """A dense copy in the smallest dtype that holds every value: less to store, and less to fetch."""
    for dtype in _storage_dtypes(rows):
        copy = np.empty(rows.shape, dtype)
        greatest, least_row, is_exact = engine_arrays.take_in(_config.kernels, rows, copy, metric.is_angular, n_jobs)
        _judge(data, rows, name, metric, greatest, least_row)
        if is_exact:
            break
    return copy


def _storage_dtypes(rows: Array) -> list[Any]:
    """Those that suit a sample, narrowest first. The last always holds every value."""
    if rows.size < _LEAST_NARROWED_VALUES:  # float32 is read sooner than wide integers
        return [np.float32, rows.dtype] if rows.dtype.kind in "iu" and rows.itemsize >= 4 else [rows.dtype]
    sample, suitable = rows[:: len(rows) // _NARROWING_SAMPLE + 1], []
    for dtype in map(np.dtype, ("uint8", "float32")):
        if dtype != rows.dtype and dtype.itemsize <= rows.itemsize:
            is_exact = engine_arrays.take_in(_config.kernels, sample, np.empty(sample.shape, dtype), False, 1)[2]
            suitable += [dtype] * is_exact
    return [*suitable, rows.dtype]


def _judge(data: Any, rows: Array, name: str, metric: Metric, greatest: float, least_row: float) -> None:
    if greatest < SAFE_INTEGERS and not (metric.mapping or metric.is_angular):
        return
    if not greatest < min(SAFE_INTEGERS, metric.greatest_value):
        limit = np.float64(metric.greatest_value)
        if not greatest <= limit:
            place = first_place(rows, lambda block: ~(np.abs(block) <= limit)) or ()
            found = f"{name} has {'NaN' if np.isnan(rows[place]) else rows[place]} at {describe_place(place)}"
            if np.isfinite(rows[place]):
                raise ValueError(f"{found}: a magnitude above {limit:g} overflows the distance, so rescale the data")
            raise ValueError(f"{found}: values must be finite")
        refuse_rounded_integers(data, rows, name)
    if metric.mapping == Mapping.ONTO_SPHERE:
        _check_places(rows, name, metric, greatest)
    if metric.is_angular and least_row < _LEAST_ANGULAR_ROW:
        place = first_place(np.atleast_2d(rows), lambda block: np.abs(block).max(axis=1) == least_row) or (0,)
        raise ValueError(
            f"{name} has a magnitude of only {least_row:g} in row {place[0]}: under {metric.name}, "
            f"a row that is not zero must reach {_LEAST_ANGULAR_ROW:g}, so rescale the data"
        )


def value_limits(metric: Metric) -> tuple[float, float, float]:
    """The greatest magnitude; the least of a row that is not zero; and the greatest in the first column."""
    if metric.mapping == Mapping.ONTO_SPHERE:
        pole = 90.0 if metric.name == "great_circle" else float(np.float32(np.pi / 2))
        return 8 * pole, 0, pole
    return metric.greatest_value, _LEAST_ANGULAR_ROW * metric.is_angular, metric.greatest_value


def _check_places(rows: Array, name: str, metric: Metric, greatest: float) -> None:
    (turns, _, pole), units = value_limits(metric), "degrees" if metric.name == "great_circle" else "radians"
    order = f"{metric.name} takes (latitude, longitude) in {units}"
    if rows.shape[-1] != 2:
        raise ValueError(f"{name} has {rows.shape[-1]} columns, but {order}")
    for column, what, limit in [(0, "latitude", pole), (1, "longitude", turns)]:
        if greatest > limit:
            values = rows.reshape(-1, 2)[:, column]
            reached = engine_arrays.take_in(_config.kernels, values, None, False, None)[0]
            if reached > limit:
                row = int(np.abs(values.astype(np.float64)).argmax())
                raise ValueError(f"{name} has a {what} of {values[row]} in row {row}, beyond {limit:.4g}: {order}")


def wrapped(rows: Array, metric: Metric) -> Array:
    """Finite rows, brought into a periodic metric's box. They are copied only if some lie outside."""
    if metric.parameters is None or metric.mapping != Mapping.PERIODIC:
        return rows
    periods = metric.parameters
    is_outside = (rows >= periods) | ((rows < 0) & (periods < np.inf))
    if not is_outside.any():
        return rows
    inside: Array = np.mod(rows, periods, out=rows.astype(np.float64), where=is_outside)
    inside[inside == periods] = 0  # what a tiny negative value rounds to
    return inside
