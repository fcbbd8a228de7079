"""From a table as its user holds it to rows of numbers: scaled, and with a one-hot feature for each category."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import SAFE_INTEGERS, Array, as_real_array
from nearwise._estimator import as_samples
from nearwise._labels import column_labels
from nearwise._metrics import METRICS
from nearwise._rows import check_row_count, check_values
from nearwise.learn._frames import Column, columns_of, holds_categories, is_frame, is_plainly_numeric
from nearwise.learn._scaling import fit_scale

_MOST_ONE_HOT_VALUES = 1 << 28  # 2 GB
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_NUMBERS_PER_WORD = 10  # among different values: a column of measurements with a mark for gaps, such as "?"
_ANY_METRIC = METRICS["euclidean"]


class Table(NamedTuple):
    """Checked, but not yet spread out: that is done for a chunk of rows at a time."""

    numbers: Array
    codes: NDArray[np.int32] | None = None  # for each categorical column: a category's number, or -1


class Features(NamedTuple):
    labels: tuple[Any, ...] | None  # of the columns
    categories: dict[int, list[Any]]  # of each categorical column, by its place
    scaling: NDArray[np.float64] | None  # of the other columns

    @classmethod
    def learn(cls, X: Any, scale: str | None, n_jobs: int | None) -> tuple["Features", Table]:
        categories, is_mixed = {}, is_frame(X) and not is_plainly_numeric(X)
        if is_mixed:
            columns = enumerate(columns_of(X))
            categories = {place: _categories_of(column) for place, column in columns if holds_categories(column)}
        features = cls(column_labels(X), categories, None)
        table = features._read_columns(X) if is_mixed else features.read(X, n_jobs)
        if not len(table.numbers):
            raise ValueError("X has no rows to learn from")
        return features._replace(scaling=None if scale is None else fit_scale(table.numbers, scale)), table

    def read(self, X: Any, n_jobs: int | None) -> Table:
        """The caller checks the number of columns first where there are categories."""
        if self.categories:
            return self._read_columns(X if is_frame(X) else np.asarray(X, object))
        try:
            rows = as_samples(X)
            check_row_count(len(rows), "X")
            check_values(X, rows, "X", _ANY_METRIC, n_jobs)
        except (TypeError, ValueError):
            if is_frame(X):
                self._read_columns(X)  # which names the column
            raise
        return Table(rows)

    def extended(self, table: Table, X: Any, scale: str | None, n_jobs: int | None) -> tuple["Features", Table]:
        """What `learn` would give for the table's rows followed by those of X, which `read` has passed."""
        columns = list(columns_of(X if is_frame(X) else np.asarray(X, object), self.labels)) if self.categories else []
        grown = {place: _sorted({*known, *columns[place].values.tolist()}) for place, known in self.categories.items()}
        features = Features(self.labels, grown, None)
        more, codes = features.read(X, n_jobs), None
        if table.codes is not None and more.codes is not None:
            renumbered = (
                _codes_of(Column(None, np.fromiter(self.categories[place], object), True), grown[place])
                for place in grown
            )
            codes = np.vstack(
                [np.column_stack([new[old] for new, old in zip(renumbered, table.codes.T, strict=True)]), more.codes]
            )
        numbers = np.concatenate([table.numbers, more.numbers])
        return features._replace(scaling=None if scale is None else fit_scale(numbers, scale)), Table(numbers, codes)

    def _read_columns(self, X: Any) -> Table:
        numbers = np.empty((len(X), X.shape[1] - len(self.categories)))
        codes, seen = np.empty((len(X), len(self.categories)), np.int32), 0
        for place, column in enumerate(columns_of(X, self.labels)):
            if place in self.categories:
                codes[:, seen] = _codes_of(column, self.categories[place])
                seen += 1
            else:
                name = f"X's column {column.label!r}"
                numbers[:, place - seen] = values = as_real_array(column.values, name)
                if not np.abs(numbers[:, place - seen]).max(initial=0) < SAFE_INTEGERS:
                    check_values(values, np.ascontiguousarray(values), name, _ANY_METRIC, 1)
        return Table(numbers, codes if self.categories else None)

    @property
    def changes_rows(self) -> bool:
        return self.scaling is not None or bool(self.categories)

    def width(self, table: Table) -> int:
        return int(table.numbers.shape[1]) + sum(map(len, self.categories.values()))

    def rows(self, table: Table, chosen: slice | Array = slice(None)) -> Array:
        """The numeric columns come first."""
        numbers = table.numbers[chosen]
        if self.scaling is None and not self.categories:
            return numbers
        rows, start = np.zeros((len(numbers), self.width(table))), numbers.shape[1]
        rows[:, :start] = numbers
        if self.scaling is not None:
            rows[:, :start] -= self.scaling[0]
            rows[:, :start] /= self.scaling[1]
        for codes, categories in zip(
            () if table.codes is None else table.codes[chosen].T, self.categories.values(), strict=True
        ):
            known = np.flatnonzero(codes >= 0)
            rows[known, start + codes[known]] = 1
            start += len(categories)
        return rows


def _categories_of(column: Column) -> list[Any]:
    categories = set(column.values.tolist())
    if len(categories) * len(column.values) > _MOST_ONE_HOT_VALUES and len(categories) > 100:
        raise ValueError(
            f"X's column {column.label!r} has {len(categories):,} different values, too many for a feature each: "
            "drop it, make it the index, or group its values"
        )
    words = [] if column.is_categorical else [one for one in categories if not _NUMBER.fullmatch(str(one))]
    if 0 < _NUMBERS_PER_WORD * len(words) <= len(categories):
        raise ValueError(
            f"X's column {column.label!r} is text, but holds numbers apart from a few such as {min(words)!r}: "
            "turn it into numbers, or give it a categorical dtype"
        )
    return _sorted(categories)


def _sorted(categories: set[Any]) -> list[Any]:
    return sorted(categories, key=str)


def _codes_of(column: Column, categories: list[Any]) -> NDArray[np.int32]:
    values, lookup = column.values.tolist(), dict(zip(categories, itertools.count()))
    codes = np.fromiter(map(lookup.get, values, itertools.repeat(-1)), np.int32, len(values))
    unseen = {isinstance(values[row], str): values[row] for row in np.flatnonzero(codes < 0)}
    if unseen and (others := unseen.keys() - {isinstance(one, str) for one in categories}):
        found = unseen[others.pop()]
        raise TypeError(
            f"X's column {column.label!r} has {found!r}, but in training held values like {categories[0]!r}"
        )
    return codes
