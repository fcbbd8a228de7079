"""k-means takes exactly Lloyd's steps, on every internal path, with one answer everywhere."""

import itertools

import datasets
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nearwise._core import dispatch
from oracle import ordered_sum

import nearwise as nw
from nearwise import _config
from nearwise.cluster import _plan, _points
from nearwise.cluster._plan import Form

pytestmark = pytest.mark.filterwarnings("ignore::nearwise.ConvergenceWarning")

# The form, a tree's unsorted rows, the groups of centres (None for one each), and the bytes for records.
PATHS = {
    "blocks": (Form.EXACT_BLOCKS, None, 1, 1),
    "tree": (Form.EXACT_BLOCKS, 0, 1, 1),
    "rough tree": (Form.EXACT_BLOCKS, 200, 1, 1),
    "floats": (Form.FLOAT_RECORDS, None, 1, 1 << 30),
    "grouped floats": (Form.FLOAT_RECORDS, None, 4, 1 << 30),
    "codes": (Form.CODE_RECORDS, None, 1, 1 << 30),
    "grouped codes": (Form.CODE_RECORDS, None, 7, 1 << 30),
    "floats, each centre bounded": (Form.FLOAT_RECORDS, None, None, 1 << 30),
    "codes, each centre bounded": (Form.CODE_RECORDS, None, None, 1 << 30),
    "codes made on demand": (Form.CODE_RECORDS, None, 3, 5000),
}


def force(patch, path):
    form, cell, groups, room = PATHS[path]

    def choose_form(rows, clusters, passes, allows_blocks):
        is_possible = form != Form.EXACT_BLOCKS or (allows_blocks and rows.shape[1] <= 16)
        return (form, cell) if is_possible else (Form.FLOAT_RECORDS, None)

    def choose_groups(form, count, centres):
        order = np.random.default_rng(0).permutation(len(centres)).astype(np.int32)
        if groups is None:
            return None, len(centres)
        return (None, 1) if form == Form.EXACT_BLOCKS or groups == 1 else (order, groups)

    patch.setattr(_plan, "choose_form", choose_form)
    patch.setattr(_plan, "choose_groups", choose_groups)
    patch.setattr(_plan, "record_room", lambda count: room)
    patch.setattr(_points.Points, "codes_pay", lambda *arguments: True)


@pytest.fixture(params=PATHS)
def path(request, monkeypatch):
    force(monkeypatch, request.param)


def squares(X, centres):
    return ordered_sum((X.astype(float)[:, None] - centres) ** 2)


def means(X, labels, weights, k):
    """In extended precision where there is any."""
    members = (labels == np.arange(k)[:, None]) * weights.astype(np.longdouble)
    return (members @ X.astype(np.longdouble) / members.sum(axis=1, keepdims=True)).astype(float)


def assert_lloyd(X, start, weights=None, steps=8):
    """Each step's centres are the means of the rows nearest to the step before's."""
    seen, k = [start.astype(float)], len(start)
    model = nw.KMeans(k, init=start, max_iter=steps, tol=0, callback=seen.append).fit(X, sample_weight=weights)
    weights = np.ones(len(X)) if weights is None else weights
    for before, after in itertools.pairwise(seen):
        labels = squares(X, before).argmin(axis=1)
        if np.bincount(labels, weights, k).all():
            sizes = means(np.abs(X).max(axis=1, keepdims=True), labels, weights, k)
            assert (np.abs(after - means(X, labels, weights, k)) <= 1e-11 * sizes).all()
    final = squares(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.cluster_centers_, seen[-1])
    np.testing.assert_array_equal(model.labels_, final.argmin(axis=1))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict(X[-2:]), model.labels_[-2:], strict=True)
    assert model.inertia_ == pytest.approx(final.min(axis=1) @ weights, rel=1e-12, abs=0)
    return model


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n, d = draw(st.sampled_from([3, 33, 130, 700])), draw(st.sampled_from([1, 2, 3, 4, 5, 8, 13, 16, 33, 150]))
    X = draw(st.sampled_from(datasets.KINDS))(rng, n, d)
    X = X.astype(np.float32) if np.abs(X).max() < 1e38 and draw(st.booleans()) else X
    k = min(draw(st.sampled_from([1, 2, 7, 31, 64, 100])), n)
    weights = draw(st.sampled_from([None, None, 10 ** rng.uniform(-6, 6, n), np.r_[1.0, rng.integers(0, 3, n - 1)]]))
    return X, X[rng.choice(n, k, replace=False)], weights


@settings(max_examples=40)
@given(problems())
def test_every_step(level, path, problem):
    assert_lloyd(*problem)


@pytest.mark.parametrize("kind", datasets.KINDS)
def test_one_answer_on_every_path_level_and_thread_count(kind, many_cores, monkeypatch, rng):
    X, weights, fits = kind(rng, 9000, 5), rng.random(9000), set()
    for number, path in enumerate(PATHS):
        for level in dispatch.runnable_levels():
            force(monkeypatch, path)
            monkeypatch.setattr(_config, "kernels", dispatch.load_kernels(level))
            model = nw.KMeans(40, max_iter=6, random_state=1, n_jobs=1 + number).fit(X, sample_weight=weights)
            fits.add((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_, model.n_iter_))
    assert len(fits) == 1


@pytest.mark.parametrize(("n", "d", "k"), [(30_000, 2, 300), (20_000, 7, 3), (9000, 24, 200), (3000, 300, 40)])
def test_the_paths_that_are_chosen(level, rng, n, d, k):
    X = (datasets.low_rank(rng, n, d) + 0.3 * rng.standard_normal((n, d))).astype(np.float32)
    labels, centres = None, X[:k].astype(float)
    for _ in range(10):
        labels = nw.BruteForce(centres).query(X).indices[:, 0]
        centres = np.array([X[labels == cluster].mean(axis=0, dtype=float) for cluster in range(k)])
    model = nw.KMeans(k, init=X[:k], max_iter=10, tol=0).fit(X)
    np.testing.assert_allclose(model.cluster_centers_, centres, 0, 1e-12)


def test_integers_give_numpys_very_bits(level, path, rng):
    X = rng.integers(0, 6, (2000, 4))
    centres = start = np.unique(X, axis=0)[::60]
    for _ in range(10):
        labels = squares(X, centres).argmin(axis=1)
        centres = np.array([X[labels == cluster].mean(axis=0) for cluster in range(len(start))])
    np.testing.assert_array_equal(
        nw.KMeans(len(start), init=start, max_iter=10, tol=0).fit(X).cluster_centers_, centres
    )


@pytest.mark.parametrize("exact_side", ["points", "centres"])
def test_codes_whose_errors_all_point_one_way(level, monkeypatch, rng, exact_side):
    """One side lies half-way between its codes, along the very line that joins the other side's two rows."""
    force(monkeypatch, "codes")
    monkeypatch.setattr(_points.Points, "frame_of", lambda self, rows: (np.zeros(64), 1.0))
    for limit in (63, 127):
        signs = rng.choice([-1.0, 1.0], 63)
        lengths = np.linspace(0.02, 0.98, 400)[:, None]
        if exact_side == "centres":
            X, centres = np.c_[np.full(400, limit), lengths * signs], np.c_[[0, 0], [[1.9], [-1.1]] * signs]
        else:
            X = np.c_[np.zeros(400), 40 * lengths * signs]
            centres = np.c_[[limit, limit + 0.2], [[0.1], [0.45]] * signs]
        model = nw.KMeans(2, init=centres, max_iter=1).fit(X)
        model.cluster_centers_, expected = centres, squares(X, centres).argmin(axis=1)
        assert 0 < expected.sum() < len(X)
        np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("offset", [0, 3e3, 1e6])
def test_points_on_the_boundary(level, path, rng, offset):
    """Half of the centres lie far off, so that the frame does not remove the offset."""
    centres = rng.standard_normal((24, 13)) + offset * (np.arange(24) < 8)[:, None]
    a, b = centres[rng.integers(0, 8, (2, 3000))]
    X = (a + b) / 2 + (a - b) * rng.choice([-1, 1], (3000, 1)) * 10 ** rng.uniform(-17, -1, (3000, 1))
    model = nw.KMeans(24, init=centres, max_iter=1).fit(centres)
    np.testing.assert_array_equal(model.predict(X), squares(X, centres).argmin(axis=1))


@pytest.mark.parametrize("power", [-560, -150, 150, 480])
def test_any_scale(level, path, rng, power):
    X = rng.standard_normal((600, 3))
    usual, scaled = (nw.KMeans(9, random_state=0).fit(rows) for rows in (X, np.ldexp(X, power)))
    np.testing.assert_array_equal(scaled.cluster_centers_, np.ldexp(usual.cluster_centers_, power))
    np.testing.assert_array_equal(scaled.predict(np.ldexp(X, power)), usual.labels_)
    assert scaled.inertia_ == pytest.approx(np.ldexp(usual.inertia_, 2 * power), rel=1e-12, abs=0)


def test_tiny_values_beside_ordinary_ones(level, path):
    X = np.array([[1.0], [5e-200], [6e-200], [20e-200], [21e-200]])
    assert nw.KMeans(3, init=X[[0, 1, 4]]).fit_predict(X).tolist() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize(("value", "weight"), [(1e30, 1), (1e3, 1e25)])
def test_rows_that_leave_take_their_rounding_with_them(path, rng, value, weight):
    """The first step puts two great rows, which cancel, among the small ones. The second takes them away."""
    X = np.r_[value, rng.random(50), np.array([-1, 1.2, -1.2]) * value][:, None]
    weights = np.r_[weight, np.ones(50), weight, weight, weight]
    model = assert_lloyd(X, np.array([[0], [2.1], [-2.1]]) * value, weights)
    assert model.labels_.tolist() == [1, *[0] * 50, 2, 1, 2]


def test_an_offset_costs_no_precision(rng):
    X = rng.integers(0, 2**20, (400_000, 1)) / 2**20
    model = nw.KMeans(1).fit(X + 2.0**31)
    assert abs(model.cluster_centers_[0, 0] - 2.0**31 - X.mean()) <= 2.0**-21


def plain_seeds(X, k, weights, trials, seed):
    state = np.random.RandomState(seed)
    seeds = [weights.cumsum().searchsorted(state.random() * weights.sum(), "right")]
    nearest = squares(X, X[seeds])[:, 0]
    while len(seeds) < k:
        totals = (weights * nearest).cumsum()
        candidates = totals.searchsorted(state.random(trials) * totals[-1], "right")
        after = np.minimum(squares(X, X[candidates]), nearest[:, None])
        best = (weights @ (nearest[:, None] - after)).argmax()
        seeds, nearest = [*seeds, candidates[best]], after[:, best]
    return seeds


@pytest.mark.parametrize("trials", [1, 5, 70])
@pytest.mark.parametrize("kind", [datasets.gaussian, datasets.offset, datasets.between_codes, datasets.pixels])
def test_seeding_is_greedy_kmeans_plus_plus(level, path, rng, kind, trials):
    X, weights = kind(rng, 2500, 14), rng.random(2500) * (rng.random(2500) < 0.9)
    centres, seeds = nw.kmeans_plusplus(X, 12, sample_weight=weights, random_state=3, n_local_trials=trials)
    assert seeds.tolist() == plain_seeds(X, 12, weights, trials, 3)
    np.testing.assert_array_equal(centres, X[seeds])


def test_spherical(level, path, rng):
    X = rng.standard_normal((900, 12)) + 1
    unit, seen = X / np.linalg.norm(X, axis=1, keepdims=True), []
    X[0], unit[0] = 0, 0
    model = nw.KMeans(9, spherical=True, random_state=0, callback=seen.append).fit(
        X * 2.0 ** rng.integers(-9, 9, (900, 1))
    )
    for before, after in itertools.pairwise(seen):
        sums = ((unit @ before.T).argmax(axis=1) == np.arange(9)[:, None]) @ unit
        np.testing.assert_allclose(after, sums / np.linalg.norm(sums, axis=1, keepdims=True), 0, 1e-13)
    np.testing.assert_array_equal(model.predict(X)[1:], (unit @ seen[-1].T).argmax(axis=1)[1:])
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx((model.transform(X).min(axis=1) ** 2).sum())


def test_seeding_tiny_values_beside_an_ordinary_one(level, path, rng):
    X = rng.random((1000, 4))
    expected = plain_seeds(np.r_[np.full((1, 4), 1e100), X[1:]], 21, np.ones(1000), 5, 0)
    assert nw.kmeans_plusplus(np.r_[np.ones((1, 4)), X[1:] * 2.0**-560], 21, random_state=0)[1].tolist() == expected
