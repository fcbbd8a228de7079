"""Inputs on which other libraries go wrong, sent through every way into the library."""

import gc
import os
import pickle
import sys
import tracemalloc
from functools import partial

import c_api
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import nearwise as nw
import nearwise.dask
from nearwise import spatial

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc or Linux's memory limits")
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def each(name, table):
    return pytest.mark.parametrize(name, table.values(), ids=table)


def column(values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def blocks(X):
    return da.from_array(X, chunks=max(-(-np.shape(X)[0] // 2), 1), asarray=False)


def changed(kind, X, **options):
    """A borrowed tier, and one of its own that hides a removed row."""
    index = kind(X[:1], copy=False, **options)
    index.add(X[1:])
    index.remove(index.add(X[-1:]))
    return index


def loaded(mmap, kind, X, **options):
    changed(kind, X, **options).save(path := f"{RNG.integers(2**62)}.npz")
    return nw.load(path, mmap)


def pickled(kind, X, **options):
    return pickle.loads(pickle.dumps(changed(kind, X, **options)))


def by_index(make, X, Q, k, **options):
    return make(X, **options).query(Q, k)


def by_estimator(kind, grows, X, Q, k, metric="minkowski", p=2, boxsize=None):
    model, y = kind(metric=metric, p=p, metric_params=boxsize and {"boxsize": boxsize}), np.zeros(np.shape(X)[0], int)
    model = model.partial_fit(X[:1], y[:1]).partial_fit(X[1:], y[1:]) if grows else model.fit(X, y)
    if hasattr(model, "kneighbors"):
        return model.kneighbors(Q, k)
    return [np.stack(part)[:, :k] for part in model.radius_neighbors(Q, np.inf)]


def by_c(X, Q, k, **options):
    workspace, handle = c_api.api.new_workspace(), c_api.api.open_index(changed(nw.Index, X, **options))
    found = c_api.nearest(workspace, handle, Q, k)
    c_api.api.close_index(handle), c_api.api.free_workspace(workspace)
    return found


KINDS = nw.BruteForce, nw.KDTree, nw.BallTree, nw.Index
STATES = {"changed": changed, "loaded": partial(loaded, False), "mapped": partial(loaded, True), "pickled": pickled}
MODELS = [nw.NearestNeighbors, nw.KNeighborsClassifier, nw.KNeighborsRegressor, nw.KNeighborsTransformer]
MODELS += [nw.RadiusNeighborsClassifier, nw.RadiusNeighborsRegressor, nw.RadiusNeighborsTransformer]
INDEXES = {f"{state} {kind.__name__}": partial(make, kind) for state, make in STATES.items() for kind in KINDS}
NAMED = {name: partial(by_index, make) for name, make in INDEXES.items()}  # these remember the columns' names
NAMED |= {f"{kind.__name__} {grows=}": partial(by_estimator, kind, grows) for kind in MODELS for grows in (False, True)}
INDEXES["dask"] = lambda X, **options: nearwise.dask.Index(blocks(X), **options)
ANY_METRIC = NAMED | {"dask": partial(by_index, INDEXES["dask"])}
NAMED["rerank"] = lambda X, Q, k: nw.rerank(X, Q, k, lambda query, rows: nw.pairwise_distances([query], rows)[0], k)
SEARCHES = ANY_METRIC | NAMED | {"spatial": lambda X, Q, k: spatial.KDTree(X).query(Q, range(1, k + 1))}
BY_MATRIX = {"matrix": lambda X, Q, k, **options: nw.topk(nw.pairwise_distances(X, Q, **options).T, k)}
CLUSTERERS = {
    "KMeans": lambda X, k, weights=None, **options: nw.KMeans(k, **options).fit(X, None, weights),
    "MiniBatchKMeans": lambda X, k, weights=None, **options: nw.MiniBatchKMeans(k, **options).fit(X, None, weights),
    "partial_fit": lambda X, k, weights=None, **options: nw.MiniBatchKMeans(k, **options).partial_fit(X, None, weights),
    "dask": lambda X, k, weights=None, **options: nearwise.dask.KMeans(k, **options).fit(blocks(X), None, weights),
}
FITS = CLUSTERERS | {
    "kmeans_plusplus": lambda X, k, weights=None: nw.kmeans_plusplus(X, k, sample_weight=weights),
    "tune_k": lambda X, k, weights=None: nw.tune_k(MODELS[2](), X, np.arange(X.shape[0]), [k], sample_weight=weights),
}
PLAIN = RNG.integers(0, 99, (8, 2)).astype(float)
OFFSET, GRID = RNG.random((300, 16)) + np.eye(16)[0] * 1.7e9, RNG.integers(0, 6, (400, 3)).astype(float)
BITS, ORIGIN = RNG.integers(0, 2, (3000, 16), np.uint8), np.zeros((1, 1))
PADDED = np.pad(30000 + column([7, 3, 1, 12, 0], np.float32), [(0, 0), (0, 15)])
HARD = [(PADDED[:4], PADDED[4:]), (OFFSET, OFFSET[:9]), (GRID, GRID[:9]), (BITS, BITS[:9])]
HARD += [(column([0, 1], np.float32), ORIGIN + 0.5 + 1e-10), (np.r_[GRID, [[1e30] * 3]], GRID[:3] * 1e9)]
HARD += [(column([5, 2, 9], np.float32) * np.float32(scale), ORIGIN) for scale in (1e20, 1e-25)]
HARD += [(np.float32([[8192, 1], [8192, 0]]), np.zeros((1, 2)))]
BAD = [(np.where(PLAIN[-1, 1] == PLAIN, bad, PLAIN), why) for bad, why in [(np.nan, "NaN"), (np.inf, "inf")]]
BAD += [(PLAIN * 1e160, "magnitude"), (PLAIN.astype(np.int64) + 17 * 10**17, "origin"), (PLAIN + 1j, "[cC]omplex")]
BAD += [(np.ma.masked_equal(PLAIN, PLAIN[-1, 1]), "masked"), (PLAIN[:, :0], "columns|feature|shape|length")]
BAD += [(scipy.sparse.csr_array(PLAIN), "sparse")]
UNALIGNED = np.frombuffer(b"\0" + PLAIN.tobytes(), offset=1).reshape(PLAIN.shape)  # and read-only
LAYOUTS = [np.asfortranarray(PLAIN), PLAIN.repeat(2, 1)[:, ::2], PLAIN[::-1].copy()[::-1], PLAIN.astype(">f8")]
LAYOUTS += [UNALIGNED, PLAIN.astype(np.float16), PLAIN.tolist()]


def by_subtraction(X, Q, k):
    squares = ((np.asarray(Q, float)[:, None] - np.asarray(X, float)) ** 2).sum(axis=2)
    rows = squares.argsort(kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(squares, rows, 1)), rows


@each("search", SEARCHES | BY_MATRIX | {"C": by_c})
def test_arithmetic_and_ties(search):
    for X, Q in HARD:
        found, (distances, rows) = search(X, Q, k := min(len(X), 7)), by_subtraction(X, Q, k)
        np.testing.assert_allclose(found[0], distances, rtol=1e-6)
        np.testing.assert_array_equal(found[1], rows)
    assert np.ravel(search(column([5, 2, 9]) * 1e-170, ORIGIN, 2)[1]).tolist() == [1, 0]


@each("search", ANY_METRIC | BY_MATRIX | {"C": by_c})
def test_metrics_at_their_edges(search):
    found = search(column([900, 300, 600]), ORIGIN, 1, metric="minkowski", p=150)
    assert np.ravel(found).tolist() == pytest.approx([300, 1])
    assert np.ravel(search(column([4, 23, -1e-17]), ORIGIN - 10, 3, boxsize=10)).tolist() == [0, 3, 4, 2, 1, 0]
    for metric, latitude, units in [("haversine", 1.6, "radians"), ("great_circle", 91, "degrees")]:
        with pytest.raises(ValueError, match=rf"\(latitude, longitude\) in {units}"):
            search(np.array([[0, 0], [latitude, 0]]), np.zeros((1, 2)), 1, metric=metric)


def test_votes_and_labels_follow_the_exact_neighbour():
    for X, Q in HARD:
        X, Q, y = X[:300], Q[:1], np.arange(len(X[:300]))
        nearest, labels, workspace = by_subtraction(X, Q, 1)[1][0], np.empty(1, np.int32), c_api.api.new_workspace()
        assert c_api.api.assign(workspace, Q, X, labels, None) == c_api.OK
        c_api.api.free_workspace(workspace)
        assert labels == nearest == nw.KNeighborsRegressor(1).fit(X, y).predict(Q)
        assert nw.tune_k(nw.KNeighborsClassifier(), X, y == nearest, [1], validation=(Q, [True])).scores == 1


@each("make", INDEXES)
def test_radii(make):
    index = make(OFFSET)
    assert index.query_radius(OFFSET.copy(), 0).indices.tolist() == list(range(300))
    distances, rows = index.query(OFFSET[:9], 4)
    np.testing.assert_array_equal(index.query_radius(OFFSET[:9], distances[:, -1]).indices, rows.ravel())
    for r in (-1, np.nan):
        with pytest.raises(ValueError, match=r"negative|NaN"):
            index.query_radius(OFFSET, r)


@each("search", SEARCHES | BY_MATRIX)
def test_layouts_and_refusals_of_searches(search):
    for X in LAYOUTS[: -1 if search is SEARCHES["dask"] else None]:
        np.testing.assert_array_equal(search(X, X, 3)[1], by_subtraction(PLAIN, PLAIN, 3)[1])
    for bad, why in [*BAD, (PLAIN[:, :1], "columns|feature|shape|length")]:
        for X, Q in [(bad, PLAIN), (PLAIN, bad)]:
            with pytest.raises((ValueError, TypeError), match=why):
                search(X, Q, 1)


@each("search", NAMED | BY_MATRIX)
def test_columns_in_another_order(search):
    frame = pd.DataFrame(PLAIN, columns=["a", "b"])
    with pytest.raises(ValueError, match=r"\['b', 'a'\]"):
        search(frame, frame[["b", "a"]], 1)


@each("fit", FITS)
def test_refusals_of_fits(fit):
    cases = [((bad, 1), why) for bad, why in BAD] + [((PLAIN[:0], 1), "rows|sample")]
    cases += [((PLAIN, k), "k|n_clusters") for k in (0, 9, 2**32 + 2)] + [((PLAIN, 1, -np.ones(8)), "negative")]
    for arguments, why in cases:
        with pytest.raises((ValueError, TypeError), match=why):
            fit(*arguments)


@each("fit", CLUSTERERS)
def test_clustering(fit):
    places = (RNG.random((500, 2)) * 0.05 + [48.8, 2.3]).astype(np.float32)
    for X, start in [(places, places[:5]), (column([6, 0, 0, 0, 7, 7]), column([-2, 9, 7]))]:
        model = pickle.loads(pickle.dumps(fit(X, len(start), init=start, random_state=0)))
        distances, rows = by_subtraction(model.cluster_centers_, X, 1)
        assert model.labels_.tolist() == model.predict(X.astype(float)).tolist() == rows.ravel().tolist()
        assert model.inertia_ == pytest.approx((distances**2).sum(), rel=1e-9)
    X = column([0.1, 1000.1], np.float32).repeat(50_000, axis=0)
    np.testing.assert_allclose(fit(X, 2, init=X[[0, -1]]).cluster_centers_, X[[0, -1]], rtol=1e-9)


@each("fit", {name: CLUSTERERS[name] for name in ("KMeans", "dask")})
def test_huge_values_and_empty_clusters(fit):
    model = fit(column([1e20, 2e20, 8e20, 9e20], np.float32), 2, random_state=0)
    assert sorted(model.cluster_centers_.flat) == pytest.approx([1.5e20, 8.5e20])
    assert len(np.unique(np.asarray(fit(column([0, 5, 9]).repeat(3, 0), 3, init=column([4, 100, 200])).labels_))) == 3
    with pytest.warns(Warning, match="distinct"):
        assert np.isfinite(fit(column([1, 8] * 20), 4).cluster_centers_).all()


@linux_only
@pytest.mark.measures_memory
def test_limits_of_size(run_python):
    program = """
        import resource, nearwise.spatial
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)
        few, many, most = (np.broadcast_to(np.uint8(1), (rows, 1)) for rows in (9, 300_000, 2**31))
        calls = {
            "takes": "nw.Index(most); nw.KDTree(most, copy=False); nw.rerank(most, few, 1, max); nw.KMeans().fit(most);"
            "nw.Index(few).add(most); nw.spatial.KDTree(most); nw.KNeighborsRegressor().fit(most, most);"
            "nw.NearestNeighbors().fit(few).partial_fit(most); nw.Index(most.T)",
            "4294967298 is more": "nw.Index(few).query(few, k); nw.topk(few, k); nw.rerank(few, few, k, max);"
            "nw.NearestNeighbors().fit(few).kneighbors(few, k); nw.MiniBatchKMeans(k).fit(few)",
            "MemoryError": "nw.pairwise_distances(many); nw.Index(many).query(many, 10**5); nw.topk(most, 2**30, 0);"
            "nw.pairwise_distances(np.broadcast_to(1.0, (2**29, 2**20)));"
            "nw.Index(few).query(np.broadcast_to(1.0, (2**40, 1)));"
            "nw.spatial.KDTree(few).query(few, k); nw.NearestNeighbors().fit(many).radius_neighbors(many)",
        }
        for why, call in [(why, call) for why in calls for call in calls[why].split(";")]:
            try:
                print(call, "gave", eval(call, {"k": 2**32 + 2, **globals()}))
            except (ValueError, MemoryError) as error:
                assert why in f"{type(error).__name__} {error}", (call, error)
    """
    assert run_python(program) == ""


@linux_only
def test_repeated_calls_leak_no_memory_references_or_threads(request):
    X, ones, held = RNG.random((200, 40)), np.ones(200), []  # the rows take 64 kB, as does each half of an answer
    calls = {name: partial(search, X, X, 40) for name, search in (SEARCHES | BY_MATRIX | {"C": by_c}).items()}
    calls |= {f"fit {name}": partial(fit, X, 1, ones) for name, fit in FITS.items()}
    request.addfinalizer(gc.unfreeze), request.addfinalizer(tracemalloc.stop)
    gc.freeze(), tracemalloc.start()  # freezing makes collections quick
    for name, call in calls.items():
        for _ in range(3):
            with dask.config.set(scheduler="synchronous"):  # its pool of threads would grow at times of its own
                call(), gc.collect()
            held.append((tracemalloc.get_traced_memory()[0], sys.getrefcount(X), len(os.listdir("/proc/self/task"))))
        assert (np.subtract(held[-1], held[-3]) <= [100_000, 0, 0]).all(), name


def manhattan(query, rows):
    return abs(rows - query).sum(axis=1)


def test_rerank_checks_what_no_index_sees():
    for bad, why in BAD:
        with pytest.raises((ValueError, TypeError), match=why):
            nw.rerank(bad, PLAIN[:1, : bad.shape[1]], [[0, 7]], manhattan)
    for candidates, distance, why in [
        (np.ma.array([[0, 1]], mask=[[1, 0]]), manhattan, "masked"),
        ([[0, 1]], lambda query, rows: np.ma.array([1, 2], mask=[1, 0]), "masked"),
        ([[0, 1]], lambda query, rows: np.array([70, 30]) + 17 * 10**17, "origin"),
        (True, manhattan, "integer"),
    ]:
        with pytest.raises((ValueError, TypeError), match=why):
            nw.rerank(PLAIN, PLAIN[:1], candidates, distance)


def test_column_labels_are_remembered_through_files_and_batches():
    frame = pd.DataFrame(PLAIN, columns=pd.date_range("2020", periods=2))
    index, model = loaded(False, nw.Index, frame), nw.MiniBatchKMeans(2).partial_fit(frame).partial_fit(PLAIN)
    for call in (index.query, model.predict):
        call(frame)
        with pytest.raises(ValueError, match="another order"):
            call(frame.iloc[:, ::-1])


def test_mini_batches_warn_of_too_few_distinct_rows():
    with pytest.warns(nw.ConvergenceWarning, match="distinct"):
        nw.MiniBatchKMeans(4, random_state=0).fit(column([1, 8] * 20))


def test_large_inputs_are_read_in_place(request):
    images = np.zeros((2000, 40, 40), np.float32)
    images.flags.writeable = False
    request.addfinalizer(tracemalloc.stop), tracemalloc.start()
    nw.topk(images.reshape(2000, -1), 1)
    nw.rerank(images[:, 4:-4, 4:-4], images[:1, 4:-4, 4:-4], [[1, 2]], lambda query, rows: rows.sum(axis=(1, 2)))
    assert tracemalloc.get_traced_memory()[1] < images.nbytes / 10


@pytest.mark.parametrize("kind", MODELS[1:3])
def test_targets_without_rows(kind):
    with pytest.raises(ValueError, match="y"):
        kind().fit(PLAIN, np.arange(8)).partial_fit(PLAIN[:0], np.ones(4))
