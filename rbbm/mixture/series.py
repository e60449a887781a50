"""The maxima of 1, 2, ... components, for where every size needs its true maximum.

That is so for the bootstrap test and for the table of sizes. ``sweep.py`` does less.
"""

from collections.abc import Iterator
from itertools import count, islice

from rbbm.mixture.budget import share_in_series
from rbbm.mixture.climb import TOL, rounding_error
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.search import Search

# A component that gains less than this in a rough climb may be spare.
_SPARE_GAIN = 0.1


def adds_nothing(larger: Estimate, smaller: Estimate) -> bool:
    """Whether the larger fit is no more likely than the smaller, to a search's precision."""
    error = rounding_error(smaller.log_likelihood)
    return larger.log_likelihood <= smaller.log_likelihood + TOL + error


def best_fits(likelihood: Likelihood) -> Iterator[Estimate]:
    """They go on for as long as one more component raises the likelihood."""
    search = Search(likelihood)
    previous = None
    for k in count(likelihood.smallest.k):
        found = search.best(k, previous and search.grown(previous, k), share_in_series(k))
        if found is None:
            return
        fit = search.polished(found) or found._replace(converged=False)
        if previous is not None and adds_nothing(fit, previous):
            return
        yield fit
        previous = fit


def without_spare(likelihood: Likelihood, fit: Estimate) -> Estimate:
    """For a bounded family, the fit itself if it needs all its components.

    One that it can spare is a sign that the search has put it in the wrong place, or that fewer are
    the best of any size. Growing from one component then shows which.
    """
    if fit.k == likelihood.smallest.k:
        return fit
    nearly = fit.log_likelihood - _SPARE_GAIN
    smaller = Search(likelihood).shrunk(fit, fit.k - 1, nearly)
    if smaller is None or smaller.log_likelihood < nearly:
        return fit
    *_, grown = islice(best_fits(likelihood), fit.k - likelihood.smallest.k + 1)
    return grown if adds_nothing(fit, grown) else fit
