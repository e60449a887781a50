"""Draws from the posterior of the prior itself, which show how far the rows leave it in doubt.

A fitted mixture of points is too sure of where the effects lie. Here the prior is a mixture of
smooth conjugate distributions, and their parameters have a weak prior in turn:

    cell j of row i   ~  f(· | effect[i, j])
    effect[i, j]      ~  conjugate(location[z[i], j], spread[z[i], j])
    z[i]              ~  weights  ~  Dirichlet(1/k, ..., 1/k)
    location, spread  ~  Student's t and half t, on the scale of a typical row's estimate

The effects are integrated out. A Gibbs sampler draws z and the weights, and moves the locations
and spreads by Metropolis steps. Several chains run side by side, along the first axis.

References
----------
Gelman, A. (2006). Prior distributions for variance parameters in hierarchical models. Bayesian
Analysis 1, 515–534.
Laird, N. M. and Louis, T. A. (1987). Empirical Bayes confidence intervals based on bootstrap
samples. Journal of the American Statistical Association 82, 739–750.
Paule, R. C. and Mandel, J. (1982). Consensus values and weighting factors. Journal of Research of
the National Bureau of Standards 87, 377–385.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import softmax

from rbbm.data.distinct import distinct_rows
from rbbm.families.effects import Effect, Pair
from rbbm.kernels.checks import Array

# The weak prior. Its scales are multiples of the standard deviation of a typical row's estimate.
_DEGREES_OF_FREEDOM = 5
_LOCATION_SCALE, _SPREAD_SCALE = 1.5, 0.5
_LEAST_SPREAD = 1e-3  # As a share of a typical row's error. Less would only cost digits.

# A few wide components do the work of many points. So the sampler starts from only the heaviest of
# the fit's, this many for each column, and from some spare ones for the rest.
_MOST_COMPONENTS, _SPARE_COMPONENTS = 8, 3

# Rows are merged if their estimates agree to this share of their error, and their log variances
# to this difference. That takes about 0.3% from the variance of a row.
_BIN_WIDTH = 0.2

# The effort. A sweep evaluates one density for each chain, distinct row, component and column.
_SWEEPS, _WARM_UP = 150, 50
_DENSITIES_PER_SWEEP = 12_000  # Fewer rows get more chains, and more rows a sample.
_FEWEST_CHAINS, _MOST_CHAINS = 2, 40
_FEWEST_ROWS = 2000  # They are divided among the columns, each of which adds to what a row tells.
_FEWEST_ROWS_PER_COMPONENT = 10
_DRAWS_PER_CHAIN = 16


class Priors(NamedTuple):
    """Mixtures of k conjugate distributions in d columns, one for each chain or draw."""

    weights: Array  # (·, k)
    locations: Array  # (·, k, d)
    spreads: Array  # (·, k, d)


class Draws(NamedTuple):
    """The result of the sampler, with the size and the scale of the data that it had."""

    priors: Priors
    n: float
    centre: Array  # (d,): the weighted mean of the rows' own estimates
    scale: Array  # (d,): the standard deviation of a typical one


class _Rows(NamedTuple):
    cells: Pair  # Each of these arrays is (m, d).
    estimates: Array  # This is NaN for a missing cell,
    variances: Array  # and this is infinite.
    counts: Array  # (m,)


def _rows_of(effect: Effect, cells: Pair, counts: Array) -> _Rows:
    return _Rows(cells, *effect.estimates(cells), counts)


def _binned(effect: Effect, rows: _Rows) -> _Rows:
    """Rows that tell nearly the same are replaced by their mean, so that many cost little."""
    levels = np.rint(np.log(rows.variances) / _BIN_WIDTH)
    errors = np.exp(levels * _BIN_WIDTH / 2)
    keys = np.nan_to_num(np.hstack([levels, np.rint(rows.estimates / (_BIN_WIDTH * errors))]))
    summands = np.column_stack([np.ones(len(keys)), *rows.cells]) * rows.counts[:, None]
    sums = distinct_rows(keys, summands)[1]
    return _rows_of(effect, Pair(*np.hsplit(sums[:, 1:] / sums[:, :1], 2)), sums[:, 0])


def _with_whole_counts(effect: Effect, rows: _Rows, most: int) -> _Rows:
    """A systematic sample: of the data's own size, unless over ``most`` rows are distinct."""
    total = float(rows.counts.sum())
    size = max(round(total), 1) if len(rows.counts) <= most else min(round(total), most)
    counts = np.diff(np.rint(np.cumsum(rows.counts) * (size / total)), prepend=0)
    drawn = counts > 0
    return _rows_of(effect, Pair(rows.cells.a[drawn], rows.cells.b[drawn]), counts[drawn])


def _centre_and_variance(estimates: Array, variances: Array, shares: Array) -> tuple[float, float]:
    """Those of a column's effects, by Paule and Mandel's method, in which vague rows count little.

    The variance is that at which the mean of the squared standardised residuals is 1.
    """

    def centre(between: float) -> float:
        return float(np.average(estimates, weights=shares / (variances + between)))

    def excess(between: float) -> float:
        return float(shares @ ((estimates - centre(between)) ** 2 / (variances + between)) - 1)

    between = 0.0
    if excess(0) > 0:
        most = 2 * np.ptp(estimates) ** 2
        between = scipy.optimize.brentq(
            excess, 0, most, xtol=1e-3 * variances.min(), rtol=1e-3, maxiter=1000
        )
    return centre(between), between


def _log_student(z: Array) -> Array:
    return -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(z**2 / _DEGREES_OF_FREEDOM)


class _Sampler:
    def __init__(self, effect: Effect, rows: _Rows, rng: np.random.Generator) -> None:
        self._effect, self._rng = effect, rng
        shares = rows.counts[:, None] * np.isfinite(rows.variances)
        shares /= shares.sum(axis=0)
        pooled = effect.estimates(Pair(*(rows.counts @ part for part in rows.cells)))[0]
        estimates = effect.locations_about(rows.cells, pooled)
        columns = zip(estimates.T, rows.variances.T, shares.T, strict=True)
        self.centre, between = np.transpose([_centre_and_variance(*own) for own in columns])
        self._error = 1 / np.sqrt((shares / rows.variances).sum(axis=0))
        self.scale = np.sqrt(between + self._error**2)
        self._range = estimates.min(axis=0), estimates.max(axis=0)

    def start(self, weights: Array, locations: Array, n_chains: int) -> Priors:
        """The fit's components, each as wide as a row's error, and light spare ones over all.

        The sampler narrows a component quickly where the rows call for that, but it would be slow
        to widen one whose neighbours explain the rows around it.
        """
        spare = np.ones((_SPARE_COMPONENTS, 1))
        one = Priors(
            np.append(weights, 0.02 * spare),
            np.vstack([locations.clip(*self._range), spare * self.centre]),
            np.vstack([np.ones_like(locations) * self._error, spare * self.scale]),
        )
        return Priors(*(np.stack([part] * n_chains) for part in one))

    def _log_prior(self, locations: Array, spreads: Array) -> Array:
        """The log density of a location and of the logarithm of a spread."""
        of_location = _log_student((locations - self.centre) / (_LOCATION_SCALE * self.scale))
        return of_location + _log_student(spreads / (_SPREAD_SCALE * self.scale)) + np.log(spreads)

    def sweep(self, rows: _Rows, now: Priors) -> Priors:
        """One update of everything."""
        effect, rng = self._effect, self._rng
        n_chains, k, d = now.locations.shape
        cells = Pair(rows.cells.a[:, None], rows.cells.b[:, None])
        priors = effect.distribution(now.locations[:, None], now.spreads[:, None])
        logs = effect.log_marginal(cells, priors)  # (chain, row, component, column)
        chances = softmax(logs.sum(axis=3) + np.log(now.weights)[:, None], axis=2)
        allocated = rng.multinomial(rows.counts.astype(np.int64), chances)
        sizes = allocated.sum(axis=1)
        weights = rng.gamma(sizes + 1 / k) + np.finfo(float).tiny

        # From here on, the components of all chains are listed along one axis.
        chain, row, component = np.nonzero(allocated)
        holder, held = chain * k + component, Pair(rows.cells.a[row], rows.cells.b[row])
        entries = allocated[chain, row, component], (holder, np.arange(len(holder)))
        sum_by_holder = scipy.sparse.csr_array(
            entries, shape=(n_chains * k, len(holder)), dtype=float
        )
        locations, spreads = now.locations.reshape(-1, d), now.spreads.reshape(-1, d)
        log_likelihood = sum_by_holder @ logs[chain, row, component]

        def metropolis(new_locations: Array, new_spreads: Array, log_prior_ratio: Array) -> None:
            nonlocal locations, spreads, log_likelihood
            new = effect.distribution(new_locations, new_spreads)
            found = sum_by_holder @ effect.log_marginal(held, Pair(new.a[holder], new.b[holder]))
            accepted = -rng.exponential(size=found.shape) < found - log_likelihood + log_prior_ratio
            accepted &= new_spreads > _LEAST_SPREAD * self._error
            accepted &= new_locations < self._range[1] + effect.headroom
            locations = np.where(accepted, new_locations, locations)
            spreads = np.where(accepted, new_spreads, spreads)
            log_likelihood = np.where(accepted, found, log_likelihood)

        def random_walk(new_locations: Array, new_spreads: Array) -> None:
            before = self._log_prior(locations, spreads)
            metropolis(
                new_locations, new_spreads, self._log_prior(new_locations, new_spreads) - before
            )

        # A location moves by 2.4 of its standard errors, which is best for a Gaussian.
        precision = sum_by_holder @ (1 / (rows.variances[row] + spreads[holder] ** 2))
        precision += 1 / (_LOCATION_SCALE * self.scale) ** 2
        random_walk(locations + rng.normal(0, 2.4 / np.sqrt(precision)), spreads)

        # A log spread is known to between 1 and 1/√size, so its step is drawn from that range.
        steps = 2 * (sizes.reshape(-1, 1) + 1.0) ** (-rng.random(spreads.shape) / 2)
        random_walk(locations, spreads * rng.lognormal(0, steps))

        # A draw from the weak prior lets a component that holds few rows or none go anywhere.
        first, second = self.scale * rng.standard_t(_DEGREES_OF_FREEDOM, (2, *spreads.shape))
        metropolis(self.centre + _LOCATION_SCALE * first, _SPREAD_SCALE * np.abs(second), 0 * first)

        return Priors(
            weights / weights.sum(axis=1, keepdims=True),
            locations.reshape(n_chains, k, d),
            spreads.reshape(n_chains, k, d),
        )


def draw_priors(effect: Effect, cells: Pair, counts: Array, weights: Array, means: Array) -> Draws:
    """From rows that occur ``counts`` times, and the ``weights`` and ``means`` of a fit to them.

    The seed is fixed, so the result is a function of the data.
    """
    d = means.shape[1]
    heaviest = np.argsort(-weights, kind="stable")[: _MOST_COMPONENTS * d]
    k = len(heaviest) + _SPARE_COMPONENTS
    rows = _binned(effect, _rows_of(effect, cells, counts))
    sampler = _Sampler(effect, rows, np.random.default_rng(0))
    rows = _with_whole_counts(effect, rows, max(_FEWEST_ROWS // d, _FEWEST_ROWS_PER_COMPONENT * k))
    n_chains = _DENSITIES_PER_SWEEP // (len(rows.counts) * k * d)
    n_chains = min(max(n_chains, _FEWEST_CHAINS), _MOST_CHAINS)
    kept = np.linspace(_WARM_UP, _SWEEPS - 1, _DRAWS_PER_CHAIN).round()
    draws = []
    # A rate of 0 has no link, and a proposal far in the tails may overflow, and is then refused.
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        now = sampler.start(weights[heaviest], effect.link(means[heaviest]), n_chains)
        for sweep in range(_SWEEPS):
            now = sampler.sweep(rows, now)
            if sweep in kept:
                draws.append(now)
    priors = Priors(*(np.concatenate(parts) for parts in zip(*draws, strict=True)))
    return Draws(priors, float(counts.sum()), sampler.centre, sampler.scale)
