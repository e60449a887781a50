"""The annealing path: the fit as a function of β."""

from collections.abc import Generator
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm._progress import progress_bar, silent
from rbbm.annealing.clusters import in_order
from rbbm.annealing.complexity import fitted_nic
from rbbm.annealing.data import SearchData
from rbbm.annealing.diagnostics import UserColumns, model_diagnostics, numerical_diagnostics
from rbbm.annealing.estimator import RBBM
from rbbm.annealing.fitting import RBBMFit, finished
from rbbm.annealing.loading import load
from rbbm.annealing.path_fits import path_fits
from rbbm.annealing.search import Search, new_search
from rbbm.annealing.strategy import Strategy
from rbbm.annealing.transitions import Transition, transitions_along
from rbbm.data.dataset import Dataset, prepare_numbers
from rbbm.diagnostics import Diagnostic, Kind, warn_of
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Spheres, check_betas, check_positive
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

    Where dozens of clusters are followed on many rows, a fit is the maximum on a summary of the
    rows, improved on the data. Its ``log_likelihood`` and ``gap`` are the data's own, so the first
    is a lower bound on the nearby maximum. Its NIC and ``converged`` are the summary's. The later
    ``transitions`` are then located on a summary too. ``model`` always climbs on the data.

    Attributes
    ----------
    betas : array
        In rising order. Each other array has an entry for each.
    log_likelihood : array
        The mean per sample.
    nic, nic_with_weights : array
        Tr H⁻¹D over the means, and over the weights too. Infinite where H is singular.
    n_clusters, converged : array
        The number of clusters in each fit, and whether it converged.
    gap : array
        No mixture of any size gains more than this per sample.
    gap_is_proven : bool
        Otherwise ``gap`` is an estimate.
    means, weights : tuple of arrays
        The distinct clusters, sorted by their means.
    critical_beta, best_beta : float
        The β at which one cluster becomes unstable, and the chosen β. The second is NaN if
        ``sample_weight`` has fractions.
    best_fit : bool
        Whether the fits are the most likely mixtures, and not the chosen model's clusters.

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
    _strategy: Strategy = field(repr=False)
    _data_for_transitions: SearchData = field(repr=False)
    _chosen: Spheres = field(repr=False)  # In the coordinates of the search.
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
        search = self._search_on_copy(self._data_for_transitions)
        mixtures = [self._mixture(i, beta) for i, beta in enumerate(self.betas.tolist())]
        with progress_bar(self._progress, "Locating transitions", len(self.betas) - 1) as report:
            yield from transitions_along(search, mixtures, self.best_fit, report)

    @serial_blas
    def _first_transitions(self, count: int) -> list[Transition]:
        if "transitions" in vars(self):
            return list(self.transitions[:count])
        with closing(self._located()) as located:
            return list(islice(located, count))

    def model(self, beta: float | None = None) -> RBBM:
        """The path's fit at ``beta``, which need not be on the grid, as a fitted ``RBBM``.

        With no argument it is the chosen model: at ``best_beta``, and with only the clusters
        that gain more than their penalty. The best fit at that β may have some more.
        """
        if beta is None:
            fit = self._chosen_fit()
            fit = fit.with_diagnostics(self._choice_diagnostics(UserColumns(self._labels)))
        else:
            fit = self._fit_at(check_positive(beta, "beta"))
        warn_of(fit.diagnostics)
        return self._as_estimator(fit, is_chosen=beta is None)

    def _search_on_copy(self, data: SearchData) -> Search:
        """A copy has its own count of passes, so concurrent calls do not affect each other."""
        return self._search.on(copy(data))

    def _mixture(self, i: int, beta: float) -> Spheres:
        """The clusters at ``betas[i]`` with this β, in the coordinates of the search."""
        mixture = Spheres(self.means[i], self.weights[i], beta)
        return self._search.data.to_search_coordinates(mixture)

    @serial_blas
    def _chosen_fit(self) -> RBBMFit:
        self._meaning.require_n("the choice of beta")
        search = replace(self._search_on_copy(self._search.data), parsimonious=True)
        fit, gap = self._strategy.with_gap(search, search.solver.solve(self._chosen))
        return finished(self._strategy, search, fit, gap)

    @serial_blas
    def _fit_at(self, beta: float) -> RBBMFit:
        """It starts from the next β on the grid."""
        search, strategy = self._search_on_copy(self._search.data), self._strategy
        i = min(int(np.searchsorted(self.betas, beta)), len(self.betas) - 1)
        start = self._mixture(i, beta)
        if self.best_fit and beta != self.betas[i]:
            fit = strategy.fit(search, lambda each: each.best(start), False, silent)
        else:
            fit = search.solver.solve(start)
        fit, gap = strategy.with_gap(search, fit)
        return finished(strategy, search, fit, gap)

    def _as_estimator(self, fit: RBBMFit, is_chosen: bool) -> RBBM:
        search = self._search
        model = RBBM(
            search.n_components,
            beta="nic" if is_chosen or search.parsimonious else fit.mixture.beta,
            equal_weights=search.n_components is None or not search.solver.free_weights,
            n_threads=search.data.n_threads,
        )
        model._set_fit(fit)
        model._set_labels(self._labels)
        return model

    @serial_blas
    def _choice_diagnostics(self, columns: UserColumns) -> list[Diagnostic]:
        """Where the chosen model does not suit the data."""
        search = replace(self._search, parsimonious=True)
        mixture = in_order(search.data.to_user_coordinates(self._chosen))
        return model_diagnostics(search, mixture, beta_was_fitted=True, columns=columns)

    def _numerical_diagnostics(self) -> list[Diagnostic]:
        """What is wrong with the numbers along the path."""
        found, stopped = [], self.betas[~self.converged]
        if len(stopped):
            text = (
                f"the fit did not converge at {len(stopped)} of the path's {len(self.betas)} "
                f"values of beta, from {stopped[0]:.6g} to {stopped[-1]:.6g}: those rows are "
                "approximate"
            )
            found.append(Diagnostic(Kind.NOT_CONVERGED, text))
        for beta, nic in zip(self.betas[self.converged], self.nic[self.converged], strict=True):
            found.extend(numerical_diagnostics(beta, converged=True, nic=nic))
        return found

    def to_frame(self) -> "pd.DataFrame":
        """A table with a row for each β."""
        import pandas as pd

        columns = "n_clusters", "log_likelihood", "nic", "nic_with_weights", "gap", "converged"
        return pd.DataFrame({"beta": self.betas} | {name: getattr(self, name) for name in columns})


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
        chosen model. The best fit of any size has clusters that fit noise, and more of them as d
        grows. So it is the default only for a given ``n_components``, for d = 1, and for given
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

    References
    ----------
    Akaho, S. and Kappen, H. J. (2000). Nonmonotonic generalization bias of Gaussian mixture models.
    Neural Computation 12(6).
    Rose, K., Gurewitz, E. and Fox, G. (1990). Statistical mechanics of phase transitions in
    clustering. Physical Review Letters 65, 945–948.

    Examples
    --------
    >>> import rbbm
    >>> path = rbbm.anneal([-3.1, -3.0, -2.8, 2.9, 3.0, 3.2], betas=[0.01, 0.5])
    >>> path.n_clusters.tolist()
    [1, 2]
    """
    dataset = prepare_numbers(X, Weights.given(sample_weight, survey_weight), n_threads)
    path = fit_path(dataset, betas, n_components, equal_weights, best_fit, progress)
    warn_of(path._numerical_diagnostics())
    # The default grid ends near the chosen β, so whatever misled that choice affects the path.
    if betas is None:
        warn_of(path._choice_diagnostics(UserColumns(dataset.labels)))
    return path


@serial_blas
def fit_path(
    dataset: Dataset,
    betas: ArrayLike | None = None,
    n_components: int | None = None,
    equal_weights: bool = True,
    best_fit: bool | None = None,
    progress: bool = False,
) -> AnnealingPath:
    """``anneal`` for a prepared data set. The caller reports the path's diagnostics."""
    strategy = load(dataset)
    data = strategy.data
    grid = None if betas is None else check_betas(betas).tolist()
    if best_fit is None:
        most_dimensions = 1 if betas is None else _MAX_BEST_FIT_DIMENSION
        best_fit = n_components is not None or data.d <= most_dimensions
    search = new_search(data, n_components, equal_weights, parsimonious=not best_fit)
    if betas is None or not best_fit:
        dataset.meaning.require_n("the choice of beta")
    with progress_bar(progress, "Annealing") as report:
        found = path_fits(strategy, search, grid, report)

    fits = found.fits
    mixtures = [in_order(data.to_user_coordinates(fit.mixture)) for fit in fits]
    return AnnealingPath(
        betas=np.array([fit.beta for fit in fits]),
        log_likelihood=np.array([fit.log_likelihood for fit in fits]),
        nic=np.array([fitted_nic(found.data, fit, count_weights=False) for fit in fits]),
        nic_with_weights=np.array(
            [fitted_nic(found.data, fit, count_weights=True) for fit in fits]
        ),
        n_clusters=np.array([len(fit) for fit in fits]),
        gap=np.array(found.gaps),
        gap_is_proven=strategy.gap_is_proven(fits[-1].beta),
        converged=np.array([fit.converged for fit in fits]),
        means=tuple(mixture.means for mixture in mixtures),
        weights=tuple(mixture.weights for mixture in mixtures),
        critical_beta=data.reported_critical_beta,
        best_beta=np.nan if dataset.meaning is Meaning.FRACTIONS else found.chosen.beta,
        best_fit=best_fit,
        _search=search,
        _strategy=strategy,
        _data_for_transitions=found.data_for_transitions,
        _chosen=found.chosen.mixture,
        _meaning=dataset.meaning,
        _labels=dataset.labels,
        _progress=progress,
    )
