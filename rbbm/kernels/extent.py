"""One pass for the range of the samples and of their weights."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from rbbm.kernels.checks import Array, check_finite
from rbbm.kernels.rows import Block, Rows, Source


class Extent(NamedTuple):
    """Only rows of positive weight count."""

    low: Array  # (d,) The least value of each column.
    high: Array  # (d,) The greatest value of each column.
    heaviest: Array  # (d,) The first row that has the largest weight.
    largest: float  # The largest weight.
    least: float  # The least positive weight.


def _merged(a: Extent, b: Extent) -> Extent:
    return Extent(
        np.minimum(a.low, b.low),
        np.maximum(a.high, b.high),
        a.heaviest if a.largest >= b.largest else b.heaviest,
        max(a.largest, b.largest),
        min(a.least, b.least),
    )


def _of_part(part: Rows) -> Extent:
    def of_block(block: Block) -> Extent:
        X, weights = block.X, block.weights
        columns = X.T.copy() if X.shape[1] < 32 else X.T  # NumPy is slow along short rows.
        low, high = columns.min(axis=1), columns.max(axis=1)
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            check_finite(X, "X", block.first_row)
        if weights is None:
            return Extent(low, high, X[0].copy(), 1.0, 1.0)
        counted = weights > 0
        return Extent(
            columns.min(axis=1, initial=np.inf, where=counted),
            columns.max(axis=1, initial=-np.inf, where=counted),
            X[weights.argmax()].copy(),
            float(weights.max()),
            float(weights.min(initial=np.inf, where=counted)),
        )

    return reduce(_merged, part.blocks(of_block, row_cost=64))


def extent_of(source: Source) -> Extent:
    """Raises ``ValueError`` if a sample is not finite."""
    return source.reduce(_of_part, _merged)
