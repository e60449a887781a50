"""A table from a format that has types. Numbers stay numbers, and text stays text."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rbbm.cli.tables.formats import Typed
from rbbm.cli.tables.text import Parsed
from rbbm.data.columns import MOST_ANSWERS
from rbbm.data.table import plain_answer


def _labelled(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """Ordered categories, if each code has a label.

    A scale that labels only its ends holds numbers, and so does one whose labels repeat its codes.
    """
    found = sorted(codes.dropna().unique())
    if not 0 < len(found) <= MOST_ANSWERS or not set(found) <= set(labels):
        return codes
    if all(labels[code].strip() == str(plain_answer(code)) for code in found):
        return codes
    levels = list(dict.fromkeys(labels[code] for code in found))
    return codes.map(labels).astype(pd.CategoricalDtype(levels, ordered=True))


def _plain(column: pd.Series) -> pd.Series:
    """As floats, dates, categories or text."""
    held = pd.api.types.infer_dtype(column)
    if held in ("floating", "integer", "mixed-integer-float", "decimal"):
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    if held == "categorical":
        return column.cat.rename_categories(lambda level: str(plain_answer(level)))
    if column.dtype.kind in "mM":
        return column
    text = column.astype(object).map(str, na_action="ignore").astype("string[pyarrow]")
    return text.mask(text.str.strip() == "")


def parsed(table: Typed) -> Parsed:
    """An index that has a name becomes a column."""
    found = table.frame
    if found.empty:
        raise ValueError("the file is empty")
    frame = found.reset_index(drop=not any(found.index.names), allow_duplicates=True)
    frame = frame.rename(columns=str).set_axis(pd.RangeIndex(1, len(found) + 1, name="row"))
    index = frame.iloc[:, : frame.shape[1] - found.shape[1]].select_dtypes("number")
    codes = np.full(frame.shape, np.nan) if table.labels else None
    for i, (name, column) in enumerate(frame.items()):
        column = _plain(column)
        if codes is not None and column.dtype == float:
            codes[:, i] = column
        if name in table.labels:
            column = _labelled(column, table.labels[str(name)])
        frame.isetitem(i, column.array)
    return Parsed(frame, lambda: frame, row_names=list(index.columns), numbers=codes, is_typed=True)
