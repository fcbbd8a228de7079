"""What is raced, against whom, and the least ratio aimed at."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks import data
from benchmarks.contenders import DROP_IN_CALLS

LEVEL = 0.9  # where there is no other target: never more than a tenth behind

BATCH_PEERS = ("sklearnex", "faiss", "faiss-blas", "sklearn")


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    load: Callable
    parameters: dict = field(default_factory=dict)
    peers: tuple = BATCH_PEERS
    target: float = LEVEL
    target_with_build: float | None = None
    target_of_build: float | None = None
    index: str | None = None  # of ours, if not BruteForce
    dtype: str = "float32"  # as nearwise is given it; peers get float32, converted beforehand, or float64
    queries: int | None = None  # only the first so many
    one_at_a_time: bool = False
    quick: bool = False
    charted: bool = False


def search(name, load, k=10, metric=None, **fields):
    return Case(name, "search", load, {"k": k, **(metric or {})}, **fields)


def gaussian(rows, columns, queries):
    return f"Gaussian {rows:,} x {columns:,}", data.gaussian(rows, columns, queries)


WORDS = ("word vectors", data.word_vectors)
IMAGES = [
    search("MNIST", data.mnist, charted=True),
    search("MNIST, uint8", data.mnist, dtype="uint8"),
    search("Fashion-MNIST", data.fashion_mnist, charted=True),
    search("Fashion-MNIST / 255", data.scaled_fashion_mnist),
    search("photograph patches", data.patches),
]
VECTORS = [
    WORDS,
    ("descriptors", data.descriptors),
    gaussian(200_000, 24, 5000),
    gaussian(200_000, 96, 5000),
    gaussian(50_000, 384, 2000),
    gaussian(30_000, 1536, 2000),
]
ONE_QUERY = [("MNIST", data.mnist), WORDS, ("descriptors", data.descriptors), gaussian(50_000, 384, 200)]
METRICS = [
    ({"metric": "cosine"}, ("sklearnex", "faiss", "faiss-blas"), 5000),
    ({"metric": "inner_product"}, ("faiss", "faiss-blas"), 5000),
    ({"metric": "manhattan"}, ("faiss", "sklearnex", "sklearn"), 500),
    ({"metric": "chebyshev"}, ("faiss", "sklearnex", "sklearn"), 500),
    ({"metric": "minkowski", "p": 3}, ("faiss", "sklearnex", "sklearn"), 48),
]


def matrix(rows, columns, queries, **fields):
    name = f"matrix, {queries:,} x {rows:,} in {columns} columns" + (", float64" if "dtype" in fields else "")
    peers = ("sklearn", "scipy") if "dtype" in fields else ("faiss", "sklearn", "scipy")
    return Case(name, "matrix", data.gaussian(rows, columns, queries), peers=peers, target=1, **fields)


def topk(rows, length, k, **fields):
    name = f"top {k} of {rows:,} x {length:,}"
    return Case(name, "topk", data.gaussian(1, length, rows), {"k": k}, ("faiss", "numpy"), **fields)


BRUTE_FORCE_CASES = [
    *(replace(case, target=8, target_with_build=4) for case in IMAGES),
    *(
        search(name, load, target=3, target_with_build=2, charted=True, quick="x 384" in name or "word" in name)
        for name, load in VECTORS
    ),
    *(search(f"word vectors, {t}", WORDS[1], dtype=t, target=3, target_with_build=2) for t in ("float16", "float64")),
    *(search(f"{name}, k=100", load, 100, target=2) for name, load in VECTORS),
    *(
        search(f"{name}, one query", load, peers=("faiss", "faiss-panorama"), target=2, queries=200, one_at_a_time=True)
        for name, load in ONE_QUERY
    ),
    *(
        search(f"word vectors, {metric['metric']}", WORDS[1], metric=metric, peers=peers, queries=queries)
        for metric, peers, queries in METRICS
    ),
    search("categories, hamming", data.categories(20_000, 64, 500), metric={"metric": "hamming"}, peers=("sklearn",)),
    Case(
        "descriptors, radius", "radius", data.descriptors, {"r": 250}, ("faiss", "faiss-blas", "sklearn"), queries=2000
    ),
    search("10 tight clusters, 50,000 x 64", data.clusters(50_000, 64, 2000, 10, 0.003)),
    search(*gaussian(200_000, 3, 2000)),
    search(*gaussian(200_000, 12, 2000)),
    *(
        search(f"{name}, {queries:,} queries", load, target_with_build=LEVEL, quick=queries == 1000)
        for rows, columns, queries in [(100, 16, 100), (1000, 32, 10), (1000, 32, 1000), (5000, 128, 100)]
        for name, load in [gaussian(rows, columns, queries)]
    ),
    *(
        search(f"{name}, one query", load, peers=("faiss",), one_at_a_time=True, quick="128" in name)
        for name, load in [gaussian(100, 16, 200), gaussian(5000, 128, 200)]
    ),
    *(
        search(f"{name}, 20,000 queries, k=1", load, 1)
        for name, load in [gaussian(100, 8, 20_000), gaussian(1000, 16, 20_000), gaussian(3000, 3, 20_000)]
    ),
    matrix(100, 8, 100),
    matrix(4000, 16, 4000),
    matrix(4000, 128, 4000, quick=True),
    matrix(2000, 784, 2000),
    matrix(200_000, 64, 1),
    matrix(4000, 128, 4000, dtype="float64"),
    topk(2000, 20_000, 10, target=1.3, quick=True),
    topk(2000, 20_000, 500, target=3, quick=True),
    topk(2, 10_000_000, 10),
    topk(500_000, 50, 5),
]

TREE_PEERS = ("flannrust", "pykdtree", "quitefastmst", "napf", "scipy")
LIDAR = data.table("lidar_lonestar", 200_000, transform=data.centred)
CITIES = data.table("geonames_cities500", 80_000)
MILLION = data.uniform(1_000_000, 3, 500_000)
LETTER = data.table("letter", 5000)
TABLES = [
    ("letter, 16 columns", LETTER),
    ("diamonds, 9 columns", data.table("diamonds", 10_000, transform=data.standardised)),
    ("30 clusters, 50,000 x 10", data.clusters(50_000, 10, 5000, 30, 0.17)),
    ("a 5-dimensional surface, 50,000 x 30", data.curved(50_000, 30, 5000, 5)),
]


def tree(name, load, k=10, dtype="float64", target=2.5, peers=TREE_PEERS[:3], target_of_build=2, **fields):
    options = {"dtype": dtype, "target": target, "peers": peers, "target_of_build": target_of_build, **fields}
    return search(f"KDTree: {name}, {dtype}, k={k}", load, k, index="KDTree", **options)


def ball_tree(name, load, **fields):
    options = {"index": "BallTree", "peers": ("sklearn-ball",), "dtype": "float64", "target": 10, "target_of_build": 3}
    return search(f"BallTree: {name}", load, **options, **fields)


def tree_job(job, name, load, parameters, peers, target):
    return Case(f"KDTree: {name}", job, load, parameters, peers, target, index="KDTree", dtype="float64")


def drop_in(call, **options):
    name, target = f"drop-in: {call}{', periodic' * bool(options)}", 1 if "at a time" in call else 2
    load = data.uniform(100_000, 3, 50_000)
    return Case(name, "drop-in", load, {"call": call, **options}, ("scipy",), target, dtype="float64")


TREE_CASES = [
    tree("LiDAR", LIDAR, peers=TREE_PEERS, charted=True),
    *(
        tree("LiDAR", LIDAR, k, dtype)
        for k, dtype in [(1, "float64"), (100, "float64"), (1, "float32"), (10, "float32")]
    ),
    tree("LiDAR, shuffled queries", data.table("lidar_lonestar", 200_000, True, data.centred)),
    *(tree("range scan", data.table("scan_rs1", 40_000), k, "float32") for k in (1, 10, 100)),
    *(tree("cities", CITIES, k, charted=k == 10) for k in (1, 10, 100)),
    tree("a million uniform", MILLION, 1, "float32", 4),
    tree("a million uniform", MILLION, 10, "float64", 4, charted=True),
    tree("ten million uniform", data.uniform(10_000_000, 3, 200_000), 10, "float32", 4, TREE_PEERS[:1]),
    tree("a thousand uniform", data.uniform(1000, 3, 1000), 10, "float64", LEVEL, TREE_PEERS, LEVEL, quick=True),
    tree("LiDAR, one query", LIDAR, 1, "float64", 1, ("flannrust", "scipy"), None, one_at_a_time=True, queries=200),
    tree_job("self", "LiDAR, self-query", LIDAR, {"k": 10}, TREE_PEERS[:3], 2.5),
    tree_job("radius", "LiDAR, radius", LIDAR, {"r": 0.1}, ("flannrust", "napf", "scipy"), 3),
    tree_job("radius", "a million uniform, radius", MILLION, {"r": 0.015}, ("flannrust", "napf"), 3),
    ball_tree("LiDAR", LIDAR, queries=50_000),
    ball_tree(
        "cities, haversine", data.table("geonames_cities500", 10_000, True, np.radians), metric={"metric": "haversine"}
    ),
    ball_tree("letter", LETTER),
    *(
        search(
            f"Index: {name}",
            load,
            5,
            index="Index",
            peers=("sklearnex", "faiss-blas", *TREE_PEERS[:3]),
            target=2,
            target_with_build=2,
        )
        for name, load in TABLES
    ),
    *map(drop_in, DROP_IN_CALLS),
    drop_in("query, k=10, all workers", boxsize=1),
]


def learning(name, load, job="classify", peers=("sklearn", "sklearnex"), **fields):
    return Case(name, job, load, peers=peers, dtype="float64", **fields)


LEARNING_CASES = [
    *(
        learning(f"classifier: {name}", load, target=2, target_with_build=2, quick="150" in name)
        for name, load in [gaussian(150, 4, 50), ("letter", LETTER), ("a million uniform", MILLION), WORDS]
    ),
    *(
        learning(f"classifier: {name}, one row", load, peers=("sklearn",), target=20, queries=200, one_at_a_time=True)
        for name, load in [gaussian(150, 4, 200), ("letter", LETTER), ("LiDAR", LIDAR)]
    ),
    *(
        learning(f"tune_k, 30 values, 5 folds: {name}", load, "tune", ("sklearn",), parameters=options, target=50)
        for name, load, options in [
            (*gaussian(2000, 64, 1), {}),
            ("letter", LETTER, {}),
            ("diamonds", TABLES[1][1], {}),
            ("letter, scaled", LETTER, {"scale": "standard"}),
        ]
    ),
]
