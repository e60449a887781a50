"""The evidence of a mixture by plain enumeration and plain integration."""

from itertools import product

import numpy as np
from scipy import special, stats

# Histograms of successes, and their log evidences for 1, 2 and 3 components with uniform priors.
# The last is the example of Lin, Sturmfels and Xu.
KNOWN = [
    ([5, 11, 9, 4, 1, 0], [-44.754042, -45.171962, -45.542222]),
    ([9, 7, 2, 2, 5, 5], [-75.483415, -54.849877, -54.305596]),
    ([51, 18, 73, 25, 75], [-477.512944, -398.925568, -381.8662]),
]


def histogram(repeats):
    """As the arguments of ``log_evidence``."""
    return {"X": np.arange(len(repeats)), "trials": len(repeats) - 1, "sample_weight": repeats}


def enumerated(n, k, concentration, log_marginal):
    """The sum over all k^n labellings. ``log_marginal`` takes the mask of one component's rows."""
    terms = []
    for labels in product(range(k), repeat=n):
        masks = np.equal.outer(range(k), labels)
        shapes = concentration + masks.sum(axis=1)
        prior = special.gammaln(shapes).sum() - special.gammaln(shapes.sum())
        terms.append(prior + sum(log_marginal(mask) for mask in masks if mask.any()))
    scale = special.gammaln(k * concentration) - k * special.gammaln(concentration)
    return special.logsumexp(terms) + scale


def binomial_evidence(successes, trials, k, concentration=1, a=1, b=1):
    def log_marginal(mask):
        hits, misses = successes[mask].sum(axis=0), (trials - successes)[mask].sum(axis=0)
        return (special.betaln(a + hits, b + misses) - special.betaln(a, b)).sum()

    ways = np.log(special.comb(trials, successes)).sum()
    return enumerated(len(successes), k, concentration, log_marginal) + ways


def gaussian_evidence(X, beta, k, centre, width, concentration=1):
    def log_marginal(mask):
        covariance = width**2 + np.eye(mask.sum()) / (2 * beta)
        return np.sum(stats.multivariate_normal(cov=covariance).logpdf((X[mask] - centre).T))

    return enumerated(len(X), k, concentration, log_marginal)


def wbic_of_two(repeats, n_nodes=48):
    """The mean log-likelihood at the power 1/log n, on a Gauss–Legendre grid."""
    nodes, weights = special.roots_sh_legendre(n_nodes)
    cells = stats.binom.pmf(np.arange(len(repeats)), len(repeats) - 1, nodes[:, None])
    share = nodes[:, None, None, None]
    heights = np.log(share * cells[:, None] + (1 - share) * cells) @ repeats
    masses = np.einsum("i,j,k", weights, weights, weights)
    return np.average(heights, weights=masses * special.softmax(heights / np.log(sum(repeats))))
