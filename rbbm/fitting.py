"""From a data set to a fitted mixture. This file is the outline of the whole fit.

    dataset = prepare(X, weights, known)          data/dataset.py
    encoded = encode_for(dataset, settings)       mixture/encoding.py
    fit = fit_mixture(encoded, settings)

``fit_mixture`` finds the maximum of the likelihood for each candidate, which is a number of
components and, for Gaussians, a covariance model. A criterion then chooses among the candidates.
``selection/choice.py`` applies the criterion, ``mixture/sweep.py`` decides which candidates to try,
and ``mixture/search.py`` finds the maximum of each. ``fit_with_strays`` wraps that for the
default Gaussian, and ``fit_from`` climbs from a start of the user's own.

In a message, a name in braces stands for a setting, which Python and the command line each spell in
their own way (``diagnostics.py``).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from rbbm._progress import Report, silent
from rbbm.data.dataset import Dataset
from rbbm.diagnostics import Diagnostic, Kind, Message, error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.names import FamilyLike, family_of
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import check_count
from rbbm.kernels.weights import Meaning
from rbbm.mixture import limits, nonparametric, strays
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.encoding import Encoded, encode
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.logit import Logit
from rbbm.mixture.membership import Membership
from rbbm.mixture.prediction import Predictor, Unseen
from rbbm.mixture.result import Bound, MixtureFit, Record
from rbbm.mixture.sample import Sample
from rbbm.mixture.stream import Stream
from rbbm.mixture.uncertainty import FittedRows, SampleOfStream
from rbbm.selection import choice, initialised, streamed
from rbbm.selection.sizes import Decision, Request, Sizes, compare_sizes

Size = int | Literal["any"] | None
"""A number of components, or None to choose it, or "any" for the nonparametric maximum likelihood
estimate of the mixing distribution, which only families with a bounded density have.
"""


class Settings(NamedTuple):
    """What the user asked for. ``rbbm.Mixture`` describes each."""

    family: FamilyLike | None = None  # None is the Gaussian.
    n_components: Size = None
    criterion: str = "auto"
    max_components: int | None = None
    membership: str | None = None

    @property
    def is_automatic(self) -> bool:
        """Whether the family is still to be chosen from the columns (``data/roles.py``)."""
        return isinstance(self.family, str) and self.family == "auto"

    @property
    def model_family(self) -> Family:
        return family_of("gaussian" if self.family is None or self.is_automatic else self.family)

    @property
    def logit(self) -> Logit | None:
        return None if self.membership is None else Logit.of(self.membership)

    def checked(self) -> "Settings":
        """The same settings with their counts as integers. Refuses any that is invalid."""
        k, most = self.n_components, self.max_components
        if isinstance(k, str):
            if k != "any":
                raise error("{n_components} must be a number, None or 'any', not {k!r}", k=k)
        elif k is not None:
            k = check_count(k, "n_components")
            limits.check_components(k)
        if most is not None:
            most = check_count(most, "max_components")
        if self.criterion not in choice.CRITERIA:
            raise error(
                "{criterion} must be one of {known}, not {given!r}",
                known=choice.CRITERIA,
                given=self.criterion,
            )
        return self._replace(n_components=k, max_components=most)


class Layout(NamedTuple):
    """What a fit keeps of its data set, apart from the rows."""

    names: tuple[Hashable, ...]
    named: bool
    n_threads: int | None

    @classmethod
    def of(cls, dataset: Dataset) -> "Layout":
        return cls(dataset.names, dataset.named, dataset.n_threads)


def encode_for(
    dataset: Dataset,
    settings: Settings,
    columns: Sequence[Hashable] | None = None,
    membership: Membership | None = None,
) -> Encoded:
    """The rows as numbers for the family's kernel: held in memory if they fit, or else streamed."""
    if settings.is_automatic:
        raise error("this estimator does not choose its family: name one in the place of 'auto'")
    # Some settings cannot do with sums over blocks of rows. An error names the one that cannot.
    family, needs_all_rows = settings.model_family, None
    if settings.checked().n_components == "any":
        needs_all_rows = Message("{any_size}")
    elif settings.criterion not in streamed.CRITERIA:
        needs_all_rows = Message("{this_criterion}", name=settings.criterion)
    membership = membership or settings.logit
    return encode(dataset, family, columns=columns, membership=membership, held_for=needs_all_rows)


def _check_size(encoded: Encoded, k: Size) -> None:
    """Refuse a model that is too large, or a choice that depends on an unknown n."""
    family, meaning = encoded.family, encoded.rows.meaning
    if k == "any" and optional.is_separable(family):
        raise error("{any_size} is not for a model with covariates: give a number, or {no_size}")
    if k is None:
        meaning.require_n("the choice of the number of components")
    elif k != "any":
        limits.check_numbers(family, k)
        if meaning is Meaning.FRACTIONS and _penalties_differ(family, k):
            meaning.require_n("the choice of the covariance model")


def _penalties_differ(family: Family, k: int) -> bool:
    """Whether the covariance models to be compared have different numbers of parameters."""
    main, secondary = optional.variants(family)
    return len({model.n_parameters(k) for model in main + secondary}) > 1


@serial_blas
def fit_mixture(encoded: Encoded, settings: Settings, report: Report = silent) -> MixtureFit:
    """The best candidate. BLAS is held to one thread, so that the threads change no result."""
    settings = settings.checked()
    k, criterion, most = settings.n_components, settings.criterion, settings.max_components
    _check_size(encoded, k)
    rows, layout = encoded.rows, Layout.of(encoded.dataset)
    if isinstance(rows, Stream):
        assert k != "any"
        return _finished(layout, rows, streamed.of_stream(rows, k, most, criterion, report))
    likelihood = Likelihood(rows.family, rows, layout.n_threads)
    if k == "any":
        found, gap = nonparametric.of_any_size(likelihood, most, report)
        return _finished(layout, rows, found, Bound(gap.value, gap.is_proven))
    if k is None:
        return _finished(layout, rows, choice.of_best_size(likelihood, most, criterion, report))
    return _finished(layout, rows, choice.of_size(likelihood, k, criterion, report))


def fit_with_strays(
    encoded: Encoded, settings: Settings, report: Report = silent
) -> tuple[MixtureFit, Encoded]:
    """``fit_mixture``, with a uniform component if some rows are stray (``mixture/strays.py``).

    The rows come back as the fit's family encodes them.
    """
    if not strays.may_have_strays(encoded.family, is_size_given=settings.n_components is not None):
        return fit_mixture(encoded, settings, report), encoded
    n = encoded.rows.n
    if not strays.has_wild_cells(encoded.family):
        fit = fit_mixture(encoded, settings, report)
        # A size that was asked for may need a component of one row, as on a handful of rows.
        if settings.n_components is not None or not strays.shows_strays(fit, n):
            return fit, encoded

    # Both of these fits forbid a component of one row. The BIC decides between them, and the
    # uniform component stays only if it is clearly better than none.
    with_noise = strays.allowing_for_strays(encoded, noise=True)
    without_noise = strays.allowing_for_strays(encoded, noise=False)
    noisy, plain = (fit_mixture(rows, settings, report) for rows in (with_noise, without_noise))
    penalty = (noisy.n_parameters - plain.n_parameters) / 2 * math.log(n)
    if noisy.log_likelihood - plain.log_likelihood > penalty + strays.CLEAR_GAIN:
        return _with_diagnostic_of_strays(noisy, n), with_noise
    return plain, without_noise


def _with_diagnostic_of_strays(fit: MixtureFit, n: float) -> MixtureFit:
    return replace(fit, diagnostics=(*fit.diagnostics, strays.diagnostic(n * fit.noise_weight)))


@serial_blas
def fit_from(encoded: Encoded, settings: Settings, start: initialised.Start) -> MixtureFit:
    """The local maximum that a start of the user's own leads to."""
    settings = settings.checked()
    k = settings.n_components
    if k not in (None, start.k):
        raise error("{n_components} is {k!r}, but {init} has {found}", k=k, found=start.k)
    limits.check_components(start.k)
    _check_size(encoded, start.k)
    had_noise = start.family is not None and optional.has_noise(start.family)
    family = encoded.family
    has_strays = strays.may_have_strays(family) and (had_noise or strays.has_wild_cells(family))
    if has_strays:
        encoded = strays.allowing_for_strays(encoded, noise=True)
    found = initialised.climbed(encoded, start, settings.criterion)
    fit = _finished(Layout.of(encoded.dataset), encoded.rows, found)
    if has_strays and encoded.rows.n * fit.noise_weight > 0.5:  # That rounds to at least one row.
        return _with_diagnostic_of_strays(fit, encoded.rows.n)
    return fit


def fit_sizes(
    dataset: Dataset, settings: Settings, request: Request, rng: np.random.Generator
) -> tuple[Sizes, Decision, Encoded]:
    """The maximum of every size, for a table of them all."""
    encoded = encode(
        dataset, settings.model_family, membership=settings.logit, held_for="a table of sizes"
    )
    limits.check_components(request.most)
    limits.check_numbers(encoded.family, request.most)
    if not strays.may_have_strays(encoded.family):
        return *_compared(encoded, request, rng), encoded
    if not strays.has_wild_cells(encoded.family):
        sizes, decision = _compared(encoded, request, rng)
        if not strays.has_lone_row(sizes.fits[decision.best - 1].estimate.weights, encoded.rows.n):
            return sizes, decision, encoded

    # The table is of the family with which a fit of these rows would deal with the stray ones.
    fit, encoded = fit_with_strays(encoded, settings._replace(max_components=request.most))
    sizes, decision = _compared(encoded, request, rng)
    told = [each for each in fit.diagnostics if each.kind is Kind.STRAY_ROWS]
    return sizes, replace(decision, diagnostics=[*decision.diagnostics, *told]), encoded


def _compared(
    encoded: Encoded, request: Request, rng: np.random.Generator
) -> tuple[Sizes, Decision]:
    assert isinstance(encoded.rows, Sample)
    likelihood = Likelihood(encoded.family, encoded.rows, encoded.dataset.n_threads)
    return compare_sizes(likelihood, request, rng)


@serial_blas
def fit_of_size(layout: Layout, sizes: Sizes, k: int) -> MixtureFit:
    """One row of that table, as a fit of its own."""
    best, sample = sizes.fits[k - 1], sizes.likelihood.sample
    diagnostics = choice.doubts_of_given_size(sample, k, best.k)
    found = Choice(best, Comparison("bic", ({},), [best]), diagnostics, k - best.k)
    return _finished(layout, sample, found)


def _finished(
    layout: Layout, data: Sample | Stream, found: Choice, bound: Bound | None = None
) -> MixtureFit:
    """The chosen candidate, with what predictions and standard errors need of the data.

    Only the maximum over all sizes has a ``bound``, on what any other mixture could gain over it.
    """
    best, is_any_size = found.best, bound is not None
    # If fewer components fit as well as the number that was asked for, the rest get the weight 0.
    family, estimate = best.family, best.estimate.padded(found.n_spare)

    # The fit keeps all the distinct rows, or for a stream those on which it was searched. It takes
    # a copy of the sample, which leaves behind the large arrays that the search has cached on it.
    sample = best.likelihood.sample if isinstance(data, Stream) else data
    kept = Likelihood(family, replace(sample), layout.n_threads)
    source: Candidate | Record
    if isinstance(data, Stream):
        # The fit must not refer to the stream, so whatever takes all the rows is computed now.
        on_all = FittedRows(best.likelihood, estimate, best.is_maximum, is_any_size)
        source = Record(best.nic, on_all.sandwich(), on_all.sandwich(forced=True))
        rows: FittedRows = SampleOfStream(kept, estimate, best.is_maximum, is_any_size)
    else:
        source = best
        rows = FittedRows(kept, estimate, best.is_maximum, is_any_size)

    unseen = _unseen(kept, estimate)
    return MixtureFit(
        predictor=Predictor(family, estimate, layout.names, layout.named, unseen, layout.n_threads),
        # This is the full log-likelihood. The unit is 1, unless fractional weights were rescaled.
        log_likelihood=float(best.log_likelihood * best.likelihood.sample.unit),
        converged=best.estimate.converged,
        comparison=found.comparison,
        diagnostics=(*_diagnostics(data, found, estimate), *rows.separation()),
        is_any_size=is_any_size,
        source=source,
        rows=rows,
        known_bound=bound,
    )


def _unseen(likelihood: Likelihood, estimate: Estimate) -> Unseen:
    """The parameters for scoring a new row that a probability or a rate of 0 would rule out."""
    theta = estimate.theta
    if optional.has_discrete_part(likelihood.family):
        statistics = likelihood.e_step(estimate).statistics
        theta = optional.off_boundary(likelihood.family, theta, statistics)
    return Unseen(theta, likelihood.sample.n)


def _diagnostics(
    data: Sample | Stream, found: Choice, estimate: Estimate
) -> tuple[Diagnostic, ...]:
    """Those of the family, of the choice among the candidates, and of the convergence."""
    if isinstance(data, Stream):  # The rows that were drawn from it stand in for all the rows.
        data = data.sample(data.drawn, n=len(data.drawn.repeats))
    family = found.best.family
    diagnostics = [*optional.diagnostics(family, data.values, estimate.theta)]
    diagnostics += found.diagnostics
    if not found.best.estimate.converged:
        diagnostics.append(Diagnostic(Kind.NOT_CONVERGED, "the fit stopped short of its maximum"))
    return tuple(diagnostics)
