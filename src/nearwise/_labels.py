"""The column labels of DataFrames."""

from typing import Any, TypeAlias

import numpy as np

Labels: TypeAlias = tuple[Any, ...] | None


def column_labels(data: Any) -> Labels:
    """A DataFrame's column labels, or those of one of its rows."""
    if type(data) is np.ndarray:
        return None
    if hasattr(data, "columns"):
        return tuple(data.columns.tolist() if hasattr(data, "iloc") else data.columns)
    return tuple(data.index) if hasattr(data, "iloc") else None


def check_labels(data: Any, name: str, expected: tuple[Any, ...], source: str) -> None:
    """Names must match in order. Other labels, such as default numbers, count only when shuffled."""
    if isinstance(data, (list, tuple)) and data and hasattr(data[0], "iloc"):
        for row in data:
            check_labels(row, name, expected, source)
    labels = column_labels(data)
    if labels is None or labels == expected:
        return
    is_shuffled = set(labels) == set(expected) or (
        plain_labels(labels) != expected and set(plain_labels(labels)) == set(expected)
    )
    if is_shuffled or all(isinstance(label, str) for label in labels + expected):
        fault = "are in another order than" if is_shuffled else "differ from"
        raise ValueError(f"the columns of {name} {fault} those of {source}: got {list(labels)}, not {list(expected)}")


def plain_labels(labels: Any) -> Any:
    """As a file can hold them: those that JSON cannot become their text."""
    if isinstance(labels, tuple):
        return tuple(map(plain_labels, labels))
    labels = labels.item() if isinstance(labels, np.number) else labels
    return labels if isinstance(labels, (str, int, float, type(None))) else str(labels)
