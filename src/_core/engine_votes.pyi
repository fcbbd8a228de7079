import numpy as np
from nearwise._core.engine_search import _Floats, _Integers
from numpy.typing import NDArray

_Neighbours = tuple[_Floats, _Integers, _Integers | None]

def weigh(neighbours: _Neighbours, weighting: int, row_weights: _Floats | None) -> _Floats: ...
def vote(
    neighbours: _Neighbours,
    weighting: int,
    row_weights: _Floats | None,
    stops: _Integers | None,
    codes: NDArray[np.int32],
    classes: int,
    class_weights: _Floats | None,
    prefers_nearest: bool,
    shares: _Floats | None,
    n_jobs: int | None,
) -> NDArray[np.int32]: ...
def average(
    neighbours: _Neighbours,
    weighting: int,
    row_weights: _Floats | None,
    stops: _Integers | None,
    targets: _Floats,
    n_jobs: int | None,
) -> _Floats: ...
def first_allowed(
    distances: _Floats,
    indices: _Integers,
    places: _Integers,
    allowed: NDArray[np.bool_] | None,
    left_out: _Integers | None,
    k: int,
) -> tuple[_Floats, _Integers, _Integers]: ...
