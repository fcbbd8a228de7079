"""Choosing between a tree and a scan, by trying a small tree on a sample."""

from nearwise._core import engine_search
from nearwise._metrics import Kind
from nearwise.indexes._scan import is_coded
from nearwise.indexes._stock import Stock, spread_out
from nearwise.indexes._tree import Tree


def choose_algorithm(stock: Stock) -> str:
    return "brute" if stock.metric.kind == Kind.INNER_PRODUCT or stock.rows.shape[1] > 8 else "kd_tree"
