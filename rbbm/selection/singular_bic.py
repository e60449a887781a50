"""The singular BIC of Drton and Plummer, for any partial order of models.

The BIC charges half the number of parameters, which is too much for a model that is singular at the
truth. The singular BIC charges the learning coefficient λ instead. That depends on the unknown
truth, so it averages over the smaller models, with their own posterior probabilities.

References
----------
Drton, M. and Plummer, M. (2017). A Bayesian information criterion for singular models. Journal of
the Royal Statistical Society B 79, 323–380.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from numbers import Integral
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from rbbm.kernels.checks import Array, Numbers, check_finite, check_numbers, check_positive

ByPair = Sequence[Sequence[SupportsFloat] | Mapping[int, SupportsFloat]] | Numbers
"""A number [i][j] for each model i and each model j that it contains, itself included."""


def sbic(
    log_likelihoods: ArrayLike,
    n_samples: float,
    coefficients: ByPair,
    multiplicities: ByPair | None = None,
    *,
    submodels: Iterable[Iterable[int]] | None = None,
) -> Array:
    """The singular BIC of each model of a chain, or of any partial order. Larger is better.

    With L_ij = exp(loglik_i) n^(−λ_ij) (log n)^(m_ij − 1) and equal priors on the models, the
    result is log Z_i, where Σ_(j≤i) (Z_i − L_ij) Z_j = 0 (Drton and Plummer 2017), and j ≤ i means
    that model i contains model j. Where λ_ij is half the number of parameters of model i, that is
    the BIC.

    Parameters
    ----------
    log_likelihoods : array_like of shape (n_models,)
        The maximised totals.
    n_samples : float
    coefficients : list of lists or of mappings
        Entry [i][j], for j ≤ i, is λ of model i when the truth is in model j. Other entries are
        ignored, or may be left out.
    multiplicities : list of lists or of mappings, optional
        m in the same form, 1 by default.
    submodels : list of lists, optional
        For each model, the positions of those that it contains. A submodel's own submodels need not
        be repeated, and the models may come in any order. By default they form a chain, with the
        smallest first.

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

    Here neither of the models 1 and 2 contains the other.

    >>> lambdas = [{0: 0.5}, {0: 0.75, 1: 1.5}, {0: 1, 2: 1.5}]
    >>> sbic([-210.0, -203.0, -209.0], 100, lambdas, submodels=[[], [0], [0]]).round(2)
    array([-212.3 , -209.11, -213.79])
    """
    maxima = check_numbers(log_likelihoods, "log_likelihoods").astype(float)
    if maxima.ndim != 1:
        raise ValueError(f"log_likelihoods must have one dimension, not shape {maxima.shape}")
    check_finite(maxima, "log_likelihoods")
    log_n = math.log(check_positive(n_samples, "n_samples"))
    if log_n <= 0:
        raise ValueError(f"n_samples must be more than 1, not {n_samples}")
    size, top = len(maxima), maxima.max()
    contained = _chain(size) if submodels is None else _partial_order(submodels, size)
    lambdas = _rows(coefficients, contained, "coefficients", 0)
    if multiplicities is None:
        multiplicities = np.ones((size, size))
    orders = _rows(multiplicities, contained, "multiplicities", 1)
    log_z = np.empty(size)
    for i, (*smaller, _) in contained.items():
        log_l = maxima[i] - top - lambdas[i] * log_n + (orders[i] - 1) * math.log(log_n)
        log_z[i] = _log_root(log_z[smaller], log_l) if smaller else log_l[0]
    return log_z + float(top)


def _chain(size: int) -> dict[int, list[int]]:
    return {i: list(range(i + 1)) for i in range(size)}


def _partial_order(submodels: Iterable[Iterable[int]], size: int) -> dict[int, list[int]]:
    """For each model, all that it contains and then itself. Smaller models are the earlier keys."""
    shape = (
        f"submodels must have a list for each of the {size} models, of distinct positions from 0 "
        f"to {size - 1}"
    )

    def is_position(j: Any) -> bool:
        return isinstance(j, Integral) and not isinstance(j, bool) and 0 <= int(j) < size

    try:
        given = [list(row) for row in submodels]
    except TypeError:
        raise ValueError(shape) from None
    if len(given) != size:
        raise ValueError(shape)
    for row in given:
        if not all(map(is_position, row)) or len(set(row)) < len(row):
            raise ValueError(shape)
    direct = {i: {int(j) for j in row} - {i} for i, row in enumerate(given)}
    contained: dict[int, list[int]] = {}
    try:
        for i in TopologicalSorter(direct).static_order():
            contained[i] = [*sorted({k for j in direct[i] for k in contained[j]}), i]
    except CycleError as cycle:
        models = sorted(set(cycle.args[1]))
        raise ValueError(f"submodels has a cycle: the models {models} contain each other") from None
    return contained


def _rows(table: Any, contained: dict[int, list[int]], name: str, least: int) -> dict[int, Array]:
    """For each model, its entries for those that it contains, which must be at least ``least``."""
    shape = f"{name} must have a row for each of the {len(contained)} models"
    if hasattr(table, "to_numpy"):  # A frame's first index would pick a column.
        table = table.to_numpy()
    try:
        table = list(table)
    except TypeError:
        raise ValueError(shape) from None
    if len(table) != len(contained):
        raise ValueError(shape)
    rows = {}
    for i, models in contained.items():
        rows[i] = np.empty(len(models))
        for place, j in enumerate(models):
            try:
                value = rows[i][place] = float(table[i][j])
            except (TypeError, LookupError, ValueError):
                raise ValueError(f"{shape}, and has no number at [{i}][{j}]") from None
            if not least <= value < math.inf:
                raise ValueError(
                    f"{name}[{i}][{j}] must be finite and at least {least}, not {value}"
                )
    return rows


def _log_root(log_z: Array, log_l: Array) -> float:
    """The positive root of Z² + bZ − c, where b = Σ Z_j − L_ii and c = Σ L_ij Z_j, over j < i."""
    log_b, sign = logsumexp([logsumexp(log_z), log_l[-1]], b=[1, -1], return_sign=True)
    log_c = logsumexp(log_z + log_l[:-1])
    # (|b| + √(b² + 4c))/2 is the size of the larger root, and the two multiply to c.
    larger = np.logaddexp(log_b, np.logaddexp(2 * log_b, math.log(4) + log_c) / 2) - math.log(2)
    return float(log_c - larger if sign > 0 else larger)
