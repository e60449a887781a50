"""Successes out of known numbers of trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Columns, Table
from rbbm.families.base import Source
from rbbm.families.beta_binomial import BetaBinomial, learnt_of_successes
from rbbm.families.counts import successes_and_failures, whole_trials
from rbbm.families.effects import Probability
from rbbm.families.line import Line, of_probabilities
from rbbm.families.proportions import Proportions
from rbbm.families.protocols import FixedVariance, HasEffect, OneParameter
from rbbm.kernels.checks import Array


@dataclass(frozen=True, repr=False)
class Binomial(Proportions, FixedVariance, HasEffect, OneParameter):
    """f(x) = Π_j Binomial(x_j | N_j, p_j), for x_j successes out of N_j trials in each column.

    Its parameter is "probability", (k, d).

    Parameters
    ----------
    trials : str, list of str, int or None
        The frame's column of trials, or one for each column of successes; or their number.
        Otherwise each method takes them as ``trials=``.

    Examples
    --------
    >>> import pandas as pd, rbbm
    >>> table = pd.DataFrame({"hits": [4, 11, 41, 79], "shots": [50, 100, 50, 100]})
    >>> model = rbbm.Mixture(rbbm.families.Binomial(trials="shots"), 2).fit(table)
    >>> model.parameters_["probability"].round(2).ravel()
    array([0.1, 0.8])
    """

    name = "binomial"
    roles = ("trials",)

    trials: Source = None

    @property
    def effect(self) -> Probability:
        return Probability()

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        return {"outcomes": [2] * len(table.names)}

    def encode(self, table: Table) -> Array:
        return successes_and_failures(table)

    def line(self, values: Array) -> Line:
        return of_probabilities(values)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"probability": self.probabilities(theta)[:, ::2]}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return list(rng.binomial(whole_trials(table), self.probabilities(theta)[labels, ::2]).T)

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        shares = responsibilities @ self.probabilities(theta)[:, ::2]
        return list((shares * table.beside("trials")).T)

    def wider(self, values: Array) -> BetaBinomial:
        return BetaBinomial(self.trials, learnt={**self.learnt, **learnt_of_successes(values)})
