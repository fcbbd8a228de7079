"""The drop-in returns what SciPy returns: the same types, shapes and values."""

import gc
import pickle

import numpy as np
import pytest
import scipy.sparse
import scipy.spatial

from nearwise import spatial

rng = np.random.default_rng(0)
X, Y, WEIGHTS = rng.random((700, 3)), rng.random((300, 3)), rng.random(700)

CALLS = {
    "one point": lambda t, u, p: t.query(Y[0], p=p),
    "a list, k=3": lambda t, u, p: t.query(Y[0].tolist(), np.int32(3), p=p),
    "a grid of points": lambda t, u, p: t.query(Y.reshape(5, 60, 3) * 3 - 1, 4, p=p, workers=2),
    "a whole float for k": lambda t, u, p: t.query(Y, np.ceil(2.5), p=np.array(p)),
    "no weights": lambda t, u, p: t.count_neighbors(u, 0.1, p, (None, None)),
    "no points": lambda t, u, p: t.query(Y[:0], 2, p=p),
    "ranks": lambda t, u, p: t.query(Y, [4, 1, 800], p=p),
    "k beyond n": lambda t, u, p: u.query(Y[:2], 302, p=p),
    "an upper bound": lambda t, u, p: t.query(Y, 3, p=p, distance_upper_bound=0.08),
    "an upper bound of 0": lambda t, u, p: t.query(X[:4], 2, p=p, distance_upper_bound=0),
    "one ball": lambda t, u, p: t.query_ball_point(Y[0], 0.2, p, return_sorted=True),
    "balls": lambda t, u, p: t.query_ball_point(Y.reshape(5, 60, 3), np.linspace(0, 0.2, 60), p),
    "balls of one size": lambda t, u, p: t.query_ball_point(X[:3], 0, p),
    "a ball's length": lambda t, u, p: t.query_ball_point(Y[0], 0.2, p, return_length=True),
    "balls' lengths": lambda t, u, p: t.query_ball_point(Y, 0.4, p, return_length=True),
    "a tree of balls": lambda t, u, p: t.query_ball_tree(u, 0.1, p),
    "pairs": lambda t, u, p: t.query_pairs(0.1, p),
    "an array of pairs": lambda t, u, p: np.unique(t.query_pairs(0.1, p, output_type="ndarray"), axis=0),
    "a count": lambda t, u, p: t.count_neighbors(u, 0.3, p),
    "two counts": lambda t, u, p: t.count_neighbors(t, [0.3, 0], p),
    "many counts": lambda t, u, p: t.count_neighbors(u, [0.3, 0.1, 0.1, 2, 0], p),
    "shells": lambda t, u, p: t.count_neighbors(u, [0, 0.1, 0.1, 0.2, 0.4], p, cumulative=False),
    "weights": lambda t, u, p: t.count_neighbors(t, [0.1, 0.2], p, WEIGHTS),
    "weights on one side": lambda t, u, p: u.count_neighbors(t, 0.1, p, (None, WEIGHTS)),
    "dok": lambda t, u, p: t.sparse_distance_matrix(t, 0.1, p),
    "coo": lambda t, u, p: t.sparse_distance_matrix(u, 0.1, p, "coo_matrix"),
    "dict": lambda t, u, p: t.sparse_distance_matrix(u, 0.1, p, "dict"),
    "records": lambda t, u, p: np.sort(t.sparse_distance_matrix(u, 0.1, p, "ndarray")).tolist(),
    "attributes": lambda t, u, p: (t.n, t.m, t.data, t.mins, t.maxes, np.sort(t.indices), t.boxsize),
    "a pickle": lambda t, u, p: pickle.loads(pickle.dumps(t)).query(Y, 2, p=p),
}


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if scipy.sparse.issparse(theirs):
        assert_alike((ours.nnz, ours.toarray()), (theirs.nnz, theirs.toarray()))
    elif isinstance(theirs, dict):
        assert_alike(sorted(ours.items()), sorted(theirs.items()))
    elif isinstance(theirs, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, np.ndarray) and theirs.dtype == object:
        assert_alike(ours.tolist(), theirs.tolist())
    elif isinstance(theirs, (float, np.ndarray)):
        assert (np.shape(ours), np.asarray(ours).dtype) == (np.shape(theirs), np.asarray(theirs).dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)
    else:
        assert ours == theirs


@pytest.mark.parametrize("boxsize", [None, [1, 0, 1.5]])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("name", CALLS)
def test_calls(name, p, boxsize):
    kinds = (spatial.cKDTree, scipy.spatial.cKDTree)
    assert_alike(*(CALLS[name](kind(X, boxsize=boxsize), kind(Y, boxsize=boxsize), p) for kind in kinds))


def test_a_number_is_a_point_in_one_dimension():
    assert_alike(*(kind(X[:, :1]).query(0.5) for kind in (spatial.KDTree, scipy.spatial.KDTree)))


def test_the_upper_bound_is_strict():
    assert spatial.KDTree([[3, 4]]).query([0, 0], distance_upper_bound=5) == (np.inf, 1)


def test_changing_the_data_changes_no_answer():
    data = X.copy()
    tree = spatial.KDTree(data)
    data[:] = 0
    assert tree.query(X[5]) == (0, 5)


def test_returned_lists_can_be_collected():
    assert all(map(gc.is_tracked, spatial.KDTree(X).query_ball_point(Y, 0.1)))


TREE = spatial.KDTree(X)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: spatial.KDTree(X, leafsize=0), "leafsize must be at least 1"),
        (lambda: spatial.KDTree(X, boxsize=0.5), "within the periodic box"),
        (lambda: TREE.query([1, 2]), "vectors of length 3"),
        (lambda: TREE.query([2**60 + 1, 0.5, 1]), "subtract an origin"),
        (lambda: TREE.query(Y, 0), "k must be at least 1"),
        (lambda: TREE.query(Y, [2, 0]), "k must be at least 1"),
        (lambda: TREE.query(Y, p=0.5), "p must be at least 1"),
        (lambda: TREE.query(Y, workers=0), "workers cannot be 0"),
        (lambda: TREE.query(Y, distance_upper_bound=np.nan), "distance_upper_bound must not be"),
        (lambda: TREE.query_ball_point(Y, -1), "r must not be negative"),
        (lambda: TREE.query_ball_tree(spatial.KDTree(X[:, :2]), 1), "different dimensions"),
        (lambda: TREE.query_ball_tree(spatial.KDTree(X, boxsize=1), 1), "different periodic boxes"),
        (lambda: TREE.query_pairs(1, output_type="list"), "output_type"),
        (lambda: TREE.count_neighbors(TREE, 1, weights=WEIGHTS[1:]), "for each of 700 points"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
