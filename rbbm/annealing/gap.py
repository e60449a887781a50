"""The gap: the most that any mixture, of any size, could gain over a fit at the same β.

It is log max G, where G is the gradient function of ``gradient.py``.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from rbbm.annealing.distinct_rows import unique_with_inverse
from rbbm.annealing.gradient import GradientFunction
from rbbm.kernels.checks import Array

MAX_PROVEN_DIMENSION = 3
TOLERANCE = 4e-6  # A proven bound may exceed the true gap by this much, and by 1% of it.
_ROUNDING = 1e-9  # This covers the truncation and the rounding of each value of log G.
_MAX_BOXES = 400_000  # With this many open boxes the search ends, and gives a looser bound.
_MOST_POINTS = 64  # At most this many places for new clusters are returned.


class Gap(NamedTuple):
    value: float
    points: Array  # Where G is clearly above one, so that a new cluster would gain. Highest first.


def find_gap(gradient: GradientFunction) -> Gap:
    """A proven bound in up to three dimensions, and an estimate by local search above that."""
    data, mixture = gradient.data, gradient.mixture
    if data.d <= MAX_PROVEN_DIMENSION:
        highest, points, log_g = branch_and_bound(
            gradient.log, data.rows.X, gradient.log_c, mixture.beta, TOLERANCE
        )
    else:
        points, log_g = gradient.climb(np.vstack([gradient.starting_points(), mixture.means]))
        highest = log_g[0]
    order = np.argsort(-log_g, kind="stable")[:_MOST_POINTS]
    order = order[log_g[order] > TOLERANCE / 4]
    return Gap(max(highest, 0.0) + gradient.omitted_gain, points[order])


def branch_and_bound(
    log_g: Callable[[Array], Array], X: Array, log_c: Array, beta: float, tolerance: float
) -> tuple[float, Array, Array]:
    """An upper bound on log G, and the points and values of the round that found the highest.

    G(θ) = Σ_i c_i exp(−β‖x_i − θ‖²), and ``log_g`` evaluates its logarithm.

    log G + β‖θ‖² is convex, so on a box it lies below the interpolation of its corners: log G
    exceeds its largest corner value by at most β Σ side²/4. G peaks inside the hull of the data.
    All boxes of a round have one shape, and each round cuts them across their longest side.
    """
    X = X[log_c > -np.inf]
    low, d = X.min(axis=0), X.shape[1]
    side = X.max(axis=0) - low
    resolution = 4 * np.spacing(np.abs(X).max(axis=0))  # A corner is rounded by this much at most.
    n_pieces = 16 if d == 1 else 2  # In one dimension, fewer and larger rounds cost less.

    # The corners of box b are low + side * (boxes[b] + corners), and values[b] is log G there.
    corners = np.array(list(product((0, 1), repeat=d)))
    boxes = np.zeros((1, d), np.int64)
    points = low + side * corners
    values = log_g(points)[None]
    best_points, best_values = points, values[0]
    best, closed_bound = max(float(values.max()), 0.0), 0.0
    while True:
        # Bound: a box is closed once it cannot hold a value that is clearly above the best.
        bounds = values.max(axis=1) + beta * ((side + resolution) ** 2).sum() / 4
        is_open = bounds > best + tolerance + 0.01 * best
        closed_bound = max(closed_bound, bounds[~is_open].max(initial=0.0))
        boxes, values = boxes[is_open], values[is_open]
        can_be_cut = side > 4 * resolution
        if len(boxes) == 0 or len(boxes) >= _MAX_BOXES or not can_be_cut.any():
            upper = min(max(closed_bound, bounds.max()), np.logaddexp.reduce(log_c))
            return upper + _ROUNDING * (1 + upper), best_points, best_values

        # Branch: G is evaluated at the corners of each cut, and once only where boxes share them.
        axis = int(np.where(can_be_cut, side, 0).argmax())
        side[axis] /= n_pieces
        boxes[:, axis] *= n_pieces
        step, is_lower = np.eye(d, dtype=np.int64)[axis], corners[:, axis] == 0
        lower_faces = boxes[:, None] + corners[is_lower]
        cuts = np.arange(1, n_pieces)[:, None, None, None] * step + lower_faces
        nodes, node_of_corner = unique_with_inverse(cuts.reshape(-1, d))
        points = low + side * nodes
        at_nodes = log_g(points)
        if at_nodes.max() > best:
            best, best_points, best_values = float(at_nodes.max()), points, at_nodes

        # Each new box lies between two successive faces: the old lower one, the cuts, the upper.
        on_cuts = at_nodes[node_of_corner].reshape(cuts.shape[:-1])
        faces = np.concatenate([values[None, :, is_lower], on_cuts, values[None, :, ~is_lower]])
        values = np.empty((n_pieces * len(boxes), len(corners)))
        values[:, is_lower] = faces[:-1].reshape(len(values), -1)
        values[:, ~is_lower] = faces[1:].reshape(len(values), -1)
        boxes = (np.arange(n_pieces)[:, None, None] * step + boxes).reshape(-1, d)
