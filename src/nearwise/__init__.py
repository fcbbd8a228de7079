"""Exact nearest-neighbour search and k-means, fast, with one answer everywhere."""

from nearwise._config import show_config
from nearwise._sklearn import ConvergenceWarning, NotFittedError
from nearwise._version import __version__
from nearwise.cluster import KMeans, MiniBatchKMeans, kmeans_plusplus
from nearwise.distances import pairwise_distances
from nearwise.indexes import BallTree, BruteForce, Index, KDTree, Neighbors, RadiusNeighbors
from nearwise.selection import topk

__all__ = [
    "BallTree",
    "BruteForce",
    "ConvergenceWarning",
    "Index",
    "KDTree",
    "KMeans",
    "MiniBatchKMeans",
    "Neighbors",
    "NotFittedError",
    "RadiusNeighbors",
    "__version__",
    "kmeans_plusplus",
    "pairwise_distances",
    "show_config",
    "topk",
]
