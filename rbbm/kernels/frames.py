"""The kinds of table that users pass, each known by its type.

An attribute would be no sign, since pandas shows every column as one. The frames of polars, Arrow
and other libraries are converted by narwhals, so the rest of the code knows only those of pandas.
"""

import sys
from collections.abc import Hashable, Mapping
from numbers import Number
from typing import Any

import numpy as np


def _is_instance(value: object, module: str, *classes: str) -> bool:
    """Whoever holds such a value has imported its module, so there is no need to import it."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in classes)


def is_pandas(value: object) -> bool:
    return _is_instance(value, "pandas", "DataFrame", "Series")


def is_dask_frame(value: object) -> bool:
    return _is_instance(value, "dask.dataframe", "DataFrame", "Series")


def is_dask(value: object) -> bool:
    """Whether it is a Dask array, frame or series."""
    return is_dask_frame(value) or _is_instance(value, "dask.array", "Array")


def is_sparse(value: object) -> bool:
    return _is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def _foreign(value: Any) -> Any:
    """A frame or series of a library other than pandas and Dask, in narwhals. Otherwise None."""
    is_plain = value is None or isinstance(value, np.ndarray | list | tuple | range | Number)
    if is_plain or is_pandas(value) or is_dask(value):
        return None
    import narwhals

    if _is_instance(value, "pyarrow", "RecordBatch"):
        value = sys.modules["pyarrow"].table(value)
    elif _is_instance(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    wrapped = narwhals.from_native(value, allow_series=True, pass_through=True)
    return None if wrapped is value else wrapped


def as_pandas(value: Any) -> Any:
    """Another library's frame or series as one of pandas. Anything else comes back as it is."""
    foreign = _foreign(value)
    if foreign is None:
        return value
    import narwhals

    if isinstance(foreign, narwhals.Series):
        return foreign.to_frame().to_pandas().iloc[:, 0].rename(foreign.name or None)
    return foreign.lazy().collect().to_pandas()


def with_columns(original: Any, columns: Mapping[int, Any]) -> Any:
    """A copy of a frame or series, with these series of pandas in the place of some columns.

    The other columns keep their types, which a way through pandas and back would change.
    """
    import pandas as pd

    foreign = _foreign(original)
    if foreign is None:
        frame = pd.DataFrame(original).copy()
        for j, column in columns.items():
            frame.isetitem(j, column.array)
        return frame.iloc[:, 0].rename(original.name) if original.ndim == 1 else frame
    import narwhals
    import pyarrow

    is_series = isinstance(foreign, narwhals.Series)
    own = foreign.to_frame() if is_series else foreign.lazy().collect()
    for j, column in columns.items():
        table = pyarrow.table({own.columns[j]: pyarrow.array(column)})
        own = own.with_columns(narwhals.from_arrow(table, backend=own.implementation)[:, 0])
    return (own[:, 0] if is_series else own).to_native()


def frame_labels(table: Any) -> tuple[Hashable, ...] | None:
    """A frame's column labels, of any type, and the default 0, 1, 2, … too. None if it is none."""
    if is_pandas(table) or is_dask_frame(table):
        return tuple(table.columns) if table.ndim == 2 else None
    foreign = _foreign(table)
    if foreign is None:
        return None
    import narwhals

    return None if isinstance(foreign, narwhals.Series) else tuple(foreign.collect_schema())


def refuse_dates(frame: Any, name: str) -> None:
    """Refuse dates in a frame or series, which NumPy would take for large numbers."""
    dtypes = frame.dtypes.items() if frame.ndim == 2 else [(frame.name, frame.dtype)]
    for label, dtype in dtypes:
        if dtype.kind in "mM":
            raise ValueError(f"{name} must hold real numbers, not {dtype} in the column {label!r}")
