"""The distinct rows of an array, with their weights added up."""

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array


def distinct_rows(values: Array, weights: Array) -> tuple[NDArray[np.intp], Array]:
    """The index of one of each kind of row, in lexicographic order, and the kinds' weights.

    The ``weights`` may have several columns, each of which is summed.
    """
    # One integer for each row sorts many times faster than rows do.
    keys, size, n = np.zeros(len(values), np.int64), 1, len(values)
    for column in values.T:
        if 0 <= column.min() <= column.max() < 2**31 and (column == np.floor(column)).all():
            codes = column.astype(np.int64)
        else:
            codes = np.unique(column, return_inverse=True)[1]
        if size * (levels := int(codes.max()) + 1) >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            if (size := len(distinct)) == n:
                break
        keys, size = keys * levels + codes, size * levels
    if size * n < 2**63:  # with its index in the key, a row needs no argsort
        keys, order = np.divmod(np.sort(keys * n + np.arange(n)), n)
    else:
        order = keys.argsort(kind="stable")
        keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    return order[firsts], np.add.reduceat(weights[order], firsts)
