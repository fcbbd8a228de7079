"""The public indexes. They take the same arguments and give the same answers, and differ only in speed."""

from nearwise._metrics import Metric
from nearwise.indexes._choice import choose_source
from nearwise.indexes._scan import Scan
from nearwise.indexes._stock import Source, Stock
from nearwise.indexes._tree import Tree
from nearwise.indexes.base import BaseIndex


class Index(BaseIndex):
    """An exact index that chooses how to search by what its rows are like.

    Its ``algorithm`` tells what it chose. Answers never depend on that.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows to search among, in any real dtype and layout.
    metric : str, default "euclidean"
        One of "euclidean" ("l2"), "sqeuclidean", "manhattan" ("l1", "cityblock"), "chebyshev",
        "minkowski", "cosine", "inner_product" (the distance is the negated product), "hamming",
        "seuclidean", "mahalanobis", "haversine" (latitude and longitude in radians, and an angle
        out) and "great_circle" (degrees in, metres out).
    p : float, default 2
        The power of the Minkowski metric, at least 1.
    V : array-like of shape (d,), optional
        For "seuclidean": each column's variance. That of ``X`` by default.
    VI : array-like of shape (d, d), optional
        For "mahalanobis": the inverse covariance matrix. That of ``X`` by default.
    boxsize : float or array-like of shape (d,), optional
        Makes columns periodic, except those whose size is 0. Rows and queries are wrapped into the box.
    leaf_size : int, optional
        For a tree: the rows in a leaf, rounded up to a multiple of 32, and at most 4,096. It affects only speed.
    copy : bool, default True
        With False the index borrows ``X``, which must then not change.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> index.query([5, 8], k=2).indices
    array([2, 1])
    >>> index.query_pairs(5)
    array([[0, 1],
           [1, 2]])
    """

    def _make_source(self, stock: Stock) -> Source:
        return choose_source(stock, self._settings.leaf_size)


class BruteForce(BaseIndex):
    """The index for many columns: it screens every row with cheap bounds, and measures only those that could win.

    It takes the arguments of `Index`.
    """

    def _make_source(self, stock: Stock) -> Source:
        return Scan(stock)


class _TreeIndex(BaseIndex):
    def _check_metric(self, metric: Metric) -> None:
        if metric.is_product:
            raise ValueError(
                f"metric {metric.name!r} is not one that a {type(self).__name__} can bound: "
                'use BruteForce or Index, or in an estimator algorithm="brute" or "auto"'
            )


class KDTree(_TreeIndex):
    """The index for few columns: it splits along columns, and bounds its rows by boxes.

    It takes the arguments of `Index`, and any metric but "inner_product".
    """

    def _make_source(self, stock: Stock) -> Source:
        return Tree(stock, "kd_tree", self._settings.leaf_size)


class BallTree(_TreeIndex):
    """An index that splits along the directions in which its rows spread, and bounds them by balls.

    It takes the arguments of `Index`, and any metric but "inner_product".
    """

    def _make_source(self, stock: Stock) -> Source:
        return Tree(stock, "ball_tree", self._settings.leaf_size)


KINDS: dict[str, type[BaseIndex]] = {kind.__name__: kind for kind in (Index, BruteForce, KDTree, BallTree)}
