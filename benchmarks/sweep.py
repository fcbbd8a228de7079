"""Races on cases drawn at random, with the worst ratios first: ``python -m benchmarks.sweep``. For Linux.

A peer counts only where its answers are right, and it is given up after some seconds.
"""

import argparse
import dataclasses
import json
import multiprocessing
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks import stopwatch
from benchmarks.cases import LEVEL
from benchmarks.checks import share_right, true_distances
from benchmarks.data import Absent
from benchmarks.report import duration, machine, table
from benchmarks.sweep_cases import draw

PATIENCE_SECONDS = 8
ROUND_SECONDS = 0.03
CHECKED = 3  # answers
BATCH = 100  # cases whose rows are on the disk at once
HAS_BUILD = ("search", "self", "radius", "classify")


def time_case(case, contender, files):
    """In the contender's process. Peers get floats, converted beforehand."""
    warnings.simplefilter("ignore")
    is_ours = contender == "nearwise"
    is_double = case.dtype in ("float64", "int64") or (case.job == "matrix" and case.dtype == "uint8")
    dtype = "float64" if is_double and "faiss" not in contender else "float32"
    parameters = {**case.parameters, "index": case.index} if is_ours and case.index else case.parameters
    is_given = is_ours or (contender == "numpy" and case.job == "topk")
    stopwatch.enter(case.job, contender, parameters, False, files, case.dtype if is_given else dtype)
    first = stopwatch.run_round(ROUND_SECONDS)
    second = stopwatch.run_round(ROUND_SECONDS) if first.both < 0.1 or is_ours else first
    return min(first.query, second.query), min(first.both, second.both), first.answers[:CHECKED]


def prepare(case, folder):
    (X, Q), files = case.load(None), [folder / f"{case.name.partition(':')[0]}{name}.npy" for name in "XQ"]
    parameters = dict(case.parameters)
    if "hits" in parameters:
        nearest = np.sort(true_distances(X, Q[:9]), axis=1)[:, parameters.pop("hits") - 1]
        parameters["r"] = float(np.quantile(nearest, 0.3)) * 1.00001
    for file, array in zip(files, (X, Q), strict=True):
        np.save(file, array)
    return dataclasses.replace(case, load=None, parameters=parameters), files


def run_contender(contender, entries):
    """Yields each case that it finished, with its results."""
    context = multiprocessing.get_context("spawn")
    while entries:
        with context.Pool(1) as process:
            while entries:
                (case, files), *entries = entries
                try:
                    yield case, files, process.apply_async(time_case, (case, contender, files)).get(PATIENCE_SECONDS)
                except multiprocessing.TimeoutError:
                    break
                except (Absent, ValueError, TypeError, RuntimeError):
                    if contender == "nearwise":
                        raise


def is_right(case, files, answers, contender):
    if case.job in stopwatch.FITS:
        return True
    X, Q = (np.load(file, "r") for file in files)
    return share_right(case, X, Q, answers, 1e-12 if contender == "nearwise" else 1e-4) == 1


def race(drawn, only=None):
    """Each case's name, with each contender's times for a call and for a build with its call."""
    times, all_cores = {case.name: {} for case, _ in drawn}, os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        for threads in (None, 1):
            entries = [prepare(case, Path(folder)) for case, own in drawn if own == threads]
            contenders, done = only or {"nearwise", *(peer for case, _ in entries for peer in case.peers)}, []
            os.sched_setaffinity(0, sorted(all_cores)[:threads])
            for contender in sorted(contenders):
                own = [entry for entry in entries if contender in ("nearwise", *entry[0].peers)]
                done += [(contender, *result) for result in run_contender(contender, own)]
            os.sched_setaffinity(0, all_cores)
            for contender, case, files, (query, both, answers) in done:
                if is_right(case, files, answers, contender):
                    times[case.name][contender] = query, both if case.job in HAS_BUILD else query
                elif contender == "nearwise":
                    raise AssertionError(f"a wrong answer in {case.name}")
    return times


def report(times, shown):
    rows = []
    for name, contenders in times.items():
        peers = {peer: own for peer, own in contenders.items() if peer != "nearwise"}
        ours, row, ratios = contenders.get("nearwise", (PATIENCE_SECONDS,) * 2), [name], []
        for phase in (0, 1) if peers else ():
            fastest = min(peers, key=lambda peer: peers[peer][phase])
            ratios.append(peers[fastest][phase] / ours[phase])
            row.append(f"{ratios[-1]:.2f}x {fastest}, ours {duration(ours[phase])}")
        rows += [(ratios[0], ratios, row)] if peers else []
    rows.sort()
    lines = [machine(), table(["case", "call", "with build"], [row for _, _, row in rows[:shown]])]
    for title, ratios in zip(("call", "with build"), np.array([ratios for _, ratios, _ in rows]).T, strict=True):
        lines.append(
            f"{title}: of {len(ratios)} cases, {(ratios < LEVEL).sum()} are over a tenth behind, and "
            f"{(ratios >= 2).sum()} are twice as fast or more; the median is {np.median(ratios):.1f}x"
        )
    return "\n\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first case's seed")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seeds", type=int, nargs="+", help="these cases only")
    parser.add_argument("--shown", type=int, default=40)
    parser.add_argument("--keep", type=Path, help="a JSON file of times: cases in it are run again by nearwise alone")
    arguments = parser.parse_args()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would hold the peers' BLAS back
        os.environ.pop(variable, None)
    cases = list(map(draw, arguments.seeds or range(arguments.first, arguments.first + arguments.cases)))
    kept = json.loads(arguments.keep.read_text()) if arguments.keep and arguments.keep.exists() else {}
    for start in range(0, len(cases), BATCH):
        known, new = (
            [one for one in cases[start : start + BATCH] if (one.case.name in kept) == is_in] for is_in in (1, 0)
        )
        for name, own in {**race(known, {"nearwise"}), **race(new)}.items():
            kept.setdefault(name, {}).update(own)
        if arguments.keep:
            arguments.keep.write_text(json.dumps(kept))
    print(report({case.name: kept[case.name] for case, _ in cases}, arguments.shown))
