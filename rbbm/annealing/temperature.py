"""Annealing as a search: the fit at a given β, and the β that the data favours."""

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
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Spheres
from rbbm.kernels.kernel_sum import KernelSum

GRID_RATIO = 2**0.25
_FINAL_EFFORT = 12
_MANY_CLUSTERS = 32
# The score has passed its peak once β is this far beyond it, for a fall of the total by so much.
_PAST = (50, 1.3), (4, 1.9), (-math.inf, 7)
_STEEP_FALL = 0.5  # per sample, which needs no further β
_NEARLY_EXPLAINED = 2e-3  # per sample


def grid_point(data: SearchData, index: int) -> float:
    """The default grid is geometric, and steps over β_c, where H is singular."""
    return data.critical_beta * math.pow(GRID_RATIO, index + 0.5)


def status(fit: SphericalFit) -> str:
    return f"β = {fit.beta:.4g}, {len(fit)} cluster{'s' * (len(fit) > 1)}"


def sweep(
    search: Search, betas: Iterable[float], report: Report, fit: SphericalFit | None = None
) -> Iterator[SphericalFit]:
    """The best fit at each β in turn, each started from the one before."""
    for beta in betas:
        start = search.data.one_cluster(beta) if fit is None else replace(fit.mixture, beta=beta)
        fit = search.best(start)
        report(status(fit))
        yield fit


def thorough(search: Search) -> Search:
    return replace(search, effort=_FINAL_EFFORT)


def fit_at(search: Search, beta: float, report: Report) -> SphericalFit:
    """The best fit at one β. Unless the problem is concave, it is reached by annealing."""
    data, start = search.data, search.data.one_cluster(beta)
    if not search.is_concave and len(data.rows) > 1:
        warmer = [b for i in range(4, 120, 4) if (b := grid_point(data, i)) < beta / GRID_RATIO]
        for fit in sweep(search, warmer, report):
            start = replace(fit.mixture, beta=beta)
    fit = thorough(search).best(start)
    report(status(fit))
    return fit


def is_more_likely(fit: SphericalFit, other: SphericalFit) -> bool:
    return fit.log_likelihood > other.log_likelihood + 1e-9


def best_fits(search: Search, betas: list[float], report: Report) -> list[SphericalFit]:
    """The best fit at each of the rising ``betas``."""
    start = fit_at(search, betas[0], report)
    fits = [start, *sweep(search, betas[1:], report, start)]
    if not search.is_concave:  # an arrangement may be best before cooling can find it
        for i in reversed(range(len(fits) - 1)):
            warmed = search.solver.follow(fits[i + 1], betas[i])
            if is_more_likely(warmed, fits[i]):
                fits[i] = search.best(warmed.mixture)
    return fits


def _finer_structure(data: SearchData, fit: SphericalFit) -> float:
    """A β above the fit's at which a kernel density estimate clearly beats it; else zero.

    On a lattice of tight clusters the score falls long before the kernels are narrow enough to
    resolve them. Every few rows are held out, whole, so that repeats do not count as structure.
    """
    chosen = data.rounding.unequal_rows[2 :: max(5, len(data.rounding.unequal_rows) // 256)]
    if len(chosen) < 4:
        return 0.0
    held = np.flatnonzero(np.isin(data.rounding.first_equal_row, chosen))
    # Not 1 less the held shares, which is zero in float64 if one of them is heavy enough.
    log_c = np.log(data.rows.shares) - math.log(np.delete(data.rows.shares, held).sum())
    log_c[held] = -np.inf
    shares = data.rows.shares[held] / data.rows.shares[held].sum()
    baseline = data.log_density(fit.mixture)[held]
    betas, leads = fit.beta * 2.0 ** np.arange(1, 13), []
    for beta in betas:
        estimate = KernelSum(data.rows.X, log_c, beta, data.n_threads).log(data.rows.X[held])
        gains = estimate + data.d / 2 * math.log(beta / math.pi) - baseline
        mean = float((shares * gains).sum())
        leads.append(mean - 2 * math.sqrt((shares**2 * (gains - mean) ** 2).sum()))
    if max(leads) < 0.1:
        return 0.0
    return float(betas[np.argmax(np.array(leads) > 0.8 * max(leads))])


def _is_past(search: Search, best: SphericalFit, fit: SphericalFit) -> bool:
    """Whether the score has clearly fallen. The further it has, the sooner that is clear."""
    drop, ratio = search.score(best) - search.score(fit), fit.beta / best.beta
    return drop > _STEEP_FALL or any(drop * search.data.n > t and ratio > r for t, r in _PAST)


def _has_levelled_off(search: Search, fits: list[SphericalFit]) -> bool:
    """Whether the many clusters that the last doubling of β added gained next to nothing each.

    Millions of samples would pay for thousands of them along any sharp edge of the density.
    """
    if len(fits) < 5 or len(fits[-1]) < _MANY_CLUSTERS:
        return False
    before, now = fits[-5], fits[-1]
    gain = now.log_likelihood - before.log_likelihood
    return 0 < gain < search.data.min_gain_per_cluster * (len(now) - len(before))


def _conclusive(search: Search, fit: SphericalFit) -> SphericalFit | None:
    """The fit at its own best β, if that comes before the next on the grid and leaves only noise.

    Past that β every cluster splits, and with many samples those fits would take most of the time.
    """
    data, ratio = search.data, search.data.d / 2 / max(fit.squared_error, 1e-300)
    if not 1 <= ratio < GRID_RATIO or fit.beta * GRID_RATIO > search.max_beta:
        return None
    if data.lack_of_fit(replace(fit.mixture, beta=ratio * fit.beta)) > _NEARLY_EXPLAINED:
        return None
    fit = fit_beta(search, search.best(fit_beta(search, fit).mixture))
    return fit if data.lack_of_fit(fit.mixture) <= 0 else None


def fits_until_past_peak(search: Search, report: Report) -> list[SphericalFit]:
    """Fits along the default grid, until the score has clearly passed its peak."""
    data, fits, horizon = search.data, [], 0.0
    best = probed = None
    grid = (grid_point(data, i) for i in count(-3))
    for fit in sweep(search, takewhile(lambda beta: beta <= search.max_beta, grid), report):
        fits.append(fit)
        if last := _conclusive(search, fit):
            return [*fits, last]
        if best is None or search.score(fit) > search.score(best):
            best = fit
        is_over = _is_past(search, best, fit) or _has_levelled_off(search, fits)
        if fit.beta > horizon and is_over:
            if probed is best or len(fit) == search.max_clusters:
                break
            probed, horizon = best, _finer_structure(data, best)
            if horizon < fit.beta:
                break
    return fits


def with_nearest_mean_beta(data: SearchData, mixture: Spheres) -> Spheres:
    """The mixture at the β that fits each sample's distance to its nearest mean."""
    nearest = KDTree(mixture.means).query(data.rows.X)[0]
    return replace(mixture, beta=data.d / 2 / float((data.rows.shares * nearest**2).sum()))


def fit_beta(search: Search, fit: SphericalFit) -> SphericalFit:
    """Follow a fit to the nearest β at which the score is stationary.

    The likelihood's slope in log β is d/2 − spread. The part of the NIC that belongs to the
    means is proportional to β and near k·d there, which gives the slope of the penalty.
    """
    data = search.data
    target = data.d * (0.5 - search.parsimonious * min(len(fit) / data.n, 1 / 3))
    known = {0.0: fit}

    def slope(shift: float) -> float:
        if shift not in known:
            nearest = known[min(known, key=lambda other: abs(other - shift))]
            known[shift] = search.solver.follow(nearest, fit.beta * math.exp(shift))
        if known[shift].beta >= search.max_beta:
            return math.log(search.max_beta / known[shift].beta) - 1e-9
        if known[shift].squared_error < 1e-20:
            raise InputError("the likelihood is unbounded in beta: a kernel fits every sample")
        return math.log(target / known[shift].squared_error)

    inner, outer = 0.0, 1.1 * slope(0.0)  # a little past EM's own step, which never overshoots
    while slope(outer) * slope(inner) > 0 and abs(slope(outer)) > 1e-12:
        inner, outer = outer, outer + math.copysign(min(2 * abs(outer), 1.0), outer)
    root = brentq(slope, inner, outer, xtol=1e-10) if abs(slope(outer)) > 1e-12 else outer
    slope(root)
    return known[root]


def fit_beta_and_clusters(search: Search, fit: SphericalFit, report: Report) -> SphericalFit:
    """Adjust β and the structure in turn, until the structure holds."""
    for _ in range(20):
        fit = fit_beta(search, fit)
        report(status(fit))
        restructured = thorough(search).best(fit.mixture)
        if (
            len(restructured) == len(fit)
            and restructured.log_likelihood < fit.log_likelihood + 1e-9
        ):
            break
        fit = restructured
    return fit


def choose(search: Search, fits: list[SphericalFit], report: Report) -> SphericalFit:
    """The fit of highest score, off the grid.

    On the grid, a spare cluster can pay by making up for a β that is half a step off. So fewer
    clusters get their own best β before they are compared.
    """
    best = max(fits, key=search.score)
    reach = search.data.d * math.log(GRID_RATIO) ** 2 / 2  # twice the loss from a whole step
    near = [fit for fit in fits if search.score(fit) > search.score(best) - reach]
    by_size = {len(fit): fit for fit in sorted(near, key=search.score) if len(fit) < len(best)}
    rivals = [fit_beta(search, fit) for fit in (best, *by_size.values())]
    return fit_beta_and_clusters(search, max(rivals, key=search.score), report)
