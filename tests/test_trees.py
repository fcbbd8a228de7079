"""Trees give the oracle's answers, and so those of BruteForce, bit for bit."""

import numpy as np
import pytest
from datasets import KINDS, as_dtype, gaussian, problems, split
from hypothesis import given
from hypothesis import strategies as st
from nearwise._core import engine_search
from oracle import TREE_METRICS, assert_exact, assert_filters, assert_same, metric_id, rank

import nearwise as nw

pytestmark = pytest.mark.usefixtures("level")

TREES = [nw.KDTree, nw.BallTree]
trees, metrics = st.sampled_from(TREES), st.sampled_from(TREE_METRICS)


@given(problems(4000, 9) | problems(600, 70), trees, metrics, st.sampled_from([None, 1, 33, 10**9]), st.data())
def test_any_problem(problem, tree_type, options, leaf_size, data):
    X, Q = problem
    ks = (1, data.draw(st.integers(2, 40)), data.draw(st.integers(1, len(X))))
    assert_exact(tree_type(X, leaf_size=leaf_size, **options), rank(X, Q, **options), Q, ks)


@given(problems(3000, 12), trees, metrics, st.floats(0, 1), st.integers(1, 40), st.data())
def test_allowed_and_max_distance(problem, tree_type, options, share, k, data):
    X, Q = problem
    ranking, allowed = rank(X, Q, **options), np.random.default_rng(k).random(len(X)) < share
    limit = ranking[0][0, data.draw(st.integers(0, len(X) - 1))]
    assert_filters(tree_type(X, **options), ranking, Q, min(k, len(X)), allowed, limit)


def self_answers(index, k):
    distances, indices = index.query(k=k)
    radius = np.sort(distances[:, -1])[len(index) // 4]
    hits, counts = index.query_radius(r=radius), index.count_radius(r=radius)
    return distances, indices, hits.distances, hits.indices, hits.offsets, counts, index.query_pairs(radius)


@given(problems(900, 12), trees, metrics, st.integers(1, 20))
def test_self_queries(problem, tree_type, options, k):
    X = np.concatenate([problem[0], problem[0][:5]])
    k = min(k, len(X) - 1)
    assert_same(self_answers(tree_type(X, **options), k), self_answers(nw.BruteForce(X, **options), k))


@pytest.mark.parametrize("tree_type", TREES)
@pytest.mark.parametrize("kind", KINDS)
def test_deep_trees(kind, tree_type, rng):
    X, Q = split(rng, kind, 17_000, 600, 3)
    for dtype in ("f4", "f8"):
        tree, scan = tree_type(as_dtype(X, dtype)), nw.BruteForce(as_dtype(X, dtype))
        for k in (1, 10, 40):
            assert_same(tree.query(Q, k), scan.query(Q, k))


@pytest.mark.parametrize("tree_type", TREES)
@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
@pytest.mark.usefixtures("many_cores")
def test_trees_large_enough_to_sort_their_queries(metric, tree_type, rng):
    X, Q = split(rng, lambda *shape: gaussian(*shape)[:, [0, 1, 2, 0, 1, 2]], 24_000, 2000, 6)
    tree, scan = tree_type(X, metric=metric, n_jobs=5), nw.BruteForce(X, metric=metric)
    assert_same(self_answers(tree, 3), self_answers(scan, 3))
    for queries in (Q, np.repeat(Q[:40], 30, axis=0), X[::-1], X):
        radii = rng.random(len(queries)) / 4
        assert_same(tree.query(queries, 3), scan.query(queries, 3))
        assert_same(
            list(vars(tree.query_radius(queries, radii)).values()),
            list(vars(scan.query_radius(queries, radii)).values()),
        )


@pytest.mark.parametrize("tree_type", TREES)
@pytest.mark.parametrize("rows", [1, 31, 32, 33, 64, 65, 255, 256, 257, 289, 2048, 2049])
def test_sizes_at_the_edges_of_leaves_and_nodes(rows, tree_type, rng):
    X, Q = split(rng, gaussian, rows, 9, 2)
    assert_exact(tree_type(X), rank(X, Q), Q, ks=(1, 9, rows))


@pytest.mark.parametrize("tree_type", TREES)
@pytest.mark.parametrize("options", [m for m in TREE_METRICS if m["metric"] != "cosine"], ids=metric_id)
@pytest.mark.parametrize("scale", [1e140, 1e-116, 1e-170, 5e-324])
def test_the_ends_of_float64(scale, options, tree_type, rng):
    X, Q = (np.round(rows * 20) * scale for rows in split(rng, gaussian, 300, 9, 3))
    X[::50] = 1
    assert_exact(tree_type(X, **options), rank(X, Q, **options), Q)


@pytest.mark.parametrize("tree_type", TREES)
@pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan"])
def test_bounds_that_are_single_points(metric, tree_type, rng):
    """A leaf of copies has a bound equal to its distance but for the order of the sum."""
    X, Q = np.repeat(gaussian(rng, 8, 11), 32, axis=0), gaussian(rng, 100, 11)
    tree, ranking = tree_type(X, metric=metric), rank(X, Q, metric=metric)
    assert_exact(tree, ranking, Q)
    assert not tree.count_radius(Q, np.nextafter(ranking[0][:, 0], 0)).any()


@pytest.mark.parametrize(("p", "scale"), [(1.1, 1e-100), (1.5, 1e70), (1.9, 1e35), (1.9, 1e50)])
def test_roots_whose_exponent_is_rounded(p, scale, index_type, rng):
    """Along an axis every norm is the same, so the Euclidean bound has no room to spare."""
    X, Q = ((rng.integers(-40, 40, (count, 1)) + shift) * [scale, 0] for count, shift in [(600, 0), (60, 0.5)])
    assert_exact(index_type(X, metric="minkowski", p=p), rank(X, Q, metric="minkowski", p=p), Q)


@pytest.mark.parametrize("tree_type", TREES)
def test_a_tiny_query_beside_ordinary_rows(tree_type):
    X, Q = [[1, 0], [0, 0], [0, 1]], [[1e-200, 0], [0, 0]]
    assert_exact(tree_type(X), rank(X, Q), Q)


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "f2", "i1", ">i2", "i8"])
def test_one_query_at_a_time(dtype, index_type, rng):
    X, Q = np.round(gaussian(rng, 3000, 3) * 3), np.round(gaussian(rng, 40, 6) * 3).astype(dtype)[:, ::2]
    index, (distances, indices) = index_type(X), rank(X, Q)
    for i, query in enumerate(Q):
        assert_same(index.query(query, 4), (distances[i, :4], indices[i, :4]))
        assert_same(index.query(query[None], 1), (distances[i, None, :1], indices[i, None, :1]))
    assert isinstance(index.query(Q[0]), nw.Neighbors)
    with pytest.raises(ValueError, match="float64 cannot hold exactly"):
        index.query(np.array([0, 2**53 + 1, 0]))


CROWDED = {
    "equal": lambda rng: np.full((50_000, 3), 0.1),
    "few levels": lambda rng: rng.integers(0, 4, (50_000, 3)) / 10,
    "on a line": lambda rng: np.arange(50_000)[:, None] * [1.0, 2, 3],
    "far-apart clusters": lambda rng: rng.random((50_000, 3)) + rng.choice([-1e12, 0, 1e12], (50_000, 1)),
    "an outlier": lambda rng: np.insert(rng.random((50_000, 3)), 25_000, 1e140, axis=0),
    "tiny": lambda rng: rng.random((50_000, 3)) * 1e-100,
}


@pytest.mark.parametrize("tree_type", TREES)
@pytest.mark.parametrize("name", CROWDED)
def test_awkward_rows_are_still_pruned(name, tree_type, rng):
    X = CROWDED[name](rng)
    assert engine_search.leaves_scanned(tree_type(X)._holding.tiers[0].source.final, X[1::500], 10, None) < 100 * 60


def test_flags_spoil_no_splits(rng):
    X = np.c_[np.eye(8)[rng.integers(0, 8, 30_000)], rng.random((30_000, 2)) / 4]
    assert engine_search.leaves_scanned(nw.KDTree(X)._holding.tiers[0].source.final, X[:100], 10, None) < 100 * 8


@pytest.mark.parametrize("tree_type", TREES)
def test_each_leaf_lists_its_rows_in_order(tree_type, rng):
    """Ties within a leaf are broken by that order."""
    X = np.c_[rng.integers(0, 3, (6400, 3)), rng.random(6400)]
    leaves = tree_type(X)._holding.tiers[0].source.final.row_numbers().reshape(-1, 32)
    assert (np.diff(leaves) > 0).all()


@pytest.mark.parametrize(("spread", "algorithm"), [(0.01, "kd_tree"), (100, "brute")])
def test_a_small_index_answers_alike_before_and_after_its_choice(spread, algorithm, rng):
    X, Q = np.split(gaussian(rng, 40, 24)[rng.integers(0, 40, 1800)] + spread * gaussian(rng, 1800, 24), [1500])
    index, ranking = nw.Index(X), rank(X, Q)
    for _ in range(4):
        assert_exact(index, ranking, Q, [5])
    assert index.algorithm == nw.Index(X).algorithm == algorithm


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("scale", [1e-24, 1, 1e19])
def test_float32_screen_of_blocks_keeps_rows_on_the_radius(level, rng, metric, scale):
    X, Q = (rng.standard_normal((count, 9), np.float32) * np.float32(scale) for count in (400, 300))
    radii = nw.BruteForce(X, metric=metric).query(Q).distances[:, 0]
    assert nw.KDTree(X, metric=metric).count_radius(Q, radii).min() >= 1


def test_float32_rows_survive_being_sketched_again(level, rng):
    X = np.where(rng.random((70_000, 1)) < 0.002, rng.random((70_000, 3), np.float32), np.float32(0.5))
    X[:300] *= np.float32(1e30)
    Q = np.concatenate([X[:50], rng.random((50, 3), np.float32)])
    np.testing.assert_equal(nw.KDTree(X).query(Q, 3), nw.BruteForce(X).query(Q, 3))
