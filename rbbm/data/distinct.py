"""The distinct rows of an array, with their weights added up."""

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array

# With up to this many cells, NumPy's calls take longer than its sorting does.
_FEW_CELLS = 2**12


def distinct_rows(values: Array, weights: Array) -> tuple[NDArray[np.intp], Array]:
    """The index of one of each kind of row, in lexicographic order, and the kinds' weights.

    The ``weights`` may have several columns, each of which is summed.
    """
    if values.size and not float(values[0, 0]).is_integer():
        # A first column of measurements often has no ties, and then settles the order by itself.
        order = values[:, 0].argsort()
        first = values[:, 0].take(order)
        if (first[1:] > first[:-1]).all():
            return order, weights.take(order, axis=0)
    if 0 < values.size <= _FEW_CELLS:
        return _of_few_cells(values, weights)
    return _by_integer_keys(values, weights)


def _of_few_cells(values: Array, weights: Array) -> tuple[NDArray[np.intp], Array]:
    order = np.lexsort(values.T[::-1])
    rows = values.take(order, axis=0)
    rows = np.where(np.isnan(rows), np.inf, rows)  # A missing cell equals another.
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    firsts = is_first.nonzero()[0]
    return order[firsts], np.add.reduceat(weights[order], firsts)


def _by_integer_keys(values: Array, weights: Array) -> tuple[NDArray[np.intp], Array]:
    """One integer for each row sorts many times faster than rows do."""
    keys, size, n = np.zeros(len(values), np.int64), 1, len(values)
    for column in values.T:
        if 0 <= column.min() <= column.max() < 2**31 and (column == np.floor(column)).all():
            codes = column.astype(np.int64)
            is_decisive = False
        else:
            distinct, codes = np.unique(column, return_inverse=True)
            is_decisive = len(distinct) == n
        if size * (levels := int(codes.max()) + 1) >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            if (size := len(distinct)) == n:
                break
        keys, size = keys * levels + codes, size * levels
        if is_decisive:  # No two rows agree in this column, so the later ones change no order.
            break
    if size * n < 2**63:  # with its index in the key, a row needs no argsort
        keys, order = np.divmod(np.sort(keys * n + np.arange(n)), n)
    else:
        order = keys.argsort(kind="stable")
        keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    return order[firsts], np.add.reduceat(weights[order], firsts)
