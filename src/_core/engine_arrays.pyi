from typing import Any

from numpy.typing import NDArray

def take_in(
    kernels: object, source: NDArray[Any], copy: NDArray[Any] | None, by_row: bool, n_jobs: int | None
) -> tuple[float, float, bool]: ...
def count_earlier_copies(kernels: object, rows: NDArray[Any], counts: NDArray[Any]) -> None: ...
