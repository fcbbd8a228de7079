"""Completing the metrics that have a parameter for each column.

Those parameters decide answers, so they come from elementwise arithmetic in a fixed order: the
same bits on any processor, for any dtype or layout of the rows.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from nearwise._arrays import Array, as_real_array
from nearwise._metrics import METRICS, Mapping, Metric
from nearwise._products import Care, products

_BLOCK_VALUES = 1 << 17
_LEAST_PIVOT = 1e-13  # of its column's own variance; below it the column is a mix of earlier ones


def fit_metric(
    metric: Metric,
    samples: tuple[Array, ...],
    V: ArrayLike | None,
    VI: ArrayLike | None,
    boxsize: ArrayLike | None,
    n_jobs: int | None,
) -> Metric:
    """The same object if there is nothing to add. ``V`` and ``VI`` default to the samples' own."""
    if not metric.mapping and V is None and VI is None and boxsize is None:
        return metric
    if V is not None and metric.mapping != Mapping.SCALED:
        raise ValueError(f"V applies only to metric 'seuclidean', not {metric.name!r}")
    if VI is not None and metric.mapping != Mapping.WHITENED:
        raise ValueError(f"VI applies only to metric 'mahalanobis', not {metric.name!r}")
    if boxsize is not None:
        return _periodic(metric, boxsize, samples[0].shape[1])
    if metric.mapping == Mapping.SCALED:
        return _scaled(metric, V, samples)
    return _whitened(metric, VI, samples, n_jobs) if metric.mapping == Mapping.WHITENED else metric


def _as_parameter(given: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    values = as_real_array(given, name).astype(np.float64, order="C")
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape} for rows of {shape[0]} columns, not {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite")
    return values


def _periodic(metric: Metric, boxsize: ArrayLike, columns: int) -> Metric:
    if not metric.may_wrap:
        names = (name for name, one in METRICS.items() if one.may_wrap)
        raise ValueError(f"boxsize applies only to {', '.join(names)}, not {metric.name!r}")
    sizes = as_real_array(boxsize, "boxsize")
    sizes = np.broadcast_to(sizes.ravel(), columns) if sizes.size == 1 else sizes
    periods = _as_parameter(np.where(sizes == np.inf, 0, sizes), "boxsize", (columns,))
    if not ((periods == 0) | ((periods >= 1e-100) & (periods <= metric.greatest_value))).all():
        raise ValueError(f"boxsize must be positive and of a sane magnitude, or 0 for no period, not {periods}")
    if not periods.any():
        return metric
    return metric._replace(mapping=Mapping.PERIODIC, parameters=np.where(periods == 0, np.inf, periods))


def _centred_blocks(samples: tuple[Array, ...], name: str) -> tuple[Iterator[Array], int]:
    """The rows less their mean, and their degrees of freedom."""
    count, step = sum(map(len, samples)), _BLOCK_VALUES // samples[0].shape[1] + 1
    if count < 2:
        raise ValueError(f"{name} cannot be estimated from fewer than 2 rows: pass it")
    # From the first row, so that a constant column's deviations are exactly 0.
    origin = next(rows for rows in samples if len(rows))[0].astype(np.float64)

    def blocks() -> Iterator[Array]:
        for rows in samples:
            for start in range(0, len(rows), step):
                yield rows[start : start + step].astype(np.float64, order="C") - origin

    mean = sum(block.sum(axis=0) for block in blocks()) / count
    return (block - mean for block in blocks()), count - 1


def _with_linear_map(metric: Metric, parameters: Array, gains: Array, amplification: float) -> Metric:
    return metric._replace(
        parameters=np.ascontiguousarray(parameters).ravel(),
        gains=gains,
        amplification=amplification,
        greatest_value=metric.greatest_value / max(float(gains.sum()), 1),
    )


def _scaled(metric: Metric, V: ArrayLike | None, samples: tuple[Array, ...]) -> Metric:
    if V is None:
        blocks, freedom = _centred_blocks(samples, "V")
        variances = np.asarray(sum((block * block).sum(axis=0) / freedom for block in blocks))
    else:
        variances = _as_parameter(V, "V", samples[0].shape[1:])
    if not (variances > 0).all():
        column = int(variances.argmin())
        if V is None:
            raise ValueError(
                f"column {column} of X has no variance for seuclidean to divide by, or one whose magnitude "
                "underflows: drop it, rescale it, or pass V"
            )
        raise ValueError(f"V must be positive, but is {variances[column]} for column {column}")
    deviations = np.sqrt(variances)
    return _with_linear_map(metric, deviations, 1 / deviations, len(deviations))


def _whitened(metric: Metric, VI: ArrayLike | None, samples: tuple[Array, ...], n_jobs: int | None) -> Metric:
    """The distance is |W (q - x)|, where W'W = VI."""
    if VI is None:
        blocks, freedom = _centred_blocks(samples, "VI")
        by_column = (np.ascontiguousarray(block.T) for block in blocks)
        covariance = np.asarray(sum(products(block, block, n_jobs, Care.EXACT) / freedom for block in by_column))
        inverse, whitening = _cholesky(
            covariance,
            "column {} of X is constant or a mix of earlier ones, so mahalanobis has no VI: drop it, or pass VI",
        )
    else:
        given = _as_parameter(VI, "VI", samples[0].shape[1:] * 2)
        factor, inverse_factor = _cholesky(
            given / 2 + given.T / 2, "VI must be positive definite, but fails at column {}"
        )
        whitening, inverse = factor.T, inverse_factor.T
    gains = np.hypot.reduce(whitening, axis=0, initial=0)
    return _with_linear_map(
        metric, whitening, gains, 2 * float((gains * np.hypot.reduce(inverse, axis=1, initial=0)).sum())
    )


def _cholesky(matrix: Array, complaint: str) -> tuple[Array, Array]:
    """The lower triangular L with L L' = matrix, and its inverse."""
    rest, factor, inverse = matrix.copy(), np.zeros_like(matrix), np.eye(len(matrix))
    for j in range(len(matrix)):
        if not rest[j, j] > max(_LEAST_PIVOT * matrix[j, j], 0):
            raise ValueError(complaint.format(j))
        factor[j:, j] = rest[j:, j] / np.sqrt(rest[j, j])
        below = factor[j + 1 :, j]
        rest[j + 1 :, j + 1 :] -= np.outer(below, below)
        inverse[j] /= factor[j, j]
        inverse[j + 1 :, : j + 1] -= np.outer(below, inverse[j, : j + 1])
    return factor, inverse
