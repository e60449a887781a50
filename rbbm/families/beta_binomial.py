"""Successes that vary more than the binomial law allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rbbm.data.table import Columns, Flags, Table
from rbbm.families import counts
from rbbm.families.base import Source
from rbbm.families.dimension import TrialDesign
from rbbm.families.dispersed import Dispersed, concentration_cap
from rbbm.families.effects import Pair, Probability
from rbbm.families.entries import LIMITS, SHARE, Entry, by_shape
from rbbm.families.protocols import Itemised, LimitedByTrials
from rbbm.kernels.checks import Array


def _logits(values: Array) -> Array:
    return np.log((values[:, ::2] + counts.PSEUDOCOUNT) / (values[:, 1::2] + counts.PSEUDOCOUNT))


def learnt_of_successes(values: Array) -> dict[str, Any]:
    """The pooled logit, from which a fit starts, and the cap of the concentration."""
    return {"location": _logits(values.sum(axis=0)[None])[0]} | concentration_cap(values.max())


@dataclass(frozen=True, repr=False)
class BetaBinomial(Dispersed, Itemised, LimitedByTrials):
    """Independent successes out of N trials, of the mean Np and variance Np(1 − p)(1 + (N − 1)ρ).

    Its parameters are "probability" p and "dispersion" ρ, each (k, d). The components share each
    column's dispersion, which is at least about 10⁻⁶, or less for more than 1,000 trials.

    Parameters
    ----------
    trials : str, list of str, int or None
        As for ``Binomial``.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> hits = rng.binomial(50, rng.beta(1.2, 2.8, 2000))  # p = 0.3 and ρ = 0.2
    >>> model = rbbm.Mixture(rbbm.families.BetaBinomial(trials=50), 1).fit(hits)
    >>> model.parameters_["probability"].round(1), model.parameters_["dispersion"].round(1)
    (array([[0.3]]), array([[0.2]]))
    """

    name = "beta-binomial"
    roles = ("trials",)
    out_of_trials = True

    trials: Source = None

    @property
    def effect(self) -> Probability:
        return Probability()

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        return learnt_of_successes(counts.successes_and_failures(table))

    def encode(self, table: Table) -> Array:
        return counts.successes_and_failures(table)

    def observed(self, values: Array) -> Flags:
        return values[:, ::2] + values[:, 1::2] > 0

    def log_base(self, values: Array) -> Array:
        return counts.log_coefficients(values, np.arange(2, values.shape[1] + 1, 2))

    def start(self, values: Array, like: Array) -> Array:
        return np.hstack([_logits(values), like[:, len(self.columns) :]])

    def distributions(self, theta: Array) -> Pair:
        logits, concentration = self.split(theta)
        return Pair(concentration * expit(logits), concentration * expit(-logits))

    def parameters(self, theta: Array) -> dict[str, Array]:
        logits, concentration = self.split(theta)
        return {"probability": expit(logits), "dispersion": 1 / (1 + concentration)}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return list(self._successes(counts.whole_trials(table), theta[labels], rng).T)

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        trials = values[:, ::2] + values[:, 1::2]
        hits = self._successes(trials, theta[labels], rng)
        return counts.paired(hits, trials - hits)

    def _successes(self, trials: NDArray[Any], theta: Array, rng: np.random.Generator) -> Any:
        return rng.binomial(trials.astype(np.int64), rng.beta(*self.distributions(theta)))

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        return list((responsibilities @ expit(self.split(theta)[0]) * table.beside("trials")).T)

    def design(self, values: Array) -> TrialDesign:
        """Each column spends one of its moments on the dispersion."""
        trials = values[:, ::2] + values[:, 1::2]
        return TrialDesign(trials - (trials > 1), np.full(trials.shape[1], 2), dispersed=True)

    def entries(self, theta: Array) -> Iterator[Entry]:
        return by_shape(self.parameters(theta), self.columns, {**LIMITS, "dispersion": SHARE})
