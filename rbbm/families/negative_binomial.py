"""Counts of events that vary more than Poisson's law allows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Columns, Flags, Table
from rbbm.families import counts
from rbbm.families.base import Source
from rbbm.families.dispersed import Dispersed, concentration_cap
from rbbm.families.effects import Pair, Rate
from rbbm.kernels.checks import Array


def learnt_of_events(values: Array) -> dict[str, Any]:
    """The pooled log rate, from which a fit starts, and the cap of the concentration."""
    location = np.log(counts.rates(values.sum(axis=0)[None], np.ones(1))[0])
    return {"location": location} | concentration_cap(values[:, ::2].max())


@dataclass(frozen=True, repr=False)
class NegativeBinomial(Dispersed):
    """Independent counts of the mean μ = λe and the variance μ + αμ², with the exposure e.

    Its parameters are "rate" λ and "dispersion" α, each (k, d). The components share each
    column's dispersion, which is at least 10⁻⁶, or less for counts above 1,000.

    Parameters
    ----------
    exposure : str, list of str, float or None
        As for ``Poisson``.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> visits = rng.poisson(rng.gamma(2, 2.5, 2000))  # μ = 5 and α = 1/2
    >>> model = rbbm.Mixture(rbbm.families.NegativeBinomial(), 1).fit(visits)
    >>> model.parameters_["rate"].round(), model.parameters_["dispersion"].round(1)
    (array([[5.]]), array([[0.5]]))
    """

    name = "negative-binomial"
    roles = ("exposure",)
    out_of_trials = False

    exposure: Source = None

    @property
    def effect(self) -> Rate:
        return Rate(unit=1 / self.learnt["unit"])

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        learnt = counts.learn_exposure(table)
        return learnt | learnt_of_events(counts.events_and_exposure(table, learnt))

    def encode(self, table: Table) -> Array:
        return counts.events_and_exposure(table, self.learnt)

    def observed(self, values: Array) -> Flags:
        return values[:, 1::2] > 0

    def log_base(self, values: Array) -> Array:
        return counts.poisson_base(values)

    def start(self, values: Array, like: Array) -> Array:
        logs, size = self.split(like)
        return np.hstack([np.log(counts.rates(values, np.exp(logs))), np.log(size)])

    def distributions(self, theta: Array) -> Pair:
        logs, size = self.split(theta)
        return Pair(size, size * np.exp(-logs))

    def parameters(self, theta: Array) -> dict[str, Array]:
        logs, size = self.split(theta)
        return {"rate": np.exp(logs) / self.learnt["unit"], "dispersion": 1 / size}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return list(self._events(counts.drawn_exposure(table, self.learnt), theta[labels], rng).T)

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        exposure = values[:, 1::2]
        return counts.paired(self._events(exposure, theta[labels], rng), exposure)

    def _events(self, exposure: Array, theta: Array, rng: np.random.Generator) -> NDArray[Any]:
        """Poisson counts whose rates are drawn from the gamma distributions of these thetas."""
        logs, size = self.split(theta)
        return np.asarray(rng.poisson(rng.gamma(size, np.exp(logs) / size) * exposure))

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        rates = responsibilities @ np.exp(self.split(theta)[0])
        return list((rates * counts.exposure(table, self.learnt)).T)
