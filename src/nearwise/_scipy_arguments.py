"""The argument forms of SciPy's KD-tree."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arguments import as_integer, as_n_jobs, as_real
from nearwise._arrays import Array, as_real_array

_GREATEST_EPS = 1e-12


def as_workers(workers: int) -> int | None:
    if workers == -1 and os.cpu_count() is None:  # as SciPy does
        raise NotImplementedError("Cannot determine the number of cores, so workers cannot be -1")
    return as_n_jobs(1 if workers is True else workers, "workers")


def _as_rank(k: Any) -> int:
    return int(k) if isinstance(k, (float, np.floating)) and float(k).is_integer() else as_integer(k, "k")


def as_ranks(k: Any) -> tuple[Array | None, int]:
    """The listed ranks, if any, and the greatest."""
    if type(k) is int and k >= 1:
        return None, k
    if k is None:
        raise ValueError("k must be an integer or a sequence of integers")
    if np.ndim(k) == 0:
        ranks, count = None, _as_rank(k)
        least = count
    else:
        ranks = np.array([_as_rank(rank) for rank in k], np.intp)
        least, count = int(ranks.min(initial=1)), int(ranks.max(initial=1))
    if least < 1:
        raise ValueError(f"k must be at least 1, not {least}")
    return ranks, count


def as_broadcast_radii(r: ArrayLike, name: str, shape: tuple[int, ...], eps: float = 0) -> NDArray[np.float64]:
    """One radius, or one for each point of the shape."""
    if isinstance(r, (int, float)):
        least = as_real(r, name)
        radii = np.array((least,))
    else:
        given = as_real_array(r, name)
        radii = np.array(np.broadcast_to(given, shape) if given.ndim else given, np.float64, order="C").ravel()
        least = radii.min(initial=0)
    if not least >= 0:
        raise ValueError(f"{name} must not be negative or NaN, but has {least}")
    return radii * (1 + min(eps, _GREATEST_EPS)) if eps > 0 else radii
