from typing import Any

import numpy as np
from nearwise._core.engine_search import Searcher, _Floats, _Integers, _Progress
from numpy.typing import NDArray

def within(
    searcher: Searcher,
    queries: NDArray[Any] | None,
    radii: _Floats,
    allowed: NDArray[np.bool_] | None,
    order: int,
    n_jobs: int | None,
    progress: _Progress,
) -> tuple[_Floats, _Integers, _Integers]: ...
def pairs_within(
    searcher: Searcher, radii: _Floats, order: int, n_jobs: int | None, progress: _Progress
) -> _Integers: ...
