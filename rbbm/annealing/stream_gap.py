"""The gap of a fit to streamed data: a bound from the cells of a grid, or else an estimate.

G is the gradient function of ``gradient.py``, and the gap is log max G.

References
----------
Hoeffding, W. (1963). Probability inequalities for sums of bounded random variables. Journal of the
American Statistical Association 58, 13–30.
"""

import math
from functools import reduce

import numpy as np

from rbbm.annealing.cells import QUANTUM, Cells
from rbbm.annealing.data import SearchData
from rbbm.annealing.gap import TOLERANCE, branch_and_bound
from rbbm.annealing.gradient import GradientFunction
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.kernel_sum import KernelSum
from rbbm.kernels.rows import Block, Rows

_MOST_WIDENING = 0.25  # Beyond this, the bound is so loose that an estimate says more.
_CHECKED_PEAKS = 16
_MOST_RESPONSIBILITIES = 2**19  # This many are held in memory at once.


def _widening(cells: Cells, beta: float) -> float:
    """a = dβ side²/2. The bound has kernels at (1 − a)β, and is loose by about a."""
    return float(cells.keys.shape[1] * beta * cells.side**2 / 2)


def can_bound(cells: Cells, beta: float) -> bool:
    """Whether the cells are small enough for a useful bound."""
    return _widening(cells, beta) <= _MOST_WIDENING


def bound(data: SearchData, grids: list[Cells], mixture: Spheres) -> float:
    """An upper bound on the gap, from the weight and the mean m of each cell.

    f(x) = φ(x − θ)/p(x) is log-concave, and the slope of its logarithm at m is 2β(θ − v), where
    v = Σ_k r_k(m) w_k. By Hoeffding's lemma the mean of f over a cell is then at most
    f(m) exp(aβ‖θ − v‖²), with a = dβ side²/2. That is a slightly wider kernel in θ.

    ``grids`` run from coarse to fine. The first that costs no precision is used, or else the last.
    """
    beta, d = mixture.beta, data.d
    cells = next((each for each in grids if _widening(each, beta) <= 4 * TOLERANCE), grids[-1])
    # The rounding error of m costs a factor of at most exp(ε + εβ‖θ − v‖²).
    epsilon = math.sqrt(d * beta) * (2 * QUANTUM * cells.side + 4 * math.ulp(data.magnitude))
    a = _widening(cells, beta) + epsilon

    means = cells.means
    log_p, offsets = _log_densities_and_offsets(means, mixture, data.n_threads)
    log_shares = np.log(cells.moments[:, 0, 0]) - math.log(data.source.total)
    log_c = log_shares + d / 2 * math.log(beta / math.pi) - log_p + epsilon
    log_c += a / (1 - a) * (beta * offsets**2).sum(axis=1)
    centres, wider_beta = means + a / (1 - a) * offsets, (1 - a) * beta
    total = KernelSum(centres, log_c, wider_beta, data.n_threads)
    upper, _, _ = branch_and_bound(total.log, centres, log_c, wider_beta, max(TOLERANCE, a / 4))
    return max(upper, 0.0)


def _log_densities_and_offsets(
    points: Array, mixture: Spheres, n_threads: int | None
) -> tuple[Array, Array]:
    """log p(m) and m − Σ_k r_k(m) w_k, for each point m."""
    log_p, offsets = np.empty(len(points)), np.empty_like(points)
    step = max(1, _MOST_RESPONSIBILITIES // len(mixture))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        part = Rows(points[rows], None, 1, n_threads)
        log_p[rows] = passes.per_sample("log_density", part, mixture)
        r = passes.per_sample("responsibilities", part, mixture)
        for j in range(points.shape[1]):
            offsets[rows, j] = (r * (points[rows, j, None] - mixture.means[:, j])).sum(axis=1)
    return log_p, offsets


def estimate(data: SearchData, mixture: Spheres) -> float:
    """The largest log G of all the rows, at the peaks that the sample and the worst rows show."""
    points = []
    for rows in data.in_memory, data.rows_for_births(mixture):
        gradient = GradientFunction(rows, mixture)
        points.append(gradient.climb(gradient.starting_points()).points[:_CHECKED_PEAKS])
    log_g = _log_gradient_function(data, mixture, np.vstack([*points, mixture.means]))
    return max(float(log_g.max()), 0.0)


def _log_gradient_function(data: SearchData, mixture: Spheres, points: Array) -> Array:
    """log G at each point, in one pass over all the rows."""
    log_peak = data.d / 2 * math.log(mixture.beta / math.pi)
    row_cost = passes.row_cost(mixture, data.d) + len(points) * (16 + 2 * data.d) + 1000

    def on_block(block: Block) -> Array:
        log_p = np.empty(len(block.X))
        passes.evaluate("log_density", block, mixture, log_p)
        if block.weights is None:
            return KernelSum(block.X, log_peak - log_p, mixture.beta, 1).log(points)
        kept = block.weights > 0
        if not kept.any():
            return np.full(len(points), -np.inf)
        log_c = np.log(block.weights[kept]) + log_peak - log_p[kept]
        return KernelSum(block.X[kept], log_c, mixture.beta, 1).log(points)

    def on_part(part: Rows) -> Array:
        return reduce(np.logaddexp, part.blocks(on_block, row_cost))

    log_sums: Array = data.read().reduce(on_part, np.logaddexp)
    return log_sums - math.log(data.source.total)
