"""Estimates a scan's normals, then aligns a second scan to it by point-to-plane ICP."""

import numpy as np

import nearwise as nw

rng = np.random.default_rng(0)


def scan(count):
    """Noisy points on rolling ground."""
    x, y = rng.uniform(-1, 1, (2, count))
    return np.c_[x, y, 0.3 * np.sin(3 * x) * np.cos(2 * y) + 0.2 * x * y] + rng.normal(0, 5e-4, (count, 3))


def rotation_by(vector):
    """Rodrigues' formula: about the vector, by its length in radians."""
    angle, cross = np.linalg.norm(vector), np.cross(np.eye(3), vector)
    return np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross


def normals_of(points, index, k=15):
    """The direction in which each point's neighbours spread least."""
    patches = points[index.query(k=k).indices]
    patches -= patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][:, :, 0]


def align(moving, fixed, index, normals, steps=15):
    rotation, shift = np.eye(3), np.zeros(3)
    for _ in range(steps):
        moved = moving @ rotation.T + shift
        distances, nearest = (column[:, 0] for column in index.query(moved, max_distance=0.2))
        is_matched = np.isfinite(distances)
        points, targets, planes = moved[is_matched], fixed[nearest[is_matched]], normals[nearest[is_matched]]
        gaps = ((targets - points) * planes).sum(axis=1)
        step = np.linalg.lstsq(np.c_[np.cross(points, planes), planes], gaps, rcond=None)[0]
        turn = rotation_by(step[:3])
        rotation, shift = turn @ rotation, turn @ shift + step[3:]
    return rotation, shift, np.sqrt(np.mean(gaps**2))


fixed = scan(100_000)
moving = scan(20_000) @ rotation_by(np.radians(12) * np.array([0.6, 0, 0.8])).T + [0.05, -0.03, 0.02]

index = nw.Index(fixed)
rotation, shift, error = align(moving, fixed, index, normals_of(fixed, index))
print(f"{index} chose {index.algorithm}")
print(f"recovered a turn of {np.degrees(np.arccos((rotation.trace() - 1) / 2)):.1f} degrees, of the 12 applied")
print(f"the scans now lie {error:.4f} apart, with noise of 0.0005 in each")
