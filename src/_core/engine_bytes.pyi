from typing import Any

import numpy as np
from numpy.typing import NDArray

def aligned_bytes(size: int) -> NDArray[np.uint8]: ...
def checksum(source: NDArray[Any], copy: NDArray[np.uint8] | None, n_jobs: int | None) -> int: ...
