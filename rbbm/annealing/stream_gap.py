"""The gap of a fit to data that is not held: a bound from its cells, or else an estimate."""

import math
from functools import reduce

import numpy as np

from rbbm.annealing.cells import QUANTUM, Cells
from rbbm.annealing.data import SearchData
from rbbm.annealing.gap import MAX_PROVEN_DIMENSION, TOLERANCE, branch_and_bound
from rbbm.annealing.gradient import GradientFunction
from rbbm.annealing.stream import StreamedData
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.kernel_sum import KernelSum
from rbbm.kernels.rows import Block, Rows

_MOST_WIDENING = 0.25  # past this, the bound says less than an estimate does
_CHECKED_PEAKS = 16


def _widening(cells: Cells, beta: float) -> float:
    return float(cells.keys.shape[1] * beta * cells.side**2 / 2)


def gap_is_proven(data: SearchData, beta: float) -> bool:
    if not isinstance(data, StreamedData):
        return data.d <= MAX_PROVEN_DIMENSION
    return data.cells is not None and _widening(data.cells, beta) <= _MOST_WIDENING


def _bound(data: StreamedData, cells: Cells, mixture: Spheres) -> float:
    """An upper bound on log G, from the weight and the mean m of each cell.

    f(x) = φ(x − θ)/p(x) is log-concave, and the slope of its logarithm at m is 2β(θ − v), where
    v = Σ_k r_k(m) w_k. By Hoeffding's lemma the mean of f over a cell is then at most
    f(m) exp(aβ‖θ − v‖²), with a = dβ side²/2. That is a slightly wider kernel in θ.
    """
    beta, d, means = mixture.beta, data.d, cells.means
    # An error δ in m, from rounding, costs a factor of at most exp(ε + εβ‖θ − v‖²).
    epsilon = math.sqrt(d * beta) * (2 * QUANTUM * cells.side + 4 * math.ulp(data.magnitude))
    a = _widening(cells, beta) + epsilon
    pulls, log_p = np.empty_like(means), np.empty(len(means))
    step = max(1, 2**19 // len(mixture))
    for start in range(0, len(means), step):
        rows = slice(start, start + step)
        part = Rows(means[rows], None, 1, data.n_threads)
        log_p[rows] = passes.per_sample("log_density", part, mixture)
        r = passes.per_sample("responsibilities", part, mixture)
        for j in range(d):
            pulls[rows, j] = (r * (means[rows, j, None] - mixture.means[:, j])).sum(axis=1)
    log_shares = np.log(cells.moments[:, 0, 0]) - math.log(data.source.total)
    log_c = log_shares + d / 2 * math.log(beta / math.pi) - log_p + epsilon
    log_c += a / (1 - a) * (beta * pulls**2).sum(axis=1)
    centres = means + a / (1 - a) * pulls
    total = KernelSum(centres, log_c, (1 - a) * beta, data.n_threads)
    return branch_and_bound(total.log, centres, log_c, (1 - a) * beta, max(TOLERANCE, a / 4))[0]


def _log_field(data: StreamedData, mixture: Spheres, points: Array) -> Array:
    """log G at each point, in one pass."""
    log_peak = data.d / 2 * math.log(mixture.beta / math.pi)

    def on_block(block: Block) -> Array:
        log_p = np.empty(len(block.X))
        passes.evaluate("log_density", block, mixture, log_p)
        if block.weights is None:
            return KernelSum(block.X, log_peak - log_p, mixture.beta, 1).log(points)
        if not (kept := block.weights > 0).any():
            return np.full(len(points), -np.inf)
        log_c = np.log(block.weights[kept]) + log_peak - log_p[kept]
        return KernelSum(block.X[kept], log_c, mixture.beta, 1).log(points)

    cost = passes.row_cost(mixture, data.d) + len(points) * (16 + 2 * data.d) + 1000
    logs: Array = data.source.reduce(
        lambda part: reduce(np.logaddexp, part.blocks(on_block, cost)), np.logaddexp
    )
    data.n_passes += 1
    return logs - math.log(data.source.total)


def _estimate(data: StreamedData, mixture: Spheres) -> float:
    """log G on all the data, at the highest peaks that a sample and the worst rows show."""
    fields = (
        GradientFunction(data.sample, mixture),
        GradientFunction(data.rows_for_births(mixture), mixture),
    )
    peaks = [gradient.climb(gradient.seeds()).points[:_CHECKED_PEAKS] for gradient in fields]
    return float(_log_field(data, mixture, np.vstack([*peaks, mixture.means])).max())


def stream_gap(data: StreamedData, grids: list[Cells], mixture: Spheres) -> float:
    """``grids`` run from coarse to fine."""
    if not gap_is_proven(data, mixture.beta):
        return max(_estimate(data, mixture), 0.0)
    ample = (cells for cells in grids if _widening(cells, mixture.beta) <= 4 * TOLERANCE)
    return max(_bound(data, next(ample, grids[-1]), mixture), 0.0)
