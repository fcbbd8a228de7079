from decimal import Decimal, localcontext

import numpy as np
import pytest
from datasets import as_dtype, gaussian, layouts, problems
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import METRICS, measure, metric_id

import nearwise as nw

pytestmark = pytest.mark.usefixtures("level")


def true_products(X, Y, metric):
    """Cancellation defeats float64 here, so use 200 digits."""
    with localcontext(prec=200):
        x, y = (np.vectorize(Decimal, otypes=[object])(rows) for rows in (X, Y))
        products = x @ y.T
        if metric == "inner_product":
            return -products.astype(float)
        norms = np.sqrt(np.outer((x * x).sum(axis=1), (y * y).sum(axis=1)))
        return (1 - products / np.where(norms == 0, 1, norms)).astype(float)


def assert_accurate(X, Y, **options):
    actual = nw.pairwise_distances(X, Y, **options)
    X, Y = X.astype(float), Y.astype(float)
    floor = np.finfo(actual.dtype).smallest_subnormal
    if options["metric"] in ("cosine", "inner_product"):
        expected = true_products(X, Y, options["metric"])
        floor = floor + 1e-28 * (1 if options["metric"] == "cosine" else np.abs(X) @ np.abs(Y).T)
    else:
        with np.errstate(all="ignore"):
            expected = np.array([measure(Y, x, **options)[0] for x in X])
    tolerance = 1e-4 if actual.dtype == np.float32 else 1e-11
    np.testing.assert_array_less(np.abs(actual - expected), tolerance * np.abs(expected) + floor)


@given(problems(most_rows=150, most_columns=40), st.sampled_from(METRICS), st.booleans(), st.booleans())
def test_any_problem(problem, options, is_swapped, is_single):
    X, Y = (as_dtype(rows, "f4") if is_single else rows for rows in (problem[::-1] if is_swapped else problem))
    if options["metric"] in ("sqeuclidean", "inner_product") and X.dtype.char in "ef" and Y.dtype.char in "ef":
        assume(all(1e-15 < float(np.abs(rows).max()) < 1e15 for rows in (X, Y)))
    assert_accurate(X, Y, **options)


@pytest.mark.parametrize("options", METRICS, ids=metric_id)
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f4", 3e4), ("f8", 0), ("f8", 1.7e9)])
@pytest.mark.parametrize("columns", [5, 300])
def test_rows_with_an_offset(columns, dtype, offset, options, rng):
    assert_accurate(*((gaussian(rng, n, columns) + offset).astype(dtype) for n in (7, 17)), **options)


@pytest.mark.parametrize("columns", [65536, 70000])
def test_sums_of_very_many_like_terms(columns):
    X = np.repeat(np.float32([[0], [0.1], [0.7]]), columns, axis=1)
    assert_accurate(X, X, metric="sqeuclidean")


def test_parallel_rows_are_at_no_angle(rng):
    lengths = rng.random((200, 1)) + 0.1
    assert not nw.pairwise_distances(lengths * [1, 0.25, -2], metric="cosine").any()


def test_timestamps():
    distances = nw.pairwise_distances([[1.7e9]], 1.7e9 + np.array([[7], [3], [1], [12]]), "sqeuclidean")
    assert distances.tolist() == [[49, 9, 1, 144]]


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_float32_distances_whose_squares_leave_it(scale):
    Y = np.float32([[5], [2], [9]]) * np.float32(scale)
    np.testing.assert_array_equal(nw.pairwise_distances(np.float32([[0]]), Y), Y.T, strict=True)


@pytest.mark.parametrize("options", [m for m in METRICS if m["metric"] != "inner_product"], ids=metric_id)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_symmetric_with_a_zero_diagonal(dtype, options, rng):
    distances = nw.pairwise_distances(gaussian(rng, 150, 20).astype(dtype), **options)
    np.testing.assert_array_equal(distances, distances.T)
    np.testing.assert_array_equal(distances == 0, np.eye(150, dtype=bool))


@pytest.mark.parametrize("options", METRICS, ids=metric_id)
@pytest.mark.parametrize(("dtype", "rows"), [("f4", 128), ("f4", 531), ("f8", 203)])
def test_a_mirrored_half_is_what_would_be_computed(dtype, rows, options, rng):
    X = gaussian(rng, rows, 25).astype(dtype)
    expected = nw.pairwise_distances(X, X.copy(), **options)
    for out in np.zeros((rows, rows + 3), dtype)[::-1, :rows], np.zeros((rows, rows), dtype, order="F"):
        np.testing.assert_array_equal(nw.pairwise_distances(X, X, out=out, **options), expected)


def test_two_views_of_one_array_are_not_mirrored(rng):
    X = gaussian(rng, 130, 130)
    for Y in X.T, X[:129]:
        np.testing.assert_array_equal(nw.pairwise_distances(X, Y), nw.pairwise_distances(X, Y.copy()))


@pytest.mark.parametrize("options", METRICS[:7], ids=metric_id)
@pytest.mark.usefixtures("many_cores")
def test_threads_and_batches_change_no_bit_of_narrow_rows(options, rng):
    X, Y = gaussian(rng, 700, 35).astype("f4"), gaussian(rng, 2500, 35).astype("f4")
    expected = nw.pairwise_distances(X, Y, n_jobs=1, **options)
    for n_jobs in (2, 7):
        np.testing.assert_array_equal(nw.pairwise_distances(X, Y, n_jobs=n_jobs, **options), expected)
        np.testing.assert_array_equal(nw.pairwise_distances(X[:1], Y, n_jobs=n_jobs, **options), expected[:1])
        np.testing.assert_array_equal(nw.pairwise_distances(X, Y[:3], n_jobs=n_jobs, **options), expected[:, :3])


def rows_to_expand(rng, dtype, columns):
    """Large enough for products. A few pairs, which a sample seldom meets, cancel to every degree."""
    X, Y = (gaussian(rng, rows, columns) + 30 for rows in (259, 333))
    X[200:230] = Y[300:330] + np.logspace(0, -9, 30)[:, None] * gaussian(rng, 30, columns)
    X[230:233] = Y[330:] = 1e4 + gaussian(rng, 3, columns)
    X[233] = Y[299] = 0
    return X.astype(dtype), Y.astype(dtype)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cosine"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-11)])
@pytest.mark.parametrize("columns", [48, 301])
@pytest.mark.usefixtures("many_cores")
def test_an_expanded_matrix(columns, dtype, tolerance, metric, rng):
    X, Y = rows_to_expand(rng, dtype, columns)
    whole = nw.pairwise_distances(X, Y, metric)
    by_differences = np.vstack([nw.pairwise_distances(half, Y, metric) for half in np.array_split(X, 2)])
    assert (whole != by_differences).any()
    np.testing.assert_allclose(whole, by_differences, rtol=tolerance, atol=1e-28)
    np.testing.assert_array_equal(nw.pairwise_distances(X, Y, metric, n_jobs=1), whole)
    own = nw.pairwise_distances(Y, metric=metric)
    np.testing.assert_array_equal(own, own.T)
    np.testing.assert_array_equal(own, nw.pairwise_distances(Y, Y.copy(), metric))


def test_an_expanded_matrix_of_cosines_is_symmetric_beside_zero_rows(rng):
    for columns in range(48, 72):
        X = gaussian(rng, 256, columns) + 1
        X[0] = 0
        distances = nw.pairwise_distances(X, X.copy(), "cosine")
        np.testing.assert_array_equal(distances, distances.T)


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e18, 1e30])
def test_an_expanded_matrix_whose_products_leave_float32(scale, rng):
    X, Y = (rows * np.float32(scale) for rows in rows_to_expand(rng, "f4", 48))
    assert_accurate(X, Y, metric="euclidean")


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_an_expanded_matrix_of_whole_numbers_is_exact(dtype, rng):
    X = rng.integers(0, 256, (300, 64))
    expected = np.square(X[:, None] - X).sum(axis=2)
    np.testing.assert_array_equal(nw.pairwise_distances(X.astype(dtype), metric="sqeuclidean"), expected)


@pytest.mark.parametrize("shape", [(70, 16), (260, 50)])
def test_layouts(shape, rng):
    X = gaussian(rng, *shape)
    for held in layouts(X).values():
        np.testing.assert_array_equal(nw.pairwise_distances(held), nw.pairwise_distances(X), strict=True)


@pytest.mark.parametrize(
    ("x", "y", "result"),
    [("f2", "f2", "f4"), ("f4", "f2", "f4"), ("f4", "f8", "f8"), ("u1", "u1", "f8"), ("?", "f4", "f8")],
)
def test_the_result_dtype(x, y, result):
    distances = nw.pairwise_distances(np.zeros((2, 4), x), np.ones((3, 4), y))
    np.testing.assert_array_equal(distances, np.full((2, 3), 2, result), strict=True)


def test_out_with_any_strides(rng):
    X, Y, whole = gaussian(rng, 40, 5), gaussian(rng, 70, 5), np.zeros((140, 40))
    out = whole[::2].T
    assert nw.pairwise_distances(X, Y, out=out) is out
    np.testing.assert_array_equal(out, nw.pairwise_distances(X, Y))
    assert not whole[1::2].any()


def test_no_rows():
    assert nw.pairwise_distances(np.empty((0, 3)), np.ones((2, 3))).shape == (0, 2)
    assert nw.pairwise_distances(np.ones((2, 3)), np.empty((0, 3))).shape == (2, 0)
