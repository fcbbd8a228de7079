"""What every neighbours estimator shares: fitting its finder, and reading queries."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from nearwise import _sklearn
from nearwise._arguments import as_n_jobs
from nearwise._arrays import Array
from nearwise._estimator import Estimator, as_samples
from nearwise._metrics import METRICS, is_product
from nearwise._rows import check_values
from nearwise.learn._features import Features, Table
from nearwise.learn._finders import Finder, Found, IndexFinder, check_distances
from nearwise.learn._frames import is_frame, row_labels
from nearwise.learn._metric_choice import PLACE_METRICS, MetricChoice
from nearwise.learn._scaling import SCALES

Method = TypeVar("Method", bound=Callable[..., Any])

CHUNK_VALUES = 1 << 22  # neighbours, or features that had to be made: enough queries to be worth sorting

PARAMETERS = """algorithm : "auto", "brute", "kd_tree" or "ball_tree", default "auto"
    leaf_size : int, default 30
        Neither changes any answer.
    metric : str or callable, default "minkowski"
        Any of `Index`'s; "precomputed", for which ``X`` holds distances to the training rows, dense or as a
        sparse graph; or, far more slowly, another of SciPy's names or a function of two rows.
    p : float, default 2
    metric_params : dict, optional
        ``V``, ``VI`` or ``boxsize`` as for `Index`, Minkowski weights ``w``, or a function's keywords.
    scale : None, "standard", "minmax" or "robust", default None
        Put the numeric columns on one scale, as found from the training rows. A DataFrame's categorical and text
        columns become one-hot features, which are not scaled.
    n_jobs : int, optional
        The number of threads, as in joblib. All usable cores by default."""

RERANKING = """rerank : callable or compiled function, optional
    shortlist : int, default 50
        A second distance, as for `rerank`, that orders so many rows found by ``metric``. It is given the features
        as scaled and encoded. The search is approximate under it.
    """


class _UnlessPrecomputed:
    """A method that is absent under that metric, whose matrix has a column for each row and so cannot grow."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is not None and "precomputed" in (model.metric, getattr(model, "effective_metric_", None)):
            raise AttributeError(f"{self._method.__name__} is not available with metric 'precomputed'")
        return self._method.__get__(model, owner)


def unless_precomputed(method: Method) -> Method:
    return cast("Method", _UnlessPrecomputed(method))


class NeighborsBase(Estimator):
    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    scale: str | None
    n_jobs: int | None
    n_samples_fit_: int
    _finder: Finder
    _choice: MetricChoice
    _features: Features
    _table: Table | None  # the training rows as given, where more rows would change how all are treated
    _row_labels: Array | None
    _plain_row: tuple[int] | None = None  # the shape of a query that the index can take as it is
    _may_be_negative: bool  # a distance

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        shared = inspect.cleandoc(RERANKING * ("rerank" in cls._parameter_names()) + PARAMETERS)
        cls.__doc__ = cls.__doc__ and inspect.cleandoc(cls.__doc__).replace("{shared parameters}", shared)

    def _fit_rows(self, X: Any, learn_targets: Callable[[int], dict[str, Any]] = lambda count: {}) -> None:
        """Nothing changes until all has gone well. ``learn_targets`` returns further attributes."""
        choice, n_jobs = MetricChoice.resolve(self.metric, self.p, self.metric_params), as_n_jobs(self.n_jobs)
        self._check_parameters(choice)
        if choice.is_precomputed:
            features, table = Features(None, {}, None), Table(_as_distances(X))
            if not 0 < table.numbers.shape[0] == table.numbers.shape[1]:
                raise ValueError(f"a precomputed X must be square, with some rows, but has shape {table.numbers.shape}")
        else:
            features, table = Features.learn(X, self.scale, n_jobs)
            if features.categories and choice.takes_raw_columns:
                raise ValueError(f"X has categorical columns, which metric {choice.metric!r} cannot take")
        attributes = learn_targets(table.numbers.shape[0])
        self.__dict__.update(self._index(choice, features, table), **attributes, _row_labels=row_labels(X))
        self._remember_columns(X, table.numbers.shape[1] + len(features.categories))

    def _index(self, choice: MetricChoice, features: Features, table: Table) -> dict[str, Any]:
        """The attributes that follow from the rows."""
        finder = self._make_finder(choice, features.rows(table), features.changes_rows, self.n_jobs)
        is_plain = isinstance(finder, IndexFinder) and not features.changes_rows
        keeps_table = not (choice.is_precomputed or (is_plain and not choice.learns_from_rows))
        return {
            "_finder": finder,
            "_choice": choice,
            "_features": features,
            "_table": table._replace(numbers=np.array(table.numbers)) if keeps_table else None,
            "_plain_row": table.numbers.shape[1:] if is_plain else None,
            "_may_be_negative": not isinstance(finder, IndexFinder) or is_product(choice.metric),
            "effective_metric_": choice.metric,
            "effective_metric_params_": dict(choice.options),
            "n_samples_fit_": table.numbers.shape[0],
        }

    def _add_rows(self, X: Any, learn_targets: Callable[[int], dict[str, Any]] = lambda count: {}) -> None:
        """As `_fit_rows`, for more rows."""
        more, count = self._read_table(X).numbers, self.n_samples_fit_
        attributes, labels = learn_targets(len(more)), [self._row_labels, row_labels(X)]
        if not len(more):
            return
        if isinstance(self._finder, IndexFinder) and self._table is None:
            attributes.update(_finder=self._finder.with_rows(more), n_samples_fit_=count + len(more))
        else:
            assert self._table is not None
            attributes.update(
                self._index(self._choice, *self._features.extended(self._table, X, self.scale, self.n_jobs))
            )
        if any(part is not None for part in labels):
            numbers = np.arange(count), count + np.arange(len(more))
            parts = [own if given is None else given for given, own in zip(labels, numbers, strict=True)]
            attributes["_row_labels"] = np.concatenate(
                parts, dtype=None if parts[0].dtype.kind == parts[1].dtype.kind else object
            )
        self.__dict__.update(attributes)

    def _make_finder(self, choice: MetricChoice, rows: Any, is_own_copy: bool, n_jobs: int | None) -> Finder:
        return choice.finder(rows, self.algorithm, self.leaf_size, is_own_copy, n_jobs)

    def _check_parameters(self, choice: MetricChoice) -> None:
        if self.scale not in SCALES:
            raise ValueError(f"scale must be None, 'standard', 'minmax' or 'robust', not {self.scale!r}")
        if self.scale is not None and choice.takes_raw_columns:
            raise ValueError(f"scale={self.scale!r} would change what the columns mean to metric {choice.metric!r}")

    def _read(self, X: Any) -> Table | None:
        """Check queries. None stands for the training rows."""
        self._check_fitted()
        return None if X is None else self._read_table(X)

    def _read_table(self, X: Any) -> Table:
        if self._features.categories or is_frame(X):
            if len(shape := X.shape if is_frame(X) else np.asarray(X, object).shape) != 2:
                raise ValueError(f"X must have two dimensions, but has shape {shape}. Reshape your data")
            self._check_columns(X, shape[1])
            return self._read_values(X)
        table = self._read_values(X)
        self._check_columns(X, table.numbers.shape[1])
        return table

    def _read_values(self, X: Any) -> Table:
        metric = self._choice.metric
        table = Table(_as_distances(X)) if metric == "precomputed" else self._features.read(X, self.n_jobs)
        if metric in PLACE_METRICS:  # here, so that an error names X and its own row
            check_values(table.numbers, table.numbers, "X", METRICS[metric], self.n_jobs)
        return table

    def _chunk_rows(self, table: Table, neighbours: float) -> int:
        made = self._features.width(table) if self._features.changes_rows else 0
        return int(CHUNK_VALUES / (neighbours + made + 1)) + 1

    def _queries(self, table: Table | None, chosen: slice | Array = slice(None)) -> Any:
        return None if table is None else self._features.rows(table, chosen)

    @staticmethod
    def _check_mode(mode: str) -> None:
        if mode not in ("connectivity", "distance"):
            raise ValueError(f"mode must be 'connectivity' or 'distance', not {mode!r}")

    def _as_graph(self, found: Found, mode: str) -> Any:
        self._check_mode(mode)
        offsets = found.offsets
        if offsets is None:
            offsets = np.arange(len(found.indices) + 1) * found.indices.shape[1]
        values = found.distances.ravel() if mode == "distance" else np.ones(found.indices.size)
        sparse = importlib.import_module("scipy.sparse")
        graph = sparse.csr_matrix((values, found.indices.ravel(), offsets), (len(offsets) - 1, self.n_samples_fit_))
        return sparse.csr_array(graph) if _sklearn.setting("sparse_interface", None) == "sparray" else graph

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = inputs.sparse = self.metric == "precomputed"
        return tags


def _as_distances(X: Any) -> Any:
    distances = X.tocsr() if hasattr(X, "tocsr") else as_samples(X)
    check_distances(distances)
    return distances
