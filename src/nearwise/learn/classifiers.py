"""Classifying by the votes of neighbours."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearwise import _sklearn
from nearwise._arguments import as_non_negative
from nearwise._arrays import Array
from nearwise._core import engine_votes
from nearwise._weights import as_weights
from nearwise.learn._base import unless_precomputed
from nearwise.learn._finders import Found
from nearwise.learn._metric_choice import MetricChoice
from nearwise.learn._searches import KSearch, RadiusSearch
from nearwise.learn._targets import as_labels, encode_labels
from nearwise.learn._voting import Stops, Supervised, Weights, joined, refuse_silence

ClassWeight: TypeAlias = str | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None
Floats: TypeAlias = NDArray[np.float64]


class Output(NamedTuple):
    classes: Array
    codes: NDArray[np.int32]
    weights: Floats | None  # for each class, a factor and then a divisor

    def balanced(self, row_weights: Floats | None) -> "Output":
        totals = np.bincount(self.codes, row_weights, len(self.classes))
        return self._replace(weights=np.array([np.ones(len(totals)), np.where(totals > 0, totals, 1)]))

    def without(self, code: int, weight: float) -> "Output":
        """Balanced again, after a row of that class and weight has left."""
        assert self.weights is not None
        weights = self.weights.copy()
        weights[1, code] = max(weights[1, code] - weight, 0) or 1
        return self._replace(weights=weights)


def _encoded(labels: Array, earlier: Output | None) -> Output:
    """After the earlier rows' labels, if any."""
    if earlier is None:
        return Output(*encode_labels(labels), None)
    if isinstance(labels[0], str) != isinstance(earlier.classes[0], str):
        raise TypeError(f"y has labels such as {labels[0]!r}, but the classes are such as {earlier.classes[0]!r}")
    classes, codes = encode_labels(np.concatenate([earlier.classes, labels]))
    known = len(earlier.classes)
    return Output(
        classes, np.concatenate([earlier.codes if len(classes) == known else codes[earlier.codes], codes[known:]]), None
    )


def _knowing(classes: Any, earlier: Output | None) -> Output:
    output = _encoded(np.ravel(classes), earlier)
    return output._replace(codes=output.codes[: -np.size(classes)])


def _weighted(output: Output, class_weight: Any, row_weights: Floats | None) -> Output:
    if class_weight is None:
        return output
    if isinstance(class_weight, str) and class_weight == "balanced":
        return output.balanced(row_weights)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced', a dict, or one for each output, not {class_weight!r}")
    classes = output.classes.tolist()
    # A fold of cross-validation may lack a class, so a stray key is an error only beside a class without one.
    if (stray := class_weight.keys() - set(classes)) and set(classes) - class_weight.keys():
        raise ValueError(f"class_weight has {next(iter(stray))!r}, which is not among the classes {classes[:20]}")
    factors = np.array([as_non_negative(class_weight.get(label, 1), "class_weight") for label in classes])
    if not 0 < factors.max() < np.inf:
        raise ValueError("class_weight must be finite, and not zero for every class")
    return output._replace(weights=np.array([factors, np.ones(len(factors))]))


class Classifier(Supervised):
    _estimator_type = "classifier"
    ties: str
    class_weight: ClassWeight
    classes_: Any
    outputs_2d_: bool
    _outputs: list[Output]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Index the rows. ``y`` has a label, or a row of them, for each. A row's weight multiplies its votes."""
        self._fit_rows(X, lambda count: self._learn_targets(y, sample_weight, count))
        return self

    @unless_precomputed
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add more rows. The model is then as if it had been fitted to all of them.

        New classes may appear at any time. Those in ``classes``, an array or one for each output, are known in advance.
        """
        extends = self.__sklearn_is_fitted__()
        (self._add_rows if extends else self._fit_rows)(
            X, lambda count: self._learn_targets(y, sample_weight, count, extends, classes)
        )
        return self

    def _check_parameters(self, choice: MetricChoice) -> None:
        super()._check_parameters(choice)
        if self.ties not in ("lowest", "nearest"):
            raise ValueError(f"ties must be 'lowest' or 'nearest', not {self.ties!r}")

    def _learn_targets(
        self, y: Any, sample_weight: ArrayLike | None, count: int, extends: bool = False, classes: Any = None
    ) -> dict[str, Any]:
        labels, learnt = as_labels(y, count, warns=True), self._learn_weights(sample_weight, count, extends)
        if extends and not count:
            return {}
        columns = labels.reshape(count, -1).T
        earlier: list[Output | None] = [*self._outputs] if extends else [None] * len(columns)
        if len(earlier) != len(columns):
            raise ValueError(f"y has {len(columns)} outputs, but the model has {len(earlier)}")
        if classes is not None:
            earlier = list(map(_knowing, classes if labels.ndim == 2 else [classes], earlier))
        class_weights = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * len(columns)
        if len(class_weights) != len(columns):
            raise ValueError(f"class_weight has {len(class_weights)} entries, but y has {len(columns)} outputs")
        outputs = [
            _weighted(_encoded(column, known), weight, learnt["_row_weights"])
            for column, known, weight in zip(columns, earlier, class_weights, strict=True)
        ]
        if labels.ndim == 1 and outputs[0].weights is not None and not outputs[0].weights[0].all():
            has_say = outputs[0].weights[0, outputs[0].codes] > 0
            learnt["_allowed"] = has_say if learnt["_allowed"] is None else has_say & learnt["_allowed"]
        classes = [output.classes for output in outputs] if labels.ndim == 2 else outputs[0].classes
        return {**learnt, "_outputs": outputs, "classes_": classes, "outputs_2d_": labels.ndim == 2}

    def _vote(self, found: Found, stops: Stops = None, shares: list[Floats] | None = None) -> list[NDArray[np.int32]]:
        """For each output, each query's class at each stop."""
        poll, by_nearest = self._poll(found), self.ties == "nearest"
        return [
            engine_votes.vote(*poll, stops, codes, len(classes), weights, by_nearest, shares and shares[i], self.n_jobs)  # type: ignore[arg-type]
            for i, (classes, codes, weights) in enumerate(self._outputs)
        ]

    def _labels_for(self, output: int, winners: NDArray[np.int32]) -> Array:
        """-1 stands for a query whose neighbours have no say."""
        refuse_silence(winners < 0)
        return self._outputs[output].classes.take(winners)

    def _fill_silent_shares(self, output: int, shares: Floats, is_silent: Array) -> None:
        refuse_silence(is_silent)

    def predict(self, X: ArrayLike | None) -> Array:
        """Each row's class. With None, each training row's, as voted by the others."""
        by_output = list(map(joined, zip(*map(self._vote, self._neighbourhoods(X)), strict=True)))
        if self.outputs_2d_:
            return np.hstack([self._labels_for(*pair) for pair in enumerate(by_output)])
        return self._labels_for(0, by_output[0].ravel())

    def predict_proba(self, X: ArrayLike | None) -> Any:
        """Each class's share of the votes, in the order of ``classes_``. With several outputs, a list of those."""
        neighbourhoods, start = self._neighbourhoods(X), 0
        count = self.n_samples_fit_ if X is None else np.shape(X)[0]
        shares, silent = [np.empty((count, len(output.classes))) for output in self._outputs], []
        for found in neighbourhoods:
            winners = self._vote(found, None, [one[start:] for one in shares])
            start += len(winners[0])
            silent.append(np.hstack(winners) < 0)
        for i, is_silent in enumerate(joined(silent).T):
            self._fill_silent_shares(i, shares[i], is_silent)
        return shares if self.outputs_2d_ else shares[0]

    def score(self, X: ArrayLike | None, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows whose labels are all predicted."""
        return self._score_of(self.predict(X), y, sample_weight)

    @staticmethod
    def _score_of(predicted: Array, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        labels = as_labels(y, len(predicted))
        is_text = [isinstance(one.flat[0], str) for one in (labels, predicted) if one.size]
        if labels.shape != predicted.shape or not is_text or is_text[0] != is_text[1]:
            raise ValueError(f"y, {labels.dtype} of shape {labels.shape}, is unlike the predictions, or empty")
        is_right = (labels == predicted).reshape(len(labels), -1).all(axis=1)
        return float(np.average(is_right, weights=as_weights(sample_weight, len(labels))))

    def _targets_of(self, indices: NDArray[np.int64]) -> Array:
        labels = [output.classes[output.codes[indices]] for output in self._outputs]
        return np.stack(labels, axis=-1) if self.outputs_2d_ else np.asarray(labels[0])

    def _say_of(self, found: Found) -> Floats:
        say, (_, codes, weights) = super()._say_of(found), self._outputs[0]
        return say if weights is None or self.outputs_2d_ else say * (weights[0] / weights[1])[codes[found.indices]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = importlib.import_module("sklearn.utils").ClassifierTags(multi_label=True)
        return tags


class KNeighborsClassifier(Classifier, KSearch):
    """Gives each row the class with the most votes among its nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : "uniform", "distance" or callable, default "uniform"
        By "distance", a vote counts in inverse proportion to it, and any rows at distance 0 alone decide.
        A function takes an array of distances, a row for each query, and returns their weights.
    ties : "lowest" or "nearest", default "lowest"
        Of tied classes, the first in ``classes_`` wins, or the one with the nearest member.
    class_weight : "balanced", dict or list of dicts, optional
        Multiplies each class's votes. "balanced" divides them by the class's weight among the training rows.
    {shared parameters}

    Attributes
    ----------
    classes_, outputs_2d_, effective_metric_, effective_metric_params_
    n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.1]]).tolist()
    ['a']
    >>> model.explain([[1.1]]).rows
    array([[1, 2, 0]])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        ties: str = "lowest",
        class_weight: ClassWeight = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        rerank: Any = None,
        shortlist: int = 50,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


class RadiusNeighborsClassifier(Classifier, RadiusSearch):
    """Gives each row the class with the most votes among the training rows within a radius.

    Parameters
    ----------
    radius : float, default 1
    outlier_label : label, list of labels or "most_frequent", optional
        For rows without neighbours, which are otherwise refused.
    weights, ties, class_weight
        As for `KNeighborsClassifier`.
    {shared parameters}
    """

    outlier_label: Any
    outlier_label_: list[Any] | None

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        outlier_label: Any = None,
        ties: str = "lowest",
        class_weight: ClassWeight = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        scale: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _learn_targets(
        self, y: Any, sample_weight: ArrayLike | None, count: int, extends: bool = False, classes: Any = None
    ) -> dict[str, Any]:
        learnt, given = super()._learn_targets(y, sample_weight, count, extends, classes), self.outlier_label
        outputs = learnt["_outputs"]
        if given is None:
            labels = None
        elif isinstance(given, str) and given == "most_frequent":
            labels = [one.classes[np.bincount(one.codes, learnt["_row_weights"]).argmax()] for one in outputs]
        else:
            labels = list(given) if np.ndim(given) else [given] * len(outputs)
            if len(labels) != len(outputs):
                raise ValueError(f"outlier_label must be one label, or one for each of the {len(outputs)} outputs")
            for label, output in zip(labels, outputs, strict=True):
                if np.ndim(label) or isinstance(label, str) != isinstance(output.classes[0], str):
                    raise TypeError(
                        f"outlier_label {label!r} is of another kind than the classes, {output.classes[:5]}"
                    )
        return {**learnt, "outlier_label_": labels}

    def _outlier_label_for(self, output: int, is_outlier: Array) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for {np.count_nonzero(is_outlier)} rows of X, of which the first is row "
                f"{is_outlier.argmax()}: use a larger radius, or set outlier_label"
            )
        label = self.outlier_label_[output]
        if label not in self._outputs[output].classes.tolist():
            _sklearn.warn(f"Outlier label {label} is not in training classes: its rows have probability 0 for each")
        return label

    def _labels_for(self, output: int, winners: NDArray[np.int32]) -> Array:
        classes = self._outputs[output].classes
        if (winners < 0).any():
            classes = np.append(classes, self._outlier_label_for(output, winners < 0))
        return np.asarray(classes[winners])

    def _fill_silent_shares(self, output: int, shares: Floats, is_silent: Array) -> None:
        if is_silent.any():
            shares[is_silent] = self._outputs[output].classes == self._outlier_label_for(output, is_silent)
