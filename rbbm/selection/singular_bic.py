"""The singular BIC of Drton and Plummer, for any chain of nested models.

The BIC charges half the number of parameters, which is too much for a model that is singular at the
truth. The singular BIC charges the learning coefficient λ instead. That depends on the unknown
truth, so it averages over the smaller models, with their own posterior probabilities.

References
----------
Drton, M. and Plummer, M. (2017). A Bayesian information criterion for singular models. Journal of
the Royal Statistical Society B 79, 323–380.
"""

import math
from collections.abc import Sequence
from typing import SupportsFloat

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from rbbm.kernels.checks import Array, Numbers, check_finite, check_numbers, check_positive

Triangle = Sequence[Sequence[SupportsFloat]] | Numbers


def sbic(
    log_likelihoods: ArrayLike,
    n_samples: float,
    coefficients: Triangle,
    multiplicities: Triangle | None = None,
) -> Array:
    """The singular BIC of each model of a chain, smallest model first. Larger is better.

    With L_ij = exp(loglik_i) n^(−λ_ij) (log n)^(m_ij − 1) and equal priors on the models, the
    result is log Z_i, where Σ_(j≤i) (Z_i − L_ij) Z_j = 0 (Drton and Plummer 2017). Where λ_ij is
    half the number of parameters of model i, that is the BIC.

    Parameters
    ----------
    log_likelihoods : array_like of shape (n_models,)
        The maximised totals.
    n_samples : float
    coefficients : list of lists
        Entry [i][j], for j ≤ i, is λ of model i when the truth is in model j. Entries past the
        diagonal are ignored, or may be left out.
    multiplicities : list of lists or None
        m in the same form, 1 by default.

    Returns
    -------
    array of shape (n_models,)

    References
    ----------
    Drton, M. and Plummer, M. (2017). A Bayesian information criterion for singular models. Journal
    of the Royal Statistical Society B 79, 323–380.

    Examples
    --------
    >>> sbic([-210.0, -203.0], 100, [[1 / 2], [3 / 4, 3 / 2]]).round(2)
    array([-212.3 , -209.11])
    """
    maxima = check_numbers(log_likelihoods, "log_likelihoods").astype(float)
    if maxima.ndim != 1:
        raise ValueError(f"log_likelihoods must have one dimension, not shape {maxima.shape}")
    check_finite(maxima, "log_likelihoods")
    log_n = math.log(check_positive(n_samples, "n_samples"))
    if log_n <= 0:
        raise ValueError(f"n_samples must be more than 1, not {n_samples}")
    size, top = len(maxima), maxima.max()
    lambdas = _rows(coefficients, size, "coefficients", 0)
    if multiplicities is None:
        multiplicities = np.ones((size, size))
    orders = _rows(multiplicities, size, "multiplicities", 1)
    log_z = np.empty(size)
    for i in range(size):
        log_l = maxima[i] - top - lambdas[i] * log_n + (orders[i] - 1) * math.log(log_n)
        log_z[i] = _log_root(log_z[:i], log_l) if i else log_l[0]
    return log_z + float(top)


def _rows(triangle: Triangle, size: int, name: str, least: int) -> list[Array]:
    """The checked rows of a triangle, in which row i has i + 1 entries of at least ``least``."""
    shape = f"{name} must have a row for each of the {size} models, with i + 1 entries in row i"
    try:
        rows = [np.array(row[: i + 1], float) for i, row in enumerate(triangle)]
    except (TypeError, IndexError, ValueError):
        raise ValueError(shape) from None
    if [row.shape for row in rows] != [(i + 1,) for i in range(size)]:
        raise ValueError(shape)
    for i, row in enumerate(rows):
        is_valid = (row >= least) & (row < np.inf)
        if not is_valid.all():
            j = is_valid.argmin()
            raise ValueError(f"{name}[{i}][{j}] must be finite and at least {least}, not {row[j]}")
    return rows


def _log_root(log_z: Array, log_l: Array) -> float:
    """The positive root of Z² + bZ − c, where b = Σ Z_j − L_ii and c = Σ L_ij Z_j, over j < i."""
    log_b, sign = logsumexp([logsumexp(log_z), log_l[-1]], b=[1, -1], return_sign=True)
    log_c = logsumexp(log_z + log_l[:-1])
    # (|b| + √(b² + 4c))/2 is the size of the larger root, and the two multiply to c.
    larger = np.logaddexp(log_b, np.logaddexp(2 * log_b, math.log(4) + log_c) / 2) - math.log(2)
    return float(log_c - larger if sign > 0 else larger)
