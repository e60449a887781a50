"""The fit as a function of β."""

from collections.abc import Generator
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from rbbm._estimator import warn_caller
from rbbm._progress import Report, progress_bar, silent
from rbbm.annealing import temperature
from rbbm.annealing.cautions import Terms, cautions
from rbbm.annealing.clusters import in_order
from rbbm.annealing.complexity import fitted_nic
from rbbm.annealing.data import SearchData
from rbbm.annealing.estimator import RBBM, warn_about
from rbbm.annealing.search import Search, new_search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.stream import StreamedData, load
from rbbm.annealing.stream_gap import gap_is_proven
from rbbm.annealing.summary import CellSummary, Surrogates, completed
from rbbm.annealing.transitions import Transition, transitions_between
from rbbm.annealing.wide import narrowed
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Spheres, check_betas, check_positive
from rbbm.kernels.frames import frame_labels
from rbbm.kernels.labelled import Labels
from rbbm.kernels.weights import Meaning, Weights

if TYPE_CHECKING:
    import pandas as pd

# At the true β, a share P(χ²_d > 2 log n) of the samples would each get a kernel of their own.
# Up to this dimension that is a few dozen samples at most.
_MAX_BEST_FIT_DIMENSION = 5


@dataclass(frozen=True, eq=False)
class AnnealingPath:
    """The fit at each β.

    Where X is too large to hold, the path keeps a reference to it, for ``model``.

    Attributes
    ----------
    betas : array
        In rising order. Each other array has an entry for each.
    log_likelihood : array
        The mean per sample.
    nic, nic_with_weights : array
        Tr H⁻¹D over the means, and over the weights too. Infinite where H is singular.
    n_clusters, converged : array
        Of each fit.
    gap : array
        No mixture of any size gains more than this per sample.
    gap_is_proven : bool
        Otherwise ``gap`` is an estimate.
    means, weights : tuple of arrays
        The distinct clusters, sorted by their means.
    critical_beta, best_beta : float
        Where one cluster becomes unstable, and the chosen β. That is NaN for fractional repeats.
    best_fit : bool
        Whether the rows are the most likely mixtures, or the chosen model's clusters.

    Examples
    --------
    >>> import rbbm
    >>> path = rbbm.anneal([-3.1, -3.0, -2.8, 2.9, 3.0, 3.2], betas=[0.01, 0.5])
    >>> path.model(0.5).weights_.round(2).tolist()
    [0.5, 0.5]
    """

    betas: Array
    log_likelihood: Array
    nic: Array
    nic_with_weights: Array
    n_clusters: NDArray[np.intp]
    gap: Array
    gap_is_proven: bool
    converged: NDArray[np.bool_]
    means: tuple[Array, ...]
    weights: tuple[Array, ...]
    critical_beta: float
    best_beta: float
    best_fit: bool
    _search: Search = field(repr=False)
    _surrogates: Surrogates = field(repr=False)
    _locator: SearchData = field(repr=False)  # what the transitions are located on
    _chosen: Spheres = field(repr=False)
    _meaning: Meaning = field(repr=False)
    _labels: Labels = field(repr=False)
    _progress: bool = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"AnnealingPath({len(self.betas)} values of beta from {self.betas[0]:.4g} to "
            f"{self.betas[-1]:.4g}, best_beta={self.best_beta:.4g})"
        )

    @cached_property
    @serial_blas
    def transitions(self) -> tuple[Transition, ...]:
        """Each change in the clusters, in order of β.

        They are located on first use: with many clusters, that costs more than the path itself.
        """
        return tuple(self._located())

    def _located(self) -> Generator[Transition, None, None]:
        """The transitions one by one, for a caller that wants only the first few."""
        search = self._search.on(copy(self._locator))
        rows = map(
            search.data.to_search_coordinates,
            map(Spheres, self.means, self.weights, self.betas.tolist()),
        )
        with progress_bar(self._progress, "Locating transitions", len(self.betas) - 1) as report:
            for low, high in pairwise(map(search.solver.solve, rows)):
                yield from transitions_between(search, low, high, self.best_fit)
                report(temperature.status(high))

    @serial_blas
    def _first_transitions(self, count: int) -> list[Transition]:
        if "transitions" in vars(self):
            return list(self.transitions[:count])
        with closing(self._located()) as located:
            return list(islice(located, count))

    def model(self, beta: float | None = None) -> RBBM:
        """The path's fit at ``beta``, which need not be on the grid, as a fitted ``RBBM``.

        With no argument it is the chosen model: at ``best_beta``, and with only the clusters
        that pay for themselves. The best fit at that β may have some more.
        """
        model = self._model(beta)
        if beta is None:
            for message in self._cautions(Terms(self._labels)):
                warn_caller(message)
        return model

    @serial_blas
    def _cautions(self, terms: Terms) -> list[str]:
        """About the chosen model."""
        search = replace(self._search, parsimonious=True)
        return cautions(
            search, in_order(search.data.to_user_coordinates(self._chosen)), True, terms
        )

    @serial_blas
    def _model(self, beta: float | None) -> RBBM:
        # Each call counts its passes on a copy, so that concurrent calls do not affect each other.
        search, surrogates = self._search.on(copy(self._search.data)), self._surrogates
        if beta is None:
            self._meaning.require_size("the choice of beta")
            search, mixture = replace(search, parsimonious=True), self._chosen
            fit = search.solver.solve(mixture)
        else:
            beta = check_positive(beta, "beta")
            row = min(int(np.searchsorted(self.betas, beta)), len(self.betas) - 1)
            mixture = search.data.to_search_coordinates(
                Spheres(self.means[row], self.weights[row], beta)
            )
            if self.best_fit and beta != self.betas[row]:
                fit = surrogates.fitted(search, lambda rough: rough.best(mixture), False, silent)
            else:
                fit = search.solver.solve(mixture)
        model = RBBM._from_fit(search, *surrogates.proven(search, fit), self._labels)
        warn_about(model.beta_, model.converged_, model.nic_)
        return model

    def to_frame(self) -> "pd.DataFrame":
        """A table with a row for each β."""
        import pandas as pd

        columns = "n_clusters", "log_likelihood", "nic", "nic_with_weights", "gap", "converged"
        return pd.DataFrame({"beta": self.betas} | {name: getattr(self, name) for name in columns})


def _default_grid(data: SearchData, best_beta: float) -> list[float]:
    """From β_c/2 to a little past ``best_beta``, which takes the place of a point too near it."""
    grid: list[float] = []
    while not grid or grid[-1] < max(1.3 * best_beta, 4 * data.critical_beta):
        grid.append(temperature.grid_point(data, len(grid) - 4))
    return sorted([best_beta, *(beta for beta in grid if abs(beta / best_beta - 1) > 0.03)])


def _through(
    search: Search, chosen: SphericalFit, explored: list[SphericalFit], betas: list[float]
) -> list[SphericalFit]:
    """The chosen clusters at each β: followed back to where they arose, and onwards."""
    known, fits = {fit.beta: fit for fit in explored}, [chosen]
    for beta in reversed([beta for beta in betas if beta < chosen.beta]):
        fit = search.follow(fits[0], beta)
        fits.insert(0, temperature.better(fit, known.get(beta, fit)))
    for beta in (beta for beta in betas if beta > chosen.beta):
        fits.append(search.follow(fits[-1], beta))
    return fits


def _from_one_cluster(search: Search, first: SphericalFit, best_fit: bool) -> list[SphericalFit]:
    """Fits at lower β, back to a single cluster: skewed data has others long before β_c."""
    fits = [first]
    while len(fits[0]) > 1 and len(fits) <= 24:
        fit = search.solver.follow(fits[0], fits[0].beta / 2)
        fits.insert(0, search.best(fit.mixture) if best_fit else fit)
    return fits[:-1]


def _rows(
    surrogates: Surrogates,
    search: Search,
    rough: Search,
    grid: list[float] | None,
    best_fit: bool,
    report: Report,
) -> tuple[Search, SphericalFit, list[SphericalFit]]:
    """The chosen fit and the rows of the path, with the search on whose data they lie."""
    if grid is None:
        explored = temperature.explore(rough, report)
        chosen = temperature.choose(rough, explored, report)
    else:
        first = temperature.fit_at(rough, grid[0], report)
        explored = [first, *temperature.sweep(rough, grid[1:], report, first)]
        chosen = max(explored, key=rough.score)
    if not isinstance(rough.data, CellSummary):
        chosen = surrogates.refined(search, rough, chosen, grid is None, report)
    betas = grid or _default_grid(rough.data, chosen.beta)
    if best_fit:
        rough = replace(rough, parsimonious=False)
        fits = temperature.best_fits(rough, betas, report)
    else:
        if rough.data is not search.data and not isinstance(rough.data, CellSummary):
            rough, explored = search, []  # the sample may lack some of the chosen clusters
        fits = _through(rough, chosen, explored, betas)
    if grid is None:
        fits = _from_one_cluster(rough, fits[0], best_fit) + fits
    return rough, chosen, [completed(search, rough, fit) for fit in fits]


def _transferred(near: Search, fit: SphericalFit) -> SphericalFit:
    """A fit to one summary as a fit to a finer one."""
    if near.is_concave and near.data.d == 1:
        # The first was fine already, and these fits have flat valleys, along which a climb is slow.
        measured = near.solver.measured(fit)
        if not np.isinf([fitted_nic(near.data, measured, count) for count in (False, True)]).any():
            return measured
    return near.solver.solve(fit.mixture)


def _refined(
    surrogates: Surrogates, search: Search, rough: Search, fits: list[SphericalFit], report: Report
) -> tuple[Search, list[SphericalFit]]:
    """The rows on a very fine summary if the last of them bears it out, and else on the data."""
    near = search.on(surrogates.nearest_to_data(fits[-1].beta))
    summarised = isinstance(rough.data, CellSummary) and isinstance(near.data, CellSummary)
    if summarised and surrogates.agrees(near.solver.measured(fits[-1])):
        return near, [_transferred(near, fit) for fit in fits]
    return search, [surrogates.refined(search, rough, fit, False, report) for fit in fits]


def anneal(
    X: ArrayLike,
    betas: ArrayLike | None = None,
    *,
    n_components: int | None = None,
    equal_weights: bool = True,
    best_fit: bool | None = None,
    sample_weight: ArrayLike | None = None,
    survey_weight: ArrayLike | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> AnnealingPath:
    """Follow the mixture as β rises, locate its transitions, and choose β.

    Parameters
    ----------
    X : array of shape (n, d) or (n,)
        It may be a memory map or a Dask array.
    betas : array or None
        By default they run from a single cluster to a little past the β that ``RBBM(beta="nic")``
        chooses. Given ones are sorted, and ``best_beta`` is one of them.
    n_components, equal_weights
        As for ``RBBM``.
    best_fit : bool or None
        Whether the path holds the most likely mixture at each β, or follows the clusters of the
        chosen model. The best fit of any size spends clusters on noise, and the more so the higher
        d is. So it is the default only for a given ``n_components``, for d = 1, and for given
        ``betas`` up to d = 5. It can then have more clusters at ``best_beta`` than ``model()``.
    sample_weight : array of shape (n,) or None
        How often each row occurs. Fractions, as of a distribution, give the best fits at given
        ``betas``. They give no sample size, and so no choice of β.
    survey_weight : array of shape (n,) or None
        Design weights, on any scale.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Returns
    -------
    AnnealingPath
        The fit at each β.

    Examples
    --------
    >>> import rbbm
    >>> path = rbbm.anneal([-3.1, -3.0, -2.8, 2.9, 3.0, 3.2], betas=[0.01, 0.5])
    >>> path.n_clusters.tolist()
    [1, 2]
    """
    weights = Weights.given(sample_weight, survey_weight)
    path = quiet_path(X, weights, betas, n_components, equal_weights, best_fit, n_threads, progress)
    if betas is None:  # the choice of β then shapes the whole path
        for message in path._cautions(Terms(path._labels)):
            warn_caller(message)
    return path


@serial_blas
def quiet_path(
    X: ArrayLike,
    weights: Weights,
    betas: ArrayLike | None = None,
    n_components: int | None = None,
    equal_weights: bool = True,
    best_fit: bool | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> AnnealingPath:
    """``anneal`` without the cautions about its choice, for a caller that words them itself."""
    data, meaning = load(X, weights, n_threads)
    data = narrowed(data)
    surrogates, grid = Surrogates(data), None if betas is None else check_betas(betas).tolist()
    search = new_search(data, n_components, equal_weights, parsimonious=True)
    if best_fit is None:
        most = 1 if betas is None else _MAX_BEST_FIT_DIMENSION
        best_fit = n_components is not None or data.d <= most
    if betas is None or not best_fit:
        meaning.require_size("the choice of beta")
    with progress_bar(progress, "Annealing") as report:
        surrogate, (rough, chosen, fits) = surrogates.searched(
            search, lambda rough: _rows(surrogates, search, rough, grid, best_fit, report)
        )
        search = replace(search, parsimonious=not best_fit)
        near, fits = _refined(surrogates, search, rough, fits, report)
        gaps = np.empty(len(fits))
        for i, fit in enumerate(fits):
            fits[i], gaps[i] = surrogates.proven(near, fit)
            report(f"bounding the gap at {temperature.status(fit)}")

    mixtures = [in_order(data.to_user_coordinates(fit.mixture)) for fit in fits]
    summarised = isinstance(data, StreamedData) and isinstance(surrogate.data, CellSummary)
    path = AnnealingPath(
        betas=np.array([fit.beta for fit in fits]),
        log_likelihood=np.array([fit.log_likelihood for fit in fits]),
        nic=np.array([fitted_nic(near.data, fit, count_weights=False) for fit in fits]),
        nic_with_weights=np.array([fitted_nic(near.data, fit, count_weights=True) for fit in fits]),
        n_clusters=np.array([len(fit) for fit in fits]),
        gap=gaps,
        gap_is_proven=gap_is_proven(data, fits[-1].beta),
        converged=np.array([fit.converged for fit in fits]),
        means=tuple(mixture.means for mixture in mixtures),
        weights=tuple(mixture.weights for mixture in mixtures),
        critical_beta=data.critical_beta if len(data.X) > 1 else np.inf,
        best_beta=np.nan if meaning is Meaning.FRACTIONS else chosen.beta,
        best_fit=best_fit,
        _search=search,
        _surrogates=surrogates,
        _locator=surrogate.data if summarised else data,
        _chosen=chosen.mixture,
        _meaning=meaning,
        _labels=frame_labels(X),
        _progress=progress,
    )
    if len(stopped := path.betas[~path.converged]):
        warn_caller(
            f"the fit did not converge at {len(stopped)} of the path's {len(fits)} values of beta, "
            f"from {stopped[0]:.6g} to {stopped[-1]:.6g}: those rows are approximate",
            ConvergenceWarning,
        )
    for beta, nic in zip(path.betas[path.converged], path.nic[path.converged], strict=True):
        warn_about(beta, True, nic)
    return path
