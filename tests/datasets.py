"""Kinds of rows, most of them hard on some bound. Each takes a generator and a shape."""

import numpy as np
from hypothesis import strategies as st


def gaussian(rng, n, d):
    return rng.standard_normal((n, d))


def small_integers(rng, n, d):
    return rng.integers(0, 3, (n, d)).astype(float)


def pixels(rng, n, d):
    return rng.integers(0, 256, (n, d)) * (rng.random((n, d)) < 0.5) * 1.0


def saturated(rng, n, d):
    """Every code at its limit, and long runs of one sign, which fill the integer sums."""
    signs = np.where(rng.random((n, d)) < 0.02, -1.0, 1.0) * rng.choice([-1.0, 1.0], (n, 1))
    return signs * (1 + 1e-3 * rng.random((n, d)))


def between_codes(rng, n, d):
    """On a line, with every value half-way between two codes, so that rounding errors add up."""
    pattern = np.r_[127, rng.integers(0, 4, d - 1) + 0.499] * rng.choice([-1, 1], d)
    return rng.uniform(-1, 1, (n, 1)) * pattern


def one_large_column(rng, n, d):
    return gaussian(rng, n, d) * np.r_[1e4, np.ones(d - 1)]


def varied_norms(rng, n, d):
    return gaussian(rng, n, d) * 10 ** rng.uniform(-3, 3, (n, 1))


def outliers(rng, n, d):
    return gaussian(rng, n, d) * np.where(rng.random((n, 1)) < 0.03, 10 ** rng.uniform(3, 30, (n, 1)), 1)


def tight_clusters(rng, n, d):
    return gaussian(rng, 3, d)[rng.integers(0, 3, n)] + gaussian(rng, n, d) * 10.0 ** rng.integers(-9, -2)


def offset(rng, n, d):
    return rng.random((n, d)) + rng.choice([0, 1.7e9, -3e4], d)


def low_rank(rng, n, d):
    return np.einsum("ik,kj->ij", gaussian(rng, n, 5), gaussian(rng, 5, d))


def repeated(rng, n, d):
    return gaussian(rng, 7, d)[rng.integers(0, 7, n)]


def sorted_line(rng, n, d):
    return np.linspace(0, 1, n)[:, None] * gaussian(rng, 1, d)


def mostly_zero(rng, n, d):
    return gaussian(rng, n, d) * (rng.random((n, d)) < 1 / d)


def one_hot(rng, n, d):
    return np.eye(d)[rng.integers(0, d, n)] + np.eye(d)[rng.integers(0, d, n)]


def huge(rng, n, d):
    return gaussian(rng, n, d) * 1e60


def tiny(rng, n, d):
    return gaussian(rng, n, d) * 1e-60


def float32_subnormals(rng, n, d):
    return rng.integers(-50, 50, (n, d)) * 2.0**-149


def mixed_scales(rng, n, d):
    return gaussian(rng, n, d) * 10.0 ** rng.choice([-50, -22, 0, 13, 25], (n, 1))


KINDS = [
    gaussian,
    small_integers,
    pixels,
    saturated,
    between_codes,
    one_large_column,
    varied_norms,
    outliers,
    tight_clusters,
    offset,
    low_rank,
    repeated,
    sorted_line,
    mostly_zero,
    one_hot,
    huge,
    tiny,
    float32_subnormals,
    mixed_scales,
]


def split(rng, kind, n, m, d):
    """Rows and queries of one kind. The rows keep their order."""
    rows = kind(rng, n + m, d)
    chosen = rng.choice(n + m, m, replace=False)
    return np.delete(rows, chosen, axis=0), rows[chosen]


def as_dtype(rows, dtype):
    """Rounded to a dtype where that loses no more than digits."""
    with np.errstate(all="ignore"):
        converted = rows.astype(dtype)
    is_sane = np.isfinite(converted).all() and (np.dtype(dtype).kind == "f" or (converted == rows).all())
    return converted if is_sane else rows


@st.composite
def problems(draw, most_rows=1500, most_columns=70):
    """Rows and queries of any kind and dtype, the queries sometimes of another kind."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = (int(most ** rng.random() ** 0.5 + 0.5) for most in (most_rows, most_columns))
    m = draw(st.sampled_from([1, 2, 7, 9, 13, 20]))
    X, Q = split(rng, draw(st.sampled_from(KINDS)), n, m, d)
    if draw(st.integers(0, 4)) == 0:
        Q = draw(st.sampled_from(KINDS))(rng, m, d)
    dtypes = st.sampled_from(["f8", "f4", "f2", "u1", "i2"])
    return as_dtype(X, draw(dtypes)), as_dtype(Q, draw(dtypes))


def layouts(array):
    """The same values, held in every awkward way."""
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[:] = array
    read_only = array.copy()
    read_only.flags.writeable = False
    return {
        "fortran": np.asfortranarray(array),
        "sliced": np.repeat(np.repeat(array, 2, axis=0), 3, axis=1)[::2, ::3],
        "row slice": np.repeat(array, 2, axis=0)[::2],
        "reversed": array[::-1, ::-1].copy()[::-1, ::-1],
        "big-endian": array.astype(array.dtype.newbyteorder(">")),
        "unaligned": unaligned,
        "read-only": read_only,
        "list": array.tolist(),
        "objects": array.astype(object),
        "unmasked": np.ma.array(array),
    }
