"""The fits along an annealing path, found on a surrogate and then carried over to the data."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rbbm._progress import Report
from rbbm.annealing import temperature
from rbbm.annealing.complexity import fitted_nic
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.strategy import Strategy
from rbbm.annealing.summary import hessian_cost, summarised
from rbbm.annealing.surrogates import Surrogate

_MOST_HALVINGS = 24  # β is halved at most this often in the search for a single cluster.
_COSTLY_HESSIAN = 2**32  # Above this ``hessian_cost``, a fit of the path is climbed on a summary.
_FINAL_EM_PASSES = 15


class PathFits(NamedTuple):
    fits: list[SphericalFit]  # In the order of β.
    gaps: list[float]
    chosen: SphericalFit
    data: SearchData  # The fits belong to these: the real data, or a very fine summary.
    data_for_transitions: SearchData


def path_fits(
    strategy: Strategy, search: Search, betas: list[float] | None, report: Report
) -> PathFits:
    """The fit at each of ``betas``, or along the default grid.

    If ``search`` is parsimonious, the fits follow the clusters of the chosen model. Otherwise each
    is the most likely mixture at its β. The choice of the model is parsimonious in either case.
    """
    choice = replace(search, parsimonious=True)
    surrogate, chosen, fits = strategy.run(choice, partial(_search_path, search, betas, report))
    data, fits = surrogate.refined_path(search, fits, report)
    gaps = []
    for i, fit in enumerate(fits):
        fits[i], gap = strategy.with_gap(search.on(data), fit)
        gaps.append(gap)
        report(f"bounding the gap at {temperature.status(fit)}")
    return PathFits(fits, gaps, chosen, data, surrogate.data_for_transitions(search))


def _search_path(
    search: Search, given_betas: list[float] | None, report: Report, surrogate: Surrogate
) -> tuple[Surrogate, SphericalFit, list[SphericalFit]]:
    """The surrogate to which the fits belong, the chosen fit, and the fit at each β."""
    choice = replace(search, parsimonious=True)
    on_surrogate = choice.on(surrogate.data)
    chosen, tried = _choose(on_surrogate, given_betas, report)
    if surrogate.may_miss_clusters:
        chosen = surrogate.refined(choice, chosen, given_betas is None, report)
    betas = given_betas or _default_grid(surrogate.data, chosen.beta)

    if search.parsimonious:
        if surrogate.may_miss_clusters:
            # The chosen clusters can be followed only on the data that have them all.
            surrogate, on_surrogate, tried = Surrogate(search.data), search, []
        fits = _followed(on_surrogate, chosen, tried, betas)
    else:
        on_surrogate = search.on(surrogate.data)
        fits = temperature.best_fits(on_surrogate, betas, report)
    if given_betas is None:
        fits = _back_to_one_cluster(on_surrogate, fits[0]) + fits
    return surrogate, chosen, [surrogate.completed(search, fit) for fit in fits]


def _choose(
    search: Search, betas: list[float] | None, report: Report
) -> tuple[SphericalFit, list[SphericalFit]]:
    """The fit of the highest score, and the fits that were tried."""
    if betas is None:
        tried = temperature.fits_until_past_peak(search, report)
        return temperature.choose(search, tried, report), tried
    first = temperature.fit_at(search, betas[0], report)
    tried = [first, *temperature.sweep(search, betas[1:], report, first)]
    return max(tried, key=search.score), tried


def _default_grid(data: SearchData, best_beta: float) -> list[float]:
    """From β_c/2 to a little past ``best_beta``, which takes the place of a point too near it."""
    grid: list[float] = []
    while not grid or grid[-1] < max(1.3 * best_beta, 4 * data.critical_beta):
        grid.append(temperature.grid_point(data, len(grid) - 4))
    apart = [beta for beta in grid if abs(beta / best_beta - 1) > 0.03]
    return sorted([best_beta, *apart])


def _followed(
    search: Search, chosen: SphericalFit, tried: list[SphericalFit], betas: list[float]
) -> list[SphericalFit]:
    """The chosen clusters at each β: followed back to where they arose, and onwards."""
    tried_at, fits = {fit.beta: fit for fit in tried}, [chosen]
    for beta in reversed(betas):
        if beta < chosen.beta:
            fit = _followed_to(search, fits[0], beta)
            if beta in tried_at and temperature.is_more_likely(tried_at[beta], fit):
                fit = tried_at[beta]
            fits.insert(0, fit)
    for beta in betas:
        if beta > chosen.beta:
            fits.append(_followed_to(search, fits[-1], beta))
    return fits


def _followed_to(search: Search, fit: SphericalFit, beta: float) -> SphericalFit:
    """Follow a fit over one step of the grid, on a summary if the data are too costly.

    Many clusters overlap at a lower β, where their climb takes dozens of Newton steps. The maximum
    on a summary then gives the NIC. A few steps of EM take it nearer to the maximum on the data,
    and its likelihood is the data's own.
    """
    data = summary = search.data
    if hessian_cost(data, fit.mixture) > _COSTLY_HESSIAN:
        summary = summarised(data, beta)
    followed = search.on(summary).follow(fit, beta)
    if summary is data:
        return followed
    for count_weights in False, True:
        fitted_nic(summary, followed, count_weights)
    on_data = search.by_em(_FINAL_EM_PASSES).solver.solve(followed.mixture)
    return replace(on_data, converged=followed.converged, cache=followed.cache)


def _back_to_one_cluster(search: Search, first: SphericalFit) -> list[SphericalFit]:
    """Fits below the β of ``first``, down to one cluster. Skewed data have several before β_c."""
    fits: list[SphericalFit] = []
    fit = first
    while len(fit) > 1 and len(fits) < _MOST_HALVINGS:
        fit = search.solver.follow(fit, fit.beta / 2)
        if not search.parsimonious:
            fit = search.best(fit.mixture)
        fits.insert(0, fit)
    return fits
