"""The k-means estimators as users meet them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.datasets import make_blobs

import nearwise as nw

both = pytest.mark.parametrize("kind", [nw.KMeans, nw.MiniBatchKMeans])
BLOBS = make_blobs(3000, 6, centers=12, cluster_std=2, random_state=0)[0]


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def assert_true_of_its_centres(model, X):
    squares = ((X.astype(float)[:, None] - model.cluster_centers_) ** 2).sum(axis=2)
    np.testing.assert_array_equal(model.labels_, squares.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-12)
    assert model.score(X) == pytest.approx(-model.inertia_, rel=1e-12)
    np.testing.assert_allclose(model.transform(X), np.sqrt(squares), 1e-6)


@both
def test_a_small_box_on_the_map(kind, level, rng):
    X = (rng.random((5000, 2)) * 0.05 + [48.8, 2.3]).astype(np.float32)
    assert_true_of_its_centres(kind(5, random_state=0).fit(X), X)


def test_many_copies_in_float32():
    X = np.repeat(column(0.1, 1000.1, dtype=np.float32), 500_000, axis=0)
    model = nw.KMeans(2, random_state=0).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == pytest.approx([0.1, 1000.1], rel=1e-7)
    assert_true_of_its_centres(model, X)


@pytest.mark.parametrize("steps", [1, 2, 300])
@pytest.mark.filterwarnings("ignore::nearwise.ConvergenceWarning")
def test_labels_follow_reseeded_centres(steps):
    X = column(6, 0, 0, 0, 7, 7)
    assert_true_of_its_centres(nw.KMeans(4, init=column(-2, 9, 7, -6), max_iter=steps).fit(X), X)


@pytest.mark.parametrize("far", [100, 1e140])
def test_empty_clusters_are_reseeded(far):
    model = nw.KMeans(3, init=column(4, far, 2 * far) + far * (far > 100)).fit(column(0, 0, 0, 5, 5, 5, 9, 9, 9))
    assert sorted(model.cluster_centers_[:, 0]) == [0, 5, 9]
    assert model.converged_


def test_empty_clusters_take_no_copies_of_one_row():
    X = column(0, 1, 2, 3, 4).repeat(20, axis=0)
    model = nw.KMeans(4, init=column(0, 50, 60, 70), max_iter=1).fit(X)
    assert model.cluster_centers_[1:, 0].tolist() == [4, 3, 2]


@pytest.mark.parametrize("values", [(1, 8), (0.1, 0.8), (0.3, 0.3)])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(values, init):
    with pytest.warns(nw.ConvergenceWarning, match="distinct clusters of n_clusters=4") as caught:
        model = nw.KMeans(4, init=init, random_state=0).fit(np.tile(column(*values), (20, 1)))
    assert np.isfinite(model.cluster_centers_).all()
    assert (model.n_iter_ < 10, model.converged_, caught[0].filename) == (True, True, __file__)
    assert len(set(nw.kmeans_plusplus(np.tile(column(*values), (20, 1)), 4)[1])) == 4


def test_huge_float32():
    model = nw.KMeans(2, random_state=0).fit(column(1e20, 2e20, 8e20, 9e20, dtype=np.float32))
    assert sorted(model.cluster_centers_[:, 0]) == pytest.approx([1.5e20, 8.5e20], rel=1e-6)


@both
@pytest.mark.parametrize("columns", [3, 9, 70])
def test_any_dtype_and_layout(kind, rng, tmp_path, columns):
    X = rng.integers(0, 256, (4000, columns)).astype(float)
    np.save(tmp_path / "X.npy", X.astype(np.uint8))
    forms = [X.astype(dtype) for dtype in ("u1", "f2", "f4", "i2", "i8", ">f4")]
    forms += [
        np.asfortranarray(X, "f4"),
        X.astype("f4")[::-1].copy()[::-1],
        np.repeat(X.astype("f4"), 2, axis=1)[:, ::2],
    ]
    forms += [
        np.c_[X, X * np.nan].astype("f4")[:, :columns],
        np.load(tmp_path / "X.npy", "r"),
        pd.DataFrame(X),
        X.tolist(),
    ]
    expected = kind(30, random_state=0, max_iter=5).fit(X)
    for form in forms:
        model = kind(30, random_state=0, max_iter=5).fit(form)
        np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert model.inertia_ == expected.inertia_
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(expected)).predict(form), expected.labels_)


@both
def test_a_large_input_is_not_copied(kind, rng):
    X = np.lib.stride_tricks.sliding_window_view(rng.integers(0, 256, 150_000, np.uint8), 4096)
    tracemalloc.start()
    kind(2, init=X[:2], max_iter=1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 << 20 < X.size / 2


@pytest.mark.parametrize("options", [{}, {"init": "random"}, {"n_init": 3, "tol": 1e-2}, {"max_iter": 3}])
def test_one_seed_gives_scikit_learns_clusters(options):
    ours, theirs = (kind(12, random_state=5, **options).fit(BLOBS) for kind in (nw.KMeans, sklearn.cluster.KMeans))
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, 1e-9)
    assert ours.n_iter_ == theirs.n_iter_


def test_weights_count_as_copies(rng):
    weights = rng.integers(0, 4, len(BLOBS))
    copied = nw.KMeans(12, random_state=0).fit(np.repeat(BLOBS, weights, axis=0))
    for factor in (1, 1e-300, 1e300):
        weighted = nw.KMeans(12, random_state=0).fit(BLOBS, sample_weight=weights * factor)
        np.testing.assert_allclose(weighted.cluster_centers_, copied.cluster_centers_, 1e-10)
        assert weighted.inertia_ / factor == pytest.approx(copied.inertia_)


@both
def test_sources_of_randomness(kind):
    def centres(random_state):
        return kind(12, random_state=random_state, max_iter=1).fit(BLOBS).cluster_centers_.tobytes()

    shared = np.random.default_rng(1)
    assert centres(1) == centres(np.random.RandomState(1)) == centres(1) != centres(2)
    assert centres(np.random.default_rng(1)) == centres(shared) != centres(shared)
    assert centres(None) != centres(None)


@both
def test_a_callable_start(kind):
    model = kind(3, init=lambda X, k, random_state: X[random_state.choice(len(X), k)], random_state=0).fit(BLOBS)
    assert_true_of_its_centres(model, BLOBS)


@both
def test_a_callback_can_stop_the_fit(kind):
    seen = []
    model = kind(12, n_init=4, random_state=0, callback=lambda centres: seen.append(centres) or len(seen) == 2).fit(
        BLOBS
    )
    assert (len(seen), model.converged_) == (2, False)
    np.testing.assert_array_equal(model.cluster_centers_, seen[1])
    assert_true_of_its_centres(model, BLOBS)


@both
def test_a_failed_fit_leaves_the_model_as_it_was(kind):
    model = kind(12, random_state=0).fit(BLOBS)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=lambda centres: 1 / 0).fit(BLOBS[:, :2])
    assert_true_of_its_centres(model, BLOBS)


@both
def test_progress_and_verbose(kind, capsys):
    model = kind(12, random_state=0, progress=True, verbose=1).fit(BLOBS)
    output = capsys.readouterr()
    assert "inertia" in output.out
    assert f"{getattr(model, 'n_steps_', model.n_iter_)}{'step' if kind is nw.KMeans else 'batch'}" in output.err


@pytest.mark.parametrize("spherical", [False, True])
def test_partial_fit_keeps_running_means(spherical, rng):
    model = nw.MiniBatchKMeans(5, init=BLOBS[:5], reassignment_ratio=0, spherical=spherical)
    X = BLOBS / np.linalg.norm(BLOBS, axis=1, keepdims=True) if spherical else BLOBS
    weights, centres, sums, totals = rng.random(len(X)) * 9, X[:5], 0, 0
    for rows in np.split(np.arange(len(X)), [500, 501, 501, 2000]):
        members = (((X[rows, None] - centres) ** 2).sum(axis=2).argmin(axis=1) == np.arange(5)[:, None]) * weights[rows]
        sums, totals = sums + members @ X[rows], totals + members.sum(axis=1, keepdims=True)
        centres = sums / (np.linalg.norm(sums, axis=1, keepdims=True) if spherical else totals)
        model = pickle.loads(pickle.dumps(model.partial_fit(BLOBS[rows], sample_weight=weights[rows])))
        np.testing.assert_allclose(model.cluster_centers_, centres, 1e-11)
    assert model.n_steps_ == 4


@pytest.mark.parametrize(
    "options", [{}, {"tol": 1e-3, "max_no_improvement": None}, {"init": "random", "batch_size": 64}]
)
def test_mini_batches_follow_scikit_learn(options):
    kinds = (nw.MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    ours, theirs = ([kind(12, random_state=seed, **options).fit(BLOBS) for seed in range(6)] for kind in kinds)
    assert np.mean([one.inertia_ for one in ours]) < 1.03 * np.mean([one.inertia_ for one in theirs])
    assert all(one.converged_ for one in ours)


def test_idle_mini_batch_centres_are_revived():
    model = nw.MiniBatchKMeans(3, init=BLOBS[:3] * [[1], [1], [1e6]], random_state=0, compute_labels=False).fit(BLOBS)
    assert len(set(model.predict(BLOBS))) == 3
    assert model.inertia_ == pytest.approx(-model.score(BLOBS), rel=0.1)


@both
@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"n_clusters": 0}, {}, "n_clusters must be at least 1"),
        ({"n_clusters": 2.0}, {}, "n_clusters must be an integer"),
        ({"n_clusters": 2**32 + 2}, {}, "more than the rows"),
        ({"init": "kmeans++"}, {}, "init must be"),
        ({"init": np.zeros((2, 5))}, {}, r"init must have shape \(2, 6\)"),
        ({"init": np.full((2, 6), np.nan)}, {}, "init has NaN at row 0"),
        ({"n_init": 0}, {}, "n_init must be at least 1"),
        ({"n_init": "many"}, {}, "n_init must be"),
        ({"max_iter": 0}, {}, "max_iter must be at least 1"),
        ({"tol": np.nan}, {}, "tol must not be"),
        ({"random_state": -1}, {}, "random_state must be"),
        ({"random_state": "0"}, {}, "random_state must be"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({"callback": 3}, {}, "callback must be callable"),
        ({}, {"sample_weight": -np.ones(3000)}, "not negative, but is -1.0 in row 0"),
        ({}, {"sample_weight": np.zeros(3000)}, "zero for every row"),
        ({}, {"sample_weight": np.ones(5)}, "each of the 3000 rows"),
    ],
)
def test_refusals(kind, options, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kind(**{"n_clusters": 2, **options}).fit(BLOBS, **arguments)


@pytest.mark.parametrize("method", ["fit", "predict", "score", "transform"])
@pytest.mark.parametrize(("columns", "clusters"), [(2, 3), (2, 900), (40, 3), (40, 200)])
@pytest.mark.parametrize("order", "CF")
def test_bad_values_are_named(method, columns, clusters, order, rng):
    X = rng.random((20_000, columns)).astype(np.float32, order)
    model = nw.KMeans(clusters, init=X[:clusters].copy(), max_iter=1).fit(X)
    X[19_937, 1] = np.inf
    with pytest.raises(ValueError, match="X has inf at row 19937, column 1"):
        getattr(model, method)(X)


def test_centres_may_be_replaced():
    model = nw.KMeans(2).fit(column(0, 1, 10))
    model.cluster_centers_ = np.float32([[10], [0], [5]])[::-1]
    assert model.predict(column(1, 4, 9)).tolist() == [1, 0, 2]
    assert model.predict(np.empty((0, 1))).shape == (0,)
    model.cluster_centers_[1] = np.nan
    with pytest.raises(ValueError, match="cluster_centers_ has NaN at row 1"):
        model.predict(column(1))
    model.cluster_centers_ = np.zeros((2, 3))
    with pytest.raises(ValueError, match="cluster_centers_ must have rows of 1 columns"):
        model.predict(column(1))


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -1e200])
@pytest.mark.parametrize("rows", [1, 40])
def test_any_bad_value_among_many_wide_centres_is_refused(value, rows, rng):
    X = rng.random((300, 600))
    model = nw.KMeans(300, init=X, max_iter=1).fit(X)
    assert model.predict(X[-rows:]).tolist() == list(range(300 - rows, 300))
    model.cluster_centers_[299, 599] = value
    with pytest.raises(ValueError, match=r"cluster_centers_ has .* at row 299, column 599"):
        model.predict(X[:rows])


@pytest.mark.parametrize("far", [1e9, 1e20])
def test_a_distant_majority_costs_the_others_nothing(far):
    model = nw.KMeans(3, random_state=0).fit(column(*[far] * 98, 0.1, 5.3))
    assert sorted(model.cluster_centers_[:, 0]) == [0.1, 5.3, pytest.approx(far, rel=1e-14)]


@both
def test_zero_rows_take_no_spherical_cluster(kind):
    X = np.r_[np.repeat(np.eye(5), 40, axis=0), np.zeros((60, 5))]
    for seed in range(10):
        model = kind(5, spherical=True, random_state=seed).fit(X)
        assert (len(set(model.labels_[:200])), model.inertia_) == (5, 60)


def test_reseeding_finds_rows_of_little_weight():
    X, weights = column(0, 1, 2, 3, 100, 100, 100, 200, 200, 200), [1] * 4 + [1e-25] * 6
    assert len(set(nw.KMeans(4, init=column(1.5, 1e4, 2e4, 3e4), tol=0).fit_predict(X, sample_weight=weights))) == 4


def test_partial_fit_refuses_weights_that_overflow():
    with pytest.raises(ValueError, match="sample_weight adds up"):
        nw.MiniBatchKMeans(3).partial_fit(BLOBS, sample_weight=1e308)


def test_batches_change_no_bit_of_a_large_transform(rng):
    X = rng.normal(size=(700, 64))
    model = nw.KMeans(128, max_iter=1, random_state=0).fit(X)
    np.testing.assert_array_equal(model.transform(X)[:50], model.transform(X[:50]))
