"""Checked rows and their weights, in whichever form suits the work at hand."""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _config
from nearwise._arrays import Array
from nearwise._core import engine_frame, engine_labels, engine_lloyd, engine_tree
from nearwise._core.engine_points import PointSet
from nearwise._metrics import METRICS, Metric
from nearwise._rows import check_row_count, check_values
from nearwise._weights import as_weights, normalise
from nearwise.cluster import _plan
from nearwise.cluster._plan import Form

Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int32]
Frame: TypeAlias = tuple[Floats, float]

NO_DIRECTION = "X has only zero rows, or rows without weight, so spherical=True has no direction to go by"

_GREATEST_IN_UNITS = 300  # as a power of two: squares then have room above and below
_OFFSET_SPREADS = 1024  # a column further than this from zero is summed from an origin of its own
_MOST_AVERAGED_ROWS, _LEAST_AVERAGED_STEP = 3000, 8
_LEAST_AVERAGED_ROWS = 1000
_TYPICAL_SPREADS = 3
_TRIAL_ROWS = 256
_LEAST_TRIED_ROWS = 8192


def metric_for(is_spherical: bool) -> Metric:
    return METRICS["cosine" if is_spherical else "sqeuclidean"]


def nearest_by_pairs(rows: Array, centres: object, n_jobs: int | None) -> Labels | None:
    """Neither need be checked. None if either is unusual, or another way would be faster."""
    return engine_labels.label_by_pairs(_config.kernels, rows, centres, _config.slowdown, n_jobs)


class Points(NamedTuple):
    rows: Array
    metric: Metric
    n_jobs: int | None
    greatest: float = 1.0  # magnitude, once mapped
    weights: Floats | None = None  # at most 1...
    weight_exponent: int = 0  # ...since they were divided by 2 to this power

    @classmethod
    def checked(
        cls, X: Any, rows: Array, sample_weight: ArrayLike | None, is_spherical: bool, n_jobs: int | None
    ) -> "Points":
        check_row_count(len(rows), "X")
        metric, weights = metric_for(is_spherical), as_weights(sample_weight, len(rows))
        greatest = check_values(X, rows, "X", metric, n_jobs)
        exponent = 0 if weights is None else normalise(weights)
        return cls(rows, metric, n_jobs, 1.0 if is_spherical else greatest, weights, exponent)

    @property
    def unit_exponent(self) -> int:
        return min(_GREATEST_IN_UNITS - math.frexp(self.greatest)[1], 1000)

    def in_given_units(self, inertia: float) -> float:
        with np.errstate(over="ignore", under="ignore"):
            return float(np.ldexp(inertia, self.weight_exponent - 2 * self.unit_exponent))

    def subset(self, numbers: NDArray[np.int64]) -> "Points":
        return self._replace(rows=self.rows[numbers], weights=None if self.weights is None else self.weights[numbers])

    def steering(self) -> "Points":
        """As they act on centres: on the sphere, a zero row has no direction, and so no weight."""
        if not self.metric.mapping or self.rows[:, self.rows.shape[1] // 2].all():
            return self
        weights = np.where(self.rows.any(axis=1), 1.0 if self.weights is None else self.weights, 0.0)
        if not weights.any():
            raise ValueError(NO_DIRECTION)
        return self._replace(weights=weights)

    def choose_form(self, clusters: int, passes: int) -> tuple[Form, int | None]:
        return _plan.choose_form(self.rows, clusters, passes, allows_blocks=not self.metric.mapping)

    def frame_of(self, rows: Array) -> Frame:
        return engine_frame.find_frame(_config.kernels, rows, self.metric)

    def centred_on_mean(self, frame: Frame) -> Frame:
        """Codes' doubts grow with the centres' norms, and in wide rows a median's noise would make up most of those."""
        (middle, scale), step = frame, max(len(self.rows) // _MOST_AVERAGED_ROWS, _LEAST_AVERAGED_STEP)
        images = engine_frame.images_of(_config.kernels, self.rows[::step], self.metric, frame, self.n_jobs)
        is_typical = np.einsum("ij,ij->i", images, images) < _TYPICAL_SPREADS**2
        shift = np.einsum("i,ij->j", is_typical.astype(np.float32), images) / max(is_typical.sum(), 1)
        return middle + np.pad(shift.astype(np.float64) / scale, (0, len(middle) - len(shift))), scale

    def in_form(self, form: Form, frame: Frame | None, cell: int | None = None, room: int = 0) -> PointSet:
        """With a tree, if given the rows that it may leave together unsorted."""
        kernels, rows, tree = _config.kernels, self.rows, None
        if cell is not None:
            columns, leaf_size = np.arange(rows.shape[1], dtype=np.int32), engine_tree.ROWS_PER_BLOCK
            tree = engine_tree.TreeSearcher(
                kernels, rows, self.metric, None, None, rows, columns, False, True, leaf_size, self.n_jobs, None, cell
            )
        unit = math.ldexp(1, self.unit_exponent)
        return PointSet(kernels, rows, self.metric, frame, unit, self.weights, form, tree, room, self.n_jobs)

    def codes_pay(self, centres: Floats, frame: Frame, has_bounds: bool = False) -> bool:
        """Not if a sample shows that eight bits cannot tell near centres apart."""
        count = len(self.rows)
        if count < _LEAST_TRIED_ROWS:
            return True
        sample = self._replace(rows=self.rows[:: count // _TRIAL_ROWS][:_TRIAL_ROWS], weights=None)
        looks = engine_lloyd.nearest_centres(sample.in_form(Form.CODE_RECORDS, frame), centres, True)[1] / _TRIAL_ROWS
        return _plan.codes_repay(looks, self.rows, len(centres), has_bounds)

    def nearest(self, centres: Floats, unchecked: Any = None) -> Labels:
        """Pass the data that the rows came from if their values are yet to be checked."""
        if not len(self.rows):
            return np.empty(0, np.int32)
        if not self.metric.mapping and (labels := nearest_by_pairs(self.rows, centres, self.n_jobs)) is not None:
            return labels
        form, cell = self.choose_form(len(centres), 1)
        if unchecked is not None and (cell is not None or self.metric.mapping):
            return self.checked(unchecked, self.rows, None, bool(self.metric.mapping), self.n_jobs).nearest(centres)
        frame = None if form == Form.EXACT_BLOCKS else self.frame_of(centres)
        if frame and form == Form.CODE_RECORDS and not self.codes_pay(centres, frame):
            form = Form.FLOAT_RECORDS
        labels, _ = engine_lloyd.nearest_centres(self.in_form(form, frame, cell), centres, unchecked is not None)
        if labels is None:
            return self.checked(unchecked, self.rows, None, False, self.n_jobs).nearest(centres)
        return labels

    def means_by_nearest(self, centres: Floats) -> tuple[Floats, Floats, float]:
        """Each centre's points' mean, not scaled to length 1, and their weight as given; and the inertia, in units."""
        arranged = Arranged(self, len(centres), 1)
        lloyd = arranged.start_lloyd(centres, 0)
        lloyd.take_steps(1, False, None)
        means = lloyd.centres * lloyd.lengths[:, None] if self.metric.mapping else lloyd.centres
        with np.errstate(over="ignore"):
            weights = np.ldexp(lloyd.weights, self.weight_exponent)
        return means, weights, arranged.core.inertia(centres, lloyd.labels)

    def variance(self) -> float:
        """Of the average column, in units."""
        origin = np.zeros((1, self.rows.shape[1]))
        lloyd = Arranged(self, 1, 1).start_lloyd(origin, 1)
        lloyd.take_steps(1, False, None)
        return lloyd.variance

    def squares_between(self, a: Floats, b: Floats) -> float:
        """In units."""
        with np.errstate(over="ignore"):
            return float(np.square(np.ldexp(a - b, self.unit_exponent)).sum())

    def total_weight(self) -> float:
        return len(self.rows) if self.weights is None else float(self.weights.sum())

    def values(self, numbers: NDArray[np.int64]) -> Floats:
        """Of some rows, as mapped."""
        return self.in_form(Form.EXACT_BLOCKS, None).values(numbers)

    def inertia_in_units(self, centres: Floats, labels: Labels, errors: Floats | None = None) -> float:
        """``errors`` takes each row's squared distance."""
        return self.in_form(Form.EXACT_BLOCKS, None).inertia(centres, labels, errors)

    def inertia(self, centres: Floats, labels: Labels) -> float:
        """In the units given."""
        reaching = self._replace(greatest=max(self.greatest, float(np.abs(centres).max())))
        return reaching.in_given_units(reaching.inertia_in_units(centres, labels))


class Arranged:
    """Points in a form that repays many passes over them."""

    def __init__(self, points: Points, clusters: int, passes: int) -> None:
        self.points, self._medians = points, points.frame_of(points.rows)
        self.form, cell = points.choose_form(clusters, passes)
        has_codes = self.form == Form.CODE_RECORDS and passes > 1 and len(points.rows) >= _LEAST_AVERAGED_ROWS
        self._frame = points.centred_on_mean(self._medians) if has_codes else self._medians
        self._room = _plan.record_room(len(points.rows)) if passes > 1 else 0
        self.core = points.in_form(self.form, self._frame, cell, self._room)

    @functools.cached_property
    def _origin(self) -> Floats:
        """Summing from it keeps the digits of a column with a great offset.

        That subtraction is exact only for values within a factor of 2 of it, so a column with any other gets none.
        """
        (middle, scale), rows = self._medians, self.points.rows
        origin = np.zeros(len(middle))
        for j in () if self.points.metric.mapping else (np.abs(middle) > _OFFSET_SPREADS / scale).nonzero()[0]:
            if all(0.5 <= float(end) / middle[j] <= 2 for end in (rows[:, j].min(), rows[:, j].max())):
                origin[j] = middle[j]
        return origin

    def start_lloyd(self, centres: Floats, tolerance: float) -> engine_lloyd.Lloyd:
        if self.form == Form.CODE_RECORDS and not self.points.codes_pay(centres, self._frame, bool(self._room)):
            del self.core  # before its successor takes as much again
            self.form, self.core = (
                Form.FLOAT_RECORDS,
                self.points.in_form(Form.FLOAT_RECORDS, self._frame, None, self._room),
            )
        groups = _plan.choose_groups(self.form, len(self.points.rows), centres) if self._room else (None, 0)
        return engine_lloyd.Lloyd(self.core, centres, self._origin, *groups, tolerance)
