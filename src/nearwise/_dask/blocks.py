"""A Dask array as blocks of whole rows, and tasks on them."""

import importlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

try:
    dask: Any = importlib.import_module("dask")
    dask_array: Any = importlib.import_module("dask.array")
except ImportError as error:
    raise ImportError('nearwise.dask needs Dask: pip install "dask[array]"') from error


class Blocks(NamedTuple):
    parts: list[Any]  # each delayed, and none empty
    sizes: list[int]
    columns: int

    @classmethod
    def of(cls, X: Any) -> "Blocks":
        if not isinstance(X, dask_array.Array):
            raise TypeError(f"X must be a Dask array, as from dask.array.from_array, not {type(X).__name__}")
        if X.ndim != 2:
            raise ValueError(f"X must have two dimensions, rows by columns, but has shape {X.shape}")
        X = X if all(isinstance(length, int) for length in X.shape) else X.copy().compute_chunk_sizes()
        if 0 in X.shape:
            raise ValueError(f"X has no {'rows' if X.shape[1] else 'columns'}")
        X = X.rechunk({1: -1})
        pairs = [(part, size) for part, size in zip(X.to_delayed().ravel(), X.chunks[0], strict=True) if size]
        return cls([part for part, _ in pairs], [size for _, size in pairs], X.shape[1])

    @property
    def starts(self) -> list[int]:
        return [0, *itertools.accumulate(self.sizes)][:-1]


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function)(*arguments)


def shared(value: Any) -> Any:
    """One copy in the graph for all the tasks that take it, which Dask neither hashes nor looks into."""
    return dask.delayed(value, traverse=False)


def aligned(value: Any) -> Any:
    """An array that has crossed the network may start at any byte, which the core cannot read."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def keep(tasks: Iterable[Any]) -> list[Any]:
    """Their results stay where they were made. Any error is raised now."""
    kept = list(dask.persist(*tasks))
    compute(task(_touch, one) for one in kept)
    return kept


def _touch(value: object) -> None:
    pass


def compute(tasks: Iterable[Any]) -> list[Any]:
    return list(dask.compute(*tasks))


def in_block(start: int, make: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """An error's row number counts from the start of its block."""
    try:
        return make(*arguments, **options)
    except ValueError as error:
        raise ValueError(f"in the block that starts at row {start}: {error}") from None


def usable_threads() -> int:
    """Of the current scheduler."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if hasattr(client, "nthreads"):
        return max(sum(client.nthreads().values()), 1)  # type: ignore[union-attr]
    return int(dask.config.get("num_workers", None) or importlib.import_module("dask.system").CPU_COUNT)
