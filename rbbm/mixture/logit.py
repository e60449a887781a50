"""Weights that depend on covariates z, by a multinomial logit.

    π_c(z) = exp(zᵀγ_c) / Σ_j exp(zᵀγ_j)

Only differences between the γ count, so they are given against a *reference*: component 0, or the
noise or the point mass where there is one. The mixture's own weights then do not enter the density.
They are the mean responsibilities, which at a maximum are the means of the π_c(z).

References
----------
Dayton, C. M. and Macready, G. B. (1988). Concomitant-variable latent-class models. Journal of the
American Statistical Association 83, 173–178.
Jacobs, R. A., Jordan, M. I., Nowlan, S. J. and Hinton, G. E. (1991). Adaptive mixtures of local
experts. Neural Computation 3, 79–87.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from rbbm._native import mixture as native
from rbbm.data.design import Design
from rbbm.data.formula import Terms, terms_of
from rbbm.data.table import Flags, Table, Unusable
from rbbm.diagnostics import error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums
from rbbm.families.entries import LOG_ODDS, REAL, Entry, Trait
from rbbm.families.linear import Linear
from rbbm.families.product import parts_of
from rbbm.families.protocols import Itemised, Profiled, Redrawn, Separable
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.membership import Membership


@dataclass(frozen=True, repr=False)
class Logit(Membership, Linear, Itemised, Profiled, Redrawn, Separable):
    """Its parameter is "membership", (k, p): the γ of each component, less the reference's."""

    name = "logit membership"

    terms: Terms = Terms()  # noqa: RUF009  A named tuple cannot be changed.
    beside_noise: bool = False

    @classmethod
    def of(cls, formula: object) -> "Logit":
        terms = terms_of(formula, "membership")
        if () not in terms.terms:
            raise error("{membership} must keep its intercept, which gives the components' sizes")
        return cls(terms)

    @property
    def covariates(self) -> tuple[str, ...]:
        return Terms(*self.terms).variables

    def fitted_beside(self, family: Family, table: Table, weights: Array) -> "Logit":
        for name in family.columns:
            if str(name) in self.covariates:
                raise error(
                    "column {column!r} is modelled, and so cannot be in {membership}", column=name
                )
        design = Design.learnt(table, weights * _has_cells(table), Terms(*self.terms))
        learnt = {"design": design.as_data()}
        return replace(self, beside_noise=optional.has_noise(family), learnt=learnt)

    def encode(self, table: Table) -> Array:
        return np.ascontiguousarray(self.design.matrix(table, _has_cells(table)))

    def kernel(self, k: int) -> native.Kernel:
        return native.Logit(k, self.p, self.p, self.beside_noise)

    @property
    def smallest(self) -> Array:
        return np.zeros((1, self.p))

    def start(self, values: Array, like: Array) -> Array:
        return like.copy()

    @property
    def shared(self) -> Flags:
        return np.zeros(self.p, bool)

    def n_parameters(self, k: int) -> int:
        """The k − 1 weights, and the slopes of all but the reference."""
        return k - 1 + (k - 1 + self.beside_noise) * (self.p - 1)

    def chart(self, theta: Array) -> Chart:
        """The curvature is that of each component by itself. ``information.py`` adds the rest."""

        def curvature(sums: Sums) -> Array:
            return self.normal_equations(sums.statistics)[0]

        def moved(steps: Array) -> Chart:
            return self.chart(theta + steps)

        # Without noise, the first component is the reference, so its coordinates are held.
        return Chart(theta, np.zeros((len(theta), 0)), moved, curvature, held=not self.beside_noise)

    def _against_reference(self, of_components: NDArray[Any]) -> NDArray[Any]:
        return of_components if self.beside_noise else of_components - of_components[0]

    def unbounded(self, statistics: Array) -> dict[str, Flags]:
        flags = self.unbounded_coefficients(statistics)
        if not self.beside_noise:
            flags = flags | flags[0]
            flags[0] = False
        return {LOG_ODDS: flags}

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {LOG_ODDS: self.design.coefficients(self._against_reference(theta))}

    def entries(self, theta: Array) -> Iterator[Entry]:
        for j, name in enumerate(self.design.names):
            yield Entry(LOG_ODDS, (j,), REAL, name)

    def profile(self, theta: Array) -> list[Trait]:
        return []

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        return values


def _has_cells(table: Table) -> Flags:
    """Which rows have any cell. The others, like the blanked rows of weight 0, need no z."""
    import pandas as pd

    found = np.zeros(len(table), bool)
    for column in table.columns:
        if not isinstance(column[0], Unusable):
            found |= ~pd.isna(column)
        if found.all():
            break
    return found


def logit_of(family: Family) -> Logit | None:
    first = parts_of(family)[0]
    return first if isinstance(first, Logit) else None


def chances(family: Family, values: Array, estimate: Estimate) -> Array:
    """Each unit's weights, with a last column for any noise. Only a logit's ``values`` are read."""
    logit = logit_of(family)
    if logit is None:
        return np.broadcast_to(estimate.weights, (len(values), len(estimate.roots)))
    log_odds = np.zeros((len(values), len(estimate.roots)))
    log_odds[:, : estimate.k] = values[:, : logit.p] @ estimate.theta[:, : logit.p].T
    return np.asarray(softmax(np.where(estimate.roots == 0, -np.inf, log_odds), axis=1))


def drawn_labels(
    family: Family, values: Array, estimate: Estimate, rng: np.random.Generator
) -> NDArray[np.intp]:
    """A component for each unit, by its ``chances``."""
    cumulative = chances(family, values, estimate).cumsum(axis=1)
    return np.asarray((cumulative[:, :-1] <= rng.random((len(values), 1))).sum(axis=1))
