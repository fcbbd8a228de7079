"""DataFrames, categories, scales and explanations."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing

import nearwise as nw

_rng = np.random.default_rng(0)
COLUMNS = {
    "origin": _rng.choice(["US", "EU", "JP"], 60).tolist(),
    "weight": _rng.normal(3000, 800, 60).tolist(),
    "doors": _rng.integers(2, 6, 60).tolist(),
    "is_new": (_rng.random(60) < 0.5).tolist(),
}
PLAIN = np.c_[COLUMNS["weight"], COLUMNS["doors"], COLUMNS["is_new"]]
ONE_HOT = np.array(COLUMNS["origin"])[:, None] == ["EU", "JP", "US"]
FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas categorical": lambda columns: pd.DataFrame(columns).astype({"origin": "category"}),
    "polars": pl.DataFrame,
    "polars categorical": lambda columns: pl.DataFrame(columns).cast({"origin": pl.Categorical}),
}
SCALERS = {
    "standard": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "robust": preprocessing.RobustScaler,
}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


@each_frame
@pytest.mark.parametrize("scale", [None, *SCALERS])
def test_text_becomes_one_hot_beside_scaled_numbers(frame, scale):
    train, test = ({name: values[part] for name, values in COLUMNS.items()} for part in (slice(40), slice(40, None)))
    test["origin"][0] = "KR"
    expected = np.c_[PLAIN if scale is None else SCALERS[scale]().fit(PLAIN[:40]).transform(PLAIN), ONE_HOT]
    expected[40, 3:] = 0
    model = nw.NearestNeighbors(scale=scale).fit(frame(train))
    for queries in frame(test), pd.DataFrame(test), list(zip(*test.values(), strict=True)):
        np.testing.assert_allclose(model.kneighbors(queries), nw.Index(expected[:40]).query(expected[40:], 5), 1e-9)
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, list(COLUMNS))


def test_numbered_categories_are_not_ordinals():
    model = nw.NearestNeighbors(n_neighbors=3).fit(pd.DataFrame({"zone": pd.Categorical([1, 2, 9], [9, 5, 2, 1])}))
    assert (model.kneighbors(pd.DataFrame({"zone": [1, 5]}))[0] ** 2).round(9).tolist() == [[0, 2, 2], [1, 1, 1]]


@pytest.mark.parametrize("scale", SCALERS)
def test_scales_undo_units_and_ignore_constant_columns(scale, rng):
    X = rng.random((90, 3))
    expected = nw.NearestNeighbors(scale=scale).fit(X).kneighbors()
    changed = np.c_[X * [1e-170, 1e140, 1] + [0, 0, 100], np.full(90, 0.1)]
    found = nw.NearestNeighbors(scale=scale).fit(changed).kneighbors()
    np.testing.assert_allclose(found, expected, 1e-9)
    np.testing.assert_array_equal(nw.NearestNeighbors(scale=scale).fit(np.asfortranarray(changed)).kneighbors(), found)


@each_frame
@pytest.mark.parametrize("column", COLUMNS)
def test_missing_values_are_named(frame, column):
    broken, model = {**COLUMNS, column: [*COLUMNS[column][:7], None, *COLUMNS[column][8:]]}, nw.NearestNeighbors()
    for call in model.fit(frame(COLUMNS)).kneighbors, model.fit:
        with pytest.raises(ValueError, match=f"missing value .* column '{column}', row 7"):
            call(frame(broken))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"a": [1, np.nan]}, ["x", "y"]), r"column 'a', row 1 \(labelled 'y'\)"),
        (pl.DataFrame({"a": [1.0, np.nan]}), "column 'a', row 1"),
        (pd.DataFrame({"a": [1, np.inf], "b": ["x", "y"]}), "column 'a' has inf"),
        (pd.DataFrame({"a": [1, 2**60 + 1], "b": ["x", "y"]}), "subtract an origin"),
        (pd.DataFrame({"a": [*map(str, range(40)), "?"]}), r"numbers apart from a few such as '\?'"),
        (pd.DataFrame({"a": [130, "?"]}), "column 'a' holds int and str"),
        (pd.DataFrame({"a": pd.to_datetime(["2020", "2021"])}), "column 'a' holds datetime"),
        (pd.DataFrame({"name": np.arange(20_000).astype(str)}), "column 'name' has 20,000 different values"),
    ],
)
def test_columns_that_are_refused(frame, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nw.NearestNeighbors().fit(frame)


@pytest.mark.parametrize("kind", [nw.KNeighborsRegressor, nw.KMeans])
def test_changed_columns(kind):
    frame = pd.DataFrame(PLAIN, columns=["a", "b", "c"])
    model = kind().fit(frame, PLAIN[:, 0])
    for changed in frame[["b", "a", "c"]], frame.rename(columns={"c": "d"}), frame[["a", "b"]]:
        with pytest.raises(ValueError, match=r"columns of X .* \['a', 'b', 'c'\]"):
            model.predict(changed)


def test_explanations():
    frame = pd.DataFrame({"x": [0, 1, 4, 9]}, ["ann", "bob", "cy", "di"])
    model = nw.KNeighborsClassifier(3, weights="distance", class_weight={"yes": 2}).fit(
        frame, ["no", "no", "yes", "yes"]
    )
    rows, distances, targets, weights = model.explain([[2]])
    assert (rows.tolist(), distances.tolist()) == ([["bob", "ann", "cy"]], [[1, 2, 2]])
    assert (targets.tolist(), weights.tolist()) == ([["no", "no", "yes"]], [[0.4, 0.2, 0.4]])
    assert model.predict_proba([[2]]).tolist() == [[0.6, 0.4]]
    within = nw.RadiusNeighborsRegressor(1).fit(frame, [1, 2, 3, 4]).explain([[0], [6], [9]])
    assert [list(one) for one in within.rows] == [["ann", "bob"], [], ["di"]]
    assert [list(one) for one in within.weights * within.targets] == [[0.5, 1], [], [4]]


@pytest.mark.parametrize(("trained", "asked"), [(["10", "A3"], [10]), (pd.Categorical([10, 20]), ["10"])])
def test_a_column_that_changes_its_kind(trained, asked):
    with pytest.raises(TypeError, match="but in training held"):
        nw.NearestNeighbors(n_neighbors=1).fit(pd.DataFrame({"z": trained})).kneighbors(pd.DataFrame({"z": asked}))


@pytest.mark.parametrize("kind", [nw.KNeighborsClassifier, nw.KNeighborsRegressor])
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["weight", "doors"], {}),
        (["weight", "doors"], {"metric": "seuclidean"}),
        (["weight"], {"metric": "canberra"}),
        (list(COLUMNS), {"scale": "robust"}),
    ],
)
def test_partial_fit_is_a_fit_to_all_the_rows(kind, columns, options):
    frame = pd.DataFrame(COLUMNS, np.arange(100, 160)).sort_values("origin", ascending=False)[columns]
    y, weights = 9 - np.arange(60) // 9, np.r_[np.ones(30), 0, np.arange(29.0)]
    options = {**options, "class_weight": "balanced"} if kind is nw.KNeighborsClassifier else options
    whole, grown = kind(**options).fit(frame, y, weights), kind(**options)
    for rows in slice(9), slice(9, 30), slice(30, 31), slice(31, 31), slice(31, 60):
        grown.partial_fit(frame.iloc[rows], y[rows], sample_weight=None if rows.stop <= 30 else weights[rows])
        with pytest.raises(ValueError, match="inconsistent"):
            grown.partial_fit(frame, y[:3])
    np.testing.assert_equal(tuple(grown.explain(frame)), tuple(whole.explain(frame)))
    np.testing.assert_array_equal(grown.predict(None), whole.predict(None))


def test_classes_known_in_advance():
    model = nw.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["c", "b", "a"])
    assert model.predict_proba([[1]]).tolist() == [[0, 1, 0]]
    with pytest.raises(TypeError, match="but the classes are"):
        model.partial_fit([[1]], [7])
    assert not hasattr(nw.NearestNeighbors(metric="precomputed"), "partial_fit")
