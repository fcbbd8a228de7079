"""Indexes of rows, and what their searches return."""

from nearwise.indexes.brute_force import BruteForce
from nearwise.indexes.results import Neighbors, RadiusNeighbors

__all__ = ["BruteForce", "Neighbors", "RadiusNeighbors"]
