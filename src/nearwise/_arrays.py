"""Turning whatever users hold into arrays that the core can read, with every value unchanged."""

import numbers
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

SAFE_INTEGERS = 2.0**53  # float64 holds every integer below this
_BLOCK_VALUES = 1 << 20


def describe_place(place: tuple[int, ...]) -> str:
    if len(place) == 2:
        return f"row {place[0]}, column {place[1]}"
    return f"position {', '.join(map(str, place or (0,)))}"


def first_place(array: Array, test: Callable[[Array], Array]) -> tuple[int, ...] | None:
    """Where an elementwise test first holds, found without a temporary the size of the array."""
    if array.ndim == 0:
        return () if test(array) else None
    step = _BLOCK_VALUES * len(array) // max(array.size, 1) + 1
    for start in range(0, len(array), step):
        found = test(array[start : start + step])
        if found.any():
            row, *rest = map(int, np.unravel_index(found.argmax(), found.shape))
            return (start + row, *rest)
    return None


def as_real_array(data: Any, name: str) -> Array:
    """An aligned, native array of bools, integers or floats. It is ``data`` itself where that is one."""
    array = data if type(data) is np.ndarray else _convert(data, name)
    kind = array.dtype.kind
    if kind not in "fiub":
        if kind != "O":
            what = {"c": "complex data", "U": "text", "S": "text"}.get(kind, str(array.dtype))
            raise TypeError(f"{name} must hold real numbers, not {what}")
        return _convert_objects(array, name)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def _convert(data: Any, name: str) -> Array:
    kind = type(data)  # a DataFrame looks among its columns for any attribute that it lacks
    if hasattr(kind, "toarray") or hasattr(kind, "todense"):
        raise TypeError(f"{name} is a sparse matrix, which is not supported: pass a dense array, as from .toarray()")
    try:
        array = np.asarray(data.to_numpy() if hasattr(kind, "iloc") else data)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    for label, dtype in data.schema.items() if hasattr(kind, "collect_schema") else ():
        if dtype.is_temporal():  # polars would pass these as numbers
            raise TypeError(f"{name} must hold real numbers, but its column {label!r} holds {dtype}")
    is_sequence = isinstance(data, (list, tuple))
    if any(hasattr(one, "recordmask") for one in (set(map(type, data)) if is_sequence else [kind])):
        place = first_place(np.ma.getmaskarray(np.ma.asarray(data)), np.asarray)
        if place is not None:
            raise ValueError(f"{name} has a masked value at {describe_place(place)}: fill or drop it")
    return array


def _is_number(kind: type) -> bool:
    # Decimal is a Number without being Complex.
    return issubclass(kind, (numbers.Real, np.bool_)) or (
        issubclass(kind, numbers.Number) and not issubclass(kind, numbers.Complex)
    )


def _convert_objects(array: Array, name: str) -> Array:
    if not all(map(_is_number, set(map(type, array.flat)))):
        place = first_place(array, np.vectorize(lambda value: not _is_number(type(value)), otypes=[bool])) or ()
        raise TypeError(f"{name} must hold real numbers, but has {array[place]!r} at {describe_place(place)}")
    try:
        converted = array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} has an integer whose magnitude is beyond float64") from None
    if (np.abs(converted) >= SAFE_INTEGERS).any():
        refuse_rounded_integers(array, converted, name)
    return converted


def _object_rounds(value: Any) -> bool:
    return _is_number(type(value)) and SAFE_INTEGERS <= abs(float(value)) < np.inf and int(value) != float(value)


def _rounds_in_float64(values: Array) -> Array:
    if values.dtype.kind == "O":
        return np.asarray(np.vectorize(_object_rounds, [bool])(values))
    if values.dtype.kind not in "iu":
        return np.zeros(values.shape, bool)
    magnitudes = np.abs(values).astype(np.uint64)
    lowest_bits = np.maximum(magnitudes & -magnitudes, np.uint64(1))
    return np.asarray(magnitudes // lowest_bits >= np.uint64(SAFE_INTEGERS))


def _refuse_integer(name: str, value: object, place: tuple[int, ...]) -> NoReturn:
    raise ValueError(
        f"{name} has the integer {value} at {describe_place(place)}, which float64 cannot hold exactly: "
        "subtract an origin, such as the column's minimum, from the data and the queries"
    )


def refuse_rounded_integers(data: Any, array: Array, name: str) -> None:
    """Look at the values as given: NumPy rounds integers silently when it puts them beside floats."""
    if array.dtype.kind == "f" and hasattr(data, "columns"):
        for column, label in enumerate(data.columns):
            if float(np.abs(array[:, column]).max()) >= SAFE_INTEGERS:
                values = np.array((data.iloc[:, column] if hasattr(data, "iloc") else data[label]).to_list(), object)
                if (place := first_place(values, _rounds_in_float64)) is not None:
                    _refuse_integer(name, values[place], (*place, column))
        return
    if array.dtype.kind == "f":
        data = data.to_list() if hasattr(data, "to_list") else data
        array = np.asarray(data, object if isinstance(data, (list, tuple)) else None)
    if (place := first_place(array, _rounds_in_float64)) is not None:
        _refuse_integer(name, array[place], place)
