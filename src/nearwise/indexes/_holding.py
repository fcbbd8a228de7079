"""An index's rows at one moment. A change makes a new holding, and leaves the old one fit to be searched.

The rows lie in up to three tiers, oldest first, each with a searcher of its own. New rows join the last, which is
small, and a tier that outgrows its limit is merged into the one before. So a row costs O(sqrt n) to add.

A removed row is only stamped with the number of that removal. Each holding knows the last number that counts for
it, so later ones can be written in place.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array
from nearwise._core import engine_search, engine_union
from nearwise.indexes._stock import Source

Numbers: TypeAlias = NDArray[np.int64]
Builder: TypeAlias = Callable[[Array], Source]

# Set by the benchmarks of changes.
_MOST_NEWEST_ROWS = 128
_MOST_REMOVED_SHARE = 0.25
_PRESENT = 255  # the stamp of a row that has not been removed


class Tier(NamedTuple):
    rows: Array
    source: Source
    numbers: int | Numbers = 0  # ascending; or only the first, if there are no gaps
    stamps: NDArray[np.uint8] | None = None
    last_removal: int = 0
    removed: int = 0
    is_borrowed: bool = False  # so it is not to be copied for the sake of speed

    @property
    def size(self) -> int:
        return len(self.rows) - self.removed

    def all_numbers(self) -> Numbers:
        return (
            self.numbers + np.arange(len(self.rows), dtype=np.int64) if isinstance(self.numbers, int) else self.numbers
        )

    def present(self) -> NDArray[np.bool_] | slice:
        return slice(None) if self.stamps is None else self.stamps > self.last_removal

    def places_of(self, numbers: Numbers) -> Numbers:
        """Of those among some ascending numbers that it holds, and has not removed."""
        if isinstance(self.numbers, int):
            places = numbers[(numbers >= self.numbers) & (numbers < self.numbers + len(self.rows))] - self.numbers
        else:
            places = self.numbers.searchsorted(numbers).clip(max=len(self.rows) - 1)
            places = places[self.numbers[places] == numbers]
        return places if self.stamps is None else places[self.stamps[places] > self.last_removal]

    def with_own_stamps(self) -> "Tier":
        """Numbered afresh."""
        stamps = np.ones(len(self.rows), np.uint8)
        stamps[self.present()] = _PRESENT
        return self._replace(stamps=stamps, last_removal=1)

    def without(self, places: Numbers) -> "Tier":
        """The caller restores the stamps if it does not publish the result."""
        tier = self.with_own_stamps() if self.stamps is None or self.last_removal + 1 == _PRESENT else self
        assert tier.stamps is not None
        tier.stamps[places] = tier.last_removal + 1
        return tier._replace(last_removal=tier.last_removal + 1, removed=tier.removed + len(places))

    def restore(self, places: Numbers) -> None:
        if self.stamps is not None:
            self.stamps[places] = _PRESENT


def merged(tiers: list[Tier], build: Builder, rows: Array | None = None, first_number: int = 0) -> Tier:
    """The tiers' present rows, and then any new ones."""
    parts = [(tier.rows[present], tier.all_numbers()[present]) for tier in tiers for present in [tier.present()]]
    if rows is not None:
        parts.append((rows, first_number + np.arange(len(rows), dtype=np.int64)))
    rows, numbers = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return Tier(rows, build(rows), int(numbers[0]) if numbers[-1] - numbers[0] == len(rows) - 1 else numbers)


class Holding:
    def __init__(self, tiers: list[Tier], next_number: int) -> None:
        self.tiers, self.next_number, self.size = tiers, next_number, sum(tier.size for tier in tiers)
        self.is_whole = len(tiers) == 1 and not tiers[0].removed  # one searcher has just its rows...
        self.is_plain = self.is_whole and next_number == self.size  # ...and numbers them as it does
        self.queries_seen = 0
        self.final: engine_search.Searcher | None = None  # its searcher, once that will change no more
        self.shortcut: Any = None

    def numbers(self) -> Numbers:
        return np.concatenate([tier.all_numbers()[tier.present()] for tier in self.tiers])

    def searcher_for(self, queries: int, n_jobs: int | None) -> "engine_search.Searcher":
        if self.final is not None:
            return self.final
        sources = [tier.source for tier in self.tiers]
        were_final = all(source.final is not None for source in sources)
        searcher = sources[0].searcher_for(queries, n_jobs) if self.is_plain else self.union(queries, n_jobs)
        self.final = searcher if were_final else None
        return searcher

    def union(
        self, queries: int, n_jobs: int | None, allowed: NDArray[np.bool_] | None = None
    ) -> "engine_search.Searcher":
        """``allowed`` has a flag for each number."""
        members: list[engine_union._Member] = []
        for tier in self.tiers:
            stamps, last_removal = tier.stamps, tier.last_removal
            if allowed is not None:
                flags = allowed[tier.all_numbers()]
                stamps, last_removal = (flags if stamps is None else flags & (stamps > last_removal)).view(np.uint8), 0
            members.append((tier.source.searcher_for(queries, n_jobs), tier.numbers, stamps, last_removal))
        return engine_union.UnionSearcher(members, self.next_number)

    def as_whole(self, build: Builder) -> "Holding":
        return self if self.is_whole or not self.size else Holding([merged(self.tiers, build)], self.next_number)

    def with_rows(self, rows: Array, build: Builder) -> "Holding":
        kept, joining, size = [tier for tier in self.tiers if tier.size], list[Tier](), len(rows)
        while kept and not kept[-1].is_borrowed:
            # The limit of a tier that would lie after these. Borrowed rows do not count, since nothing joins them.
            own = [tier.size for tier in kept if not tier.is_borrowed]
            limit = _MOST_NEWEST_ROWS if len(own) == 2 else math.isqrt(2 * _MOST_NEWEST_ROWS * own[0])
            if len(own) < 3 and size <= limit and own[-1] > max(_MOST_NEWEST_ROWS, size):
                break
            joining.insert(0, kept.pop())
            size += joining[0].size
        return Holding([*kept, merged(joining, build, rows, self.next_number)], self.next_number + len(rows))

    def without(self, places: list[Numbers], build: Builder) -> "Holding":
        """Given places in each tier. The last row of all stays, hidden, so that there is a searcher."""
        tiers = [tier.without(chosen) if len(chosen) else tier for tier, chosen in zip(self.tiers, places, strict=True)]
        rebuilt = functools.partial(_rebuilt_if_thin, build)
        return Holding([rebuilt(tier) for tier in tiers if tier.size] or tiers[-1:], self.next_number)


def _rebuilt_if_thin(build: Builder, tier: Tier) -> Tier:
    share = tier.removed / len(tier.rows)
    return (
        merged([tier], build)
        if share > (1 - _MOST_REMOVED_SHARE if tier.is_borrowed else _MOST_REMOVED_SHARE)
        else tier
    )
