"""One run of Lloyd's algorithm. The core takes the steps, and returns here only for empty clusters and callbacks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearwise._core.engine_lloyd import Lloyd
from nearwise.cluster._points import Arranged, Floats, Labels
from nearwise.selection import topk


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
    lloyd, reseeder = arranged.start_lloyd(start, tolerance), _Reseeder(arranged)
    has_converged = was_stopped = False
    while lloyd.steps < most_steps and not (has_converged or was_stopped):
        last_step = most_steps if callback is None else lloyd.steps + 1
        lloyd.take_steps(last_step, stops_if_empty=not reseeder.has_given_up, progress=progress)
        if lloyd.has_empty and not reseeder.has_given_up:
            reseeder.fill_empty_clusters(lloyd)
        has_converged = lloyd.has_settled and not lloyd.has_reseeded
        was_stopped = callback is not None and bool(callback(lloyd.centres.copy()))
    has_moved = lloyd.has_moved
    if has_moved:
        lloyd.assign()
    inertia = arranged.core.inertia(lloyd.centres, lloyd.labels)
    return Run(
        lloyd.centres, lloyd.labels, inertia, lloyd.steps, has_converged, was_stopped, has_moved or lloyd.has_empty
    )


class _Reseeder:
    """Gives each empty cluster one of the rows that lie furthest from their centres, for as long as that helps.

    Where it leaves neither fewer empty clusters nor less inertia than ever before, the rows differ from their
    centres only by rounding, and would change places for ever.
    """

    def __init__(self, arranged: Arranged) -> None:
        self._arranged, self._fewest_empty, self._least_inertia = arranged, math.inf, math.inf
        self.has_given_up = False

    def fill_empty_clusters(self, lloyd: Lloyd) -> None:
        points, errors, empty = self._arranged.points, np.empty(len(lloyd.labels)), np.flatnonzero(lloyd.weights <= 0)
        inertia = self._arranged.core.inertia(lloyd.assigned, lloyd.labels, errors)
        self.has_given_up = inertia == 0 or not (len(empty) < self._fewest_empty or inertia < self._least_inertia)
        if self.has_given_up:
            return
        self._fewest_empty, self._least_inertia = min(self._fewest_empty, len(empty)), min(self._least_inertia, inertia)
        if points.weights is not None:
            errors[points.weights == 0] = 0
        furthest, rows = topk(errors, len(empty), largest=True, n_jobs=points.n_jobs)
        rows = rows[furthest > 0]
        lloyd.reseed(rows, empty[: len(rows)])
