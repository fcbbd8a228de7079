import numpy as np
import pytest
from datasets import layouts
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from oracle import assert_same

import nearwise as nw

pytestmark = pytest.mark.usefixtures("level")

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def assert_selects(array, k, axis=-1, largest=False, **options):
    """Against a stable sort. Negation keeps NaN last, and complement cannot overflow."""
    keys = array if not largest else -array if array.dtype.kind == "f" else ~array
    indices = np.argsort(keys, axis=axis, kind="stable").take(range(k), axis=axis)
    assert_same(nw.topk(array, k, axis, largest, **options), (np.take_along_axis(array, indices, axis), indices))


@given(st.sampled_from(DTYPES), arrays.array_shapes(max_dims=3, max_side=40), st.booleans(), st.data())
def test_any_array(dtype, shape, largest, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    assert_selects(data.draw(arrays.arrays(dtype, shape)), data.draw(st.integers(1, shape[axis])), axis, largest)


def patterns(rng, dtype, size):
    """Random bits, which hold every special value; then those sorted both ways, and heavy ties."""
    bits = rng.integers(0, 2 if dtype == "?" else 256, size * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    ascending = np.sort(bits)
    extremes = np.concatenate([ascending[:2], ascending[-2:]])
    last_bits = (np.full(size, bits[0]).view(f"u{bits.itemsize}") ^ rng.integers(0, 2, size, np.uint8)).view(dtype)
    return np.stack([bits, ascending, ascending[::-1], rng.choice(extremes, size), np.zeros(size, dtype), last_bits])


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_of_several_segments(dtype, largest, rng):
    array = patterns(rng, dtype, 9001)
    for k in (1, 10, 500, 9001):
        assert_selects(array, k, largest=largest)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g"])
@pytest.mark.parametrize("largest", [False, True])
def test_nan_comes_after_infinity_and_zeros_tie(largest, dtype, rng):
    array = np.full((2, 9000), np.nan, dtype)
    array[0, rng.choice(9000, 12, replace=False)] = [np.inf, -np.inf, 0.0, -0.0] * 3
    array[1, 100:] = -np.inf if largest else np.inf
    for k in (2, 8, 11, 20):
        assert_selects(array, k, largest=largest)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("largest", [False, True])
def test_integers_at_their_limits(largest, dtype, rng):
    for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max):
        assert_selects(np.full(6000, limit, dtype) ^ (rng.random(6000) < 0.001), 9, largest=largest)


@pytest.mark.parametrize("shape", [(1, 600_000), (3, 200_000), (20_000, 30)])
@pytest.mark.parametrize("n_jobs", [1, 2, 7])
@pytest.mark.usefixtures("many_cores")
def test_threads(shape, n_jobs, rng):
    assert_selects(rng.integers(0, 5000, shape).astype("f4"), 25, n_jobs=n_jobs)


def test_layouts(rng):
    array = rng.random((20, 300))
    for held in layouts(array).values():
        assert_same(nw.topk(held, 4), nw.topk(array, 4))


def test_no_rows():
    assert [part.shape for part in nw.topk(np.empty((0, 5)), 2)] == [(0, 2), (0, 2)]
