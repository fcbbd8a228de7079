"""Shapes, conveniences, and leaving inputs alone."""

import doctest
import pickle

import numpy as np
import pytest

import nearwise as nw
from nearwise import spatial

X = np.array([[0.0, 0], [3, 4], [6, 8], [3, 4]])


def test_results_are_named_and_always_two_dimensional():
    result = nw.BruteForce(X.astype(np.float32)).query([[3, 3]])
    assert (result.distances.dtype, result.indices.dtype) == (np.float64, np.int64)
    assert (result.distances.tolist(), result.indices.tolist()) == ([[1]], [[1]])


def test_one_flat_query():
    index = nw.BruteForce(X)
    assert index.query([0, 0], np.int8(3)).indices.tolist() == [0, 1, 3]
    assert index.count_radius([0, 0], 5).shape == ()
    assert index.query_radius([0, 0], 5).offsets.tolist() == [0, 3]


@pytest.mark.parametrize("nothing", [np.empty((0, 2)), []])
def test_no_queries(nothing):
    index = nw.BruteForce(X)
    assert [part.shape for part in index.query(nothing, 3)] == [(0, 3), (0, 3)]
    assert list(index.query_radius(nothing, [])) == []
    assert index.count_radius(nothing, 1).shape == (0,)


def test_no_pairs():
    pairs = nw.BruteForce(X[:3]).query_pairs(1)
    assert (pairs.shape, pairs.dtype) == ((0, 2), np.int64)


def test_missing_neighbours_fail_loudly_as_indices():
    distances, indices = nw.BruteForce(X).query([0, 0], 3, max_distance=9, allowed=[False, False, True, True])
    assert (distances.tolist(), indices.tolist()) == ([5, np.inf, np.inf], [3, 4, 4])


def test_infinite_and_negative_radii():
    assert nw.BruteForce(X).count_radius([0, 0], np.inf) == 4
    assert nw.BruteForce(X, metric="inner_product").query_radius([1, 1], -7).indices.tolist() == [2, 1, 3]


def test_hits_are_a_sequence():
    hits = nw.BruteForce(X).query_radius([[3, 4], [20, 20], [0, 0]], [5, 1, 0])
    assert [found.indices.tolist() for found in hits] == [[1, 3, 0, 2], [], [0]]
    assert hits[-3].distances.tolist() == [0, 0, 5, 5]
    assert repr(pickle.loads(pickle.dumps(hits))) == "RadiusNeighbors(3 queries, 5 hits)"
    with pytest.raises(IndexError, match="query 3"):
        hits[3]


def test_the_sparse_form_keeps_zeros_and_is_independent():
    hits = nw.BruteForce(X).query_radius([[3, 4]], 5)
    graph = hits.to_csr()
    assert (graph.nnz, graph.toarray().tolist()) == (4, [[5, 0, 5, 0]])
    graph.sort_indices()
    assert hits.indices.tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize(
    ("options", "distance"),
    [
        ({"metric": "l2"}, 5),
        ({"metric": "l1"}, 7),
        ({"metric": "cityblock", "p": 1}, 7),
        ({"metric": "minkowski"}, 5),
        ({"metric": "minkowski", "p": 1}, 7),
        ({"metric": "minkowski", "p": np.inf}, 4),
    ],
)
def test_aliases(options, distance):
    assert nw.BruteForce([[3, 4]], **options).query([0, 0]).distances == [distance]


@pytest.mark.parametrize(
    ("rows", "columns", "intrinsic", "metric", "algorithm"),
    [
        (50, 2, 2, "euclidean", "kd_tree"),
        (50, 2, 2, "inner_product", "brute"),
        (500, 16, 16, "euclidean", "brute"),
        (60_000, 16, 16, "euclidean", "brute"),
        (60_000, 16, 2, "euclidean", "kd_tree"),
        (60_000, 48, 2, "manhattan", "kd_tree"),
    ],
)
def test_index_chooses_by_intrinsic_dimension(rows, columns, intrinsic, metric, algorithm, rng):
    data = np.sin(np.einsum("ik,kj->ij", rng.random((rows, intrinsic)), rng.normal(0, 3, (intrinsic, columns))))
    assert nw.Index(data, metric=metric).algorithm == algorithm


def test_description():
    index = nw.BruteForce(np.zeros((1200, 3)), metric="minkowski", p=3, n_jobs=2)
    assert repr(index) == "BruteForce(1,200 rows x 3 columns, metric='minkowski', p=3, n_jobs=2)"
    assert (len(index), index.shape, index.metric, index.p) == (1200, (1200, 3), "minkowski", 3)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_inputs_are_left_alone_and_not_kept(metric, rng):
    rows, queries = rng.random((300, 20)), rng.random((20, 20))
    rows_before, queries_before = rows.copy(), queries.copy()
    index = nw.BruteForce(rows, metric=metric)
    nw.pairwise_distances(rows, queries, metric)
    nw.topk(rows, 3)
    np.testing.assert_array_equal(rows, rows_before)
    rows[:] = 0
    expected = nw.BruteForce(rows_before, metric=metric).query(queries_before, 3)
    np.testing.assert_array_equal(index.query(queries, 3), expected)
    np.testing.assert_array_equal(queries, queries_before)


def test_borrowing_a_memory_map(tmp_path, rng):
    rows = rng.random((500, 16), np.float32)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = nw.BruteForce(mapped, copy=False)
    assert np.shares_memory(index._holding.tiers[0].rows, mapped)
    np.testing.assert_array_equal(index.query(k=3), nw.BruteForce(rows).query(k=3))


def test_a_pickle_from_a_later_version_is_refused():
    index = nw.BruteForce(X)
    with pytest.raises(ValueError, match="upgrade"):
        index.__setstate__({**index.__getstate__(), "version": 99})


@pytest.mark.parametrize(
    "search",
    [
        lambda index: index.query(k=2, progress=True),
        lambda index: index.query_radius(r=1, progress=True),
        lambda index: index.count_radius(r=1, progress=True),
        lambda index: index.query_pairs(1, progress=True),
    ],
)
def test_progress(search, capsys):
    search(nw.BruteForce(X))
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize("public", [*(getattr(nw, name) for name in nw.__all__), spatial.cKDTree])
def test_docstring_examples(public):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public, "example", globs=dict(vars(nw))):
        assert runner.run(example).failed == 0
