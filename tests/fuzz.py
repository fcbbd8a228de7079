"""Random calls on random data, against the oracle. Each trial follows from its seed alone.

python tests/fuzz.py --seconds 600            new trials for ten minutes
python tests/fuzz.py --seed 7 --trials 1      one of them again
python tests/fuzz.py --record FILE            also keep the trials and their answers...
python tests/fuzz.py --replay FILE            ...and ask another machine or level for the same bits
"""

import argparse
import itertools
import pickle
import secrets
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import oracle
from datasets import KINDS, as_dtype, layouts, split
from nearwise._core import dispatch

import nearwise as nw
from nearwise import _config

DTYPES = ["f8", "f8", "f4", "f4", "f2", "u1", "i2", "i8"]
LAYOUTS = [None, None, None, "fortran", "sliced", "row slice", "reversed", "big-endian", "unaligned"]
MOST_VALUES = 1_500_000  # in the rows
MOST_TERMS = 6_000_000  # that the oracle sums


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def size_up_to(rng, most):
    return int(max(most, 1) ** rng.random() ** 0.6 + 0.5)


def draw_rows(rng, cost=1, most_rows=40_000):
    columns = pick(rng, [size_up_to(rng, 8), size_up_to(rng, 70), size_up_to(rng, 600)])
    count = size_up_to(rng, min(most_rows, MOST_VALUES // cost // columns))
    queries = size_up_to(rng, min(1200, MOST_TERMS // cost // (count * (columns + 8))))
    X, Q = split(rng, pick(rng, KINDS), count, queries, columns)
    Q = pick(rng, KINDS)(rng, queries, columns) if rng.random() < 0.2 else Q
    return as_dtype(X, pick(rng, DTYPES)), as_dtype(Q, pick(rng, DTYPES))


def held(array, layout):
    return array if layout is None else layouts(array)[layout]


class Search(NamedTuple):
    """Each kind of search, on an index that may first have been changed, and then saved or pickled."""

    X: np.ndarray
    Q: np.ndarray
    kind: str
    metric: dict
    options: dict
    layout: str | None
    first_rows: int
    is_present: np.ndarray
    journey: str | None
    k: int
    allowed: np.ndarray
    radii: np.ndarray

    @classmethod
    def draw(cls, rng):
        metric = dict(pick(rng, oracle.METRICS + oracle.CODED_METRICS * 2))
        X, Q = draw_rows(rng, 40 if "p" in metric else 1)
        if metric["metric"] == "euclidean" and rng.random() < 0.2:
            metric = {"metric": "seuclidean", "V": 10 ** rng.uniform(-3, 3, X.shape[1])}
        elif metric["metric"] in ("euclidean", "manhattan", "chebyshev") and rng.random() < 0.2:
            X, Q, metric["boxsize"] = abs(X / 1.0) % 3, abs(Q / 1.0) % 3, np.full(X.shape[1], 3.0)
        kinds = ["Index", "BruteForce", "BruteForce", *["KDTree", "BallTree"] * (metric["metric"] != "inner_product")]
        options = {"leaf_size": pick(rng, [None, None, 1, 100]), "copy": rng.random() < 0.7}
        is_changed = rng.random() < 0.25
        first_rows = rng.integers(len(X)) + 1 if is_changed else len(X)
        is_present = rng.random(len(X)) >= is_changed * pick(rng, [0, 0.01, 0.5])
        is_present[rng.integers(len(X))] = True
        distances = oracle.rank(X, Q, **metric)[0]
        return cls(
            *(X, Q, pick(rng, kinds), metric, options, pick(rng, LAYOUTS) if X.size < 30_000 else None),
            *(first_rows, is_present, pick(rng, [None] * 6 + ["pickled", "loaded", "mapped"])),
            pick(rng, [1, size_up_to(rng, min(is_present.sum(), 20)), size_up_to(rng, is_present.sum())]),
            rng.random(len(X)) < pick(rng, [0.02, 0.5, 0.98]),
            distances[np.arange(len(Q)), rng.integers(size_up_to(rng, len(X)), size=len(Q))],
        )

    def answers(self, n_jobs):
        X, Q = held(self.X[: self.first_rows], self.layout), held(self.Q, self.layout)
        index = getattr(nw, self.kind)(X, n_jobs=n_jobs, **self.metric, **self.options)
        for rows in np.split(self.X[self.first_rows :], [-40, -2, -1]):
            index.add(rows)
        index.remove(np.flatnonzero(~self.is_present))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            if self.journey == "pickled":
                index = pickle.loads(pickle.dumps(index))
            elif self.journey:
                index.save(Path(folder, "index"))
                index = nw.load(Path(folder, "index"), self.journey == "mapped", n_jobs=n_jobs)
            lone, hits = index.query(Q[0], self.k), index.query_radius(Q, self.radii)
            return [
                *lone,
                *index.query(Q, self.k),
                *index.query(Q[-1], self.k),
                *index.query(Q, self.k, allowed=self.allowed, max_distance=self.radii[0]),
                hits.distances,
                hits.indices,
                index.count_radius(Q, self.radii, allowed=self.allowed),
            ]

    def check(self, answers):
        distances, indices = ranking = oracle.rank(self.X, self.Q, **self.metric)
        is_present, is_allowed = self.is_present[indices], (self.is_present & self.allowed)[indices]
        nearest, is_near = oracle.first_wanted(ranking, is_present, self.k), distances <= self.radii[:, None]
        expected = [
            *(part[0] for part in nearest),
            *nearest,
            *(part[-1] for part in nearest),
            *oracle.first_wanted(ranking, is_allowed & (distances <= self.radii[0]), self.k),
            *(part[is_present & is_near] for part in ranking),
            (is_allowed & is_near).sum(axis=1),
        ]
        oracle.assert_same(answers, expected)


class SelfSearch(NamedTuple):
    X: np.ndarray
    kind: str
    metric: dict
    k: int
    radius: float

    @classmethod
    def draw(cls, rng):
        X, metric = np.concatenate(draw_rows(rng, 100, 400)), pick(rng, oracle.TREE_METRICS[:6])
        radius = pick(rng, oracle.rank(X, X[:1], **metric)[0][0, :9])
        return cls(X, pick(rng, ["BruteForce", "KDTree", "BallTree"]), metric, size_up_to(rng, len(X) - 1), radius)

    def answers(self, n_jobs):
        index = getattr(nw, self.kind)(self.X, n_jobs=n_jobs, **self.metric)
        return [*index.query(k=self.k), index.query_pairs(self.radius)]

    def check(self, answers):
        distances, indices = ranking = oracle.rank(self.X, self.X, **self.metric)
        own, is_pair = np.arange(len(self.X))[:, None], np.empty(indices.shape, bool)
        np.put_along_axis(is_pair, indices, (distances <= self.radius) & (indices > own), axis=1)
        oracle.assert_same(answers, [*oracle.first_wanted(ranking, indices != own, self.k), np.argwhere(is_pair)])


class Selection(NamedTuple):
    array: np.ndarray
    k: int
    axis: int
    largest: bool

    @classmethod
    def draw(cls, rng):
        array, axis = draw_rows(rng, 4)[0], int(rng.integers(2))
        if array.dtype.kind == "f":
            array = np.where(rng.random(array.shape) < pick(rng, [0, 0.01, 0.99]), np.nan, array)
        return cls(array, pick(rng, [1, size_up_to(rng, array.shape[axis])]), axis, rng.random() < 0.5)

    def answers(self, n_jobs):
        return nw.topk(*self, n_jobs)

    def check(self, answers):
        keys = self.array if not self.largest else -self.array if self.array.dtype.kind == "f" else ~self.array
        places = np.argsort(keys, self.axis, "stable").take(range(self.k), self.axis)
        oracle.assert_same(answers, [np.take_along_axis(self.array, places, self.axis), places])


class Matrix(NamedTuple):
    """Its last digits may differ from one level to another."""

    X: np.ndarray
    Y: np.ndarray
    metric: dict

    @classmethod
    def draw(cls, rng):
        X, Y = (np.clip(rows, -1e15, 1e15) if rows.dtype == "f4" else rows for rows in draw_rows(rng, 40))
        metric = pick(rng, [*oracle.METRICS[:1], *oracle.METRICS[4:], {"metric": "seuclidean"}])
        if metric["metric"] == "seuclidean":
            metric["V"] = 10 ** rng.uniform(-3, 3, X.shape[1])
        return cls(*pick(rng, [(X, Y), (Y, X)]), metric)

    def answers(self, n_jobs):
        return [nw.pairwise_distances(self.X, self.Y, n_jobs=n_jobs, **self.metric)]

    def check(self, answers):
        distances, places = oracle.rank(self.Y, self.X, **self.metric)
        tolerances = 1e-4 if answers[0].dtype == "f4" else 1e-11, np.finfo(answers[0].dtype).smallest_subnormal
        np.testing.assert_allclose(np.take_along_axis(answers[0], places, axis=1), distances, *tolerances)


class Clustering(NamedTuple):
    X: np.ndarray
    Q: np.ndarray
    options: dict

    @classmethod
    def draw(cls, rng):
        X, Q = draw_rows(rng)
        options = {"init": pick(rng, ["k-means++", "random"]), "n_init": 1, "max_iter": size_up_to(rng, 30)}
        return cls(X, Q, {**options, "n_clusters": min(len(Q), len(X)), "random_state": int(rng.integers(99))})

    def answers(self, n_jobs):
        with warnings.catch_warnings(action="ignore", category=nw.ConvergenceWarning):
            model = nw.KMeans(n_jobs=n_jobs, **self.options).fit(self.X)
        return [model.cluster_centers_, model.labels_, model.predict(self.Q), np.array(model.inertia_)]

    def check(self, answers):
        centres, labels, predicted, inertia = answers
        for rows, found in [(self.Q, predicted), (self.X, labels)]:
            squares = np.array([oracle.ordered_sum((rows.astype(float) - centre) ** 2) for centre in centres])
            np.testing.assert_array_equal(found, squares.argmin(axis=0))
        np.testing.assert_allclose(inertia, squares.min(axis=0).sum(), 1e-11)


def run_trial(seed, level=None):
    """Returns the trial, and its answers."""
    rng = np.random.default_rng(seed)
    trial = pick(rng, [*[Search] * 6, SelfSearch, Selection, Matrix, Clustering, Clustering]).draw(rng)
    usual, drawn_level, n_jobs = _config.kernels, pick(rng, dispatch.runnable_levels()), pick(rng, [1, None])
    _config.kernels = dispatch.load_kernels(level or drawn_level)
    try:
        answers = trial.answers(n_jobs)
        trial.check(answers)
    except Exception as error:
        error.add_note(f"in a {type(trial).__name__} with the seed {seed}, at the level {level or drawn_level}")
        raise
    finally:
        _config.kernels = usual
    return trial, answers


def explore(first_seed, trials, seconds, record):
    deadline, kept, count = time.monotonic() + seconds, [], 0
    for seed in itertools.islice(itertools.count(first_seed), trials):
        if time.monotonic() > deadline:
            break
        done, count = run_trial(seed, record and "baseline"), count + 1
        kept += [done] if record else []
    if record:
        record.write_bytes(pickle.dumps(kept))
    print(f"{count:,} trials from the seed {first_seed} agree with the oracle")


def replay(path):
    recorded = pickle.loads(path.read_bytes())
    for level in dispatch.runnable_levels():
        _config.kernels = dispatch.load_kernels(level)
        for trial, answers in recorded:
            if isinstance(trial, Matrix):
                trial.check(trial.answers(None))
            else:
                oracle.assert_same(trial.answers(None), answers)
        print(f"{level}: {len(recorded):,} trials agree with the recorded answers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=secrets.randbits(40))
    parser.add_argument("--trials", type=int)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--record", type=Path)
    parser.add_argument("--replay", type=Path)
    arguments = parser.parse_args()
    if arguments.replay:
        replay(arguments.replay)
    else:
        explore(arguments.seed, arguments.trials, arguments.seconds, arguments.record)
