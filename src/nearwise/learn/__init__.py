"""Learning from neighbours."""

from nearwise.learn._voting import Explanation
from nearwise.learn.classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from nearwise.learn.regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from nearwise.learn.tuning import TuningResult, tune_k
from nearwise.learn.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)

__all__ = [
    "Explanation",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "TuningResult",
    "kneighbors_graph",
    "radius_neighbors_graph",
    "tune_k",
]
