"""The generalisation bias, measured on repeated samples from a known distribution."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from rbbm._estimator import warn_caller
from rbbm._progress import progress_bar, silent
from rbbm._random import RandomState, generator
from rbbm.annealing import targets
from rbbm.annealing.complexity import fitted_nic
from rbbm.annealing.data import SearchData
from rbbm.annealing.loading import hold
from rbbm.annealing.search import new_search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.temperature import best_fits
from rbbm.data.dataset import prepare_numbers
from rbbm.diagnostics import InputError
from rbbm.kernels import passes
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Spheres, check_betas, check_count
from rbbm.kernels.criterion import distinct
from rbbm.kernels.weights import Weights

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class GeneralizationBias:
    """n (R_emp − R_exp) for the fit to n samples.

    R_emp is its mean log-likelihood on those samples, and R_exp that on new ones.

    Attributes
    ----------
    betas : array
        Each other array has an entry for each.
    bias, stderr : array
        The mean of ``replicates``, and its standard error.
    nic, nic_with_weights : array
        The bias that theory predicts from the target's own optimum. They are infinite where H is
        singular there, and predict nothing where it nearly is, as for a Gaussian target above β_c.
    replicates : array of shape (n_replicates, len(betas))
        The bias in each replicate.
    critical_beta, sample_critical_beta : float
        The target's β_c, and the mean of the samples'.
    n_samples, n_components
        As they were given.

    Examples
    --------
    >>> import rbbm
    >>> from scipy import stats
    >>> found = rbbm.generalization_bias(stats.norm(), [0.25], n_replicates=3, random_state=0)
    >>> found.nic.round(3).tolist()
    [0.5]
    """

    betas: Array
    bias: Array
    stderr: Array
    nic: Array
    nic_with_weights: Array
    replicates: Array
    critical_beta: float
    sample_critical_beta: float
    n_samples: int
    n_components: int | None

    def __repr__(self) -> str:
        return (
            f"GeneralizationBias({len(self.betas)} values of beta, {len(self.replicates)} "
            f"replicates, n_samples={self.n_samples}, n_components={self.n_components})"
        )

    def to_frame(self) -> "pd.DataFrame":
        """A table with a row for each β."""
        import pandas as pd

        columns = "bias", "stderr", "nic", "nic_with_weights"
        return pd.DataFrame({"beta": self.betas} | {name: getattr(self, name) for name in columns})


class _Replicate(NamedTuple):
    bias: list[float]
    critical_beta: float
    converged: bool


@dataclass(frozen=True)
class _Experiment:
    optima: list[Spheres]  # The best fit to the target itself at each β, which is the paper's W*.
    n_components: int | None
    init: str
    remove_u: bool
    n_threads: int | None

    def _fits(self, X: Array, data: SearchData) -> list[SphericalFit]:
        search = new_search(data, self.n_components, equal_weights=True, parsimonious=False)
        betas = [optimum.beta for optimum in self.optima]
        if self.init == "anneal" or self.n_components is None:
            return best_fits(search, betas, silent)
        # The kernels start on the samples, which are used again if there are more kernels.
        means = np.resize(X, (self.n_components, data.d))
        start = distinct(Spheres(means, np.full(len(means), 1 / len(means)), 1.0))
        return [search.nearest(replace(start, beta=beta)) for beta in betas]

    @serial_blas
    def replicate(self, X: Array, test_rows: Array, test_weights: Array | None) -> _Replicate:
        data = hold(prepare_numbers(X, Weights(), self.n_threads))
        test = prepare_numbers(test_rows, Weights(test_weights), self.n_threads)

        def optimism(mixture: Spheres) -> float:
            expected = passes.first_order(test.source, mixture).log_likelihood
            return len(X) * (data.first_order(mixture).log_likelihood - expected)

        fits, biases = self._fits(X, data), []
        for fit, optimum in zip(fits, self.optima, strict=True):
            u = optimism(optimum) if self.remove_u else 0.0
            biases.append(optimism(fit.mixture) - u)
        converged = all(fit.converged for fit in fits)
        return _Replicate(biases, data.reported_critical_beta, converged)


def _parallel(n_jobs: int | None) -> Parallel:
    """Results come one by one, for the progress bar, from each backend that can give them so."""
    try:
        return Parallel(n_jobs, return_as="generator")
    except ValueError:  # "multiprocessing" cannot, nor can most backends from other packages.
        return Parallel(n_jobs)


@serial_blas
def generalization_bias(
    distribution: Any,
    betas: ArrayLike,
    *,
    n_samples: int = 100,
    n_replicates: int = 50,
    n_components: int | None = 100,
    init: Literal["samples", "anneal"] = "samples",
    remove_u: bool = True,
    n_test: int | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> GeneralizationBias:
    """Measure by how much a fit's likelihood on its own samples exceeds its true likelihood.

    Parameters
    ----------
    distribution : from scipy.stats
        As for ``quadrature``.
    betas : array
        Each replicate is fitted at each of these.
    n_samples, n_replicates : int
        The size of a replicate, and their number.
    n_components : int or None
        The kernels, of equal weight. With None the fit is the best of any size.
    init : "samples" or "anneal"
        With "samples", as in the paper, the kernels start on the samples and follow EM to a local
        maximum. With "anneal" the fit is the best one.
    remove_u : bool
        Whether to subtract the same difference at the target's own optimum, the term U of equation
        4.7, which has mean zero and carries most of the noise.
    n_test : int or None
        New samples that give the true likelihood. By default ``quadrature`` does.
    random_state : int, Generator, RandomState or None
        For the random draws.
    n_jobs : int or None
        The number of joblib's workers. It never changes a result.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Returns
    -------
    GeneralizationBias
        The bias at each β, beside the NIC.

    References
    ----------
    Akaho, S. and Kappen, H. J. (2000). Nonmonotonic generalization bias of Gaussian mixture models.
    Neural Computation 12(6), section 4.

    Examples
    --------
    >>> import rbbm
    >>> from scipy import stats
    >>> found = rbbm.generalization_bias(stats.norm(), [0.25], n_replicates=3, random_state=0)
    >>> found.nic.round(3).tolist()
    [0.5]
    """
    grid = check_betas(betas)
    if check_count(n_replicates, "n_replicates") < 2:
        raise InputError("n_replicates must be at least 2, for a standard error")
    if init not in ("samples", "anneal"):
        raise InputError(f'init must be "samples" or "anneal", not {init!r}')
    n_samples = check_count(n_samples, "n_samples")
    n_test = None if n_test is None else check_count(n_test, "n_test")
    nodes, weights = targets.quadrature(distribution)
    target = hold(prepare_numbers(nodes, Weights(weights), n_threads))
    search = new_search(target, n_components, equal_weights=True, parsimonious=False)

    def draw(rng: np.random.Generator) -> tuple[Array, Array, Array | None]:
        """The samples of a replicate, and the rows and weights that give its true likelihood."""
        X = targets.draw(distribution, n_samples, rng)
        if n_test is None:
            return X, nodes, weights
        return X, targets.draw(distribution, n_test, rng), None

    done = []
    with progress_bar(progress, "Replicates", n_replicates) as report:
        optima = best_fits(search, grid.tolist(), silent)
        mixtures = [fit.mixture for fit in optima]
        experiment = _Experiment(mixtures, search.n_components, init, remove_u, n_threads)
        # The workers do not draw, since a pickled stats.Normal arrives as a standard one.
        generators = generator(random_state).spawn(n_replicates)
        jobs = (delayed(experiment.replicate)(*draw(rng)) for rng in generators)
        for replicate in _parallel(n_jobs)(jobs):
            done.append(replicate)
            report(f"{len(done)} of {n_replicates}")
    n_failed = sum(not replicate.converged for replicate in done)
    if n_failed:
        message = f"in {n_failed} of {n_replicates} replicates, a fit did not converge"
        warn_caller(message, ConvergenceWarning)
    # The grid is sorted, but the results come in the order of the user's betas.
    as_given = np.searchsorted(grid, np.atleast_1d(np.asarray(betas, float)))
    replicates = np.array([replicate.bias for replicate in done])[:, as_given]
    return GeneralizationBias(
        betas=grid[as_given],
        bias=replicates.mean(axis=0),
        stderr=replicates.std(axis=0, ddof=1) / math.sqrt(n_replicates),
        nic=np.array([fitted_nic(target, optima[i], count_weights=False) for i in as_given]),
        nic_with_weights=np.array(
            [fitted_nic(target, optima[i], count_weights=True) for i in as_given]
        ),
        replicates=replicates,
        critical_beta=target.critical_beta,
        sample_critical_beta=float(np.mean([replicate.critical_beta for replicate in done])),
        n_samples=n_samples,
        n_components=search.n_components,
    )
