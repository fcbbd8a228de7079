"""Recognises MNIST's digits by shape: nearwise makes each a shortlist, and matching.py's distance reranks it."""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import images
import matching
import numpy as np

import nearwise as nw

sys.path.append(str(Path(__file__).parent.parent))
from mnist import load_mnist

SHORTLIST = 30
VALIDATION_DIGITS = 20_000  # the last of the training set
SAMPLE_DIGITS = 2000
TASK_DIGITS = 50


def vote(labels: np.ndarray) -> np.ndarray:
    """Among the first three of each row. If all differ, the nearest wins."""
    return np.where(labels[:, 1] == labels[:, 2], labels[:, 1], labels[:, 0])


def best_three(train: np.ndarray, queries: np.ndarray, shortlists: np.ndarray) -> np.ndarray:
    return nw.rerank(train, queries, shortlists, matching.distance, 3).indices


def recognise(X_train: np.ndarray, y_train: np.ndarray, X_test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The digits by the shortlists' own order, and by shape."""
    train, test = images.deskewed(X_train), images.deskewed(X_test)
    shortlists = (
        nw.Index(images.direction_histograms(train)).query(images.direction_histograms(test), SHORTLIST).indices
    )
    labels = y_train[shortlists]
    predicted, tasks = vote(labels), []
    contested = np.flatnonzero((labels != labels[:, :1]).any(axis=1))  # no order can change the others' votes
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the processes, which fill the cores already
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for queries in np.array_split(contested, len(contested) // TASK_DIGITS + 1):
            rows = np.unique(shortlists[queries])
            tasks.append(
                (
                    queries,
                    rows,
                    pool.submit(best_three, train[rows], test[queries], rows.searchsorted(shortlists[queries])),
                )
            )
        for queries, rows, task in tasks:
            predicted[queries] = vote(y_train[rows[task.result()]])
    return vote(labels), predicted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="mnist.npz; by default scikit-learn fetches the digits")
    parser.add_argument("--sample", action="store_true", help=f"only the first {SAMPLE_DIGITS:,} digits")
    parser.add_argument("--validation", action="store_true", help="hold out training digits in place of the test set")
    arguments = parser.parse_args()
    X_train, y_train, X_test, y_test = load_mnist(arguments.file)
    if arguments.validation:
        (X_train, X_test), (y_train, y_test) = (np.split(one, [-VALIDATION_DIGITS]) for one in (X_train, y_train))
    if arguments.sample:
        X_test, y_test = X_test[:SAMPLE_DIGITS], y_test[:SAMPLE_DIGITS]
    start = time.perf_counter()
    for name, digits in zip(
        ("the shortlist alone", "reranked by shape"), recognise(X_train, y_train, X_test), strict=True
    ):
        print(f"{name}: {(digits != y_test).sum()} errors in {len(y_test):,} digits ({(digits != y_test).mean():.2%})")
    print(f"{time.perf_counter() - start:.0f} s")
