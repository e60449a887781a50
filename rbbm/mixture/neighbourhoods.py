"""An order of the rows that puts neighbours together, which makes the E step faster.

The kernels read the rows in tiles of a fixed size, and skip a component that is far from a whole
tile. So each tile is made a leaf of a k-d tree, which few components reach.

References
----------
Bentley, J. L. (1975). Multidimensional binary search trees used for associative searching.
Communications of the ACM 18, 509–517.
"""

import math

import numpy as np

from rbbm._core import TILE_SIZE
from rbbm.mixture.sample import Sample

# A tile that was cut along more coordinates than this would be compact in none.
_MOST_COORDINATES = 32
# Variances are compared to this many decimals, so that a change of units cannot break a tie.
_VARIANCE_DECIMALS = 6


def in_neighbourhoods(sample: Sample) -> Sample:
    """The same rows, halved again and again across the coordinate in which they vary most."""
    positions = sample.positions[:, :_MOST_COORDINATES]
    order = np.arange(len(positions))
    pending = [(0, len(positions))]
    while pending:
        start, end = pending.pop()
        n_tiles = math.ceil((end - start) / TILE_SIZE)
        if n_tiles <= 1:
            continue
        rows = order[start:end]
        middle = start + n_tiles // 2 * TILE_SIZE
        variances = positions[rows[:: n_tiles // 2]].var(axis=0)
        widest = variances.round(_VARIANCE_DECIMALS).argmax()
        order[start:end] = rows[positions[rows, widest].argpartition(middle - start)]
        pending += [(start, middle), (middle, end)]
    return sample.take(order)
