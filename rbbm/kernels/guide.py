"""A sample of a density, cut into nested cells, from which moves take their directions.

The difference of two near points of a thin, curved set lies along that set. So no gradient and no
step size is needed, and each branch of the set gets directions of its own.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array

_SMALLEST_CELL = 8


class Guide(NamedTuple):
    """A balanced k-d tree. The root is node 1, and node i has the children 2i and 2i + 1.

    Node i divides where the coordinate ``axes[i]`` is ``cuts[i]``. Its ``scouts`` are adjacent.
    """

    scouts: Array
    axes: NDArray[np.intp]
    cuts: Array


def guide_of(scouts: Array, scale: Array) -> Guide:
    """The number of ``scouts`` is a power of two. ``scale`` is each coordinate's unit of length."""
    d = scouts.shape[1]
    cells, axes, cuts = scouts[None].copy(), [np.zeros(1, np.intp)], [np.zeros(1)]
    while (size := cells.shape[1]) > _SMALLEST_CELL:
        each = np.arange(len(cells))
        widest = (cells.std(axis=1) / scale).argmax(axis=1)
        cells = cells[each[:, None], cells[each, :, widest].argsort(axis=1)]
        axes.append(widest)
        cuts.append(cells[each, size // 2, widest])
        cells = cells.reshape(-1, size // 2, d)
    return Guide(cells.reshape(-1, d), np.concatenate(axes), np.concatenate(cuts))
