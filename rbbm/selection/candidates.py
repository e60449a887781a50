"""The best fit of each size, for counts or for Gaussians, with what the criteria need of it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from numpy.typing import ArrayLike

from rbbm._progress import Report, silent
from rbbm.annealing import temperature
from rbbm.annealing.data import Data
from rbbm.annealing.estimator import RBBM, warn_about
from rbbm.annealing.search import new_search
from rbbm.families.dimension import n_parameters
from rbbm.families.known_errors import KnownErrors
from rbbm.families.table import table_of
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import frame_labels
from rbbm.kernels.weights import Weights
from rbbm.mixture.binomial import BinomialMixture
from rbbm.mixture.coefficients import Coefficient, Coefficients, gaussian_coefficient
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.sample import RowWeights, sample_of
from rbbm.mixture.search import best_fits
from rbbm.mixture.stepwise import Fits
from rbbm.selection.counts import collapse


@dataclass(frozen=True, eq=False)
class Observations:
    """The distinct rows of the data. Either ``trials`` or ``beta`` is None."""

    X: Array  # (m, d)
    trials: Array | None
    beta: float | None
    repeats: Array


@dataclass(frozen=True, eq=False)
class Candidates:
    """Entry k − 1 of each list is for k components."""

    rows: Observations
    models: list[BinomialMixture] | list[RBBM]
    log_likelihoods: list[float]
    dimensions: list[int]
    coefficients: list[tuple[Coefficient, ...]]
    unidentified: list[str | None]  # the reason, where the data cannot determine that size
    fits: Callable[[], Fits]  # as ``Mixture`` has them, for the bootstrap


def binomial_candidates(
    X: ArrayLike,
    trials: ArrayLike,
    sample_weight: ArrayLike | None,
    sizes: range,
    n_threads: int | None,
    report: Report,
) -> Candidates:
    counts = collapse(X, trials, sample_weight)
    sample = counts.sample
    likelihood = Likelihood(sample.family, sample, n_threads)
    distinct = []
    for fit in islice(best_fits(likelihood), len(sizes)):
        distinct.append(fit)
        report(f"fitted {len(distinct)}")
    fits = distinct.copy()
    while len(fits) < len(sizes):  # more components add nothing
        fits.append(fits[-1])
        report(f"fitted {len(fits)}")
    coefficients = Coefficients(likelihood)
    return Candidates(
        Observations(counts.successes, counts.trials, None, counts.repeats),
        [
            BinomialMixture(k, n_threads=n_threads)._set_fit(fit, sample, counts.trials, X)
            for k, fit in zip(sizes, fits, strict=True)
        ],
        [fit.height + sample.constant for fit in fits],
        [coefficients.dimension(k) for k in sizes],
        coefficients.triangle(fits),
        [sample.unidentified(k) for k in sizes],
        lambda: Fits(likelihood, distinct, len(sizes), silent),
    )


def gaussian_candidates(
    X: ArrayLike,
    beta: float,
    sample_weight: ArrayLike | None,
    sizes: range,
    n_threads: int | None,
    report: Report,
) -> Candidates:
    data, names = Data(X, sample_weight, n_threads), frame_labels(X)
    models, fit = [], None
    for k in sizes:
        search = new_search(data, k, equal_weights=False, parsimonious=False)
        annealed = temperature.fit_at(search, beta, silent)
        # Growing the last fit keeps the likelihood from falling as the size rises.
        fit = annealed if fit is None else temperature.better(search.best(fit.mixture), annealed)
        models.append(RBBM._from_fit(search, *search.proven(fit), names))
        warn_about(beta, fit.converged, nic=0)  # no criterion here uses the NIC
        report(f"fitted {k}")

    def fits() -> Fits:
        table = table_of(data.X, stderr=(2 * beta) ** -0.5)
        sample = sample_of(KnownErrors(), table, RowWeights.of(Weights(data.counts), table))
        likelihood = Likelihood(sample.family, sample, n_threads)
        return Fits(likelihood, best_fits(likelihood), len(sizes), silent)

    return Candidates(
        Observations(data.X.copy(), None, beta, data.counts.copy()),
        models,
        [model.log_likelihood_ * data.n for model in models],
        [n_parameters(k, data.d) for k in sizes],
        [tuple(gaussian_coefficient(i, j, data.d) for j in sizes[:i]) for i in sizes],
        [None] * len(sizes),
        fits,
    )
