"""The metrics' names and parameters."""

import math
from typing import NamedTuple

from nearwise._arguments import as_real

# In the order of MetricKind in the core's kernels/metric.pxd.
KINDS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "inner_product", "hamming")
_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev"}
_NAMED_POWERS = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}


class Metric(NamedTuple):
    """A metric as the core knows it."""

    name: str
    kind: int
    p: float
    is_angular: bool
    """Whether it multiplies rows together, so that each row's own magnitude matters."""


_METRICS = {name: Metric(name, kind, 2.0, name in ("cosine", "inner_product")) for kind, name in enumerate(KINDS)}


def resolve_metric(name: str, p: float = 2) -> Metric:
    if not isinstance(name, str):
        raise TypeError(f"metric must be a name such as 'euclidean', not {type(name).__name__}")
    metric = _METRICS.get(_ALIASES.get(name, name))
    if metric is None:
        raise ValueError(f"metric {name!r} is unknown: choose from {', '.join(KINDS)}")
    p = as_real(p, "p")
    if metric.name != "minkowski":
        if p != 2 and _NAMED_POWERS.get(p) != metric.name:
            raise ValueError(f"p={p:g} does not apply to metric {name!r}: pass metric='minkowski'")
        return metric
    if not p >= 1:
        raise ValueError(f"p must be at least 1, not {p:g}")
    return _METRICS[_NAMED_POWERS[p]] if p in _NAMED_POWERS else metric._replace(p=p)
