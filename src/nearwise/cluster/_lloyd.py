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
    lloyd, inertia_to_beat = arranged.start_lloyd(start, tolerance), math.inf
    has_converged = was_stopped = False
    while lloyd.steps < most_steps and not (has_converged or was_stopped):
        lloyd.take_steps(most_steps if callback is None else lloyd.steps + 1, inertia_to_beat > 0, progress)
        inertia_to_beat = _reseed(arranged, lloyd, inertia_to_beat) if lloyd.has_empty else inertia_to_beat
        has_converged = lloyd.has_settled and not lloyd.has_reseeded
        was_stopped = callback is not None and bool(callback(lloyd.centres.copy()))
    has_moved = lloyd.has_moved
    if has_moved:
        lloyd.assign()
    inertia = arranged.core.inertia(lloyd.centres, lloyd.labels)
    return Run(
        lloyd.centres, lloyd.labels, inertia, lloyd.steps, has_converged, was_stopped, has_moved or lloyd.has_empty
    )


def _reseed(arranged: Arranged, lloyd: Lloyd, inertia_to_beat: float) -> float:
    """Give each empty cluster one of the rows that lie furthest from their centres.

    Returns the inertia before that, or 0 to give up. Each reseeding must lower it: where one did not,
    the rows differ from their centres only by rounding, and would change places for ever.
    """
    if inertia_to_beat == 0:
        return 0
    errors, weights = np.empty(len(lloyd.labels)), arranged.points.weights
    inertia = arranged.core.inertia(lloyd.assigned, lloyd.labels, errors)
    if inertia == 0 or inertia_to_beat <= inertia < math.inf:
        return 0
    if weights is not None:
        errors[weights == 0] = 0
    empty = np.flatnonzero(lloyd.weights <= 0)
    furthest, rows = topk(errors, len(empty), largest=True, n_jobs=arranged.points.n_jobs)
    rows = rows[furthest > 0]
    lloyd.reseed(rows, empty[: len(rows)])
    return inertia if inertia < math.inf else math.inf  # a start may be too far away to measure
