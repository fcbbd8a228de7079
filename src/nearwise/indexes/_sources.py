"""Every way to search, by the name that users and files know it by."""

from collections.abc import Callable

from nearwise.indexes._scan import Scan
from nearwise.indexes._stock import Source, Stock, Stored
from nearwise.indexes._tree import Tree

# Each takes the leaf size that was asked for, and what a file holds of it, if any.
SOURCES: dict[str, Callable[[Stock, int | None, Stored | None], Source]] = {
    "brute": lambda stock, leaf_size, stored: Scan(stock, stored),
    "kd_tree": lambda stock, leaf_size, stored: Tree(stock, "kd_tree", leaf_size, stored),
    "ball_tree": lambda stock, leaf_size, stored: Tree(stock, "ball_tree", leaf_size, stored),
}
