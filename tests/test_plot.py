"""The pictures show what the models say."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import nearwise as nw

X = np.random.default_rng(0).random((60, 2)) * [4, 1]
Y = np.where(X[:, 0] < 2, "left", "right")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_regions_have_their_classes_colours(ax):
    frame = pd.DataFrame(X, columns=["length", "width"])
    assert nw.plot.decision_boundary(nw.KNeighborsClassifier().fit(frame, Y), frame, Y, ax=ax, resolution=50) is ax
    for column, dots in zip((0, -1), ax.collections, strict=True):
        assert (ax.images[0].get_array()[:, column, :3] == dots.get_facecolor()[0, :3]).all()
    assert (ax.get_xlabel(), [text.get_text() for text in ax.get_legend().texts]) == ("length", ["left", "right"])


def test_a_regressor_is_drawn_the_right_way_up(ax):
    nw.plot.decision_boundary(nw.KNeighborsRegressor(scale="minmax").fit(X, X[:, 1]), X, ax=ax, resolution=20)
    image = ax.images[0]
    assert (image.origin, image.get_array()[0].max() < 0.5 < image.get_array()[-1].min()) == ("lower", True)


@pytest.mark.parametrize("y", [None, ["a", "b"]])
def test_a_voronoi_border_lies_half_way(ax, y):
    pixels = nw.plot.voronoi([[0, 0], [1, 0]], y, ax=ax, resolution=40).images[0].get_array()
    assert set(np.nonzero(pixels[..., 3] > 0.5)[1]) == {20}


def test_the_error_curve():
    pyplot.switch_backend("agg")
    result = nw.tune_k(nw.KNeighborsClassifier(), X, Y)
    ax = result.plot()
    pyplot.close(ax.figure)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [1 - result.train_scores, 1 - result.scores])
    assert ax.get_ylabel() == "error rate"


def test_kmeans_trails_end_at_that_steps_centres(ax):
    model = nw.KMeans(3, init=X[:3])
    ends = [line.get_xydata()[-1] for line in nw.plot.kmeans_steps(model, X, step=2, ax=ax, resolution=20).lines]
    assert not hasattr(model, "labels_")
    np.testing.assert_array_equal(ends, model.set_params(max_iter=2).fit(X).cluster_centers_)


def test_distances_concentrate(ax):
    few, many = (
        np.ptp(patch.get_xy()[:, 0]) for patch in nw.plot.distance_concentration([2, 500], rows=60, ax=ax).patches
    )
    assert many < few / 5


def test_only_two_columns_are_drawn(ax):
    with pytest.raises(ValueError, match="2 columns"):
        nw.plot.voronoi(np.zeros((4, 3)), ax=ax)
