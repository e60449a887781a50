"""Covariates X and a response y, as one data set."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from rbbm._estimator import warn_caller
from rbbm.data.dataset import Dataset, Known, prepare
from rbbm.data.table import Table, readable
from rbbm.diagnostics import InputError
from rbbm.kernels.frames import is_dask, is_dask_frame, is_pandas
from rbbm.kernels.weights import Weights


def _one_column(y: Any, dataset: Dataset) -> Any:
    y = readable(y, "y")
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        warn_caller(
            "A column-vector y was passed when a 1d array was expected", DataConversionWarning
        )
        y = y.iloc[:, 0] if is_pandas(y) or is_dask_frame(y) else y[:, 0]
    if y.ndim != 1 or not (is_dask(y) or len(y) == dataset.n_rows):
        raise InputError(
            f"y must have one value for each of the {dataset.n_rows:,} rows of X, not the shape "
            f"{y.shape}"
        )
    if is_pandas(dataset.X):
        Table([dataset.X], (), dataset.X.index).check_order(y, "y")
    return y


def _joined(X: Any, y: Any) -> Any:
    """X with y as its last column."""
    import pandas as pd

    if not (is_pandas(X) or is_dask_frame(X)):
        is_text = any(each.dtype.kind in "OSU" for each in (X, y))
        parts = [X, y[:, None] if is_dask(y) else np.asarray(y)[:, None]]
        return np.concatenate([part.astype(object) if is_text else part for part in parts], axis=1)
    column = pd.Series(y).array if is_pandas(X) else y
    joined = X.copy(deep=False)
    joined[f"{X.columns.tolist()} and y"] = column  # No other column can have this name.
    return joined


def with_response(
    X: Any, y: Any, name: Hashable, weights: Weights | None, known: Known, n_threads: int | None
) -> Dataset:
    """The data set of X, with any y as its last column, in the place of any other of that ``name``.

    Without a name, y is called as its series is, or else y. An array's columns are x0, x1, ….
    """
    dataset = prepare(X, weights, known, n_threads)
    if dataset.X.ndim == 1 and not dataset.named:
        raise InputError("Reshape your data: X must have shape (n_rows, n_columns)")
    X = dataset.X.to_frame() if dataset.X.ndim == 1 else dataset.X
    names = dataset.names if dataset.named else tuple(f"x{j}" for j in range(len(dataset.names)))
    if y is None:
        return replace(dataset, X=X, names=names)
    if name is None:
        name = y.name if is_pandas(y) and y.ndim == 1 and isinstance(y.name, str) else "y"
        while name in names:
            name = f"{name}_"
    if name in names and dataset.named:
        X, names = X.drop(columns=name), tuple(other for other in names if other != name)
    return replace(dataset, X=_joined(X, _one_column(y, dataset)), names=(*names, name))
