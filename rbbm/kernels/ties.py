"""Rows that repeat far more often than rounding explains."""

import numpy as np

from rbbm.kernels.checks import Array

_COPIES, _ENOUGH_ROWS = 1.3, 30  # the repeats per distinct row, among enough, that bend a choice


def copied_rows(rows: Array, n: float) -> str | None:
    """A warning if these distinct rows count as n only because they were copied.

    Rounding repeats the values of each column far more often than it repeats whole rows.
    """
    m, d = rows.shape
    if n <= _COPIES * m or m < _ENOUGH_ROWS or d == 1:
        return None
    if max(m - len(np.unique(column)) for column in rows.T[:2]) >= min(m, n - m) / 10:
        return None
    return (
        f"{m:,} distinct rows count as {n:,.0f}, which rounding does not explain and which "
        "favours many components. If the repeats are copies, drop them"
    )
