"""The NIC of a fit, and what the choice of β charges for it."""

import math

import numpy as np

from rbbm._native.annealing import Quadratic
from rbbm.annealing.clusters import distances, mixture_of
from rbbm.annealing.data import SearchData
from rbbm.annealing.solver import SphericalFit
from rbbm.kernels.criterion import TooDenseError, trace_of
from rbbm.kernels.curvature import means_only, trace_ratio

MAX_GROUP_PARAMETERS = 4096
_SMALL_CLUSTER = 20


def fitted_nic(data: SearchData, fit: SphericalFit, count_weights: bool) -> float:
    """Tr H⁻¹D: infinite if H is not positive definite, and NaN if it is too large to invert."""
    key = "nic_with_weights" if count_weights else "nic"
    if key not in fit.cache:
        try:
            value, is_maximum = _trace(data, fit, data.n_coordinates + count_weights)
            fit.cache[key] = value if is_maximum else math.inf
        except np.linalg.LinAlgError:
            fit.cache[key] = math.inf
        except TooDenseError:
            fit.cache[key] = math.nan
    return fit.cache[key]


def _trace(data: SearchData, fit: SphericalFit, width: int) -> tuple[float, bool]:
    if len(fit.sums.outer) >= len(fit) * width:
        sums = means_only(fit.sums) if len(fit.sums.outer) > len(fit) * width else fit.sums
        outer = np.ascontiguousarray(sums.outer)
        value = Quadratic(fit.mixture.weights, sums.moments, outer).trace_ratio()
        return trace_ratio(sums, fit.mixture.weights) if math.isnan(value) else (value, True)
    return trace_of(data.read(), fit.mixture, width, MAX_GROUP_PARAMETERS)


def penalty(data: SearchData, fit: SphericalFit, weights_adapt: bool) -> float:
    """The NIC, capped at three times the parameter count: next to a transition it diverges."""
    parameters = len(fit) * (data.d + weights_adapt) - weights_adapt
    value = fitted_nic(data, fit, weights_adapt)
    return parameters if math.isnan(value) else min(value, 3 * parameters)


def location_penalty(data: SearchData) -> float:
    """What a cluster pays for the search that found it: the log of the places it could be.

    The NIC takes the clusters as given. They are located to 1/√n in each dimension, but there
    are only n samples to put one on.
    """
    return min(data.d / 2, 1) * math.log(data.n)


def small_cluster_penalty(data: SearchData, fit: SphericalFit) -> float:
    """What the NIC misses where its asymptotics end.

    The NIC is the first-order term of the loss from leaving out each sample in turn. The rest
    matters for a cluster on a few samples, and is all there is for a cluster on one, whose score
    vanishes. Here each sample is taken out of the weight and the mean of every small cluster.
    One sample's loss is capped, so that a lone outlier cannot set β.
    """
    mixture, sizes = fit.mixture, fit.mass * data.n
    small = (sizes < _SMALL_CLUSTER) & (sizes > 0)
    if not small.any() or len(data.rows) == 1:
        return 0.0
    log_p, log_rest = data.log_density(mixture), np.full(len(data.rows), -np.inf)
    if not small.all():
        rest = mixture_of(mixture.means, mixture.weights * ~small, fit.beta)
        log_rest = data.log_density(rest) + math.log(mixture.weights[~small].sum())
    rows = np.flatnonzero(log_rest < log_p - 1e-3)
    counts, sizes = data.rows.shares[rows] * data.n, sizes[small]
    squares = distances(data.rows.X[rows], mixture.means[small], fit.beta) ** 2
    log_peaks = np.log(mixture.weights[small]) + data.d / 2 * math.log(fit.beta / math.pi)
    log_r = log_peaks - squares - log_p[rows, None]
    taken = (np.exp(log_r) * np.minimum(counts, 1)[:, None] / sizes).clip(0, 1 - 1e-100)
    left = np.maximum(1 - taken, 1e-100)
    log_without = np.logaddexp.reduce(log_r + np.log(left) - squares * (left**-2 - 1), axis=1)
    loss = -np.logaddexp(log_without, (log_rest - log_p)[rows])
    first_order = (np.exp(log_r) * taken * (1 + 2 * squares)).sum(axis=1)
    return float(counts @ (loss - first_order).clip(0, 2 * (data.d + math.log(data.n))))
