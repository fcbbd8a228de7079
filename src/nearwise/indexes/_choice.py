"""Choosing between a KD-tree and a scan, by counting the leaves that trial queries reach.

That count follows the rows' intrinsic dimension, whatever their number of columns. A ball tree is
never chosen: its looser bounds lose to one of the other two on every benchmark.
"""

import math
from typing import Any

from nearwise import _config
from nearwise._arrays import Array
from nearwise._core import engine_search
from nearwise._metrics import Kind
from nearwise.indexes._scan import Scan, is_coded
from nearwise.indexes._stock import NARROW_COLUMNS, Source, Stock, spread_out
from nearwise.indexes._tree import LEAF_BLOCK, Tree, leaf_dtype

# Costs are in processor cycles for one query. All are set by the Index cases of the benchmarks.
_ALWAYS_TREE_COLUMNS = 7
_SAMPLE_ROWS = 2048
_TRIALS = 32
_FIRST_TRIALS = 4  # which spare the rest where a tree is hopeless
_TRIAL_K = 8
_LEAST_LEAVES = 6  # that a query reaches, unless that is over a quarter of them
_DOUBT = 2  # how far a sample's forecast may be off
_CACHED_BYTES = 8 << 20
_LEAST_TRIED_ROWS = 256
_QUERIES_UNTIL_TRIAL = 800  # for a small index: scanning for these takes about twice as long as a trial
_QUERIES_PER_CALL = 24  # that each call counts for besides: until the choice, calls take no shortcut


def choose_source(stock: Stock, leaf_size: int | None) -> Source:
    count, columns = stock.rows.shape
    if stock.metric.is_product:
        return Scan(stock)
    if columns <= _ALWAYS_TREE_COLUMNS:
        return Tree(stock, "kd_tree", leaf_size)
    scan_cost, has_blocks = _scan_cost(stock), columns < NARROW_COLUMNS
    least_leaves = min(_LEAST_LEAVES, count / LEAF_BLOCK / 4)
    if count < _LEAST_TRIED_ROWS or _tree_cost(stock, LEAF_BLOCK, has_blocks, least_leaves) >= 0.8 * scan_cost:
        return Scan(stock)
    if count <= _SAMPLE_ROWS:
        return _Postponed(stock, leaf_size)
    if count < 4 * _SAMPLE_ROWS or _is_forecast_under(stock, (_DOUBT if has_blocks else 1) * scan_cost):
        return _winning_tree(stock, leaf_size) or Scan(stock)
    return Scan(stock)


class _Postponed:
    """A small index, which scans until it has had enough queries to repay trying a tree, or is asked its choice.

    Threads that race here may each make the trial, and any outcome gives the same answers.
    """

    def __init__(self, stock: Stock, leaf_size: int | None) -> None:
        self._stock, self._leaf_size, self._queries, self._has_chosen = stock, leaf_size, 0, False
        self._source: Source = Scan(stock)

    def _choose(self) -> Source:
        if not self._has_chosen:
            self._source = _winning_tree(self._stock._replace(n_jobs=1), self._leaf_size) or self._source
            self._has_chosen = True
        return self._source

    @property
    def algorithm(self) -> str:
        return self._choose().algorithm

    @property
    def final(self) -> "engine_search.Searcher | None":
        return self._source.final if self._has_chosen else None

    def searcher_for(self, queries: int, n_jobs: int | None) -> "engine_search.Searcher":
        self._queries += queries + _QUERIES_PER_CALL
        return (self._choose() if self._queries >= _QUERIES_UNTIL_TRIAL else self._source).searcher_for(queries, n_jobs)

    def stored(self) -> tuple[dict[str, Any] | None, dict[str, Array]]:
        return self._choose().stored()


def _winning_tree(stock: Stock, leaf_size: int | None) -> Tree | None:
    tree, scan_cost = Tree(stock, "kd_tree", leaf_size), _scan_cost(stock)

    def cost(trials: int) -> float:
        return _tree_cost(stock, tree.leaf_size, tree.has_blocks, _leaves_reached(tree, stock, trials))

    return tree if cost(_FIRST_TRIALS) < 2 * _DOUBT * scan_cost and cost(_TRIALS) < scan_cost else None


def _scan_cost(stock: Stock) -> float:
    (count, columns), metric = stock.rows.shape, stock.metric
    width = metric.image_columns(columns)
    if is_coded(metric, columns):
        pair_cost = 0.15 + min(max(width, 16), 96) / 85  # wide rows that suit a tree also suit a basis
    else:
        pair_cost = 0.06 + width / (2 if metric.kind == Kind.MINKOWSKI else 20)
    return 1800 + 50 * math.sqrt(count) + float(count * pair_cost) * _config.slowdown


def _tree_cost(stock: Stock, leaf_size: int, has_blocks: bool, leaves: float) -> float:
    columns: int = stock.rows.shape[1]
    measuring = columns * (2 if stock.metric.kind == Kind.MINKOWSKI else stock.rows.itemsize / 8)
    row_cost = (
        columns / (4.5 if stock.metric.mapping or leaf_dtype(stock) == "f" else 2.8) if has_blocks else 20 + measuring
    )
    leaf_cost = (80 + leaf_size * row_cost) * (1.8 if stock.rows.nbytes > _CACHED_BYTES else 1)
    return (1200 if has_blocks else 2500) + leaves * leaf_cost


def _leaves_reached(tree: Tree, stock: Stock, count: int = _TRIALS) -> float:
    trials = stock.rows[spread_out(count, len(stock.rows))]
    return engine_search.leaves_scanned(tree.final, trials, _TRIAL_K, stock.n_jobs) / count


def _is_forecast_under(stock: Stock, limit: float) -> bool:
    """The whole tree's cost, from how it grows between samples.

    Clusters look easy until a sample has many rows of each, so where a tree is dear to build the samples grow.
    """
    (count, columns), size = stock.rows.shape, _SAMPLE_ROWS

    def leaves_in_sample(size: int) -> float:
        sample = stock._replace(rows=stock.rows[spread_out(size, count)])
        return _leaves_reached(Tree(sample, "kd_tree", LEAF_BLOCK), sample)

    many = leaves_in_sample(size // 4)
    while True:
        few, many = many, leaves_in_sample(size)
        power = max(math.log(many / few, 4), 0) ** 2 * 0.8  # growth slows once a tree prunes at all
        if _tree_cost(stock, LEAF_BLOCK, columns < NARROW_COLUMNS, many * (count / size) ** power) >= limit:
            return False
        size *= 4
        if columns < NARROW_COLUMNS or 4 * size > count:
            return True
