"""Standard errors and intervals: by the sandwich, and by the bootstrap where that fails.

References
----------
White, H. (1982). Maximum likelihood estimation of misspecified models. Econometrica 50, 1–25.
Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys.
International Statistical Review 51, 279–292.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rbbm._progress import Report
from rbbm.families import optional
from rbbm.families.entries import POSITIVE, SHARE
from rbbm.kernels.checks import Array
from rbbm.kernels.weights import Meaning
from rbbm.mixture.climb import climb
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import MAX_PARAMETERS, expand
from rbbm.mixture.likelihood import Likelihood, per_row
from rbbm.mixture.summary import Errors, Lines

_STEP = 1e-2  # of central differences, in standard errors as they would be with the labels known
_TINY_STEP = 1e-5  # of forward differences, in true standard errors
_BLOCK_ROWS = 2048
_SINGULAR = 1e-11  # an eigenvalue of H, whose diagonal is about one
# H is nearly singular if along its weakest direction it keeps under this share of the information,
# and that of fewer labelled rows than this. There the bootstrap covered better in simulations.
_WEAK, _LEAST_INFORMATION = 0.25, 30
# Where the family fixes the variance, a sandwich below this share of H⁻¹ comes from a row that has
# most of the trials or the precision, and so leaves no residual.
_LEAST_OF_MODEL = 0.5
_AT_LIMIT = 1e-12  # of a probability or a weight
_NEAR_LIMIT = 0.5  # in standard errors. On a logarithmic scale, the interval then spans 2,500-fold
_NO_SPREAD, _FEW_ROWS = 2.5, 20  # a component's rows: too few to vary, and to tell how much
_EMPTY = 0.01  # the rows of a component that a resample has left out
_BLEND = 1e-3  # of each row, shared among all components, which lifts a start off its boundary
_TOL = 1e-7  # of the log-likelihood, as in a fit's own search


@dataclass(frozen=True, eq=False)
class FittedRows:
    """A fit with its rows. Components that were asked for and not needed have the weight 0."""

    likelihood: Likelihood
    estimate: Estimate
    is_maximum: bool
    of_any_size: bool

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.likelihood.family, self.estimate)

    @property
    def observed_repeats(self) -> Array:
        """Those of the sample's rows, on the scale of the rows that were really seen."""
        return self.likelihood.sample.repeats

    @property
    def _rows(self) -> Array:
        return self.likelihood.sample.n * self.estimate.weights

    @cached_property
    def _rows_behind(self) -> Array:
        """Of each line: its component's, or all for a weight and for what the components share."""
        k, size = self.estimate.k, len(self.estimate.roots)
        values = self.lines.estimates[size:].reshape(-1, k)
        shared = np.isclose(values, values[:, :1], 1e-9, 0).all(axis=1, keepdims=True)
        shared &= self._rows[:k].all()  # a spare component is a copy of another
        n = self.likelihood.sample.n
        return np.append(np.full(size, n), np.where(shared, n, self._rows[:k]))

    def _none(self, reason: str) -> Errors:
        blank = np.full(len(self.lines.entries), np.nan)
        return Errors("none", reason, blank, rows=blank)

    def _hopeless(self) -> str | None:
        """Why neither method could give an honest interval."""
        if self.likelihood.sample.meaning is Meaning.FRACTIONS:
            return "the repeats were fractions, which give no number of rows"
        if not self.is_maximum:
            return "the fit is degenerate, and its variances are held off zero"
        if self.of_any_size:
            return (
                "the support points of a maximum over all sizes stand for a distribution, and are "
                "no parameters by themselves: for their errors, fit a given number of components"
            )
        return self.likelihood.sample.unidentified(self.estimate.k)

    def _qualified(self, errors: Errors) -> Errors:
        """Both methods learn a spread from a component's own rows, so it must have some."""
        rows, notes = self._rows[: self.estimate.k], [errors.reason]
        if len(few := np.flatnonzero((rows >= _NO_SPREAD) & (rows < _FEW_ROWS))):
            notes.append(
                f"component(s) {few.tolist()} hold under {_FEW_ROWS} rows, so their intervals may "
                "be too narrow"
            )
        if len(lone := np.flatnonzero(rows < _NO_SPREAD)):
            notes.append(f"component(s) {lone.tolist()} hold two rows or fewer, and get no errors")
        blank = np.where(self._rows_behind < _NO_SPREAD, np.nan, 0)
        if (rows == 0).any():
            notes.append("the weights get none, since a spare component could share any of them")
            blank[: len(self.estimate.roots)] = np.nan
        bounds = None if errors.bounds is None else errors.bounds + blank
        return errors._replace(reason="; ".join(notes), stderr=errors.stderr + blank, bounds=bounds)

    def _at_limit(self) -> NDArray[np.intp]:
        """The lines whose estimates lie on a limit of their range, and are free to leave it."""
        x, (low, high) = self.lines.estimates, self.lines.limits
        on = (x == low) | ((high == 1) & (np.minimum(x, 1 - x) < _AT_LIMIT))
        on[: len(self.estimate.roots)] &= len(self.estimate.roots) > 1
        return np.flatnonzero(on & (low < high))

    def sandwich(self, forced: bool = False) -> Errors:
        """H⁻¹DH⁻¹, by the delta method. Where it fails, the method that is named is "bootstrap".

        If ``forced``, it is given wherever it exists.
        """
        family, lines = self.likelihood.family, self.lines

        def failed(reason: str) -> Errors:
            return self._none(reason)._replace(method="bootstrap")

        if reason := self._hopeless():
            return self._none(reason)
        if optional.is_regularised(family):
            return failed("the variances are held off zero, and H does not allow for that")
        if (count := family.n_parameters(self.estimate.k)) > MAX_PARAMETERS:
            return failed(
                f"H takes at most {MAX_PARAMETERS:,} parameters, and the fit has {count:,}"
            )
        for line in self._at_limit():
            return failed(
                f"{lines.name(line)} lies on the boundary, at {lines.estimates[line]:.0f}"
            )
        here = expand(self.likelihood, self.estimate)
        if len(here.H) < count - optional.has_noise(family):  # the volume of noise is no coordinate
            return failed("a dispersion or the degrees of freedom lie on the boundary")
        values, vectors = np.linalg.eigh(np.nan_to_num(here.H))
        if not values.min(initial=1) > _SINGULAR:
            return failed("H is singular: the data do not fix some combination of the parameters")
        slopes = np.zeros((len(values), len(lines.entries)))
        for slope, step in zip(slopes, _STEP * np.eye(len(values)), strict=True):
            slope += (lines.values(here.moved(step)) - lines.values(here.moved(-step))) / (
                2 * _STEP
            )
        units = np.abs(slopes).max(axis=0, initial=0) + 1e-300  # They keep the squares in range.
        slopes /= units
        influence = (vectors / values) @ (vectors.T @ slopes)
        variances = (influence * (here.D @ influence)).sum(axis=0).clip(0)
        modelled = (influence * slopes).sum(axis=0)
        lifted = optional.is_bounded(family) & (variances < _LEAST_OF_MODEL * modelled)
        stderr = units * np.sqrt(np.where(lifted, modelled, variances))
        weak = values < min(_WEAK, _LEAST_INFORMATION / self.likelihood.sample.n)
        axes = (vectors[:, weak] / np.sqrt(values[weak])).T
        doubt = self._doubt(stderr, self._least_share([here.moved(_TINY_STEP * a) for a in axes]))
        if doubt and not forced:
            return failed(doubt)
        reason = (
            f"it was asked for, but {doubt}" if doubt else "H is regular, away from any boundary"
        )
        if lifted.any():
            reason += "; some errors are those of H⁻¹ alone, since the rows show too little spread"
        return self._qualified(Errors("sandwich", reason, stderr, rows=self._rows_behind))

    def _least_share(self, moved: list[Estimate]) -> float:
        """Of the information that known labels would give, along axes on which H is the identity.

        Correlated columns make H weak too, and do no harm. What the labels add is 4 Σ ∂√r ∂√rᵀ.
        """
        if not moved:
            return 1
        family, sample = self.likelihood.family, self.likelihood.sample
        missing = np.zeros((len(moved), len(moved)))
        for start in range(0, len(sample.repeats), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            each = [
                per_row("responsibilities", family, sample.values[rows], estimate, 1)
                for estimate in (self.estimate, *moved)
            ]
            roots = np.sqrt(each * sample.repeats[rows, None]).reshape(len(each), -1)
            slopes = 2 * (roots[1:] - roots[0]) / _TINY_STEP
            missing += slopes @ slopes.T
        return float(1 / (1 + np.linalg.eigvalsh(missing)[-1]))

    def _doubt(self, stderr: Array, weakest: float) -> str | None:
        information = weakest * self.likelihood.sample.n
        if weakest < _WEAK and information < _LEAST_INFORMATION:
            return (
                "H is nearly singular: the components overlap so much that some combination of the "
                f"parameters has the information of {information:.2g} labelled rows"
            )
        room = np.abs(self.lines.limits - self.lines.estimates).min(axis=0)
        for line in np.flatnonzero(room < _NEAR_LIMIT * stderr).tolist():
            return f"{self.lines.name(line)} lies within half a standard error of the boundary"
        return None

    def _start(self) -> Estimate:
        """The fit, lifted off any boundary: EM could not leave one, and a resample may want to."""
        if not len(self._at_limit()):
            return self.estimate
        given = self.likelihood.per_row("responsibilities", self.estimate)
        given += _BLEND * (1 / len(self.estimate.roots) - given)
        return self.likelihood.stepped(self.estimate, 1, given) or self.estimate

    def _resampled(self, start: Estimate, rng: np.random.Generator) -> Array | None:
        """Each observed row is equally likely to be drawn, and keeps its design weight."""
        sample, n = self.likelihood.sample, self.likelihood.sample.n
        weights = np.ones(len(sample.repeats))
        if sample.squares is not None:
            weights = (sample.squares / sample.repeats).clip(1e-100)
        n_rows = sample.repeats / weights
        repeats = weights * rng.multinomial(max(round(n_rows.sum()), 1), n_rows / n_rows.sum())
        drawn = sample.with_rows(sample.values[repeats > 0], repeats[repeats > 0])
        likelihood = replace(self.likelihood, sample=drawn)
        for estimate in climb(likelihood, [start], _TOL):
            rounded = optional.on_boundary(
                likelihood.family, estimate.theta, likelihood.sums(estimate).statistics
            )
            estimate = estimate._replace(theta=next(rounded, estimate.theta))
            empty = self.lines.of_components(n * estimate.weights < _EMPTY)
            return np.where(empty, np.nan, self.lines.values(estimate))
        return None

    def _for_no_events(self, bounds: Array, level: float) -> Array:
        """No resample can show an event that never happened. So an interval reaches at least as far
        as the exact one for no event in the component's expected trials or exposure.
        """
        family, events = self.likelihood.family, -np.log((1 - level) / 2)
        exposures = optional.exposures(family, self.likelihood.sums(self.estimate).statistics)
        for i, (entry, c) in enumerate(zip(self.lines.entries, self.lines.components, strict=True)):
            if (own := exposures.get(entry.parameter)) is not None:
                rate = events / max(own[c, entry.place[0] % own.shape[1]], 1e-300)
                if entry.limits == POSITIVE:
                    bounds[1, i] = max(bounds[1, i], rate)
                elif entry.limits == SHARE:
                    bounds[:, i] = (
                        min(bounds[0, i], np.exp(-rate)),
                        max(bounds[1, i], -np.expm1(-rate)),
                    )
        return bounds

    def bootstrap(
        self, reason: str, count: int, level: float, rng: np.random.Generator, report: Report
    ) -> Errors:
        """Percentiles of the fits to resampled rows. They start from the fit, for its labels."""
        if hopeless := self._hopeless():
            return self._none(hopeless)
        start, fits = self._start(), []
        for done in range(count):
            if (values := self._resampled(start, rng)) is not None:
                fits.append(values)
            report(f"{done + 1} of {count} resamples")
        if lost := count - len(fits):
            reason += f"; the fits to {lost} of {count} resamples were degenerate"
        if lost > count / 2:
            return self._none(reason)
        table = np.array(fits)
        stderr, bounds = np.full(table.shape[1], np.nan), np.full((2, table.shape[1]), np.nan)
        seen = np.isfinite(table).sum(axis=0) > 1
        units = np.nanmax(np.abs(table[:, seen]), axis=0) + 1e-300
        stderr[seen] = units * np.nanstd(table[:, seen] / units, axis=0, ddof=1)
        tails = (1 - level) / 2, (1 + level) / 2
        bounds[:, seen] = np.nanquantile(table[:, seen], tails, axis=0, method="weibull")
        bounds = np.sort([*bounds, self.lines.estimates + 0 * stderr], axis=0)[::2]
        return self._qualified(
            Errors("bootstrap", reason, stderr, self._for_no_events(bounds, level))
        )


class SampleOfStream(FittedRows):
    """A sample stands in for streamed rows. Its repeats are scaled to the size of all of those."""

    @property
    def observed_repeats(self) -> Array:
        sample = self.likelihood.sample
        return sample.repeats * min(1, len(sample.repeats) / sample.n)

    def bootstrap(
        self, reason: str, count: int, level: float, rng: np.random.Generator, report: Report
    ) -> Errors:
        """The sample's own maximum varies as that of all the rows would, about another centre."""
        maxima = climb(self.likelihood, [self.estimate], _TOL)
        near = FittedRows(
            self.likelihood, next(iter(maxima), self.estimate), self.is_maximum, False
        )
        rows = len(self.likelihood.sample.repeats)
        reason += f"; the resamples have the data's size, but are drawn from {rows:,} of its rows"
        found = near.bootstrap(reason, count, level, rng, report)
        if found.bounds is None:
            return found
        shifted = found.bounds + self.lines.estimates - near.lines.estimates
        return found._replace(bounds=shifted.clip(*self.lines.limits))
