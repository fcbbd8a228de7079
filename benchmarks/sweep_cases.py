"""Cases drawn at random, so that none can be tuned to. Each follows from its seed."""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.cases import BATCH_PEERS, TREE_PEERS, Case

SHAPES = ["Gaussian", "uniform", "clustered", "low-rank", "heavy-tailed", "duplicated", "sorted", "offset", "shifted"]
DTYPES = [*["float32"] * 4, *["float64"] * 3, "float16", "uint8", "int64"]
METRICS = ["cosine", "inner_product", "manhattan", "chebyshev", "minkowski", "hamming", "seuclidean", "mahalanobis"]
FAISS_METRICS = ("euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan", "chebyshev", "minkowski")
# These keep each peer's call under about a second.
MOST_VALUES = 30_000_000
MOST_RESULTS = 4_000_000
MOST_TERMS = 2e10  # for a matrix product
SLOWNESS = {"euclidean": 1, "sqeuclidean": 1, "inner_product": 1, "cosine": 2, "minkowski": 1000}  # else 40


class Drawn(NamedTuple):
    case: Case
    threads: int | None


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def between(rng, least, most):
    return round(math.exp(rng.uniform(math.log(least), math.log(max(most, least)))))


def rows_of(shape, dtype, rows, columns, queries, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows + queries, columns), np.float32)
    if shape == "uniform":
        X = rng.random(X.shape, np.float32)
    elif shape == "clustered":
        X = X / 8 + X[rng.integers(0, min(30, len(X)), len(X))]
    elif shape == "low-rank":
        X = X / 50 + np.einsum("ik,kj->ij", X[:, :6], rng.standard_normal((min(columns, 6), columns), np.float32))
    elif shape == "heavy-tailed":
        X *= np.exp(1.5 * rng.standard_normal((len(X), 1), np.float32))
    elif shape == "duplicated":
        X = X[rng.integers(0, len(X) // 10 + 1, len(X))]
    elif shape == "sorted":
        X[:rows] = X[X[:rows, 0].argsort()]
    elif shape == "shifted":
        X[rows:] = 2 * X[rows:] + 1
    if dtype in ("uint8", "int64"):
        X = (X * 30 + 128).clip(0, 255).round()
    X = X + (1000 if shape == "offset" and dtype in ("float32", "float64", "int64") else 0)
    X = X / np.float64(3) if dtype == "float64" else X
    return np.split(X.astype(dtype), [rows])


def _sizes(rng, slowness, k, may_prune=False):
    """Rows, columns and queries."""
    columns = pick(rng, [between(rng, 1, 8), between(rng, 4, 128), between(rng, 32, 4096)])
    rows = between(rng, max(100, k), min(10_000_000, MOST_VALUES / columns, MOST_TERMS / slowness / (columns + 32)))
    most = 10**6 if may_prune and columns <= 4 else MOST_TERMS / slowness / rows / (columns + 32)
    most = max(min(10**6, most, MOST_RESULTS / k, MOST_VALUES / 3 / columns), 1)
    return rows, columns, between(rng, pick(rng, [1, math.sqrt(most)]), most)


def _metric(rng):
    name = "euclidean" if rng.random() < 0.6 else pick(rng, METRICS)
    return {"metric": name, **({"p": 3} if name == "minkowski" else {})}


def _search_peers(name, rows, columns, queries):
    pairs = rows * queries * (columns + 32) * SLOWNESS.get(name, 40)
    peers = [peer for peer in BATCH_PEERS if name in FAISS_METRICS or "faiss" not in peer] * (pairs <= 2 * MOST_TERMS)
    peers = [peer for peer in peers if "faiss" in peer or name != "inner_product"]
    is_narrow = columns <= 4 or (columns <= 32 and pairs < MOST_TERMS / 4)
    return (*peers, *TREE_PEERS * (name == "euclidean" and is_narrow))


def _search(rng):
    metric, k = _metric(rng), pick(rng, [1, between(rng, 2, 30), between(rng, 2, 1000)])
    metric = {"metric": "euclidean"} if metric["metric"] in ("seuclidean", "mahalanobis") else metric
    sizes = _sizes(rng, SLOWNESS.get(metric["metric"], 40), k + 1, metric["metric"] == "euclidean")
    interfaces = ["Index", "Index", *["NearestNeighbors"] * (metric["metric"] != "inner_product")]
    peers, parameters = _search_peers(metric["metric"], *sizes), {"k": k, **metric}
    return "search", sizes, parameters if metric["metric"] != "euclidean" else {"k": k}, peers, pick(rng, interfaces)


def _radius(rng):
    hits = between(rng, 1, 90)
    sizes = _sizes(rng, 1, 3 * hits, True)
    peers = [
        peer for peer in _search_peers("euclidean", *sizes) if peer not in ("sklearnex", "pykdtree", "quitefastmst")
    ]
    return "radius", sizes, {"hits": hits}, peers, "Index"


def _self(rng):
    k, (rows, columns, _) = between(rng, 1, 90), _sizes(rng, 1, 1)
    rows = min(rows, MOST_RESULTS // k, 10**6 if columns <= 4 else round(math.sqrt(MOST_TERMS / (columns + 32))))
    peers = [peer for peer in _search_peers("euclidean", rows, columns, rows) if peer not in ("napf", "scipy", "faiss")]
    return "self", (rows, columns, 1), {"k": k}, peers, "Index"


def _classify(rng):
    return "classify", _sizes(rng, 2, 5), {}, ("sklearn", "sklearnex"), None


def _drop_in(rng):
    sizes, k = (between(rng, 100, 1_000_000), between(rng, 1, 6), between(rng, 1, 20_000)), between(rng, 1, 50)
    return "search", sizes, {"k": k}, ("scipy",), "spatial"


def _matrix(rng):
    metric = pick(rng, [_metric(rng), {"metric": "sqeuclidean"}])
    rows, columns, queries = _sizes(rng, SLOWNESS.get(metric["metric"], 40), 1)
    if metric["metric"] == "mahalanobis":
        columns = min(columns, 32)
    peers = ("sklearn", "scipy", *["faiss"] * (metric["metric"] in FAISS_METRICS and metric["metric"] != "cosine"))
    peers = ("faiss", "numpy") if metric["metric"] == "inner_product" else peers
    return "matrix", (rows, columns, min(queries, 4 * MOST_RESULTS // rows + 1)), metric, peers, None


def _topk(rng):
    length = between(rng, 4, 10_000_000)
    k = pick(rng, [1, between(rng, 1, min(length - 1, 1000))])
    return "topk", (1, length, between(rng, 1, MOST_VALUES / length)), {"k": k}, ("faiss", "numpy"), None


def _clusters(rng):
    k = between(rng, 2, 1000)
    rows, columns, _ = _sizes(rng, 30 * (k + 30), 40 * k)
    job, peers = pick(rng, ["lloyd", "kmeans", "minibatch", "assign"]), ("sklearn", "sklearnex", "faiss")
    if job == "assign":
        return job, (4 * k, columns, between(rng, 1, min(4 * rows, MOST_VALUES / columns))), {"k": k}, peers, None
    return job, (rows, columns, k), {}, peers[: {"lloyd": 3, "kmeans": 2, "minibatch": 1}[job]], None


def draw(seed):
    rng = np.random.default_rng(seed)
    families = [*[_search] * 8, _self, _radius, _classify, _drop_in, _matrix, _matrix, _topk, *[_clusters] * 3]
    job, sizes, parameters, peers, index = pick(rng, families)(rng)
    shape, dtype, threads = pick(rng, SHAPES), pick(rng, DTYPES), pick(rng, [None, None, 1])
    dtype = "uint8" if parameters.get("metric") == "hamming" else dtype
    if job == "matrix" and dtype not in ("float32", "float16"):  # faiss's would have half the digits
        peers = [peer for peer in peers if peer != "faiss"]
    name = ", ".join(
        [
            f"{seed}: {index or ''} {job}".replace("  ", " "),
            "{:,} x {:,}, {:,} queries".format(*sizes),
            *(str(value) if key == "metric" else f"{key}={value}" for key, value in parameters.items()),
            f"{shape} {dtype}",
            *["1 thread"] * (threads == 1),
        ]
    )

    def load(folder):
        return rows_of(shape, dtype, *sizes, seed)

    return Drawn(Case(name, job, load, parameters, tuple(peers), index=index, dtype=dtype), threads)
