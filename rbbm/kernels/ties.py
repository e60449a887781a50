"""Rows that repeat more often than rounding explains, which are called *copies*.

Rounding puts several rows in one cell of a grid only where the cells next to it are occupied too.
Copying repeats the lone rows as well.
"""

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array

# With fewer distinct rows than this, a common factor or a share of repeats could be chance.
_ENOUGH_ROWS = 30
# Rounding repeats under a tenth of the lone rows, so this share of them shows copying.
_REPEATED_SHARE = 0.25
# A single row counts as copied if rounding has this chance to repeat any lone row so often.
_LEVEL = 0.01


def _are_lone(rows: Array) -> NDArray[np.bool_]:
    """Whether no other row differs from each in just one column, and there by the next value."""
    # A row's key is a random sum of its ranks, so a step in a column adds that column's factor.
    factors = np.random.default_rng(0).integers(2**62, size=rows.shape[1])
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in rows.T])
    # Sorted keys stay nearly sorted after a step, so each search passes through them only once.
    keys, places = np.unique(ranks @ factors, return_inverse=True)
    has_neighbour = np.zeros(len(keys), bool)
    for step in np.append(factors, -factors):
        moved = keys + step
        has_neighbour |= keys.take(keys.searchsorted(moved), mode="clip") == moved
    return np.asarray(~has_neighbour[places])


def without_copies(rows: Array, repeats: Array) -> Array:
    """The ``repeats`` of these distinct rows, as they would be if none had been copied."""
    # Fractions are the weights of a sample, and count no copies.
    if len(rows) < _ENOUGH_ROWS or repeats.max() <= 1 or (repeats % 1).any():
        return repeats
    repeats = repeats / int(np.gcd.reduce(repeats.astype(np.int64)))
    is_lone = _are_lone(rows)
    n_lone = np.count_nonzero(is_lone)
    if n_lone < _ENOUGH_ROWS:
        return repeats
    if (repeats[is_lone] > 1).mean() >= _REPEATED_SHARE:
        return np.ones(len(rows))
    # The pairs show the chance of each further repeat. Rows do pile up at the columns' limits.
    chance = (np.count_nonzero(repeats[is_lone] == 2) + 1) / n_lone
    is_unlikely = (repeats - 1) * np.log(chance) < np.log(_LEVEL / n_lone)
    is_at_limit = (rows == np.fmin.reduce(rows)) | (rows == np.fmax.reduce(rows)) | np.isnan(rows)
    return np.where(is_lone & is_unlikely & ~is_at_limit.all(axis=1), 1, repeats)


def describe_copies(n_distinct: int, n: float) -> str:
    return f"{n_distinct:,} distinct rows count as {n:,.0f}, which rounding does not explain"
