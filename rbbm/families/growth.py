"""Gaussian regressions with random effects, which make a growth mixture.

In component c, a subject's responses are y = Xβ_c + Zb + ε, where b ~ N(0, G_c) and each error has
the variance σ_c². After log σ, theta has the lower triangle of a Cholesky factor of G, so that a
singular G is an ordinary maximum. A record ends with its row of Z.

References
----------
Laird, N. M. and Ware, J. H. (1982). Random-effects models for longitudinal data. Biometrics 38,
963–974.
Verbeke, G. and Lesaffre, E. (1996). A linear mixed-effects model with heterogeneity in the
random-effects population. Journal of the American Statistical Association 91, 217–221.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.design import Design
from rbbm.data.formula import Terms
from rbbm.data.subjects import Subjects
from rbbm.data.table import Table
from rbbm.diagnostics import error
from rbbm.families.entries import LIMITS, Entry, by_shape
from rbbm.families.measured import GaussianRegression
from rbbm.families.regression import DESIGN, PRESENT, RESPONSE
from rbbm.kernels.checks import Array

# A step costs the cube of the random effects for each subject, and G has their square.
_MOST_EFFECTS = 10
# An eigenvalue below this share of the largest is only rounding.
_SINGULAR = 1e-13


@dataclass(frozen=True, repr=False)
class Growth(GaussianRegression):
    """Its further parameter is "random covariance", G, (k, q, q)."""

    name = "gaussian regression with random effects"

    random: Terms = Terms()  # noqa: RUF009  A named tuple cannot be changed.

    @cached_property
    def effects(self) -> Design:
        return Design(**self.learnt["effects"])

    @property
    def q(self) -> int:
        return len(self.effects.names)

    def _learn_response(self, table: Table, weights: Array) -> dict[str, Any]:
        is_present = ~np.isnan(self._responses(table)[0])
        if not is_present.any():
            return {}  # The caller refuses an empty response.
        effects = Design.learnt(table, weights * is_present, Terms(*self.random))
        if (q := len(effects.names)) > _MOST_EFFECTS:
            raise error(
                "{random} has {q} columns, and the limit is {most}", q=q, most=_MOST_EFFECTS
            )
        return {"effects": effects.as_data()}

    def with_subjects(self, table: Table, owners: NDArray[np.intp]) -> tuple[Self, Array]:
        records = self.records(table)
        is_present = records[:, PRESENT] > 0
        effects = self.effects.matrix(table, is_present)
        return self._holding(Subjects.of(records, owners, is_present, effects))

    def check_rows(self) -> None:
        """Refuse subjects whose rows cannot tell the errors and the random effects apart."""
        assert self.subjects is not None
        if self.subjects.counts.max() <= self.q:
            raise error(
                "{random} has {q} effect(s), and no subject has more rows than that: take fewer",
                q=self.q,
            )
        eigenvalues = np.linalg.eigvalsh(self._grams[0][:, : self.q, : self.q])
        if not (eigenvalues[:, 0] > _SINGULAR * eigenvalues[:, -1]).any():
            raise error(
                "no subject's rows tell the effects of {names} apart: the terms of {random} must "
                "vary within a subject",
                names=", ".join(self.effects.names),
            )

    @cached_property
    def _grams(self) -> tuple[Array, Array]:
        """WᵀW of each subject, where W = (Z, X, y), and its number of rows."""
        m = self.q + self.p + 1
        if self.subjects is None:
            return np.zeros((0, m, m)), np.zeros(0)
        records, grams = self.subjects.records, np.empty((len(self.subjects), m, m))
        columns = np.vstack([self.subjects.effects.T, records[:, DESIGN].T, records[:, RESPONSE]])
        for i, j in combinations_with_replacement(range(m), 2):
            grams[:, i, j] = grams[:, j, i] = self.subjects.totals(columns[i] * columns[j])
        return grams, self.subjects.counts.astype(float)

    def kernel(self, k: int) -> native.Kernel:
        return native.Growth(k, *self._kernel_settings, *self._grams)

    @property
    def _initial_spread(self) -> Array:
        """The errors start with half of the pooled variance, and the effects share the rest."""
        factor = np.eye(self.q) / np.sqrt(2 * self.q)
        return np.append(np.log(0.5) / 2, factor[np.tril_indices(self.q)])

    def _factors(self, spread: Array) -> Array:
        factors = np.zeros((len(spread), self.q, self.q))
        factors[:, *np.tril_indices(self.q)] = spread[:, 1:]
        return factors

    def _deviations(self, spread: Array) -> Array:
        assert self.subjects is not None
        of_effects = (self.subjects.effects @ self._factors(spread)) ** 2
        return np.asarray(np.sqrt(super()._deviations(spread) ** 2 + of_effects.sum(axis=2).T))

    def _spread_parameters(self, spread: Array) -> dict[str, Array]:
        roots = self.learnt["scale"] * self.effects.coefficients(self._factors(spread).mT)
        return super()._spread_parameters(spread) | {"random covariance": roots.mT @ roots}

    def entries(self, theta: Array) -> Iterator[Entry]:
        yield from super().entries(theta)
        name = "random covariance"
        yield from by_shape({name: self.parameters(theta)[name]}, self.effects.names, LIMITS)

    def _with_new_responses(
        self, subjects: Subjects, theta: Array, labels: NDArray[np.intp], rng: Any
    ) -> Subjects:
        records = super()._with_new_responses(subjects, theta, labels, rng).records
        factors = self._factors(theta[:, self.p :])[labels]
        drawn = np.einsum("sij,sj->si", factors, rng.normal(size=(len(labels), self.q)))
        records[:, RESPONSE] += np.einsum("ij,ij->i", subjects.effects, drawn[subjects.owners])
        return replace(subjects, records=records)
