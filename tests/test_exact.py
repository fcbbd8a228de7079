"""Every search agrees with the oracle, bit for bit, on every instruction set."""

from fractions import Fraction

import numpy as np
import pytest
from datasets import (
    KINDS,
    as_dtype,
    gaussian,
    low_rank,
    one_hot,
    outliers,
    pixels,
    problems,
    saturated,
    split,
    varied_norms,
)
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    CODED_METRICS,
    METRICS,
    assert_exact,
    assert_filters,
    assert_hits,
    assert_same,
    first_wanted,
    metric_id,
    rank,
)
from scipy.spatial.distance import cdist

import nearwise as nw
from nearwise.indexes import _basis, _scan

pytestmark = pytest.mark.usefixtures("level")


def screened(X, **options):
    """With the screen that a small index would otherwise wait for."""
    index = nw.BruteForce(X, **options)
    index._holding.tiers[0].source.build_screen()
    return index


def assert_exact_at_each_stage(X, Q, ks=(1, 10), **options):
    ranking = rank(X, Q, **options)
    assert_exact(nw.BruteForce(X, **options), ranking, Q, ks)
    assert_exact(screened(X, **options), ranking, Q, ks)


@given(problems(), st.sampled_from(METRICS), st.data())
def test_any_problem(problem, options, data):
    X, Q = problem
    assert_exact_at_each_stage(X, Q, ks=(1, 5, data.draw(st.integers(1, len(X)))), **options)


@given(problems(), st.sampled_from(METRICS), st.floats(0, 1), st.integers(1, 30), st.data())
def test_allowed_and_max_distance(problem, options, share, k, data):
    X, Q = problem
    ranking, allowed = rank(X, Q, **options), np.random.default_rng(k).random(len(X)) < share
    limit = ranking[0][0, data.draw(st.integers(0, len(X) - 1))]
    assert_filters(screened(X, **options), ranking, Q, min(k, len(X)), allowed, limit)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 3e6), (1e-23, 0), (1e-42, 0), (1e19, 0), (5e37, 0)])
@pytest.mark.parametrize("columns", [16, 37])
def test_float32_glances_at_rows_that_nearly_tie(columns, scale, offset, metric, rng):
    """The rows lie on a sphere round a query that float32 cannot hold."""
    query, directions = offset + gaussian(rng, 1, columns) * scale, gaussian(rng, 700, columns)
    order = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric]
    X = (query + 2 * scale * directions / np.linalg.norm(directions, order, axis=1)[:, None]).astype("f4")
    for Q in query, query.astype("f4"):
        assert_exact(nw.BruteForce(X, metric=metric), rank(X, Q, metric=metric), Q, [1, 7])


@given(problems(), st.sampled_from(CODED_METRICS[:3]), st.booleans())
def test_one_neighbour_for_many_queries(problem, options, is_limited):
    X, Q = problem
    Q = np.concatenate([Q, X[:40], (X[:40] / 2 + X[::-1][:40] / 2), np.repeat(Q[:1], 30, axis=0)])
    ranking = rank(X, Q, **options)
    limit = ranking[0][0, 0] if is_limited else np.inf
    found = nw.BruteForce(X, n_jobs=1, **options).query(Q, max_distance=limit)
    assert_same(found, first_wanted(ranking, ranking[0] <= limit, 1))


@given(problems(most_rows=150, most_columns=30), st.sampled_from(METRICS), st.integers(1, 12))
def test_self_queries(problem, options, k):
    X = np.concatenate([problem[0], problem[0][:5]])
    k, index, ranking = min(k, len(X) - 1), screened(X, **options), rank(X, X, **options)
    own, radius = np.arange(len(X))[:, None], ranking[0][0, k]
    is_other, is_near = ranking[1] != own, ranking[0] <= radius
    assert_same(index.query(k=k), first_wanted(ranking, is_other, k))
    assert_hits(index.query_radius(r=radius), ranking, is_other & is_near)
    np.testing.assert_array_equal(index.count_radius(r=radius), (is_other & is_near).sum(axis=1))
    pairs = sorted([i, int(ranking[1][i, j])] for i, j in np.argwhere(is_near & (ranking[1] > own)).tolist())
    assert index.query_pairs(radius).tolist() == pairs


@pytest.mark.parametrize("options", CODED_METRICS[1:], ids=metric_id)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_data_over_several_rounds(kind, options, rng):
    X, Q = split(rng, kind, 5000, 14, 37)
    assert_exact_at_each_stage(X, Q, ks=(1, 10, 100), **options)


@pytest.mark.parametrize("options", CODED_METRICS[1:], ids=metric_id)
@pytest.mark.parametrize("kind", [gaussian, saturated, pixels])
@pytest.mark.parametrize("columns", [63, 64, 65, 127, 128, 129, 257, 1025, 4099])
def test_wide_rows(columns, kind, options, rng):
    X, Q = (as_dtype(rows, "u1") for rows in split(rng, kind, 150, 9, columns))
    assert_exact_at_each_stage(X, Q, **options)


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
@pytest.mark.parametrize("spikes", [(127, 127), (127, 0), (0, 127)], ids=["near", "row's error", "query's error"])
def test_rounding_errors_that_all_point_the_worst_way(spikes, metric, rng):
    """Random errors are at right angles to everything, and would let a far too tight bound pass.

    Here a spike fixes each step, and all other values share one magnitude, so they round alike, along
    the line between query and row. Zero rows hold the centre at the origin.
    """
    signs = rng.choice([-1, 1], 63)
    X, Q = (
        np.c_[np.full(count, spike), rng.uniform(-1, 1, (count, 1)) * (3 if spike else 30) * signs]
        for count, spike in zip((100, 600), spikes, strict=True)
    )
    X = np.r_[X, np.zeros((900, 64))]
    distances, indices = rank(X, Q, metric=metric)
    radii = distances[indices == rng.integers(0, 100, (len(Q), 1))]
    counts = screened(X, metric=metric).count_radius(Q, radii, allowed=np.arange(len(X)) < 100)
    np.testing.assert_array_equal(counts, ((distances <= radii[:, None]) & (indices < 100)).sum(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "cosine"])
def test_whole_numbers_with_thousands_of_ties(metric, rng):
    X, Q = (rows.astype(np.uint8) for rows in split(rng, one_hot, 6000, 14, 200))
    assert_exact_at_each_stage(X, Q, ks=(1, 10, 200), metric=metric)


@pytest.mark.parametrize("columns", [32768, 32769])
def test_rows_at_the_limit_of_integer_sums(columns, rng):
    X, Q = (np.where(rows > 0, 255, 0).astype(np.uint8) for rows in split(rng, saturated, 24, 9, columns))
    assert_exact_at_each_stage(X, Q, ks=(3,))


@pytest.mark.parametrize("rows", [1, 2, 7, 8, 9, 15, 16, 17, 63, 64, 65, 127, 128, 129])
def test_counts_and_widths_that_fill_no_tile(rows, rng):
    for columns in (1, 3, 7, 8, 11, 12, 13, 15, 16, 17, 33):
        X, Q = split(rng, gaussian, rows, 8 + (rows + columns) % 6, columns)
        assert_exact_at_each_stage(X, Q, ks=(1, 3, rows))


@pytest.mark.parametrize("options", METRICS, ids=metric_id)
@pytest.mark.parametrize("columns", [3, 40])
def test_far_queries(columns, options, rng):
    X = gaussian(rng, 700, columns)
    Q = gaussian(rng, 40, columns) * np.r_[np.logspace(0, 16, 38), 1e30, 1e60][:, None]
    assert_exact_at_each_stage(X, Q, **options)


@pytest.mark.parametrize("options", [m for m in METRICS if m not in CODED_METRICS[2:]], ids=metric_id)
@pytest.mark.parametrize("scale", [1e140, 1e-140, 1e-170, 1e-300, 5e-324])
def test_the_ends_of_float64(scale, options, rng):
    X, Q = (np.round(rows * 20) * scale for rows in split(rng, gaussian, 300, 9, 14))
    X[::50] = 1
    assert_exact_at_each_stage(X, Q, **options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", [1e-44, 2.0**-81, 2.0**-79, 2.0**79, 2.0**81, 3e36])
def test_the_ends_of_float32(scale, metric, rng):
    X, Q = ((np.round(rows * 20) * scale).astype(np.float32) for rows in split(rng, gaussian, 300, 40, 5))
    X[::50], X[1::50] = 3e38, -3e38
    assert_exact_at_each_stage(X, Q, metric=metric)


@pytest.mark.parametrize("options", CODED_METRICS[1:], ids=metric_id)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_rows_that_get_a_basis(noise, options, rng, monkeypatch):
    bases = []
    monkeypatch.setattr(_scan, "find_basis", lambda *given: bases.append(_basis.find_basis(*given)) or bases[-1])
    X, Q = split(rng, lambda *shape: low_rank(*shape) + noise * gaussian(*shape), 8200, 20, 130)
    X[17] *= 1e15
    Q[:14] = gaussian(rng, 14, 130)  # the basis is no use to these
    assert_exact(screened(X, **options), rank(X, Q, **options), Q)
    assert np.linalg.norm(bases[0].astype(float), 2) < 1


@pytest.mark.parametrize("spread", [1e-1, 1e-3, 1e-5])
def test_close_neighbours_far_from_the_centre_under_a_basis(spread, rng, monkeypatch):
    """Their distances are small beside the rounding of their projections."""
    directions = np.linalg.qr(gaussian(rng, 160, 63))[0].T
    basis = (directions * (1 - 1e-6)).astype(np.float32)
    monkeypatch.setattr(_scan, "find_basis", lambda *given: basis)
    spots = gaussian(rng, 300, 63)[rng.integers(0, 300, 3100)]
    X, Q = np.split((spots + spread * gaussian(rng, 3100, 63)) @ directions, [3000])
    assert_exact(screened(X), rank(X, Q), Q)


@given(problems(most_columns=150), st.sampled_from(CODED_METRICS), st.floats(0, 1), st.booleans())
def test_any_basis_gives_the_same_answers(problem, options, share, is_principal):
    X, Q = problem
    directions = gaussian(np.random.default_rng(0), X.shape[1], X.shape[1])
    if is_principal:
        directions = np.linalg.svd((X - X.mean(axis=0, dtype=float))[:200])[2]
    basis = _basis._within_unit_norm(directions[: int(share * (X.shape[1] - 2)) + 1].astype(np.float32), None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_scan, "find_basis", lambda *given: basis)
        assert_exact(screened(X, **options), rank(X, Q, **options), Q)


@pytest.mark.parametrize("kind", [gaussian, varied_norms, outliers])
@pytest.mark.parametrize("queries", [1, 3, 20])
def test_indexes_with_room_for_only_some_codes(queries, kind, rng):
    X, Q = (rows.clip(-6e4, 6e4).astype(np.float16) for rows in split(rng, kind, 12000, queries, 32))
    assert_exact(screened(X), rank(X, Q), Q)


@pytest.mark.parametrize("columns", [4, 20])
def test_lost_bets_are_played_again(columns, rng):
    """The first panel holds rows 0, s, 2s and so on; with all neighbours there, samples mislead."""
    for panel_rows in (2, 8, 16, 64):
        X = gaussian(rng, 20000, columns) + 9
        X[:: len(X) // panel_rows + 1] -= 9
        Q = gaussian(rng, 9, columns)
        assert_exact_at_each_stage(X, Q, ks=(7, 15, 60))


@pytest.mark.parametrize("options", METRICS, ids=metric_id)
def test_the_formulas_are_the_usual_ones(options, rng):
    X, Q = np.round(gaussian(rng, 60, 21), 1), np.round(gaussian(rng, 9, 21), 1)
    name = {"manhattan": "cityblock"}.get(options["metric"], options["metric"])
    expected = -Q @ X.T if name == "inner_product" else cdist(Q, X, **{**options, "metric": name})
    distances, indices = nw.BruteForce(X, **options).query(Q, 60)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, axis=1), rtol=1e-12, atol=1e-14)


def test_the_formula_is_within_rounding_of_exact_arithmetic(rng):
    X, q = varied_norms(rng, 20, 300), gaussian(rng, 1, 300)[0]
    distances, indices = nw.BruteForce(X, metric="sqeuclidean").query(q, 20)
    true = [float(sum((Fraction(a) - Fraction(b)) ** 2 for a, b in zip(q, row, strict=True))) for row in X[indices]]
    np.testing.assert_allclose(distances, true, rtol=44 * 2.0**-53)
