from typing import Any

from numpy.typing import NDArray

def fill_pairwise(
    kernels: object,
    x: NDArray[Any],
    y: NDArray[Any],
    out: NDArray[Any],
    source_metric: object,
    care: int,
    n_jobs: int | None,
) -> bool: ...
def small_pairwise(
    kernels: object, x: object, y: object, source_metric: object, care: int, n_jobs: int | None
) -> NDArray[Any] | None: ...
