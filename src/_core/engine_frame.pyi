from typing import Any

import numpy as np
from numpy.typing import NDArray

def find_frame(kernels: object, rows: NDArray[Any], metric: object) -> tuple[NDArray[np.float64], float]: ...
def images_of(
    kernels: object, rows: NDArray[Any], metric: object, frame: tuple[NDArray[np.float64], float], n_jobs: int | None
) -> NDArray[np.float32]: ...
