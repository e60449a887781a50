"""The learning coefficient λ of a mixture of i components when the truth has j.

The singular BIC needs λ and its multiplicity, which together are called a *pair*. The i − j
components that the truth does not need are called *spare*. Each value comes with its standing,
which says whether it is exact.

Priors are uniform. Near the truth, the Kullback information is at most a multiple of the squared
error of the j components that match it, plus (Σ a δ²)² over the spare components, of weight a at
a distance δ from a true one. The mixture formula is the pair of that sum, so it is an upper
bound. It is attained if the data reveal Σ a δ². For Poisson counts and for Gaussians of known
variance they always do. For binomials it is the mixing distribution's mean of Π_k ‖p − p_k‖², which
takes 2j trials. For free variances and latent classes the pair is known in the cases that
docs/singular-models.md derives, for a generic truth. Elsewhere, and for dispersions, only a bound
is known.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm.data.table import Flags
from rbbm.families import optional
from rbbm.families.dimension import dimension, n_parameters
from rbbm.families.gaussian import Gaussian
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.selection.singular_bic import sbic
from rbbm.singular.families import mixture_pair
from rbbm.singular.pairs import Pair

_HALF = Fraction(1, 2)
# A Dirichlet prior with this parameter is uniform on the weights.
_UNIFORM = Fraction(1)
# These are what spare Gaussians add to one true one, where that is not the formula's pair. A key is
# the covariance model, the number of columns and the number of spare components.
_RESOLVED = {
    ("EII", 1, 1): Pair(Fraction(1, 6), 1),
    ("EII", 1, 2): Pair(Fraction(1, 3), 1),
    ("VII", 1, 1): Pair(_HALF, 3),
    ("EEI", 2, 1): Pair(_HALF, 3),
    ("EEE", 2, 1): Pair(Fraction(1, 3), 1),
    ("EEE", 3, 1): Pair(_HALF, 2),
}
# In one column, two spare Gaussians with variances of their own add at most this.
_TWO_SPARE_VARIANCES = Fraction(7, 8)


class Coefficient(NamedTuple):
    """A learning coefficient λ, with its multiplicity m.

    Attributes
    ----------
    value : Fraction
    multiplicity : int
    standing : {"exact", "upper bound", "approximate"}
        It is "approximate" where the fit that stands for the truth has a rate of 0, or a
        probability of 0 or 1: the value holds inside the range, and on its ends is no bound.

    Examples
    --------
    >>> from fractions import Fraction
    >>> float(Coefficient(Fraction(3, 4), 1, "exact").value)
    0.75
    """

    value: Fraction
    multiplicity: int
    standing: Literal["exact", "upper bound", "approximate"]


Triangle = tuple[tuple[Coefficient, ...], ...]
"""For a chain of nested models, entry [i][j] is for model i when the truth is in model j ≤ i."""


def _spare_pair(spare: int, free: int) -> Pair:
    """What components of so many parameters each add, by the mixture formula."""
    pair = mixture_pair(1 + spare, 1, free, _UNIFORM)
    return Pair(pair.value - Fraction(free, 2), pair.multiplicity)


def _spare_gaussians(code: str, d: int, free: int, spare: int, j: int) -> tuple[Pair, bool]:
    """What spare Gaussians add to j true ones, and whether that is exact or an upper bound.

    ``code`` is the covariance model, and each component has ``free`` parameters in d columns.
    """
    formula = _spare_pair(spare, free)
    share_covariance = free == d
    if not spare or (share_covariance and j > 1):
        return formula, spare < j
    if (code, d, spare) in _RESOLVED:
        return _RESOLVED[code, d, spare], True
    if d == 1:
        first_two = _RESOLVED[code, 1, 2].value if share_covariance else _TWO_SPARE_VARIANCES
        return Pair(first_two + _spare_pair(spare - 2, free).value, 1), False
    return formula, spare == 1 and (share_covariance or d + 2 * (free - d) > 4)


def _spare_class(trials: Array, free: NDArray[np.int64], j: int) -> Pair | None:
    """What one more latent class adds to j true ones, if that is known.

    ``trials`` and ``free`` have the trials and the free probabilities of each column.
    """
    if len(free) > 2 * j:
        return Pair(_HALF, 1)
    if len(free) != 2 or j > 1 or trials.min() > 1:
        return None
    if free.max() == 1:
        return Pair(_HALF, 3)
    is_binary_beside_one_trial = (free == 1) & (trials[::-1] == 1)
    return Pair(_HALF, 2 if is_binary_beside_one_trial.any() else 1)


class Coefficients:
    """The learning coefficients of a family's mixtures, given what one sample's rows can reveal."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._family = likelihood.family
        self._sample = likelihood.sample
        self._design = optional.design(self._family, self._sample.values)
        self._moments = optional.moments(self._family, self._sample.values)
        # This is the number of parameters that a component has for itself, without its weight.
        self._free = self._family.n_parameters(2) - self._family.n_parameters(1) - 1
        self._dimensions: dict[int, int] = {}

    def dimension(self, k: int) -> int:
        """The dimension of the set of distributions that k components can give the rows."""
        if k not in self._dimensions:
            self._dimensions[k] = self._family.n_parameters(k)
            design = self._design
            if design is not None:
                full = n_parameters(k, int((design.outcomes - 1).sum()))
                self._dimensions[k] -= full - dimension(design.trials, k, design.outcomes)
        return self._dimensions[k]

    def of(self, i: int, j: int, on_edge: bool = False) -> Coefficient:
        """λ of i components at a truth of j, which is ``on_edge`` if it has a rate of 0.

        Half the dimension of model i is no bound on λ: a truth with few components lies on the
        edge of that model's distributions, where the prior vanishes. It is one if j components
        reach that dimension already, and with one parameter it is then attained, since every
        mixture that gives the true distribution is a regular point of the map to the moments.
        """
        spare = i - j if self.dimension(i) > self.dimension(j) else 0
        moments_needed = 2 * j - 1 if i == j else 2 * j
        if self._free == 1:
            moments_needed = min(moments_needed, max(self._moments.max(), 1))
        added = _spare_pair(spare, self._free)
        exact = self._are_most_rows(self._moments >= moments_needed)
        if not exact:
            known = self._beyond_moments(spare, i, j)
            if known is not None:
                added, exact = known
        value = Fraction(self.dimension(j), 2) + added.value
        if on_edge:
            return Coefficient(value, added.multiplicity, "approximate")
        return Coefficient(value, added.multiplicity, "exact" if exact else "upper bound")

    def _are_most_rows(self, rows: Flags) -> bool:
        """Whether these are at least half of the rows.

        In the limit any fixed share would reveal what they do, but a few rows are no such share.
        """
        return bool(self._sample.repeats[rows].sum() >= self._sample.n / 2)

    def _beyond_moments(self, spare: int, i: int, j: int) -> tuple[Pair, bool] | None:
        """The pair that spare components add, where more is known than the moments tell."""
        family, design = self._family, self._design
        if isinstance(family, Gaussian) and not family.noise:
            is_complete = np.asarray(family.observed(self._sample.values).all(axis=1))
            if not self._are_most_rows(is_complete):
                return None
            return _spare_gaussians(family.code, family.d, self._free, spare, j)
        if design is None or spare > 1:
            return None
        varied = design.outcomes > 1
        trials, free = design.trials[:, varied], design.outcomes[varied] - 1
        longest = np.minimum(trials.max(axis=0), 2 * i - 1)
        complete = (trials >= longest).all(axis=1) & (self._moments > 0)
        if not (longest.all() and self._are_most_rows(complete)):
            return None
        known = _spare_class(longest, free, j) if spare else _spare_pair(0, self._free)
        return None if known is None else (known, True)

    def triangle(self, fits: Sequence[Estimate]) -> Triangle:
        """Entry [i][j] is for i + 1 components, when ``fits[j]`` stands for the truth."""
        sizes = range(1, len(fits) + 1)
        on_edge = [optional.has_zeros(self._family, fit.theta) for fit in fits]
        return tuple(tuple(self.of(i, j, on_edge[j - 1]) for j in sizes[:i]) for i in sizes)


def singular_bics(log_likelihoods: ArrayLike, n: float, triangle: Triangle) -> Array:
    """The singular BIC of each model of the chain, from its maximum on n rows."""
    lambdas = [[entry.value for entry in row] for row in triangle]
    multiplicities = [[entry.multiplicity for entry in row] for row in triangle]
    return sbic(log_likelihoods, n, lambdas, multiplicities)


def coefficient_columns(triangle: Triangle, truth: int) -> dict[str, list[Any]]:
    """The columns of a table that show each model's λ when the truth is in the model ``truth``.

    That is a position in the chain. A smaller model is shown for a truth of its own size.
    """
    shown = [row[min(i, truth)] for i, row in enumerate(triangle)]
    return {
        "learning_coefficient": [float(entry.value) for entry in shown],
        "multiplicity": [entry.multiplicity for entry in shown],
        "standing": [entry.standing for entry in shown],
    }
