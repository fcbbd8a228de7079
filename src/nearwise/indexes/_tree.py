"""Making the searcher that walks a tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array
from nearwise._core import engine_frame, engine_tree
from nearwise._metrics import Mapping
from nearwise.indexes._stock import NARROW_COLUMNS, Stock, Stored, spread_out, to_store

LEAF_BLOCK = engine_tree.ROWS_PER_BLOCK
_COLUMNS_PER_BLOCK = 12  # wider rows get larger leaves, which keeps their nodes within 8 bytes a row
_GREATEST_LEAF = 4096
_MOST_LEAVES = 8**8
_MOST_SPLIT_COLUMNS = 32
_SPREAD_SAMPLE = 256  # rows


class Tree:
    def __init__(self, stock: Stock, algorithm: str, leaf_size: int | None, stored: Stored | None = None) -> None:
        self.algorithm, (kernels, rows, metric) = algorithm, stock[:3]
        has_images = metric.mapping not in (Mapping.UNMAPPED, Mapping.PERIODIC)
        dtype = "f" if has_images else leaf_dtype(stock)
        if stored is not None:
            self._restore(stock, stored, dtype, has_images)
            return
        self._copies = copies = stock.earlier_copies()
        self._frame = frame = engine_frame.find_frame(kernels, rows, metric) if has_images else None
        points = (
            engine_frame.images_of(kernels, rows, metric, frame, stock.n_jobs)
            if frame
            else rows.astype(dtype, copy=False)
        )

        width = points.shape[1]
        # Without room for a second copy of the points, leaves only list their rows.
        self.has_blocks = (
            width < 8
            or (width < NARROW_COLUMNS and points.itemsize <= stock.input_itemsize)
            or points.nbytes + 12 * len(rows) <= stock.spare_bytes(copies)
        )
        if leaf_size is None:
            leaf_size = LEAF_BLOCK * min(-(-width // _COLUMNS_PER_BLOCK), 3) if self.has_blocks else LEAF_BLOCK
        leaf_size = max(leaf_size, len(rows) // _MOST_LEAVES + 1)
        self.leaf_size = min(-(-leaf_size // LEAF_BLOCK) * LEAF_BLOCK, _GREATEST_LEAF)
        shape = (_split_columns(points), algorithm == "ball_tree", self.has_blocks, self.leaf_size)
        self.final = engine_tree.TreeSearcher(kernels, rows, metric, copies, frame, points, *shape, stock.n_jobs)

    def _restore(self, stock: Stock, stored: Stored, dtype: str, has_images: bool) -> None:
        (count, columns), parts = stock.rows.shape, stored.parts("nodes", "row_numbers", "blocks", "least_copies")
        self.leaf_size, self.has_blocks = stored.values["leaf_size"], "blocks" in parts
        if stock.metric.is_product:
            raise ValueError("its metric does not go with a tree")
        if (
            self.leaf_size not in range(LEAF_BLOCK, _GREATEST_LEAF + 1, LEAF_BLOCK)
            or count > self.leaf_size * _MOST_LEAVES
        ):
            raise ValueError(f"its leaf size is {self.leaf_size!r}")
        self._copies, self._frame = stored.earlier_copies(stock), stored.frame(stock) if has_images else None
        points = np.broadcast_to(
            np.zeros((), dtype), (count, stock.metric.image_columns(columns) if has_images else columns)
        )
        shape = (np.empty(0, np.int32), self.algorithm == "ball_tree", self.has_blocks, self.leaf_size)
        known = parts, bool(stored.values["has_tiny_values"])
        self.final = engine_tree.TreeSearcher(
            stock.kernels, stock.rows, stock.metric, self._copies, self._frame, points, *shape, None, known
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        values = {
            "algorithm": self.algorithm,
            "leaf_size": self.leaf_size,
            "has_tiny_values": self.final.holds_tiny_values,
        }
        return to_store(values, self._frame, earlier_copies=self._copies, **self.final.parts)

    def searcher_for(self, queries: int, n_jobs: int | None) -> engine_tree.TreeSearcher:
        return self.final


def leaf_dtype(stock: Stock) -> str:
    """Only float32 leaves are screened, so bytes and halves are widened where the input was as wide as that."""
    rows = stock.rows
    repays_widening = engine_tree.LEAST_SCREENED_COLUMNS <= rows.shape[1] < NARROW_COLUMNS and stock.input_itemsize >= 4
    if rows.dtype.char in ("fd" if repays_widening else "Befd"):
        return str(rows.dtype.char)
    return "fd"[rows.itemsize > 2]


def _split_columns(points: Array) -> NDArray[np.int32]:
    """All of them, or those that spread most: a tree is never deep enough to split along many."""
    if points.shape[1] <= _MOST_SPLIT_COLUMNS:
        return np.arange(points.shape[1], dtype=np.int32)
    sample = points[spread_out(min(_SPREAD_SAMPLE, len(points)), len(points))].astype(np.float64)
    spreads = np.abs(np.diff(sample, axis=0)).sum(axis=0)
    return np.sort(np.argsort(spreads)[-_MOST_SPLIT_COLUMNS:]).astype(np.int32)
