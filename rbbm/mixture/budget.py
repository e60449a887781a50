"""How much work a search may take, and how far each of its climbs goes.

Work is counted in multiply-adds, of which a core does some ten million in a millisecond. No clock
is read, so the speed of a machine changes no result.
"""

import math

from rbbm.mixture.likelihood import Likelihood

# The budget is this many multiply-adds times k², since there are k components to get right and a
# step costs k.
_WORK = 2e7
# Past this many components it grows only as k, since most of them are then far from a given row.
_MANY_COMPONENTS = 10
# Past this many it stops growing.
_MOST_COMPONENTS = 50
# In a series of sizes, each starts from the one before. So past this size the work need not grow.
_FULLY_SEARCHED = 7
# A growing mixture adds one component at a time, and one more for every 8 that it has.
COMPONENTS_PER_STRIDE = 8

# EM can crawl for thousands of steps, but this many show which maximum it is heading for.
_MOST_STEPS = 200
# A climb gets this many even where they cost more than the budget.
_LEAST_STEPS = 8
# Criteria differ by multiples of the number of parameters, so a climb stops at this share of it.
_TOL_PER_PARAMETER = 1e-3
# With many rows, the criteria of close sizes also differ by more than this for each row.
_TOL_PER_ROW = 1e-5
# A bounded likelihood is often flat, and its maxima differ by little.
_TOL_IF_BOUNDED = 1e-4

# A subsample has this many draws for each component, so that each can be placed roughly.
_DRAWS_PER_COMPONENT = 128
# A component with a matrix of side d needs more: this many times d.
_DRAWS_PER_SIDE = 12
# A small mixture still gets the subsample of this many components, which costs little.
_LEAST_SUBSAMPLED_SIZE = 8
# A fit to m of n rows loses about p n / 2m on all of them. It is taken to lose at most this
# multiple of that.
_LOSS_BOUND = 3


def work_for(likelihood: Likelihood, k: int, is_alone: bool) -> float:
    """The budget of one model at one size.

    A large model's is that of ten components, since its last climb costs more than any search. A
    model that ``is_alone``, with none to compare it with, gets at least the steps of one whole
    climb, up to that same budget.
    """
    few = min(k, _MANY_COMPONENTS)
    if likelihood.is_large(k):
        return _WORK * few**2
    work = _WORK * few * min(k, _MOST_COMPONENTS)
    if not is_alone:
        return work
    return max(work, min(_MOST_STEPS * likelihood.step_cost(k), _WORK * _MANY_COMPONENTS**2))


def share_in_series(k: int) -> float:
    """The share of its budget that a size gets where every size is searched in turn."""
    return min(1, (_FULLY_SEARCHED / k) ** 2)


def stride(k: int) -> int:
    """How many components a growing mixture of k adds at once."""
    return 1 + k // COMPONENTS_PER_STRIDE


def steps_for(likelihood: Likelihood, k: int, work: float) -> int:
    """The most steps of one climb, within this much work if possible."""
    return min(max(int(work / likelihood.step_cost(k)), _LEAST_STEPS), _MOST_STEPS)


def tol_for(likelihood: Likelihood, k: int) -> float:
    """The gain in log-likelihood at which a climb of the search stops."""
    if likelihood.is_bounded:
        return _TOL_IF_BOUNDED
    n_parameters = likelihood.family.n_parameters(k)
    return max(_TOL_PER_PARAMETER * n_parameters, _TOL_PER_ROW * likelihood.sample.n)


def draws_for(k: int, width: int) -> int:
    """The size of a subsample for k components, each of so many numbers."""
    each = max(_DRAWS_PER_COMPONENT, _DRAWS_PER_SIDE * math.isqrt(width))
    return each * max(k, _LEAST_SUBSAMPLED_SIZE)


def sampling_loss(n_parameters: int, n: float, m: float) -> float:
    """The most log-likelihood that a fit to m of n rows is taken to lose on all of them."""
    return _LOSS_BOUND * n_parameters * n / (2 * m)
