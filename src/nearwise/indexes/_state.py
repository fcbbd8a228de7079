"""An index as plain values and named arrays, for files and for pickles. docs/storage.md describes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearwise._arguments import as_count, as_leaf_size, as_real
from nearwise._arrays import Array
from nearwise._labels import Labels
from nearwise._metrics import Mapping, Metric, resolve_metric
from nearwise._rows import MOST_ROWS, as_rows
from nearwise.indexes._holding import Holding, Tier
from nearwise.indexes._stock import Arrays, Source, Stored, expect


class Settings(NamedTuple):
    """All that never changes."""

    name: str  # of the metric, as given
    p: float
    metric: Metric
    leaf_size: int | None
    labels: Labels
    input_itemsize: int
    columns: int


def describe(settings: Settings, holding: Holding, has_searchers: bool) -> tuple[dict[str, Any], dict[str, Array]]:
    metric, tiers = settings.metric, []
    arrays = {f"metric/{name}": one for name in ("parameters", "gains") if (one := getattr(metric, name)) is not None}
    for number, tier in enumerate(holding.tiers):
        values, own = tier.source.stored() if has_searchers else (None, {})
        own = {**{f"searcher/{name}": array for name, array in own.items()}, "rows": np.asarray(tier.rows)}
        if not isinstance(tier.numbers, int):
            own["numbers"] = tier.numbers
        if tier.removed:
            own["present"] = np.asarray(tier.present())
        arrays.update({f"{number}/{name}": array for name, array in own.items()})
        tiers.append({"first_number": tier.numbers if isinstance(tier.numbers, int) else None, "searcher": values})
    return {
        "metric": settings.name,
        "p": str(float(settings.p)),  # JSON has no infinity
        "mapping": metric.mapping.name,
        "greatest_value": metric.greatest_value,
        "amplification": metric.amplification,
        "leaf_size": settings.leaf_size,
        "labels": settings.labels,
        "input_itemsize": settings.input_itemsize,
        "next_number": holding.next_number,
        "tiers": tiers,
    }, arrays


def read_settings(state: dict[str, Any], arrays: Arrays, columns: int) -> Settings:
    """Everything that the core will index by is checked here and below."""
    p = float(state["p"])
    metric, mapping = resolve_metric(state["metric"], p), Mapping[state["mapping"]]
    if not (mapping == metric.mapping or (mapping == Mapping.PERIODIC and metric.may_wrap)) or (
        mapping == Mapping.ONTO_SPHERE and columns != 2
    ):
        raise ValueError(f"its metric {metric.name!r} does not go with its mapping or its columns")
    greatest, amplification = (as_real(state[name], name) for name in ("greatest_value", "amplification"))
    metric = metric._replace(
        mapping=mapping, greatest_value=min(metric.greatest_value, greatest), amplification=amplification
    )
    if mapping in (Mapping.SCALED, Mapping.WHITENED, Mapping.PERIODIC):
        shape = (columns**2 if mapping == Mapping.WHITENED else columns,)
        metric = metric._replace(parameters=expect(arrays, "metric/parameters", "f8", shape))
    if mapping in (Mapping.SCALED, Mapping.WHITENED):
        metric = metric._replace(gains=expect(arrays, "metric/gains", "f8", (columns,)))
    labels, itemsize = _as_tuples(state["labels"]), min(as_count(state["input_itemsize"], "input_itemsize"), 8)
    return Settings(
        state["metric"],
        int(p) if p.is_integer() else p,
        metric,
        as_leaf_size(state["leaf_size"]),
        labels,
        itemsize,
        columns,
    )


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def read_rows(state: dict[str, Any], arrays: Arrays) -> list[Array]:
    tiers = [as_rows(arrays[f"{number}/rows"], "its rows") for number in range(len(state["tiers"]))]
    if not tiers or not all(0 < len(rows) <= MOST_ROWS and rows.shape[1] == tiers[0].shape[1] for rows in tiers):
        raise ValueError("its rows are missing, or of different widths")
    return tiers


def read_holding(
    state: dict[str, Any],
    arrays: Arrays,
    all_rows: list[Array],
    build: Callable[[Array, Stored | None], Source],
    is_borrowed: bool,
) -> Holding:
    tiers, next_number = list[Tier](), 0
    for number, (listed, rows) in enumerate(zip(state["tiers"], all_rows, strict=True)):
        if listed["first_number"] is None:
            numbers: Any = expect(arrays, f"{number}/numbers", "i8", rows.shape[:1])
            is_sound, last = numbers[0] >= next_number and bool((numbers[1:] > numbers[:-1]).all()), int(numbers[-1])
        else:
            numbers = as_count(listed["first_number"], "first_number", 0)
            is_sound, last = numbers >= next_number, numbers + len(rows) - 1
        if not (is_sound and last < as_count(state["next_number"], "next_number") < 2**62):
            raise ValueError("its row numbers are out of order")
        stored = listed["searcher"] and Stored(listed["searcher"], arrays, f"{number}/searcher/")
        tier, next_number = Tier(rows, build(rows, stored), numbers, is_borrowed=is_borrowed and not tiers), last + 1
        if f"{number}/present" in arrays:
            tier = tier.without(
                np.flatnonzero(expect(arrays, f"{number}/present", "?", rows.shape[:1]).view(np.uint8) == 0)
            )
        tiers.append(tier)
    return Holding(tiers, state["next_number"])
