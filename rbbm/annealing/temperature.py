"""Deterministic annealing: the fit at a given β, and the β that the data favour.

β rises along a geometric grid, and the search at each β starts from the fit at the one before.
The *score* of a fit is ``Search.score``, its log-likelihood less any penalties.

References
----------
Rose, K., Gurewitz, E. and Fox, G. (1990). Statistical mechanics of phase transitions in clustering.
Physical Review Letters 65, 945–948.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count, takewhile

import numpy as np
from scipy.optimize import brentq
from scipy.spatial import KDTree

from rbbm._progress import Report
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.summary import summarised
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Spheres
from rbbm.kernels.kernel_sum import KernelSum

GRID_RATIO = 2**0.25
_STEPS_PER_DOUBLING = 4
_FINAL_CANDIDATES = 12  # The search for a fit that is reported tries this many moves of each kind.
_MANY_CLUSTERS = 32  # From this many clusters on, β may stop rising because the gains level off.
_MAX_ROUNDS = 20  # β and the clusters are adjusted in turn at most this often.
_SETTLED = 0.05  # Batches that add under this fraction of the clusters hardly change the best β.
# The best log β is found to the first precision, or by a rough solver to the second.
_PRECISION, _ROUGH_PRECISION = 1e-10, 3e-2
# The score is past its peak if, for one of these pairs, n times the score has fallen by more than
# the first number, and β has grown by a factor of more than the second.
_PAST_PEAK = (50, 1.3), (4, 1.9), (-math.inf, 7)
_STEEP_FALL = 0.5  # After a fall of this much per sample, the score is past its peak at any β.
_SMALL_LACK_OF_FIT = 2e-3  # A fit that lacks less than this per sample may be the final one.


def grid_point(data: SearchData, index: int) -> float:
    """β_c lies halfway between the points −1 and 0, since H is singular at β_c itself."""
    return data.critical_beta * math.pow(GRID_RATIO, index + 0.5)


def status(fit: SphericalFit) -> str:
    """A few words for the progress bar."""
    clusters = "1 cluster" if len(fit) == 1 else f"{len(fit)} clusters"
    return f"β = {fit.beta:.4g}, {clusters}"


def is_more_likely(fit: SphericalFit, other: SphericalFit) -> bool:
    return fit.log_likelihood > other.log_likelihood + 1e-9


def _thorough(search: Search) -> Search:
    return replace(search, n_candidates=_FINAL_CANDIDATES)


# Fits at given values of β.


def sweep(
    search: Search, betas: Iterable[float], report: Report, fit: SphericalFit | None = None
) -> Iterator[SphericalFit]:
    """The best fit at each β in turn. The first starts from ``fit``, or else from one cluster."""
    for beta in betas:
        start = search.data.one_cluster(beta) if fit is None else replace(fit.mixture, beta=beta)
        fit = search.best(start)
        report(status(fit))
        yield fit


def fit_at(search: Search, beta: float, report: Report) -> SphericalFit:
    """The best fit at one β. Unless the problem is concave, it is reached by annealing."""
    data, start = search.data, search.data.one_cluster(beta)
    if not search.is_concave and len(data.rows) > 1:
        doublings = [grid_point(data, _STEPS_PER_DOUBLING * i) for i in range(1, 30)]
        lower = [each for each in doublings if each < beta / GRID_RATIO]
        for fit in sweep(search, lower, report):
            start = replace(fit.mixture, beta=beta)
    fit = _thorough(search).best(start)
    report(status(fit))
    return fit


def best_fits(search: Search, betas: list[float], report: Report) -> list[SphericalFit]:
    """The best fit at each of the rising ``betas``."""
    first = fit_at(search, betas[0], report)
    fits = [first, *sweep(search, betas[1:], report, first)]
    if not search.is_concave:
        # An arrangement may be the best before annealing finds it, so each is followed back too.
        for i in reversed(range(len(fits) - 1)):
            from_above = search.solver.follow(fits[i + 1], betas[i])
            if is_more_likely(from_above, fits[i]):
                fits[i] = search.best(from_above.mixture)
    return fits


# How far to raise β.


def fits_until_past_peak(search: Search, report: Report) -> list[SphericalFit]:
    """Fits along the default grid, until the score has clearly passed its peak."""
    grid = (grid_point(search.data, i) for i in count(-3))
    fits: list[SphericalFit] = []
    best = None
    # The best fit is checked once for finer clusters. If there are any, β must rise to see them.
    checked, beta_to_reach = None, 0.0
    for fit in sweep(search, takewhile(lambda beta: beta <= search.max_beta, grid), report):
        fits.append(fit)
        final = _fit_that_leaves_only_noise(search, fit)
        if final is not None:
            return [*fits, final]
        if best is None or search.score(fit) > search.score(best):
            best = fit
        can_stop = _is_past_peak(search, best, fit) or _has_levelled_off(search, fits)
        if can_stop and fit.beta > beta_to_reach:
            if checked is best or len(fit) == search.max_clusters:
                break
            checked, beta_to_reach = best, _beta_of_finer_clusters(search.data, best)
            if beta_to_reach < fit.beta:
                break
    return fits


def _is_past_peak(search: Search, best: SphericalFit, fit: SphericalFit) -> bool:
    """Whether the score has clearly fallen. The further it has, the sooner that is clear."""
    fall, growth = search.score(best) - search.score(fit), fit.beta / best.beta
    if fall > _STEEP_FALL:
        return True
    return any(
        fall * search.data.n > least_fall and growth > least_growth
        for least_fall, least_growth in _PAST_PEAK
    )


def _has_levelled_off(search: Search, fits: list[SphericalFit]) -> bool:
    """Whether the many clusters that the last doubling of β added gained next to nothing each.

    Millions of samples would justify thousands of them along any sharp edge of the density.
    """
    if len(fits) <= _STEPS_PER_DOUBLING or len(fits[-1]) < _MANY_CLUSTERS:
        return False
    before, now = fits[-1 - _STEPS_PER_DOUBLING], fits[-1]
    gain = now.log_likelihood - before.log_likelihood
    return 0 < gain < search.data.min_gain_per_cluster * (len(now) - len(before))


def _fit_that_leaves_only_noise(search: Search, fit: SphericalFit) -> SphericalFit | None:
    """The fit at its own best β, if that is before the next on the grid and shows no lack of fit.

    Past that β every cluster splits, and with many samples those fits would take most of the time.
    """
    data = search.data
    factor = data.d / 2 / max(fit.squared_error, 1e-300)  # EM would multiply β by this.
    if not 1 <= factor < GRID_RATIO or fit.beta * GRID_RATIO > search.max_beta:
        return None
    if data.lack_of_fit(replace(fit.mixture, beta=factor * fit.beta)) > _SMALL_LACK_OF_FIT:
        return None
    fit = search.best(fit_beta(search, fit).mixture)
    fit = fit_beta(search, fit)
    return fit if data.lack_of_fit(fit.mixture) <= 0 else None


def _beta_of_finer_clusters(data: SearchData, fit: SphericalFit) -> float:
    """A β above the fit's at which a kernel density estimate is clearly better; otherwise zero.

    On a lattice of tight clusters the score falls long before the kernels are narrow enough to
    resolve them. The estimate is judged on held-out rows. Each is held out with all its repeats,
    so that repeats do not count as clusters.
    """
    rows, unequal = data.rows, data.rounding.unequal_rows
    chosen = unequal[2 :: max(5, len(unequal) // 256)]
    if len(chosen) < 4:
        return 0.0
    held_out = np.flatnonzero(np.isin(data.rounding.first_equal_row, chosen))
    # The other shares are summed, since one minus a very heavy share would round to zero.
    log_c = np.log(rows.shares) - math.log(np.delete(rows.shares, held_out).sum())
    log_c[held_out] = -np.inf
    shares = rows.shares[held_out] / rows.shares[held_out].sum()
    log_p = data.log_density(fit.mixture)[held_out]

    # At each β, this is the mean gain of the estimate over the fit, less two standard errors.
    betas = fit.beta * 2.0 ** np.arange(1, 13)
    sure_gains = np.empty(len(betas))
    for i, beta in enumerate(betas):
        log_sums = KernelSum(rows.X, log_c, beta, data.n_threads).log(rows.X[held_out])
        gains = log_sums + data.d / 2 * math.log(beta / math.pi) - log_p
        mean = float((shares * gains).sum())
        sure_gains[i] = mean - 2 * math.sqrt((shares**2 * (gains - mean) ** 2).sum())
    if sure_gains.max() < 0.1:
        return 0.0
    first_near_best = np.argmax(sure_gains > 0.8 * sure_gains.max())
    return float(betas[first_near_best])


# The best β, between the points of the grid.


def choose(search: Search, fits: list[SphericalFit], report: Report) -> SphericalFit:
    """The fit of the highest score, starting from ``fits`` on the grid.

    On the grid, a spare cluster can gain by making up for a β that is half a step off. So smaller
    fits that score nearly as well get their own best β before they are compared.
    """
    best = max(fits, key=search.score)
    margin = search.data.d * math.log(GRID_RATIO) ** 2 / 2  # A whole step loses half of this.
    best_of_size = {}
    for fit in sorted(fits, key=search.score):
        if len(fit) < len(best) and search.score(fit) > search.score(best) - margin:
            best_of_size[len(fit)] = fit
    candidates = [fit_beta(search, fit) for fit in (best, *best_of_size.values())]
    return fit_beta_and_clusters(search, max(candidates, key=search.score), report)


def fit_beta_and_clusters(search: Search, fit: SphericalFit, report: Report) -> SphericalFit:
    """Adjust β and the clusters in turn, until the clusters stay as they are."""
    for _ in range(_MAX_ROUNDS):
        if search.has_many_clusters(fit.mixture):
            return _fit_beta_and_many_clusters(search, fit, report)
        fit = fit_beta(search, fit)
        report(status(fit))
        searched = _thorough(search).best(fit.mixture)
        if len(searched) == len(fit) and searched.log_likelihood < fit.log_likelihood + 1e-9:
            break
        fit = searched
    return fit


def _fit_beta_and_many_clusters(search: Search, fit: SphericalFit, report: Report) -> SphericalFit:
    """As ``fit_beta_and_clusters``, but with rough fits to a summary until the very end.

    More clusters favour a higher β, which favours more clusters. Batches take both most of the
    way, so that one round of single moves is enough.
    """
    for _ in range(_MAX_ROUNDS):
        on_summary = search.on(summarised(search.data, fit.beta))
        n_before = len(fit)
        fit = fit_beta(on_summary.by_em(), on_summary.grown_in_batches(fit.mixture))
        report(status(fit))
        if len(fit) < (1 + _SETTLED) * n_before:
            break
    rough = on_summary.rough(fit.mixture)
    fit = fit_beta(rough, rough.rearranged(rough.solver.solve(fit.mixture)))
    return fit_beta(search, search.solver.solve(fit.mixture))


def fit_beta(search: Search, fit: SphericalFit) -> SphericalFit:
    """Follow a fit to the nearest β at which the score is stationary.

    The slope of the log-likelihood in log β is d/2 − ``squared_error``. The part of the NIC that
    belongs to the means is proportional to β, and is near k·d at the best β. So the slope of the
    penalty per sample is about k·d/n.
    """
    data = search.data
    clusters_per_sample = min(len(fit) / data.n, 1 / 3) if search.parsimonious else 0.0
    target = data.d * (0.5 - clusters_per_sample)
    fits = {0.0: fit}  # The keys are the changes of log β.

    def em_step(shift: float) -> float:
        """The further change of log β that EM would make. It has the sign of the score's slope."""
        if shift not in fits:
            nearest = fits[min(fits, key=lambda known: abs(known - shift))]
            fits[shift] = search.solver.follow(nearest, fit.beta * math.exp(shift))
        there = fits[shift]
        if there.beta >= search.max_beta:
            return math.log(search.max_beta / there.beta) - 1e-9
        if there.squared_error < 1e-20:
            raise InputError("the likelihood is unbounded in beta: a kernel fits every sample")
        return math.log(target / there.squared_error)

    precision = _ROUGH_PRECISION if search.solver.is_rough else _PRECISION
    # EM's own step never overshoots, so the search for a bracket starts a little beyond it.
    inner, outer = 0.0, 1.1 * em_step(0.0)
    while em_step(outer) * em_step(inner) > 0 and abs(em_step(outer)) > precision / 100:
        length = min(2 * abs(outer), 1.0)
        fall = abs(em_step(inner)) - abs(em_step(outer))
        if fall > 0:
            # A long step costs a long climb, so it goes only a little beyond the secant's root.
            length = min(length, 1.5 * abs((outer - inner) * em_step(outer)) / fall)
        inner, outer = outer, outer + math.copysign(length, outer)
    root = outer
    if abs(em_step(outer)) > precision / 100:
        root = brentq(em_step, inner, outer, xtol=precision)
    em_step(root)  # This makes sure that the fit at the root has been computed.
    return fits[root]


def with_nearest_mean_beta(data: SearchData, mixture: Spheres) -> Spheres:
    """The mixture at the β that fits each sample's distance to its nearest mean."""
    to_nearest = KDTree(mixture.means).query(data.rows.X)[0]
    return replace(mixture, beta=data.d / 2 / float((data.rows.shares * to_nearest**2).sum()))
