"""The information matrices H and D, and the NIC, Tr H⁻¹D."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rbbm._estimator import warn_caller
from rbbm.kernels import passes
from rbbm.kernels.banded import banded_trace_ratio
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.curvature import curvature, on_simplex, trace_ratio
from rbbm.kernels.low_rank import low_rank_trace_ratio
from rbbm.kernels.overlap import banded_second_order, narrow_band
from rbbm.kernels.rows import Rows, Source
from rbbm.kernels.sources import check_problem

MAX_PARAMETERS = 8192
_ALWAYS_DENSE = 600  # Up to this many parameters, looking for a band is not worth a pass.


class TooDenseError(ValueError):
    """More parameters belong to components that overlap than a dense matrix should hold."""


@dataclass(frozen=True, eq=False)
class Information:
    """The result of ``information``: two matrices with a row and a column for each parameter.

    Attributes
    ----------
    H : ndarray
        Minus the mean Hessian of the log density, −⟨∂∂ log p⟩.
    D : ndarray
        The mean outer product of the scores, ⟨∂ log p ∂ log pᵀ⟩.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.information([[0, 1], [2, 0], [5, 5]], means=[[1, 0], [5, 5]], beta=1).H.shape
    (4, 4)
    """

    H: Array
    D: Array


def distinct(mixture: Spheres) -> Spheres:
    """The same density, with coinciding kernels added up and weightless ones left out."""
    present = mixture.weights > 0
    means, which = np.unique(mixture.means[present], axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), mixture.weights[present]).astype(float)
    return Spheres(means, weights, mixture.beta)


def _finite(sums: passes.SecondOrder) -> passes.SecondOrder:
    if not (np.isfinite(sums.outer).all() and np.isfinite(sums.moments).all()):
        raise passes.overflow()
    return sums


def trace_of(source: Source, mixture: Spheres, width: int, most: int) -> tuple[float, bool]:
    """Tr H⁻¹D from the data, and whether H is positive definite.

    Each component has ``width`` parameters. The route is the cheapest of three: matrices of samples
    by samples, band matrices, or dense ones. None of them has more than ``most`` dense rows.
    """
    side = len(mixture) * width
    if side > _ALWAYS_DENSE:
        band = narrow_band(source, mixture)
        overlapping = (1 + band.reach) * width
        n, d = source.shape
        if isinstance(source, Rows) and n < min(side, 2 * overlapping, most):
            found = low_rank_trace_ratio(source, mixture, count_weights=width > d, most=most)
            if found is not None:
                return found
        if overlapping > most:
            raise TooDenseError(
                f"means gives {overlapping:,} parameters in components that overlap, but H and D "
                f"are dense there, and may have at most {most:,} rows"
            )
        if 2 * overlapping < side or side > most:
            sums = _finite(banded_second_order(source, band, width))
            return banded_trace_ratio(sums, band.mixture.weights)
    return trace_ratio(_finite(passes.second_order(source, mixture, width)), mixture.weights)


def information(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    count_weights: bool = False,
    n_threads: int | None = None,
) -> Information:
    """The matrices H and D of the network information criterion.

    H = −⟨∂∂ log p⟩ and D = ⟨s sᵀ⟩ for the score s, as means per sample. The parameters are the
    k·d coordinates of the means, kernel by kernel. With ``count_weights`` the first k − 1 mixing
    weights follow them, and the last weight is one minus their sum.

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
    count_weights : bool
        Whether the mixing weights are parameters too.
    n_threads : int, optional
        By default, the CPUs available. It changes no bit of the result.

    Returns
    -------
    rbbm.results.Information
        ``H`` and ``D``, for at most 8,192 parameters.

    Examples
    --------
    For one kernel, H is 2β, and D is 4β² times the variance.

    >>> import rbbm
    >>> found = rbbm.information([-1, 1], means=[0], beta=0.3)
    >>> found.H.round(6), found.D.round(6)
    (array([[0.6]]), array([[0.36]]))
    """
    source, mixture = check_problem(X, means, beta, weights, sample_weight, n_threads)
    k, d = mixture.means.shape
    if count_weights and not mixture.weights.all():
        raise ValueError("weights must all be positive when count_weights is true")
    width = d + bool(count_weights)
    if k * width > MAX_PARAMETERS:
        raise ValueError(
            f"means gives {k * width:,} parameters, but H and D are dense matrices "
            f"of at most {MAX_PARAMETERS:,} rows"
        )
    sums = _finite(passes.second_order(source, mixture, width))
    matrices = [curvature(sums), sums.outer]
    # The sums are for scaled means and relative changes of weight, which ``unit`` undoes.
    unit = np.full(k * d, 2 * np.sqrt(mixture.beta))
    if count_weights:
        # In the sums each weight precedes its mean. Here the weights, less the last, go to the end.
        is_mean = np.delete(np.arange(k * (1 + d)) % (1 + d) > 0, (k - 1) * (1 + d))
        order = np.argsort(~is_mean, kind="stable")
        matrices = [on_simplex(M, mixture.weights, k - 1)[np.ix_(order, order)] for M in matrices]
        matrices = [(M + M.T) / 2 for M in matrices]
        unit = np.concatenate([unit, 1 / mixture.weights[:-1]])
    with np.errstate(over="ignore", invalid="ignore"):
        H, D = (np.multiply(M, np.outer(unit, unit), out=M) for M in matrices)
    if not (np.isfinite(H).all() and np.isfinite(D).all()):
        raise ValueError("H and D overflow float64 at this beta and these weights: rescale X")
    return Information(H, D)


@serial_blas
def nic(
    X: ArrayLike,
    means: ArrayLike,
    beta: float,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    count_weights: bool = False,
    n_threads: int | None = None,
) -> float:
    """The network information criterion (NIC), Tr H⁻¹D.

    At a maximum of the likelihood, it is n times the generalisation bias. Kernels that coincide
    count as one. With many components, the cost depends on how many of them share a sample, and
    not on all pairs. With fewer samples than parameters, it depends on the samples.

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
    count_weights : bool
        Whether the mixing weights are parameters too.
    n_threads : int, optional
        By default, the CPUs available. It changes no bit of the result.

    Returns
    -------
    float
        The effective number of parameters.

    Raises
    ------
    numpy.linalg.LinAlgError
        If H is singular, as at a phase transition. It is a ``ValueError``.

    Warns
    -----
    RuntimeWarning
        If H shows that the means are not at a maximum.

    Examples
    --------
    One kernel gives 2β times the variance. That is 1, the number of parameters, only where its
    width is right.

    >>> import rbbm
    >>> [round(rbbm.nic([-1, 1], means=[0], beta=beta), 6) for beta in (0.3, 0.5)]
    [0.6, 1.0]
    """
    source, mixture = check_problem(X, means, beta, weights, sample_weight, n_threads)
    width = source.shape[1] + bool(count_weights)
    value, is_maximum = trace_of(source, distinct(mixture), width, MAX_PARAMETERS)
    if not is_maximum:
        warn_caller(
            "H is not positive definite: these parameters are not a maximum of the likelihood, "
            "so Tr H⁻¹D does not estimate a bias"
        )
    return value
