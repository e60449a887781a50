"""The maximum likelihood of one factor analyser, for one number of factors after another.

A model with spare factors has many local maxima, and most are Heywood cases, in which a uniqueness
rests on its floor. So each size is climbed from several starts. A start is a choice of the
uniquenesses Ψ. The best loadings for those come from the leading eigenvectors of SΨ⁻¹, where
S is the covariance of the rows.

References
----------
Lawley, D. N. and Maxwell, A. E. (1971). Factor Analysis as a Statistical Method. Butterworths.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from rbbm.data.dataset import Dataset
from rbbm.data.table import Flags
from rbbm.diagnostics import Diagnostic, InputError, Kind
from rbbm.families.factors import FactorAnalysers, ledermann_bound
from rbbm.families.gaussian import Gaussian
from rbbm.families.units import COLLINEAR
from rbbm.kernels.checks import Array
from rbbm.mixture.climb import TOL, climb, ranked
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.sample import Sample, collapsed

# The starts take inverses and eigenvectors of matrices of this side, in about a second each.
_MOST_COLUMNS = 2000
# So many starts give one column a factor of its own, and so many more are random.
_N_HEYWOOD_STARTS, _N_RANDOM_STARTS = 6, 6
# A column with a factor of its own starts with this share of its uniqueness.
_OWN_FACTOR = 0.05
# Each start gets this many steps of EM, at this tolerance, and the best few are then finished.
_FIRST_STEPS, _FIRST_TOL, _N_FINISHED = 60, 1e-2, 2
# Where EM alone finishes them, it has this many steps and this tolerance.
_EM_STEPS, _EM_TOL = 3000, 1e-5
# EM never leaves loadings of 0, so a factor starts with at least this share of its axis's variance.
_LEAST_SIGNAL = 0.01


class FactorFit(NamedTuple):
    """A maximum. Its arrays are for the family's standardised columns."""

    log_likelihood: float  # The total, in the user's units.
    converged: bool
    mean: Array
    uniqueness: Array
    loadings: Array
    is_heywood: Flags

    @property
    def q(self) -> int:
        return int(self.loadings.shape[1])


def _theta(mean: Array, uniqueness: Array, loadings: Array) -> Array:
    return np.concatenate([mean, np.log(uniqueness), loadings.ravel()])[None]


@dataclass(frozen=True, eq=False)
class FactorSearch:
    """The rows of a data set, encoded once for every number of factors."""

    family: Gaussian
    sample: Sample
    n_threads: int | None
    tol: float = TOL

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        if len(dataset.names) > _MOST_COLUMNS:
            raise InputError(
                f"X has {len(dataset.names):,} columns, and the limit is {_MOST_COLUMNS:,}"
            )
        rows = dataset.whole
        family = Gaussian().fitted_to(rows.table, rows.weights)
        assert isinstance(family, Gaussian)
        units = family.units
        for j, slopes in zip(units.left_out, units.derived, strict=True):
            if slopes.any():
                _refuse_collinear(family.columns, j, units.kept, slopes)
        if not ledermann_bound(family.d):
            raise InputError(f"factor analysis needs at least 3 columns that vary, not {family.d}")
        return cls(family, collapsed(family, family.encode(rows.table), rows), dataset.n_threads)

    @property
    def n(self) -> int:
        return round(self.sample.n)

    @property
    def d(self) -> int:
        return self.family.d

    @cached_property
    def _seen(self) -> Flags:
        return ~np.isnan(self.sample.values)

    @cached_property
    def _condensed(self) -> Sample:
        """Complete rows count only through their mean and covariance, which 2d rows can have."""
        values, repeats = self.sample.values, self.sample.repeats
        is_complete = self._seen.all(axis=1)
        if is_complete.sum() <= 2 * self.d:
            return self.sample
        total = repeats[is_complete].sum()
        shares = repeats[is_complete] / total
        mean = shares @ values[is_complete]
        root = np.linalg.qr((values[is_complete] - mean) * np.sqrt(self.d * shares)[:, None], "r")
        return self.sample.with_rows(
            np.vstack([mean + root, mean - root, values[~is_complete]]),
            np.r_[np.full(2 * self.d, total / (2 * self.d)), repeats[~is_complete]],
        )

    def _model(self, q: int) -> FactorAnalysers:
        return FactorAnalysers.variant_of(self.family, q)

    def without_factors(self) -> FactorFit:
        """Independent columns, each of which has the mean and variance of the cells that it has."""
        weights = self.sample.repeats[:, None] * self._seen
        values = np.nan_to_num(self.sample.values)
        mean = np.average(values, 0, weights)
        variance = np.average((values - mean) ** 2, 0, weights)
        entropies = np.log(2 * math.pi * math.e * variance) / 2
        total = self.sample.constant - weights.sum(axis=0) @ entropies
        return FactorFit(total, True, mean, variance, np.empty((self.d, 0)), np.zeros(self.d, bool))

    def with_one_more(self, smaller: FactorFit) -> FactorFit:
        """The best maximum that is found with one more factor than this fit has."""
        found = self._best_from(list(self._starts(smaller)), smaller.q + 1)
        if found is None or found.log_likelihood < smaller.log_likelihood:
            return smaller._replace(loadings=np.pad(smaller.loadings, ((0, 0), (0, 1))))
        return found

    def _best_from(self, starts: list[Estimate], q: int) -> FactorFit | None:
        model = self._model(q)
        likelihood = Likelihood(model, self._condensed, self.n_threads)
        begun = likelihood.em(starts, _FIRST_STEPS, _FIRST_TOL)
        leading = ranked(begun, _FIRST_TOL)[:_N_FINISHED]
        if self._seen.all():
            maxima = climb(likelihood, leading, self.tol)
        else:  # With missing cells, a step of Newton's method takes two passes for each parameter.
            tol = max(self.tol, _EM_TOL)
            maxima = ranked(likelihood.em(leading, _EM_STEPS, tol), tol)
        if not maxima:
            return None
        best = maxima[0]
        (mean,), (uniqueness,), (loadings,) = model.unpacked(best.theta)
        total = best.log_likelihood + self.sample.constant
        is_heywood = model.on_floor(best.theta)
        return FactorFit(total, best.converged, mean, uniqueness, loadings, is_heywood)

    def _starts(self, smaller: FactorFit) -> Iterator[Estimate]:
        """The eigenvectors come from the rows' side, which is the shorter in a wide table."""
        root, q = self._root_of_covariance(smaller), smaller.q + 1
        for uniqueness in _first_uniquenesses(root, smaller):
            leading = len(root) - q, len(root) - 1
            values, axes = eigh(root / uniqueness @ root.T, subset_by_index=leading)
            shares = np.maximum(1 - 1 / np.maximum(values, 1), _LEAST_SIGNAL)
            loadings = root.T @ axes * np.sqrt(shares)
            yield Estimate(np.ones(1), _theta(smaller.mean, uniqueness, loadings))

    def _root_of_covariance(self, fit: FactorFit) -> Array:
        """A square R, or a wide one, with RᵀR = S. A missing cell has its mean under this fit."""
        values, repeats = self._condensed.values, self._condensed.repeats
        if fit.q:
            theta = _theta(fit.mean, fit.uniqueness, fit.loadings)
            values = self._model(fit.q).completed(values, theta, np.ones((len(values), 1)))
        rows = np.nan_to_num(values - fit.mean) * np.sqrt(repeats / self.n)[:, None]
        return np.asarray(np.linalg.qr(rows, "r"))

    def gains_by_chance(self, truth: FactorFit) -> Iterator[float]:
        """What one more factor gains in data sets that are drawn from this fit.

        They have the same missing cells as the data. The seed is fixed, so a choice is repeatable.
        """
        rng = np.random.default_rng(truth.q)
        seen = np.repeat(self._seen, self.sample.repeats.astype(int), axis=0)
        start = Estimate(np.ones(1), _theta(truth.mean, truth.uniqueness, truth.loadings))
        while True:
            values = truth.mean + rng.normal(size=(self.n, truth.q)) @ truth.loadings.T
            values += rng.normal(size=seen.shape) * np.sqrt(truth.uniqueness)
            sample = self.sample.with_rows(np.where(seen, values, np.nan), np.ones(self.n))
            replicate = replace(self, sample=sample, tol=_FIRST_TOL)
            smaller = (
                replicate._best_from([start], truth.q) if truth.q else replicate.without_factors()
            )
            if smaller is None:
                yield math.inf  # A replicate that cannot be fitted counts against the larger size.
            else:
                yield replicate.with_one_more(smaller).log_likelihood - smaller.log_likelihood

    def parameters(self, fit: FactorFit) -> dict[str, Array]:
        """In the user's units and order of columns."""
        # The family needs at least one factor, so a fit without any gets one whose loadings are 0.
        loadings = fit.loadings if fit.q else np.zeros((self.d, 1))
        found = self._model(max(fit.q, 1)).parameters(_theta(fit.mean, fit.uniqueness, loadings))
        return {
            "mean": found["mean"][0],
            "loadings": found["loadings"][0, :, : fit.q],
            "uniqueness": found["uniqueness"][0],
        }

    def refuse_collinear(self, fit: FactorFit) -> None:
        """The encoding looks for collinear columns only among more than 2d complete rows.

        Up to d + 1 rows cannot show them at all. But a few collinear columns draw factors of their
        own, which leave them no uniqueness, so then it is enough to look at the Heywood cases.
        """
        for suspects in np.arange(self.d), np.flatnonzero(fit.is_heywood):
            suspects = suspects[self.family.units.kept[suspects].argsort()]
            rows = self.sample.values[self._seen[:, suspects].all(axis=1)][:, suspects]
            if not 1 < len(suspects) < len(rows) - 1:
                continue
            triangle = np.asarray(np.linalg.qr(rows - rows.mean(axis=0), "r"))
            lengths = np.linalg.norm(triangle, axis=0)
            is_collinear = np.abs(triangle.diagonal()) < COLLINEAR * lengths
            # A column that is constant in these rows alone is no sign of anything.
            is_collinear &= np.ptp(rows, axis=0) > 0
            if is_collinear.any():
                j = int(is_collinear.argmax())
                slopes = np.linalg.lstsq(triangle[:, :j], triangle[:, j])[0]
                places = self.family.units.kept[suspects]
                _refuse_collinear(self.family.columns, places[j], places[:j], slopes)

    @cached_property
    def pair_never_seen(self) -> tuple[Hashable, ...] | None:
        """Two columns that no row has together, if there are any."""
        if self._seen.all(axis=1).any():
            return None
        seen = self._seen.astype(np.float32)
        pairs = np.argwhere(seen.T @ seen == 0)
        return self._names(pairs[0]) if len(pairs) else None

    def _names(self, which: NDArray[np.intp] | Flags) -> tuple[Hashable, ...]:
        return tuple(self.family.columns[j] for j in sorted(self.family.units.kept[which]))

    def diagnostics(self, fit: FactorFit) -> Iterator[Diagnostic]:
        for j in self.family.units.left_out:
            name = self.family.columns[j]
            text = f"column {name!r} is constant, so the fit leaves it out"
            yield Diagnostic(Kind.COLUMN_LEFT_OUT, text, (name,))
        if pair := self.pair_never_seen:
            text = (
                f"no row has both {pair[0]!r} and {pair[1]!r}, so the data may not determine the "
                "loadings, and every λ is only an upper bound"
            )
            yield Diagnostic(Kind.NOT_IDENTIFIED, text, pair)
        if names := self._names(fit.is_heywood):
            text = (
                f"with {fit.q} factor(s), the uniqueness of the column(s) {list(names)} rests on "
                "its floor. This is a Heywood case: a factor may stand for only one or two columns"
            )
            yield Diagnostic(Kind.DEGENERATE, text, names)


def _first_uniquenesses(root: Array, smaller: FactorFit) -> Iterator[Array]:
    """Those of the smaller fit, then with a factor for one column, and then unrelated ones."""
    covariance = root.T @ root
    variances, own = covariance.diagonal(), smaller.uniqueness
    yield own

    # The gradient of the log-likelihood in Σ shows which columns the smaller fit explains worst.
    fitted = smaller.loadings @ smaller.loadings.T + np.diag(own)
    precision = np.linalg.inv(fitted)
    gradient = precision @ (covariance - fitted) @ precision
    misfit = (gradient**2 / np.outer(precision.diagonal(), precision.diagonal())).sum(axis=1)
    for j in np.argsort(-misfit, kind="stable")[:_N_HEYWOOD_STARTS]:
        yield np.where(np.arange(len(own)) == j, _OWN_FACTOR * own, own)

    yield variances / 2
    rng = np.random.default_rng(smaller.q)
    yield from variances * rng.uniform(_OWN_FACTOR, 1, (_N_RANDOM_STARTS, len(own)))


def _refuse_collinear(
    names: Sequence[Hashable], column: int, others: NDArray[np.intp], slopes: Array
) -> NoReturn:
    """Only the user knows which of them is the total or the copy, and the choice matters."""
    # Slopes that are far below the largest are only rounding.
    sources = [names[j] for j in sorted(others[np.abs(slopes) > 0.01 * np.abs(slopes).max()])]
    raise InputError(
        f"column {names[column]!r} is a linear function of {sources}, so they cannot all have "
        "noise of their own: leave out whichever is a total or a copy",
        names[column],
    )
