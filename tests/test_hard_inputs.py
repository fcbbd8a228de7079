"""Small inputs on which careless arithmetic or tie-breaking gives wrong neighbours."""

from functools import partial

import numpy as np
import pytest
from oracle import TREE_METRICS, assert_exact, assert_same, metric_id, rank

pytestmark = pytest.mark.usefixtures("level")


def column(values, dtype=float, width=1):
    return np.pad(np.array(values, dtype)[:, None], ((0, 0), (0, width - 1)))


@pytest.fixture
def nearest(index_type):
    return partial(answer_alone_and_in_a_batch, index_type)


def answer_alone_and_in_a_batch(index_type, X, q, k=1, **options):
    alone = index_type(X, **options).query(q, k)
    batch = index_type(X, **options).query(np.tile(q, (8200, 1)), k)
    assert_same(batch, [np.tile(part, (8200, 1)) for part in alone])
    return alone.indices.tolist(), alone.distances.tolist()


@pytest.mark.parametrize("spare_rows", [0, 100])
def test_float32_with_an_offset(spare_rows, nearest):
    X = column(30000 + np.r_[7, 3, 1, 12, 20 : 20 + spare_rows], np.float32, 16)
    assert nearest(X, column([30000], np.float32, 16)[0], 3) == ([2, 1, 0], [1, 3, 7])


def test_a_column_of_timestamps(rng, index_type):
    X, Q = rng.random((300, 16)), rng.random((40, 16))
    X[:, 3] += 1.7e9
    Q[:, 3] += 1.7e9
    direct = ((Q[:, None] - X) ** 2).sum(axis=2).argsort(axis=1)[:, :5]
    np.testing.assert_array_equal(index_type(X).query(Q, 5).indices, direct)


@pytest.mark.parametrize("options", TREE_METRICS, ids=metric_id)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equal_rows_are_at_zero(dtype, options, rng, index_type):
    X = rng.random((100, 20)).astype(dtype)
    index = index_type(X, **options)
    assert_same(index.query(X.copy()), (np.zeros((100, 1)), np.arange(100)[:, None]))
    np.testing.assert_array_equal(index.query_radius(X.copy(), 0).indices, np.arange(100))


def test_a_difference_that_float32_squares_lose(nearest):
    assert nearest(np.float32([[8192, 1], [8192, 0]]), np.float32([0, 0]))[0] == [1]


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e20), ("f4", 1e-25), ("f8", 1e140), ("f8", 1e-170)])
def test_squares_that_leave_the_dtype(dtype, scale, width, nearest):
    X = column(np.array([5, 2, 9]) * scale, dtype, width)
    assert nearest(X, np.zeros(width, dtype)) == ([1], [float(X[1, 0])])


def test_a_float64_query_keeps_its_digits(nearest):
    assert nearest(column([0, 1], np.float32), [0.5 + 1e-10])[0] == [1]


def test_a_large_minkowski_power(nearest):
    assert nearest(column([900, 300, 600]), [0], metric="minkowski", p=150) == ([1], [300])


@pytest.mark.parametrize("options", TREE_METRICS, ids=metric_id)
@pytest.mark.parametrize(("rows", "columns", "levels"), [(400, 3, 6), (3000, 16, 2)])
def test_ties_go_to_the_first_row(rows, columns, levels, options, rng, index_type):
    X, Q = rng.integers(0, levels, (rows, columns)), rng.integers(0, levels, (9, columns))
    assert_exact(index_type(X, **options), rank(X, Q, **options), Q, ks=(1, 7, 50))


def test_a_row_is_never_its_own_neighbour(rng, index_type):
    distances, indices = index_type(np.repeat(rng.random((10, 3)), 6, axis=0)).query(k=2)
    assert not distances.any()
    assert indices.tolist() == [[j for j in range(i // 6 * 6, i // 6 * 6 + 3) if j != i][:2] for i in range(60)]


@pytest.mark.parametrize("columns", [3, 16])
def test_many_equal_rows(columns, rng, index_type):
    index = index_type(np.full((50_000, columns), 0.1))
    assert (index.query(rng.random((50, columns)), 4).indices == [0, 1, 2, 3]).all()
    assert (
        index.query(rng.random((9, columns)), 2, allowed=np.arange(50_000) >= 40_000).indices == [40_000, 40_001]
    ).all()
    assert index.count_radius(np.full(columns, 0.1), 0) == 50_000
    indices = index_type(np.full((2000, columns), 0.1)).query(k=2).indices
    assert indices.tolist() == [[1, 2], [0, 2], *[[0, 1]] * 1998]


def test_an_identity_matrix(index_type):
    distances, indices = index_type(np.eye(700)).query(k=2)
    assert (distances == np.sqrt(2)).all()
    assert indices.tolist() == [[1, 2], [0, 2], *[[0, 1]] * 698]


def test_radii_are_inclusive(index_type):
    index = index_type([[3, 4]])
    assert index.count_radius([0, 0], 5) == 1
    assert index.count_radius([0, 0], np.nextafter(5, 0)) == 0
    assert index.query([0, 0], max_distance=5).indices == [0]
    assert index.query([0, 0], max_distance=np.nextafter(5, 0)).indices == [1]


def test_a_zero_row_is_at_cosine_distance_one(rng, nearest):
    X = np.r_[np.zeros((1, 16)), -rng.random((99, 16))]
    assert nearest(X, np.ones(16), metric="cosine") == ([0], [1])
    assert nearest(X, np.zeros(16), 3, metric="cosine") == ([0, 1, 2], [1, 1, 1])


def test_integers_that_float64_does_hold(nearest):
    assert nearest(column(np.array([5, 2, 9]) << 58, np.int64), [0]) == ([1], [2.0**59])
