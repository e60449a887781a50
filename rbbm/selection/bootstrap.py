"""The parametric bootstrap of the gain in log-likelihood from further components.

That gain has no χ² law, since a spare component is not identified (McLachlan 1987).

References
----------
McLachlan, G. J. (1987). On bootstrapping the likelihood ratio test statistic for the number of
components in a normal mixture. Applied Statistics 36, 318–324.
Besag, J. and Clifford, P. (1991). Sequential Monte Carlo p-values. Biometrika 78, 301–304.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbbm.data.distinct import distinct_rows
from rbbm.families import optional
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.moves import evenly_drawn
from rbbm.mixture.search import Effort, Search

_EFFORT = Effort(1, 1, insertions=3, scatterings=4, heats=6, finalists=2, swaps=False, tol=1e-3)
_REFIT_STEPS = 250
_MOST_DISTINCT, _MOST_ROWS = 1000, 20_000  # of a replicate
# The tail of the gains falls about as e^(−gain), so a few replicates settle a gain that is far past
# their highest. The margin shrinks to 0 as they grow to many.
_FEW_REPLICATES, _MANY_REPLICATES, _OUT_OF_REACH = 10, 60, 6.0
_NO_COUNT = 0.05  # an expected count below this stands for 0, which EM only approaches
_GAIN_OF_A_COUNT = 1.0  # a lone count gains log 2 in one half of a component, and more in a third
_FEW_LOST = 1.0  # of a component's counts; the number varies so much by chance in any table


class Plan(NamedTuple):
    """Besag and Clifford's (1991) sequential test, whose level is ``exceedances / (most + 1)``.

    It stops as soon as that many replicates gain as much as the data. With ``shortcuts`` it also
    stops once the data's gain is out of the replicates' reach.
    """

    exceedances: int
    most: int
    shortcuts: bool


class Test(NamedTuple):
    """A ``p_value`` is NaN where the gain was too plain to need one."""

    significant: bool
    p_value: float = math.nan


def _n_on_boundary(likelihood: Likelihood, null: Estimate) -> float:
    """How many of a component's counts are 0, on average. Its parts have nothing to gain there."""
    if not optional.is_discrete(likelihood.family):
        return 0.0
    return float((np.abs(likelihood.sums(null).statistics) < _NO_COUNT).sum() / null.k)


def _gain(likelihood: Likelihood, null: Estimate, extra: int, n_on_boundary: float) -> float:
    """A rare count that is 0 in a fit is 0 in all its replicates, and they lose further ones by
    chance. So in a wide and sparse table they gain less than the data do. Each count lost beyond
    the data's ``n_on_boundary`` is made up for.
    """
    search, k = Search(likelihood), null.k
    if k > 1:
        search.fits[k] = likelihood.em([null], _REFIT_STEPS, _EFFORT.tol)
    if (smaller := search.best(k)) is None:
        return math.inf  # a replicate that cannot be fitted counts against the larger size
    larger = [search.improve(size, _EFFORT) for size in range(k + 1, k + extra + 1)]
    gain = (
        max(estimate.log_likelihood for estimate in (smaller, *larger) if estimate)
        - smaller.log_likelihood
    )
    lost = _n_on_boundary(likelihood, smaller) - n_on_boundary - _FEW_LOST
    return gain + extra * _GAIN_OF_A_COUNT * max(lost, 0)


def _replicates(likelihood: Likelihood, null: Estimate, n: int, seed: int) -> Iterator[Likelihood]:
    """Data sets of n rows from ``null``, with the sample's trials, exposures, errors and gaps."""
    sample, rng = likelihood.sample, np.random.default_rng(seed)
    while True:
        like = sample.values[evenly_drawn(sample.repeats, n, rng)[0]]
        labels = rng.choice(len(null.roots), n, p=null.weights)
        values = optional.redrawn(likelihood.family, like, null.theta, labels, rng)
        rows, repeats = distinct_rows(values, np.ones(n))
        yield replace(likelihood, sample=sample.with_rows(values[rows], repeats))


def likelihood_ratio_test(
    likelihood: Likelihood, null: Estimate, larger: Estimate, plan: Plan
) -> Test:
    """Whether ``larger`` gains more over ``null`` than it would by chance.

    A stronger search finds larger gains in noise, so the data's gain is found again by the very
    search that the replicates get. A large sample has smaller replicates, of m rows. Their gains
    are multiplied by log n / log m, which grows faster than they do: there the test errs towards
    fewer components, and as n grows it becomes a BIC with a measured penalty.
    """
    sample, extra = likelihood.sample, larger.k - null.k
    n = max(round(sample.n), 2)
    m = min(n, _MOST_ROWS, max(_MOST_DISTINCT, _MOST_DISTINCT * n // len(sample.repeats)))
    gain = larger.log_likelihood - null.log_likelihood
    seed = round(1000 * abs(gain))  # a function of the data that their units and order leave alone
    n_on_boundary = _n_on_boundary(likelihood, null)
    if n <= 4 * m:  # beyond that, the factor outweighs what a search can add
        gain = min(gain, _gain(likelihood, null, extra, n_on_boundary))
    gain *= math.log(m) / math.log(n)
    exceedances, highest = 0, 0.0
    for count, replicate in enumerate(_replicates(likelihood, null, m, seed), 1):
        by_chance = _gain(replicate, null, extra, n_on_boundary)
        exceedances += by_chance >= gain - 10 * _EFFORT.tol
        if exceedances == plan.exceedances:
            return Test(False, exceedances / count)
        highest = max(highest, by_chance)
        reach = highest + _OUT_OF_REACH * max(0, 1 - count / _MANY_REPLICATES)
        if plan.shortcuts and count >= _FEW_REPLICATES and gain > reach:
            return Test(True)
        if count == plan.most:
            break
    return Test(True, (exceedances + 1) / (plan.most + 1))
