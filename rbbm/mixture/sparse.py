"""The climb of a large model, by steps that give each row only the few components that matter.

This is the sparse EM of Neal and Hinton (1998), on the kernels' tiles of rows. A round does this:

1. One exact pass gives the log-likelihood, and the few most probable components of each row.
2. The rows are sorted by those, so that the rows of a tile share their components.
3. Some accelerated EM steps follow, in which each tile has only its own components. They raise a
   lower bound on the log-likelihood, and their cost does not grow with the number of components.

Very many rows are first thinned, and the last steps are exact. A large model would need thousands
of steps to reach its maximum to the last digit. So its climb stops once a round gains little
beside the error of sampling.

References
----------
Neal, R. M. and Hinton, G. E. (1998). A view of the EM algorithm that justifies incremental, sparse,
and other variants. In Learning in Graphical Models, 355–368. Kluwer.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rbbm._core import TILE_SIZE
from rbbm.mixture.climb import TOL
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import NEGLIGIBLE, Likelihood, Neighbours

# A component matters to a row if it has this share of the row's largest responsibility.
_LEAST_SHARE = 1e-3
# The components move, so the lists are renewed after this many steps.
_STEPS_PER_ROUND = 11
# The climb has converged when a whole round gains less than this for each row. For as many steps,
# scikit-learn's default is four times as much.
_TOL_PER_ROW = 3e-3
# It must also gain less than this for each parameter, which is what the maximum itself owes to
# chance.
_TOL_PER_PARAMETER = 0.5
# Most of a long climb is the same on one row in this many, so it is made on those rows first.
_THINNING = 8
# That is done only if they leave this many rows for each parameter.
_ROWS_PER_PARAMETER = 20
# The exact steps at the end may take this many multiply-adds, which finishes a climb that is quick.
_EXACT_WORK = 1e9
# This only ends a climb that does not settle.
_MOST_ROUNDS = 50
# A component that keeps coming back to the same few rows is given up after this many repairs.
_MOST_REPAIRS = 12


def _sparse(likelihood: Likelihood, neighbours: Neighbours) -> Likelihood:
    """The likelihood with its rows sorted by their components, and only those in each tile."""
    short_keys = neighbours.keys.astype(np.min_scalar_type(neighbours.keys.max()))
    order = short_keys.argsort(kind="stable")  # Short integers sort fastest.
    flags = neighbours.flags.take(order, axis=0)
    n_whole = (len(order) - 1) // TILE_SIZE * TILE_SIZE
    of_whole_tiles = flags[:n_whole].reshape(-1, TILE_SIZE, flags.shape[1]).max(axis=1)
    near = np.vstack([of_whole_tiles, flags[n_whole:].max(axis=0)])
    sample = likelihood.sample.take(order)
    return replace(likelihood, sample=sample, near=near, negligible=NEGLIGIBLE)


def climb_sparsely(
    likelihood: Likelihood,
    start: Estimate,
    repaired: Callable[[Estimate, int], Estimate | None] | None,
) -> Estimate | None:
    """The end of the climb, with its exact log-likelihood, or None if it degenerates for good.

    Among many components, one or two often shrink to a few rows. The climb then goes on from the
    ``repaired`` estimate, if there is one. That function is also told how many repairs came before.
    """
    n_parameters, sample = likelihood.family.n_parameters(start.k), likelihood.sample
    if len(sample.repeats) > _THINNING * _ROWS_PER_PARAMETER * n_parameters:
        thinned = sample.with_rows(
            sample.values[::_THINNING].copy(), sample.repeats[::_THINNING].copy()
        )
        start = climb_sparsely(replace(likelihood, sample=thinned), start, repaired) or start
    tol = min(_TOL_PER_ROW * sample.n, _TOL_PER_PARAMETER * n_parameters)
    estimate, converged, n_repairs = start, False, 0
    for _ in range(_MOST_ROUNDS):
        neighbours = likelihood.neighbours(estimate, _LEAST_SHARE)
        sparse = _sparse(likelihood, neighbours)
        estimate, is_sound = sparse.last_estimate(
            estimate, _STEPS_PER_ROUND, tol / _STEPS_PER_ROUND
        )
        if not is_sound or likelihood.is_degenerate(estimate):
            if repaired is None or n_repairs == _MOST_REPAIRS:
                return None
            mended = repaired(estimate, n_repairs)
            if mended is None:
                return None
            estimate, n_repairs = mended, n_repairs + 1
        elif estimate.log_likelihood < neighbours.log_likelihood + tol:
            converged = True
            break
    n_steps = min(1 + int(_EXACT_WORK / likelihood.step_cost(start.k)), _STEPS_PER_ROUND)
    exact = replace(sparse, near=None, negligible=0).em([estimate], n_steps, TOL)
    return exact[0]._replace(converged=converged) if exact else None
