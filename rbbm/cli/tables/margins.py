"""Rows of totals and means, which stand below the data and are none."""

import re
import warnings

import numpy as np
import pandas as pd

from rbbm.cli.tables.cells import like_number
from rbbm.cli.tables.layout import GLANCE

_FEWEST_ROWS = 5  # below this, a sum can be chance
_LAST_ROWS = 5  # among which a summary is refused
_NEAR_MEAN = 0.02  # deviations: a row of data is so near in two columns once in 4,000 times
_SUMMARY = re.compile(
    r"((grand |sub)?total[es]?|sum(me|ma|a)?|mean|average|avg|median|std|all|overall|somme|somma"
    r"|soma|totaal|totalt|(ins)?gesamt(ergebnis|summe)?|mittelwert|durchschnitt|moyenne|promedio"
    r"|итого|всего|合计|总计|合計)( ?\(.*\))? ?:?"
).fullmatch


def check_summaries(cells: pd.DataFrame, values: pd.DataFrame) -> None:
    """Refuse a last row with a label of its own before a number, or with the sums of the rest.

    Such a label elsewhere, or a last row of means, may be data, and only draws a warning.
    """
    X, unit, doubts = values.to_numpy(), cells.index.name, []
    for i in range(max(len(cells) - _LAST_ROWS, 1), len(cells)):
        row, where = [str(cell).strip().lower() for cell in cells.iloc[i]], cells.index[i]
        for j, label in ((j, label) for j, label in enumerate(row) if _SUMMARY(label)):
            if not (cells.iloc[:i, j].astype(str).str.strip().str.lower() == label).any():
                if any(map(like_number, row[j + 1 :])):
                    raise ValueError(f"{unit} {where} is labelled {label!r}: remove summary rows")
                if label != "average":  # which is often an answer
                    doubts.append(f"{unit} {where} is labelled {label!r}")
        largest = np.fmax.reduce(abs(X[: min(i, GLANCE)]))
        fewest = _FEWEST_ROWS if len(row) > 1 else 4 * _FEWEST_ROWS  # one cell agrees by chance
        if i >= fewest and (abs(X[i]) / 3 > largest).any():  # unlike few small counts
            sums, filled = np.nansum(X[:i], axis=0), np.isfinite(X[i])
            if filled.any() and np.allclose(X[i, filled], sums[filled], rtol=1e-3, atol=0):
                raise ValueError(f"{unit} {where} has the sums of those above: remove summary rows")
    for _, column in cells.head(GLANCE).select_dtypes(exclude="number").items():
        for line, label in column.dropna().astype(str).str.lower().drop_duplicates().items():
            if _SUMMARY(label) and "tot" in label and X.size:
                doubts.append(f"{unit} {line} is labelled {label!r}")
    if _FEWEST_ROWS < len(X) <= GLANCE and X.shape[1] > 1 and not np.isinf(X).any():
        scaled = values / values.abs().max()  # keeps the squares within float64
        is_near = (scaled.iloc[-1] - scaled.mean()).abs() < _NEAR_MEAN * scaled.std()
        if is_near.all() and (X[-1] % 1).any():
            doubts.append(f"{unit} {cells.index[-1]} has the means of those above")
    if doubts:
        message = f"{doubts[0]}, but is read as data: remove it if it is a summary"
        warnings.warn(message, stacklevel=1)
