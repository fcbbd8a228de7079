"""Saved indexes, changing ones, rows larger than memory, and Dask. Each runs in a fresh process."""

import itertools
import sys
import time
from functools import partial

import numpy as np
import pytest

import nearwise as nw
from benchmarks import data
from benchmarks.data import Absent, imported
from benchmarks.stopwatch import fresh_process, timed
from benchmarks.test_limits import record, resident_megabytes, uniform

SHAPES = {
    "KDTree, 10,000,000 x 3": (nw.KDTree, 10_000_000, 3),
    "BruteForce, 1,000,000 x 96": (nw.BruteForce, 1_000_000, 96),
}
CHANGING = {
    "KDTree, 1,000,000 x 3": (nw.KDTree, 1_000_000, 3, 20_000),
    "BruteForce, 100,000 x 96": (nw.BruteForce, 100_000, 96, 500),
}
DASK_JOBS = {"search": None, "3-D search": None, "k-means, k=256": 256, "k-means, k=2,048": 2048}
IMAGE_COPIES = 84  # of 60,000


def best_time(function, *arguments, rounds=3):
    return min(timed(function, *arguments)[0] for _ in range(rounds))


def build_over_load(name, mmap, path):
    kind, *shape = SHAPES[name]
    X = uniform(*shape)
    kind(X).save(path)
    ratio = best_time(kind, X) / best_time(nw.load, path, mmap)
    path.unlink()
    return ratio


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_loading(name, mmap, results, tmp_path):
    record(
        results,
        f"build time over {'mapping' if mmap else 'loading'}: {name}",
        partial(build_over_load, name, mmap, tmp_path / "index"),
        -5,
    )


def after_changes(name):
    """Microseconds for a row added and one removed; then a batch's time, and a lone query's, over a fresh index's."""
    kind, rows, columns, queries = CHANGING[name]
    X, Q, changes = uniform(rows + rows // 10, columns), uniform(queries, columns, seed=1), rows // 10
    index, doomed = kind(X[:rows]), np.random.default_rng(0).permutation(rows)[:changes]
    start = time.perf_counter()
    for row, number in zip(X[rows:], doomed, strict=True):
        index.add(row)
        index.remove(number)
    microseconds, fresh = (time.perf_counter() - start) / changes * 1e6, kind(X[index.ids])
    batch, lone = (
        [best_time(ask, one) for one in (index, fresh)]
        for ask in (lambda one: one.query(Q, 10), lambda one: [one.query(query, 10) for query in Q[:500]])
    )
    return microseconds, batch[0] / batch[1], lone[0] / lone[1]


@pytest.mark.parametrize("name", CHANGING)
def test_changing(name, results):
    with fresh_process() as process:
        microseconds, batch, lone = process.submit(after_changes, name).result()
    results.add_limit(f"µs to add a row and remove one: {name}", microseconds, None)
    results.add_limit("then a batch of queries, over a fresh index", batch, 2)
    results.add_limit("then one query, over a fresh index", lone, 2)


def search_a_file(folder, path):
    """Shifted and mirrored images. Returns the resident share of the file's size, and seconds for three calls."""
    if sys.platform != "linux":
        raise Absent("reads Linux's /proc")
    images, queries = data.fashion_mnist(folder)
    moves = itertools.islice(itertools.product(range(-3, 4), range(-3, 4), (1, -1)), IMAGE_COPIES)
    with path.open("wb") as file:
        for down, across, mirror in moves:
            file.write(np.roll(images.reshape(-1, 28, 28), (down, across), (1, 2))[..., ::mirror].tobytes())
    rows, before = np.memmap(path, np.uint8, "r").reshape(-1, 784), resident_megabytes("RssAnon")
    build, index = timed(lambda: nw.BruteForce(rows, copy=False))
    batch, found = timed(index.query, queries[:1000], 10)
    share = (resident_megabytes("RssAnon") - before) * 2**20 / rows.nbytes
    np.testing.assert_allclose(
        found.distances[0], np.linalg.norm(rows[found.indices[0]] - queries[0].astype(float), axis=1)
    )
    path.unlink()
    return share, build, batch, best_time(index.query, queries[0], 10)


def test_a_file_of_images(results, request, tmp_path):
    with fresh_process() as process:
        try:
            share, *seconds = process.submit(
                search_a_file, request.config.getoption("--data-dir"), tmp_path / "images"
            ).result()
        except Absent as absent:
            pytest.skip(str(absent))
    results.add_limit("5,040,000 images in a file of 4 GB: resident memory over the file", share, 0.25)
    for name, value in zip(("the build", "1,000 queries", "one query"), seconds, strict=True):
        results.add_limit(f"seconds for {name}, with the file cached", value, None)


def dask_over_one_machine(job, is_cluster):
    array, X = imported("dask.array"), uniform(600_000, 96 if job != "3-D search" else 3)
    Q, clusters = uniform(1_000_000 if job == "3-D search" else 20_000, X.shape[1], seed=1), DASK_JOBS[job]

    def run(package, rows):
        if clusters:
            return package.KMeans(clusters, init=X[:clusters], max_iter=20).fit(rows)
        return package.Index(rows).query(Q, 10)

    single = best_time(run, nw, X, rounds=2)
    if not is_cluster:
        return best_time(run, nw.dask, array.from_array(X, (len(X) // 2, -1), name=False), rounds=2) / single
    with imported("distributed").Client(host="127.0.0.1", threads_per_worker=1, dashboard_address=None) as client:
        futures = client.scatter(np.split(X, 2), hash=False)
        rows = array.concatenate([array.from_delayed(one, (len(X) // 2, X.shape[1]), X.dtype) for one in futures])
        return best_time(run, nw.dask, rows, rounds=2) / single


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_cluster", [False, True])
@pytest.mark.parametrize("job", DASK_JOBS)
def test_dask(job, is_cluster, results):
    name = f"Dask's {'local cluster' if is_cluster else 'threads'} over one process, 600,000 rows in 2 blocks: {job}"
    record(results, name, partial(dask_over_one_machine, job, is_cluster), 1.25)
