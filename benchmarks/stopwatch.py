"""Timing one contender in a process of its own, so that no library's threads or imports touch another's."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks.contenders import CONTENDERS, FEW

FITS = ("lloyd", "kmeans", "minibatch")  # the jobs whose answers are centres
ROUND_SECONDS = 0.1  # short jobs are repeated for this long

_entered = {}  # in the contender's process


class Round(NamedTuple):
    build: float
    query: float
    both: float  # a build with its first query, which includes any work put off until then
    answers: np.ndarray  # to the first few queries


def fresh_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def fingerprint(result):
    """A number that any of SciPy's kinds of result changes, whatever its order."""
    if hasattr(result, "tocoo"):
        return result.tocoo().data.sum()
    if isinstance(result, (list, set)) or getattr(result, "dtype", None) == np.dtype(object):
        return sum(sum(item) if isinstance(item, (list, tuple)) else item for item in result)
    return np.sum(result)


def enter(job, contender, parameters, one_at_a_time, files, dtype):
    build, run = CONTENDERS[job][contender](**parameters)
    X, Q = (np.load(file).astype(dtype) for file in files)
    if one_at_a_time:
        run_all, Q = run, list(Q[:, None])

        def run(built, Q):
            return [run_all(built, q)[0] for q in Q]

    digest = fingerprint if job == "drop-in" else np.array if job in FITS else lambda all: np.array(all[:FEW])
    _entered.update(build=build, run=run, digest=digest, X=X, Q=Q)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def run_round(seconds=ROUND_SECONDS):
    build, run, X, Q = (_entered[key] for key in ("build", "run", "X", "Q"))
    builds, queries, sums = [], [], []
    while sum(sums) < seconds:
        built = answers = None  # freed outside the timing
        build_seconds, built = timed(build, X)
        query_seconds, answers = timed(run, built, Q)
        builds.append(build_seconds)
        sums.append(build_seconds + query_seconds)
        queries.append(query_seconds)
        answers = _entered["digest"](answers)
        if query_seconds < 1:
            queries.append(timed(run, built, Q)[0])
    return Round(min(builds), min(queries), min(sums), answers)
