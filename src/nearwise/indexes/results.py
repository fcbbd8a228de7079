"""What searches return."""

import enum
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise._arguments import as_integer

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Order(enum.IntEnum):
    """Of each query's hits, as the core knows it."""

    BY_DISTANCE = 0
    BY_ROW = 1
    AS_FOUND = 2


class Neighbors(NamedTuple):
    """Distances and row numbers, nearest first."""

    distances: NDArray[np.float64]
    indices: NDArray[np.int64]


class RadiusNeighbors:
    """The rows found within a radius: a sequence with the `Neighbors` of each query.

    Attributes
    ----------
    distances, indices : ndarray
        Flat: query after query, and nearest first within each.
    offsets : ndarray of shape (m + 1,)
        Query ``i`` has the places from ``offsets[i]`` up to ``offsets[i + 1]``.
    """

    def __init__(
        self, distances: NDArray[np.float64], indices: NDArray[np.int64], offsets: NDArray[np.int64], rows: int
    ) -> None:
        self.distances, self.indices, self.offsets, self._rows = distances, indices, offsets, rows

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Neighbors:
        query = as_integer(query, "the query's number")
        if not -len(self) <= query < len(self):
            raise IndexError(f"query {query} is out of range: there are {len(self)}")
        query %= len(self)
        hits = slice(self.offsets[query], self.offsets[query + 1])
        return Neighbors(self.distances[hits], self.indices[hits])

    def __iter__(self) -> Iterator[Neighbors]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"RadiusNeighbors({len(self):,} queries, {len(self.indices):,} hits)"

    def to_csr(self) -> "csr_array[np.float64, tuple[int, int]]":
        """A SciPy sparse array of distances, queries by rows. A distance of 0 is a stored entry."""
        from scipy.sparse import csr_array

        # SciPy sorts a matrix's arrays in place, so it must have its own.
        return csr_array((self.distances, self.indices, self.offsets), shape=(len(self), self._rows), copy=True)
