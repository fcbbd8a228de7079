from typing import Any

import numpy as np
from numpy.typing import NDArray

ROWS_PER_BLOCK: int
LEAST_SCREENED_COLUMNS: int

class TreeSearcher:
    handle: object
    parts: dict[str, NDArray[Any]]
    holds_tiny_values: bool
    def __init__(
        self,
        kernels: object,
        rows: NDArray[Any],
        metric: object,
        earlier_copies: NDArray[np.uint16] | None,
        frame: tuple[NDArray[np.float64], float] | None,
        points: NDArray[Any],
        split_columns: NDArray[np.int32],
        has_balls: bool,
        has_blocks: bool,
        leaf_size: int,
        n_jobs: int | None,
        stored: tuple[dict[str, NDArray[Any]], bool] | None = None,
        unsplit_rows: int = 0,
    ) -> None: ...
    def with_metric(self, metric: object) -> TreeSearcher: ...
    def row_numbers(self) -> NDArray[np.int32]: ...
