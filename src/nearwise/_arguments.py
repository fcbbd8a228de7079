"""Checks on scalar arguments."""

import contextlib
import numbers
import operator
from typing import Any

import numpy as np


def as_integer(value: Any, name: str) -> int:
    if not isinstance(value, (bool, np.bool_)):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise TypeError(f"{name} must be an integer, not {value!r}")


def as_bool(value: object, name: str) -> bool:
    if not (isinstance(value, (int, np.bool_, np.integer)) and value in (0, 1)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_real(value: object, name: str) -> float:
    if not isinstance(value, (float, int, numbers.Real)):  # the first two are found much sooner
        raise TypeError(f"{name} must be a real number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} has a magnitude beyond float64") from None


def as_count(value: Any, name: str, least: int = 1) -> int:
    count = value if type(value) is int else as_integer(value, name)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def as_non_negative(value: object, name: str) -> float:
    if not (real := as_real(value, name)) >= 0:
        raise ValueError(f"{name} must not be negative or NaN, but is {real}")
    return real


def as_k(given: Any, available: int, what: str, name: str = "k") -> int:
    k = as_count(given, name)
    if k > available:
        raise ValueError(f"{name}={k} is more than the {available} {what}")
    return k


def as_n_jobs(n_jobs: int | None, name: str = "n_jobs") -> int | None:
    if n_jobs is None:
        return None
    n_jobs = n_jobs if type(n_jobs) is int else as_integer(n_jobs, name)
    if n_jobs == 0:
        raise ValueError(f"{name} cannot be 0: pass a number of threads, or -1 or None for all")
    return n_jobs


def as_leaf_size(leaf_size: int | None, name: str = "leaf_size") -> int | None:
    return None if leaf_size is None else as_count(leaf_size, name)
