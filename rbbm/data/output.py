"""Tables that go back to the user, in the form that the data came in."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Table
from rbbm.kernels.frames import as_pandas, is_dask, is_pandas, with_columns


def as_given(table: Table, named: bool) -> Any:
    """A frame if the columns are ``named``, and otherwise an array."""
    if not named:
        return np.column_stack(table.columns)
    import pandas as pd

    return pd.DataFrame(dict(zip(table.names, table.columns, strict=True)))


def _like(cells: NDArray[Any], dtype: Any) -> Any:
    """A column of text or of categories stays one. A category may stand as its text."""
    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        known = {key: each for each in dtype.categories for key in (str(each), each)}
        values = [known.get(cell, cell) for cell in cells]
        return pd.Categorical(values, [*dict.fromkeys([*dtype.categories, *values])], dtype.ordered)
    return pd.array(cells, dtype) if isinstance(dtype, pd.StringDtype) else cells


def filled(X: Any, table: Table, guesses: Mapping[Hashable, NDArray[Any]]) -> Any:
    """A copy of X, which ``table`` was made of, with the guesses in its missing cells."""
    import pandas as pd

    new = {}
    for j, (name, column) in enumerate(zip(table.names, table.columns, strict=True)):
        if name in guesses and (gone := pd.isna(column)).any():
            new[j] = np.where(gone, guesses[name], column)
    given = X.compute() if is_dask(X) else X
    if not is_pandas(frame := as_pandas(given)):
        columns = [new.get(j, column) for j, column in enumerate(table.columns)]
        return np.column_stack(columns).reshape(np.shape(given))
    dtypes = pd.DataFrame(frame).dtypes
    series = {j: pd.Series(_like(cells, dtypes.iloc[j])) for j, cells in new.items()}
    return with_columns(given, series)
