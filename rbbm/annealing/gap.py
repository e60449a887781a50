"""The most that any mixture, of any size, could gain over a fit at the same β."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from rbbm.annealing.gradient import GradientFunction
from rbbm.kernels.checks import Array

MAX_PROVEN_DIMENSION = 3
TOLERANCE = 4e-6
_ROUNDING = 1e-9  # covers the truncation and the rounding of each value of log G
_MAX_BOXES = 400_000


class Gap(NamedTuple):
    value: float
    points: Array  # the highest points found, best first, with log G above TOLERANCE / 4


def find_gap(gradient: GradientFunction) -> Gap:
    """A proven bound in up to three dimensions, and an estimate by local search above that."""
    if gradient.data.d <= MAX_PROVEN_DIMENSION:
        terms = gradient.data.rows.X, gradient.log_c, gradient.mixture.beta
        top, points, logs = branch_and_bound(gradient.log, *terms, TOLERANCE)
    else:
        points, logs = gradient.climb(
            np.vstack([gradient.starting_points(), gradient.mixture.means])
        )
        top = logs[0]
    order = np.argsort(-logs, kind="stable")[:64]
    return Gap(max(top, 0.0) + gradient.slack, points[order[logs[order] > TOLERANCE / 4]])


def branch_and_bound(
    log_g: Callable[[Array], Array], X: Array, log_c: Array, beta: float, tolerance: float
) -> tuple[float, Array, Array]:
    """An upper bound on log G, and the last points tried with their values.

    G(θ) = Σ_i c_i exp(−β‖x_i − θ‖²), and ``log_g`` evaluates its logarithm.

    log G + β‖θ‖² is convex, so on a box it lies below the interpolation of its corners: log G
    exceeds its largest corner value by at most β Σ side²/4. G peaks inside the hull of the data.
    All boxes of a round have one shape, and each round cuts them across their longest side.
    """
    X = X[log_c > -np.inf]
    low, d = X.min(axis=0), X.shape[1]
    side = X.max(axis=0) - low
    resolution = 4 * np.spacing(np.abs(X).max(axis=0))  # of the corners, as they are evaluated
    corners = np.array(list(product((0, 1), repeat=d)))
    cells = np.zeros((1, d), np.int64)  # a box is low + side * (cell + [0, 1])
    points = low + side * corners
    values = log_g(points)[None]
    best_points, best_values = points, values[0]
    best, closed = max(float(values.max()), 0.0), 0.0
    while True:
        bounds = values.max(axis=1) + beta * ((side + resolution) ** 2).sum() / 4
        is_open = bounds > best + tolerance + 0.01 * best
        closed = max(closed, bounds[~is_open].max(initial=0.0))
        cells, values = cells[is_open], values[is_open]
        axis = int(np.where(side > 4 * resolution, side, 0).argmax())
        if not 0 < len(cells) < _MAX_BOXES or side[axis] <= 4 * resolution[axis]:
            top = min(max(closed, bounds.max()), np.logaddexp.reduce(log_c))
            return top + _ROUNDING * (1 + top), best_points, best_values

        pieces = 16 if d == 1 else 2  # in one dimension, fewer and larger rounds cost less
        side[axis] /= pieces
        cells[:, axis] *= pieces
        near = corners[:, axis] == 0
        step = np.eye(d, dtype=np.int64)[axis]
        cuts = np.arange(1, pieces)[:, None, None, None] * step + cells[:, None] + corners[near]
        nodes, which = _distinct_rows(cuts.reshape(-1, d))
        points = low + side * nodes
        logs = log_g(points)
        if logs.max() > best:
            best, best_points, best_values = float(logs.max()), points, logs
        inner = logs[which].reshape(cuts.shape[:-1])
        faces = np.concatenate([values[None, :, near], inner, values[None, :, ~near]])
        values = np.empty((pieces * len(cells), len(corners)))
        values[:, near] = faces[:-1].reshape(len(values), -1)
        values[:, ~near] = faces[1:].reshape(len(values), -1)
        cells = (np.arange(pieces)[:, None, None] * step + cells).reshape(-1, d)


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``np.unique(rows, axis=0, return_inverse=True)``, several times faster."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    first = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    which = np.empty(len(rows), np.intp)
    which[order] = np.cumsum(first) - 1
    return ordered[first], which
