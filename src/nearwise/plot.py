"""Pictures of what neighbours do. Each function draws on the Axes given, or on a new one, and returns it.

They need matplotlib: ``pip install "nearwise[plot]"``.
"""

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearwise._arguments import as_count
from nearwise._arrays import Array
from nearwise._labels import column_labels
from nearwise._metrics import METRICS
from nearwise._random import Seed, as_random
from nearwise._rows import as_rows, check_values
from nearwise.distances import pairwise_distances
from nearwise.indexes import Index

try:
    import matplotlib
    from matplotlib import ticker
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("nearwise.plot needs matplotlib: pip install matplotlib") from error

if TYPE_CHECKING:
    from nearwise.cluster import KMeans
    from nearwise.learn import TuningResult

__all__ = ["decision_boundary", "distance_concentration", "error_curve", "kmeans_steps", "voronoi"]

_MARGIN = 0.06  # of the points' extent
_WASH = 0.25  # the opacity of regions
_MOST_NAMED_CLASSES = 12


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _plane_points(X: ArrayLike) -> Array:
    points = as_rows(X, "X")
    if points.shape[1] != 2 or not len(points):
        raise ValueError(f"X must have some rows of 2 columns to be drawn, but has shape {points.shape}")
    check_values(X, points, "X", METRICS["euclidean"], None)
    return points.astype(np.float64)


class _Grid:
    """The middles of the pixels of a picture that covers some points."""

    def __init__(self, points: Array, resolution: int) -> None:
        self._size, spans = as_count(resolution, "resolution", 2), np.ptp(points, axis=0)
        margins = _MARGIN * np.where(spans > 0, spans, spans.max() or 1)
        low, high = points.min(axis=0) - margins, points.max(axis=0) + margins
        self._extent = (low[0], high[0], low[1], high[1])
        middles = low + (np.arange(self._size)[:, None] + 0.5) / self._size * (high - low)
        self.points = np.stack(np.meshgrid(*middles.T), axis=-1).reshape(-1, 2)

    def show(self, ax: Axes, values: Array, **options: Any) -> None:
        pixels = values.reshape(self._size, self._size, *values.shape[1:])
        ax.imshow(pixels, extent=self._extent, origin="lower", **{"aspect": "auto", **options})

    def show_regions(self, ax: Axes, regions: Array, colours: Array, aspect: str) -> None:
        """Washed with their colours, and darker where two meet."""
        square, pixels = regions.reshape(self._size, -1), colours[regions] * [1, 1, 1, _WASH]
        borders = (np.diff(square, axis=0, prepend=square[:1]) != 0) | (np.diff(square, prepend=square[:, :1]) != 0)
        pixels[borders.ravel()] = (0.2, 0.2, 0.2, 0.9)
        self.show(ax, pixels, aspect=aspect)


def _colours(count: int) -> Array:
    palette = matplotlib.colormaps["tab10" if count <= 10 else "tab20"]
    return np.asarray(palette(np.arange(count) % palette.N))


def _dot_size(points: Array) -> float:
    return float(np.clip(6000 / len(points), 2, 24))


def _dots(ax: Axes, points: Array, **options: Any) -> Any:
    return ax.scatter(points[:, 0], points[:, 1], **options)


def _name_axes(ax: Axes, X: ArrayLike) -> None:
    if (labels := column_labels(X)) is not None:
        ax.set(xlabel=str(labels[0]), ylabel=str(labels[1]))


def _scatter_classes(ax: Axes, points: Array, y: ArrayLike, classes: Array) -> None:
    labels = np.ravel(np.asarray(y))
    if len(labels) != len(points):
        raise ValueError(f"y must have a label for each of the {len(points)} rows of X, but has {len(labels)}")
    for label, colour in zip(classes, _colours(len(classes)), strict=True):
        _dots(
            ax,
            points[labels == label],
            s=_dot_size(points),
            color=colour,
            edgecolors="white",
            linewidths=0.4,
            label=str(label),
        )
    if len(classes) <= _MOST_NAMED_CLASSES:
        ax.legend()


def decision_boundary(
    estimator: Any, X: ArrayLike, y: ArrayLike | None = None, *, ax: Axes | None = None, resolution: int = 500
) -> Axes:
    """What a fitted classifier, regressor or k-means model of two columns predicts around the rows of ``X``.

    The rows are coloured by ``y``, or else by their predictions.
    """
    points = _plane_points(X)
    grid, y = _Grid(points, resolution), estimator.predict(X) if y is None else y
    predicted, ax = np.asarray(estimator.predict(grid.points)), _axes(ax)
    if predicted.size != len(grid.points):
        raise ValueError("the estimator must have one output to be drawn")
    if predicted.dtype.kind == "f" and not hasattr(estimator, "classes_"):
        values = np.ravel(np.asarray(y, float))
        limits: dict[str, Any] = {"vmin": values.min(), "vmax": values.max()}
        grid.show(ax, predicted.ravel(), alpha=0.6, **limits)
        dots = _dots(ax, points, s=_dot_size(points), c=values, edgecolors="white", linewidths=0.4, **limits)
        ax.figure.colorbar(dots, ax=ax)
    else:
        classes = np.union1d(predicted, np.asarray(y))
        grid.show_regions(ax, classes.searchsorted(predicted.ravel()), _colours(len(classes)), "auto")
        _scatter_classes(ax, points, y, classes)
    _name_axes(ax, X)
    return ax


def voronoi(
    X: ArrayLike, y: ArrayLike | None = None, *, ax: Axes | None = None, resolution: int = 600, **options: Any
) -> Axes:
    """The region that is nearest to each row of ``X``, coloured by ``y`` if given. The options are `Index`'s."""
    points = _plane_points(X)
    grid, colours = _Grid(points, resolution), _colours(len(points))
    regions, ax = Index(points, **options).query(grid.points).indices[:, 0], _axes(ax)
    if y is None:
        _dots(ax, points, s=_dot_size(points) / 2, c="black")
    else:
        classes, codes = np.unique(np.ravel(np.asarray(y)), return_inverse=True)
        _scatter_classes(ax, points, y, classes)
        colours = _colours(len(classes))[codes]
    grid.show_regions(ax, regions, colours, "equal")
    _name_axes(ax, X)
    return ax


def error_curve(result: "TuningResult", *, ax: Axes | None = None) -> Axes:
    """The training and validation error against k, from `tune_k`. Other scores are drawn as they are."""
    ax, name, offset, sign = _axes(ax), result.scoring, 0, 1
    if name.endswith("accuracy"):
        name, offset, sign = name.replace("accuracy", "error_rate"), 1, -1
    elif name.startswith("neg_"):
        name, sign = name.removeprefix("neg_"), -1
    ax.plot(result.k, offset + sign * result.train_scores, label="training")
    (line,) = ax.plot(result.k, offset + sign * result.scores, label="validation")
    ax.scatter(
        result.best_k, offset + sign * result.best_score, color=line.get_color(), label=f"best: k = {result.best_k}"
    )
    ax.set(xlabel="k, the number of neighbours", ylabel=name.replace("_", " "))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.legend()
    return ax


def kmeans_steps(
    model: "KMeans", X: ArrayLike, *, step: int | None = None, ax: Axes | None = None, resolution: int = 500
) -> Axes:
    """Fit a copy of the model from one start, and draw its clusters after ``step`` steps, or at the end.

    Each centre leaves a trail, from the first step on.
    """
    points, trail = _plane_points(X), list[Array]()
    steps = model.max_iter if step is None else as_count(step, "step")

    def follow(centres: Array) -> bool:
        trail.append(centres)
        return len(trail) >= steps

    fitted = copy.deepcopy(model).set_params(n_init=1, callback=follow)
    labels, grid, colours = fitted.fit_predict(points), _Grid(points, resolution), _colours(model.n_clusters)
    ax = _axes(ax)
    grid.show_regions(ax, fitted.predict(grid.points), colours, "equal")
    _dots(ax, points, s=_dot_size(points) / 2, c=colours[labels], linewidths=0)
    ax.plot(*np.transpose(trail, (2, 0, 1)), color="black", linewidth=1, marker=".", markersize=3)
    _dots(ax, trail[-1], s=90, c=colours, edgecolors="black", zorder=3)
    ax.set_title(f"step {len(trail)}: inertia {fitted.inertia_:.4g}")
    _name_axes(ax, X)
    return ax


def distance_concentration(
    dimensions: Iterable[int] = (2, 10, 100, 1000), *, rows: int = 500, random_state: Seed = 0, ax: Axes | None = None
) -> Axes:
    """How the distances among uniform random points crowd around their mean as the dimensions grow."""
    source, ax = as_random(random_state), _axes(ax)
    pairs = np.triu_indices(as_count(rows, "rows", 3), 1)
    for count in dimensions:
        distances = pairwise_distances(source.random((rows, as_count(count, "dimensions"))))[pairs]
        label = f"{count:,} dimension{'s' * (count > 1)}"
        ax.hist(distances / distances.mean(), 80, density=True, histtype="stepfilled", alpha=0.55, label=label)
    ax.set(xlabel="distance between two points, over the mean distance", ylabel="density", xlim=(0, 2))
    ax.legend()
    return ax
