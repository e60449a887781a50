"""Passes that bring back a bounded number of rows, or of sums by key, however large the data is.

None of them depends on how the data is cut into parts.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from rbbm import _core
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.rows import Block, Rows, Source

Tally = tuple[Array, Array]
"""Rows (m, d), and a row of values for each."""

# No user would choose this seed. Data drawn from the same stream would bias their own sample.
_SEED = 0x9C41_F3A7_5B2E_D86D_07E9_1C35
# This stands for the cost of a row, so that the blocks and their temporary arrays stay small.
_LIGHT_WORK = 1500


def _weights(block: Block) -> Array:
    return np.ones(len(block.X)) if block.weights is None else block.weights


def _stacked(*tables: Tally) -> Tally:
    return np.concatenate([rows for rows, _ in tables]), np.concatenate([v for _, v in tables])


def grouped(tables: Iterable[Tally | None], capacity: int) -> Tally | None:
    """The values summed by distinct row, or None if those rows are more than ``capacity``.

    A table that is None had too many already.
    """
    tally = None
    for table in tables:
        if table is None:
            return None
        keys, values = table
        tally = tally or _core.GroupedSums(keys.shape[1], values.shape[1], capacity)
        if not tally.add(np.ascontiguousarray(keys), values):
            return None
    return tally.contents() if tally else None


def tallied(
    source: Source, entries: Callable[[Array, Array], Tally], capacity: int
) -> Tally | None:
    """``grouped`` over ``entries(X, weights)`` for the rows of positive weight, sorted by key."""

    def on_block(block: Block) -> Tally:
        if block.weights is None:
            return entries(block.X, _weights(block))
        return entries(block.X[block.weights > 0], block.weights[block.weights > 0])

    table = source.reduce(
        lambda part: grouped(part.blocks(on_block, _LIGHT_WORK), capacity),
        lambda a, b: grouped([a, b], capacity),
    )
    if table is None:
        return None
    order = np.lexsort(table[0].T[::-1])
    return table[0][order], table[1][order]


def lots(first_row: int, n_rows: int) -> Array:
    """A uniform random number for each row, which its position fixes."""
    return np.random.Generator(np.random.PCG64(_SEED).advance(first_row)).random(n_rows)


def drawn(first_row: int, chances: Array) -> NDArray[np.intp]:
    """Which of the rows from ``first_row`` on are in a sample that takes each with its chance."""
    return np.flatnonzero(lots(first_row, len(chances)) < chances)


def sampled(source: Source, size: float) -> Tally:
    """About ``size`` rows, drawn in proportion to their weights, and how many draws each is worth.

    A row that is heavy enough is always taken.
    """
    unit = source.total / size

    def on_block(block: Block) -> Tally:
        chances = _weights(block) / unit
        rows = drawn(block.first_row, chances)
        return block.X[rows], np.maximum(chances[rows], 1)

    return source.reduce(lambda part: _stacked(*part.blocks(on_block, _LIGHT_WORK // 4)), _stacked)


def lowest(size: int, *tables: Tally) -> Tally:
    """The rows whose first values are the least, and of equal ones the earliest."""
    rows, values = _stacked(*tables) if len(tables) > 1 else tables[0]
    if len(rows) <= size:
        return rows, values
    kept = np.flatnonzero(values[:, 0] <= np.partition(values[:, 0], size)[size])
    kept = np.sort(kept[values[kept, 0].argsort(kind="stable")[:size]])
    return rows[kept], values[kept]


def least_likely(source: Source, mixture: Spheres, size: int) -> Tally:
    """The ``size`` rows that the mixture explains worst, and their weights."""

    def on_block(block: Block) -> Tally:
        log_density, weights = np.empty(len(block.X)), _weights(block)
        passes.evaluate("log_density", block, mixture, log_density)
        log_density[weights == 0] = np.inf
        return lowest(size, (block.X, np.column_stack([log_density, weights])))

    def on_part(part: Rows) -> Tally:
        cost = max(passes.row_cost(mixture, part.shape[1]), _LIGHT_WORK // 2)
        return reduce(partial(lowest, size), part.blocks(on_block, cost))

    rows, values = source.reduce(on_part, partial(lowest, size))
    return rows, values[:, 1]
