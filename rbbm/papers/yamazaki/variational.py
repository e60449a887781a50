"""The mean-field lower bound on the evidence of two binomials, under uniform priors."""

import numpy as np
from scipy.special import betaln, digamma, entr, expit

from rbbm.kernels.checks import Array

_MAX_STEPS = 2000  # any step gives a bound; at n = 1000, more would raise it by under 0.003
_TOLERANCE = 1e-9


def variational_bound(histograms: Array) -> Array:
    """For each row of (sets, trials + 1), the best bound, without the binomial coefficients.

    The approximation is a product of laws for the weight, the two probabilities, and each row's
    component. It starts from a component that is empty, and from each cut of the outcomes.
    """
    outcomes = np.arange(histograms.shape[1])
    cuts = np.where(outcomes < outcomes[:, None], 0.99, 0.01)
    repeats = np.repeat(histograms, len(cuts), axis=0)
    shares = np.tile(cuts, (len(histograms), 1))  # of each outcome, held by the first component
    statistics = np.column_stack([np.ones_like(outcomes), outcomes, outcomes[::-1]])
    bounds, active = np.full(len(shares), -np.inf), np.arange(len(shares))
    for _ in range(_MAX_STEPS):
        both = np.stack([shares[active], 1 - shares[active]])
        sizes, hits, misses = np.moveaxis(1 + (both * repeats[active]) @ statistics, -1, 0)
        reached = betaln(*sizes) + betaln(hits, misses).sum(axis=0)
        reached += (entr(both) * repeats[active]).sum(axis=(0, 2))
        total = digamma(hits + misses)
        logs = np.dstack([digamma(sizes), digamma(hits) - total, digamma(misses) - total])
        shares[active] = expit((logs[0] - logs[1]) @ statistics.T)
        rising = reached > bounds[active] + _TOLERANCE
        bounds[active] = reached
        if not len(active := active[rising]):
            break
    return np.asarray(bounds.reshape(len(histograms), -1).max(axis=1))
