"""Lloyd's steps over blocks of rows. Only centres, and each block's means and weights, move between workers."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from nearwise._arguments import as_bool, as_n_jobs
from nearwise._arrays import Array
from nearwise._dask.blocks import Blocks, compute, dask_array, in_block, keep, shared, task
from nearwise._dask.kmeans_blocks import Block, Fleet, Tally
from nearwise._random import Random, as_random, row_numbers
from nearwise._weights import NO_WEIGHT
from nearwise.cluster import kmeans
from nearwise.cluster._base import on_unit_sphere
from nearwise.cluster._lloyd import Patience, Run, pick_seeds
from nearwise.cluster._points import Arranged, Floats, Points
from nearwise.cluster._seeding import as_n_clusters


def _add_up(tallies: list[Tally], centres: Floats) -> Floats:
    """The means, as moves from each cluster's heaviest, so that neither an offset nor a far start costs precision."""
    weights = np.sum([tally.weights for tally in tallies], axis=0)
    heaviest = np.argmax([tally.weights for tally in tallies], axis=0)
    origins = np.array([tallies[block].means[cluster] for cluster, block in enumerate(heaviest)])
    moves = sum(
        (tally.means - origins) * (tally.weights / np.where(weights > 0, weights, 1))[:, None] for tally in tallies
    )
    return np.where(weights[:, None] > 0, origins + moves, centres)


def _mean_variance(tallies: list[Tally], units: Points) -> float:
    """Within the blocks, and between them."""
    tallies = [tally for tally in tallies if tally.weights.any()]
    means = np.array([np.average(tally.means, 0, tally.weights) for tally in tallies])
    weights = [tally.weights.sum() for tally in tallies]
    between = np.square(np.ldexp(means - np.average(means, 0, weights), units.unit_exponent)).mean(axis=1)
    return float(np.average(between + [tally.variance for tally in tallies], weights=weights))


class KMeans(kmeans.KMeans):
    """`nearwise.KMeans` for a Dask array. From one start, the two agree to rounding.

    For "k-means++", each block picks its own seeds, and the start is picked among those, each weighted by the rows
    nearest to it. That takes one round of messages. A callable ``init`` is given the Dask array.

    ``labels_`` is a Dask array. So is what ``predict`` and ``transform`` return for one. They take NumPy
    arrays too.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. ``sample_weight`` may be a Dask array or a NumPy one."""
        blocks, is_spherical = Blocks.of(X), as_bool(self.spherical, "spherical")
        clusters, weights = as_n_clusters(self.n_clusters, sum(blocks.sizes)), _split_weights(sample_weight, blocks)
        self._check_start(X)
        steps, tolerance = self._stopping_rule()
        as_n_jobs(self.n_jobs)
        kept = keep(
            task(in_block, start, Block, start, part, own, clusters, is_spherical)
            for start, part, own in zip(blocks.starts, blocks.parts, weights, strict=True)
        )
        fleet, source = Fleet(kept), as_random(self.random_state)

        def runs(progress: Callable[[int], object] | None) -> Iterator[Run]:
            for _ in range(self._count_starts(kmeans.RANDOM_STARTS)):
                yield self._run(
                    fleet, self._block_start(X, fleet, (clusters, blocks.columns), source), steps, tolerance, progress
                )

        best = self._best_of(runs, fleet.units.in_given_units)
        self._warn_of_missing_clusters(int(best.labels.sum()), clusters, best.has_converged)
        centres = shared(best.centres)
        parts = keep(task(Block.label, block, centres) for block in kept)
        self.labels_ = dask_array.concatenate(
            [dask_array.from_delayed(part, (size,), np.int32) for part, size in zip(parts, blocks.sizes, strict=True)]
        )
        self.inertia_ = fleet.units.in_given_units(best.inertia)
        self.n_iter_, self.converged_ = best.steps, best.has_converged
        self._keep_centres(None, best.centres)
        return self

    def _block_start(self, X: Any, fleet: Fleet, shape: tuple[int, int], source: Random) -> Floats:
        if not isinstance(self.init, str):
            return self._as_start(
                self.init(X, shape[0], random_state=source) if callable(self.init) else self.init, shape
            )
        is_greedy, seed = self.init == "k-means++", int(row_numbers(source, 2**31, 1)[0])
        sketches = fleet.ask(Block.sketch, shape[0], is_greedy, seed)
        rows, weights = map(np.concatenate, zip(*sketches, strict=True))
        if not is_greedy:
            return self._as_start(rows[weights.argsort(kind="stable")[: shape[0]]], shape)
        model = kmeans.KMeans(shape[0], spherical=self.spherical, random_state=source, max_iter=1, n_jobs=self.n_jobs)
        return model._start(
            Arranged(model._training_points(rows, weights)[0].steering(), shape[0], 2), shape[0], source
        )

    def _run(
        self, fleet: Fleet, centres: Floats, steps: int, tolerance: float, progress: Callable[[int], object] | None
    ) -> Run:
        """Its labels only say which clusters hold rows."""
        patience, step, has_converged, was_stopped = Patience(), 0, False, False
        while step < steps and not (has_converged or was_stopped):
            sent, step = shared(centres), step + 1
            tallies = fleet.ask(Block.step, sent)
            tolerance *= _mean_variance(tallies, fleet.units) if step == 1 and tolerance else 1
            reseeded = _reseed(fleet, sent, tallies, patience)
            means = _add_up(reseeded or tallies, centres)
            moved = (
                np.where(means.any(axis=1, keepdims=True), on_unit_sphere(means), centres) if self.spherical else means
            )
            has_settled = np.array_equal(moved, centres) or 0 < fleet.units.squares_between(moved, centres) <= tolerance
            centres, has_converged = moved, has_settled and not reseeded
            was_stopped = self.callback is not None and bool(self.callback(centres.copy()))
            if progress is not None:
                progress(step)
        inertias, in_use = zip(*fleet.ask(Block.judge, shared(centres)), strict=True)
        return Run(centres, np.any(in_use, axis=0), math.fsum(inertias), step, bool(has_converged), was_stopped, True)

    def _local(self) -> kmeans.KMeans:
        """A small copy, for tasks."""
        self._check_fitted()
        local = kmeans.KMeans(spherical=self._is_spherical, n_jobs=1)
        local._keep_centres(None, self._centres())
        return local

    def _by_blocks(self, method: Callable[..., Array], X: Any) -> Any:
        if X.shape[:1] == (0,):
            return dask_array.asarray(method(self._local(), X.compute()))
        local, blocks = self._local(), Blocks.of(X)
        model, like = shared(local), method(local, np.zeros((0, blocks.columns), X.dtype))
        parts = (
            task(in_block, start, method, model, part) for start, part in zip(blocks.starts, blocks.parts, strict=True)
        )
        return dask_array.concatenate(
            [
                dask_array.from_delayed(part, (size, *like.shape[1:]), like.dtype)
                for part, size in zip(parts, blocks.sizes, strict=True)
            ]
        )

    def predict(self, X: Any) -> Any:
        """The number of each row's nearest centre."""
        return self._by_blocks(kmeans.KMeans.predict, X) if isinstance(X, dask_array.Array) else super().predict(X)

    def transform(self, X: Any) -> Any:
        """The distance from each row to each centre."""
        return self._by_blocks(kmeans.KMeans.transform, X) if isinstance(X, dask_array.Array) else super().transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances from the rows to their nearest centres."""
        if not isinstance(X, dask_array.Array):
            return super().score(X, y, sample_weight)
        model, blocks = shared(self._local()), Blocks.of(X)
        parts = zip(blocks.starts, blocks.parts, _split_weights(sample_weight, blocks), strict=True)
        scores = compute(task(in_block, start, _score, model, part, own) for start, part, own in parts)
        if all(score is None for score in scores):
            raise ValueError(NO_WEIGHT)
        return float(sum(score or 0 for score in scores))

    def __getstate__(self) -> dict[str, Any]:
        """Labels on a cluster would not outlive it, so they are fetched."""
        state = super().__getstate__()
        return {**state, "labels_": np.asarray(state["labels_"])} if "labels_" in state else state


def _score(model: kmeans.KMeans, rows: Array, weights: Array | None) -> float | None:
    """None if the rows have no weight. They are checked even so."""
    has_weight = weights is None or bool(weights.any())
    score = model.score(rows, None, weights if has_weight else None)
    return score if has_weight else None


def _split_weights(weights: Any, blocks: Blocks) -> list[Any]:
    if weights is None:
        return [None] * len(blocks.parts)
    weights, count = dask_array.asarray(weights), sum(blocks.sizes)
    weights = weights if weights.ndim else dask_array.broadcast_to(weights, (count,))
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight must have a number for each of the {count} rows, but has shape {weights.shape}"
        )
    return list(weights.rechunk((tuple(blocks.sizes),)).to_delayed())


def _reseed(fleet: Fleet, centres: Any, tallies: list[Tally], patience: Patience) -> list[Tally]:
    """As on one machine: the step again, with one of the furthest rows in each empty cluster; or else nothing."""
    empty = np.flatnonzero(sum(tally.weights for tally in tallies) == 0)
    if not len(empty) or patience.has_run_out:
        return []
    squares, rows, inertias = zip(*fleet.ask(Block.furthest, centres, len(empty)), strict=True)
    if not patience.allows(len(empty), math.fsum(inertias)):
        return []
    furthest = pick_seeds(np.concatenate(squares), np.concatenate(rows), len(empty))
    return fleet.ask(Block.step, centres, shared((furthest, empty[: len(furthest)])))
