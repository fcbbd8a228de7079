"""Choosing the number of neighbours."""

import collections
import copy
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise._arguments import as_count
from nearwise.learn import _folds
from nearwise.learn._finders import Found
from nearwise.learn._folds import Fold, Part, Rows
from nearwise.learn._frames import take_rows
from nearwise.learn._scoring import scorer_maker
from nearwise.learn._targets import as_labels, as_values
from nearwise.learn.classifiers import KNeighborsClassifier, Output
from nearwise.learn.regressors import KNeighborsRegressor

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Model = KNeighborsClassifier | KNeighborsRegressor


class TuningResult(NamedTuple):
    """What `tune_k` found. Higher scores are better."""

    best_k: int
    """The least k with the best validation score."""
    k: NDArray[np.int64]
    scores: NDArray[np.float64]
    """The validation score of each k, averaged over the folds."""
    train_scores: NDArray[np.float64]
    fold_scores: NDArray[np.float64]
    """A row of validation scores for each fold."""
    scoring: str
    best_estimator: Any
    """Fitted to ``X`` and ``y`` with ``best_k``."""

    @property
    def best_score(self) -> float:
        """The validation score of ``best_k``. Being the best of many, it flatters: judge the model on other data."""
        return float(np.nanmax(self.scores))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the training and validation error against k. Needs matplotlib."""
        from nearwise.plot import error_curve

        return error_curve(self, ax=ax)


def tune_k(
    estimator: Model,
    X: ArrayLike,
    y: ArrayLike,
    k: Iterable[int] | None = None,
    *,
    cv: Any = None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    scoring: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> TuningResult:
    """Score every number of neighbours, as refitting for each would, from at most one search for each fold.

    Pass only training data, and keep the test set for the end.

    Parameters
    ----------
    estimator : KNeighborsClassifier or KNeighborsRegressor
        It is left as it is, and its ``n_neighbors`` is ignored.
    X, y : array-like
    k : iterable of int, optional
        By default, from 1 to the square root of the number of rows.
    cv : "loo", int, splitter or iterable of (train, test) row numbers, default "loo"
        A number of folds splits as in scikit-learn: unshuffled, and stratified for a classifier. Scales and categories
        are learnt inside each fold. Leave-one-out learns them once, from all rows, and scores all its predictions
        together.
    validation : (X_val, y_val), optional
        In place of ``cv``.
    scoring : str or callable, optional
        "accuracy" (the default), "balanced_accuracy" or "f1_macro"; for a regressor "r2" (the default),
        "neg_mean_squared_error", "neg_root_mean_squared_error" or "neg_mean_absolute_error". scikit-learn's other
        names and scorers work too, but hold every row's neighbours at once.
    groups : array-like, optional
        For the splitter.
    sample_weight : array-like, optional
        Weighs the votes, and not the scores.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [10], [11], [12]], [0, 0, 1, 0, 1, 1, 1]
    >>> tune_k(KNeighborsClassifier(), X, y, k=[1, 3]).scores.round(2)
    array([0.71, 0.86])
    """
    if not isinstance(estimator, (KNeighborsClassifier, KNeighborsRegressor)):
        raise TypeError(f"estimator must be nearwise's KNeighborsClassifier or KNeighborsRegressor, not {estimator!r}")
    if validation is not None and not (cv is None and isinstance(validation, (tuple, list)) and len(validation) == 2):
        raise ValueError("validation must be a pair (X_val, y_val), given without cv")
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError("groups needs a splitter as cv, such as scikit-learn's GroupKFold")
    best = copy.copy(estimator).fit(X, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))
    trial = _Trial(best, X, y, sample_weight, cv, validation, groups)
    ks = _as_ks(k, best.n_samples_fit_, trial.fewest_voters())
    scoring = ("accuracy" if isinstance(best, KNeighborsClassifier) else "r2") if scoring is None else scoring
    make_scorer = scorer_maker(trial.voter, scoring, ks, trial.take)
    scorers = [(make_scorer(fold.train), make_scorer(fold.train)) for fold in trial.folds]
    for part in trial.parts(int(ks[-1])):
        for voter, rows, found in trial.voters_for(part):
            scorers[part.fold][part.is_training].add(voter, rows, found)
    tested, trained = np.array([[scorer.scores() for scorer in pair] for pair in scorers]).transpose(1, 0, 2)
    scores = tested.mean(axis=0)
    if np.isnan(scores).all():
        raise ValueError(f"scoring {scoring!r} gave NaN for every k")
    best.n_neighbors = int(ks[np.nanargmax(scores)])
    name = scoring if isinstance(scoring, str) else "score"
    return TuningResult(best.n_neighbors, ks, scores, trained.mean(axis=0), tested, name, best)


def _as_ks(k: Iterable[int] | None, count: int, available: int) -> Rows:
    if k is not None and not isinstance(k, Iterable):
        raise TypeError(f"k must list the numbers to try, as range(1, {k} + 1) does")
    ks = set()
    for one in range(1, max(min(math.isqrt(count), available), 1) + 1) if k is None else k:
        if as_count(one, "k") > available:
            raise ValueError(f"k={one} is more than the {available} training rows that a fold can offer")
        ks.add(one)
    if not ks:
        raise ValueError("k is empty")
    return np.array(sorted(ks), np.int64)


class _Trial:
    """The folds, and a model that holds every row's target. A validation set's rows follow the training rows."""

    def __init__(
        self, fitted: Model, X: Any, y: Any, sample_weight: Any, cv: Any, validation: Any, groups: Any
    ) -> None:
        self._fitted, self._X, self._validation, self.voter = fitted, X, validation, fitted
        count, everything = fitted.n_samples_fit_, np.arange(fitted.n_samples_fit_)
        self._leaves_one_out = validation is None and (
            cv is None or type(cv).__name__ == "LeaveOneOut" or (isinstance(cv, str) and cv == "loo")
        )
        if validation is not None:
            training = fitted._read_table(X)
            try:
                self._tables = training, fitted._read_table(validation[0])
                self.folds = [Fold(everything, count + np.arange(self._tables[1].numbers.shape[0]))]
                self.voter = self._with_validation_targets(y, validation[1])
            except (TypeError, ValueError) as error:
                raise type(error)(f"in the validation set: {error}") from None
        elif self._leaves_one_out:
            self.folds = [Fold(everything, everything)]
        else:
            is_stratified = isinstance(fitted, KNeighborsClassifier) and not fitted.outputs_2d_
            self.folds = _folds.make_folds(cv, X, y, groups, count, fitted._outputs[0].codes if is_stratified else None)  # type: ignore[union-attr]

    def _with_validation_targets(self, y: Any, y_val: Any) -> Model:
        voter, (count, more) = copy.copy(self._fitted), map(len, self.folds[0])
        read = as_labels if isinstance(voter, KNeighborsClassifier) else as_values
        first, second = read(y, count), read(y_val, more)
        if (
            not more
            or first.shape[1:] != second.shape[1:]
            or isinstance(first.flat[0], str) != isinstance(second.flat[0], str)
        ):
            raise ValueError("the validation set must have some rows, with targets like the training set's")
        weights = None if voter._row_weights is None else np.r_[voter._row_weights, np.zeros(more)]
        voter.__dict__.update(voter._learn_targets(np.concatenate([first, second]), weights, count + more))
        return voter

    def take(self, rows: Rows) -> Any:
        count = self._fitted.n_samples_fit_
        return take_rows(self._X, rows) if rows[0] < count else take_rows(self._validation[0], rows - count)

    def fewest_voters(self) -> int:
        allowed = self._fitted._allowed
        sizes = (len(train) if allowed is None else int(np.count_nonzero(allowed[train])) for train, _ in self.folds)
        fewest = min(sizes) - self._leaves_one_out
        return fewest if self._fitted.rerank is None else min(fewest, self._fitted.shortlist)

    def parts(self, k: int) -> Iterator[Part]:
        model, allowed = self._fitted, self._fitted._allowed
        if self._validation is not None:
            for is_training, table, numbers in zip((True, False), self._tables, self.folds[0], strict=True):
                yield from (
                    Part(0, is_training, numbers[rows], found)
                    for rows, found in _folds.search(model, table, k, allowed)
                )
        elif self._leaves_one_out:
            yield from _folds.leave_one_out(model, model._read_table(self._X), k, allowed)
        elif _folds.can_share_a_search(model, self.folds):
            yield from _folds.share_a_search(model, model._read_table(self._X), self.folds, k, allowed)
        else:
            yield from _folds.search_each_fold(model, self._X, self.folds, k, allowed)

    def voters_for(self, part: Part) -> Iterator[tuple[Model, Rows, Found]]:
        """Balanced class weights depend on the training rows, and so under leave-one-out on the row left out."""
        voter = self.voter
        if not (isinstance(voter, KNeighborsClassifier) and voter.class_weight == "balanced"):
            yield voter, part.rows, part.found
            return
        own = np.ones(len(voter._outputs[0].codes)) if voter._row_weights is None else voter._row_weights
        weights = np.bincount(self.folds[part.fold].train, minlength=len(own)) * own
        outputs = [output.balanced(weights) for output in voter._outputs]
        if part.is_training or not self._leaves_one_out:
            yield _with_outputs(voter, outputs), part.rows, part.found
            return
        alike = collections.defaultdict(list)
        for place, row in enumerate(part.rows):
            alike[own[row], *(output.codes[row] for output in outputs)].append(place)
        for places in alike.values():
            row, found = part.rows[places[0]], Found(part.found.distances[places], part.found.indices[places])
            yield (
                _with_outputs(voter, [one.without(one.codes[row], own[row]) for one in outputs]),
                part.rows[places],
                found,
            )


def _with_outputs(voter: KNeighborsClassifier, outputs: list[Output]) -> KNeighborsClassifier:
    voter = copy.copy(voter)
    voter._outputs = outputs
    return voter
