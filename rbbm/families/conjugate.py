"""Rows and a default prior, in the two forms that the evidence can be computed for.

One form is binomial with Beta priors, and the other is normal with a normal prior. Multinomial and
Poisson rows are rewritten in the first.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, xlogy

from rbbm.kernels.checks import Array

# With this many trials, a Poisson law is binomial to about 1e-7 in each log probability.
_TRIALS_PER_EVENT = 1e7


class ConjugateForm(NamedTuple):
    """A row has the log density ``log_base + first·η₁ + second·η₂``.

    The prior is proportional to exp(``prior``·η) for one more such row, whose two parts are its
    rows. η is (log p, log(1 − p)) or, if ``normal``, (μ, −‖μ‖²), where ``second`` has one column.
    """

    first: Array  # (m, d)
    second: Array
    prior: tuple[Array, Array]
    log_base: Array  # (m,)
    normal: bool = False
    origin: Array | float = 0.0  # A mean in the data's units is ``origin + unit * μ``.
    unit: float = 1.0

    @property
    def mean_prior(self) -> tuple[Array, float] | None:
        """The centre and the standard deviation of a normal prior, in the data's units."""
        if not self.normal:
            return None
        variance = 0.5 / float(self.prior[1][0])
        return self.origin + self.unit * self.prior[0] * variance, self.unit * variance**0.5

    @property
    def saturated(self) -> Array:
        """The most that ``first·η₁ + second·η₂`` can be, for each row."""
        if self.normal:
            return np.asarray((self.first**2 / (4 * self.second)).sum(axis=1))
        totals = np.maximum(self.first + self.second, 1e-300)
        terms = [xlogy(counts, counts / totals) for counts in (self.first, self.second)]
        return np.asarray(np.sum(terms, axis=(0, 2)))


def of_proportions(groups: list[Array], log_base: Array) -> ConjugateForm:
    """Multinomial counts with uniform priors, as binomial ones, by stick breaking.

    Each outcome but the last of a group is a success against the later outcomes. Under a uniform
    Dirichlet prior those probabilities are independent, each Beta(1, the number of later outcomes).
    """
    later = [group[:, :0:-1].cumsum(axis=1)[:, ::-1] for group in groups]
    others = np.concatenate([np.arange(group.shape[1] - 1.0, 0, -1) for group in groups])
    first = np.hstack([group[:, :-1] for group in groups])
    return ConjugateForm(first, np.hstack(later), (np.ones_like(others), others), log_base)


def of_events(events: Array, exposure: Array, repeats: Array) -> ConjugateForm:
    """Poisson counts, as rare successes in very many trials.

    The prior of a rate is then exponential, and its mean is the column's pooled rate.
    """
    highest = ((events + 1) / np.where(exposure > 0, exposure, np.inf)).max(axis=0)
    trials = _TRIALS_PER_EVENT * highest * exposure
    odds = repeats @ trials / np.maximum(repeats @ events, 1)
    log_base = -(np.log1p(trials) + betaln(trials - events + 1, events + 1)).sum(axis=1)
    return ConjugateForm(events, trials - events, (np.ones_like(odds), odds), log_base)


def of_measurements(x: Array, precision: Array, repeats: Array, log_base: Array) -> ConjugateForm:
    """Measurements x, (m, d), whose errors have a known ``precision``, (m, 1).

    A mean's prior is normal, with the data's mean and the variance of their widest column, or of
    their smallest error if that is more.
    """
    centre = np.average(x, axis=0, weights=repeats)
    spread = np.average((x - centre) ** 2, axis=0, weights=repeats).max()
    variance = max(spread, 1 / precision.max())
    prior = centre / variance, np.array([0.5 / variance])
    return ConjugateForm(x * precision, precision / 2, prior, log_base, normal=True)


def joined(forms: list[ConjugateForm]) -> ConjugateForm | None:
    """The form of independent sets of columns, unless one of them is normal."""
    if any(form.normal for form in forms):
        return None
    first, second, priors, bases, *_ = zip(*forms, strict=True)
    shapes, base = np.hstack(priors), np.sum(bases, axis=0)
    return ConjugateForm(np.hstack(first), np.hstack(second), (shapes[0], shapes[1]), base)
