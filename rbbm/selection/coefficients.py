"""λ of a mixture of i components when the truth has j, and how far the value can be trusted.

Priors are uniform. Near the truth, the Kullback information is at most a multiple of the squared
error of the j components that match it, plus (Σ a δ²)² over the spare components, of weight a at
a distance δ from a true one. The mixture formula is the pair of that sum, so it is an upper
bound. It is attained if the data reveal Σ a δ². For Poisson counts and for Gaussians of known
variance they always do. For binomials it is the mixing distribution's mean of Π_k ‖p − p_k‖², which
takes 2j trials. For free variances and latent classes the pair is known in the cases that
docs/models.md derives, for a generic truth. Elsewhere, and for dispersions, only a bound is.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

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

_UNIFORM, _HALF = Fraction(1), Fraction(1, 2)
# What spare Gaussians add to one true one, where that is not the formula's pair: by the covariance
# model, the columns and the number of spare components. The tests resolve each.
_RESOLVED = {
    ("EII", 1, 1): Pair(Fraction(1, 6), 1),
    ("EII", 1, 2): Pair(Fraction(1, 3), 1),
    ("VII", 1, 1): Pair(_HALF, 3),
    ("EEI", 2, 1): Pair(_HALF, 3),
    ("EEE", 2, 1): Pair(Fraction(1, 3), 1),
    ("EEE", 3, 1): Pair(_HALF, 2),
}
_TWO_SPARE_VARIANCES = Fraction(7, 8)  # on the line, they add at most this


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


def _spare_pair(spare: int, free: int) -> Pair:
    """What components of so many parameters each add, by the mixture formula."""
    pair = mixture_pair(1 + spare, 1, free, _UNIFORM)
    return Pair(pair.value - Fraction(free, 2), pair.multiplicity)


def _spare_gaussians(code: str, d: int, free: int, spare: int, j: int) -> tuple[Pair, bool]:
    """What they add to j true ones, and whether that is exact or an upper bound."""
    formula, tied = _spare_pair(spare, free), free == d
    if not spare or (tied and j > 1):
        return formula, spare < j
    if known := _RESOLVED.get((code, d, spare)):
        return known, True
    if d == 1:
        two = _RESOLVED[code, 1, 2].value if tied else _TWO_SPARE_VARIANCES
        return Pair(two + _spare_pair(spare - 2, free).value, 1), False
    return formula, spare == 1 and (tied or d + 2 * (free - d) > 4)


def _spare_class(trials: Array, free: NDArray[np.int64], j: int) -> Pair | None:
    """What one more latent class adds to j, if it is known, from each column's sizes."""
    if len(free) > 2 * j:
        return Pair(_HALF, 1)
    if len(free) != 2 or j > 1 or trials.min() > 1:
        return None
    lone = (free == 1) & (trials[::-1] == 1)
    return Pair(_HALF, 3 if free.max() == 1 else 1 + int(lone.any()))


class Coefficients:
    """Those of one sample."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._family, self._sample = likelihood.family, likelihood.sample
        self._design = optional.design(self._family, self._sample.values)
        self._moments = optional.moments(self._family, self._sample.values)
        self._free = self._family.n_parameters(2) - self._family.n_parameters(1) - 1
        self._dimensions: dict[int, int] = {}

    def dimension(self, k: int) -> int:
        """Of the distributions that k components can give the rows."""
        if k not in self._dimensions:
            self._dimensions[k] = self._family.n_parameters(k)
            if design := self._design:
                full = n_parameters(k, int((design.outcomes - 1).sum()))
                self._dimensions[k] -= full - dimension(design.trials, k, design.outcomes)
        return self._dimensions[k]

    def of(self, i: int, j: int, on_edge: bool = False) -> Coefficient:
        """Half the dimension of model i is no bound on λ: a truth with few components lies on the
        edge of that model's distributions, where the prior vanishes. It is one if j components
        reach that dimension already, and with one parameter it is then attained, since every
        mixture that gives the true distribution is a regular point of the map to the moments.
        """
        spare = (i - j) * (self.dimension(i) > self.dimension(j))
        needed = 2 * j - (i == j)
        if self._free == 1:
            needed = min(needed, max(self._moments.max(), 1))
        added, exact = _spare_pair(spare, self._free), self._most(self._moments >= needed)
        if not exact:
            added, exact = self._beyond_moments(spare, i, j) or (added, False)
        value = Fraction(self.dimension(j), 2) + added.value
        if on_edge:
            return Coefficient(value, added.multiplicity, "approximate")
        return Coefficient(value, added.multiplicity, "exact" if exact else "upper bound")

    def _most(self, rows: Flags) -> bool:
        """In the limit any fixed share of rows would do, but a few cannot stand for a share."""
        return bool(self._sample.repeats[rows].sum() >= self._sample.n / 2)

    def _beyond_moments(self, spare: int, i: int, j: int) -> tuple[Pair, bool] | None:
        """The pair that spare components add, where more is known than the moments tell."""
        family, design = self._family, self._design
        if isinstance(family, Gaussian) and not family.noise:
            if not self._most(np.asarray(family.observed(self._sample.values).all(axis=1))):
                return None
            return _spare_gaussians(family.code, family.d, self._free, spare, j)
        if design is None or spare > 1:
            return None
        varied = design.outcomes > 1
        trials, free = design.trials[:, varied], design.outcomes[varied] - 1
        longest = np.minimum(trials.max(axis=0), 2 * i - 1)
        complete = (trials >= longest).all(axis=1) & (self._moments > 0)
        if not (longest.all() and self._most(complete)):
            return None
        known = _spare_class(longest, free, j) if spare else _spare_pair(0, self._free)
        return None if known is None else (known, True)

    def triangle(self, fits: Sequence[Estimate]) -> list[tuple[Coefficient, ...]]:
        """Entry [i][j] is for i + 1 components, when ``fits[j]`` stands for the truth."""
        sizes = range(1, len(fits) + 1)
        on_edge = [optional.has_zeros(self._family, fit.theta) for fit in fits]
        return [tuple(self.of(i, j, on_edge[j - 1]) for j in sizes[:i]) for i in sizes]


def singular_bics(
    log_likelihoods: ArrayLike, n: float, triangle: Sequence[Sequence[Coefficient]]
) -> Array:
    lambdas = [[entry.value for entry in row] for row in triangle]
    orders = [[entry.multiplicity for entry in row] for row in triangle]
    return sbic(log_likelihoods, n, lambdas, orders)
