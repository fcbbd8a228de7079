"""Limits that need no peer: memory, scaling, hard data, Ctrl-C and import time. Each runs in a fresh process."""

import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nearwise as nw
from benchmarks import data
from benchmarks.cases import LIDAR, TABLES
from benchmarks.data import Absent
from benchmarks.stopwatch import fresh_process, timed


def uniform(rows, columns, dtype="float32", seed=0):
    values = np.random.default_rng(seed).random((rows, columns), np.float32)
    return (values * 255).astype(dtype) if dtype == "uint8" else values.astype(dtype, copy=False)


def best_time(function, *arguments):
    return min(timed(function, *arguments)[0] for _ in range(7))


def index_bytes(columns, dtype, index_type=nw.BruteForce):
    X = uniform(100_000, columns, dtype) / (3 if dtype == "float64" else np.ones((), dtype))
    X = X.astype(dtype)
    tracemalloc.start()
    index = index_type(X)
    index.query(X[:300])
    return (tracemalloc.get_traced_memory()[0] - 12 * len(X) * (columns < 32)) / X.nbytes


def resident_megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def scratch_megabytes(search):
    if sys.platform != "linux":
        raise Absent("reads Linux's /proc")
    X = uniform(200_000, 32)
    index = nw.BruteForce(X)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_megabytes("VmRSS")
    result = index.query(X[:10_000], 1000) if search == "nearest" else index.query_radius(X[:20_000], 1.85)
    return resident_megabytes("VmHWM") - before - (result.distances.nbytes + result.indices.nbytes) / 2**20


def kmeans_megabytes(rows, columns, dtype, k):
    """Beyond 64 bytes a row."""
    if sys.platform != "linux":
        raise Absent("reads Linux's /proc")
    X = uniform(rows, columns, dtype)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_megabytes("VmRSS")
    nw.KMeans(k, max_iter=3, random_state=0).fit(X)
    return resident_megabytes("VmHWM") - before - 64 * rows / 2**20


def kmeans_speedup_of_two_threads():
    X = uniform(100_000, 96)
    one, two = (best_time(nw.KMeans(256, init=X[:256], max_iter=10, n_jobs=n_jobs).fit, X) for n_jobs in (1, 2))
    return one / two


def speedup_of_two_threads(index_type, columns, queries):
    X, Q = uniform(200_000, columns), uniform(queries, columns, seed=1)
    one, two = (best_time(index_type(X, n_jobs=n_jobs).query, Q, 10) for n_jobs in (1, 2))
    return one / two


def cpu_time_with_too_many_threads():
    X, seconds = uniform(100_000, 96), []
    for index in (nw.BruteForce(X, n_jobs=64), nw.BruteForce(X)):
        start = time.process_time()
        best_time(index.query, X[:5000], 10)
        seconds.append(time.process_time() - start)
    return seconds[0] / seconds[1]


def build_time_of_ten_times_the_rows(index_type, rows, columns):
    X = uniform(10 * rows, columns)
    return best_time(index_type, X) / best_time(index_type, X[:rows])


CHOICES = dict([*TABLES, ("LiDAR", LIDAR), ("Gaussian 30,000 x 8", data.gaussian(30_000, 8, 5000))])


def index_over_the_best(name, folder):
    X, Q = CHOICES[name](folder)
    time.sleep(0.3)  # for any BLAS threads that the loader left spinning
    seconds = [best_time(kind(X).query, Q[:5000], 10) for kind in (nw.Index, nw.BruteForce, nw.KDTree, nw.BallTree)]
    return seconds[0] / min(seconds[1:])


def estimator_over_index(kind, rows, columns, queries):
    X, Q, y = uniform(rows, columns), uniform(queries, columns, seed=1), np.arange(rows) % 7
    return best_time(lambda: kind().fit(X, y).predict(Q)) / best_time(lambda: nw.Index(X).query(Q, 5))


def with_an_outlier(X, Q):
    X[len(X) // 2] = 1e30
    return X, Q


HARD_DATA = {
    "equal rows": lambda X, Q: (np.full_like(X, 0.1), Q),
    "three levels": lambda X, Q: (np.round(X * 2), np.round(Q * 2)),
    "sorted on a line": lambda X, Q: (np.sort(X[:, :1], axis=0) + 0 * X, Q[:, :1] + 0 * Q),
    "far queries": lambda X, Q: (X, (Q - 0.5) * 1e6),
    "one huge outlier": with_an_outlier,
    "identity matrix": lambda X, Q: (np.eye(len(X), dtype=X.dtype),) * 2,
}


def slowdown(kind, rows, columns, index_type=nw.BruteForce):
    usual = uniform(rows, columns), uniform(min(rows, 5000), columns, seed=1)
    hard = HARD_DATA[kind](usual[0].copy(), usual[1])
    seconds = [best_time(lambda X, Q: index_type(X).query(Q, 10), *arrays) for arrays in (hard, usual)]
    return seconds[0] / seconds[1]


def seconds_to_stop():
    if os.name != "posix":
        raise Absent("sends a POSIX signal")
    X, sent = uniform(500_000, 256), []
    index = nw.BruteForce(X)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, lambda: (sent.append(time.perf_counter()), os.kill(os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        index.query(k=10)
    return time.perf_counter() - sent[0]


def import_milliseconds():
    program = "import numpy, time; t = time.perf_counter(); import nearwise; print(time.perf_counter() - t)"
    return 1000 * min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))


# A name, what measures it, and the limit: an upper one, or minus a lower one.
LIMITS = [
    *(
        (f"index over input, {dtype}, {columns} columns", partial(index_bytes, columns, dtype), limit)
        for dtype, limit in [("float64", 1.5), ("float32", 1.5), ("float16", 1.5), ("uint8", 2)]
        for columns in (32, 256)
    ),
    ("index over input, less 12 bytes a row, 3 columns", partial(index_bytes, 3, "float32"), 2),
    *(
        (
            f"{kind.__name__} over input, less 12 bytes a row, {columns} columns",
            partial(index_bytes, columns, "float64", kind),
            2,
        )
        for kind in (nw.KDTree, nw.BallTree)
        for columns in (3, 24)
    ),
    ("KDTree over input, 64 columns", partial(index_bytes, 64, "float32", nw.KDTree), 1.5),
    ("scratch MB, 10,000 queries, k=1,000", partial(scratch_megabytes, "nearest"), 256),
    ("scratch MB, a radius search with some 100 million hits", partial(scratch_megabytes, "radius"), 256),
    ("speed of two threads over one", partial(speedup_of_two_threads, nw.BruteForce, 96, 5000), -1.8),
    ("KDTree: the same", partial(speedup_of_two_threads, nw.KDTree, 3, 500_000), -1.8),
    ("KMeans: the same", kmeans_speedup_of_two_threads, -1.8),
    *(
        (
            f"KMeans MB, less 64 bytes a row: {rows:,} x {columns} {dtype}, k={k}",
            partial(kmeans_megabytes, rows, columns, dtype, k),
            256,
        )
        for rows, columns, dtype, k in [
            (600_000, 784, "uint8", 16),
            (2_000_000, 96, "float16", 64),
            (10_000_000, 4, "float64", 32),
        ]
    ),
    ("CPU time of n_jobs=64 over the default", cpu_time_with_too_many_threads, 1.2),
    ("build time of ten times the rows", partial(build_time_of_ten_times_the_rows, nw.BruteForce, 300_000, 64), 13),
    ("KDTree: the same, to ten million", partial(build_time_of_ten_times_the_rows, nw.KDTree, 1_000_000, 3), 13),
    *(
        (f"time over uniform data: {kind}, {columns} columns", partial(slowdown, kind, 50_000, columns), 3)
        for kind in list(HARD_DATA)[:-1]
        for columns in (3, 64)
    ),
    ("time over uniform data: identity matrix, 700 columns", partial(slowdown, "identity matrix", 700, 700), 3),
    *(
        (f"{index_type.__name__}: time over uniform data: {kind}", partial(slowdown, kind, *shape, index_type), 3)
        for index_type in (nw.KDTree, nw.BallTree)
        for kind in HARD_DATA
        for shape in [(700, 700) if kind == "identity matrix" else (50_000, 3)]
    ),
    *(
        (
            f"{kind.__name__} over its index, {shape[0]:,} x {shape[1]}",
            partial(estimator_over_index, kind, *shape),
            1.15,
        )
        for kind in (nw.KNeighborsClassifier, nw.KNeighborsRegressor)
        for shape in [(1_000_000, 3, 1_000_000), (100_000, 64, 10_000)]
    ),
    ("seconds from Ctrl-C to KeyboardInterrupt", seconds_to_stop, 0.2),
    ("milliseconds that the import adds to NumPy's", import_milliseconds, 30),
]


def record(results, name, measure, limit):
    with fresh_process() as process:
        try:
            results.add_limit(name, process.submit(measure).result(), limit)
        except Absent as absent:
            pytest.skip(str(absent))


@pytest.mark.parametrize("limit", LIMITS, ids=[limit[0] for limit in LIMITS])
def test_limit(limit, results):
    record(results, *limit)


@pytest.mark.parametrize("name", CHOICES)
def test_choice(name, results, request):
    measure = partial(index_over_the_best, name, request.config.getoption("--data-dir"))
    record(results, f"Index's time over the best index's: {name}", measure, 1.25)
