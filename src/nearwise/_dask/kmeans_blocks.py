"""What workers do for k-means, each on its block of rows."""

import itertools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearwise._arrays import Array
from nearwise._core.engine_lloyd import Lloyd
from nearwise._dask.blocks import aligned, compute, shared, task
from nearwise._rows import as_rows
from nearwise._weights import NO_WEIGHT
from nearwise.cluster import kmeans
from nearwise.cluster._lloyd import furthest_rows
from nearwise.cluster._points import NO_DIRECTION, Arranged, Floats, Points
from nearwise.cluster._seeding import greedy_seeds, usual_trials


class Tally(NamedTuple):
    """Of one block's step."""

    means: Floats  # not scaled to length 1
    weights: Floats
    variance: float


class Block:
    """Some rows, with bounds that make their next step quicker. Results do not depend on those, so copies drop them."""

    def __init__(self, start: int, rows: Array, weights: Array | None, clusters: int, is_spherical: bool) -> None:
        self._arguments, checked = (start, rows, weights, clusters, is_spherical), as_rows(rows, "X")
        self._start = start
        self._is_counted = self.has_weight = weights is None or bool(np.any(weights))
        self._given = Points.checked(rows, checked, weights if self.has_weight else None, is_spherical, 1)
        if is_spherical and self.has_weight:
            self.has_weight = bool(np.any(checked.any(axis=1), where=True if weights is None else weights != 0))
        self._points = self._given.steering() if self.has_weight else self._given
        self._arranged, self._lock = Arranged(self._points, clusters, kmeans.USUAL_STEPS), threading.Lock()
        self._lloyd: Lloyd | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, self._arguments

    def __sizeof__(self) -> int:
        return 2 * self._points.rows.nbytes

    def _at(self, centres: Floats) -> Lloyd:
        if self._lloyd is None:
            self._lloyd = self._arranged.start_lloyd(aligned(centres), 1)
        self._lloyd.centres[:] = centres
        return self._lloyd

    def units(self) -> tuple[Points, bool, bool]:
        """Its points, but for their rows and weights; whether they count in the inertia; and whether in the means."""
        return self._given._replace(rows=np.empty((0, 0)), weights=None), self._is_counted, self.has_weight

    def _weighing(self, weights: Any, units: Points) -> Any:
        return np.ldexp(self._is_counted * weights, self._given.weight_exponent - units.weight_exponent)

    def sketch(self, units: Points, count: int, is_greedy: bool, seed: int) -> tuple[Floats, Array]:
        """Rows that stand for the block in seeding, and the weight that each stands for."""
        points, source = self._points, np.random.default_rng([seed, self._start])
        own_weights = np.ones(len(points.rows)) if points.weights is None else points.weights
        count, weights = min(count, len(points.rows)), self._weighing(self.has_weight * own_weights, units)
        if not is_greedy:  # the lowest of these draws, among all blocks, are a weighted sample
            with np.errstate(divide="ignore", over="ignore"):
                draws = source.exponential(size=len(weights)) / weights
            rows = draws.argpartition(count - 1)[:count].astype(np.int64)
            return points.values(rows), draws[rows]
        seeds = points.values(greedy_seeds(self._arranged, count, usual_trials(count), source))
        return seeds, np.bincount(points.nearest(seeds), weights, count)

    def step(self, units: Points, centres: Floats, seeds: tuple[Array, Array] | None = None) -> Tally:
        """``seeds`` are rows of the whole array, and the clusters to put them in."""
        with self._lock:
            lloyd = self._at(centres)
            lloyd.take_steps(lloyd.steps + 1, False, None)
            if seeds is not None:
                rows, clusters = seeds[0] - self._start, seeds[1]
                is_own = (rows >= 0) & (rows < len(self._points.rows))
                lloyd.reseed(rows[is_own], clusters[is_own])
            variance = math.ldexp(lloyd.variance, 2 * (units.unit_exponent - self._points.unit_exponent))
            weights = self._weighing(self.has_weight * lloyd.weights, units)
            return Tally(lloyd.centres * lloyd.lengths[:, None], weights, variance)

    def label(self, centres: Floats) -> Array:
        with self._lock:
            lloyd = self._at(centres)
            lloyd.assign()
            return lloyd.labels.copy()

    def judge(self, units: Points, centres: Floats) -> tuple[float, Array]:
        """The inertia, and which clusters hold rows."""
        labels = self.label(centres)
        inertia = self._given._replace(greatest=units.greatest).inertia_in_units(aligned(centres), labels)
        return self._weighing(inertia, units), np.bincount(labels, minlength=len(centres)) > 0

    def furthest(self, units: Points, centres: Floats, count: int) -> tuple[Floats, Array, float]:
        """As ``furthest_rows``, with the rows numbered in the whole array."""
        labels, points = self.label(centres), self._points._replace(greatest=units.greatest)
        squares, rows, inertia = furthest_rows(points, aligned(centres), labels, count * self.has_weight)
        return squares, rows + self._start, self._weighing(self.has_weight * inertia, units)


class Fleet:
    """All the blocks. They answer in the units of the whole, in which no weight or square overflows or vanishes."""

    def __init__(self, blocks: list[Any]) -> None:
        parts, are_counted, have_weight = zip(*compute(task(Block.units, block) for block in blocks), strict=True)
        if not any(have_weight):
            raise ValueError(NO_DIRECTION if any(are_counted) else NO_WEIGHT)
        exponent = max(part.weight_exponent for part in itertools.compress(parts, are_counted))
        self.units: Points = parts[0]._replace(greatest=max(part.greatest for part in parts), weight_exponent=exponent)
        self._blocks = blocks
        self._sent_units = shared(self.units)

    def ask(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return compute(task(method, block, self._sent_units, *arguments) for block in self._blocks)
