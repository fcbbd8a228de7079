"""The estimators among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import cluster, exceptions, manifold, model_selection, neighbors
from sklearn.base import clone
from sklearn.datasets import load_wine, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import nearwise as nw

WINE = load_wine(return_X_y=True, as_frame=True)
CLUSTERERS = [nw.KMeans(), nw.MiniBatchKMeans()]
ESTIMATORS = [
    *CLUSTERERS,
    nw.NearestNeighbors(),
    nw.KNeighborsClassifier(),
    nw.KNeighborsClassifier(weights="distance", scale="robust", ties="nearest"),
    nw.KNeighborsRegressor(),
    nw.KNeighborsRegressor(metric="precomputed"),
    nw.RadiusNeighborsClassifier(outlier_label="most_frequent"),
    nw.RadiusNeighborsRegressor(),
    nw.KNeighborsTransformer(),
    nw.RadiusNeighborsTransformer(),
]


def expected_failures(estimator):
    if isinstance(estimator, (nw.KMeans, nw.MiniBatchKMeans)):
        return {"check_sample_weight_equivalence_on_dense_data": "it shuffles the rows, which changes the seeds"}
    if isinstance(estimator, (nw.KNeighborsClassifier, nw.KNeighborsRegressor)):
        return {"check_sample_weight_equivalence_on_dense_data": "copies of a row take several of the k places"}
    if isinstance(estimator, nw.RadiusNeighborsClassifier):
        return {"check_class_weight_classifiers": "no row is within the default radius"}
    return {}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator, expected_failed_checks=expected_failures(estimator))
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [*CLUSTERERS, nw.KNeighborsTransformer()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "global_output_transform_pandas",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "get_feature_names_out_error",
    ],
)
def test_checks_of_transformers(estimator, check):
    if isinstance(estimator, nw.KNeighborsTransformer) and "output_transform_p" in check:
        with pytest.raises(ValueError, match="does not support sparse data"):
            clone(estimator).set_output(transform="pandas").fit_transform(WINE[0])
    else:
        getattr(estimator_checks, f"check_{check}")(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", CLUSTERERS, ids=repr)
def test_checks_of_clusterers(estimator):
    estimator_checks.check_clustering(type(estimator).__name__, estimator)


def test_a_grid_search_over_a_pipeline():
    def search(kind):
        pipeline = make_pipeline(StandardScaler(), kind()).set_output(transform="pandas")
        grid = {
            "kneighborsclassifier__n_neighbors": [1, 4, 9],
            "kneighborsclassifier__weights": ["uniform", "distance"],
        }
        return model_selection.GridSearchCV(pipeline, grid, scoring="roc_auc_ovr").fit(*WINE)

    ours, theirs = search(nw.KNeighborsClassifier), search(neighbors.KNeighborsClassifier)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert list(ours.best_estimator_[-1].feature_names_in_) == list(WINE[0].columns)


def test_metadata_routing(rng):
    (X, y), weights = WINE, rng.random(len(WINE[0]))
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        nw.KMeans().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(exceptions.UnsetMetadataPassedError):
            model_selection.cross_val_score(nw.KNeighborsClassifier(), X, y, params={"sample_weight": weights})
        model = clone(
            nw.KNeighborsClassifier().set_fit_request(sample_weight="say").set_score_request(sample_weight=False)
        )
        train, test = np.arange(0, len(X), 2), np.arange(1, len(X), 2)
        routed = model_selection.cross_val_predict(
            model, X, y, cv=[(train, test), (test, train)], params={"say": weights}
        )
    np.testing.assert_array_equal(
        routed[test], model.fit(X.iloc[train], y[train], weights[train]).predict(X.iloc[test])
    )


def test_a_clone_keeps_its_output():
    frame = clone(nw.KMeans(2).set_output(transform="pandas")).fit_transform(WINE[0][5:])
    assert (list(frame.columns), frame.index[0]) == (["kmeans0", "kmeans1"], 5)


def test_graphs_feed_dbscan_and_tsne():
    X, y = make_blobs(200, 5, centers=3, random_state=0)
    chained = make_pipeline(nw.RadiusNeighborsTransformer(radius=2), cluster.DBSCAN(2, metric="precomputed"))
    np.testing.assert_array_equal(chained.fit_predict(X), cluster.DBSCAN(2).fit_predict(X))
    chained = make_pipeline(nw.KNeighborsTransformer(n_neighbors=199), cluster.DBSCAN(2, metric="precomputed"))
    np.testing.assert_array_equal(chained.fit_predict(X), cluster.DBSCAN(2).fit_predict(X))
    tsne = manifold.TSNE(perplexity=10, metric="precomputed", init="random", max_iter=400, random_state=0)
    embedded = make_pipeline(nw.KNeighborsTransformer(n_neighbors=31), tsne).fit_transform(X)
    assert nw.KNeighborsClassifier(1).fit(embedded, y).score(None, y) > 0.95


def test_errors_and_warnings_are_scikit_learns_too():
    with pytest.raises(exceptions.NotFittedError) as caught:
        nw.KNeighborsRegressor().predict([[0]])
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), nw.NotFittedError)
    with pytest.warns(exceptions.ConvergenceWarning):
        nw.KMeans(2).fit([[0], [0]])
    with pytest.warns(exceptions.DataConversionWarning):
        nw.KNeighborsClassifier(1).fit([[0], [1]], pd.DataFrame({"y": [0, 1]}))


def test_scikit_learn_is_not_imported(run_python):
    program = """
        import sys
        X, y = np.arange(40.0).reshape(20, 2), np.arange(20) // 10
        nw.KMeans(2).fit(X).transform(X)
        print(nw.tune_k(nw.KNeighborsClassifier(scale="standard"), X, y, [1], cv=4).best_estimator)
        try:
            nw.KMeans().predict(X)
        except nw.NotFittedError:
            print({"scipy", "sklearn", "pandas", "matplotlib"} & set(sys.modules))
    """
    assert run_python(program) == "KNeighborsClassifier(n_neighbors=1, scale='standard')\nset()\n"
