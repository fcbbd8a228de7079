from typing import Any

import numpy as np
from numpy.typing import NDArray

def label_by_pairs(
    kernels: object, rows: NDArray[Any], centres: object, slowdown: float, n_jobs: int | None
) -> NDArray[np.int32] | None: ...
