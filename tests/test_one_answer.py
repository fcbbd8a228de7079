"""The same values give the same bits, however they are held, batched or threaded."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import gaussian, layouts, small_integers, split, varied_norms
from nearwise._core import dispatch
from oracle import METRICS, assert_same, metric_id, rank

import nearwise as nw
from nearwise import _config

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "g"]


def answers(index, Q, k=6):
    distances, indices = index.query(Q, k)
    hits = index.query_radius(Q, distances[:, -1])
    return distances, indices, hits.distances, hits.indices, hits.offsets, index.count_radius(Q, distances[:, 0])


@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("columns", [3, 19])
def test_dtypes(dtype, columns, copied, level, rng, index_type):
    low, high = {"b": (0, 2), "u": (0, 256)}.get(np.dtype(dtype).kind, (-128, 128))
    X, Q = rng.integers(low, high, (3500, columns)), rng.integers(low, high, (11, columns))
    expected = [column[:, :6] for column in rank(X, Q)]
    assert_same(index_type(X.astype(dtype), copy=copied).query(Q, 6), expected)
    assert_same(index_type(X, copy=copied).query(Q.astype(dtype), 6), expected)


@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("columns", [3, 19])
def test_layouts(dtype, columns, copied, level, rng, index_type):
    X, Q = (np.abs(rows * 30).astype(dtype) for rows in split(rng, gaussian, 300, 11, columns))
    expected = answers(nw.BruteForce(X), Q)
    for held_X, held_Q in zip(layouts(X).values(), layouts(Q).values(), strict=True):
        assert_same(answers(index_type(held_X, copy=copied), held_Q), expected)


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames_of_mixed_columns(library, rng, index_type):
    columns = {"a": rng.random(50), "b": rng.integers(0, 9, 50), "c": rng.random(50) < 0.5}
    frame, X = library.DataFrame(columns), np.column_stack(list(columns.values()))
    assert_same(answers(index_type(frame), frame), answers(nw.BruteForce(X), X))


def test_nullable_columns_and_a_row_of_a_frame(rng):
    frame = pd.DataFrame({"a": pd.array([1, 5, 9], "Int64"), "b": pd.array([0.5, 2, 1], "Float64")})
    assert nw.BruteForce(frame).query(frame.iloc[1], 3).indices.tolist() == [1, 2, 0]


@pytest.mark.parametrize("stray", [0.5, -1, 256, 1 + 1e-12])
def test_one_value_that_a_narrower_copy_would_lose(stray, level, rng):
    X = small_integers(rng, 5000, 20)
    X[4321, 7] = stray
    assert_same(nw.BruteForce(X).query(X[4321]), ([0.0], [4321]))


@pytest.mark.parametrize("options", METRICS, ids=metric_id)
@pytest.mark.usefixtures("many_cores")
def test_threads_batches_and_instruction_sets(options, rng, monkeypatch, index_type):
    X, Q = split(rng, lambda *shape: np.round(varied_norms(*shape), 1), 15000, 120, 13)
    if options["metric"] == "inner_product" and index_type in (nw.KDTree, nw.BallTree):
        index_type = nw.Index
    X, Q = (X, Q) if index_type is nw.BruteForce else (X[:, :3], Q[:, :3])
    expected = answers(nw.BruteForce(X, n_jobs=1, **options), Q)
    for level in dispatch.runnable_levels():
        monkeypatch.setattr(_config, "kernels", dispatch.load_kernels(level))
        index = index_type(X, **options)
        for index.n_jobs in (2, 7):
            assert_same(answers(index, Q), expected)
            for size in (1, 5):
                assert_same(answers(index, Q[:size]), answers(nw.BruteForce(X, n_jobs=1, **options), Q[:size]))
                assert_same(index.query(Q[:size], 6), [column[:size] for column in expected[:2]])


def test_fewer_neighbours_are_a_prefix_of_more(level, rng, index_type):
    X, Q = split(rng, small_integers, 4000, 30, 12)
    index = index_type(X)
    everything = index.query(Q, len(X))
    for k in (1, 5, 8, 100, 1999, 2001):
        assert_same(index.query(Q, k), [column[:, :k] for column in everything])


def test_radius_results_gathered_in_several_waves(rng, index_type):
    X, Q = rng.random((6000, 1)), rng.random((5000, 1))
    radii = np.linspace(0, 0.01, len(Q))
    hits = index_type(X).query_radius(Q, radii)
    for query in range(0, len(Q), 37):
        distances, indices = rank(X, Q[query : query + 1])
        assert_same(hits[query], (distances[distances <= radii[query]], indices[distances <= radii[query]]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda index: pickle.loads(pickle.dumps(index))])
def test_clones_on_another_instruction_set(clone, level, rng, monkeypatch, index_type):
    X, Q = split(rng, gaussian, 500, 9, 20)
    index = index_type(pd.DataFrame(X).add_prefix("x"), metric="minkowski", p=3, n_jobs=1)
    expected = answers(index, Q)
    monkeypatch.setattr(_config, "kernels", dispatch.load_kernels("baseline"))
    cloned = clone(index)
    assert repr(cloned) == repr(index)
    assert_same(answers(cloned, Q), expected)
    with pytest.raises(ValueError, match="columns"):
        cloned.query(pd.DataFrame(Q).add_prefix("y"))
