from typing import Any

import numpy as np
from nearwise._core.engine_tree import TreeSearcher
from numpy.typing import NDArray

class PointSet:
    def __init__(
        self,
        kernels: object,
        rows: NDArray[Any],
        metric: object,
        frame: tuple[NDArray[np.float64], float] | None,
        unit: float,
        weights: NDArray[np.float64] | None,
        form: int,
        tree: TreeSearcher | None,
        room: int,
        n_jobs: int | None,
    ) -> None: ...
    def inertia(
        self, centres: NDArray[np.float64], labels: NDArray[np.int32], errors: NDArray[np.float64] | None = None
    ) -> float: ...
    def values(self, rows: NDArray[np.int64]) -> NDArray[np.float64]: ...
