"""Being a good guest: threads, fork, Ctrl-C and memory."""

import os
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nearwise._core import cores, dispatch
from oracle import assert_same, rank

import nearwise as nw

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or Linux's memory limits")


def test_many_threads_share_one_index(index_type, rng):
    X, Q = rng.random((20_000, 12)), rng.random((64, 12))
    index, expected = index_type(X), nw.BruteForce(X).query(Q, 5)
    with ThreadPoolExecutor(6) as executor:
        for size, result in executor.map(lambda size: (size, index.query(Q[:size], 5)), [*range(1, 65)] * 3):
            assert_same(result, [part[:size] for part in expected])


def test_the_gil_is_released(rng):
    """With switching all but off, this thread can run only if the search lets go."""
    index, events = nw.BruteForce(rng.random((6000, 64)), metric="manhattan", n_jobs=1), []
    searcher = threading.Thread(target=lambda: events.append(index.query(k=1) and "searched"))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        searcher.start()
        for _ in range(20):  # past the short releases that come before the search itself
            searcher.join(1e-4)
        events.append("ran meanwhile")
        searcher.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["ran meanwhile", "searched"]


def test_a_thread_with_a_small_stack(index_type, run_python):
    program = f"""
        import threading
        X = np.concatenate([np.eye(3) * 2.0**power for power in range(-400, 400)])
        threading.stack_size(256 << 10)
        threading.Thread(target=lambda: print(nw.{index_type.__name__}(X).query(k=1500).indices[0, :2])).start()
    """
    assert run_python(program) == "[3 1]\n"


@linux_only
def test_a_forked_child_has_threads_of_its_own(run_python):
    program = """
        import os
        nw._core.cores.usable_cores = lambda: 2
        index = nw.BruteForce(np.random.default_rng(0).random((5000, 16)), n_jobs=2)
        expected = index.query(k=3).indices
        if os.fork() == 0:
            print((index.query(k=3).indices == expected).all(), len(os.listdir("/proc/self/task")), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(program) == "True 2\n"


@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "nw.BruteForce(endless(2**30, 1000), copy=False)",
        "index.query(endless(10**6, 64), 3)",
        "index.query_pairs(0)",
        "nw.KDTree(X, metric='minkowski', p=1.5).query(k=3)",
        "any(not nw.BallTree(X) for _ in range(10**6))",
        "index.count_radius(r=1e9)",
        "nw.pairwise_distances(endless(3000, 10**4), metric='minkowski', p=1.5)",
        "nw.topk(endless(1, 2**40), 3)",
        "nw.KMeans(4000, init=X[:4000], tol=0).fit(X)",
        "nw.KMeans(3, n_init=10**9).fit(X[:50])",
        "nw.kmeans_plusplus(X, 100_000)",
        "nw.kmeans_plusplus(X[:, :2], 400_000)",
        "nw.MiniBatchKMeans(max_iter=10**6, max_no_improvement=None).fit(X)",
    ],
)
def test_ctrl_c(call, run_python):
    """Each call would take minutes at least, and the process would be killed."""
    program = f"""
        import os, signal, threading
        endless = lambda rows, columns: np.broadcast_to(np.float32(0.5), (rows, columns))
        X = np.random.default_rng(0).random((400_000, 64), np.float32)
        index = nw.BruteForce(X, metric="minkowski", p=1.5)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(index.query(X[7]).indices)
    """
    assert run_python(program) == "[7]\n"


@linux_only
@pytest.mark.measures_memory
@pytest.mark.parametrize("call", ["query_radius(r=9)", "query_radius(X[:40], 9)", "query_pairs(9)", "query(k=999)"])
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("index_name", ["BruteForce", "KDTree"])
def test_a_result_larger_than_memory(index_name, call, n_jobs, run_python):
    program = f"""
        import resource
        X = np.random.default_rng(0).random((1_000_000, 2))
        index = nw.{index_name}(X, n_jobs={n_jobs})
        index.query(X[:99])
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (150 << 20),) * 2)
        try:
            index.{call}
        except MemoryError:
            print(index.query(X[7]).indices)
    """
    assert run_python(program) == "[7]\n"


@linux_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's MXCSR through glibc's fenv_t")
def test_another_library_that_flushes_subnormals_to_zero(run_python):
    program = """
        import ctypes
        X, libm, environment = np.float32([[5e-40], [2e-40], [9e-40]]), ctypes.CDLL("libm.so.6"), (ctypes.c_uint * 8)()
        libm.fegetenv(environment)
        environment[7] |= 0x8040
        libm.fesetenv(environment)
        print(nw.BruteForce(X).query([0], 3).indices, nw.topk(X[:, 0], 3)[1], X[0] * 2 == 0)
    """
    assert run_python(program) == "[1 0 2] [1 0 2] [ True]\n"


def test_more_values_than_32_bits_can_number(rng):
    """Overlapping rows make an array that is huge only on paper."""
    rows, columns = 2**16 + 9, 2**15 + 8
    X = np.lib.stride_tricks.sliding_window_view(rng.integers(0, 256, rows + columns - 1, np.uint8), columns)
    assert_same(nw.BruteForce(X, copy=False).query(X[-2]), ([0.0], [rows - 2]))


@linux_only
def test_offsets_beyond_32_bits(rng):
    """Untouched pages of zeros take no memory."""
    row = np.zeros(2**32 + 64, np.uint8)
    X = np.lib.stride_tricks.as_strided(row, (33, 16), (2**27, 1))
    X[:] = rng.integers(1, 200, X.shape)
    assert_same(nw.BruteForce(X, copy=False).query(X, 3), [part[:, :3] for part in rank(X, X)])
    row[-1] = 255
    assert_same(nw.topk(row[2**31 - 64 :], 1, largest=True), (np.uint8([255]), [2**31 + 127]))


@pytest.mark.parametrize(
    ("n_jobs", "variables", "threads"),
    [
        (None, {}, 7),
        (3, {}, 3),
        (64, {}, 7),
        (-1, {}, 7),
        (-2, {}, 6),
        (-99, {}, 1),
        (None, {"OMP_NUM_THREADS": "2,1"}, 2),
        (None, {"OMP_NUM_THREADS": "2", "NEARWISE_NUM_THREADS": "3"}, 3),
        (None, {"NEARWISE_NUM_THREADS": "99"}, 7),
        (5, {"NEARWISE_NUM_THREADS": "1"}, 5),
    ],
)
@pytest.mark.usefixtures("many_cores")
def test_the_number_of_threads(n_jobs, variables, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    assert cores.thread_count(n_jobs) == threads


@pytest.mark.parametrize("forced", dispatch.runnable_levels())
def test_forcing_a_level(forced, run_python):
    output = run_python("nw.show_config()", env={**os.environ, "NEARWISE_SIMD": forced, "NEARWISE_NUM_THREADS": "1"})
    assert f"SIMD level: {forced} " in output
    assert "threads: 1 " in output


def test_a_level_that_cannot_run(run_python):
    with pytest.raises(RuntimeError, match=r"NEARWISE_SIMD is 'mmx', but .* baseline"):
        run_python("", env={**os.environ, "NEARWISE_SIMD": "mmx"})


def test_nothing_else_is_imported_or_changed(run_python):
    program = """
        import os, signal, sys
        state = lambda: (dict(os.environ), np.geterr(), signal.getsignal(signal.SIGINT), float("5e-324") * 2)
        before = state()
        nw.BruteForce(np.arange(40_000).reshape(-1, 20)).query(k=3)
        print(state() == before, {"scipy", "sklearn", "pandas", "tqdm"} & set(sys.modules))
    """
    assert run_python(program) == "True set()\n"


@pytest.mark.skipif(not hasattr(sys, "_is_gil_enabled"), reason="needs Python 3.13")
def test_importing_leaves_the_gil_as_it_was(run_python):
    program = """
        import sys, sysconfig, nearwise.spatial, nearwise._core.capi
        nw.KMeans, nw.tune_k, nw.load
        print(sys._is_gil_enabled() != bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
    """
    assert run_python(program) == "True\n"
