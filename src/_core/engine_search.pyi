from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

class Searcher(Protocol):
    handle: object

_Result = TypeVar("_Result")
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
def leaves_scanned(tree: Searcher, queries: NDArray[Any], k: int, n_jobs: int | None) -> int: ...
def tally_within(
    searcher: Searcher,
    queries: NDArray[Any],
    radii: _Floats,
    query_weights: _Floats | None,
    row_weights: _Floats | None,
) -> _Floats: ...

class Shortcut(Generic[_Result]):
    def __init__(self, searcher: Searcher, rows: int, greatest_value: float, result_type: type[_Result]) -> None: ...
    def nearest(self, query: object, k: object, n_jobs: int | None) -> _Result | None: ...
