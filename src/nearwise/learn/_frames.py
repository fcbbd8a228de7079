"""Reading pandas and polars DataFrames column by column, without importing either."""

import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearwise._arrays import Array, first_place


class Column(NamedTuple):
    label: Any
    values: Array
    is_categorical: bool  # by its dtype, whatever its values are


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def is_plainly_numeric(frame: Any) -> bool:
    if hasattr(type(frame), "collect"):
        raise TypeError("X is a lazy frame: pass X.collect()")
    if hasattr(frame, "iloc"):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes.array)
    return all(dtype.is_integer() or dtype.is_float() for dtype in frame.dtypes)


def row_labels(data: Any) -> Array | None:
    """A pandas index, unless it only numbers the rows."""
    if not hasattr(data, "iloc") or (getattr(data.index, "start", None), getattr(data.index, "step", None)) == (0, 1):
        return None
    return np.array(data.index)


def take_rows(data: Any, rows: Array) -> Any:
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "shape") else [data[row] for row in rows]


def is_missing(values: Array) -> Array:
    if values.dtype.kind != "O":
        return np.asarray(values != values)
    # pandas.NA compares as itself, and refuses to be a bool.
    return np.asarray(np.frompyfunc(lambda one: one is None or str(one != one) != "False", 1, 1)(values), bool)


def columns_of(data: Any, labels: tuple[Any, ...] | None = None) -> Iterator[Column]:
    """Of a DataFrame, or of rows that stand for one with those labels. Refuses missing values."""
    if hasattr(data, "iloc") and is_frame(data):
        parts = ((label, one.isna(), one, one.dtype.name == "category") for label, one in data.items())
    elif is_frame(data):
        parts = (
            (one.name, one.is_null(), one, str(one.dtype).startswith(("Categorical", "Enum")))
            for one in data.get_columns()
        )
    else:
        parts = ((label, is_missing(one), one, False) for label, one in zip(labels or (), data.T, strict=True))
    for label, gaps, series, is_categorical in parts:
        values, flags = np.asarray(series), np.asarray(gaps)
        if (values.dtype.kind in "mM" and not is_categorical) or values.ndim > 1:
            raise TypeError(f"X's column {label!r} holds {series.dtype}: turn it into numbers or categories")
        if (
            place := first_place(flags | np.isnan(values) if values.dtype.kind == "f" else flags, np.asarray)
        ) is not None:
            names = row_labels(data)
            row = f"row {place[0]}" + ("" if names is None else f" (labelled {names[place[0] :][:1].tolist()[0]!r})")
            raise ValueError(
                f"X has a missing value (NaN or null) in column {label!r}, {row}: fill it, or drop the row"
            )
        yield Column(label, values, is_categorical)


def holds_categories(column: Column) -> bool:
    """Text does, and objects that are all numbers do not."""
    if column.is_categorical or column.values.dtype.kind != "O":
        return column.is_categorical or column.values.dtype.kind in "US"
    kinds = set(map(type, column.values))
    if all(issubclass(kind, (numbers.Number, np.bool_)) for kind in kinds):
        return False
    if all(issubclass(kind, (str, bytes)) for kind in kinds):
        return True
    found = " and ".join(sorted(kind.__name__ for kind in kinds))
    raise TypeError(f"X's column {column.label!r} holds {found} values: it must hold only numbers, or only text")
