from typing import Any

from nearwise._core.engine_search import _Floats, _Integers, _Progress
from numpy.typing import NDArray

def open_capsule(capsule: object) -> tuple[str, int, int]: ...
def measure_candidates(
    rows: NDArray[Any],
    queries: NDArray[Any],
    candidates: _Integers,
    function: int,
    takes_data: bool,
    data: int,
    n_jobs: int | None,
    progress: _Progress,
) -> _Floats: ...
