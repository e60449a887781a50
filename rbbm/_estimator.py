"""What every estimator shares: a fit that is whole or absent, its columns, and warnings."""

import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from types import FrameType
from typing import Any, TypeVar, cast

import numpy as np

Method = TypeVar("Method", bound=Callable[..., Any])

SURE = 0.8  # the probability of its label below which a row is shown as uncertain
_WRAPPERS = "rbbm", "contextlib"  # packages whose frames lie between a warning and its caller


def all_or_nothing(fit: Method) -> Method:
    """Decorates ``fit``, so that an error or Ctrl-C leaves the estimator unfitted.

    scikit-learn takes any attribute that ends in an underscore for a sign of a fit, so all of
    those are removed, an earlier fit's included.
    """

    @wraps(fit)
    def guarded(self: object, *args: object, **kwargs: object) -> object:
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            for name in list(vars(self)):
                if name.endswith("_") and not name.startswith("__"):
                    delattr(self, name)
            raise

    return cast(Method, guarded)


def require_fit(model: object, attribute: str) -> None:
    """scikit-learn's check, which loads that library only for its error."""
    if not hasattr(model, attribute):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"this {type(model).__name__} is not fitted yet: call fit first")


def record_columns(model: Any, n_columns: int, labels: Sequence[Hashable] | None) -> None:
    """scikit-learn records names, and checks them later, only if all of them are strings."""
    model.n_features_in_ = n_columns
    vars(model).pop("feature_names_in_", None)
    if labels and all(isinstance(label, str) for label in labels):
        model.feature_names_in_ = np.array(labels, object)


def warn_caller(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Warn, and point at the line that called this library, however deep the work has gone."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _WRAPPERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
