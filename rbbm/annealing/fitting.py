"""From a data set to a fitted ``RBBM``. This file is the outline of the whole fit.

    dataset = prepare_numbers(X, weights)           data/dataset.py
    strategy = load(dataset)                        loading.py: hold the rows, or stream them
    fit = strategy.fit(search, ...)                 strategy.py: search a surrogate, then refine
    fit, gap = strategy.with_gap(search, fit)       gap.py: what any other mixture could gain

Within the search, ``temperature.py`` raises β step by step. At each β, ``search.py`` tries splits,
births and merges of clusters, and ``solver.py`` climbs from each to the nearest maximum.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm._progress import Report
from rbbm._random import RandomState, generator
from rbbm.annealing import temperature
from rbbm.annealing.allocation import apportioned, kernel_counts
from rbbm.annealing.clusters import in_order
from rbbm.annealing.complexity import fitted_nic
from rbbm.annealing.cross_validation import cross_validated_beta
from rbbm.annealing.data import SearchData
from rbbm.annealing.diagnostics import UserColumns, model_diagnostics, numerical_diagnostics
from rbbm.annealing.loading import load
from rbbm.annealing.search import Search, new_search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.strategy import Strategy
from rbbm.data.dataset import Dataset
from rbbm.diagnostics import Diagnostic, InputError
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Spheres, check_count, check_mixture, check_positive
from rbbm.kernels.criterion import distinct
from rbbm.kernels.labelled import Labels, matched_by_name


class RBBMSettings(NamedTuple):
    """What the user asked for. ``rbbm.RBBM`` describes each."""

    n_components: int | None
    beta: float | Literal["nic", "cv", "ml"]
    equal_weights: bool
    init: Literal["anneal", "samples"] | ArrayLike
    solver: Literal["newton", "em"]
    tol: float
    max_iter: int
    cv: int
    random_state: RandomState

    @property
    def given_beta(self) -> float | None:
        """β, unless it is to be chosen or estimated."""
        return None if isinstance(self.beta, str) else check_positive(self.beta, "beta")

    @property
    def named_init(self) -> str | None:
        """``init``, unless it is an array of means."""
        return self.init if isinstance(self.init, str) else None


@dataclass(frozen=True, eq=False)
class RBBMFit:
    """All that a fitted ``RBBM`` reports. Its attributes describe each."""

    mixture: Spheres  # In the user's coordinates, and sorted by the means.
    multiplicities: NDArray[np.int_] | None
    log_likelihood: float
    converged: bool
    nic: float
    nic_with_weights: float
    gap: float
    gap_is_proven: bool
    n_passes: int
    diagnostics: tuple[Diagnostic, ...]

    def with_diagnostics(self, more: list[Diagnostic]) -> "RBBMFit":
        return replace(self, diagnostics=(*self.diagnostics, *more))


@serial_blas
def fit_rbbm(
    dataset: Dataset, settings: RBBMSettings, previous: Spheres | None, report: Report
) -> RBBMFit:
    """Fit the model. A warm start gives the ``previous`` clusters, to skip the annealing."""
    init = settings.named_init
    # Means that the user gives may lie outside the span of the rows.
    strategy = load(dataset, must_hold=init == "samples", may_project=init is not None)
    if settings.beta in ("nic", "cv"):
        dataset.meaning.require_n("the choice of beta")
    search = _search_for(strategy.data, settings)
    if previous is not None:
        previous = strategy.data.to_search_coordinates(previous)

    if init == "anneal":
        fit = _annealed(strategy, search, settings, previous, report)
        fit, gap = strategy.with_gap(search, fit)
    else:
        search, fit = _climbed(search, settings, previous, dataset.labels)
        # The user asked for the nearest maximum, so any better fit is left aside.
        _, gap = strategy.with_gap(search, fit)

    result = finished(strategy, search, fit, gap)
    # The diagnostics are about the mixture as it will predict, with its weights scaled to sum to 1.
    mixture = check_mixture(result.mixture.means, fit.beta, result.mixture.weights)
    beta_was_fitted, columns = settings.given_beta is None, UserColumns(dataset.labels)
    return result.with_diagnostics(model_diagnostics(search, mixture, beta_was_fitted, columns))


def finished(strategy: Strategy, search: Search, fit: SphericalFit, gap: float) -> RBBMFit:
    """The fit as the user sees it, with its NIC and any diagnostics about those numbers."""
    data = search.data
    mixture = in_order(data.to_user_coordinates(fit.mixture))
    nic = fitted_nic(data, fit, count_weights=False)
    nic_with_weights = fitted_nic(data, fit, count_weights=True)
    return RBBMFit(
        mixture=mixture,
        multiplicities=_multiplicities(search, mixture),
        log_likelihood=fit.log_likelihood,
        converged=fit.converged,
        nic=nic,
        nic_with_weights=nic_with_weights,
        gap=gap,
        gap_is_proven=strategy.gap_is_proven(fit.beta),
        n_passes=data.n_passes,
        diagnostics=tuple(numerical_diagnostics(fit.beta, fit.converged, nic)),
    )


def _multiplicities(search: Search, mixture: Spheres) -> NDArray[np.int_] | None:
    """The number of kernels in each cluster, if the kernels have equal weights."""
    if search.solver.free_weights or search.n_components is None:
        return None
    counts = kernel_counts(mixture, search.n_components)
    # Kernels that start on rows of fractional weight keep those weights, which are not equal.
    if not np.allclose(counts, mixture.weights * search.n_components):
        return None
    return counts.astype(int)


def _search_for(data: SearchData, settings: RBBMSettings) -> Search:
    beta, method = settings.beta, settings.solver
    if settings.given_beta is None and beta not in ("nic", "cv", "ml"):
        raise InputError(f'beta must be a positive number, "nic", "cv" or "ml", not {beta!r}')
    if method not in ("newton", "em"):
        raise InputError(f'solver must be "newton" or "em", not {method!r}')
    parsimonious = beta in ("nic", "cv")
    search = new_search(data, settings.n_components, settings.equal_weights, parsimonious)
    solver = replace(
        search.solver,
        plain_em=method == "em",
        tol=check_positive(settings.tol, "tol"),
        max_iter=check_count(settings.max_iter, "max_iter"),
    )
    return replace(search, solver=solver)


def _annealed(
    strategy: Strategy,
    search: Search,
    settings: RBBMSettings,
    previous: Spheres | None,
    report: Report,
) -> SphericalFit:
    """The best fit that the search finds, at the given β or at the best one."""
    beta = settings.given_beta
    if settings.beta == "ml":
        _require_bounded_likelihood(search)
    if settings.beta == "cv":
        if check_count(settings.cv, "cv") < 2:
            raise InputError("cv must be at least 2")
        in_memory, rng = search.on(search.data.in_memory), generator(settings.random_state)
        beta = cross_validated_beta(in_memory, settings.cv, rng, report)

    def find(on_surrogate: Search) -> SphericalFit:
        if previous is None and beta is None:
            fits = temperature.fits_until_past_peak(on_surrogate, report)
            return temperature.choose(on_surrogate, fits, report)
        if previous is None:
            assert beta is not None
            return temperature.fit_at(on_surrogate, beta, report)
        if beta is None:
            fit = on_surrogate.best(_warm_start(search, previous, previous.beta))
            return temperature.fit_beta_and_clusters(on_surrogate, fit, report)
        return on_surrogate.best(_warm_start(search, previous, beta))

    return strategy.fit(search, find, adjust_beta=beta is None, report=report)


def _climbed(
    search: Search, settings: RBBMSettings, previous: Spheres | None, labels: Labels
) -> tuple[Search, SphericalFit]:
    """The maximum nearest to ``init`` or to ``previous``, and the search to which it belongs."""
    data = search.data
    if settings.beta in ("nic", "cv"):
        raise InputError(f'beta={settings.beta!r} needs init="anneal": give beta as a number')
    beta = settings.given_beta or data.critical_beta
    start, h = _initial_kernels(data, settings, beta, labels)
    if settings.n_components not in (None, h):
        raise InputError(f"init gives {h} kernels, but n_components is {settings.n_components}")
    solver = replace(search.solver, free_weights=not settings.equal_weights)
    search = replace(search, solver=solver, n_components=h)
    start = distinct(start) if previous is None else _warm_start(search, previous, beta)
    if settings.beta != "ml":
        return search, search.nearest(start)
    _require_bounded_likelihood(search)
    start = temperature.with_nearest_mean_beta(data, start)
    return search, temperature.fit_beta(search, search.nearest(start))


def _initial_kernels(
    data: SearchData, settings: RBBMSettings, beta: float, labels: Labels
) -> tuple[Spheres, int]:
    """The mixture that ``init`` describes, and its number of kernels."""
    if settings.named_init is None:
        try:
            means = matched_by_name(settings.init, labels, "it", "X")
            start = check_mixture(means, beta, None, data.d)
        except ValueError as fault:
            raise InputError(f"init is not a valid array of means: {fault}") from None
        return start, len(start)
    if settings.named_init != "samples":
        raise InputError(f'init must be "anneal", "samples" or an array, not {settings.init!r}')
    rows = data.rows
    return Spheres(rows.X, rows.shares, beta), round(rows.n) if rows.has_whole_counts else len(rows)


def _warm_start(search: Search, previous: Spheres, beta: float) -> Spheres:
    """The clusters of the previous fit, as a start for this search."""
    h, start = search.n_components, replace(previous, beta=beta)
    if h is None:
        return start
    if len(previous) > h:
        raise InputError(f"warm_start has {len(previous)} clusters, but n_components is {h}")
    return start if search.solver.free_weights else apportioned(start, h)


def _require_bounded_likelihood(search: Search) -> None:
    """With a kernel on every distinct row, the likelihood grows without bound as β does."""
    n_rows = search.data.source.shape[0]
    if search.n_components is None:
        raise InputError(
            'beta="ml" needs n_components: with any number, the likelihood is unbounded'
        )
    if search.n_components >= n_rows:
        samples = "1 sample" if n_rows == 1 else f"{n_rows} samples"
        raise InputError(
            f'beta="ml" needs n_components below the number of distinct samples, but X has '
            f"{samples}: the likelihood is unbounded"
        )
