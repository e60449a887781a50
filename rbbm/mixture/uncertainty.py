"""Standard errors and intervals: by the sandwich, and by the bootstrap where that fails.

The sandwich estimates the covariance of the parameters as H⁻¹DH⁻¹, with the H and D of
``information.py``. It holds even if the model is wrong (White 1982), and under design weights
(Binder 1983). It needs a regular maximum, so it fails on or near a boundary and where components
overlap so much that H is nearly singular. The bootstrap then refits the mixture to resampled rows.

References
----------
White, H. (1982). Maximum likelihood estimation of misspecified models. Econometrica 50, 1–25.
Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys.
International Statistical Review 51, 279–292.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from rbbm._progress import Report
from rbbm.data.table import Flags
from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families import optional
from rbbm.families.entries import COEFFICIENT, LOG_ODDS, POSITIVE, SHARE, Entry
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import in_order
from rbbm.kernels.weights import Meaning
from rbbm.mixture.climb import TOL, climb, lifted_off_boundary
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import MAX_PARAMETERS, Expansion, expand
from rbbm.mixture.likelihood import Likelihood, per_row
from rbbm.mixture.logit import chances
from rbbm.mixture.summary import Errors, Lines

# The delta method takes central differences over this many standard errors, as those would be with
# the labels known.
_STEP = 1e-2
# The responsibilities take forward differences, which need this smaller share of a standard error.
TINY_STEP = 1e-5
# Responsibilities are held for many estimates at once, so the rows go in blocks of this many.
_BLOCK_ROWS = 2048
# H has a diagonal of about 1, so an eigenvalue below this is only rounding.
SINGULAR = 1e-11
# H is nearly singular if some direction keeps less than this share of the information that known
# labels would give. There the bootstrap covered better in simulations.
_WEAK_SHARE = 0.25
# Such a direction does no harm if it still has the information of this many labelled rows.
_ENOUGH_LABELLED_ROWS = 30
# Where the family fixes the variance, a sandwich below this share of H⁻¹ comes from a row that has
# most of the trials or the precision, and so leaves no residual.
_LEAST_OF_MODEL = 0.5
# EM only approaches 0 and 1, so a probability or a weight this near them counts as on the boundary.
_AT_LIMIT = 1e-12
# At this many standard errors from a boundary, an interval on the log scale spans 2,500-fold.
_NEAR_LIMIT = 0.5
# A component with fewer rows than this shows no spread, so it gets no errors.
NO_SPREAD = 2.5
# One with fewer than this shows its spread only roughly, so it gets a caution.
_FEW_ROWS = 20
# A resample that leaves a component fewer rows than this says nothing of its parameters.
_EMPTY = 0.01


@dataclass(frozen=True, eq=False)
class FittedRows:
    """A fit with its rows. Components that were asked for and not needed have the weight 0."""

    likelihood: Likelihood
    estimate: Estimate
    is_maximum: bool
    is_any_size: bool

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.likelihood.family, self.estimate)

    @property
    def observed_repeats(self) -> Array:
        """The sample's repeats, on the scale of the rows that were really seen."""
        return self.likelihood.sample.repeats

    @property
    def _expected_rows(self) -> Array:
        """n π_c, for each component and any noise."""
        return self.likelihood.sample.n * self.estimate.weights

    @cached_property
    def _rows_behind(self) -> Array:
        """The rows behind each line: its component's, or all for a weight or a shared value."""
        k, n_weights = self.estimate.k, len(self.estimate.roots)
        n, own_rows = self.likelihood.sample.n, self._expected_rows[:k]
        values = self.lines.estimates[n_weights:].reshape(-1, k)
        is_shared = np.isclose(values, values[:, :1], 1e-9, 0).all(axis=1, keepdims=True)
        if not own_rows.all():
            # A spare component is a copy of another, so its values only look shared.
            is_shared = np.zeros_like(is_shared)
        return np.append(np.full(n_weights, n), np.where(is_shared, n, own_rows))

    def _no_errors(self, reason: str) -> Errors:
        blank = np.full(len(self.lines.entries), np.nan)
        return Errors("none", reason, blank, rows=blank)

    def _needs_bootstrap(self, reason: str) -> Errors:
        return self._no_errors(reason)._replace(method="bootstrap")

    def why_no_errors(self) -> str | None:
        """Why neither method could give an honest interval."""
        if self.likelihood.sample.meaning is Meaning.FRACTIONS:
            return "the repeats were fractions, which give no number of rows"
        if not self.is_maximum:
            return "the fit is degenerate, and its variances are held off zero"
        if self.is_any_size:
            return (
                "the support points of a maximum over all sizes stand for a distribution, and are "
                "no parameters by themselves: for their errors, fit a given number of components"
            )
        return self.likelihood.sample.unidentified(self.estimate.k)

    @cached_property
    def unbounded(self) -> dict[str, Flags]:
        """Among the coefficients of covariates, those on which the data set no bound."""
        family = self.likelihood.family
        if not optional.is_separable(family):
            return {}
        flags = optional.unbounded(family, self.likelihood.e_step(self.estimate).statistics)
        is_used = self.estimate.roots[: self.estimate.k, None] != 0
        return {name: own & is_used for name, own in flags.items()}

    @cached_property
    def _infinite_lines(self) -> list[int]:
        def is_infinite(entry: Entry, c: int) -> bool:
            flags = self.unbounded.get(entry.parameter)
            return c in entry.infinite_in or (flags is not None and bool(flags[c, *entry.place]))

        pairs = zip(self.lines.entries, self.lines.components, strict=True)
        return [line for line, (entry, c) in enumerate(pairs) if is_infinite(entry, c)]

    def separation(self) -> Iterator[Diagnostic]:
        """A diagnostic for each parameter that has ``unbounded`` coefficients."""
        for parameter, flags in self.unbounded.items():
            if not flags.any():
                continue
            entries = (entry for entry in self.lines.entries if entry.parameter == parameter)
            terms = [*dict.fromkeys(e.column for e in entries if flags.T[e.place].any())]
            # An intercept only follows the terms that separate, so it is named only by itself.
            terms = [term for term in terms if term != "Intercept"] or terms
            components = np.flatnonzero(flags.any(axis=1)).tolist()
            text = (
                f"separation: the data put no bound on the {parameter} of "
                f"{', '.join(map(str, terms))} in component(s) {components}, so those estimates "
                "are arbitrary and get no interval. Such a term predicts an outcome without error, "
                "or the component has no rows that show its effect: leave it out, join levels or "
                "take fewer components"
            )
            yield Diagnostic(Kind.SEPARATION, text, tuple(terms))

    def _with_cautions(self, errors: Errors) -> Errors:
        """The errors, blanked for tiny components and infinite estimates, with notes on why.

        Both methods learn a spread from a component's own rows, so it must have some.
        """
        rows = self._expected_rows[: self.estimate.k]
        notes = [errors.reason]
        small = np.flatnonzero((rows >= NO_SPREAD) & (rows < _FEW_ROWS)).tolist()
        if small:
            notes.append(
                f"component(s) {small} hold under {_FEW_ROWS} rows, so their intervals may "
                "be too narrow"
            )
        tiny = np.flatnonzero(rows < NO_SPREAD).tolist()
        if tiny:
            notes.append(f"component(s) {tiny} hold two rows or fewer, and get no errors")
        is_blank = self._rows_behind < NO_SPREAD
        if (rows == 0).any():
            notes.append("the weights get none, since a spare component could share any of them")
            is_blank[: len(self.estimate.roots)] = True
        infinite = self._infinite_lines
        if infinite:
            notes.append(
                f"{len(infinite)} estimate(s), such as {self.lines.name(infinite[0])}, stand for "
                "infinity because of separation, and get no errors"
            )
            is_blank[infinite] = True
        stderr = np.where(is_blank, np.nan, errors.stderr)
        bounds = None if errors.bounds is None else np.where(is_blank, np.nan, errors.bounds)
        covariance = errors.covariance
        if covariance is not None:
            factors = np.where(is_blank, np.nan, 1)[self.lines.of_coefficients]
            covariance = covariance * factors[:, None] * factors[..., None]
        reason = "; ".join(notes)
        return errors._replace(reason=reason, stderr=stderr, bounds=bounds, covariance=covariance)

    def _lines_on_boundary(self) -> list[int]:
        """The lines whose estimates lie on a limit of their range, and are free to leave it."""
        x = self.lines.estimates
        low, high = self.lines.limits
        on_limit = (x == low) | ((high == 1) & (np.minimum(x, 1 - x) < _AT_LIMIT))
        if len(self.estimate.roots) == 1:
            on_limit[0] = False  # A single weight cannot be anything but 1.
        return list(np.flatnonzero(on_limit & (low < high)))

    # The sandwich.

    def sandwich(self, forced: bool = False) -> Errors:
        """H⁻¹DH⁻¹, by the delta method. Where it fails, the method that is named is "bootstrap".

        If ``forced``, it is given wherever it exists.
        """
        reason = self.why_no_errors()
        if reason:
            return self._no_errors(reason)
        reason = self.why_no_information() or self._why_on_boundary()
        if reason:
            return self._needs_bootstrap(reason)

        expansion = expand(self.likelihood, self.estimate)
        n_coordinates = self.likelihood.family.n_parameters(self.estimate.k)
        if self.likelihood.has_noise and not self.likelihood.is_bounded:
            n_coordinates -= 1  # The volume of the noise is a parameter, but no coordinate.
        if len(expansion.H) < n_coordinates:
            return self._needs_bootstrap(
                "a threshold, a dispersion or the degrees of freedom lie on the boundary"
            )
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(expansion.H))
        if not eigenvalues.min(initial=1) > SINGULAR:
            return self._needs_bootstrap(
                "the information is singular: some combination of the parameters is not fixed"
            )

        errors, uses_model = self._delta_method(expansion, eigenvalues, eigenvectors)
        weakest_share = self._weakest_share(expansion, eigenvalues, eigenvectors)
        doubt = self._doubt(errors.stderr, weakest_share)
        if doubt and not forced:
            return self._needs_bootstrap(doubt)
        reason = (
            f"it was asked for, but {doubt}" if doubt else "the fit is regular, and on no boundary"
        )
        if uses_model:
            reason += "; some errors are those of H⁻¹ alone, since the rows show too little spread"
        return self._with_cautions(errors._replace(reason=reason))

    def why_no_information(self) -> str | None:
        """Why H cannot be had, or would not describe the fit."""
        if self.likelihood.is_regularised:
            return "the variances are held off zero, and H does not allow for that"
        count = self.likelihood.family.n_parameters(self.estimate.k)
        if count > MAX_PARAMETERS:
            return f"H takes at most {MAX_PARAMETERS:,} parameters, and the fit has {count:,}"
        return None

    def _why_on_boundary(self) -> str | None:
        on_boundary = self._lines_on_boundary()
        if on_boundary:
            name, value = self.lines.name(on_boundary[0]), self.lines.estimates[on_boundary[0]]
            return f"{name} lies on the boundary, at {value:.0f}"
        return None

    def _delta_method(
        self, expansion: Expansion, eigenvalues: Array, eigenvectors: Array
    ) -> tuple[Errors, bool]:
        """√(gᵀH⁻¹DH⁻¹g) for each line's gradient g, and whether √(gᵀH⁻¹g) replaced any."""
        gradients = np.zeros((len(eigenvalues), len(self.lines.entries)))
        for i, step in enumerate(_STEP * np.eye(len(eigenvalues))):
            above = self.lines.values(expansion.moved(step))
            below = self.lines.values(expansion.moved(-step))
            gradients[i] = (above - below) / (2 * _STEP)
        units = np.abs(gradients).max(axis=0, initial=0) + 1e-300  # They keep the squares in range.
        gradients /= units
        influence = (eigenvectors / eigenvalues) @ (eigenvectors.T @ gradients)
        spread = expansion.D @ influence
        robust, modelled = ((influence * each).sum(axis=0).clip(0) for each in (spread, gradients))
        is_too_small = self.likelihood.is_bounded & (robust < _LEAST_OF_MODEL * modelled)
        stderr = units * np.sqrt(np.where(is_too_small, modelled, robust))
        n_weights = len(self.estimate.roots)
        stderr[:n_weights] = np.hypot(stderr[:n_weights], self._errors_from_covariates())

        blocks = []
        for own in self.lines.of_coefficients:
            middle = gradients if is_too_small[own].any() else spread
            blocks.append((influence[:, own] * units[own]).T @ (middle[:, own] * units[own]))
        covariance = np.array(blocks) if self.lines.of_coefficients.size else None
        # A row with extreme covariates pulls the fit to itself, and so hides from the sandwich the
        # variance that it brings. So a coefficient's interval is never narrower than H⁻¹ makes it.
        of_covariates = [each.parameter in (COEFFICIENT, LOG_ODDS) for each in self.lines.entries]
        least = units * np.sqrt(modelled) * of_covariates if any(of_covariates) else None
        errors = Errors("sandwich", "", stderr, None, self._rows_behind, covariance, least)
        return errors, bool(is_too_small.any())

    def _errors_from_covariates(self) -> Array:
        """With a logit a weight is a mean over the units' covariates, which are a sample too."""
        sample = self.likelihood.sample
        deviations = chances(sample.family, sample.values, self.estimate) - self.estimate.weights
        squares = sample.repeats if sample.squares is None else sample.squares
        return np.asarray(np.sqrt(squares @ deviations**2) / sample.n)

    def _weakest_share(
        self, expansion: Expansion, eigenvalues: Array, eigenvectors: Array
    ) -> float:
        """The least share of the information of known labels that any weak direction of H keeps.

        Correlated columns make H weak too, and do no harm. So the information that the labels would
        add, 4 Σ ∂√r ∂√rᵀ, is computed along axes on which H is the identity.
        """
        family, sample = self.likelihood.family, self.likelihood.sample
        is_weak = eigenvalues < min(_WEAK_SHARE, _ENOUGH_LABELLED_ROWS / sample.n)
        if not is_weak.any():
            return 1
        axes = (eigenvectors[:, is_weak] / np.sqrt(eigenvalues[is_weak])).T
        moved = [expansion.moved(TINY_STEP * axis) for axis in axes]
        missing = np.zeros((len(moved), len(moved)))
        for start in range(0, len(sample.repeats), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            each = [
                per_row("responsibilities", family, sample.values[rows], estimate, 1)
                for estimate in (self.estimate, *moved)
            ]
            roots = np.sqrt(each * sample.repeats[rows, None]).reshape(len(each), -1)
            slopes = 2 * (roots[1:] - roots[0]) / TINY_STEP
            missing += slopes @ slopes.T
        return float(1 / (1 + np.linalg.eigvalsh(missing)[-1]))

    def _doubt(self, stderr: Array, weakest_share: float) -> str | None:
        """Why the sandwich's intervals would cover badly, although it exists."""
        information = weakest_share * self.likelihood.sample.n
        if weakest_share < _WEAK_SHARE and information < _ENOUGH_LABELLED_ROWS:
            return (
                "the information is nearly singular: the components overlap so much that some "
                f"combination of the parameters has that of {information:.2g} labelled rows"
            )
        room = np.abs(self.lines.limits - self.lines.estimates).min(axis=0)
        near = np.flatnonzero(room < _NEAR_LIMIT * stderr).tolist()
        if near:
            return f"{self.lines.name(near[0])} lies within half a standard error of the boundary"
        return None

    # The bootstrap.

    def _resample(self, rng: np.random.Generator) -> Likelihood:
        """Each observed row is equally likely to be drawn, and keeps its design weight."""
        sample = self.likelihood.sample
        weights = np.ones(len(sample.repeats))
        if sample.squares is not None:
            weights = (sample.squares / sample.repeats).clip(1e-100)
        n_rows = sample.repeats / weights
        repeats = weights * rng.multinomial(max(round(n_rows.sum()), 1), n_rows / n_rows.sum())
        drawn = sample.with_rows(sample.values[repeats > 0], repeats[repeats > 0])
        return replace(self.likelihood, sample=drawn, n_threads=1)

    def _refitted(self, resample: Likelihood, start: Estimate) -> Array | None:
        """The number on each line in the fit to a resample, or None if that is degenerate."""
        maxima = climb(resample, [start], TOL)
        if not maxima:
            return None
        estimate = maxima[0]
        statistics = resample.e_step(estimate).statistics
        on_boundary = optional.on_boundary(resample.family, estimate.theta, statistics)
        estimate = estimate._replace(theta=next(on_boundary, estimate.theta))
        is_empty = self.likelihood.sample.n * estimate.weights < _EMPTY
        return np.where(self.lines.of_components(is_empty), np.nan, self.lines.values(estimate))

    def _for_no_events(self, bounds: Array, level: float) -> Array:
        """The bounds, widened since no resample can show an event that never happened.

        An interval reaches at least as far as the exact one for no event in the component's
        expected trials or exposure.
        """
        most_events = -np.log((1 - level) / 2)
        statistics = self.likelihood.e_step(self.estimate).statistics
        exposures = optional.exposures(self.likelihood.family, statistics)
        for i, (entry, c) in enumerate(zip(self.lines.entries, self.lines.components, strict=True)):
            if entry.parameter not in exposures:
                continue
            exposure = exposures[entry.parameter][c]  # One number may serve all the columns.
            rate = most_events / max(exposure[entry.place[0] % len(exposure)], 1e-300)
            if entry.limits == POSITIVE:
                bounds[1, i] = max(bounds[1, i], rate)
            elif entry.limits == SHARE:
                bounds[0, i] = min(bounds[0, i], np.exp(-rate))
                bounds[1, i] = max(bounds[1, i], -np.expm1(-rate))
        return bounds

    def bootstrap(
        self, reason: str, count: int, level: float, rng: np.random.Generator, report: Report
    ) -> Errors:
        """Percentile intervals from ``count`` resamples.

        Every fit starts from this one, so that its components keep their order.
        """
        why_not = self.why_no_errors()
        if why_not:
            return self._no_errors(why_not)
        start = self.estimate
        if self._lines_on_boundary():
            start = lifted_off_boundary(self.likelihood, start)
        fits = []
        resamples = (self._resample(rng) for _ in range(count))
        refit = partial(self._refitted, start=start)
        for done, values in enumerate(in_order(refit, resamples, self.likelihood.n_threads)):
            if values is not None:
                fits.append(values)
            report(f"{done + 1} of {count} resamples")
        n_degenerate = count - len(fits)
        if n_degenerate:
            reason += f"; the fits to {n_degenerate} of {count} resamples were degenerate"
        if n_degenerate > count / 2:
            return self._no_errors(reason)

        stderr, bounds = _spread_and_percentiles(np.array(fits), level)
        # An interval always holds its estimate.
        estimates = self.lines.estimates
        bounds = np.array([np.minimum(bounds[0], estimates), np.maximum(bounds[1], estimates)])
        bounds = self._for_no_events(bounds, level)
        covariance = _covariances(np.array(fits), self.lines.of_coefficients)
        errors = Errors("bootstrap", reason, stderr, bounds, self._rows_behind, covariance)
        return self._with_cautions(errors)


def _covariances(table: Array, sets: NDArray[np.intp]) -> Array | None:
    """That of each set of the columns, over the rows in which the whole set is finite."""
    if not sets.size:
        return None
    covariances = np.full((*sets.shape, sets.shape[1]), np.nan)
    for c, own in enumerate(sets):
        rows = table[np.isfinite(table[:, own]).all(axis=1)][:, own]
        if len(rows) > 1:
            covariances[c] = np.cov(rows.T)
    return covariances


def _spread_and_percentiles(table: Array, level: float) -> tuple[Array, Array]:
    """Each column's standard deviation and interval, which are NaN without two finite values."""
    stderr = np.full(table.shape[1], np.nan)
    bounds = np.full((2, table.shape[1]), np.nan)
    seen = np.isfinite(table).sum(axis=0) > 1
    units = np.nanmax(np.abs(table[:, seen]), axis=0) + 1e-300  # They keep the squares in range.
    stderr[seen] = units * np.nanstd(table[:, seen] / units, axis=0, ddof=1)
    tails = (1 - level) / 2, (1 + level) / 2
    bounds[:, seen] = np.nanquantile(table[:, seen], tails, axis=0, method="weibull")
    return stderr, bounds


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
        maxima = climb(self.likelihood, [self.estimate], TOL)
        centre = maxima[0] if maxima else self.estimate
        near = FittedRows(self.likelihood, centre, self.is_maximum, is_any_size=False)
        rows = len(self.likelihood.sample.repeats)
        reason += f"; the resamples have the data's size, but are drawn from {rows:,} of its rows"
        found = near.bootstrap(reason, count, level, rng, report)
        if found.bounds is None:
            return found
        shifted = found.bounds + self.lines.estimates - near.lines.estimates
        return found._replace(bounds=shifted.clip(*self.lines.limits))
