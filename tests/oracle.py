"""The formulas of docs/exactness.md in plain NumPy, sharing nothing with the library."""

import functools
import math

import numpy as np

METRICS = [
    {"metric": "euclidean"},
    {"metric": "sqeuclidean"},
    {"metric": "cosine"},
    {"metric": "inner_product"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "hamming"},
    {"metric": "minkowski", "p": 3},
    {"metric": "minkowski", "p": 1.5},
    {"metric": "minkowski", "p": 4.5},
    {"metric": "minkowski", "p": 40},
]
CODED_METRICS = METRICS[:4]
TREE_METRICS = [options for options in METRICS if options["metric"] != "inner_product"]


@functools.partial(np.vectorize, otypes=[float])
def power(base, exponent):
    """NumPy's own may round differently from the C library's."""
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf


def metric_id(options):
    return "-".join(map(str, options.values()))


def ordered_sum(terms):
    """Along the last axis, in the documented order."""
    whole = terms.shape[-1] // 8 * 8
    s = np.zeros((8, *terms.shape[:-1]))
    for start in range(0, whole, 8):
        s += np.moveaxis(terms[..., start : start + 8], -1, 0)
    total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
    for column in range(whole, terms.shape[-1]):
        total = total + terms[..., column]
    return total


def sum_of_powers(gaps, p):
    if p != int(p) or p > 16:
        return ordered_sum(power(gaps, p))
    terms = gaps
    for _ in range(int(p) - 1):
        terms = terms * gaps
    return ordered_sum(terms)


def power_metric(gaps, metric, p):
    root = np.sqrt if p == 2 else lambda total: power(total, 1 / p)
    total = sum_of_powers(gaps, p) if p <= 16 else np.zeros(len(gaps))
    band = (total >= 2.0**-900) & (total <= 2.0**400 if metric == "minkowski" else True)
    distances = total.copy() if metric == "sqeuclidean" else root(np.where(band, total, 0))
    unit = gaps[~band].max(axis=1)
    roots = unit * root(sum_of_powers(gaps[~band] / np.where(unit, unit, 1)[:, None], p))
    distances[~band] = roots * roots if metric == "sqeuclidean" else roots
    total[~band] = roots
    return distances, (total, np.where(band, 0, np.where(total < 1, -1, 1)))


def measure(X, q, metric="euclidean", p=2, boxsize=None, V=None):
    """The distance to each row, and the sort keys for np.lexsort."""
    gaps = np.abs(X - q)
    if boxsize is not None:
        gaps = np.minimum(gaps, np.where(boxsize, boxsize, np.inf) - gaps)
    if metric == "seuclidean":
        return power_metric(gaps / np.sqrt(V), "euclidean", 2)
    if metric in ("euclidean", "sqeuclidean", "minkowski"):
        return power_metric(gaps, metric, p)
    if metric == "manhattan":
        distances = ordered_sum(gaps)
    elif metric == "chebyshev":
        distances = gaps.max(axis=1)
    elif metric == "hamming":
        distances = np.count_nonzero(q != X, axis=1) / X.shape[1]
    elif metric == "inner_product":
        distances = 0 - ordered_sum(X * q)
    else:
        norms = ordered_sum(X * X) * ordered_sum(q * q)
        distances = np.where(norms > 0, np.clip(1 - ordered_sum(X * q) / np.sqrt(norms), 0, 2), 1)
    return distances, (distances,)


def rank(X, Q, **options):
    """Every row for every query, nearest first: distances and indices of shape (m, n)."""
    X, Q = np.asarray(X, float), np.asarray(Q, float)
    distances, indices = np.empty((len(Q), len(X))), np.empty((len(Q), len(X)), np.int64)
    with np.errstate(all="ignore"):
        for i, q in enumerate(Q):
            unordered, keys = measure(X, q, **options)
            indices[i] = np.lexsort(keys)
            distances[i] = unordered[indices[i]]
    return distances, indices


def first_wanted(ranking, wanted, k):
    """The first k of each query's wanted entries, filled up as the library does."""
    distances, indices = ranking
    places = np.argsort(~wanted, axis=1, kind="stable")[:, :k]
    found = np.take_along_axis(wanted, places, axis=1)
    return (
        np.where(found, np.take_along_axis(distances, places, axis=1), np.inf),
        np.where(found, np.take_along_axis(indices, places, axis=1), indices.shape[1]),
    )


def assert_same(actual, expected):
    for got, wanted in reversed(list(zip(actual, expected, strict=True))):
        np.testing.assert_array_equal(got, wanted, strict=True)


def assert_hits(hits, ranking, wanted):
    offsets = np.concatenate([[0], np.cumsum(wanted.sum(axis=1))])
    assert_same((hits.distances, hits.indices, hits.offsets), (ranking[0][wanted], ranking[1][wanted], offsets))


def assert_exact(index, ranking, Q, ks=(1, 10)):
    """Nearest rows, and radii that lie exactly on a row, where a bound too tight by one bit shows."""
    distances, indices = ranking
    for k in {min(k, len(index)) for k in ks}:
        assert_same(index.query(Q, k), (distances[:, :k], indices[:, :k]))
    radii = distances[np.arange(len(Q)), np.arange(len(Q)) * 7 % min(len(index), 40)]
    assert_hits(index.query_radius(Q, radii), ranking, distances <= radii[:, None])
    np.testing.assert_array_equal(index.count_radius(Q, radii), (distances <= radii[:, None]).sum(axis=1))


def assert_filters(index, ranking, Q, k, allowed, limit):
    is_allowed, is_near = allowed[ranking[1]], ranking[0] <= limit
    assert_same(index.query(Q, k, allowed=allowed), first_wanted(ranking, is_allowed, k))
    assert_same(index.query(Q, k, max_distance=limit), first_wanted(ranking, is_near, k))
    assert_same(index.query(Q, k, allowed=allowed, max_distance=limit), first_wanted(ranking, is_allowed & is_near, k))
    assert_hits(index.query_radius(Q, limit, allowed=allowed), ranking, is_allowed & is_near)
    assert_same([index.count_radius(Q, limit, allowed=allowed)], [(is_allowed & is_near).sum(axis=1)])
