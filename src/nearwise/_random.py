"""Reading ``random_state`` as scikit-learn does, so that one seed draws the same numbers in both."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from nearwise._arguments import as_integer

Random: TypeAlias = "np.random.RandomState | np.random.Generator"
Seed: TypeAlias = "int | Random | None"

_spare: "list[np.random.RandomState]" = []  # making one takes longer than a small fit


def as_random(seed: Seed) -> Random:
    if seed is None:
        shared: Any = np.random.random
        source: Random = shared.__self__  # the one that np.random.seed seeds
        return source
    if isinstance(seed, (np.random.RandomState, np.random.Generator)):
        return seed
    if not 0 <= as_integer(seed, "random_state") < 2**32:
        raise ValueError(f"random_state must be from 0 to 2**32 - 1, not {seed}")
    try:
        state = _spare.pop()
    except IndexError:
        return np.random.RandomState(seed)
    state.seed(seed)
    return state


@contextlib.contextmanager
def borrowed_random(seed: Seed, *, is_shared: bool = False) -> Iterator[Random]:
    """For use only within the block, unless it ``is_shared`` with the user's code."""
    source = as_random(seed)
    yield source
    if isinstance(source, np.random.RandomState) and seed is not None and source is not seed and not is_shared:
        _spare.append(source)


def row_numbers(source: Random, rows: int, count: int) -> "np.typing.NDArray[np.int64]":
    """With replacement."""
    draw = source.integers if isinstance(source, np.random.Generator) else source.randint
    return draw(0, rows, count, dtype=np.int64)
