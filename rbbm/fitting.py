"""From a data set to a fitted mixture. This file is the outline of the whole fit.

    dataset = prepare(X, weights, known)          data/dataset.py
    encoded = encode_for(dataset, settings)       mixture/encoding.py
    fit = fit_mixture(encoded, settings)

``fit_mixture`` finds the maximum of the likelihood for each candidate, which is a number of
components and, for Gaussians, a covariance model. A criterion then chooses among the candidates.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from rbbm._progress import Report, silent
from rbbm.data.dataset import Dataset
from rbbm.diagnostics import Diagnostic, Kind, Message, error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.names import FamilyLike, family_of
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import check_count
from rbbm.mixture import limits, nonparametric
from rbbm.mixture.candidates import Choice, Comparison
from rbbm.mixture.encoding import Encoded, encode
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.membership import Membership
from rbbm.mixture.prediction import Predictor, Unseen
from rbbm.mixture.result import Bound, MixtureFit, Record
from rbbm.mixture.sample import Sample
from rbbm.mixture.stream import Stream
from rbbm.mixture.uncertainty import FittedRows, SampleOfStream
from rbbm.selection import choice, streamed
from rbbm.selection.sizes import Decision, Request, Sizes, compare_sizes

Size = int | Literal["any"] | None
"""A number of components; "any" for the maximum over all sizes; or None to choose the number."""


class Settings(NamedTuple):
    """What the user asked for. ``rbbm.Mixture`` describes each."""

    family: FamilyLike | None = None  # None is the Gaussian.
    n_components: Size = None
    criterion: str = "auto"
    max_components: int | None = None

    @property
    def model_family(self) -> Family:
        return family_of("gaussian" if self.family is None else self.family)

    def checked(self) -> "Settings":
        k: Any = self.n_components
        if isinstance(k, str) and k != "any":
            raise error("{n_components} must be a number, None or 'any', not {k!r}", k=k)
        if k is not None and k != "any":
            limits.check_components(k := check_count(k, "n_components"))
        most = self.max_components
        most = None if most is None else check_count(most, "max_components")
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
    """Some settings cannot do with sums over blocks of rows, and need all of them in memory."""
    family, task = settings.model_family, None
    if settings.checked().n_components == "any":
        task = Message("{any_size}")
    elif settings.criterion not in streamed.CRITERIA:
        task = Message("{this_criterion}", name=settings.criterion)
    return encode(dataset, family, columns=columns, membership=membership, held_for=task)


def _check_size(encoded: Encoded, k: Size) -> None:
    """Refuse a model that is too large, or a choice that depends on an unknown n."""
    family, meaning = encoded.family, encoded.rows.meaning
    if k is None:
        meaning.require_size("the choice of the number of components")
    elif k != "any":
        limits.check_numbers(family, k)
        if len({each.n_parameters(k) for each in chain(*optional.variants(family))}) > 1:
            meaning.require_size("the choice of the covariance model")


@serial_blas
def fit_mixture(encoded: Encoded, settings: Settings, report: Report = silent) -> MixtureFit:
    _, k, criterion, most = settings.checked()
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


def fit_sizes(
    dataset: Dataset, settings: Settings, request: Request, rng: np.random.Generator
) -> tuple[Sizes, Decision, Encoded]:
    """The maximum of every size, for a table of them all."""
    encoded = encode(dataset, settings.model_family, held_for="a table of sizes")
    assert isinstance(encoded.rows, Sample)
    limits.check_components(request.most)
    limits.check_numbers(encoded.family, request.most)
    likelihood = Likelihood(encoded.family, encoded.rows, dataset.n_threads)
    return *compare_sizes(likelihood, request, rng), encoded


@serial_blas
def fit_of_size(layout: Layout, sizes: Sizes, k: int) -> MixtureFit:
    """One row of that table, as a fit of its own."""
    best, sample = sizes.fits[k - 1], sizes.likelihood.sample
    diagnostics = choice.doubts_of_given_size(sample, k, best.k)
    found = Choice(best, Comparison("bic", ({},), [best]), diagnostics, k - best.k)
    return _finished(layout, sample, found)


def _finished(
    layout: Layout, data: Sample | Stream, found: Choice, of_any_size: Bound | None = None
) -> MixtureFit:
    """The chosen candidate, with what predictions and standard errors need of the data."""
    best = found.best
    family, estimate = best.family, best.estimate.padded(found.n_spare)
    about = estimate, best.is_maximum, of_any_size is not None
    source: Any = best
    if isinstance(data, Stream):
        # The fit must not refer to the stream, so whatever takes all the rows is computed now.
        on_all = FittedRows(best.likelihood, *about)
        source = Record(best.nic, on_all.sandwich(), on_all.sandwich(forced=True))
        kept = Likelihood(family, replace(best.likelihood.sample), layout.n_threads)
        rows: FittedRows = SampleOfStream(kept, *about)
        sample = data.sample(data.drawn, len(data.drawn.repeats))
    else:
        sample = data
        rows = FittedRows(Likelihood(family, replace(sample), layout.n_threads), *about)

    diagnostics = [*optional.diagnostics(family, sample.values, sample.repeats, estimate.theta)]
    diagnostics += found.diagnostics
    if not best.estimate.converged:
        diagnostics.append(Diagnostic(Kind.NOT_CONVERGED, "the fit stopped short of its maximum"))

    theta = estimate.theta
    if optional.has_discrete_part(family):
        theta = optional.off_boundary(family, theta, rows.likelihood.e_step(estimate).statistics)
    unseen = Unseen(theta, rows.likelihood.sample.n)
    return MixtureFit(
        Predictor(family, estimate, layout.names, layout.named, unseen, layout.n_threads),
        float(best.log_likelihood * best.likelihood.sample.unit),
        best.estimate.converged,
        found.comparison,
        tuple(diagnostics),
        of_any_size is not None,
        source,
        rows,
        of_any_size,
    )
