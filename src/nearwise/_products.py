"""Matrix products by the core. NumPy's BLAS would ignore ``n_jobs``, leave its own threads spinning
beside ours, and round differently from one processor to the next."""

import enum

import numpy as np

from nearwise import _config
from nearwise._arrays import Array
from nearwise._core import engine_matrix
from nearwise._metrics import METRICS

# Its twin is in the core's kernels/types.pxd.
Care = enum.IntEnum("Care", "ROUGH USUAL STEADY EXACT", start=0)


def products(a: Array, b: Array, n_jobs: int | None, care: Care = Care.ROUGH) -> Array:
    """``a @ b.T``, in the dtype of ``a``."""
    out = np.empty((len(a), len(b)), a.dtype)
    if out.size:
        engine_matrix.fill_pairwise(_config.kernels, a, b, out, METRICS["inner_product"], care, n_jobs)
    return np.negative(out, out=out)
