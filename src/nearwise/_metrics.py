"""The metrics' names, and their form in the core."""

import enum
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise._arguments import as_real

EARTH_RADIUS = 6_371_008.8  # metres: the IUGG's mean

# Their twins are in the core's kernels/metric.pxd.
Kind = enum.IntEnum(
    "Kind", "EUCLIDEAN SQEUCLIDEAN MANHATTAN CHEBYSHEV MINKOWSKI COSINE INNER_PRODUCT HAMMING ARC", start=0
)
Mapping = enum.IntEnum("Mapping", "UNMAPPED TO_UNIT_LENGTH SCALED WHITENED ONTO_SPHERE PERIODIC", start=0)


class Metric(NamedTuple):
    """The core's kernels/mapping.pxd explains the last four fields."""

    name: str
    kind: Kind
    p: float = 2.0
    may_wrap: bool = False  # in a periodic box
    is_product: bool = False  # so it may be negative, and no tree can bound it
    is_angular: bool = False  # it multiplies rows together, so each row's own magnitude matters
    greatest_value: float = 1e150  # beyond which its sums could overflow
    mapping: Mapping = Mapping.UNMAPPED
    parameters: NDArray[np.float64] | None = None
    gains: NDArray[np.float64] | None = None
    amplification: float = 0.0

    @property
    def checks_only_magnitude(self) -> bool:
        return not self.is_angular and self.mapping not in (Mapping.ONTO_SPHERE, Mapping.PERIODIC)

    def image_columns(self, columns: int) -> int:
        """How wide a row is once mapped."""
        return {Mapping.ONTO_SPHERE: 3, Mapping.PERIODIC: 2 * columns}.get(self.mapping, columns)


METRICS = {
    metric.name: metric
    for metric in [
        Metric("euclidean", Kind.EUCLIDEAN, may_wrap=True),
        Metric("sqeuclidean", Kind.SQEUCLIDEAN, may_wrap=True),
        Metric("manhattan", Kind.MANHATTAN, may_wrap=True),
        Metric("chebyshev", Kind.CHEBYSHEV, may_wrap=True),
        Metric("minkowski", Kind.MINKOWSKI, may_wrap=True),
        Metric("cosine", Kind.COSINE, is_angular=True, greatest_value=1e70, mapping=Mapping.TO_UNIT_LENGTH),
        Metric("inner_product", Kind.INNER_PRODUCT, is_product=True, is_angular=True, greatest_value=1e70),
        Metric("hamming", Kind.HAMMING),
        Metric("seuclidean", Kind.EUCLIDEAN, mapping=Mapping.SCALED),
        Metric("mahalanobis", Kind.EUCLIDEAN, mapping=Mapping.WHITENED),
        Metric("haversine", Kind.ARC, mapping=Mapping.ONTO_SPHERE, parameters=np.array([1.0, 1.0])),
        Metric(
            "great_circle", Kind.ARC, mapping=Mapping.ONTO_SPHERE, parameters=np.array([math.pi / 180, EARTH_RADIUS])
        ),
    ]
}
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}


def is_known_metric(name: str) -> bool:
    return name in METRICS or name in _ALIASES


def is_product(name: object) -> bool:
    """False of whatever names no metric."""
    return isinstance(name, str) and name in METRICS and METRICS[name].is_product


def resolve_metric(name: str, p: float = 2) -> Metric:
    if not isinstance(name, str):
        raise TypeError(f"metric must be a name such as 'euclidean', not {type(name).__name__}")
    metric = METRICS.get(_ALIASES.get(name, name))
    if metric is None:
        raise ValueError(f"metric {name!r} is unknown: choose from {', '.join(METRICS)}")
    if type(p) is int and p == 2 and metric.name != "minkowski":
        return metric
    p = as_real(p, "p")
    if metric.name != "minkowski":
        if p != 2 and _NAMED_POWERS.get(p) != metric.name:
            raise ValueError(f"p={p:g} does not apply to metric {name!r}: pass metric='minkowski'")
        return metric
    if not p >= 1:
        raise ValueError(f"p must be at least 1, not {p:g}")
    return METRICS[_NAMED_POWERS[p]] if p in _NAMED_POWERS else metric._replace(p=p)
