"""Counts of events.

theta has the square roots of the rates. So a rate of 0 is an ordinary maximum, and no bound.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm._native.mixture import EDGE
from rbbm.data.table import Columns, Table
from rbbm.families import counts
from rbbm.families.base import Source
from rbbm.families.chart import Chart
from rbbm.families.conjugate import ConjugateForm, of_events
from rbbm.families.effects import Rate
from rbbm.families.line import Line, of_rates
from rbbm.families.negative_binomial import NegativeBinomial, learnt_of_events
from rbbm.families.protocols import Discrete, FixedVariance
from rbbm.families.ratios import Ratios
from rbbm.kernels.checks import Array


@dataclass(frozen=True, repr=False)
class Poisson(Ratios, Discrete, FixedVariance):
    """f(x) = Π_j Poisson(x_j | λ_j e_j), with the exposure e. Its parameter is "rate", (k, d).

    Parameters
    ----------
    exposure : str, list of str, float or None
        The frame's column of exposures, or one for each column of counts. Otherwise each method
        takes them as ``exposure=``, or they are 1.

    Examples
    --------
    >>> import pandas as pd, rbbm
    >>> table = pd.DataFrame({"claims": [9, 21, 90, 210], "years": [10, 20, 10, 20]})
    >>> model = rbbm.Mixture(rbbm.families.Poisson(exposure="years"), 2).fit(table)
    >>> model.parameters_["rate"].round(2).ravel()
    array([ 1., 10.])
    """

    name = "poisson"
    roles = ("exposure",)

    exposure: Source = None

    @property
    def effect(self) -> Rate:
        return Rate(unit=1 / self.learnt["unit"])

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        return counts.learn_exposure(table)

    def encode(self, table: Table) -> Array:
        return counts.events_and_exposure(table, self.learnt)

    def log_base(self, values: Array) -> Array:
        return counts.poisson_base(values)

    def start(self, values: Array, like: Array) -> Array:
        return np.sqrt(counts.rates(values, like**2))

    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        first = counts.paired(2 / theta, -2 * theta)
        return first, counts.paired(-2 / theta**2, np.full_like(theta, -2))

    def chart(self, theta: Array) -> Chart:
        return super().chart(np.maximum(np.abs(theta), EDGE))

    def exposures(self, sums: Array) -> dict[str, Array]:
        return {"rate": sums[:, 1::2] * self.learnt["unit"]}

    def line(self, values: Array) -> Line:
        return of_rates(values)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"rate": theta**2 / self.learnt["unit"]}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return list(rng.poisson(theta[labels] ** 2 * counts.drawn_exposure(table, self.learnt)).T)

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        return counts.paired(rng.poisson(theta[labels] ** 2 * values[:, 1::2]), values[:, 1::2])

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        return list((responsibilities @ theta**2 * counts.exposure(table, self.learnt)).T)

    def on_boundary(self, theta: Array, sums: Array) -> Iterator[Array]:
        for few in counts.FEW_EVENTS:
            rare = sums[:, ::2] < few
            if rare.any():
                yield np.where(rare, 0, theta)

    def off_boundary(self, theta: Array, sums: Array) -> Array:
        return np.maximum(np.abs(theta), np.sqrt(0.5 / np.maximum(sums[:, 1::2], 1)))

    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        return of_events(values[:, ::2], values[:, 1::2], repeats)

    def wider(self, values: Array) -> NegativeBinomial:
        return NegativeBinomial(self.exposure, learnt={**self.learnt, **learnt_of_events(values)})
