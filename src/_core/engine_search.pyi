from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

class Searcher(Protocol):
    handle: object

_Floats: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.int64]
_Progress: TypeAlias = Callable[[int], object] | None

def nearest(
    searcher: Searcher,
    queries: NDArray[Any] | None,
    k: int,
    max_distance: _Floats | None,
    allowed: NDArray[np.bool_] | None,
    n_jobs: int | None,
    progress: _Progress,
) -> tuple[_Floats, _Integers]: ...
def select(selector: Searcher, array: NDArray[Any], k: int, n_jobs: int | None) -> tuple[NDArray[Any], _Integers]: ...
def count_within(
    searcher: Searcher,
    queries: NDArray[Any] | None,
    radii: _Floats,
    allowed: NDArray[np.bool_] | None,
    n_jobs: int | None,
    progress: _Progress,
) -> _Integers: ...
def within(
    searcher: Searcher,
    queries: NDArray[Any] | None,
    radii: _Floats,
    allowed: NDArray[np.bool_] | None,
    n_jobs: int | None,
    progress: _Progress,
) -> tuple[_Floats, _Integers, _Integers]: ...
def pairs_within(searcher: Searcher, radii: _Floats, n_jobs: int | None, progress: _Progress) -> _Integers: ...
