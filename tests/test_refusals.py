"""Bad input raises an error that names the argument, the cause and the place."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import nearwise as nw

GOOD = np.arange(12.0).reshape(4, 3)
INDEX = nw.BruteForce(GOOD)
TREE = nw.KDTree(GOOD)
TREE.query(GOOD[0])  # from now on, one query may skip the checks in Python

# Each takes rows three wide, and knows them by this name.
ENTRY_POINTS = [
    ("X", nw.BruteForce),
    ("X", lambda rows: nw.BruteForce(rows, copy=False)),
    ("X", nw.KDTree),
    ("X", nw.BallTree),
    ("X", nw.Index),
    ("Q", TREE.query),
    ("Q", lambda rows: TREE.query_radius(rows, 1)),
    ("Q", INDEX.query),
    ("Q", lambda rows: INDEX.query_radius(rows, 1)),
    ("Q", lambda rows: INDEX.count_radius(rows, 1)),
    ("X", nw.pairwise_distances),
    ("Y", lambda rows: nw.pairwise_distances(GOOD, rows)),
]
STAMP = 1_700_000_000_000_000_070


def spoilt(value, dtype=float):
    rows = GOOD.astype(dtype)
    rows[2, 1] = value
    return rows


def stamped_frame(library):
    return library.DataFrame({"a": GOOD[:, 0], "b": spoilt(STAMP, np.int64)[:, 1], "c": GOOD[:, 2]})


BAD_ROWS = [
    (spoilt(np.nan), ValueError, "NaN at row 2, column 1"),
    (spoilt(np.nan, "f2"), ValueError, "NaN at row 2, column 1"),
    (spoilt(np.nan, "g"), ValueError, "NaN at row 2, column 1"),
    (np.asfortranarray(spoilt(-np.inf, "f4")), ValueError, "-inf at row 2, column 1"),
    (spoilt(5e160), ValueError, "5e\\+160 at row 2, column 1: a magnitude above"),
    (spoilt(STAMP, np.int64), ValueError, "row 2, column 1.*subtract an origin"),
    (spoilt(2**64 - 1, np.uint64), ValueError, "row 2, column 1.*subtract an origin"),
    (spoilt(2**53 + 1, np.int64), ValueError, "row 2, column 1.*subtract an origin"),
    (spoilt(STAMP, object), ValueError, "row 2, column 1.*subtract an origin"),
    (spoilt(STAMP, object).tolist(), ValueError, "row 2, column 1.*subtract an origin"),
    (stamped_frame(pd), ValueError, "row 2, column 1.*subtract an origin"),
    (stamped_frame(pl), ValueError, "row 2, column 1.*subtract an origin"),
    (spoilt(Decimal(STAMP), object), ValueError, "row 2, column 1.*subtract an origin"),
    (stamped_frame(pl).cast({"b": pl.Datetime}), TypeError, "column 'b' holds Datetime"),
    (spoilt(10**400, object), ValueError, "magnitude"),
    (spoilt(None, object), TypeError, "None at row 2, column 1"),
    (spoilt("7", object), TypeError, "'7' at row 2, column 1"),
    (spoilt(1j, object), TypeError, "1j at row 2, column 1"),
    (GOOD.astype(complex), TypeError, "complex data"),
    (GOOD.astype(str), TypeError, "text"),
    (GOOD.astype("i8").astype("M8[s]"), TypeError, "datetime"),
    (np.ma.masked_invalid(spoilt(np.nan)), ValueError, "masked value at row 2, column 1"),
    (list(np.ma.masked_equal(GOOD, 7)), ValueError, "masked value at row 2, column 1"),
    (scipy.sparse.csr_array(GOOD), TypeError, "sparse"),
    ([[1, 2, 3], [4, 5]], ValueError, "rectangular"),
    (np.empty((4, 0)), ValueError, "no columns"),
    (np.zeros((2, 2, 3)), ValueError, "two dimensions"),
    (7, ValueError, "two dimensions"),
]


@pytest.mark.parametrize(("name", "call"), ENTRY_POINTS)
@pytest.mark.parametrize(("rows", "error", "cause"), BAD_ROWS)
def test_bad_rows(name, call, rows, error, cause):
    with pytest.raises(error, match=f"^{name} .*{cause}"):
        call(rows)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("place", [(0, 0), (69_999, 30), (40_000, 17)])
def test_one_nan_among_many_values(place, dtype, level):
    rows = np.ones((70_000, 31), dtype)
    rows[place] = np.nan
    with pytest.raises(ValueError, match=f"row {place[0]}, column {place[1]}"):
        nw.BruteForce(rows)


@pytest.mark.skipif(np.finfo("g").nmant <= 52, reason="long double is float64 here")
def test_long_doubles_that_float64_would_round():
    with pytest.raises(ValueError, match="row 2, column 1, which float64 cannot hold"):
        nw.BruteForce(spoilt(np.longdouble(1) / 3, "g"))


@pytest.mark.parametrize("metric", ["cosine", "inner_product"])
@pytest.mark.parametrize(
    ("scale", "cause"), [(1e-170, "magnitude of only .* row 2"), (1e100, "row 2, column 0: a magn")]
)
def test_rows_whose_products_leave_float64(scale, cause, metric):
    with pytest.raises(ValueError, match=cause):
        nw.BruteForce(GOOD * [[0], [1], [scale], [1]], metric=metric)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(("labels", "cause"), [("bac", "another order"), ("abd", "differ")])
def test_changed_columns(labels, cause, library):
    frame, other = (library.DataFrame(dict(zip(names, GOOD.T, strict=True))) for names in ("abc", labels))
    with pytest.raises(ValueError, match=f"{cause}.*'{labels[0]}', '{labels[1]}', '{labels[2]}'"):
        nw.BruteForce(frame).query(other)
    with pytest.raises(ValueError, match=cause):
        nw.pairwise_distances(frame, other)


def test_shuffled_numbered_columns():
    frame = pd.DataFrame(GOOD)
    with pytest.raises(ValueError, match="another order"):
        nw.BruteForce(frame).query(frame[[2, 1, 0]].iloc[0])


BAD_CALLS = [
    (lambda: nw.BruteForce(np.empty((0, 3))), ValueError, "X has no rows"),
    (lambda: nw.BruteForce([1, 2, 3]), ValueError, "reshape"),
    (lambda: nw.BruteForce(np.broadcast_to(np.uint8(1), (2**31, 9))), ValueError, "X has 2,147,483,648 rows"),
    (lambda: nw.BruteForce(GOOD, metric="euclidian"), ValueError, "'euclidian' is unknown"),
    (lambda: nw.BruteForce(GOOD, metric=len), TypeError, "metric must be a name"),
    (lambda: nw.BruteForce(GOOD, p=3), ValueError, "p=3 does not apply"),
    (lambda: nw.BruteForce(GOOD, metric="minkowski", p=0.5), ValueError, "p must be at least 1"),
    (lambda: nw.BruteForce(GOOD, metric="minkowski", p=np.nan), ValueError, "p must be at least 1"),
    (lambda: nw.BruteForce(GOOD, metric="minkowski", p="3"), TypeError, "p must be a real number"),
    (lambda: nw.BruteForce(GOOD, n_jobs=0), ValueError, "n_jobs"),
    (lambda: nw.BruteForce(GOOD, n_jobs=1.5), TypeError, "n_jobs must be an integer"),
    (lambda: nw.BruteForce(GOOD, copy=None), TypeError, "copy must be True or False"),
    (lambda: nw.KDTree(GOOD, leaf_size=0), ValueError, "leaf_size must be at least 1"),
    (lambda: nw.KDTree(GOOD, metric="inner_product"), ValueError, "KDTree can bound: use BruteForce"),
    (lambda: nw.BallTree(GOOD, metric="inner_product"), ValueError, "BallTree can bound: use BruteForce"),
    (lambda: nw.Index(GOOD, boxsize=-1), ValueError, "boxsize must be positive"),
    (lambda: nw.Index(GOOD, boxsize=np.nan), ValueError, "boxsize must be finite"),
    (lambda: nw.Index(GOOD, boxsize=[1, 2]), ValueError, "boxsize must have shape"),
    (lambda: nw.Index(GOOD, boxsize=1, metric="cosine"), ValueError, "boxsize applies only to"),
    (lambda: nw.Index(GOOD, V=[1, 1, 1]), ValueError, "V applies only to"),
    (lambda: nw.Index(GOOD, VI=np.eye(3)), ValueError, "VI applies only to"),
    (lambda: nw.Index(GOOD, metric="seuclidean", V=[1, 0, 1]), ValueError, "V must be positive.* column 1"),
    (lambda: nw.Index(GOOD * [1, 1, 0] + 0.1, metric="seuclidean"), ValueError, "column 2 of X has no variance"),
    (lambda: nw.Index(GOOD[:1], metric="seuclidean"), ValueError, "fewer than 2 rows"),
    (lambda: nw.Index(GOOD * 1e90, metric="seuclidean", V=[1, 1e-200, 1]), ValueError, "a magnitude above"),
    (lambda: nw.Index(GOOD, metric="mahalanobis"), ValueError, "column 1 of X is constant or a mix"),
    (lambda: nw.Index(GOOD, metric="mahalanobis", VI=-np.eye(3)), ValueError, "VI must be positive definite"),
    (lambda: nw.Index(GOOD, metric="mahalanobis", VI=np.eye(2)), ValueError, "VI must have shape"),
    (lambda: nw.Index(GOOD, metric="haversine"), ValueError, "3 columns, but haversine takes"),
    (lambda: nw.Index([[0, 0], [48.8, 2.3]], metric="haversine"), ValueError, "row 1.*latitude, longitude. in radians"),
    (lambda: nw.Index([[139.7, 35.7]], metric="great_circle"), ValueError, "latitude of 139.7.*longitude. in degrees"),
    (lambda: nw.Index([[0, 0]], metric="great_circle").query([0, 5e5]), ValueError, "Q has a longitude of 500000"),
    (lambda: TREE.query(np.array([1, np.nan, 3])), ValueError, "Q has NaN at position 1"),
    (lambda: TREE.query(np.array([1, 2, 1e200])), ValueError, "Q has 1e\\+200 at position 2"),
    (lambda: TREE.query(np.zeros(4)), ValueError, "Q has 4 columns"),
    (lambda: TREE.query(np.zeros(3), 2**32 + 2), ValueError, "k=4294967298 is more"),
    (lambda: TREE.query(np.zeros(3, "M8[s]")), TypeError, "Q must hold real numbers"),
    (lambda: TREE.query(5), ValueError, "give k and r by name"),
    (lambda: INDEX.query(GOOD[:, :2]), ValueError, "Q has 2 columns, but the index has 3"),
    (lambda: INDEX.query(GOOD, 0), ValueError, "k must be at least 1"),
    (lambda: INDEX.query(GOOD, 5), ValueError, "k=5 is more than the 4 rows"),
    (lambda: INDEX.query(GOOD, 2**32 + 2), ValueError, "k=4294967298"),
    (lambda: INDEX.query(k=4), ValueError, "k=4 is more than the 3 other rows"),
    (lambda: INDEX.query(GOOD, 2.0), TypeError, "k must be an integer"),
    (lambda: INDEX.query(GOOD, True), TypeError, "k must be an integer"),
    (lambda: INDEX.query(GOOD, max_distance=-1), ValueError, "max_distance must not be negative"),
    (lambda: INDEX.query(GOOD, max_distance=np.nan), ValueError, "max_distance .* NaN"),
    (lambda: INDEX.query(GOOD, allowed=[0, 1, 2, 3]), TypeError, "allowed must hold a bool"),
    (lambda: INDEX.query(GOOD, allowed=[True]), ValueError, "each of the 4 rows"),
    (lambda: INDEX.query_radius(GOOD), TypeError, "r must be given"),
    (lambda: INDEX.query_radius(GOOD, [1, 2]), ValueError, "one for each of the 4 queries"),
    (lambda: INDEX.query_radius(GOOD, [1, 2, -1, 3]), ValueError, "is -1.0 at position 2"),
    (lambda: INDEX.count_radius(GOOD, [1, np.nan, 1, 3]), ValueError, "is nan at position 1"),
    (lambda: INDEX.count_radius(GOOD, "1"), TypeError, "r must hold real numbers"),
    (lambda: INDEX.query_pairs(-1), ValueError, "r must not be negative"),
    (lambda: INDEX.query_pairs([1, 1, 1, 1]), ValueError, "r must be one number"),
    (lambda: nw.pairwise_distances(GOOD, GOOD.T), ValueError, "Y has 4 columns, but X has 3"),
    (lambda: nw.pairwise_distances(GOOD, out=np.empty((4, 4), "f4")), ValueError, "out must be float64"),
    (lambda: nw.pairwise_distances(GOOD, out=np.empty((4, 3))), ValueError, "shape \\(4, 4\\)"),
    (lambda: nw.pairwise_distances(GOOD, out=np.broadcast_to(0.0, (4, 4))), ValueError, "writeable"),
    (lambda: nw.pairwise_distances(GOOD[:3], out=GOOD[1:]), ValueError, "share memory"),
    (lambda: nw.pairwise_distances(GOOD, out=[]), TypeError, "out must be a NumPy array"),
    (lambda: nw.pairwise_distances(np.float32(GOOD * 1e20), metric="sqeuclidean"), ValueError, "magnitude.*overflow"),
    (lambda: nw.pairwise_distances(np.float32(GOOD * 1e-25), metric="sqeuclidean"), ValueError, "magnitude.*underflow"),
    (lambda: nw.topk(GOOD, 4), ValueError, "k=4 is more than the 3 values"),
    (lambda: nw.topk(GOOD, 0), ValueError, "k must be at least 1"),
    (lambda: nw.topk(GOOD, 2**32 + 2), ValueError, "k=4294967298"),
    (lambda: nw.topk(GOOD, 1, axis=2), ValueError, "axis=2"),
    (lambda: nw.topk(GOOD, 1, largest="no"), TypeError, "largest must be True or False"),
    (lambda: nw.topk(pd.Series([STAMP, None], dtype="Int64"), 1), ValueError, "a has the integer"),
    (lambda: nw.topk(3.0, 1), ValueError, "0 dimensions"),
    (lambda: nw.topk(GOOD * 1j, 1), TypeError, "complex"),
    (lambda: nw.topk(np.ma.masked_equal(GOOD, 7), 1), ValueError, "masked"),
    (lambda: nw.topk([STAMP, 0.5], 1), ValueError, "position 0.*subtract an origin"),
]


@pytest.mark.parametrize(("call", "error", "cause"), BAD_CALLS, ids=[case[2] for case in BAD_CALLS])
def test_bad_arguments(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
