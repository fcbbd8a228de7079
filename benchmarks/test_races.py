"""nearwise and each peer on the same input. Ratios are reported, and only wrong answers fail."""

import time

import numpy as np
import pytest

from benchmarks import stopwatch
from benchmarks.cases import BRUTE_FORCE_CASES, LEARNING_CASES, TREE_CASES
from benchmarks.checks import inertia_of, share_right
from benchmarks.data import Absent
from benchmarks.kmeans_cases import KMEANS_CASES

ROUNDS = 3
LONG_SECONDS = 3  # a round that takes longer is not repeated
BLAS_SPIN_SECONDS = 0.2


class ContenderClock:
    """Stands still except for the time that a contender measured, so messages between processes cost nothing."""

    seconds = 0.0

    def now(self):
        return self.seconds


clock = ContenderClock()


def entries():
    for case in (*BRUTE_FORCE_CASES, *TREE_CASES, *KMEANS_CASES, *LEARNING_CASES):
        for contender in ("nearwise", *case.peers):
            marks = [pytest.mark.benchmark(group=case.name, timer=clock.now), *[pytest.mark.quick] * case.quick]
            yield pytest.param(case, contender, id=f"{case.name}-{contender}", marks=marks)


@pytest.fixture(scope="module")
def arrays_of(request, tmp_path_factory):
    """Loads a case's rows and queries, and saves them for the contenders. Only the latest case's are kept."""
    files, latest = [tmp_path_factory.mktemp("arrays") / name for name in ("X.npy", "Q.npy")], {}

    def arrays_of(case):
        if case.name not in latest:
            X, Q = case.load(request.config.getoption("--data-dir"))
            latest.clear()
            latest[case.name] = X.astype(case.dtype), Q[: case.queries].astype(case.dtype)
            for file, array in zip(files, latest[case.name], strict=True):
                np.save(file, array)
        return *latest[case.name], files

    return arrays_of


@pytest.mark.parametrize(("case", "contender"), list(entries()))
def test_race(case, contender, arrays_of, benchmark, results):
    is_ours = contender == "nearwise"
    dtype = case.dtype if is_ours or (case.dtype == "float64" and "faiss" not in contender) else "float32"
    rounds = []

    def run_round():
        rounds.append(process.submit(stopwatch.run_round).result())
        clock.seconds += rounds[-1].query

    with stopwatch.fresh_process() as process:
        try:
            X, Q, files = arrays_of(case)
            parameters = {**case.parameters, "index": case.index} if is_ours and case.index else case.parameters
            entry = (case.job, contender, parameters, case.one_at_a_time, files, dtype)
            process.submit(stopwatch.enter, *entry).result()
        except Absent as absent:
            pytest.skip(str(absent))
        run_round()
        # A peer that is far behind the best so far cannot catch up in more rounds.
        if not results.is_far_behind(case, rounds[0].query) and rounds[0].query < LONG_SECONDS:
            benchmark.pedantic(run_round, rounds=ROUNDS - 1)
        else:
            benchmark.pedantic(lambda: setattr(clock, "seconds", clock.seconds + rounds[0].query))

    times = {phase: min(getattr(one, phase) for one in rounds) for phase in ("build", "query", "both")}
    if case.job in stopwatch.FITS:
        right, times["inertia"] = 1, inertia_of(X, rounds[0].answers)
        time.sleep(BLAS_SPIN_SECONDS)
        if case.job == "lloyd" and contender == "sklearn" and (ours := results.ours(case)):
            assert ours["inertia"] == pytest.approx(times["inertia"], rel=0.01)  # its float32 strays from Lloyd's steps
    else:
        right = share_right(case, X, Q, rounds[0].answers, 1e-12 if is_ours else 1e-3)
        assert right == 1 if is_ours else right > 0.2
    benchmark.extra_info.update(times, right=right)
    results.add_race(case, contender, times, right)
