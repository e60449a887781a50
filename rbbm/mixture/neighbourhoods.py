"""An order of the rows in which each tile is compact, so that few components reach it."""

import numpy as np

from rbbm._core import TILE_SIZE
from rbbm.mixture.sample import Sample

_MOST_CELLS = 32  # coordinates that are cut; along more, a tile is compact in none
_SAME_SPREAD = 6  # decimals, so that the rounding of other units chooses the same coordinate


def in_neighbourhoods(sample: Sample) -> Sample:
    """The rows as the leaves of a k-d tree, each of which is one tile."""
    positions = sample.positions[:, :_MOST_CELLS]
    order, parts = np.arange(len(positions)), [(0, len(positions))]
    while parts:
        start, end = parts.pop()
        if (tiles := -(-(end - start) // TILE_SIZE)) > 1:
            rows, middle = order[start:end], start + tiles // 2 * TILE_SIZE
            widest = positions[rows[:: tiles // 2]].var(axis=0).round(_SAME_SPREAD).argmax()
            rows[:] = rows[positions[rows, widest].argpartition(middle - start)]
            parts += (start, middle), (middle, end)
    return sample.take(order)
