"""tune_k's scores are those of refitting for each k."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics, model_selection
from sklearn.base import clone

import nearwise as nw
from nearwise.learn import _base

_rng = np.random.default_rng(0)
X = _rng.integers(0, 7, (90, 2)) * [1, 3.0]  # with many ties
X = X[X[:, 0].argsort(kind="stable")]  # so that a fold takes whole neighbourhoods away
CLASSES = np.array(["c", "a", "b"])[(X.sum(axis=1) / 9 + _rng.random(90)).astype(int) % 3]
VALUES = X + _rng.standard_normal(X.shape)
FRAME = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": _rng.choice([*"aaabbbcde"], 90)}, np.arange(90)[::-1])
KS = [1, 2, 3, 6, 11]
CASES = {
    "plain": (nw.KNeighborsClassifier(), X, CLASSES, None),
    "nearest": (nw.KNeighborsClassifier(ties="nearest", metric="manhattan"), X, CLASSES, "balanced_accuracy"),
    "balanced": (nw.KNeighborsClassifier(class_weight="balanced"), X, CLASSES, "f1_macro"),
    "log loss": (nw.KNeighborsClassifier(weights="distance", class_weight="balanced"), X, CLASSES, "neg_log_loss"),
    "by function": (nw.KNeighborsClassifier(weights=lambda d: d.max(axis=1, keepdims=True) + 1 - d), X, CLASSES, None),
    "two outputs": (nw.KNeighborsClassifier(), X, VALUES > 4, None),
    "precomputed": (nw.KNeighborsClassifier(metric="precomputed"), cdist(X, X), CLASSES, None),
    "table": (nw.KNeighborsClassifier(scale="standard"), FRAME, pd.Series(CLASSES, FRAME.index), None),
    "fitted metric": (nw.KNeighborsRegressor(metric="mahalanobis"), X, VALUES[:, 0], None),
    "r2": (nw.KNeighborsRegressor(), X.tolist(), VALUES, None),
    "squared": (nw.KNeighborsRegressor(weights="distance"), X, VALUES[:, 1], "neg_mean_squared_error"),
    "root": (nw.KNeighborsRegressor(scale="robust"), X, VALUES, "neg_root_mean_squared_error"),
    "absolute": (nw.KNeighborsRegressor(), X, VALUES, "neg_mean_absolute_error"),
    "scorer": (
        nw.KNeighborsRegressor(),
        X,
        VALUES[:, 0],
        metrics.make_scorer(metrics.max_error, greater_is_better=False),
    ),
}
SPLITS = [4, model_selection.KFold(3), model_selection.ShuffleSplit(3, test_size=0.3, random_state=0)]


@pytest.fixture(params=[1 << 22, 500], ids=["whole", "in chunks"], autouse=True)
def chunks(request, monkeypatch):
    monkeypatch.setattr(_base, "CHUNK_VALUES", request.param)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("cv", SPLITS, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_folds(case, cv):
    model, rows, y, scoring = CASES[case]
    result = nw.tune_k(model, rows, y, KS, cv=cv, scoring=scoring)
    search = model_selection.GridSearchCV(
        model, {"n_neighbors": KS}, cv=cv, scoring=scoring, return_train_score=True
    ).fit(rows, y)
    np.testing.assert_allclose(result.scores, search.cv_results_["mean_test_score"], 1e-12, 1e-12)
    np.testing.assert_allclose(result.train_scores, search.cv_results_["mean_train_score"], 1e-12, 1e-12)
    assert result.best_k == search.best_params_["n_neighbors"]
    np.testing.assert_array_equal(result.best_estimator.predict(rows), search.predict(rows))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("case", ["plain", "balanced", "by function", "absolute"])
@pytest.mark.parametrize("weights", [None, np.arange(90) % 3], ids=["unweighted", "weighted"])
def test_leave_one_out(case, weights):
    model, rows, y, _ = CASES[case]
    score, result = (
        metrics.r2_score if case == "absolute" else metrics.accuracy_score,
        nw.tune_k(model, rows, y, [1, 4], sample_weight=weights),
    )
    for k, tested, trained in zip(result.k, result.scores, result.train_scores, strict=True):
        model, options = clone(model).set_params(n_neighbors=k), {"params": {"sample_weight": weights}}
        assert tested == pytest.approx(
            score(y, model_selection.cross_val_predict(model, rows, y, cv=model_selection.LeaveOneOut(), **options))
        )
        assert trained == pytest.approx(model.fit(rows, y, weights).score(rows, y))


@pytest.mark.parametrize("case", ["balanced", "log loss", "table", "root"])
def test_a_validation_set(case):
    model, rows, y, scoring = CASES[case]
    train, validation, weights = (rows[::2], y[::2]), (rows[1::2], y[1::2]), np.arange(45) % 4
    result = nw.tune_k(model, *train, KS, validation=validation, scoring=scoring, sample_weight=weights)
    fits = [clone(model).set_params(n_neighbors=k).fit(*train, weights) for k in KS]
    for scores, data in (result.scores, validation), (result.train_scores, train):
        np.testing.assert_allclose(
            scores, [metrics.check_scoring(fit, scoring)(fit, *data) for fit in fits], 1e-12, 1e-12
        )


def test_groups_weights_and_the_default_range():
    groups, cv, weights = np.arange(90) % 5, model_selection.GroupKFold(3), np.arange(90) % 4
    result = nw.tune_k(nw.KNeighborsClassifier(), X, CLASSES, cv=cv, groups=groups, sample_weight=weights)
    assert result.k.tolist() == list(range(1, 10))
    options = {"cv": cv, "groups": groups, "params": {"sample_weight": weights}}
    np.testing.assert_allclose(
        result.fold_scores[:, 4], model_selection.cross_val_score(nw.KNeighborsClassifier(), X, CLASSES, **options)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": [90]}, "k=90 is more than the 89 training rows"),
        ({"k": range(1, 10**12), "cv": 2}, "k=46 is more than the 45"),
        ({"k": [0]}, "k must be at least 1"),
        ({"k": []}, "k is empty"),
        ({"k": 5}, "k must list"),
        ({"groups": np.arange(90) // 9}, "groups needs a splitter"),
        ({"cv": 1}, "cv must be from 2"),
        ({"cv": "kfold"}, "cv must be 'loo'"),
        ({"cv": 3, "validation": (X, CLASSES)}, "without cv"),
        ({"validation": (X, CLASSES[:3])}, "inconsistent"),
        ({"validation": (X, np.zeros(90, int))}, "targets like the training set's"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": lambda model, rows, y: model.score(rows + 1, y)}, "only the X that it was given"),
        ({"estimator": nw.KMeans()}, "estimator must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nw.tune_k(**{"estimator": nw.KNeighborsClassifier(), "X": X, "y": CLASSES, **options})


def test_a_scorer_sees_only_the_classes_of_its_fold():
    def scorer(model, rows, y):
        return model.predict_proba(rows)[:, 1].mean() + len(model.classes_)

    labels, model = np.where(np.arange(90) == 1, "_", CLASSES), nw.KNeighborsClassifier(3)
    result = nw.tune_k(model, X[::2], labels[::2], [3], validation=(X[1::2], labels[1::2]), scoring=scorer)
    assert result.best_score == scorer(model.fit(X[::2], labels[::2]), X[1::2], None)
