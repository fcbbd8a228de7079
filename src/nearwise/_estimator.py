"""scikit-learn's estimator protocol: parameters, tags, routing, feature names and output containers."""

import copy
import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from nearwise import _sklearn
from nearwise._arrays import Array
from nearwise._labels import check_labels, column_labels
from nearwise._rows import as_rows
from nearwise._version import FORMAT_VERSION, check_format

_ROUTED_METHODS = ("fit", "partial_fit", "score")
_CONTAINERS = ("default", "pandas", "polars")


@functools.cache
def _defaults(method: Callable[..., Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return {one.name: one.default for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def _requester(method: str) -> Callable[..., Any]:
    def set_request(self: "Estimator", **aliases: bool | str | None) -> "Estimator":
        """Say which metadata a scikit-learn meta-estimator should pass to this method, and under what name."""
        if not _sklearn.setting("enable_metadata_routing", False):
            raise RuntimeError("requests need sklearn.set_config(enable_metadata_routing=True)")
        routing = self.get_metadata_routing()
        for name, alias in aliases.items():
            if name not in getattr(routing, method).requests:
                raise TypeError(f"{type(self).__name__}.{method} takes no metadata named {name!r}")
            getattr(routing, method).add_request(param=name, alias=alias)
        self._metadata_request = routing
        return self

    return set_request


def as_samples(X: Any) -> Array:
    """`as_rows`, with the phrases added to its errors by which scikit-learn's checks and users know them."""
    try:
        return as_rows(X, "X")
    except (TypeError, ValueError) as error:
        if str(error).endswith("not complex data"):
            raise ValueError(f"Complex data not supported: {error}") from None
        if str(error) == "X has no columns":
            raise ValueError(f"{error}: 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required.") from None
        if str(error).startswith("X must have two dimensions"):
            raise ValueError(f"Reshape your data. {error}") from None
        if str(error).startswith("X must hold real numbers, but has"):
            raise TypeError(f"{error}: this argument must be free of any string or object that is no number") from None
        raise


class Estimator:
    """Parameters are stored as given, and checked by ``fit``."""

    _estimator_type: ClassVar[str | None] = None
    _metadata_request: Any  # scikit-learn's clone copies this and the next by name
    _sklearn_output_config: dict[str, str]
    n_features_in_: int
    feature_names_in_: Array

    def __init_subclass__(cls) -> None:
        for method in cls._metadata():
            setattr(cls, f"set_{method}_request", _requester(method))

    @classmethod
    def _metadata(cls) -> dict[str, list[str]]:
        methods = {name: _defaults(getattr(cls, name)) for name in _ROUTED_METHODS if hasattr(cls, name)}
        return {
            name: taken for name, all in methods.items() if (taken := [one for one in all if one not in ("X", "y")])
        }

    def _store(self, arguments: dict[str, Any]) -> None:
        """For constructors, which pass their ``locals()``."""
        self.__dict__.update(arguments)
        del self.__dict__["self"]

    @classmethod
    def _parameter_names(cls) -> list[str]:
        return sorted(_defaults(cls.__init__))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, and if ``deep`` those of any estimators among them."""
        params = {name: getattr(self, name) for name in self._parameter_names()}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{inner}": one for inner, one in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        known = self._parameter_names()
        if unknown := {name.partition("__")[0] for name in params} - set(known):
            raise ValueError(f"{type(self).__name__} has no parameter {min(unknown)!r}: choose from {', '.join(known)}")
        for key in sorted(params):  # so that an estimator is set before its own parameters are
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self).__init__)
        changed = (
            f"{name}={one!r}" for name, one in self.get_params(False).items() if repr(one) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["_format_version"], "this model")
        self.__dict__.update({name: value for name, value in state.items() if name != "_format_version"})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        utils = importlib.import_module("sklearn.utils")
        return utils.Tags(self._estimator_type, utils.TargetTags(required=False))

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's meta-estimators are to pass to each method."""
        if hasattr(self, "_metadata_request"):
            return copy.deepcopy(self._metadata_request)
        routing = importlib.import_module("sklearn.utils.metadata_routing").MetadataRequest(type(self).__name__)
        for method, names in self._metadata().items():
            for name in names:
                getattr(routing, method).add_request(param=name, alias=None)
        return routing

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise _sklearn.not_fitted(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _remember_columns(self, X: Any, count: int) -> None:
        """The last act of a fit, which marks the estimator as fitted."""
        self._column_labels = labels = column_labels(X)
        self.__dict__.pop("feature_names_in_", None)
        if labels and all(isinstance(label, str) for label in labels):
            self.feature_names_in_ = np.array(labels, object)
        self.n_features_in_ = count

    def _check_columns(self, X: Any, count: int) -> None:
        if self._column_labels is not None:
            check_labels(X, "X", self._column_labels, "the training data")
        if count != self.n_features_in_:
            expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
            raise ValueError(f"X has {count} features, but {expected}")

    def _as_known_rows(self, X: ArrayLike) -> Array:
        """Rows like those that it was fitted on. Their values are not yet checked."""
        self._check_fitted()
        rows = as_samples(X)
        self._check_columns(X, rows.shape[1])
        return rows


class Transformer(Estimator):
    """An estimator whose ``transform`` makes numbered features."""

    @property
    def _n_features_out(self) -> int:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = importlib.import_module("sklearn.utils").TransformerTags()
        return tags

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The class's name in lower case, with each output column's number."""
        self._check_fitted()
        if input_features is not None:
            given = np.asarray(input_features, object)
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(given) != self.n_features_in_:
                raise ValueError(f"input_features should have length equal to the {self.n_features_in_} features")
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(self._n_features_out)], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have ``transform`` return a "pandas" or "polars" DataFrame, or by "default" an array."""
        if transform not in (None, *_CONTAINERS):
            raise ValueError(f"transform must be one of {', '.join(_CONTAINERS)}, not {transform!r}")
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def _in_container(self, output: Any, X: Any) -> Any:
        chosen = getattr(self, "_sklearn_output_config", {})
        container = chosen.get("transform") or _sklearn.setting("transform_output", "default")
        if container == "default":
            return output
        if not isinstance(output, np.ndarray):
            raise ValueError(
                f"{container.capitalize()} output does not support sparse data: use set_output(transform='default')"
            )
        frame, names = importlib.import_module(container).DataFrame, self.get_feature_names_out()
        if container == "polars":
            return frame(output, schema=names.tolist(), orient="row")
        return frame(output, index=X.index if hasattr(X, "iloc") else None, columns=names, copy=False)
