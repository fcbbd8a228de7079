"""Straightening digits, and describing them well enough to make a shortlist."""

import numpy as np
from scipy import ndimage

SIDE = 28
DIRECTIONS = 12
CELLS = 7  # along each side
PLACES = np.arange(SIDE) - (SIDE - 1) / 2


def deskewed(rows: np.ndarray) -> np.ndarray:
    """Images from 0 to 1, each sheared upright and centred by its moments."""
    images = rows.reshape(-1, SIDE, SIDE) / np.float32(255)
    for image in images:
        down, across = image.sum(axis=1) / image.sum(), image.sum(axis=0) / image.sum()
        centre = np.array([down @ PLACES, across @ PLACES])
        y, x = PLACES - centre[0], PLACES - centre[1]
        shear = np.array([[1, 0], [y @ image @ x / image.sum() / (down @ y**2), 1]])
        image[:] = ndimage.affine_transform(image, shear, centre - PLACES[0] + shear @ PLACES[[0, 0]], order=1)
    return images


def gradients(images: np.ndarray) -> np.ndarray:
    """Down and across, on a new first axis."""
    return np.array(np.gradient(ndimage.gaussian_filter(images, 0.5, axes=(-2, -1)), axis=(-2, -1)))


def direction_histograms(images: np.ndarray) -> np.ndarray:
    """How much of the outline runs in each direction, around each of a grid of cells."""
    pooling = np.exp(-(((PLACES - np.linspace(-9, 9, CELLS)[:, None]) / 1.8) ** 2) / 2).astype(np.float32)
    rows = []
    for batch in np.array_split(images, len(images) // 500 + 1):
        down, across = gradients(batch)
        turns, lengths = (
            np.arctan2(down, across) / np.float32(2 * np.pi) * DIRECTIONS % DIRECTIONS,
            np.hypot(down, across),
        )
        gaps = (np.abs(turns - direction) for direction in range(DIRECTIONS))
        votes = [pooling @ (lengths * np.maximum(1 - np.minimum(gap, DIRECTIONS - gap), 0)) @ pooling.T for gap in gaps]
        rows.append(np.sqrt(np.stack(votes, axis=1)).reshape(len(batch), -1))
    return np.concatenate(rows)
