"""Watanabe's widely applicable Bayesian information criterion."""

import math

from numpy.typing import ArrayLike

from rbbm._random import RandomState
from rbbm.kernels.tempering import check_particles, warn_unconverged
from rbbm.kernels.threads import check_threads
from rbbm.selection.conjugate import MeanPrior, conjugate
from rbbm.selection.evidence import N_PARTICLES, Evidence, tempered


def wbic(
    X: ArrayLike,
    n_components: int,
    *,
    trials: ArrayLike | None = None,
    beta: float | None = None,
    sample_weight: ArrayLike | None = None,
    concentration: float = 1.0,
    probability_prior: tuple[float, float] | None = None,
    mean_prior: MeanPrior | None = None,
    n_particles: int = N_PARTICLES,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Evidence:
    """The mean log-likelihood under the prior times the likelihood to the power 1/log n.

    The arguments are those of ``log_evidence``, which this approximates to O(√log n). ``stderr``
    is the error of sampling only, and says nothing of that approximation.
    """
    n_particles, n_threads = check_particles(n_particles), check_threads(n_threads)
    priors = concentration, probability_prior, mean_prior
    problem = conjugate(X, n_components, trials, beta, sample_weight, *priors)
    if problem.n < 2:
        raise ValueError("WBIC needs at least 2 rows with data")
    power = 1 / math.log(problem.n)
    found = tempered(problem, power, n_particles, random_state, n_threads, progress)
    if found.doubt:
        warn_unconverged(f"the WBIC of {n_components} components", found.doubt)
    value = problem.constant - found.energy
    return Evidence(value, found.energy_error, "sampling", found.doubt, problem.mean_prior)
