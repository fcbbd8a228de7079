from typing import Any

import numpy as np
from numpy.typing import NDArray

def find_frame(kernels: object, rows: NDArray[Any], kind: int) -> tuple[NDArray[np.float64], float]: ...

class Scanner:
    handle: object
    def __init__(
        self,
        kernels: object,
        rows: NDArray[Any],
        kind: int,
        p: float,
        frame: tuple[NDArray[np.float64], float] | None = None,
        coded: bool = False,
        basis: NDArray[np.float32] | None = None,
        room: int = 0,
        n_jobs: int | None = None,
    ) -> None: ...

class Selector:
    handle: object
    def __init__(self, kernels: object, array: NDArray[Any], largest: bool) -> None: ...
