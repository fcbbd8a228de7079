"""Calls from compiled code give the answers of the Python interface."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import numpy as np
import pytest
from c_api import BAD_ARGUMENT, BAD_VALUE, DTYPES, OK, TOO_SMALL, api, nearest
from hypothesis import given
from oracle import assert_same, ordered_sum

import nearwise as nw

EXAMPLES = Path(__file__).parent.parent / "examples/embed"


@pytest.fixture
def workspace():
    handle = api.new_workspace()
    yield handle
    api.free_workspace(handle)


@pytest.mark.parametrize(
    ("columns", "options"),
    [(3, {}), (40, {}), (20, {"metric": "cosine"}), (2, {"metric": "haversine"}), (3, {"boxsize": [0.7, 0, 0.3]})],
)
def test_searches(index_type, workspace, rng, columns, options):
    index, Q = index_type(rng.random((3000, columns)), **options), (rng.random((500, columns), np.float32) - 0.2)[::-1]
    handle, radius = api.open_index(index), np.median(index.query(Q, 3).distances)
    assert (api.index_rows(handle), api.index_columns(handle)) == index.shape
    for queries in Q, Q[:1], Q[:0], np.asfortranarray(Q, "f2"):
        assert_same(nearest(workspace, handle, queries, 7), index.query(queries, 7))
    hits, offsets = index.query_radius(Q, radius), np.empty(len(Q) + 1, np.int64)
    assert api.within(workspace, handle, Q, radius, 0, offsets, None, None) == TOO_SMALL
    found = np.empty(offsets[-1]), np.empty(offsets[-1], np.int64)
    assert api.within(workspace, handle, Q, radius, offsets[-1], offsets, *found) == OK
    assert_same((*found, offsets), (hits.distances, hits.indices, hits.offsets))
    api.close_index(handle)


@given(datasets.problems(most_rows=400))
def test_arrays(workspace, problem):
    X, Q = (array if array.dtype.char in DTYPES else array.astype(float) for array in problem)
    squares = ordered_sum((X.astype(float)[:, None] - Q) ** 2)
    matrix, labels, least = np.empty(squares.shape), np.empty(len(X), np.int32), np.empty(len(X))
    assert (
        api.squared_distances(workspace, X, Q, DTYPES["d"], matrix) == api.assign(workspace, X, Q, labels, least) == OK
    )
    np.testing.assert_allclose(matrix, squares, 1e-11)
    assert_same((least, labels), (squares.min(axis=1), squares.argmin(axis=1).astype(np.int32)))
    values, places = np.empty((X.shape[1], 1), X.dtype), np.empty((X.shape[1], 1), np.int64)
    assert api.top_k(workspace, X.T, 1, True, values, places) == OK
    assert_same((values[:, 0], places[:, 0]), (X.max(axis=0), X.argmax(axis=0)))


def test_assigning_many_rows_to_many_centres(workspace, rng):
    X, labels = rng.random((70_000, 32), np.float32), np.empty(70_000, np.int32)
    assert api.assign(workspace, X, X[:200], labels, None) == OK
    np.testing.assert_array_equal(labels, nw.Index(X[:200]).query(X).indices[:, 0])


def test_statuses(workspace):
    X, out = np.ones((5, 2)), (np.empty(99), np.empty(99, np.int64))
    plain, sphere, cosine = (api.open_index(nw.Index(X, metric=name)) for name in ("l2", "haversine", "cosine"))
    unaligned = np.zeros(81, np.uint8)[1:].view(float).reshape(5, 2)
    for queries, k in (X, 0), (X, 6), (X, 2**32 + 1), (X.T, 1), (X.astype(int), 1), (unaligned, 1), (None, 1):
        assert api.nearest(workspace, plain, queries, k, *out) == BAD_ARGUMENT
    for handle, queries in (plain, X * np.nan), (plain, X * 1e200), (sphere, X * [2, 1]), (cosine, X * 1e-99):
        assert api.nearest(workspace, handle, queries, 1, *out) == BAD_VALUE
    assert (
        api.nearest(None, plain, X, 1, *out) == api.within(workspace, plain, X, np.nan, 9, out[1], *out) == BAD_ARGUMENT
    )
    assert (
        api.squared_distances(workspace, X, X, DTYPES["f"], out[0])
        == api.top_k(workspace, X, 3, 0, *out)
        == BAD_ARGUMENT
    )
    assert api.squared_distances(workspace, np.float32(X * 1e30), np.float32(X), DTYPES["f"], out[0]) == BAD_VALUE
    assert api.assign(workspace, X, X * np.inf, out[1], None) == BAD_VALUE
    assert len({api.describe(status) for status in range(6)}) == 6
    with pytest.raises(TypeError, match="expected a nearwise index"):
        api.open_index(X)


def test_a_handle_holds_the_rows_for_many_threads(rng):
    X = rng.random((5000, 16))
    index, rows = nw.Index(X, copy=False), weakref.ref(X)
    handle, Q, expected = api.open_index(index), X[:300].copy(), index.query(X[:300], 4)
    del index, X
    gc.collect()
    workspaces = [api.new_workspace() for _ in range(4)]
    with ThreadPoolExecutor(4) as executor:
        for found in executor.map(lambda own: nearest(own, handle, Q, 4), workspaces):
            assert_same(found, expected)
    for own in workspaces:
        api.free_workspace(own)
    assert rows() is not None
    api.close_index(handle)
    assert rows() is None


@pytest.fixture(scope="module")
def downstream(tmp_path_factory):
    """The examples, built against the installed nearwise."""
    folder = tmp_path_factory.mktemp("downstream")
    sources = [shutil.copytree(EXAMPLES / name, folder / name) for name in ("cython_package", "c_extension")]
    options = ["--quiet", "--no-build-isolation", "--no-deps", "--no-index", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *sources], check=True)
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder / "site"), *sys.path])}


def test_the_examples(downstream, run_python):
    program = """
        import clouds, codebook
        X = np.random.default_rng(0).random((2000, 3), np.float32)
        D, kept = np.linalg.norm(X.astype(float)[:, None] - X, axis=2), []
        for row in range(len(X)):
            kept += [row] * int((D[row, kept] > 0.1).all())
        print(np.flatnonzero(clouds.thin(X, 0.1)).tolist() == kept, clouds.climb(X, -D[7], 0, 20))
        print((np.frombuffer(codebook.encode(X, X[:50]), np.int32) == D[:, :50].argmin(axis=1)).all())
        try:
            clouds.thin(X, -1)
        except ValueError as error:
            print("radius" in str(error))
    """
    assert run_python(program, env=downstream) == "True 7\nTrue\nTrue\n"


@pytest.mark.parametrize("module", ["clouds", "codebook"])
@pytest.mark.parametrize("change", ["major += 1", "minor -= 1"])
def test_another_version_is_an_import_error(downstream, run_python, module, change):
    with pytest.raises(RuntimeError, match=r"ImportError: this module was built for version 1\.0"):
        run_python(f"import c_api; c_api.api.{change}; import {module}", env=downstream)
