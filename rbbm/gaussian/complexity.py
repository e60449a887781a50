"""The NIC of a fit, and what the choice of β charges for it."""

import math
from functools import partial

import numpy as np

from rbbm.gaussian.clusters import linked_groups, mixture_of
from rbbm.gaussian.data import Data
from rbbm.gaussian.solver import Fit
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Mixture
from rbbm.kernels.criterion import means_only, trace_ratio

_WHOLE = 600  # up to this many parameters, looking for separate groups is not worth a pass
MAX_GROUP_PARAMETERS = 4096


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
    groups = linked_groups(len(mixture), np.column_stack(divmod(np.concatenate(links), len(mixture))))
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
    if count_weights not in fit.nics:
        fit.nics[count_weights] = _nic(data, fit, count_weights)
    return fit.nics[count_weights]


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
    """n times the amount by which the fit's likelihood overstates that of new samples.

    This is the NIC where its asymptotics hold. They fail for a cluster on one or two samples,
    whose scores vanish: it pays for its d coordinates in full. They also fail next to a
    transition, where H is nearly singular: the NIC is capped at three times the parameter count.
    """
    parameters = len(fit) * (data.d + weights_adapt) - weights_adapt
    value = fitted_nic(data, fit, weights_adapt)
    value = parameters if math.isnan(value) else min(value, 3 * parameters)
    return value + data.d * int((fit.mass * data.n < 2.5).sum())
