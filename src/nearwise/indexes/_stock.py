"""What a searcher is made from, and what an index needs of its maker."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array
from nearwise._core import engine_arrays, engine_search
from nearwise._metrics import Metric

LAYOUT = 3  # of stored searchers. Raise it when their arrays change meaning: older ones are then built again.
_PADDING = 16  # of a frame's centre
NARROW_COLUMNS = 32  # below it an index has room for a second copy of its rows
_LEAST_ROWS_WITH_COPIES = 2048
_COPIES_IN_SAMPLE = 12  # among sqrt(n) rows: a typical row then has some 24 copies in all


class Arrays(Protocol):
    def __contains__(self, name: str, /) -> bool: ...

    def __getitem__(self, name: str, /) -> Array: ...


def expect(arrays: Arrays, name: str, dtype: str, shape: tuple[int, ...]) -> Array:
    array = np.require(arrays[name], requirements=["C", "A"])
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(f"its array {name} is {array.dtype} of shape {array.shape}, not {np.dtype(dtype)} of {shape}")
    return array


class Stored(NamedTuple):
    """What a source's ``stored`` gave, as read from a file."""

    values: dict[str, Any]
    arrays: Arrays
    prefix: str

    def parts(self, *names: str) -> dict[str, Array]:
        return {name: self.arrays[self.prefix + name] for name in names if self.prefix + name in self.arrays}

    def earlier_copies(self, stock: "Stock") -> NDArray[np.uint16] | None:
        name = self.prefix + "earlier_copies"
        return expect(self.arrays, name, "u2", stock.rows.shape[:1]) if name in self.arrays else None

    def frame(self, stock: "Stock") -> tuple[Array, float]:
        width = -(-stock.metric.image_columns(stock.rows.shape[1]) // _PADDING) * _PADDING
        return expect(self.arrays, self.prefix + "centre", "f8", (width,)), float(self.values["scale"])


def to_store(
    values: dict[str, Any], frame: tuple[Array, float] | None, **arrays: Array | None
) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays["centre"], scale = frame or (None, None)
    return {**values, "layout": LAYOUT, "scale": scale}, {name: one for name, one in arrays.items() if one is not None}


class Source(Protocol):
    @property
    def algorithm(self) -> str: ...

    @property
    def final(self) -> "engine_search.Searcher | None":
        """The searcher, once it will change no more."""

    def searcher_for(self, queries: int, n_jobs: int | None) -> "engine_search.Searcher":
        """The core's searcher, about to be given so many queries. Any work that was put off takes ``n_jobs``."""

    def stored(self) -> tuple[dict[str, Any] | None, dict[str, Array]]:
        """Plain values and arrays from which to make it again without the work."""


class Stock(NamedTuple):
    kernels: object
    rows: Array
    metric: Metric
    input_itemsize: int
    n_jobs: int | None

    def spare_bytes(self, earlier_copies: Array | None) -> int:
        """What the memory limits in docs/performance.md leave beside the rows."""
        count, columns = self.rows.shape
        given = self.rows.size * self.input_itemsize
        limit = 2 * given if columns < NARROW_COLUMNS or self.input_itemsize == 1 else 3 * given // 2
        limit += 12 * count if columns < NARROW_COLUMNS else 0
        held = self.rows.nbytes + (0 if earlier_copies is None else earlier_copies.nbytes)
        return max(limit - held - 16 * columns - 8192, 1 << 18)

    def has_common_copies(self) -> bool:
        if len(self.rows) < _LEAST_ROWS_WITH_COPIES:
            return False
        in_sample: list[int] = self._count_copies(self.rows[:: math.isqrt(len(self.rows))]).tolist()
        return sum(in_sample) >= _COPIES_IN_SAMPLE

    def earlier_copies(self) -> NDArray[np.uint16] | None:
        """How many equal rows precede each row, where that is often enough to slow searches."""
        return self._count_copies(self.rows) if self.has_common_copies() else None

    def _count_copies(self, rows: Array) -> NDArray[np.uint16]:
        counts = np.empty(len(rows), np.uint16)
        engine_arrays.count_earlier_copies(self.kernels, rows, counts)
        return counts


def spread_out(count: int, rows: int) -> NDArray[np.intp]:
    """Row numbers from a golden-ratio sequence: any first few are spread evenly, and follow no period."""
    return (np.arange(1, count + 1) * 0.6180339887498949 % 1 * rows).astype(np.intp)
