"""A distance of the user's own."""

import ctypes
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest
from oracle import assert_same
from scipy import LowLevelCallable
from scipy.spatial.distance import cdist
from sklearn.model_selection import LeaveOneOut, cross_val_score

import nearwise as nw

_rng = np.random.default_rng(0)
X, Q = _rng.integers(0, 256, (200, 3), np.uint8) // 40 * 40, _rng.integers(0, 256, (30, 3), np.uint8)
ROW = ctypes.POINTER(ctypes.c_double)
SOURCE = """
#include <math.h>
#include <stdint.h>
double gaps(const double *a, const double *b, int64_t columns, void *factor) {
    double total = 0;
    for (int64_t j = 0; j < columns; j++) total += fabs(a[j] - b[j]);
    return factor ? total * *(double *)factor : total;
}
"""


def gaps(query, rows):
    return np.abs(rows - query).sum(axis=1)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    compiler, library = (sysconfig.get_config_var("CC") or "cc").split()[0], tmp_path_factory.mktemp("c") / "gaps.so"
    if not shutil.which(compiler):
        pytest.skip("needs a C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", "-xc", "-", "-o", library], input=SOURCE, text=True, check=True)
    function = ctypes.CDLL(library).gaps
    function.restype, function.argtypes = ctypes.c_double, [ROW, ROW, ctypes.c_int64, ctypes.c_void_p]
    return function


@pytest.fixture(params=["python", "ctypes", "callback", "capsule", "numba"])
def distance(request, compiled):
    if request.param == "numba":
        numba = pytest.importorskip("numba")
        signature = "float64(CPointer(float64), CPointer(float64), int64)"
        return numba.cfunc(signature)(lambda a, b, n: np.abs(numba.carray(a, n) - numba.carray(b, n)).sum())
    callback = ctypes.CFUNCTYPE(ctypes.c_double, ROW, ROW, ctypes.c_int64)(lambda a, b, n: compiled(a, b, n, None))
    capsule = tuple.__getitem__(LowLevelCallable(compiled), 0)
    return {"python": gaps, "ctypes": compiled, "callback": callback, "capsule": capsule}[request.param]


def test_shortlists_with_ties_gaps_and_repeats(distance, many_cores, rng):
    candidates = rng.integers(150, 201, (30, 12))
    candidates[0], candidates[1, 2:] = 200, 200
    matrix = np.full((30, 200), np.inf)
    for i, rows in enumerate(candidates):
        matrix[i, rows[rows < 200]] = cdist(Q[i : i + 1], X[rows[rows < 200]], "cityblock")[0]
    distances = np.sort(matrix)[:, :5]
    indices = np.where(distances < np.inf, matrix.argsort(kind="stable")[:, :5], 200)
    assert_same(nw.rerank(X, Q, candidates, distance, 5), (distances, indices))
    assert_same(nw.rerank(X, Q[3], candidates[3], distance, 5, progress=True), (distances[3], indices[3]))
    assert_same(nw.rerank(X, Q, 200, distance, 4), nw.Index(X, metric="manhattan").query(Q, 4))


def test_user_data(compiled):
    factor = ctypes.c_double(3)
    scaled = LowLevelCallable(compiled, ctypes.cast(ctypes.pointer(factor), ctypes.c_void_p))
    shortlist = nw.Index(X).query(Q, 9)
    assert (nw.rerank(X, Q, shortlist, scaled).distances == 3 * nw.rerank(X, Q, shortlist, gaps).distances).all()


def test_rows_of_any_kind():
    by_length = nw.rerank(
        ["a", "bcd", "ef"], ["xyz"], [[0, 1, 2]], lambda word, words: [abs(len(word) - len(one)) for one in words], 2
    )
    assert by_length.indices.tolist() == [[1, 2]]
    images = np.arange(24).reshape(2, 3, 4)
    assert nw.rerank(images, images[1], 2, lambda image, others: abs(others - image).max(axis=(1, 2))).indices == 1


def test_estimators(distance):
    y = X[:, 0] // 100
    model = nw.KNeighborsClassifier(3, weights="distance", rerank=distance, shortlist=500).fit(X, y)
    exact = nw.KNeighborsClassifier(3, weights="distance", metric="manhattan").fit(X, y)
    for queries in Q, Q[:1], None:
        np.testing.assert_array_equal(model.predict_proba(queries), exact.predict_proba(queries))
    assert_same(model.set_params(shortlist=6).fit(X, y).kneighbors(Q), nw.rerank(X, Q, 6, gaps, 3))


@pytest.mark.parametrize("cv", [3, LeaveOneOut()])
def test_tuning_with_a_shortlist(cv, rng):
    model, rows, y = nw.KNeighborsRegressor(4, rerank=gaps, shortlist=5), rng.random((50, 9)), rng.random(50)
    result = nw.tune_k(model, rows, y, cv=cv, scoring="neg_mean_squared_error")
    assert result.k[-1] == 5
    assert result.scores[3] == pytest.approx(cross_val_score(model, rows, y, cv=cv, scoring=result.scoring).mean())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidates": [[0, 201]] * 30}, "candidates has 201 at row 0, column 1"),
        ({"candidates": [[0, -1]] * 30}, "candidates has -1"),
        ({"candidates": [[0.0]] * 30}, "must hold row numbers"),
        ({"candidates": [[0]]}, "a row for each of the 30 queries"),
        ({"k": 6}, "k=6 is more than the 5 candidates"),
        ({"Q": Q[:, :2]}, "rows of one shape"),
        ({"distance": "manhattan"}, "distance must be a function"),
        ({"distance": lambda query, rows: 1.0}, "a real number for each of the 5"),
        ({"distance": lambda query, rows: rows[:, 0] * np.nan}, "NaN for query 0"),
        (
            {"distance": ctypes.CFUNCTYPE(ctypes.c_float, ROW, ROW, ctypes.c_int64)(print)},
            "restype and argtypes are c_float",
        ),
        ({"distance": nw._core.pool.interface}, "this capsule is named"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nw.rerank(**{"X": X, "Q": Q, "candidates": 5, "distance": gaps, "k": 1, **changes})
