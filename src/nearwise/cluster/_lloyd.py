"""One run of Lloyd's algorithm. The core takes the steps, and returns here only for empty clusters and callbacks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise._core.engine_lloyd import Lloyd
from nearwise.cluster._points import Arranged, Floats, Labels, Points
from nearwise.selection import topk

_CANDIDATES_PER_SEED = 32


class Run(NamedTuple):
    centres: Floats
    labels: Labels
    inertia: float  # in the points' units
    steps: int
    has_converged: bool
    was_stopped: bool
    may_lack_clusters: bool


def run_lloyd(
    arranged: Arranged,
    start: Floats,
    most_steps: int,
    tolerance: float,
    callback: Callable[[Floats], object] | None,
    progress: Callable[[int], object] | None,
) -> Run:
    lloyd, patience = arranged.start_lloyd(start, tolerance), Patience()
    has_converged = was_stopped = False
    while lloyd.steps < most_steps and not (has_converged or was_stopped):
        last_step = most_steps if callback is None else lloyd.steps + 1
        lloyd.take_steps(last_step, stops_if_empty=not patience.has_run_out, progress=progress)
        if lloyd.has_empty and not patience.has_run_out:
            _reseed(arranged.points, lloyd, patience)
        has_converged = lloyd.has_settled and not lloyd.has_reseeded
        was_stopped = callback is not None and bool(callback(lloyd.centres.copy()))
    has_moved = lloyd.has_moved
    if has_moved:
        lloyd.assign()
    inertia = arranged.core.inertia(lloyd.centres, lloyd.labels)
    return Run(
        lloyd.centres, lloyd.labels, inertia, lloyd.steps, has_converged, was_stopped, has_moved or lloyd.has_empty
    )


class Patience:
    """Reseeding goes on while it leaves fewer empty clusters, or less inertia, than ever before.

    Otherwise the rows differ from their centres only by rounding, and would change places for ever.
    """

    def __init__(self) -> None:
        self._fewest_empty, self._least_inertia, self.has_run_out = math.inf, math.inf, False

    def allows(self, empty: int, inertia: float) -> bool:
        self.has_run_out = inertia == 0 or not (empty < self._fewest_empty or inertia < self._least_inertia)
        self._fewest_empty, self._least_inertia = min(self._fewest_empty, empty), min(self._least_inertia, inertia)
        return not self.has_run_out


def furthest_rows(
    points: Points, centres: Floats, labels: Labels, count: int
) -> tuple[Floats, NDArray[np.int64], float]:
    """Candidates for so many seeds, with weight and off their centres: squared distances and numbers; the inertia."""
    count *= _CANDIDATES_PER_SEED
    errors = np.empty(len(labels))
    inertia = points.inertia_in_units(centres, labels, errors)
    if points.weights is not None:
        errors[points.weights == 0] = 0
    squares, rows = topk(errors, min(max(count, 1), len(errors)), largest=True, n_jobs=points.n_jobs)
    found = min(count, np.count_nonzero(squares))
    return squares[:found], rows[:found], inertia


def pick_seeds(squares: Floats, rows: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """The furthest. A row as far as the one before may be its copy, whose cluster would empty again, so it waits."""
    order = (-squares).argsort(kind="stable")[: count * _CANDIDATES_PER_SEED]
    is_repeat = np.append(False, squares[order[1:]] == squares[order[:-1]])[: len(order)]
    return np.take(rows, order[is_repeat.argsort(kind="stable")[:count]])


def _reseed(points: Points, lloyd: Lloyd, patience: Patience) -> None:
    empty = np.flatnonzero(lloyd.weights <= 0)
    squares, rows, inertia = furthest_rows(points, lloyd.assigned, lloyd.labels, len(empty))
    if patience.allows(len(empty), inertia):
        rows = pick_seeds(squares, rows, len(empty))
        lloyd.reseed(rows, empty[: len(rows)])
