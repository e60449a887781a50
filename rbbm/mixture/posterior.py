"""Each row's own mean, rate or probability: its estimate, and how uncertain that is.

The estimate takes the fitted mixture for the prior. Its error, the intervals and the tail
probabilities are averaged over the ``hierarchical`` draws of the prior, and so allow for the
prior's own error.
"""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri, softmax

from rbbm.data.distinct import distinct_rows
from rbbm.diagnostics import InputError, error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.dispersed import Dispersed
from rbbm.families.effects import Effect, Pair
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import in_blocks
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.hierarchical import Draws, draw_priors
from rbbm.mixture.prediction import Predictor

if TYPE_CHECKING:
    import pandas as pd

# A new row may be unlike all n rows of the fit. Each prior gets a wide tail for that, of this
# weight over n. Near a row, its spread is this multiple of the data's scale.
_TAIL_WEIGHT, _TAIL_SPREAD = 0.1, 3.0
# The hierarchical mean replaces the fit's estimate if they are this many standard deviations apart.
_CONTRADICTED = 3.0
# To save time, at most this much weight is left out of a row's posterior.
_NEGLIGIBLE = 1e-6
# The ends of an interval are found to this many standard deviations.
_TOLERANCE = 1e-4
# A block of rows takes about this many densities, which bounds the memory.
_BLOCK_DENSITIES = 2**19


def effect_of(family: Family) -> Effect:
    effect = optional.effect(family)
    if effect is None:
        if optional.is_separable(family):
            raise InputError("a row's own effect is estimated only by a mixture without covariates")
        raise InputError(
            f"a row has no effect of its own to estimate in the {family.name} family: fit a "
            "gaussian with stderr, a poisson, a binomial, a negative-binomial or a beta-binomial"
        )
    return effect


def plug_in_means(fit: Predictor, values: Array) -> Array:
    """The posterior means if the fit is the prior, (n, d), or NaN where it rules a row out."""
    family, theta, shares = fit.family, fit.estimate.theta, fit.shares(values)
    effect = effect_of(family)
    if not isinstance(family, Dispersed):
        return np.asarray(shares @ family.parameters(theta)[effect.name])
    priors, means = family.distributions(theta), np.zeros((len(values), len(family.columns)))
    for share, a, b in zip(shares.T, *priors, strict=True):
        means += share[:, None] * effect.moments(Pair(a, b).plus(Pair.of(values)))[0]
    return np.asarray(effect.unit * means)


def priors_of(family: Family, estimate: Estimate, values: Array, repeats: Array) -> Draws:
    """Draws of the prior, given the rows that the mixture was fitted to."""
    effect, used = effect_of(family), estimate.weights > 0
    means = (family.parameters(estimate.theta[used])[effect.name] - effect.origin) / effect.unit
    return draw_priors(effect, Pair.of(values), repeats, estimate.weights[used], means)


def priors_without_rows(family: Family, estimate: Estimate, values: Array) -> Draws:
    """For a saved fit that has no draws, where the ``values`` that are asked about stand in."""
    values = values[family.observed(values).any(axis=1)]
    has_data = family.observed(values).any(axis=0)
    if not has_data.all():
        raise error(
            "this saved model learns the error of its prior from the rows that it is given, and "
            "none of them has data in the column {column!r}",
            column=family.columns[has_data.argmin()],
        )
    rows, repeats = distinct_rows(values, np.ones(len(values)))
    return priors_of(family, estimate, values[rows], repeats)


def _components(effect: Effect, draws: Draws, cells: Pair) -> tuple[Array, Pair]:
    """Each row's posterior as a mixture: the weights (n, m), and the distributions (n, m, d)."""
    weights, locations, spreads = draws.priors
    (n, d), n_draws = cells.a.shape, len(weights)
    priors = effect.distribution(locations, spreads)
    each = Pair(cells.a[:, None, None], cells.b[:, None, None])
    logs = effect.log_marginal(each, priors).sum(axis=3) + np.log(weights)

    # The tail falls as Cauchy's density does, so it leaves a far row at its own estimate.
    estimates = effect.locations_about(cells, draws.centre)
    tail = effect.distribution(estimates, _TAIL_SPREAD * draws.scale + 0 * estimates)
    fall = np.log1p(((estimates - draws.centre) / draws.scale) ** 2)
    of_tail = (effect.log_marginal(cells, tail) - fall).sum(axis=1) + np.log(_TAIL_WEIGHT / draws.n)

    logs = np.dstack([logs, np.broadcast_to(of_tail[:, None], (n, n_draws))])
    shares = softmax(logs, axis=2) / n_draws
    shares = np.column_stack([shares[:, :, :-1].reshape(n, -1), shares[:, :, -1].sum(axis=1)])
    a, b = (
        np.hstack([own.reshape(1, -1, d) + cell[:, None], (far + cell)[:, None]])
        for own, far, cell in zip(priors, tail, cells, strict=True)
    )
    return shares, Pair(a, b)


class _Posteriors:
    """Those of one column: for each row, a mixture of conjugate distributions."""

    def __init__(self, effect: Effect, shares: Array, components: Pair) -> None:
        self._effect, self._components = effect, components
        self._shares = np.where(shares > _NEGLIGIBLE / shares.shape[1], shares, 0)
        means, variances = effect.moments(components)
        self.mean = (shares * means).sum(axis=1)
        self.sd = np.sqrt((shares * (variances + (means - self.mean[:, None]) ** 2)).sum(axis=1))

    def cdf(self, t: Array, rows: Any) -> Array:
        """The probability that the effect of each of these ``rows`` is at most its t."""
        shares = self._shares[rows]
        i, c = np.nonzero(shares)
        own = Pair(self._components.a[rows[i], c], self._components.b[rows[i], c])
        below = np.bincount(i, shares[i, c] * self._effect.cdf(t[i], own), len(rows))
        return np.asarray((below / shares.sum(axis=1)).clip(0, 1))

    def quantile(self, probability: float) -> Array:
        from scipy.optimize.elementwise import find_root

        def excess(z: Array, rows: Any) -> Array:
            """On the probit scale this is nearly a straight line, whose root takes few steps."""
            rows = rows.astype(np.intp)
            below = self.cdf(self.mean[rows] + z * self.sd[rows], rows)
            return np.asarray(ndtri(below.clip(1e-16, 1 - 1e-16)) - ndtri(probability))

        # By Cantelli's inequality, the quantile is within this many deviations of the mean.
        bracket = -1 / np.sqrt(probability), 1 / np.sqrt(1 - probability)
        tolerances = {"xatol": _TOLERANCE, "fatol": _TOLERANCE}
        found = find_root(excess, bracket, args=(np.arange(len(self.mean)),), tolerances=tolerances)
        return np.asarray((self.mean + found.x * self.sd).clip(*self._effect.bounds))


def _summaries(
    fit: Predictor, draws: Draws, values: Array, threshold: float, level: float | None
) -> Array:
    """For each row and column: the mean, sd and p_above, and with a level the two ends."""
    effect, d = effect_of(fit.family), len(fit.family.columns)
    origins, units = np.broadcast_to(effect.origin, d), np.broadcast_to(effect.unit, d)
    shares, components = _components(effect, draws, Pair.of(values))
    columns = []
    for j, estimate in enumerate(plug_in_means(fit, values).T):
        own = _Posteriors(effect, shares, Pair(components.a[:, :, j], components.b[:, :, j]))
        mean, sd = origins[j] + units[j] * own.mean, units[j] * own.sd
        estimate = np.where(np.abs(estimate - mean) <= _CONTRADICTED * sd, estimate, mean)
        limit = np.full(len(values), (threshold - origins[j]) / units[j])
        columns += [estimate, np.hypot(sd, estimate - mean), 1 - own.cdf(limit, np.arange(len(sd)))]
        if level is not None:
            ends = own.quantile((1 - level) / 2), own.quantile((1 + level) / 2)
            columns += [origins[j] + units[j] * end for end in ends]
    return np.column_stack(columns)


def _names(columns: Sequence[Hashable], has_interval: bool) -> list[str]:
    names = ["mean", "sd", "p_above"]
    if has_interval:
        names += ["lower", "upper"]
    if len(columns) == 1:
        return names
    return [f"{column}.{name}" for column in columns for name in names]


def frame(
    fit: Predictor, draws: Draws, values: Array, threshold: float, level: float | None, index: Any
) -> "pd.DataFrame":
    import pandas as pd

    distinct, which = np.unique(values, axis=0, return_inverse=True)
    blocks = in_blocks(
        lambda rows: _summaries(fit, draws, distinct[rows], threshold, level),
        len(distinct),
        max(_BLOCK_DENSITIES // draws.priors.locations.size, 1),
        fit.n_threads,
    )
    names = _names(fit.family.columns, level is not None)
    return pd.DataFrame(np.vstack(list(blocks))[which.ravel()], index, names)
