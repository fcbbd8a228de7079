"""Exact nearest-neighbour search, fast, with one answer everywhere."""

from nearwise._config import show_config
from nearwise._version import __version__
from nearwise.distances import pairwise_distances
from nearwise.indexes import BallTree, BruteForce, Index, KDTree, Neighbors, RadiusNeighbors
from nearwise.selection import topk

__all__ = [
    "BallTree",
    "BruteForce",
    "Index",
    "KDTree",
    "Neighbors",
    "RadiusNeighbors",
    "__version__",
    "pairwise_distances",
    "show_config",
    "topk",
]
