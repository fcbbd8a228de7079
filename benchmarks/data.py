"""The benchmarks' data. Each loader returns rows and queries, or raises Absent."""

import gzip
import importlib.util
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


class Absent(Exception):
    """Says what is missing, and how to get it."""


def imported(name):
    if not importlib.util.find_spec(name.partition(".")[0]):
        raise Absent(f"{name} is not installed")
    return importlib.import_module(name)


def unchanged(X):
    return X


def _archive(folder, name):
    if folder is None or not (folder / name).exists():
        raise Absent(f"needs {name} in the folder given by --data-dir (see docs/performance.md)")
    with np.load(folder / name) as archive:
        return {key.lower(): archive[key] for key in archive}


def _split(rows, queries):
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[queries:], rows[:queries]


def _photographs():
    if not importlib.util.find_spec("sklearn"):
        raise Absent("needs scikit-learn, which ships the photographs")
    from sklearn.datasets import load_sample_images

    return load_sample_images().images


def mnist(folder):
    archive = _archive(folder, "mnist.npz")
    return archive["x_train"].reshape(-1, 784), archive["x_test"].reshape(-1, 784)


def fashion_mnist(folder):
    names = [f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
    for place in (folder, DEBIAN_FASHION):
        if place and (place / names[0]).exists():
            files = (gzip.decompress((place / name).read_bytes()) for name in names)
            return tuple(np.frombuffer(file, np.uint8, offset=16).reshape(-1, 784) for file in files)
    raise Absent(f"needs Debian's dataset-fashion-mnist, or {' and '.join(names)} in --data-dir")


def scaled_fashion_mnist(folder):
    """Pixels from 0 to 1, which no longer fit bytes."""
    return tuple(rows / np.float32(255) for rows in fashion_mnist(folder))


def word_vectors(folder):
    if package := importlib.util.find_spec("wordllama"):
        from safetensors.numpy import load_file

        (vectors,) = load_file(Path(package.origin).parent / "weights/l2_supercat_256.safetensors").values()
        return _split(vectors, 5000)
    try:
        return _split(_archive(folder, "wordllama_256.npz")["x"], 5000)
    except Absent as absent:
        raise Absent(f"needs `pip install wordllama`, or else {absent}") from None


def pixels(folder):
    return _photographs()[0].reshape(-1, 3), None


def patches(folder):
    """Colour patches of 16 x 16 pixels."""
    windows = [sliding_window_view(image, (16, 16, 3))[::3, ::3].reshape(-1, 768) for image in _photographs()]
    return _split(np.concatenate(windows), 3000)


def descriptors(folder):
    """Dense descriptors in the manner of SIFT: 4 x 4 cells of 8 gradient directions, as bytes."""
    found = []
    for image in _photographs():
        down, across = np.gradient(image.mean(axis=2))
        direction = (np.arctan2(down, across) / np.pi * 4 % 8).astype(int)
        votes = np.hypot(down, across)[..., None] * (direction[..., None] == np.arange(8))
        cells = sliding_window_view(votes, (4, 4), axis=(0, 1))[::2, ::2].sum(axis=(3, 4))
        found.append(sliding_window_view(cells, (7, 7), axis=(0, 1))[..., ::2, ::2].reshape(-1, 128))
    rows = np.concatenate(found)
    rows *= 512 / (np.linalg.norm(rows, axis=1, keepdims=True) + 1)
    return _split(rows.clip(0, 255).astype(np.uint8), 5000)


def gaussian(rows, columns, queries):
    def load(folder):
        rng = np.random.default_rng(0)
        return rng.standard_normal((rows, columns), np.float32), rng.standard_normal((queries, columns), np.float32)

    return load


def clusters(rows, columns, queries, count, spread):
    def load(folder):
        rng = np.random.default_rng(0)
        centres = rng.standard_normal((count, columns))[rng.integers(0, count, rows + queries)]
        return _split(centres + spread * rng.standard_normal(centres.shape), queries)

    return load


def categories(rows, columns, queries):
    return lambda folder: _split(np.random.default_rng(0).integers(0, 4, (rows + queries, columns)), queries)


def table(name, queries, shuffled=False, transform=None):
    """Rows from an archive, of which some become the queries. Both keep the source's order unless shuffled."""

    def load(folder):
        rows = _archive(folder, f"{name}.npz")["x"].astype(float)
        rows = transform(rows) if transform else rows
        order = np.random.default_rng(0).permutation(len(rows))
        return rows[np.sort(order[queries:])], rows[order[:queries] if shuffled else np.sort(order[:queries])]

    return load


def centred(rows):
    """Map coordinates would merge in float32."""
    return rows - rows.mean(axis=0)


def standardised(rows):
    return centred(rows) / rows.std(axis=0)


def uniform(rows, columns, queries):
    return lambda folder: np.split(np.random.default_rng(0).random((rows + queries, columns)), [rows])


def curved(rows, columns, queries, intrinsic):
    """A surface of few dimensions among many columns."""

    def load(folder):
        rng = np.random.default_rng(0)
        places, waves = rng.random((rows + queries, intrinsic)), rng.normal(0, 2, (intrinsic, columns))
        return np.split(np.sin(places @ waves), [rows])

    return load
