"""The sums behind H and D for many components, of which few share any one sample.

Components are put in an order that keeps those that overlap close together. H and D are then band
matrices: time and memory grow with the band, and not with all pairs.
"""

import operator
from collections import deque
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm import _core
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.rows import Block, Rows, Source
from rbbm.kernels.threads import MIN_ROWS

_MAX_SORTED_VALUES = 2**20


class Band(NamedTuple):
    mixture: Spheres  # Its components are in the new order.
    reach: int  # Components that share a sample are at most this many places apart.


def _links(source: Source, mixture: Spheres) -> NDArray[np.intp]:
    """Pairs (a, c), sorted, where c has a share in a sample whose likeliest component is a."""
    k, d = mixture.means.shape

    def on_block(block: Block) -> NDArray[np.uint8]:
        """Bit c of row a is set if a is linked to c."""
        bits = np.zeros((k, (k + 7) // 8), np.uint8)
        model = mixture.means, mixture.weights, mixture.beta
        passes.check_total(_core.find_links(block.X, *model, bits), block)
        return bits

    def on_part(part: Rows) -> NDArray[np.intp]:
        """The links, each as the number a·k + c."""
        blocks = part.blocks(on_block, passes.row_cost(mixture, d), 16 * MIN_ROWS)
        bits = reduce(operator.ior, blocks)
        rows, columns = np.nonzero(bits)
        which, bit = np.nonzero(np.unpackbits(bits[rows, columns, None], 1, bitorder="little"))
        codes: NDArray[np.intp] = rows[which] * k + 8 * columns[which] + bit
        return codes

    return np.column_stack(divmod(source.reduce(on_part, np.union1d), k))


def _breadth_first(neighbours: list[NDArray[np.intp]], root: int) -> list[int]:
    order, queue, seen = [], deque([root]), np.zeros(len(neighbours), bool)
    seen[root] = True
    while queue:
        order.append(queue.popleft())
        near = neighbours[order[-1]]
        queue.extend(near[~seen[near]].tolist())
        seen[near] = True
    return order


def _orders(mixture: Spheres, links: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Two orders of each connected group: Cuthill and McKee's, and along its longest side."""
    k = len(mixture)
    pairs = np.vstack([links, links[:, ::-1]])
    tails, heads = divmod(np.unique(pairs[:, 0] * k + pairs[:, 1]), k)
    degrees = np.bincount(tails, minlength=k)
    # Each component's neighbours are listed by rising degree.
    neighbours = np.split(heads[np.lexsort([degrees[heads], tails])], np.cumsum(degrees)[:-1])
    placed, by_graph, by_place = np.zeros(k, bool), [], []
    for root in range(k):
        if not placed[root]:
            # A search from one end of the group has narrower levels than one from its middle.
            far_end = _breadth_first(neighbours, root)[-1]
            group = np.array(_breadth_first(neighbours, far_end))
            means = mixture.means[group]
            longest_side = np.ptp(means, axis=0).argmax()
            by_graph.append(group)
            by_place.append(group[means[:, longest_side].argsort(kind="stable")])
            placed[group] = True
    return [np.concatenate(by_graph), np.concatenate(by_place)]


def narrow_band(source: Source, mixture: Spheres) -> Band:
    """One pass to find which components overlap, and the better of two orders for them."""
    links, bands = _links(source, mixture), []
    starts = np.flatnonzero(np.diff(links[:, 0], prepend=-1))
    for order in _orders(mixture, links):
        places = order.argsort()[links[:, 1]]
        spans = np.maximum.reduceat(places, starts) - np.minimum.reduceat(places, starts)
        ordered = Spheres(mixture.means[order], mixture.weights[order], mixture.beta)
        bands.append(Band(ordered, int(spans.max())))
    return min(bands, key=lambda band: band.reach)


def banded_second_order(source: Source, band: Band, width: int) -> passes.SecondOrder:
    """As ``passes.second_order``, but row i of ``outer`` holds the columns from i onwards."""
    mixture, (k, d) = band.mixture, band.mixture.means.shape
    model = mixture.means, mixture.weights, mixture.beta

    def kernel(X: Array, shares: Array | None) -> list[Any]:
        # With the rows sorted by their likeliest component, each tile meets few components.
        labels = np.empty(len(X), np.intp)
        _core.evaluate(X, *model, labels=labels)
        order = labels.argsort(kind="stable")
        sums = np.zeros((k, 1 + d, 1 + d)), np.zeros((k * width, (1 + band.reach) * width))
        shares = None if shares is None else shares[order]
        return [_core.second_order_sums(X[order], shares, *model, *sums, banded=True), *sums]

    rows = max(min(2 * _core.TILE_SIZE * k, _MAX_SORTED_VALUES // (2 + d)), 16 * MIN_ROWS)
    return passes.SecondOrder(*passes.average(kernel, source, passes.row_cost(mixture, d), rows))
