"""Classifies MNIST's 10,000 test digits by their nearest training digit: ``python mnist.py [mnist.npz]``.

Without a file, scikit-learn fetches the digits from OpenML. MNIST is by LeCun, Cortes and Burges, and 3.09% is the
published error of this method.
"""

import sys
import time

import numpy as np

import nearwise as nw


def load_mnist(path: str | None) -> list[np.ndarray]:
    """The training images and labels, and the test images and labels. An image is a row of 784 bytes."""
    if path is None:
        from sklearn.datasets import fetch_openml

        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False, parser="liac-arff")
        X, y = X.astype(np.uint8), y.astype(int)
        return [X[:60_000], y[:60_000], X[60_000:], y[60_000:]]
    with np.load(path) as archive:
        arrays = {name.lower(): archive[name] for name in archive}
    return [one for part in ("train", "test") for one in (arrays[f"x_{part}"].reshape(-1, 784), arrays[f"y_{part}"])]


if __name__ == "__main__":
    X_train, y_train, X_test, y_test = load_mnist(sys.argv[1] if len(sys.argv) > 1 else None)
    start = time.perf_counter()
    predicted = nw.KNeighborsClassifier(1).fit(X_train, y_train).predict(X_test)
    seconds = time.perf_counter() - start
    errors = (predicted != y_test).sum()
    print(f"{errors} errors in {len(y_test):,} digits ({errors / len(y_test):.2%}), in {seconds:.2f} s")
