"""The NIC of a fit, and what the choice of β charges for it."""

import math
from functools import partial

import numpy as np
from scipy.special import logsumexp

from rbbm.gaussian.clusters import distances, linked_groups, mixture_of
from rbbm.gaussian.data import Data
from rbbm.gaussian.solver import Fit
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Mixture
from rbbm.kernels.criterion import means_only, trace_ratio

_WHOLE = 600  # up to this many parameters, looking for separate groups is not worth a pass
MAX_GROUP_PARAMETERS = 4096
_SMALL_CLUSTER = 20


def _trace(sums: passes.SecondOrder, weights: Array) -> float:
    try:
        value, is_maximum = trace_ratio(sums, weights)
    except np.linalg.LinAlgError:
        return math.inf
    return value if is_maximum else math.inf


def _separate_groups(data: Data, mixture: Mixture) -> list[tuple[Array, Array, Mixture]]:
    """The samples, shares and clusters of each group of clusters that shares no sample."""
    labels, links = [], []
    step = max(1, 2**20 // len(mixture))
    for start in range(0, len(data.X), step):
        block = data.X[start : start + step]
        r = passes.per_sample("responsibilities", block, mixture, data.n_threads)
        labels.append(r.argmax(axis=1))
        rows, others = np.nonzero(r > 1e-16)
        links.append(np.unique(labels[-1][rows] * len(mixture) + others))
    groups = linked_groups(
        len(mixture), np.column_stack(divmod(np.concatenate(links), len(mixture)))
    )
    homes = groups[np.concatenate(labels)]
    return [
        (
            data.X[homes == g],
            data.shares[homes == g] / data.shares[homes == g].sum(),
            mixture_of(mixture.means, mixture.weights * (groups == g), mixture.beta),
        )
        for g in np.unique(homes)
    ]


def fitted_nic(data: Data, fit: Fit, count_weights: bool) -> float:
    """Tr H⁻¹D: infinite if H is not positive definite, and NaN if it is too large to invert."""
    key = "nic_with_weights" if count_weights else "nic"
    if key not in fit.cache:
        fit.cache[key] = _nic(data, fit, count_weights)
    return fit.cache[key]


def _nic(data: Data, fit: Fit, count_weights: bool) -> float:
    k, width = len(fit), data.d + count_weights
    if len(fit.sums.outer) == k * width:
        return _trace(fit.sums, fit.mixture.weights)
    if len(fit.sums.outer) > k * width:
        return _trace(means_only(fit.sums), fit.mixture.weights)
    if k * width <= _WHOLE:
        return _trace(data.second_order(fit.mixture, width), fit.mixture.weights)
    groups = _separate_groups(data, fit.mixture)
    if max(len(part) for _, _, part in groups) * width > MAX_GROUP_PARAMETERS:
        return math.nan
    sums = partial(passes.second_order, width=width, n_threads=data.n_threads)
    within = sum(_trace(sums(X, shares, part), part.weights) for X, shares, part in groups)
    return within + count_weights * (len(groups) - 1)  # the groups' own weights are multinomial


def charge(data: Data, fit: Fit, weights_adapt: bool) -> float:
    """The NIC, capped at three times the parameter count: next to a transition it diverges."""
    parameters = len(fit) * (data.d + weights_adapt) - weights_adapt
    value = fitted_nic(data, fit, weights_adapt)
    return parameters if math.isnan(value) else min(value, 3 * parameters)


def place_charge(data: Data) -> float:
    """What a cluster pays for the search that found it: the log of the places it could be.

    The NIC takes the clusters as given. They are located to 1/√n in each dimension, but there
    are only n samples to put one on.
    """
    return min(data.d / 2, 1) * math.log(data.n)


def rests_on_a_repeat(data: Data, fit: Fit) -> bool:
    """Whether a large cluster is a tenth as wide as its kernel or less, as a repeated row is."""
    spreads = np.einsum("kjj->k", fit.sums.moments[:, 1:, 1:])  # near mass·d/2 for a Gaussian
    return bool(
        ((spreads < 0.005 * data.d * fit.mass) & (fit.mass * data.n >= _SMALL_CLUSTER)).any()
    )


def small_cluster_charge(data: Data, fit: Fit) -> float:
    """What the NIC misses where its asymptotics end.

    The NIC is the first-order term of the loss from leaving out each sample in turn. The rest
    matters for a cluster on a few samples, and is all there is for a cluster on one, whose score
    vanishes. Here each sample is taken out of the weight and the mean of every small cluster.
    One sample's loss is capped, so that a lone outlier cannot set β.
    """
    mixture, sizes = fit.mixture, fit.mass * data.n
    small = (sizes < _SMALL_CLUSTER) & (sizes > 0)
    if not small.any() or len(data.X) == 1:
        return 0.0
    log_p, log_rest = data.log_density(mixture), np.full(len(data.X), -np.inf)
    if not small.all():
        rest = mixture_of(mixture.means, mixture.weights * ~small, fit.beta)
        log_rest = data.log_density(rest) + math.log(mixture.weights[~small].sum())
    rows = np.flatnonzero(log_rest < log_p - 1e-3)
    counts, sizes = data.shares[rows] * data.n, sizes[small]
    squares = distances(data.X[rows], mixture.means[small], fit.beta) ** 2
    log_peaks = np.log(mixture.weights[small]) + data.d / 2 * math.log(fit.beta / math.pi)
    log_r = log_peaks - squares - log_p[rows, None]
    taken = (np.exp(log_r) * np.minimum(counts, 1)[:, None] / sizes).clip(0, 1 - 1e-100)
    left = np.maximum(1 - taken, 1e-100)
    log_without = logsumexp(log_r + np.log(left) - squares * (left**-2 - 1), axis=1)
    loss = -np.logaddexp(log_without, (log_rest - log_p)[rows])
    first_order = (np.exp(log_r) * taken * (1 + 2 * squares)).sum(axis=1)
    return float(counts @ (loss - first_order).clip(0, 2 * (data.d + math.log(data.n))))
