"""What a query costs from C, over its cost inside a batch from Python on one thread."""

import ctypes
import subprocess
import sysconfig
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nearwise as nw
from benchmarks import data
from benchmarks.cases import LIDAR
from benchmarks.test_limits import best_time, record

SETS = {"LiDAR": (LIDAR, 100_000), "word vectors": (data.word_vectors, 768)}
K = 10


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path, folders = tmp_path_factory.mktemp("c") / "embedded.so", (nw.get_include(), sysconfig.get_path("include"))
    source = Path(__file__).with_name("embedded.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", *(f"-I{one}" for one in folders), source, "-o", path], check=True)
    return path


def cost_from_c(library, name, size, folder):
    (load, count), function = SETS[name], ctypes.PyDLL(library).query_in_calls_of
    X, Q = load(folder)
    index, Q = nw.Index(X, n_jobs=1), np.ascontiguousarray(Q[:count], float)
    distances, indices = np.empty((count, K)), np.empty((count, K), np.int64)
    function.argtypes = [
        ctypes.c_int64,
        ctypes.py_object,
        ctypes.c_void_p,
        *[ctypes.c_int64] * 2,
        *[ctypes.c_void_p] * 2,
    ]
    seconds = best_time(function, size, index, Q.ctypes.data, count, K, distances.ctypes.data, indices.ctypes.data)
    assert (indices == index.query(Q, K).indices).all()
    return seconds / best_time(index.query, Q, K)


@pytest.mark.parametrize("size", [1, 16, 768])
@pytest.mark.parametrize("name", SETS)
def test_calls_from_c(name, size, library, results, request):
    measure = partial(cost_from_c, library, name, size, request.config.getoption("--data-dir"))
    record(results, f"C calls of {size} queries over a batch: {name}", measure, 1.2)
