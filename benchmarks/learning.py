"""Classifying and choosing k, in each library. Rows are labelled by a rule, with some noise."""

from functools import partial

import numpy as np

from benchmarks.data import imported, unchanged

KS, FOLDS, NEIGHBOURS = range(1, 31), 5, 5


def labels_for(X):
    rng = np.random.default_rng(0)
    places = X @ rng.standard_normal(X.shape[1])
    return (places + 0.1 * places.std() * rng.standard_normal(len(X))).argsort().argsort() * 4 // len(X)


def _labelled():
    """Labels are made in the first round only, so that they are not in the best one's time."""
    made = []
    return lambda X: made[0] if made else made.append(labels_for(X)) or made[0]


def classify(package):
    options = {"n_jobs": -1} if package == "sklearn" else {}
    kind, labels = (
        imported(package if package == "nearwise" else f"{package}.neighbors").KNeighborsClassifier,
        _labelled(),
    )

    def run(model, Q):
        if options:  # its threads take longer to start than a few rows do
            model.n_jobs = -1 if len(Q) > 1000 else None
        return model.predict(Q)

    return lambda X: kind(NEIGHBOURS, **options).fit(X, labels(X)), run


def nearwise_tune(scale=None):
    nw, labels = imported("nearwise"), _labelled()
    return unchanged, lambda X, Q: nw.tune_k(nw.KNeighborsClassifier(scale=scale), X, labels(X), KS, cv=FOLDS).scores


def sklearn_tune(scale=None):
    """As usually written: without training scores, which ours finds too."""
    model, name, labels = imported("sklearn.neighbors").KNeighborsClassifier(), "n_neighbors", _labelled()
    if scale:
        steps = [("scale", imported("sklearn.preprocessing").StandardScaler()), ("vote", model)]
        model, name = imported("sklearn.pipeline").Pipeline(steps), f"vote__{name}"
    search = imported("sklearn.model_selection").GridSearchCV(model, {name: list(KS)}, cv=FOLDS)
    return unchanged, lambda X, Q: search.fit(X, labels(X)).cv_results_["mean_test_score"]


LEARNING_CONTENDERS = {
    "classify": {package: partial(classify, package) for package in ("nearwise", "sklearn", "sklearnex")},
    "tune": {"nearwise": nearwise_tune, "sklearn": sklearn_tune},
}
