"""Counts of outcomes that have probabilities: what binomials and their kin have in common.

The values are counts, in a group of columns for each set of outcomes, and theta has the square
roots of the probabilities. So a probability of 0 is an ordinary maximum, which Newton's method
reaches as fast as any other.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Flags
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums, tangent_basis
from rbbm.families.conjugate import ConjugateForm, of_proportions
from rbbm.families.counts import FEW_EVENTS, PSEUDOCOUNT, log_coefficients
from rbbm.families.dimension import TrialDesign
from rbbm.families.protocols import Conjugate, Discrete, LimitedByTrials, Redrawn, RevealsMoments
from rbbm.kernels.checks import Array


class Proportions(Family, Conjugate, Discrete, LimitedByTrials, Redrawn, RevealsMoments):
    """``learnt["outcomes"]`` has the number of outcomes in each group."""

    @cached_property
    def ends(self) -> NDArray[np.intp]:
        return np.cumsum(self.learnt["outcomes"], dtype=np.intp)

    @cached_property
    def _groups(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.ends)), self.learnt["outcomes"])

    def totals(self, counts: Array) -> Array:
        """The sum of each group, along the second axis."""
        return np.add.reduceat(counts[:, : self.ends[-1]], self.ends - self.learnt["outcomes"], 1)

    def probabilities(self, theta: Array) -> Array:
        return theta**2 / self.totals(theta**2)[:, self._groups]

    def observed(self, values: Array) -> Flags:
        return self.totals(values) > 0

    def log_base(self, values: Array) -> Array:
        return log_coefficients(values[:, : self.ends[-1]], self.ends)

    def kernel(self, k: int) -> native.Kernel:
        return native.Proportions(k, len(self._groups), len(self.shared), self.ends)

    @property
    def initial(self) -> Array:
        return np.ones(len(self._groups))

    def start(self, values: Array, like: Array) -> Array:
        counts = values[:, : self.ends[-1]] + PSEUDOCOUNT
        return np.sqrt(counts / self.totals(counts)[:, self._groups])

    @property
    def shared(self) -> Flags:
        return np.zeros(len(self._groups) - len(self.ends), bool)

    def chart(self, theta: Array) -> Chart:
        roots = np.maximum(np.sqrt(self.probabilities(theta)), native.EDGE)
        return self._chart(roots, tangent_basis(roots, self._groups))

    def _chart(self, roots: Array, basis: Array) -> Chart:
        """The coordinates move the ``roots`` along a fixed ``basis`` of their spheres' tangents."""
        roots = np.copysign(np.maximum(np.abs(roots), native.EDGE), roots)
        lengths = self.totals(roots**2)[:, self._groups]
        stretch = self.totals(roots[:, :, None] * basis)[:, self._groups] / lengths[:, :, None]
        slopes = np.ascontiguousarray(2 * (basis / roots[:, :, None] - stretch).mT)

        def curvature(sums: Sums) -> Array:
            counts = sums.statistics
            weights = 2 * counts / roots**2 + 2 * self.totals(counts)[:, self._groups]
            return np.asarray(basis.mT @ (weights[:, :, None] * basis))

        return Chart(
            np.abs(roots) / np.sqrt(lengths),
            slopes.reshape(len(roots), -1),
            lambda steps: self._chart(roots + (basis @ steps[:, :, None])[:, :, 0], basis),
            curvature,
        )

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        trials, chances = self.totals(values).astype(np.int64), self.probabilities(theta)[labels]
        drawn = np.array(values)
        for j, (end, size) in enumerate(zip(self.ends, self.learnt["outcomes"], strict=True)):
            drawn[:, end - size : end] = rng.multinomial(trials[:, j], chances[:, end - size : end])
        return drawn

    def on_boundary(self, theta: Array, sums: Array) -> Iterator[Array]:
        largest = np.maximum.reduceat(theta, self.ends - self.learnt["outcomes"], axis=1)
        for few in FEW_EVENTS:
            rare = (sums < few) & (theta < largest[:, self._groups])
            if rare.any():
                yield np.where(rare, 0, theta)

    def off_boundary(self, theta: Array, sums: Array) -> Array:
        half_an_event = 0.5 / (self.totals(sums)[:, self._groups] + 1)
        return np.sqrt(np.maximum(half_an_event, self.probabilities(theta)))

    def exposures(self, sums: Array) -> dict[str, Array]:
        return {"probability": self.totals(sums)}

    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        return of_proportions(np.split(values, self.ends, axis=1)[:-1], self.log_base(values))

    def moments(self, values: Array) -> Array:
        return np.asarray(self.totals(values).min(axis=1))

    def design(self, values: Array) -> TrialDesign | None:
        return TrialDesign(self.totals(values), np.array(self.learnt["outcomes"]))
