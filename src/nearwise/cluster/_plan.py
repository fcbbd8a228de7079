"""Choosing how points meet centres. Labels never depend on it.

Costs are in processor cycles for one point, and are set by the k-means benchmarks.
"""

import enum
import math

import numpy as np
from numpy.typing import NDArray

from nearwise import _config
from nearwise._arrays import Array

# Its twin is in the core's kernels/cluster_types.pxd.
Form = enum.IntEnum("Form", "EXACT_BLOCKS FLOAT_RECORDS CODE_RECORDS", start=0)

# Shares of the memory limit in docs/performance.md, beside the core's tables of sums.
_RECORD_BYTES, _RECORD_BYTES_PER_ROW = 144 << 20, 24
_BOUND_BYTES, _BOUND_BYTES_PER_ROW = 40 << 20, 16
_TREE_BYTES, _TREE_BYTES_PER_ROW = 160 << 20, 40

_PAIR_COSTS = {
    Form.EXACT_BLOCKS: (0.14, 0.04),
    Form.FLOAT_RECORDS: (1 / 29, 0.2),
    Form.CODE_RECORDS: (1 / 110, 0.36),
}  # a column; fixed
_MOST_BLOCK_COLUMNS = 16
_MOST_TREE_COLUMNS = 6
_CODED_COLUMNS = range(12, 32769)  # in more, products of codes could overflow
_SMALL_JOB_CYCLES = 30_000  # for all points together: less than it takes to set up the screen
_TREE_BUILD_COST = 68
_GREATEST_CELL = 1024
_CACHED_VALUES = 1 << 20
_GROUP_COST = 24  # the least that is worth a bound of its own
_LEAST_GROUP = 12
_MOST_GROUPS = 32
_MOST_SINGLES = 30  # groups of one centre: the core's span
_COLUMNS_PER_SINGLE = 4
_LEAST_GROUPED_CYCLES = 4e6  # of a whole step
_POWER_STEPS = 3
_SCREENED_SHARE = 0.6  # of the pairs, in later passes: bounds spare the rest


def _pair_cost(form: Form, columns: int) -> float:
    per_column, fixed = _PAIR_COSTS[form]
    return (columns * per_column + fixed) * _config.slowdown


def _float_reading_cost(rows: Array) -> float:
    return float(rows.shape[1] * (0.5 if rows.size < _CACHED_VALUES or rows.shape[1] < 64 else 0.9))


def _look_cost(columns: int) -> float:
    """Of each centre that codes leave in doubt, where a point has few."""
    return 30 + columns / 3


def codes_repay(looks: float, rows: Array, clusters: int, has_bounds: bool) -> bool:
    """Whether codes beat floats, if they leave a point so many centres in doubt."""
    columns, screened = rows.shape[1], clusters * (_SCREENED_SHARE if has_bounds else 1)
    saving = screened * (_pair_cost(Form.FLOAT_RECORDS, columns) - _pair_cost(Form.CODE_RECORDS, columns))
    look_cost: float = 45 + columns / 7  # less than _look_cost: a point's many looks share one reading of its row
    return looks * look_cost < saving + _float_reading_cost(rows)


def choose_form(rows: Array, clusters: int, passes: int, allows_blocks: bool) -> tuple[Form, int | None]:
    """The cheapest for so many passes; and if that is with a tree of the points, the rows that it need not sort."""
    count, columns = rows.shape
    costs: dict[tuple[Form, int | None], float] = {}
    if allows_blocks and columns <= _MOST_BLOCK_COLUMNS:
        costs[Form.EXACT_BLOCKS, None] = plain = 0.1 * columns * (columns + 8) + clusters * _pair_cost(
            Form.EXACT_BLOCKS, columns
        )
        if plain * count < _SMALL_JOB_CYCLES:
            return Form.EXACT_BLOCKS, None
        tree_bytes = columns * (rows.itemsize + 1) + 8
        if columns <= _MOST_TREE_COLUMNS and count * (tree_bytes - _TREE_BYTES_PER_ROW) <= _TREE_BYTES:
            candidates = min((1 + 1.5 * (32 * clusters / count) ** (1 / columns)) ** columns, clusters)
            filtering = candidates * _pair_cost(Form.EXACT_BLOCKS, columns) * max(columns - 2, 1) / 2
            cell = min(count // (clusters * passes), _GREATEST_CELL)
            costs[Form.EXACT_BLOCKS, cell] = _TREE_BUILD_COST / passes + filtering
    screened = 1 if passes == 1 else _SCREENED_SHARE
    floats = 14 + _float_reading_cost(rows) + max(clusters, 6) * _pair_cost(Form.FLOAT_RECORDS, columns)
    costs[Form.FLOAT_RECORDS, None] = (4 + columns / 3) / passes + screened * floats
    if columns in _CODED_COLUMNS:
        codes = 14 + columns / 8 + max(clusters, 6) * _pair_cost(Form.CODE_RECORDS, columns)
        doubts = (0.3 if passes == 1 else 1) * _look_cost(columns)
        costs[Form.CODE_RECORDS, None] = (24 + columns * 0.8) / passes + screened * (codes + doubts)
    return min(costs, key=costs.__getitem__)


def record_room(count: int) -> int:
    return _RECORD_BYTES + _RECORD_BYTES_PER_ROW * count


def choose_groups(form: Form, count: int, centres: NDArray[np.float64]) -> tuple[NDArray[np.int32] | None, int]:
    """An order of the centres in which each of so many equal runs lies close together."""
    (clusters, columns), room = centres.shape, (_BOUND_BYTES / count + _BOUND_BYTES_PER_ROW) / 4
    if clusters <= min(_MOST_SINGLES, columns / _COLUMNS_PER_SINGLE, room):
        return None, clusters  # a centre that moves far then loosens no bound but its own
    cost = _pair_cost(form, columns)
    groups = int(min(clusters / _LEAST_GROUP, clusters * cost / _GROUP_COST, _MOST_GROUPS, room))
    if form == Form.EXACT_BLOCKS or groups < 2 or count * clusters * cost < _LEAST_GROUPED_CYCLES:
        return None, 1
    size = math.ceil(clusters / groups / 6) * 6  # whole tiles, as in the core
    centred = centres - centres[0]
    scaled = (centred / max(np.abs(centred).max(), 1e-300)).astype(np.float32)
    return _bisected(scaled, np.arange(clusters, dtype=np.int32), size), groups


def _bisected(centres: NDArray[np.float32], numbers: NDArray[np.int32], size: int) -> NDArray[np.int32]:
    """Split across the principal axis, between whole groups. einsum starts no BLAS threads."""
    if len(numbers) <= size:
        return numbers
    part = centres[numbers]
    part -= part.mean(axis=0)
    places = part[:, np.einsum("ij,ij->j", part, part).argmax()]
    for _ in range(_POWER_STEPS):
        places = np.einsum("ij,j->i", part, np.einsum("i,ij->j", places / max(np.abs(places).max(), 1e-30), part))
    halves = np.split(numbers[places.argsort()], [math.ceil(len(numbers) / size) // 2 * size])
    return np.concatenate([_bisected(centres, half, size) for half in halves])
