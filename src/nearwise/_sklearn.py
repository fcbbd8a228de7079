"""What ties estimators to scikit-learn, without importing it: that takes over a second."""

import functools
import inspect
import sys
import warnings
from typing import Any

_PACKAGE = __name__.partition(".")[0]


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before ``fit``. Once scikit-learn is loaded, the error is its class of this name too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted, self.args


class ConvergenceWarning(UserWarning):
    """k-means found fewer clusters than it was asked for."""


class DataConversionWarning(UserWarning):
    """An argument was reshaped."""


@functools.cache
def _joined(own: type, theirs: type) -> type:
    return type(own.__name__, (own, theirs), {"__module__": own.__module__})


def _with_twin(own: type) -> Any:
    """The class, or a subclass of it and of scikit-learn's, so that handlers and filters of either apply."""
    exceptions = sys.modules.get("sklearn.exceptions")
    return own if exceptions is None else _joined(own, getattr(exceptions, own.__name__))


def not_fitted(message: str) -> NotFittedError:
    error: NotFittedError = _with_twin(NotFittedError)(message)
    return error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """From the caller's line, however deep inside the package this is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, _with_twin(category) if category.__module__ == __name__ else category, stacklevel=level)


def setting(name: str, default: Any) -> Any:
    """From ``sklearn.set_config``, which cannot have been called if scikit-learn is not loaded."""
    return sys.modules["sklearn"].get_config().get(name, default) if "sklearn" in sys.modules else default
