"""Checking what is to be predicted."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearwise import _sklearn
from nearwise._arrays import Array, as_real_array, describe_place, first_place
from nearwise._metrics import METRICS
from nearwise._rows import check_values
from nearwise.learn._frames import is_missing

_MOST_COUNTED_RANGE = 1 << 16


def _check_shape(y: Any, targets: Array, count: int) -> None:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if hasattr(y, "toarray"):
        raise TypeError("y is a sparse matrix, which is not supported: pass y.toarray()")
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"y must have a value, or a row of them, for each row of X, but has shape {targets.shape}")
    if len(targets) != count:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count} and {len(targets)}")


def _refuse_missing(y: Any, targets: Array) -> None:
    if (
        place := first_place(np.ma.getmaskarray(y) if hasattr(y, "recordmask") else is_missing(targets), np.asarray)
    ) is not None:
        where = describe_place(place) if targets.ndim == 2 else f"row {place[0]}"
        raise ValueError(f"y has a missing value (NaN or None) at {where}: drop that row")


def as_values(y: Any, count: int) -> NDArray[np.float64]:
    """A copy, in its own shape."""
    given = np.asarray(y)
    _check_shape(y, given, count)
    if given.dtype.kind == "O" or hasattr(y, "recordmask"):
        _refuse_missing(y, given)
    values = np.array(as_real_array(given, "y"), np.float64, order="C")
    check_values(values, values, "y", METRICS["euclidean"], 1)
    return values


def as_labels(y: Any, count: int, *, warns: bool = False) -> Array:
    """One column becomes one dimension."""
    labels = np.asarray(y)
    _check_shape(y, labels, count)
    if labels.dtype.kind == "U" and isinstance(
        y, (list, tuple)
    ):  # NumPy would turn numbers and NaN among text into text
        objects = np.asarray(y, object)
        labels = labels if all(isinstance(one, str) for one in objects.flat) else objects
    if labels.dtype.kind in "fmM" or hasattr(y, "recordmask"):
        _refuse_missing(y, labels)
    if labels.shape[1:] == (1,):
        if warns:
            message = "A column-vector y was passed when a 1d array was expected: pass y.ravel()"
            _sklearn.warn(message, _sklearn.DataConversionWarning)
        return labels[:, 0]
    return labels


def encode_labels(labels: Array) -> tuple[Array, NDArray[np.int32]]:
    """The sorted classes, and each label's number among them. Sorting every label would take longer than a tree."""
    if labels.dtype.kind in "OUS":
        classes, codes = _encode_objects(labels)
    elif labels.dtype.kind in "iub" and (greatest := int(labels.max())) < _MOST_COUNTED_RANGE and labels.min() >= 0:
        codes = labels.astype(np.int32)
        is_present = np.zeros(greatest + 1, bool)
        is_present[codes[:: len(codes) // _MOST_COUNTED_RANGE + 1]] = True
        if not is_present.all():
            is_present[codes] = True
            codes = (is_present.cumsum(dtype=np.int32) - 1)[codes]
        classes = np.flatnonzero(is_present).astype(labels.dtype)
    else:
        classes = np.unique(labels)
        codes = classes.searchsorted(labels).astype(np.int32)
    _refuse_continuous(classes)
    return classes, codes


def _encode_objects(labels: Array) -> tuple[Array, NDArray[np.int32]]:
    listed = labels.tolist()
    try:
        distinct = np.fromiter(set(listed), object)
        if is_missing(distinct).any():
            _refuse_missing(labels, labels)
        distinct.sort()
    except TypeError as error:
        raise TypeError(f"y must hold labels of one kind, which can be sorted: {error}") from None
    lookup = dict(zip(distinct, itertools.count()))
    return distinct.astype(labels.dtype), np.fromiter(map(lookup.__getitem__, listed), np.int32, len(listed))


def _refuse_continuous(classes: Array) -> None:
    for label in classes.tolist() if classes.dtype.kind in "fcO" else ():
        if isinstance(label, complex) or (isinstance(label, (float, np.floating)) and not float(label).is_integer()):
            raise ValueError(
                f"Unknown label type: y is continuous, with values such as {label}. "
                "Use a regressor, or turn the values into integers or text"
            )
