"""Indexes of rows, and what their searches return."""

from nearwise.indexes.kinds import BallTree, BruteForce, Index, KDTree
from nearwise.indexes.results import Neighbors, RadiusNeighbors

__all__ = ["BallTree", "BruteForce", "Index", "KDTree", "Neighbors", "RadiusNeighbors"]
