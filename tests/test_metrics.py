"""The metrics that have parameters: scaled, whitened, on the sphere and periodic."""

import pickle

import numpy as np
import pytest
from datasets import gaussian, layouts, offset, problems, split, tight_clusters
from hypothesis import given
from hypothesis import strategies as st
from oracle import METRICS, assert_exact, assert_same, metric_id, rank
from scipy.spatial.distance import cdist

import nearwise as nw

pytestmark = pytest.mark.usefixtures("level")

index_types = st.sampled_from([nw.BruteForce, nw.KDTree, nw.BallTree])
PERIODIC_METRICS = [m for m in METRICS if m["metric"] not in ("cosine", "inner_product", "hamming")]


def built(index_type, X, **options):
    index = index_type(X, **options)
    index._snapshot()  # which does any work that was put off
    return index


def rank_by_measuring(X, Q, **options):
    """Asking for every row leaves nothing to prune."""
    return nw.BruteForce(X, **options).query(Q, len(X))


def assert_close(ranking, expected, **tolerances):
    np.testing.assert_allclose(ranking[0], np.take_along_axis(expected, ranking[1], axis=1), **tolerances)


@given(problems(1500, 20), index_types, st.integers(0, 8))
def test_seuclidean(problem, index_type, spread):
    X, Q = problem
    options = {"metric": "seuclidean", "V": 10 ** np.random.default_rng(0).uniform(-spread, spread, X.shape[1])}
    assert_exact(built(index_type, X, **options), rank(X, Q, **options), Q)


def test_an_offset_at_which_mapping_a_row_rounds_it(index_type, rng):
    X, Q = (1e14 + np.round(rows * 9) for rows in split(rng, gaussian, 500, 60, 3))
    options = {"metric": "seuclidean", "V": [3, 5, 7]}
    assert_exact(built(index_type, X, **options), rank(X, Q, **options), Q)


@given(problems(1500, 20), index_types, st.integers(0, 11))
def test_mahalanobis_however_ill_conditioned(problem, index_type, digits):
    X, Q = problem
    axes = np.linalg.qr(gaussian(np.random.default_rng(0), X.shape[1], X.shape[1]))[0]
    options = {"metric": "mahalanobis", "VI": axes * np.logspace(0, -digits, X.shape[1]) @ axes.T}
    assert_exact(built(index_type, X, **options), rank_by_measuring(X, Q, **options), Q)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("kind", [gaussian, offset])
def test_parameters_are_estimated_as_scipy_does(kind, metric, rng):
    X, Q = (rows * [1, 30, 1e-3, 1] + rows[:, :1] * [0, 1, 0, 0] for rows in split(rng, kind, 300, 9, 4))
    own = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"VI": np.linalg.inv(np.cov(X.T))}
    assert_close(rank_by_measuring(X, Q, metric=metric), cdist(Q, X, metric, **own), rtol=1e-8)
    assert_close(rank_by_measuring(X, Q, metric=metric, **own), cdist(Q, X, metric, **own), rtol=1e-11)
    np.testing.assert_allclose(nw.pairwise_distances(Q, X, metric), cdist(Q, X, metric), rtol=1e-8)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_estimates_do_not_depend_on_how_rows_are_held(metric, index_type, rng):
    X = gaussian(rng, 300, 9).astype(np.float32)
    expected = nw.BruteForce(X.astype(float), metric=metric).query(k=3)
    for held in layouts(X).values():
        assert_same(index_type(held, metric=metric, copy=False).query(k=3), expected)


def places(rng, count, spread):
    """In degrees: round the poles, the date line and a few other spots."""
    spots = np.array([[90, 0], [-90, 50], [10, 180], [10, -180], [48.8, 2.3], [-48.8, -177.7], [0, 359]])
    found = spots[rng.integers(0, len(spots), count)] + spread * gaussian(rng, count, 2)
    return np.clip(found, [-90, -700], [90, 700])


@pytest.mark.parametrize("spread", [0, 1e-9, 1e-4, 40])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("metric", "unit"), [("haversine", np.pi / 180), ("great_circle", 1)])
def test_the_sphere(metric, unit, dtype, spread, index_type, rng):
    X, Q = ((places(rng, count, spread) * unit).astype(dtype) for count in (900, 20))
    assert_exact(built(index_type, X, metric=metric), rank_by_measuring(X, Q, metric=metric), Q, ks=(1, 10, 200))


def test_arcs_are_the_angles_between_unit_vectors(rng):
    X = places(rng, 200, 40)
    latitude, longitude = np.radians(X).T
    vectors = np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    angles = 2 * np.arctan2(cdist(vectors, vectors), cdist(vectors, -vectors))
    assert_close(rank_by_measuring(np.radians(X), np.radians(X), metric="haversine"), angles, atol=1e-7)
    np.testing.assert_allclose(nw.pairwise_distances(X, metric="great_circle"), angles * 6_371_008.8, atol=0.5)


@pytest.mark.parametrize("options", PERIODIC_METRICS, ids=metric_id)
@pytest.mark.parametrize("boxsize", [[1.0], [2.5, 0, 1e-3], [7.0] * 13])
@pytest.mark.parametrize("kind", [gaussian, tight_clusters, lambda *shape: np.round(gaussian(*shape) * 4) / 8])
def test_periodic_boxes(kind, boxsize, options, index_type, rng):
    X, Q = split(rng, kind, 700, 12, len(boxsize))
    inside = [np.where(boxsize, rows % np.where(boxsize, boxsize, 1), rows) for rows in (X, Q)]
    assert_exact(built(index_type, X, boxsize=boxsize, **options), rank(*inside, boxsize=boxsize, **options), Q)


def test_values_outside_the_box_are_wrapped(index_type):
    X = np.array([[-1e-17], [2.25], [1], [-0.125]])
    distances, indices = index_type(X, boxsize=1).query([5.0], 4)
    assert (indices.tolist(), distances.tolist()) == ([0, 2, 3, 1], [0, 0, 0.125, 0.25])
    assert nw.pairwise_distances([[5]], X, boxsize=1).tolist() == [[0, 0.25, 0, 0.125]]
    assert X[1] == 2.25


@pytest.mark.parametrize("options", [{"metric": "mahalanobis"}, {"metric": "great_circle"}, {"boxsize": [1, 0]}])
def test_pickles_keep_parameters(options, index_type, rng):
    index = index_type(gaussian(rng, 200, 2), **options)
    assert_same(pickle.loads(pickle.dumps(index)).query(k=3), index.query(k=3))
