"""The parametric bootstrap of the gain in log-likelihood from further components.

That gain has no χ² law, since a spare component is not identified. So data sets, called replicates,
are simulated from the smaller fit, and both sizes are fitted to each (McLachlan 1987). The p-value
is the share of the replicates that gain as much as the data do. Their number is not fixed: the test
stops as soon as its outcome is clear (Besag and Clifford 1991).

References
----------
McLachlan, G. J. (1987). On bootstrapping the likelihood ratio test statistic for the number of
components in a normal mixture. Applied Statistics 36, 318–324.
Besag, J. and Clifford, P. (1991). Sequential Monte Carlo p-values. Biometrika 78, 301–304.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rbbm.data.distinct import distinct_rows
from rbbm.families import optional
from rbbm.kernels.threads import in_order
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.search import Search
from rbbm.mixture.subsample import systematic_sample
from rbbm.mixture.units import simulated

# Each replicate takes a search of its own, so that gets only this share of the usual budget.
_SHARE = 0.002
# Gains are compared to about this precision.
_TOL = 1e-3
# The smaller size starts from the replicate's own truth, so one run of this many steps fits it.
_REFIT_STEPS = 250
# The cost of a fit goes with its distinct rows, so a replicate has about this many at most.
_MOST_DISTINCT = 1000
# Even where they repeat, it has no more rows than this, since each must be drawn.
_MOST_ROWS = 20_000
# The tail of the gains falls about as e^(−gain), so a gain that is this far past the highest of a
# few replicates is out of their reach.
_OUT_OF_REACH = 6.0
# Their highest gain says little until there are this many.
_FEW_REPLICATES = 10
# It says more as they grow in number, so the margin shrinks, and is 0 at this many.
_MANY_REPLICATES = 60
# An expected count below this stands for 0, which EM only approaches.
_NO_COUNT = 0.05
# A lone count gains log 2 in one half of a component, and more in a third, so about this much.
_GAIN_OF_A_COUNT = 1.0
# A component's number of zero counts varies by this much by chance in any table.
_FEW_LOST = 1.0


class StoppingRule(NamedTuple):
    """Besag and Clifford's (1991) sequential test, whose level is ``exceedances / (most + 1)``.

    It stops as soon as that many replicates gain as much as the data. With ``shortcuts`` it also
    stops once the data's gain is out of the replicates' reach.
    """

    exceedances: int
    most: int
    shortcuts: bool


class TestResult(NamedTuple):
    """A ``p_value`` is NaN where the gain was too plain to need one."""

    significant: bool
    p_value: float = math.nan


def _n_on_boundary(likelihood: Likelihood, null: Estimate) -> float:
    """How many of a component's counts are 0, on average. Its parts have nothing to gain there."""
    if not optional.is_discrete(likelihood.family):
        return 0.0
    return float((np.abs(likelihood.e_step(null).statistics) < _NO_COUNT).sum() / null.k)


def _gain(likelihood: Likelihood, null: Estimate, n_added: int, n_on_boundary: float) -> float:
    """The gain in log-likelihood from ``n_added`` more components than ``null`` has.

    A rare count that is 0 in a fit is 0 in all its replicates, and they lose further ones by
    chance. So in a wide and sparse table they gain less than the data do. Each count that is lost
    beyond the data's ``n_on_boundary`` is made up for.
    """
    search, k = Search(likelihood, tol=_TOL), null.k
    refitted = likelihood.em([null], _REFIT_STEPS, _TOL)
    if not refitted:
        return math.inf  # A replicate that cannot be fitted counts against the larger size.
    parent = smaller = refitted[0]
    highest = smaller.log_likelihood
    for size in range(k + 1, k + n_added + 1):
        parent = search.grown(parent, size, share=_SHARE) or parent
        highest = max(highest, parent.log_likelihood)
    gain = highest - smaller.log_likelihood
    lost = _n_on_boundary(likelihood, smaller) - n_on_boundary - _FEW_LOST
    return gain + n_added * _GAIN_OF_A_COUNT * max(lost, 0)


def _replicates(likelihood: Likelihood, null: Estimate, n: int, seed: int) -> Iterator[Likelihood]:
    """Data sets of n rows from ``null``, with the sample's trials, exposures, errors and gaps."""
    sample, rng = likelihood.sample, np.random.default_rng(seed)
    while True:
        like, _ = systematic_sample(sample.repeats, n, rng)
        family, values = simulated(likelihood.family, sample.values[like], null, rng)
        rows, repeats = distinct_rows(values, np.ones(n))
        replicate = replace(sample, family=family).with_rows(values[rows], repeats)
        yield Likelihood(family, replicate, n_threads=1)


def likelihood_ratio_test(
    likelihood: Likelihood, null: Estimate, larger: Estimate, rule: StoppingRule
) -> TestResult:
    """Whether ``larger`` gains more over ``null`` than it would by chance.

    A stronger search finds larger gains in noise, so the data's gain is found again by the very
    search that the replicates get. A large sample has smaller replicates, of m rows. Their gains
    are multiplied by log n / log m, which grows faster than they do: there the test errs towards
    fewer components, and as n grows it becomes a BIC with a measured penalty.
    """
    sample, n_added = likelihood.sample, larger.k - null.k
    n = max(round(sample.n), 2)
    m = min(n, _MOST_ROWS, max(_MOST_DISTINCT, _MOST_DISTINCT * n // len(sample.repeats)))
    gain = larger.log_likelihood - null.log_likelihood
    seed = round(1000 * abs(gain))  # It depends on the data, but not on their units or order.
    n_on_boundary = _n_on_boundary(likelihood, null)
    if n <= 4 * m:  # Beyond that, the factor outweighs what a search can add.
        gain = min(gain, _gain(likelihood, null, n_added, n_on_boundary))
    gain *= math.log(m) / math.log(n)

    fit = partial(_gain, null=null, n_added=n_added, n_on_boundary=n_on_boundary)
    gains = in_order(fit, _replicates(likelihood, null, m, seed), likelihood.n_threads)
    return sequential_test(gain, gains, rule)


def sequential_test(gain: float, gains: Iterator[float], rule: StoppingRule) -> TestResult:
    """The data's gain against those of replicates, of which only as many are drawn as it takes."""
    exceedances, highest = 0, 0.0
    for count, by_chance in enumerate(gains, 1):
        if by_chance >= gain - 10 * _TOL:
            exceedances += 1
        if exceedances == rule.exceedances:
            return TestResult(False, exceedances / count)
        highest = max(highest, by_chance)
        reach = highest + _OUT_OF_REACH * max(0, 1 - count / _MANY_REPLICATES)
        if rule.shortcuts and count >= _FEW_REPLICATES and gain > reach:
            return TestResult(True)
        if count == rule.most:
            break
    return TestResult(True, (exceedances + 1) / (rule.most + 1))
