"""Each headline path's time on one thread, over the least that this x86 machine could take for its work."""

import ctypes
import platform
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nearwise as nw
from benchmarks.test_limits import best_time, record, uniform

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="peak.c is for x86")
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def products_per_second(tmp_path_factory):
    path, flags = tmp_path_factory.mktemp("c") / "peak.so", ["-O3", "-march=native", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, f"-I{HERE.parent / 'src/_core'}", HERE / "peak.c", "-o", path], check=True)
    function, arguments = ctypes.CDLL(path).multiply_bytes, (ctypes.c_int64(10**7), ctypes.byref(ctypes.c_int32(1)))
    function.restype = ctypes.c_double
    return function(*arguments) / best_time(function, *arguments)


def gaussian(rows, columns):
    return np.random.default_rng(rows).standard_normal((rows, columns), np.float32)


def screen(rate):
    X, Q = gaussian(200_000, 96), gaussian(2000, 96)
    return best_time(nw.BruteForce(X, n_jobs=1).query, Q, 10) / (X.size * len(Q) / rate)


def lloyd(rate):
    X, clusters, steps = gaussian(100_000, 128), 1024, 10
    model = nw.KMeans(clusters, init=X[:clusters], max_iter=steps, n_jobs=1)
    return best_time(model.fit, X) / (X.size * clusters * (steps + 1) / rate)  # the last pass labels the rows


def tree_build(rate):
    X = uniform(1_000_000, 3)
    slots = np.ones((len(X), 4), np.float32)  # each row with its number
    one_move = best_time(np.copyto, np.ones_like(slots), slots)
    return best_time(partial(nw.KDTree, n_jobs=1), X) / (one_move * np.log2(len(X) / 32))


def tree_query(rate):
    X, Q = uniform(1_000_000, 3), uniform(500_000, 3, seed=1)

    def move_the_data():
        return X.max(), Q.max(), np.ones((len(Q), 10)), np.ones((len(Q), 10), np.int64)

    return best_time(nw.KDTree(X, n_jobs=1).query, Q, 10) / best_time(move_the_data)


PATHS = {
    "the screen (200,000 x 96) over its products of bytes at the processor's peak": screen,
    "Lloyd (100,000 x 128, k=1,024) over all pairs' products at that peak": lloyd,
    "a KD-tree's build (1,000,000 x 3) over one copy of its rows for each level": tree_build,
    "its queries (k=10) over only reading the input and writing the answers": tree_query,
}


@pytest.mark.parametrize("name", PATHS)
def test_roofline(name, products_per_second, results):
    record(results, name, partial(PATHS[name], products_per_second), None)
