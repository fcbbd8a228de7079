"""The k-means races."""

import numpy as np

from benchmarks import data
from benchmarks.cases import Case

LEVEL = 1
SEEDS = 4
SETS = {
    "cities": data.table("geonames_cities500", 0),
    "photograph": data.pixels,
    "letter": data.table("letter", 0),
    "diamonds": data.table("diamonds", 0, transform=data.standardised),
    "descriptors": data.descriptors,
    "word vectors": data.word_vectors,
    "MNIST": data.mnist,
    "Fashion-MNIST / 255": data.scaled_fashion_mnist,
    "20 tight clusters, 100,000 x 64": data.clusters(100_000, 64, 0, 20, 0.05),
    **{
        f"Gaussian {rows:,} x {columns}": data.gaussian(rows, columns, 0)
        for rows, columns in [
            (150, 4),
            (500_000, 1),
            (500_000, 3),
            (200_000, 4),
            (200_000, 8),
            (100_000, 32),
            (50_000, 128),
            (20_000, 784),
        ]
    },
}
NARROW = ("sklearn", "sklearnex", "faiss", "mlpack-hamerly")
MANY = ("faiss", "sklearn-elkan")
WIDE = ("sklearn", "sklearnex", "sklearn-elkan")


def with_start(name, k):
    def load(folder):
        X = SETS[name](folder)[0]
        drawn = X[np.random.default_rng(1).permutation(len(X))[: 4 * k]]
        return X, drawn[np.sort(np.unique(drawn, axis=0, return_index=True)[1])[:k]]

    return load


def lloyd(name, k, peers, target, **fields):
    return Case(f"Lloyd, 30 steps: {name}, k={k:,}", "lloyd", with_start(name, k), {}, peers, target, **fields)


def fit(name, k, peers=WIDE[:2], target=4, seeds=SEEDS, **fields):
    title, parameters = (f"KMeans.fit, {seeds} seeds", {"seeds": seeds}) if seeds > 1 else ("KMeans.fit", {})
    return Case(f"{title}: {name}, k={k:,}", "kmeans", with_start(name, k), parameters, peers, target, **fields)


def minibatch(name, k):
    title = f"MiniBatchKMeans.fit, {SEEDS} seeds: {name}, k={k:,}"
    return Case(title, "minibatch", with_start(name, k), {"seeds": SEEDS}, ("sklearn",), 2)


def predict(name, k):
    def load(folder):
        X, start = with_start(name, k)(folder)
        return np.concatenate([start, X[: 3 * k]]), X

    return Case(f"KMeans.predict: {name}, k={k:,}", "assign", load, {"k": k}, ("sklearnex", "sklearn", "faiss"), 2)


KMEANS_CASES = [
    lloyd("Gaussian 500,000 x 1", 8, NARROW[:2], 4),
    lloyd("cities", 8, NARROW, 4),
    lloyd("cities", 1000, ("faiss", "mlpack-dualtree"), 4),
    lloyd("photograph", 64, NARROW, 4, quick=True),
    lloyd("Gaussian 500,000 x 3", 2, NARROW[:2], 4),
    lloyd("Gaussian 200,000 x 4", 4096, ("faiss",), 4),
    lloyd("Gaussian 200,000 x 8", 256, MANY[:1], 3),
    lloyd("diamonds", 8, NARROW, 2),
    lloyd("letter", 26, (*WIDE, "faiss"), 3, quick=True),
    lloyd("Gaussian 100,000 x 32", 256, ("faiss", "sklearn"), 3),
    lloyd("20 tight clusters, 100,000 x 64", 50, WIDE, 3),
    lloyd("Gaussian 50,000 x 128", 2, WIDE, 2),
    lloyd("descriptors", 1024, ("sklearn", "superkmeans"), 3),
    lloyd("word vectors", 256, (*WIDE, "faiss", "superkmeans"), 3),
    lloyd("MNIST", 10, WIDE, 2),
    lloyd("MNIST", 100, (*WIDE, "superkmeans"), 3),
    lloyd("Gaussian 20,000 x 784", 100, WIDE, 3),
    fit("Fashion-MNIST / 255", 100),
    fit("MNIST", 10),
    fit("word vectors", 256),
    fit("letter", 26),
    fit("photograph", 64),
    fit("cities", 8),
    fit("20 tight clusters, 100,000 x 64", 50),
    fit("Gaussian 150 x 4", 3, ("faiss", "mlpack", "sklearn", "sklearnex"), LEVEL, 1, quick=True),
    *(predict(*case) for case in [("photograph", 16), ("photograph", 256), ("cities", 1000), ("letter", 26)]),
    *(predict(*case) for case in [("descriptors", 16), ("word vectors", 256), ("MNIST", 10), ("MNIST", 100)]),
    *(minibatch(*case) for case in [("photograph", 64), ("letter", 26), ("word vectors", 256), ("MNIST", 100)]),
]
