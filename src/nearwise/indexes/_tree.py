"""Making the searcher that walks a tree."""

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array
from nearwise._core import engine_scan, engine_tree
from nearwise._metrics import Mapping
from nearwise.indexes._stock import NARROW_COLUMNS, Stock, spread_out

LEAF_BLOCK = engine_tree.ROWS_PER_BLOCK
_COLUMNS_PER_BLOCK = 12  # wider rows get larger leaves, which keeps their nodes within 8 bytes a row
_GREATEST_LEAF = 4096
_MOST_LEAVES = 8**8
_MOST_SPLIT_COLUMNS = 32
_SPREAD_SAMPLE = 256  # rows


class Tree:
    def __init__(self, stock: Stock, algorithm: str, leaf_size: int | None) -> None:
        self.algorithm = algorithm
        kernels, rows, metric = stock[:3]
        frame, points, copies = None, rows, stock.earlier_copies()
        if metric.mapping not in (Mapping.UNMAPPED, Mapping.PERIODIC):
            frame = engine_scan.find_frame(kernels, rows, metric)
            points = engine_scan.images_of(kernels, rows, metric, frame, stock.n_jobs)
        elif rows.dtype.char not in "Befd":  # the dtypes that leaves can hold
            points = rows.astype(np.float32 if rows.itemsize <= 2 else np.float64)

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

    def searcher_for(self, queries: int) -> engine_tree.TreeSearcher:
        return self.final


def _split_columns(points: Array) -> NDArray[np.int32]:
    """All of them, or those that spread most: a tree is never deep enough to split along many."""
    if points.shape[1] <= _MOST_SPLIT_COLUMNS:
        return np.arange(points.shape[1], dtype=np.int32)
    sample = points[spread_out(min(_SPREAD_SAMPLE, len(points)), len(points))].astype(np.float64)
    spreads = np.abs(np.diff(sample, axis=0)).sum(axis=0)
    return np.sort(np.argsort(spreads)[-_MOST_SPLIT_COLUMNS:]).astype(np.int32)
