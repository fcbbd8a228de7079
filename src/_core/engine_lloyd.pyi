import numpy as np
from nearwise._core.engine_points import PointSet
from nearwise._core.engine_search import _Floats, _Progress
from numpy.typing import NDArray

def nearest_centres(source: PointSet, centres: _Floats, checks_rows: bool) -> tuple[NDArray[np.int32] | None, int]: ...

class Lloyd:
    centres: _Floats
    assigned: _Floats
    labels: NDArray[np.int32]
    weights: _Floats
    lengths: _Floats
    steps: int
    has_moved: bool
    has_reseeded: bool
    has_empty: bool
    has_settled: bool
    variance: float
    def __init__(
        self,
        source: PointSet,
        centres: _Floats,
        origin: _Floats,
        order: NDArray[np.int32] | None,
        groups: int,
        tolerance: float,
    ) -> None: ...
    def take_steps(self, last_step: int, stops_if_empty: bool, progress: _Progress) -> None: ...
    def assign(self) -> None: ...
    def reseed(self, rows: NDArray[np.intp], clusters: NDArray[np.intp]) -> None: ...
