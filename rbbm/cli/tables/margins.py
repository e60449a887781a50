"""What stands beside the data, and is none: columns of identifiers, and rows of totals."""

import re
import warnings
from collections.abc import Collection

import numpy as np
import pandas as pd

from rbbm.cli.tables.cells import like_number
from rbbm.cli.tables.layout import GLANCE

_FEWEST_ROWS = 5  # below this, a count from 1 or a sum can be chance
_LAST_ROWS = 5  # among which a summary is refused
_MOST_NAMES = 50_000  # that are compared: a column with so many distinct is no answer
_NEAR_MEAN = 0.02  # deviations: a row of data is so near in two columns once in 4,000 times
_ID = re.compile(r"(?i:(.*[\W_])?id([\W_].*)?|unnamed: 0)|.*[a-z]I[Dd]").fullmatch
_KEY = re.compile(
    r"(?i)(.*[\W_])?(index|idx|row|obs|no|nr|key|serial|case|subject|patient|participant|sample)\.?"
    r"|(row|case|subject|patient|sample|serial|record)[\W_]?(name|number|num)s?"
).fullmatch
_SUMMARY = re.compile(
    r"((grand |sub)?total[es]?|sum(me|ma|a)?|mean|average|avg|median|std|all|overall|somme|somma"
    r"|soma|totaal|totalt|(ins)?gesamt(ergebnis|summe)?|mittelwert|durchschnitt|moyenne|promedio"
    r"|итого|всего|合计|总计|合計)( ?\(.*\))? ?:?"
).fullmatch


def identifiers(frame: pd.DataFrame, row_names: Collection[str]) -> list[str]:
    """Row names, row counters, and columns of distinct names or of numbers that are named so."""
    long, head = len(frame) >= _FEWEST_ROWS, frame.head(GLANCE).select_dtypes(float)
    fractions = head.columns[(head > np.floor(head)).any()]

    def is_identifier(name: str, column: pd.Series) -> bool:
        if column.dtype != float:
            return bool(_ID(name)) or (long and column.head(_MOST_NAMES).is_unique)
        if frame.shape[1] == 1 or name in fractions:
            return False
        # The values of a histogram count up from 0 as well.
        first = column.iloc[0] == 1 or (column.iloc[0] == 0 and len(fractions) > 0)
        counts = first and (column.to_numpy()[:-1] + 1 == column.to_numpy()[1:]).all()
        return bool(_ID(name) or (long and (counts or (_KEY(name) and column.is_unique))))

    return [str(n) for n, own in frame.items() if n in row_names or is_identifier(str(n), own)]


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
    for doubt in doubts[:1]:
        warnings.warn(f"{doubt}, but is read as data: remove it if it is a summary", stacklevel=1)
