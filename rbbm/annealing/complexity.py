"""The NIC of a fit, and the three penalties by which β and the clusters are chosen.

Each penalty is in units of the total log-likelihood.

References
----------
Murata, N., Yoshizawa, S. and Amari, S. (1994). Network information criterion: determining the
number of hidden units for an artificial neural network model. IEEE Transactions on Neural
Networks 5, 865–872.
"""

import math

import numpy as np

from rbbm._native.annealing import Quadratic
from rbbm.annealing.clusters import distances, mixture_of
from rbbm.annealing.data import SearchData
from rbbm.annealing.solver import SphericalFit
from rbbm.kernels.criterion import TooDenseError, trace_of
from rbbm.kernels.curvature import means_only, trace_ratio

MAX_GROUP_PARAMETERS = 4096  # Clusters that overlap may have this many, or the NIC is not computed.
_SMALL_CLUSTER = 20  # With fewer samples than this in a cluster, the NIC's asymptotics fail.


def fitted_nic(data: SearchData, fit: SphericalFit, count_weights: bool) -> float:
    """Tr H⁻¹D: infinite if H is not positive definite, and NaN if it is too large to invert."""
    key = "nic_with_weights" if count_weights else "nic"
    if key not in fit.cache:
        try:
            value, is_maximum = _trace(data, fit, count_weights)
            fit.cache[key] = value if is_maximum else math.inf
        except np.linalg.LinAlgError:
            fit.cache[key] = math.inf
        except TooDenseError:
            fit.cache[key] = math.nan
    return fit.cache[key]


def _trace(data: SearchData, fit: SphericalFit, count_weights: bool) -> tuple[float, bool]:
    """Tr H⁻¹D, and whether H is positive definite. The fit's own sums may save a pass."""
    width = data.n_coordinates + 1 if count_weights else data.n_coordinates
    if fit.width < width:
        return trace_of(data.read(), fit.mixture, width, MAX_GROUP_PARAMETERS)
    sums = fit.sums if fit.width == width else means_only(fit.sums)
    quadratic = Quadratic(fit.mixture.weights, sums.moments, np.ascontiguousarray(sums.outer))
    value = quadratic.trace_ratio()
    # The compiled routine declines unless H is clearly positive definite.
    if math.isnan(value):
        return trace_ratio(sums, fit.mixture.weights)
    return value, True


def nic_penalty(data: SearchData, fit: SphericalFit, count_weights: bool) -> float:
    """The NIC, capped at three times the number of parameters, as it diverges at a transition."""
    n_parameters = len(fit) * data.d
    if count_weights:
        n_parameters += len(fit) - 1
    nic = fitted_nic(data, fit, count_weights)
    return n_parameters if math.isnan(nic) else min(nic, 3 * n_parameters)


def location_penalty(data: SearchData) -> float:
    """The penalty for the search that found a cluster: the log of the number of its places.

    The NIC takes the clusters as given. A mean is located to 1/√n in each dimension, which gives
    n^(d/2) places, but there are only n samples to put a cluster on.
    """
    return min(data.d / 2, 1) * math.log(data.n)


def small_cluster_penalty(data: SearchData, fit: SphericalFit) -> float:
    """The part of the leave-one-out loss that the NIC misses.

    The NIC is the first-order term of the loss from leaving out each sample in turn. The rest
    matters for a cluster on a few samples, and is all there is for a cluster on one, whose score
    vanishes. Here each sample is taken out of the weight and the mean of every small cluster.
    """
    mixture, sizes = fit.mixture, fit.mass * data.n
    is_small = (sizes < _SMALL_CLUSTER) & (sizes > 0)
    if not is_small.any() or len(data.rows) == 1:
        return 0.0

    # Only the rows for which the small clusters have some responsibility are affected.
    log_p, log_large = data.log_density(mixture), np.full(len(data.rows), -np.inf)
    if not is_small.all():
        large = mixture_of(mixture.means, np.where(is_small, 0, mixture.weights), fit.beta)
        log_large = data.log_density(large) + math.log(mixture.weights[~is_small].sum())
    affected = np.flatnonzero(log_large < log_p - 1e-3)
    counts = data.rows.shares[affected] * data.n

    # These arrays have a row for each affected sample, and a column for each small cluster.
    squares = distances(data.rows.X[affected], mixture.means[is_small], fit.beta) ** 2
    log_peaks = np.log(mixture.weights[is_small]) + data.d / 2 * math.log(fit.beta / math.pi)
    log_r = log_peaks - squares - log_p[affected, None]
    leverage = np.exp(log_r) * np.minimum(counts, 1)[:, None] / sizes[is_small]
    leverage = leverage.clip(0, 1)
    # Without the sample, the weight shrinks by this factor, and the distance grows by its inverse.
    remaining = np.maximum(1 - leverage, 1e-100)
    log_r_without = log_r + np.log(remaining) - squares * (remaining**-2 - 1)

    log_small_without = np.logaddexp.reduce(log_r_without, axis=1)
    loss = -np.logaddexp(log_small_without, (log_large - log_p)[affected])
    first_order_loss = (np.exp(log_r) * leverage * (1 + 2 * squares)).sum(axis=1)
    # One sample's loss is capped, so that a lone outlier cannot decide β.
    most = 2 * (data.d + math.log(data.n))
    return float(counts @ (loss - first_order_loss).clip(0, most))
