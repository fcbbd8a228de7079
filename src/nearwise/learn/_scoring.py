"""Scoring every k at once, from a chunk of rows at a time."""

import copy
import importlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nearwise._arrays import Array
from nearwise.learn._finders import Found
from nearwise.learn._folds import Rows
from nearwise.learn._voting import refuse_silence
from nearwise.learn.classifiers import Classifier
from nearwise.learn.regressors import Regressor, r_squared

Model = Classifier | Regressor
Floats = NDArray[np.float64]


class Scorer(Protocol):
    def add(self, model: Any, rows: Rows, found: Found) -> None:
        """The model holds the targets of all rows, and weighs them as the fold does."""

    def scores(self) -> Floats:
        """For each k."""


def first(found: Found, k: int) -> Found:
    return Found(np.ascontiguousarray(found.distances[:, :k]), np.ascontiguousarray(found.indices[:, :k]))


def _at_each_k(model: Model, predict: Callable[..., Array], found: Found, ks: Rows) -> Array:
    """A function's weights may depend on all of a query's distances, and so on k."""
    if callable(model.weights):
        return np.concatenate([predict(first(found, k), None) for k in ks], axis=1)
    return predict(found, ks)


class ClassCounts:
    """For each k and class: the rows that have it, that are given it, and both."""

    NAMES = ("accuracy", "balanced_accuracy", "f1_macro")

    def __init__(self, name: str, ks: Rows) -> None:
        self._name, self._ks = name, ks
        self._counts: Any = 0

    def add(self, model: Classifier, rows: Rows, found: Found) -> None:
        def predict(found: Found, stops: Rows | None) -> Array:
            winners = model._vote(found, stops)
            return np.stack(winners, axis=2) if len(winners) > 1 else winners[0][:, :, None]

        winners = _at_each_k(model, predict, found, self._ks)
        refuse_silence(winners < 0)
        truth = np.stack([output.codes[rows] for output in model._outputs], axis=1)[:, None]
        is_right = (winners == truth).all(axis=2) if model.outputs_2d_ else winners[..., 0] == truth[..., 0]
        if self._name == "accuracy":
            self._counts += np.array([np.full(len(self._ks), len(rows)), is_right.sum(axis=0)])
            return
        shape = len(self._ks), len(model.classes_)
        cells = [codes[..., 0] + np.arange(shape[0]) * shape[1] for codes in (truth, winners)]
        self._counts += np.array(
            [np.bincount(one.ravel(), None, np.prod(shape)).reshape(shape) for one in (*cells, cells[0][is_right])]
        )

    def scores(self) -> Floats:
        if self._name == "accuracy":
            return np.asarray(self._counts[1] / self._counts[0])
        true, given, both = self._counts
        sizes = true if self._name == "balanced_accuracy" else (true + given) / 2
        return np.asarray((both / np.maximum(sizes, 0.5)).sum(axis=1) / np.count_nonzero(sizes, axis=1))


class ErrorSums:
    NAMES = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error")

    def __init__(self, name: str, ks: Rows) -> None:
        self._name, self._ks = name, ks
        self._sums: Any = 0
        self._truths: list[Floats] = []

    def add(self, model: Regressor, rows: Rows, found: Found) -> None:
        errors = _at_each_k(model, model._average, found, self._ks)
        refuse_silence(np.isnan(errors))
        self._truths.append(model._values[rows].reshape(len(rows), errors.shape[2]))
        errors -= self._truths[-1][:, None]
        self._sums += (np.abs if "absolute" in self._name else np.square)(errors, out=errors).sum(axis=0)

    def scores(self) -> Floats:
        truths = np.concatenate(self._truths)
        means = self._sums / len(truths)
        if self._name == "r2":
            return r_squared(means, truths.var(axis=0))
        return np.asarray(-(np.sqrt(means) if "root" in self._name else means).mean(axis=1))


class Replay:
    """For any scorer of scikit-learn's kind. It holds all the neighbours, and makes a stand-in for each k."""

    def __init__(self, scorer: Callable[..., float], ks: Rows, take: Callable[[Rows], Any], train: Rows) -> None:
        self._scorer, self._ks, self._take, self._train = scorer, ks, take, train
        self._parts: list[tuple[Model, Rows, Found]] = []

    def add(self, model: Model, rows: Rows, found: Found) -> None:
        self._parts.append((model, rows, found))

    def scores(self) -> Floats:
        rows, model = np.concatenate([part[1] for part in self._parts]), self._parts[0][0]
        X, y = self._take(rows), model._targets_of(rows)
        kind = _ClassifierStandIn if isinstance(model, Classifier) else _StandIn
        return np.array([self._scorer(kind(self._parts, X, k, self._train), X, y) for k in self._ks], np.float64)


class _StandIn:
    """Predicts one X as a model fitted to one fold would, from neighbours that were found before."""

    def __init__(self, parts: list[tuple[Model, Rows, Found]], X: Any, k: int, train: Rows) -> None:
        self._parts, self._X, self.n_neighbors, self._train, self._model = parts, X, k, train, parts[0][0]

    def __sklearn_tags__(self) -> Any:
        return self._model.__sklearn_tags__()

    def _ask(self, method: str, X: Any) -> list[Any]:
        if X is not self._X:
            raise ValueError("under tune_k, a scorer may predict only the X that it was given")
        answers = []
        for model, rows, found in self._parts:
            model = copy.copy(model)
            model._replayed = first(found, self.n_neighbors)
            answers.append(getattr(model, method)(rows))
        return answers

    def predict(self, X: Any) -> Array:
        return np.concatenate(self._ask("predict", X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self._model._score_of(self.predict(X), y, sample_weight)


class _ClassifierStandIn(_StandIn):
    """It knows only the classes of the fold's training rows."""

    _model: Classifier

    def _known(self, by_output: Iterable[Array]) -> Any:
        pairs = zip(by_output, self._model._outputs, strict=True)
        known = [values[..., np.unique(output.codes[self._train])] for values, output in pairs]
        return known if self._model.outputs_2d_ else known[0]

    @property
    def classes_(self) -> Any:
        return self._known(output.classes for output in self._model._outputs)

    def predict_proba(self, X: Any) -> Any:
        parts = self._ask("predict_proba", X)
        return self._known(map(np.concatenate, zip(*parts, strict=True) if self._model.outputs_2d_ else [parts]))


def scorer_maker(model: Model, scoring: Any, ks: Rows, take: Callable[[Rows], Any]) -> Callable[[Rows], Scorer]:
    """What it returns takes a fold's training rows."""
    kind = ClassCounts if isinstance(model, Classifier) else ErrorSums
    if scoring in (kind.NAMES[:1] if getattr(model, "outputs_2d_", False) else kind.NAMES):
        return lambda train: kind(scoring, ks)
    if not (callable(scoring) or isinstance(scoring, str)):
        raise TypeError(f"scoring must be a name or a function of (estimator, X, y), not {scoring!r}")
    scorer = scoring if callable(scoring) else importlib.import_module("sklearn.metrics").get_scorer(scoring)
    return lambda train: Replay(scorer, ks, take, train)
