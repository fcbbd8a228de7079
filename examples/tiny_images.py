"""Search among small images, after Torralba, Fergus and Freeman's "80 Million Tiny Images" (2008).

``python tiny_images.py [folder]`` reads Fashion-MNIST (Xiao, Rasul and Vollgraf) from its four files, by default
Debian's ``dataset-fashion-mnist``. It reports accuracy as the collection grows, and saves a sheet of matches.
Needs matplotlib.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

import nearwise as nw

SIDE = 28
SHORTLIST = 50
MOST_SHIFT = 2  # pixels
SHEET = (8, 6)  # queries, and matches of each


def load(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    images, labels = (
        gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()) for name in ("images-idx3", "labels-idx1")
    )
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, SIDE * SIDE), np.frombuffer(
        labels, np.uint8, offset=8
    )


def normalised(images: np.ndarray) -> np.ndarray:
    """To mean 0 and length 1, so that brightness and contrast do not count."""
    centred = images - images.mean(axis=1, keepdims=True, dtype=np.float32)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)


def forgiving(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The least squared distance over the query's small shifts and their mirror images."""
    shifts = sliding_window_view(np.pad(query.reshape(SIDE, SIDE), MOST_SHIFT, "edge"), (SIDE, SIDE))
    variants = normalised(np.concatenate([shifts, shifts[..., ::-1]]).reshape(-1, SIDE * SIDE))
    return nw.pairwise_distances(candidates, variants, "sqeuclidean", n_jobs=1).min(axis=1)


def save_sheet(path: str, queries: np.ndarray, plain: np.ndarray, reranked: np.ndarray) -> None:
    figure = Figure((8, 5.4), layout="constrained")
    axes = figure.subplots(1, 3, width_ratios=[1, SHEET[1], SHEET[1]])
    for ax, tiles, title in zip(
        axes, (queries[:, None], plain, reranked), ("query", "squared distance", "reranked"), strict=True
    ):
        ax.imshow(np.block([[tile.reshape(SIDE, SIDE) for tile in row] for row in tiles]), "gray_r")
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(path)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    (images, labels), (queries, truth) = load(folder, "train"), load(folder, "t10k")
    X, Q = normalised(images), normalised(queries)
    mirrored = Q.reshape(-1, SIDE, SIDE)[..., ::-1].reshape(Q.shape)
    print("images  nearest  reranked")
    for size in (len(X) // 100, len(X) // 10, len(X)):
        index = nw.Index(X[:size], metric="sqeuclidean")
        plain, of_mirrored = (index.query(rows, SHORTLIST).indices for rows in (Q, mirrored))
        reranked = nw.rerank(X[:size], Q, np.hstack([plain, of_mirrored]), forgiving, SHEET[1]).indices
        print(f"{size:>6,}", *(f"{(labels[found[:, 0]] == truth).mean():8.1%}" for found in (plain, reranked)))
    save_sheet(
        "matches.png", queries[: SHEET[0]], *(images[found[: SHEET[0], : SHEET[1]]] for found in (plain, reranked))
    )
