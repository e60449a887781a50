"""The density of a mixture with one shared β, and its EM step.

p(x) = Σ_k π_k (β/π)^(d/2) exp(−β‖x − w_k‖²), so each kernel has variance 1/(2β).
"""

from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from rbbm import _core
from rbbm.kernels import passes
from rbbm.kernels.checks import Array
from rbbm.kernels.rows import BLOCK_VALUES, PASS_BLOCK_COST
from rbbm.kernels.sources import check_problem
from rbbm.kernels.threads import check_threads

# ``em_step`` hands a problem within these limits straight to the core. The general path would take
# it as a single block too, so both give the same bits.
_MOST_WORK, _MOST_VALUES = PASS_BLOCK_COST // 4, BLOCK_VALUES // 2


@dataclass(frozen=True, eq=False)
class EMStep:
    """The result of ``em_step``.

    Attributes
    ----------
    means : ndarray, shape (k, d)
        After the step.
    weights : ndarray, shape (k,)
        After the step.
    log_likelihood : float
        The mean per sample, before the step.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.em_step([1, 3], means=[0], beta=1).means
    array([[2.]])
    """

    means: Array
    weights: Array
    log_likelihood: float


def _per_sample(
    output: Literal["log_density", "responsibilities", "scores"],
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    weights: ArrayLike | None,
    n_threads: int | None,
) -> Array:
    return passes.per_sample(output, *check_problem(X, means, beta, weights, None, n_threads))


def log_density(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Array:
    """The log density of each sample under a mixture of spherical Gaussians.

    log p(x) = log Σ_k π_k (β/π)^(d/2) exp(−β‖x − w_k‖²).

    Parameters
    ----------
    X : array_like, shape (n, d) or (n,)
        The samples. It may be a frame, a memory map or a Dask array.
    means : array_like, shape (k, d) or (k,)
        The kernels' centres w. Two frames' columns are matched by name.
    beta : float
        The inverse temperature. Each kernel has the variance 1/(2β).
    weights : array_like, shape (k,), optional
        The mixing weights, which are scaled to sum to one. Equal by default.
    n_threads : int, optional
        By default, the CPUs available. It changes no bit of the result.

    Returns
    -------
    ndarray, shape (n,)
        It is lazy where ``X`` is a Dask array.

    Examples
    --------
    >>> import math, rbbm
    >>> rbbm.log_density([0, 1], means=[0], beta=math.pi).round(4).tolist()
    [0.0, -3.1416]
    """
    return _per_sample("log_density", X, means, beta, weights, n_threads)


def responsibilities(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Array:
    """The probability r_k(x) = p(k | x) that each kernel gave each sample.

    Parameters
    ----------
    X : array_like, shape (n, d) or (n,)
        The samples. It may be a frame, a memory map or a Dask array.
    means : array_like, shape (k, d) or (k,)
        The kernels' centres w. Two frames' columns are matched by name.
    beta : float
        The inverse temperature. Each kernel has the variance 1/(2β).
    weights : array_like, shape (k,), optional
        The mixing weights, which are scaled to sum to one. Equal by default.
    n_threads : int, optional
        By default, the CPUs available. It changes no bit of the result.

    Returns
    -------
    ndarray, shape (n, k)
        Each row sums to one.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.responsibilities([0, 5], means=[-1, 1], beta=1, weights=[3, 1]).round(2)
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """
    return _per_sample("responsibilities", X, means, beta, weights, n_threads)


def scores(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    n_threads: int | None = None,
) -> Array:
    """The gradient of each sample's log density in the means.

    ∂ log p(x)/∂w_k = 2β r_k (x − w_k), where r_k is the responsibility.

    Parameters
    ----------
    X : array_like, shape (n, d) or (n,)
        The samples. It may be a frame, a memory map or a Dask array.
    means : array_like, shape (k, d) or (k,)
        The kernels' centres w. Two frames' columns are matched by name.
    beta : float
        The inverse temperature. Each kernel has the variance 1/(2β).
    weights : array_like, shape (k,), optional
        The mixing weights, which are scaled to sum to one. Equal by default.
    n_threads : int, optional
        By default, the CPUs available. It changes no bit of the result.

    Returns
    -------
    ndarray, shape (n, k·d)
        The d derivatives of the first kernel, then those of the second, and so on.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.scores([0], means=[-1, 1], beta=2)
    array([[ 2., -2.]])
    """
    return _per_sample("scores", X, means, beta, weights, n_threads)


def em_step(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_threads: int | None = None,
) -> EMStep:
    """One step of expectation–maximisation (EM), with no n×k array.

    It sets w_k ← ⟨r_k x⟩/⟨r_k⟩ and π_k ← ⟨r_k⟩, where r_k is the responsibility.
    To keep the weights fixed, as the equal-weight model does, pass on only the new means. A
    component whose responsibilities are all below 1e-282 stays where it is, with weight zero.

    Parameters
    ----------
    X : array_like, shape (n, d) or (n,)
        The samples. It may be a frame, a memory map or a Dask array.
    means : array_like, shape (k, d) or (k,)
        The kernels' centres w. Two frames' columns are matched by name.
    beta : float
        The inverse temperature. Each kernel has the variance 1/(2β).
    weights : array_like, shape (k,), optional
        The mixing weights, which are scaled to sum to one. Equal by default.
    sample_weight : array_like, shape (n,), optional
        How often each sample counts.
    n_threads : int, optional
        By default, the CPUs available. It changes no bit of the result.

    Returns
    -------
    rbbm.results.EMStep
        The new means and weights, and the mean log-likelihood of the old ones.

    Examples
    --------
    >>> import rbbm
    >>> step = rbbm.em_step([-3, -1, 9], means=[-1, 8], beta=1)
    >>> step.means.round(2).ravel(), step.weights.round(2)
    (array([-2.,  9.]), array([0.67, 0.33]))
    """
    check_threads(n_threads)
    if sample_weight is None:
        # The core declines arguments that it cannot take as they are.
        direct = _core.direct_em_step(X, means, beta, weights, _MOST_WORK, _MOST_VALUES)
        if direct:
            return EMStep(*direct)
    source, mixture = check_problem(X, means, beta, weights, sample_weight, n_threads)
    sums = passes.first_order(source, mixture)
    after = passes.em_update(mixture, sums)
    return EMStep(after.means, after.weights, sums.log_likelihood)
