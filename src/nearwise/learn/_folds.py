"""Splitting rows for cross-validation, and finding each fold's neighbours with as few searches as will do."""

import copy
import math
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearwise._core import engine_votes
from nearwise.learn._base import NeighborsBase
from nearwise.learn._features import Table
from nearwise.learn._finders import Flags, Found, RerankingFinder
from nearwise.learn._frames import take_rows

Rows = NDArray[np.int64]

_LEAST_SHARED_TRAINING = 0.4  # of the rows, for one search of all to hold enough of each fold's
_DEVIATIONS = 2.5  # by which that search exceeds the neighbours that it would need on average


class Fold(NamedTuple):
    train: Rows
    test: Rows


class Part(NamedTuple):
    """The neighbours of some of a fold's rows, as numbers among all rows."""

    fold: int
    is_training: bool
    rows: Rows
    found: Found


def make_folds(cv: Any, X: Any, y: Any, groups: Any, count: int, codes: NDArray[np.int32] | None) -> list[Fold]:
    """A number of folds splits as scikit-learn's does: in order, and within each class if there are ``codes``."""
    if isinstance(cv, numbers.Integral) and not isinstance(cv, bool):
        if not 2 <= int(cv) <= count:
            raise ValueError(f"cv must be from 2 to the {count} rows, not {cv}")
        folds = _fold_numbers(np.zeros(count, np.int32) if codes is None else codes, int(cv))
        return [Fold(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(cv)]
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(f"cv must be 'loo', a number of folds, a splitter or (train, test) pairs, not {cv!r}")
    everything, splits = np.arange(count), cv.split(X, y, groups) if hasattr(cv, "split") else cv
    made = [Fold(everything[train], everything[test]) for train, test in splits]
    if not made or not all(len(fold.train) and len(fold.test) for fold in made):
        raise ValueError("cv must give at least one split, with some rows on each side")
    return made


def _fold_numbers(codes: NDArray[np.int32], folds: int) -> NDArray[np.intp]:
    """Deal the rows out class by class, as the classes first appear. Each class then fills its folds in turn."""
    first_rows = np.unique(codes, return_index=True)[1][codes]
    order, dealt = first_rows.argsort(kind="stable"), np.arange(len(codes)) % folds
    numbers = np.empty(len(codes), np.intp)
    numbers[order] = dealt[np.lexsort((dealt, first_rows[order]))]
    return numbers


def search(model: NeighborsBase, table: Table, k: int, allowed: Flags) -> Iterator[tuple[Rows, Found]]:
    count, step = table.numbers.shape[0], model._chunk_rows(table, 2 * k)
    for start in range(0, count, step):
        queries = model._queries(table, slice(start, start + step))
        yield np.arange(start, min(start + step, count)), model._finder.nearest(queries, k, allowed, model.n_jobs)


def leave_one_out(model: NeighborsBase, table: Table, k: int, allowed: Flags) -> Iterator[Part]:
    if isinstance(model._finder, RerankingFinder):  # a row's own place would shorten its shortlist
        yield from (Part(0, True, *pair) for pair in search(model, table, k, allowed))
        yield Part(0, False, np.arange(model.n_samples_fit_), model._finder.nearest(None, k, allowed, model.n_jobs))
        return
    for rows, found in search(model, table, k + 1, allowed):
        yield Part(0, True, rows, found)
        others = engine_votes.first_allowed(found.distances, found.indices, rows - rows[0], None, rows, k)
        yield Part(0, False, rows, Found(*others[:2]))


def can_share_a_search(model: NeighborsBase, folds: list[Fold]) -> bool:
    """Only if distances do not depend on the fold, nor the order of equally near rows."""
    if model._features.changes_rows or model._choice.learns_from_rows or isinstance(model._finder, RerankingFinder):
        return False
    least = _LEAST_SHARED_TRAINING * model.n_samples_fit_
    return len(folds) > 1 and all(len(train) >= least and (np.diff(train) > 0).all() for train, _ in folds)


def share_a_search(model: NeighborsBase, table: Table, folds: list[Fold], k: int, allowed: Flags) -> Iterator[Part]:
    """A row's neighbours in a fold are its neighbours among all rows, less those outside the fold."""
    count = model.n_samples_fit_
    present = count if allowed is None else int(np.count_nonzero(allowed))
    share = min(len(fold.train) for fold in folds) / count
    wider = min(math.ceil((k + 1 + _DEVIATIONS * math.sqrt(k * (1 - share))) / share), present)
    for rows, found in search(model, table, wider, allowed):
        for number, fold in enumerate(folds):
            is_trained = np.zeros(count, bool)
            is_trained[fold.train] = True if allowed is None else allowed[fold.train]
            for is_training, wanted in (True, fold.train), (False, fold.test):
                wanted = wanted[(wanted >= rows[0]) & (wanted <= rows[-1])]
                distances, indices, counts = engine_votes.first_allowed(
                    *found[:2], wanted - rows[0], is_trained, None, k
                )
                if len(short := np.flatnonzero(counts < k)):
                    again = model._finder.nearest(model._queries(table, wanted[short]), k, is_trained, model.n_jobs)
                    distances[short], indices[short] = again[:2]
                yield Part(number, is_training, wanted, Found(distances, indices))


def search_each_fold(model: NeighborsBase, X: Any, folds: list[Fold], k: int, allowed: Flags) -> Iterator[Part]:
    for number, (train, test) in enumerate(folds):
        tables, fitted = [take_rows(X, rows) for rows in (train, test)], copy.copy(model)
        if model._choice.is_precomputed:
            tables = [(one if hasattr(one, "tocsr") else np.asarray(one))[:, train] for one in tables]
        fitted._fit_rows(tables[0])
        for is_training, wanted, given in (True, train, tables[0]), (False, test, tables[1]):
            for rows, found in search(
                fitted, fitted._read_table(given), k, None if allowed is None else allowed[train]
            ):
                yield Part(number, is_training, wanted[rows], Found(found.distances, train[found.indices]))
