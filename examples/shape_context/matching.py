"""The distance between two digits, after Belongie, Malik and Puzicha (2002).

Points on one outline are matched to points on the other by their shape contexts: log-polar histograms of where the
other points lie. A thin-plate spline through the matches warps the first digit towards the second, and they are
matched again. What is left is judged by shape, by appearance, and by how far the spline had to bend.

Unlike the paper, this compares histograms by Hellinger's distance, which is a matrix product, and appearance by
gradients. Every setting was chosen on the validation split of recognise.py.
"""

import functools

import numpy as np
from images import SIDE, gradients
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

POINTS = 72
RINGS, SECTORS = 5, 12
ROUNDS = 3
DIRECTION_SHARE = 0.2  # of a match's cost
STIFFNESS = 20.0  # of the spline
OUTLIER_COST = 0.25  # a point whose match costs more has none, and stays where it is
WEIGHTS = np.array([0.1, 1, 9])  # of shape, appearance and bending
UNIT = 10.0  # pixels: about the mean distance between two points of a digit
PIXELS = np.indices((SIDE, SIDE), np.float32).reshape(2, -1).T


def outline(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points spread evenly where the ink is half dark, and the unit normal at each."""
    level, crossings = ndimage.zoom(image, 3, order=1) - 0.45 * image.max(), []
    for step in np.eye(2, dtype=int):
        here, there = level[: len(level) - step[0], : len(level) - step[1]], level[step[0] :, step[1] :]
        crosses = (here > 0) != (there > 0)
        crossings.append(np.argwhere(crosses) + np.outer(here[crosses] / (here - there)[crosses], step))
    places = (np.concatenate(crossings) * (SIDE - 1) / (len(level) - 1)) @ [1, 1j]
    chosen, gaps = [0], np.full(len(places), np.inf)
    while len(chosen) < POINTS:  # each as far as can be from those before
        chosen.append(np.minimum(gaps, np.abs(places - places[chosen[-1]]), out=gaps).argmax())
    points = np.c_[places[chosen].real, places[chosen].imag].astype(np.float32)
    return points, unit_length(sample(gradients(image), points).T)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-9))


def sample(images: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.array([ndimage.map_coordinates(image, points.T, order=1) for image in images])


def shape_contexts(points: np.ndarray) -> np.ndarray:
    """The root of each point's histogram, for each of some sets of points."""
    down, across = (points[:, None, :, axis] - points[:, :, None, axis] for axis in (0, 1))
    lengths = np.sqrt(down**2 + across**2)
    # Rings double in radius, from 1/8 to 2 times the mean distance. A point falls in the first of its own.
    rings = np.ceil(np.log2(np.maximum(8 * lengths / lengths.mean(axis=(1, 2), keepdims=True), 1))).clip(max=RINGS - 1)
    sectors = (np.arctan2(down, across) * np.float32(SECTORS / 2 / np.pi) + SECTORS / 2).clip(0, SECTORS - 1)
    owners = np.arange(len(points) * POINTS).reshape(-1, POINTS, 1)
    bins = owners * RINGS * SECTORS + (rings * SECTORS + sectors).astype(np.int32)
    counts = np.bincount(bins.ravel(), minlength=owners.size * RINGS * SECTORS).astype(np.float32)
    return np.sqrt(counts / POINTS).reshape(len(points), POINTS, -1)


@functools.lru_cache(8192)
def describe(pixels: bytes) -> tuple[np.ndarray, ...]:
    points, normals = outline(np.frombuffer(pixels, np.float32).reshape(SIDE, SIDE))
    return points, normals, shape_contexts(points[None])[0]


class Spline:
    """Thin-plate splines on one set of points. Each is linear in its targets, so one inverse serves every candidate."""

    def __init__(self, points: np.ndarray) -> None:
        self._points, self._origin = points, points.mean(axis=0)
        basis = self._basis(points)
        system = np.block([[basis + STIFFNESS * np.eye(POINTS, POINTS + 3)], [basis[:, POINTS:].T, np.zeros((3, 3))]])
        self._fit = np.linalg.inv(system)[:, :POINTS]
        self._bending = self._fit[:POINTS].T @ basis[:, :POINTS] @ self._fit[:POINTS]

    def _basis(self, places: np.ndarray) -> np.ndarray:
        squares = sum((places[:, None, axis] - self._points[:, axis]) ** 2 for axis in (0, 1)) / np.float32(UNIT**2)
        return np.c_[
            squares * np.log(squares + np.float32(1e-12)), np.ones(len(places)), (places - self._origin) / UNIT
        ]

    def carrier(self, places: np.ndarray) -> np.ndarray:
        """The matrix that takes the targets to where some places go."""
        return (self._basis(places) @ self._fit).astype(np.float32)

    def bending(self, targets: np.ndarray) -> np.ndarray:
        return (self._bending @ targets * targets).sum(axis=(1, 2)) / UNIT**2


def appearance(image: np.ndarray, warped: np.ndarray) -> np.ndarray:
    """The squared difference of gradients, in a small window around each pixel that may shift by one more."""
    own, others = gradients(image), np.pad(gradients(warped), [(0, 0), (0, 0), (1, 1), (1, 1)])
    window = (np.abs(np.subtract.outer(np.arange(SIDE), np.arange(SIDE))) <= 1).astype(np.float32)
    shifted = (others[..., down : down + SIDE, across : across + SIDE] for down in range(3) for across in range(3))
    least = np.min([window @ ((other - own[:, None]) ** 2).sum(axis=0) @ window for other in shifted], axis=0)
    return least.sum(axis=(1, 2)) / (9 * (own**2).sum())


def cost_terms(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Shape, appearance and bending, for each candidate image."""
    query, candidates = query.astype(np.float32), candidates.astype(np.float32)
    points, normals, contexts = (part[None] for part in describe(query.tobytes()))
    their_points, their_normals, their_contexts = map(
        np.array, zip(*(describe(one.tobytes()) for one in candidates), strict=True)
    )
    spline = Spline(points[0])
    to_points, along_outline = spline.carrier(points[0]), spline.carrier(points[0] + normals[0, :, ::-1] * [0.1, -0.1])
    for round_number in range(ROUNDS + 1):
        costs = (1 - DIRECTION_SHARE) * (1 - contexts @ their_contexts.swapaxes(1, 2))
        costs += DIRECTION_SHARE / 2 * (1 - normals @ their_normals.swapaxes(1, 2))
        if round_number < ROUNDS:
            costs = np.minimum(costs, OUTLIER_COST)
            matches = np.array([linear_sum_assignment(cost)[1] for cost in costs])[..., None]
            is_matched = np.take_along_axis(costs, matches, 2) < OUTLIER_COST
            targets = np.where(is_matched, np.take_along_axis(their_points, matches, 1), points)
            points = to_points @ targets
            normals = unit_length((along_outline @ targets - points)[..., ::-1] * np.float32([-1, 1]))
            contexts = shape_contexts(points)
    shape = costs.min(axis=1).mean(axis=1) + costs.min(axis=2).mean(axis=1)
    warped = np.array(
        [sample([image], places) for image, places in zip(candidates, spline.carrier(PIXELS) @ targets, strict=True)]
    )
    return np.c_[shape, appearance(query, warped.reshape(-1, SIDE, SIDE)), spline.bending(targets)]


def distance(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    return cost_terms(query, candidates) @ WEIGHTS
