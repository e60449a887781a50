"""A row's own mean, rate or probability, and the conjugate distributions of such an *effect*.

A cell tells of its effect through a pair of numbers (a, b), which is (0, 0) if the cell is missing.
A conjugate distribution is given by such a pair too, and Bayes' rule adds the two pairs.

| effect | a cell's (a, b) | distribution | link |
|---|---|---|---|
| mean | (x/σ², 1/σ²) | normal, of mean a/b and variance 1/b | identity |
| rate | (events, exposure) | gamma, of shape a and rate b | log |
| probability | (successes, failures) | beta, of shapes a and b | logit |

A distribution's *location* and *spread* are about its mean and standard deviation on the scale of
the link, where they are free of constraints.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from rbbm.kernels.checks import Array

_HALF = 0.5  # Jeffreys' pseudo-count, which gives a count of 0 a finite logarithm.


class Pair(NamedTuple):
    a: Array
    b: Array

    @classmethod
    def of(cls, values: Array) -> "Pair":
        """From a family's values, which have the two numbers of each cell side by side."""
        return cls(values[:, ::2], values[:, 1::2])

    def plus(self, other: "Pair") -> "Pair":
        return Pair(self.a + other.a, self.b + other.b)


@dataclass(frozen=True, eq=False)
class Effect(ABC):
    """The effect of each column is ``origin + unit * t``. The methods all work with t."""

    name: ClassVar[str]  # The family's parameter of this name is the effect.
    bounds: ClassVar[tuple[float, float]]
    headroom: ClassVar[float] = np.inf  # How far a prior's location may exceed that of every cell.

    origin: Array | float = 0.0
    unit: Array | float = 1.0

    def estimates(self, cells: Pair) -> tuple[Array, Array]:
        """What each cell says by itself: a location and its variance, or NaN and infinity."""
        missing = (cells.a == 0) & (cells.b == 0)
        location, variance = self._estimate(Pair(cells.a, np.where(missing, 1, cells.b)))
        return np.where(missing, np.nan, location), np.where(missing, np.inf, variance)

    def locations_about(self, cells: Pair, centre: Array) -> Array:
        """The cells' locations, each held between ``centre`` and its maximum likelihood estimate.

        Half an event in a tiny exposure is a huge rate, of which a count of 0 is no evidence.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            likeliest = self.link(self.moments(cells)[0])
        held = self.estimates(cells)[0].clip(np.fmin(likeliest, centre), np.fmax(likeliest, centre))
        return np.where(np.isnan(held), centre, held)

    @abstractmethod
    def link(self, t: Array) -> Array:
        """The scale on which an effect is free of constraints."""

    @abstractmethod
    def _estimate(self, cells: Pair) -> tuple[Array, Array]:
        """``estimates``, where no cell is missing."""

    @abstractmethod
    def distribution(self, location: Array, spread: Array) -> Pair:
        """The conjugate distribution whose mean has this link."""

    @abstractmethod
    def log_marginal(self, cells: Pair, prior: Pair) -> Array:
        """log ∫ f(cell | t) prior(t) dt, less a term that depends on the cell alone."""

    @abstractmethod
    def moments(self, pair: Pair) -> tuple[Array, Array]:
        """The mean and the variance of a distribution."""

    @abstractmethod
    def cdf(self, t: Array, pair: Pair) -> Array:
        """The probability that the effect is at most t, for any real t."""


class Mean(Effect):
    name, bounds = "mean", (-np.inf, np.inf)

    def link(self, t: Array) -> Array:
        return t

    def _estimate(self, cells: Pair) -> tuple[Array, Array]:
        return self.moments(cells)

    def distribution(self, location: Array, spread: Array) -> Pair:
        precision = 1 / spread**2
        return Pair(location * precision, precision)

    def log_marginal(self, cells: Pair, prior: Pair) -> Array:
        # The square is of a difference, since expanding it would lose the digits of far rows.
        distance = cells.a / np.where(cells.b > 0, cells.b, 1) - prior.a / prior.b
        share = prior.b / (prior.b + cells.b)
        return np.asarray((np.log(share) - cells.b * share * distance**2) / 2)

    def moments(self, pair: Pair) -> tuple[Array, Array]:
        return pair.a / pair.b, 1 / pair.b

    def cdf(self, t: Array, pair: Pair) -> Array:
        return np.asarray(special.ndtr((t - pair.a / pair.b) * np.sqrt(pair.b)))


class Rate(Effect):
    name, bounds = "rate", (0, np.inf)
    headroom = np.log(2)  # Without a limit, the heavy tail of a log rate leaves no finite mean.

    def link(self, t: Array) -> Array:
        return np.log(t)

    def _estimate(self, cells: Pair) -> tuple[Array, Array]:
        events = cells.a + _HALF
        return np.log(events / cells.b), 1 / events

    def distribution(self, location: Array, spread: Array) -> Pair:
        shape = 1 / spread**2
        return Pair(shape, shape * np.exp(-location))

    def log_marginal(self, cells: Pair, prior: Pair) -> Array:
        gammas = special.gammaln(prior.a + cells.a) - special.gammaln(prior.a)
        powers = prior.a * np.log1p(cells.b / prior.b) + cells.a * np.log(prior.b + cells.b)
        return np.asarray(gammas - powers)

    def moments(self, pair: Pair) -> tuple[Array, Array]:
        mean = pair.a / pair.b
        return mean, mean / pair.b

    def cdf(self, t: Array, pair: Pair) -> Array:
        return np.asarray(special.gammainc(pair.a, pair.b * np.maximum(t, 0)))


class Probability(Effect):
    name, bounds = "probability", (0, 1)

    def link(self, t: Array) -> Array:
        return np.asarray(special.logit(t))

    def _estimate(self, cells: Pair) -> tuple[Array, Array]:
        successes, failures = cells.a + _HALF, cells.b + _HALF
        return np.log(successes / failures), 1 / successes + 1 / failures

    def distribution(self, location: Array, spread: Array) -> Pair:
        return Pair((1 + np.exp(location)) / spread**2, (1 + np.exp(-location)) / spread**2)

    def log_marginal(self, cells: Pair, prior: Pair) -> Array:
        return np.asarray(special.betaln(*prior.plus(cells)) - special.betaln(*prior))

    def moments(self, pair: Pair) -> tuple[Array, Array]:
        total = pair.a + pair.b
        return pair.a / total, (pair.a / total) * (pair.b / total) / (total + 1)

    def cdf(self, t: Array, pair: Pair) -> Array:
        return np.asarray(special.betainc(pair.a, pair.b, np.clip(t, 0, 1)))
