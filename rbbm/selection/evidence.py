"""The evidence of a mixture of binomials, or of Gaussians with a known variance."""

from typing import Literal, get_args

from numpy.typing import ArrayLike

from rbbm._progress import progress_bar
from rbbm._random import RandomState
from rbbm.kernels.threads import check_threads
from rbbm.sampling.evidence import Evidence, Method, computed_evidence, sampled
from rbbm.sampling.tempering import check_particles, warn_unconverged
from rbbm.selection.problems import MeanPrior, conjugate


def log_evidence(
    X: ArrayLike,
    n_components: int,
    *,
    trials: ArrayLike | None = None,
    beta: float | None = None,
    sample_weight: ArrayLike | None = None,
    concentration: float = 1.0,
    probability_prior: tuple[float, float] | None = None,
    mean_prior: MeanPrior | None = None,
    method: Literal["auto"] | Method = "auto",
    n_particles: int = 4096,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Evidence:
    """log ∫ Π_i p(x_i | w) φ(w) dw for a mixture: minus its stochastic complexity.

    Parameters
    ----------
    X : array of shape (n,) or (n, d)
        Successes, or measurements.
    n_components : int
        The size of the mixture.
    trials : int or array
        For binomial components: the trials of every cell, of each row or of each cell.
    beta : float
        For spherical Gaussian components, of the known variance 1/(2β).
    sample_weight : array of shape (n,) or None
        How often each row occurs.
    concentration : float
        Of the weights' symmetric Dirichlet prior.
    probability_prior : pair or None
        With ``trials``: the shapes of each probability's Beta prior, by default uniform.
    mean_prior : pair or None
        With ``beta``: the centre and the standard deviation of each mean's normal prior. By
        default, the data's mean, and the deviation of their widest feature or else of a kernel.
    method : str
        "auto" takes the exact "sum" or, for counts, "quadrature" to 1e-6, where one is affordable.
        Otherwise it takes tempered "sampling", which gives a standard error.
    n_particles : int
        Of the sampler. Four times as many halve its error.
    random_state : int, Generator, RandomState or None
        For the random draws.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Returns
    -------
    Evidence
        The value, its error and its route.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.log_evidence([0, 1, 4], 2, trials=5).method
    'sum'
    >>> round(rbbm.log_evidence([3], 1, trials=5).value, 4)  # log(1/6)
    -1.7918
    """
    if method not in ("auto", *get_args(Method)):
        raise ValueError(f"method must be auto or one of {get_args(Method)}, not {method!r}")
    n_particles, n_threads = check_particles(n_particles), check_threads(n_threads)
    priors = concentration, probability_prior, mean_prior
    problem = conjugate(X, n_components, trials, beta, sample_weight, *priors)
    result = computed_evidence(problem, method, n_threads)
    if result is None:
        with progress_bar(progress, "Tempering, at the power") as report:
            found = sampled(problem, ["evidence"], n_particles, random_state, n_threads, report)
        result = found["evidence"]
    if result.reason:
        warn_unconverged(f"the evidence of {n_components} components", result.reason)
    return result
