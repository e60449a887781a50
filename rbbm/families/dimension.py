"""How many parameters of a mixture of multinomials the trials can determine.

A row of few trials has few possible outcomes, and so cannot identify many components. The number of
parameters that it does determine is the dimension of the set of its possible distributions.

References
----------
Allman, E. S., Matias, C. and Rhodes, J. A. (2009). Identifiability of parameters in latent
structure models with many observed variables. Annals of Statistics 37, 3099–3132.
Kruskal, J. B. (1977). Three-way arrays: rank and uniqueness of trilinear decompositions, with
application to arithmetic complexity and statistics. Linear Algebra and its Applications 18, 95–138.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from rbbm.kernels.checks import Array

# This prime is above every number of trials, and its square fits in int64.
_PRIME = 2**31 - 1
# Random patterns of answers give the rank of all, if there are this many for each parameter.
_PATTERNS_PER_PARAMETER = 10
_Integers = NDArray[np.int64]


class TrialDesign(NamedTuple):
    """The trials behind the cells of m distinct rows, which limit what those can tell."""

    trials: Array  # (m, d)
    outcomes: _Integers  # (d,), how many a trial of each column can have.
    dispersed: bool = False  # Whether each column has given up a trial for its dispersion.


def n_parameters(n_components: int, n_features: int) -> int:
    """Of a mixture in which each component has so many free probabilities, and a weight."""
    return n_components * (n_features + 1) - 1


def too_few_trials(design: TrialDesign, k: int) -> str | None:
    """The reason, if many mixtures of k components give these rows the same distribution."""
    if k == 1:
        return None
    free = int((design.outcomes - 1).sum())
    known = dimension(design.trials, k, design.outcomes)
    if known == n_parameters(k, free):
        return None
    if design.dispersed:
        return f"the trials are too few to identify {k} components and their dispersion"
    need = f" ({2 * k - 1} are needed in some row, but the most is {known})" if free == 1 else ""
    what = "trials" if design.trials.max() > 1 or (design.outcomes == 2).all() else "questions"
    return (
        f"the {what} are too few to identify {k} components{need}: they determine {known} of "
        f"the {n_parameters(k, free)} parameters, so other mixtures may fit exactly as well"
    )


def dimension(trials: Array, n_components: int, outcomes: _Integers | None = None) -> int:
    """The dimension of the set of distributions that mixtures of this size give to these rows.

    The mixture is locally identifiable where this equals its number of parameters. A row of N
    trials reveals the moments of the mixing distribution up to degree N in each column, and
    2k − 1 determine k components. So do single trials in 2⌈log₂ k⌉ + 1 columns, by Kruskal's
    theorem on three-way tables. Otherwise the dimension is the rank of the moments' Jacobian.
    That is found exactly, at a pseudo-random point modulo a prime, which gives too low a rank
    only by a coincidence of the order of one in a million. ``outcomes`` are 2 by default.
    """
    free = np.ones(trials.shape[1], np.int64) if outcomes is None else outcomes - 1
    k, trials, free = n_components, trials[:, free > 0], free[free > 0]
    full = n_parameters(k, int(free.sum()))
    if free.sum() <= 1:
        return min(full, int(trials.max(initial=0)))
    if trials.min(axis=1).max() >= 2 * k - 1:
        return full
    observed = trials > 0
    rich = observed.sum(axis=1) >= 2 * (k - 1).bit_length() + 1
    seen = observed.any(axis=0)
    if rich.any() and (observed[rich].any(axis=0) == seen).all():
        return n_parameters(k, int(free[seen].sum()))
    return _jacobian_rank(trials, k, free) - 1  # The weights sum to one.


def _jacobian_rank(trials: Array, k: int, free: _Integers) -> int:
    """The rank, with free weights. The rows' numbers of trials are taken from the richest down."""
    full = n_parameters(k, int(free.sum()))
    rng = np.random.default_rng(0)
    point = rng.integers(_PRIME, size=(k, free.sum()))
    designs, rows = np.minimum(trials, 2 * k - 1).astype(np.int64), []
    rank = 0
    while len(designs) and rank <= full:
        log_cells = (gammaln(designs + free + 1) - gammaln(designs + 1) - gammaln(free + 1)).sum(1)
        design = designs[log_cells.argmax()]
        designs = designs[(designs > design).any(axis=1)]  # The others reveal nothing more.
        n_probes = round(np.exp(min(log_cells.max(), np.log(full + 1))))
        probes = rng.integers(_PRIME, size=(n_probes, 1, free.sum()))
        rows += _jacobian(point, design, free, probes).tolist()
        if len(rows) >= rank + full + 1 or not len(designs):
            from flint import nmod_mat

            echelon, rank = nmod_mat(rows, _PRIME).rref()
            rows = echelon.tolist()[:rank]
    return rank


def _jacobian(point: _Integers, design: _Integers, free: _Integers, probes: _Integers) -> _Integers:
    """The Jacobian of Σ_k w_k Π_j (1 + t_j·p_kj)^(N_j) at w = 1, for each probe t.

    As t varies, these span the moments that N trials reveal.
    """
    bases = (1 + np.add.reduceat(probes * point % _PRIME, free.cumsum() - free, axis=2)) % _PRIME
    values = np.ones((*bases.shape[:2], 1), np.int64)
    for factor in np.split(_power(bases, design), len(design), axis=2):
        values = values * factor % _PRIME
    # By Fermat's little theorem, the power p − 2 is the inverse modulo the prime p.
    factors = design * _power(bases, np.array(_PRIME - 2)) % _PRIME
    slopes = probes * factors.repeat(free, axis=2) % _PRIME
    return np.concatenate([values, values * slopes % _PRIME], axis=2).reshape(len(probes), -1)


def ordinal_dimension(n_levels: _Integers, k: int, full: int) -> int:
    """The same for k classes of ordinal items with so many levels, which have ``full`` parameters.

    The answers y have the probability Π_j a_j(y_j) Σ_c w_c Π_j t_cj^(y_j). Kruskal's theorem says
    that this is identified if three sets of the items each have enough patterns. Otherwise the
    dimension is the rank of the Jacobian in the logarithms of a, w and t, found as above.
    """
    levels = sorted(n_levels.tolist(), reverse=True)
    if k == 1 or sum(min(k, math.prod(levels[i::3])) for i in range(3)) >= 2 * k + 2:
        return full
    from flint import nmod_mat

    rng, n_patterns = np.random.default_rng(0), _PATTERNS_PER_PARAMETER * (full + 1)
    if math.prod(levels) <= n_patterns:
        patterns = np.array(list(np.ndindex(*levels)))
    else:
        patterns = rng.integers(levels, size=(n_patterns, len(levels)))
    terms = np.ones((len(patterns), k), np.int64)
    for answers in patterns.T:
        terms = terms * _power(rng.integers(_PRIME, size=k), answers[:, None]) % _PRIME
    columns = [terms]
    for answers, n in zip(patterns.T, levels, strict=True):
        columns.append(terms * answers[:, None])
        columns.append(terms.sum(axis=1, keepdims=True) * (answers[:, None] == np.arange(n)))
    return int(nmod_mat(np.hstack(columns).tolist(), _PRIME).rank()) - 1  # The total is one.


def _power(bases: _Integers, exponents: _Integers) -> _Integers:
    """The powers modulo the prime, by repeated squaring."""
    result = np.ones_like(bases)
    for bit in range(int(exponents.max()).bit_length()):
        result = np.where(exponents >> bit & 1, result * bases % _PRIME, result)
        bases = bases * bases % _PRIME
    return result
