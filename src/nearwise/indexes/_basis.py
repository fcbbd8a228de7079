"""Choosing the few directions, if there are any, in which wide rows are worth coding.

Any basis gives exact answers (see the core's kernels/projection.pxd), so everything here is
about speed, except that ``_within_unit_norm`` must hold.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array
from nearwise._core import engine_frame
from nearwise._metrics import Mapping
from nearwise._products import products
from nearwise.indexes._stock import Stock, spread_out

Floats: TypeAlias = NDArray[np.float32]

# Set by the image cases of the brute-force benchmark.
_LEAST_ROWS = 8192
_LEAST_COLUMNS = 128
_MOST_COLUMNS = 8192
_SAMPLE_ROWS = 1536
_PROBES = 128  # further rows, which stand in for queries
_BLOCK = 32  # directions found at a time
_MOST_COMPONENTS = 256
_POWER_STEPS = 2
_SAMPLE_PASSES = 16  # finding a direction takes as long as projecting the sample on it so many times
_CHECK_COST = 750  # of ten survivors, for each byte of a row
_LEAST_GAIN = 0.97  # the share of the cost that a further block must get under
_PROJECTION_COST = 4e-4  # of a float32 product at build, shared among 10,000 queries


def find_basis(stock: Stock, frame: tuple[Array, float]) -> Floats | None:
    """Add blocks of principal directions for as long as a sample says that searches get cheaper."""
    rows, n_jobs, (count, columns) = stock.rows, stock.n_jobs, stock.rows.shape
    if (
        count < _LEAST_ROWS
        or not _LEAST_COLUMNS <= columns <= _MOST_COLUMNS
        or stock.metric.mapping == Mapping.PERIODIC
    ):
        return None
    places = spread_out(_PROBES + _SAMPLE_ROWS, count)
    probes = _images(rows[places[:_PROBES]], stock, frame)
    if _effective_dimension(probes, n_jobs) > columns / 5:
        return None
    sample = _images(rows[places[_PROBES:]], stock, frame)
    trial = _Trial(probes, sample, n_jobs)
    transposed = np.ascontiguousarray(sample.T)
    basis = best = sample[:0]
    # Costs are for one query, in coded columns of one pair.
    component_cost = count + (count + _SAMPLE_PASSES * _SAMPLE_ROWS) * columns * _PROJECTION_COST
    has_records = rows.itemsize > 2  # codes at full width, which survivors meet before their rows
    survivor_cost = _CHECK_COST * columns * (1 if has_records else rows.itemsize) * (count / _SAMPLE_ROWS) ** 0.25
    plain_cost = count * columns + 3 * _CHECK_COST * columns * rows.itemsize
    best_cost, retreat_cost = 0.8 * plain_cost, 1.1 * plain_cost if has_records else math.inf
    most = min(_MOST_COMPONENTS, columns // 2)

    def capped(checking: Array) -> float:
        """A query that the basis does not suit, such as a patch of noise, soon retreats to the records."""
        return float(np.minimum(checking, retreat_cost).mean())

    while len(basis) + _BLOCK <= min(most, best_cost / component_cost):
        block = sample[len(basis) : len(basis) + _BLOCK]
        for _ in range(_POWER_STEPS):
            block = _orthonormal(block, basis, n_jobs)
            block = products(products(block, sample, n_jobs), transposed, n_jobs)
        block = _orthonormal(_orthonormal(block, basis, n_jobs), basis, n_jobs)
        basis = np.concatenate([basis, block])
        checking = trial.survivors_with(block) * survivor_cost
        cost = len(basis) * component_cost + capped(checking)
        cost_of_widest = most * component_cost / 2 + capped(checking * (len(basis) / most) ** 1.5)
        if cost < best_cost:
            best, best_cost = basis, _LEAST_GAIN * cost
        elif len(best) or cost_of_widest > best_cost:  # past the best, or far from any gain
            break
    if not len(best):
        return None
    # The last direction makes way for the length of the remainder.
    return _within_unit_norm(_mixed(best[:-1], n_jobs), n_jobs)


def _squared_norms(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _images(rows: Array, stock: Stock, frame: tuple[Array, float]) -> Floats:
    """With outliers pulled in, so that they take no directions for themselves."""
    images = engine_frame.images_of(stock.kernels, rows, stock.metric, frame, stock.n_jobs)
    images *= (2 / np.sqrt(np.maximum(_squared_norms(images), 4)))[:, None]
    return images


def _effective_dimension(rows: Floats, n_jobs: int | None) -> float:
    """Unrelated rows in d even dimensions have a mean squared cosine of 1 / d."""
    squares = products(rows, rows, n_jobs) ** 2
    np.fill_diagonal(squares, 0)
    return float(_squared_norms(rows).sum()) ** 2 / max(float(squares.sum()), 1e-30)


def _orthonormal(block: Floats, basis: Floats, n_jobs: int | None) -> Floats:
    """Orthonormal directions, outside the basis, that span the block; shorter ones where it lacks rank."""
    if len(basis):
        block = block - products(products(block, basis, n_jobs), basis.T, n_jobs)
    wide = block.astype(np.float64)
    gram = products(wide, wide, n_jobs)
    gram += np.eye(len(gram)) * (1e-11 * gram.trace() + 1e-20)
    return products(np.linalg.inv(np.linalg.cholesky(gram)), wide.T, n_jobs).astype(np.float32)


def _mixed(basis: Floats, n_jobs: int | None) -> Floats:
    """The same span with the variance shared out, by a cosine transform, so that all codes use their range."""
    places = np.arange(len(basis)) + 0.5
    rotation = np.sqrt(2 / len(basis)) * np.cos(np.pi / len(basis) * np.outer(places, places))
    return products(rotation.astype(np.float32), basis.T, n_jobs)


def _within_unit_norm(basis: Floats, n_jobs: int | None) -> Floats:
    """No eigenvalue of B B' exceeds its greatest absolute row sum (Gershgorin).

    The further thousandth covers rounding here, and keeps remainders clear of zero, where their
    own rounding would matter most.
    """
    wide = basis.astype(np.float64)
    bound = max(float(np.abs(products(wide, wide, n_jobs)).sum(axis=1).max()), 1.0)
    return (wide * (0.999 / math.sqrt(bound))).astype(np.float32)


class _Trial:
    """Searches of the sample for the probes' neighbours, under a growing basis."""

    def __init__(self, probes: Floats, sample: Floats, n_jobs: int | None) -> None:
        self._probes, self._sample, self._n_jobs = probes, sample, n_jobs
        self._probe_remainders, self._sample_remainders = _squared_norms(probes), _squared_norms(sample)
        # Half of each squared distance, less the probe's part, with only the basis's products taken off.
        self._scores = np.tile(self._sample_remainders / 2, (len(probes), 1))
        self._cutoffs = (self._scores - products(probes, sample, n_jobs)).min(axis=1, keepdims=True)

    def survivors_with(self, block: Floats) -> Array:
        """Extend the basis, and return the rows that its bound lets through for each probe's nearest."""
        probes, sample = products(self._probes, block, self._n_jobs), products(self._sample, block, self._n_jobs)
        self._scores -= products(probes, sample, self._n_jobs)
        self._probe_remainders = np.maximum(self._probe_remainders - _squared_norms(probes), 0)
        self._sample_remainders = np.maximum(self._sample_remainders - _squared_norms(sample), 0)
        bounds = self._scores - np.outer(np.sqrt(self._probe_remainders), np.sqrt(self._sample_remainders))
        return np.asarray(np.count_nonzero(bounds <= self._cutoffs, axis=1))
