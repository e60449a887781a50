"""The maxima of 1, 2, ... components, each from a full search.

The bootstrap test and the table of sizes need every size's true maximum. A choice by a criterion
needs only the best size's, and so takes the cheaper ``sweep.py``.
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
    """The maximum of each size in turn, until one more component no longer raises it."""
    search = Search(likelihood)
    previous = None
    for k in count(likelihood.smallest.k):
        grown = None if previous is None else search.grown(previous, k)
        found = search.best(k, grown, share_in_series(k))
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
