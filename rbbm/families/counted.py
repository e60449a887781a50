"""Regressions of counts: of events with a log link, and of successes with a logit link.

Each has a plain family as its ``law``, which finds the exposure or trials and checks the counts.

References
----------
Wedel, M. and DeSarbo, W. S. (1995). A mixture likelihood approach for generalized linear models.
Journal of Classification 12, 21–55.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.special import expit, gammaln

from rbbm._native import mixture as native
from rbbm.data.table import Flags, Table, plain_answer
from rbbm.families import counts
from rbbm.families.base import Family, with_learnt
from rbbm.families.binomial import Binomial
from rbbm.families.dispersed import concentration_cap
from rbbm.families.poisson import Poisson
from rbbm.families.protocols import FixedVariance
from rbbm.families.regression import RESPONSE, SIZE, Regression
from rbbm.kernels.checks import Array

# No count is drawn with a larger logarithm of its mean, since it would be past the limit.
_MOST_LOG_MEAN = np.log(counts.MAX_COUNT)


@dataclass(frozen=True, repr=False)
class Counted(Regression):
    """The base of the regressions of counts."""

    law: Family = Poisson()  # noqa: RUF009  A family cannot be changed.

    def _learn_response(self, table: Table, weights: Array) -> dict[str, Any]:
        own = with_learnt(self.law, {"columns": self.columns}).read(self._response_table(table))
        return {"law": self.law.fitted_to(own, weights)}

    def _counts(self, table: Table) -> Table:
        """The one column of counts, with its trials or exposure."""
        law: Family = self.learnt["law"]
        return law.read(self._response_table(table))

    def _curvature(self, statistics: Array) -> Array | None:
        return None if len(self._initial_spread) else self.normal_equations(statistics)[0]


@dataclass(frozen=True, repr=False)
class Events(Counted):
    """The mean is e exp(xᵀβ), with the exposure e."""

    roles = ("exposure",)

    def _responses(self, table: Table) -> tuple[Array, Array]:
        law = self.learnt["law"]
        events, spans = law.encode(self._counts(table)).T
        logs = np.log(np.where(spans > 0, spans * law.learnt["unit"], 1))
        return np.where(spans > 0, events, np.nan), logs

    def sizes(self, table: Table) -> Array:
        learnt = self.learnt["law"].learnt
        return np.asarray(counts.drawn_exposure(self._counts(table), learnt)[:, 0] * learnt["unit"])

    def observed_sizes(self, table: Table) -> Array:
        return np.exp(self._responses(table)[1])

    def _linked(self, records: Array) -> Array:
        return np.asarray(np.log(records[:, RESPONSE] + counts.PSEUDOCOUNT) - records[:, SIZE])

    def _pooled(self, records: Array, weights: Array) -> dict[str, Any]:
        return super()._pooled(records, weights) | concentration_cap(records[:, RESPONSE].max())

    def _record_base(self, records: Array) -> Array:
        return np.asarray(-gammaln(records[:, RESPONSE] + 1))

    def mean_of(self, predictors: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(predictors)

    def slope_of_mean(self, means: Array) -> Array:
        return means


@dataclass(frozen=True, repr=False)
class NegativeBinomialRegression(Events):
    """The variance is μ + αμ², with a "dispersion" α that all components share."""

    name = "negative-binomial regression"

    def _record_kernel(self, k: int) -> native.Kernel:
        return native.NegativeBinomialRegression(k, self.p, self.design.n_own, self.learnt["cap"])

    @property
    def _initial_spread(self) -> Array:
        return np.ones(1)

    @property
    def _spread_limits(self) -> Array:
        return np.array([[-np.inf], [self.learnt["cap"]]])

    @property
    def _shared_spread(self) -> Flags:
        return np.ones(1, bool)

    def _spread_parameters(self, spread: Array) -> dict[str, Array]:
        return {"dispersion": np.exp(-spread[:, 0])}

    def _drawn(self, predictors: Array, sizes: Array, spread: Array, rng: Any) -> Array:
        shape = np.exp(spread[:, 0])
        means = np.exp(np.minimum(predictors + sizes, _MOST_LOG_MEAN))
        return np.asarray(rng.poisson(rng.gamma(shape, means / shape)))


@dataclass(frozen=True, repr=False)
class PoissonRegression(Events, FixedVariance):
    name = "poisson regression"

    def _record_kernel(self, k: int) -> native.Kernel:
        return native.PoissonRegression(k, self.p, self.design.n_own)

    def _drawn(self, predictors: Array, sizes: Array, spread: Array, rng: Any) -> Array:
        return np.asarray(rng.poisson(np.exp(np.minimum(predictors + sizes, _MOST_LOG_MEAN))))

    def wider(self, values: Array) -> Family:
        return NegativeBinomialRegression(**{f.name: getattr(self, f.name) for f in fields(self)})


@dataclass(frozen=True, repr=False)
class BinomialRegression(Counted):
    """Each trial succeeds with the log odds xᵀβ.

    A response of two kinds of text, such as "no" and "yes", counts the later one as a success.
    """

    name = "binomial regression"
    roles = ("trials",)

    law: Family = Binomial(trials=1)  # noqa: RUF009

    def _learn_response(self, table: Table, weights: Array) -> dict[str, Any]:
        """It also learns the two "outcomes" of a response of text, the failure first."""
        cells = super()._response_table(table).columns[0]
        answers = {cell for cell in cells if isinstance(cell, str)} if cells.dtype == object else ()
        ordered = [*table.levels_of(self.columns[0]), *sorted(answers)]
        outcomes = [plain_answer(each) for each in dict.fromkeys(ordered) if each in answers]
        learnt = {"outcomes": outcomes if len(outcomes) == 2 else []}
        family = with_learnt(self, {**self.learnt, **learnt})
        return learnt | Counted._learn_response(family, table, weights)

    def _response_table(self, table: Table) -> Table:
        table = super()._response_table(table)
        if not self.learnt["outcomes"]:
            return table
        as_count = {outcome: i for i, outcome in enumerate(self.learnt["outcomes"])}
        cells = np.array([as_count.get(cell, cell) for cell in table.columns[0]], object)
        return replace(table, columns=[cells, *table.columns[1:]])

    def _responses(self, table: Table) -> tuple[Array, Array]:
        successes, trials = counts.successes_and_trials(self._counts(table))
        return np.where(trials[:, 0] > 0, successes[:, 0], np.nan), trials[:, 0]

    def sizes(self, table: Table) -> Array:
        return counts.whole_trials(self._counts(table))[:, 0].astype(float)

    def observed_sizes(self, table: Table) -> Array:
        return np.maximum(self._responses(table)[1], 1)

    def _outcomes(self, records: Array) -> Array:
        return np.column_stack([records[:, RESPONSE], records[:, SIZE] - records[:, RESPONSE]])

    def _linked(self, records: Array) -> Array:
        successes, failures = self._outcomes(records).T + counts.PSEUDOCOUNT
        return np.asarray(np.log(successes / failures))

    def _record_kernel(self, k: int) -> native.Kernel:
        return native.BinomialRegression(k, self.p, self.design.n_own)

    def _record_base(self, records: Array) -> Array:
        if not len(records):
            return np.zeros(0)
        return counts.log_coefficients(self._outcomes(records), np.array([2]))

    def mean_of(self, predictors: Array) -> Array:
        return np.asarray(expit(predictors))

    def slope_of_mean(self, means: Array) -> Array:
        return means * (1 - means)

    def _drawn(self, predictors: Array, sizes: Array, spread: Array, rng: Any) -> Array:
        return np.asarray(rng.binomial(sizes.astype(np.int64), expit(predictors)))
