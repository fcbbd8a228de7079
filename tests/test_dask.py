"""Blocks of rows, on threads and on a cluster of processes, give one machine's answers."""

import os
import pickle
import threading

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from oracle import assert_same

import nearwise as nw
import nearwise.dask

_rng = np.random.default_rng(0)
X, Q = _rng.integers(0, 6, (3000, 4)).astype(np.float32), _rng.integers(0, 6, (1100, 4))
BLOBS = _rng.standard_normal((3000, 5)) + _rng.integers(0, 3, (3000, 5)) * 4.0 + 1e6
BLOCKS = ((1, 1200, 0, 799, 1000), -1)

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as made,
        Client(made, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "threads":
        yield
    else:
        with Client(request.getfixturevalue("cluster").cluster):
            yield


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"metric": "inner_product"}, {"boxsize": 4}])
def test_searches(scheduler, options):
    spread, single = nw.dask.Index(da.from_array(X, (BLOCKS[0], 3)), **options), nw.Index(X, **options)
    radii, allowed = single.query(Q, 3).distances[:, 2], X[:, 0] > 1
    for queries in Q, Q[0], Q[:0]:
        assert_same(spread.query(queries, 7), single.query(queries, 7))
    assert_same(*(index.query(Q, 9, max_distance=radii, allowed=allowed) for index in (spread, single)))
    hits = [index.query_radius(Q, radii) for index in (spread, single)]
    assert_same(*((one.distances, one.indices, one.offsets) for one in hits))


def test_two_sums_with_one_root():
    rows = np.array([[1, 2.0**-26], [1, 0]])
    distances, indices = nw.dask.Index(da.from_array(rows, 1)).query([0, 0], 2)
    assert (distances.tolist(), indices.tolist()) == ([1, 1], [1, 0])


@pytest.mark.parametrize("case", ["plain", "weighted", "spherical", "empty clusters"])
def test_kmeans_from_one_start(scheduler, case):
    rows = BLOBS - 1e6 if case == "spherical" else BLOBS
    options = {
        "init": rows[:6] * np.c_[[1, 1, 1, 1, 2, 3]] if case == "empty clusters" else rows[:6],
        "spherical": case == "spherical",
    }
    weights, array = np.arange(3000) % 5 * 1e3 if case == "weighted" else None, da.from_array(rows, BLOCKS)
    spread, single = (
        nw.dask.KMeans(6, **options).fit(array, sample_weight=weights),
        nw.KMeans(6, **options).fit(rows, sample_weight=weights),
    )
    np.testing.assert_allclose(spread.cluster_centers_, single.cluster_centers_, 0, 1e-8)
    assert (spread.n_iter_, spread.converged_, spread.inertia_) == (
        single.n_iter_,
        True,
        pytest.approx(single.inertia_),
    )
    for labels in (
        spread.labels_,
        spread.predict(array),
        spread.predict(rows),
        pickle.loads(pickle.dumps(spread)).labels_,
    ):
        np.testing.assert_array_equal(np.asarray(labels), single.labels_)
    assert spread.score(array, sample_weight=weights) == pytest.approx(-single.inertia_)
    np.testing.assert_allclose(spread.transform(array).compute(), single.transform(rows), 1e-6)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_seeding_is_as_good_and_repeats(init):
    options, array = {"init": init, "n_init": 2, "random_state": 0}, da.from_array(BLOBS[BLOBS[:, 0].argsort()], BLOCKS)
    first, second = (nw.dask.KMeans(30, **options).fit(array) for _ in range(2))
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    assert first.inertia_ < 1.03 * nw.KMeans(30, **options).fit(BLOBS).inertia_


def test_a_worker_is_killed_in_the_middle(cluster):
    def kill_one(centres):
        steps.append(centres)
        if len(steps) == 2:
            os.kill(min(client.run(os.getpid).values()), 9)

    with Client(cluster.cluster) as client:
        steps, array = [], da.from_array(BLOBS, 400)
        index = nw.dask.Index(array)
        spread = nw.dask.KMeans(9, init=BLOBS[:9], callback=kill_one).fit(array)
        np.testing.assert_allclose(
            spread.cluster_centers_, nw.KMeans(9, init=BLOBS[:9]).fit(BLOBS).cluster_centers_, 0, 1e-8
        )
        client.wait_for_workers(2)
        (killer := threading.Timer(0.02, os.kill, [max(client.run(os.getpid).values()), 9])).start()
        assert_same(index.query(np.tile(BLOBS, (10, 1)), 5), nw.Index(BLOBS).query(np.tile(BLOBS, (10, 1)), 5))
        killer.join()
    assert len(steps) > 3


def test_steps_rebuild_no_block(cluster):
    with Client(cluster.cluster), get_task_stream() as stream:
        nw.dask.KMeans(9, init=BLOBS[:9], max_iter=5).fit(da.from_array(BLOBS, 1000))
    assert sum(task["key"].startswith("in_block") for task in stream.data if isinstance(task["key"], str)) == 3


@pytest.mark.parametrize("is_spherical", [False, True])
@pytest.mark.filterwarnings("ignore:only .* distinct clusters")
def test_kmeans_that_empties_and_reseeds_clusters(is_spherical, rng):
    for _ in range(60):
        rows, weights = rng.random((7, 2)), rng.random(7)
        rows[0], weights[1] = 0, 0  # on the sphere, no row of the first block then counts
        options = {"init": rng.random((4, 2)) * 5 - 2, "spherical": is_spherical}
        single = nw.KMeans(4, **options).fit(rows, sample_weight=weights)
        model = nw.dask.KMeans(4, **options).fit(da.from_array(rows, 2), sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_, single.cluster_centers_, 0, 1e-12)


def test_scores_of_extreme_weights():
    model, far = nw.dask.KMeans(1).fit(da.zeros((2, 1))), da.full((2, 1), 1e4, chunks=1)
    assert model.score(far, sample_weight=[1e300] * 2) == -np.inf
    with pytest.raises(ValueError, match="zero for every row"):
        model.score(far, sample_weight=[0, 0])


@pytest.mark.parametrize(("scale", "weight"), [(1e-170, 1), (1e140, 1), (1, 1e308), (1, 1e-320), (1e-170, 1e308)])
@pytest.mark.parametrize("spread", [1, 3], ids=["full", "empty clusters"])
def test_kmeans_at_the_ends_of_float64(spread, scale, weight, rng):
    rows = rng.random((3000, 3)) * scale
    rows[:1000] = 0
    weights, options = np.r_[np.full(2000, weight), np.zeros(1000)], {"init": rows[-6:] * spread, "tol": 0.01}
    single = nw.KMeans(6, **options).fit(rows, sample_weight=weights)
    model = nw.dask.KMeans(6, **options).fit(da.from_array(rows, 1000), sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, single.cluster_centers_, 0, 1e-12 * scale)
    assert (model.n_iter_, model.inertia_) == (single.n_iter_, pytest.approx(single.inertia_, rel=1e-3, abs=0))


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_tasks_start_no_threads_of_their_own(run_python):
    program = """
        import os, dask, dask.array as da
        nw._core.cores.usable_cores = lambda: 4
        X, threads = np.random.default_rng(0).random((40_000, 16)), len(os.listdir("/proc/self/task"))
        with dask.config.set(scheduler="synchronous"):
            nw.dask.Index(da.from_array(X, 20_000)).query(X[:2000], 5)
            nw.dask.KMeans(50, max_iter=3).fit(da.from_array(X, 20_000)).predict(da.from_array(X, 20_000)).compute()
        print(len(os.listdir("/proc/self/task")) - threads)
    """
    assert run_python(program) == "0\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nw.dask.Index(X), "must be a Dask array"),
        (lambda: nw.dask.Index(da.from_array(X), metric="seuclidean"), "needs V"),
        (
            lambda: nw.dask.Index(da.from_array(np.r_[X, [[0, np.nan, 0, 0]]], 1000)),
            "starts at row 3000: X has NaN at row 0",
        ),
        (lambda: nw.dask.Index(da.from_array(X, 1000)).query(Q, 3001), "k=3001 is more"),
        (lambda: nw.dask.Index(da.from_array(X, 1000)).query(Q[:, :3]), "Q has 3 columns"),
        (lambda: nw.dask.KMeans(3001).fit(da.from_array(X, 1000)), "more than the rows"),
        (lambda: nw.dask.KMeans().fit(da.from_array(X, 1000), sample_weight=np.ones(5)), "each of the 3000 rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
