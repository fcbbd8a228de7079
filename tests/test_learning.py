"""The neighbours estimators, against scikit-learn's and against plain counting."""

import pickle
import tracemalloc
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import neighbors

import nearwise as nw
from nearwise.learn import _base, _searches

_rng = np.random.default_rng(0)
X, Q = _rng.random((300, 4)), _rng.random((70, 4))
Q[:5] = X[:5]
CLASSES, VALUES = _rng.integers(0, 4, (300, 2)), _rng.standard_normal((300, 2))
WEIGHTS = ["uniform", "distance", lambda distances: 1 / (1 + distances)]


@pytest.fixture(params=[1 << 22, 100], ids=["whole", "in chunks"])
def chunks(request, monkeypatch):
    monkeypatch.setattr(_base, "CHUNK_VALUES", request.param)
    monkeypatch.setattr(_searches, "_FIRST_RADIUS_CHUNK", request.param // 10)


def both(name, *data, **options):
    return [getattr(package, name)(**options).fit(*data) for package in (nw, neighbors)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("queries", [Q, None], ids=["new rows", "own rows"])
@pytest.mark.parametrize("outputs", [0, slice(None)])
@pytest.mark.parametrize(("kind", "options"), [("K", {"n_neighbors": 6}), ("Radius", {"radius": 0.45})])
def test_predictions(chunks, kind, options, outputs, queries, weights):
    ours, theirs = both(f"{kind}NeighborsClassifier", X, CLASSES[:, outputs], weights=weights, **options)
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), 1e-12)
    ours, theirs = both(f"{kind}NeighborsRegressor", X, VALUES[:, outputs], weights=weights, **options)
    np.testing.assert_allclose(ours.predict(queries), theirs.predict(queries), 1e-10)
    scored = (Q, VALUES[:70, outputs], X[:70, 0])
    assert pickle.loads(pickle.dumps(ours.set_params(weights="distance"))).score(*scored) == pytest.approx(
        theirs.set_params(weights="distance").score(*scored)
    )


@given(st.integers(0, 2**32), st.sampled_from(["lowest", "nearest"]), st.sampled_from([None, "balanced", {0: 2, 1: 3}]))
def test_votes_by_counting_in_fractions(seed, ties, class_weight):
    rng = np.random.default_rng(seed)
    rows, y, queries = rng.integers(0, 5, (30, 2)), np.arange(30) % 3, rng.integers(0, 5, (20, 2))
    weights, k = np.r_[1, 1, 1, rng.integers(0, 3, 27)], int(rng.integers(1, 9))
    model = nw.KNeighborsClassifier(k, ties=ties, class_weight=class_weight).fit(rows, y, weights)
    factors = (
        {label: Fraction(1, int(weights[y == label].sum())) for label in range(3)}
        if class_weight == "balanced"
        else class_weight or {}
    )
    for query, label, shares in zip(queries, model.predict(queries), model.predict_proba(queries), strict=True):
        votes = Counter()
        for row in [row for row in ((rows - query) ** 2).sum(axis=1).argsort(kind="stable") if weights[row]][:k]:
            votes[y[row]] += int(weights[row]) * factors.get(y[row], 1)
        assert label == max(votes if ties == "nearest" else sorted(votes), key=votes.get)
        assert shares == pytest.approx([float(votes[one] / votes.total()) for one in range(3)])


def test_weights_in_a_mean():
    model = nw.KNeighborsRegressor(2, weights="distance").fit(
        [[0], [1], [3], [9]], [10, 99, 40, 99], [1e300, 0, 4e300, 1e300]
    )
    assert model.predict([[1], [0]]) == pytest.approx([30, 10])
    assert nw.KNeighborsRegressor(2, weights="distance").fit([[1e-320], [3e-320]], [0, 4]).predict([[0]]) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "c"],
        np.array(["b", "a", "c"], object),
        [b"b", b"a", b"c"],
        [True, False, True],
        [7, -2, 2**62],
        np.uint8([200, 3, 255]),
        [2.0, 1.0, 5.0],
        np.array(["2020", "2019", "2021"], "datetime64[Y]"),
    ],
)
def test_any_label_type(labels):
    model = nw.KNeighborsClassifier(1).fit(X[:3], labels)
    np.testing.assert_array_equal(model.predict(X[:3]), labels, strict=True)
    np.testing.assert_array_equal(model.classes_, np.unique(labels), strict=True)


def test_a_class_of_one_among_very_many_rows():
    y = np.zeros(200_001, int)
    y[[0, 5]] = 3, 1
    assert nw.KNeighborsClassifier(1).fit(np.arange(len(y))[:, None], y).predict([[0], [5], [6]]).tolist() == [3, 1, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"p": 1},
        {"p": 3, "algorithm": "ball_tree", "leaf_size": 5},
        {"p": 0.5, "algorithm": "brute"},
        {"metric": "cosine"},
        {"metric": "chebyshev", "algorithm": "kd_tree"},
        {"metric": "canberra"},
        {"metric": "correlation"},
        {"p": 3, "metric_params": {"w": [1, 0, 2, 5]}},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2, 3, 4])}},
        {"metric": lambda a, b, power: np.abs(a - b).max() ** power, "metric_params": {"power": 2}},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Mind that")
def test_metrics_and_graphs(options):
    ours, theirs = both("NearestNeighbors", X[:90], **options)
    for queries in (Q[5:], None):
        np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), 1e-7)
        radius = np.median(ours.kneighbors(queries)[0]) * 1.0001
        hits = (model.radius_neighbors(queries, radius, sort_results=True) for model in (ours, theirs))
        for mine, other in zip(*(np.concatenate(pair) for pair in hits), strict=True):
            np.testing.assert_allclose(mine, other, 1e-7)
        for mode in ("connectivity", "distance"):
            for method, size in ("kneighbors_graph", 3), ("radius_neighbors_graph", radius):
                mine, other = (getattr(model, method)(queries, size, mode) for model in (ours, theirs))
                assert type(mine) is type(other)
                np.testing.assert_allclose(mine.toarray(), other.toarray(), 1e-7)


@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_graph_functions(include_self):
    for name, size in ("kneighbors_graph", 3), ("radius_neighbors_graph", 0.3):
        ours, theirs = (getattr(package, name)(X, size, include_self=include_self, p=1) for package in (nw, neighbors))
        assert (ours != theirs).nnz == 0


@pytest.mark.parametrize("kind", [nw.KNeighborsRegressor, nw.RadiusNeighborsRegressor])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_precomputed(chunks, kind, is_sparse):
    size, weights = 4 if kind is nw.KNeighborsRegressor else 0.5, np.arange(300) % 7
    transform = nw.KNeighborsTransformer(n_neighbors=200).fit(X).transform if is_sparse else lambda rows: cdist(rows, X)
    plain = kind(size, weights="distance").fit(X, VALUES, weights)
    model = kind(size, weights="distance", metric="precomputed").fit(transform(X), VALUES, weights)
    np.testing.assert_allclose(model.predict(transform(Q)), plain.predict(Q))
    np.testing.assert_allclose(model.predict(None), plain.predict(None))


def test_rows_without_neighbours():
    rows, queries = [[0], [1], [2]], [[0.1], [9]]
    with pytest.warns(UserWarning, match="1 rows of X have no neighbors"):
        np.testing.assert_equal(nw.RadiusNeighborsRegressor(0.5).fit(rows, [3, 4, 5]).predict(queries), [3, np.nan])
    model = nw.RadiusNeighborsClassifier(0.5)
    with pytest.raises(ValueError, match="first is row 1: use a larger radius"):
        model.fit(rows, ["a", "b", "b"]).predict(queries)
    model.set_params(outlier_label="most_frequent").fit(rows, ["a", "b", "b"])
    assert (model.predict(queries).tolist(), model.predict_proba(queries).tolist()) == (["a", "b"], [[1, 0], [0, 1]])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.set_params(outlier_label="other").fit(rows, ["a", "b", "b"]).predict(queries)[1] == "other"


@pytest.mark.parametrize("kind", [nw.KNeighborsClassifier, nw.RadiusNeighborsClassifier, nw.KNeighborsRegressor])
def test_no_queries(kind):
    model = kind().fit(X, CLASSES[:, 0])
    assert model.predict(Q[:0]).shape == (0,)


def test_many_predictions_hold_little(rng):
    model, queries = nw.KNeighborsClassifier(100).fit(X[:, :1], CLASSES[:, 0]), rng.random((300_000, 1))
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 << 20 < 16 * 100 * len(queries) / 3


def test_the_training_data_may_change_afterwards():
    rows, y, weights = X.copy(), VALUES.copy(), np.ones(300)
    model = nw.KNeighborsRegressor().fit(rows, y, weights)
    before = model.predict(Q)
    rows[:], y[:], weights[::2] = 0, 0, 9
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(rows, y[:5])
    np.testing.assert_array_equal(model.predict(Q), before)


@pytest.mark.parametrize(
    ("options", "y", "queries", "message"),
    [
        ({}, VALUES[:, 0], Q, "y is continuous"),
        ({}, CLASSES[:9, 0], Q, "inconsistent numbers of samples: 300 and 9"),
        ({}, ["a"] * 299 + [None], Q, "missing value .* row 299"),
        ({}, ["a"] * 299 + [np.nan], Q, "missing value .* row 299"),
        ({}, ["a"] * 299 + [1], Q, "labels of one kind"),
        ({}, np.ma.masked_equal(np.arange(300), 7), Q, "missing value .* row 7"),
        ({}, CLASSES, Q[:, :3], "X has 3 features, but KNeighborsClassifier is expecting 4"),
        ({}, CLASSES, Q[0], "Reshape your data"),
        ({}, CLASSES, Q * [1, np.nan, 1, 1], "X has NaN at row 0, column 1"),
        ({"n_neighbors": 301}, CLASSES, Q, "n_neighbors=301 is more than the training rows"),
        ({"n_neighbors": 300}, CLASSES, None, "one of which is the query itself"),
        ({"n_neighbors": 0}, CLASSES, Q, "n_neighbors must be at least 1"),
        ({"weights": "inverse"}, CLASSES, Q, "weights must be"),
        ({"weights": lambda d: -d}, CLASSES, Q, "must not return negative"),
        ({"weights": lambda d: d[:, 0]}, CLASSES, Q, "but returned"),
        ({"weights": lambda d: 0 * d}, CLASSES, Q, "row 0 of X have zero weight"),
        ({"weights": "distance", "metric": "inner_product"}, CLASSES, Q, "never negative"),
        ({"ties": "random"}, CLASSES, Q, "ties must be"),
        ({"scale": "zscore"}, CLASSES, Q, "scale must be"),
        ({"scale": "standard", "metric": "haversine"}, CLASSES, Q, "would change what the columns mean"),
        ({"class_weight": {"0": 2}}, CLASSES[:, 0], Q, "not among the classes"),
        ({"class_weight": {0: -1}}, CLASSES[:, 0], Q, "must not be negative"),
        ({"metric": "euclid"}, CLASSES, Q, "is unknown: choose from .* precomputed"),
        ({"metric": "precomputed"}, CLASSES, Q, "must be square"),
        ({"metric_params": {"q": 1}}, CLASSES, Q, "metric_params has 'q'"),
        ({"algorithm": "hnsw"}, CLASSES, Q, "algorithm must be"),
    ],
)
def test_refusals(options, y, queries, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nw.KNeighborsClassifier(**options).fit(X, y).predict(queries)


def test_no_row_is_left_to_vote():
    with pytest.raises(ValueError, match="no neighbors at all"):
        nw.KNeighborsRegressor(1).fit(X[:4], [1, 2, 3, 4], [1, 0, 0, 0]).predict(None)
    with pytest.raises(ValueError, match="no neighbors at all"):
        nw.KNeighborsClassifier(1, class_weight={0: 0}).fit(X[:4], [0, 1, 0, 1], [1, 0, 1, 0]).predict(Q)


@pytest.mark.parametrize("kind", [nw.KNeighborsClassifier, nw.KNeighborsRegressor])
def test_a_refit_between_the_search_and_the_vote(kind):
    model = kind(weights=lambda distances: model.fit(X[:9], CLASSES[:9, 0]) and distances).fit(X, CLASSES[:, 0])
    with pytest.raises(RuntimeError, match="fitted again"):
        model.predict(Q)


def test_negative_distances_cannot_be_inverted():
    with pytest.raises(ValueError, match="never negative"):
        nw.KNeighborsClassifier(weights="distance", metric=lambda a, b: -a @ b).fit(X[:9], CLASSES[:9, 0]).predict(Q)
