from typing import Any

import numpy as np
from numpy.typing import NDArray

def panel_layout(kernels: object) -> list[int]: ...

class Scanner:
    handle: object
    parts: dict[str, NDArray[Any]]
    error_ratio: float
    def __init__(
        self,
        kernels: object,
        rows: NDArray[Any],
        metric: object,
        earlier_copies: NDArray[np.uint16] | None = None,
        frame: tuple[NDArray[np.float64], float] | None = None,
        coded: bool = False,
        basis: NDArray[np.float32] | None = None,
        room: int = 0,
        n_jobs: int | None = None,
        stored: tuple[dict[str, NDArray[Any]], float] | None = None,
    ) -> None: ...

class Selector:
    handle: object
    def __init__(self, kernels: object, array: NDArray[Any], largest: bool) -> None: ...
