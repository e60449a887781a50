"""The maximum of every size up to a limit, with all the criteria side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm._progress import Report, progress_bar, silent
from rbbm._text import counted
from rbbm.diagnostics import Diagnostic, InputError, Kind, error
from rbbm.families import optional
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.kernels.weights import Meaning
from rbbm.mixture.candidates import Candidate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.series import best_fits
from rbbm.mixture.sweep import Sweep
from rbbm.sampling.evidence import Evidence
from rbbm.selection import choice
from rbbm.selection.coefficients import Coefficients, Triangle, singular_bics
from rbbm.selection.integrals import COLUMNS, Integrals
from rbbm.selection.overdispersion import overdispersion
from rbbm.selection.stepwise import FitSequence, chosen_size

# With this many columns or more, a spare component gains more than the singular BIC charges for it.
_MANY_COLUMNS = 5
# The sampler's work is the cells times the components of all sizes. This much takes some minutes.
_SAMPLER_BUDGET = 200_000


class Request(NamedTuple):
    """What the user asked of the table of sizes."""

    most: int  # The largest size.
    criteria: Sequence[str]  # The first chooses.
    is_default: bool  # If the user left those open, the sampler is run only where it is quick.
    n_particles: int | None = None
    progress: bool = False


def checked_criteria(criteria: str | Sequence[str]) -> list[str]:
    asked = [criteria] if isinstance(criteria, str) else list(criteria)
    if not asked or not set(asked) <= set(choice.CRITERIA):
        known = ", ".join(choice.CRITERIA)
        raise error(
            "{criteria} must be some of {known}, not {given!r}", known=known, given=criteria
        )
    return asked


def _bounded_maxima(likelihood: Likelihood, most: int, report: Report) -> list[Candidate]:
    """Once more components add nothing, the last fit stands for the larger sizes too."""
    fits = []
    for estimate in islice(best_fits(likelihood), most):
        fits.append(Candidate(likelihood, estimate))
        report(f"fitted {len(fits)}")
    while len(fits) < most:
        fits.append(fits[-1])
        report(f"fitted {len(fits)}")
    return fits


def _unbounded_maxima(likelihood: Likelihood, most: int, report: Report) -> list[Candidate]:
    """All have the covariance model that the BIC prefers, so that the sizes are nested.

    Each is the better of two searches: the one for that size alone, and growth from the size
    before. Where both fall short of the size before, that fit stands for this size too. The list
    ends before the first size at which every fit is degenerate.
    """
    main_models, _ = optional.variants(likelihood.family)
    if len(main_models) > 1:
        chosen = choice.of_best_size(likelihood, most, "auto", silent).best.family
        likelihood = replace(likelihood, family=optional.regularised(chosen, False) or chosen)
    grown = best_fits(likelihood)
    fits: list[Candidate] = []
    for k in range(1, min(most, len(likelihood.sample.repeats)) + 1):
        found = [Candidate(likelihood, estimate) for estimate in islice(grown, 1)]
        found += Sweep(likelihood, range(k, k + 1), "bic", silent).run()[:1]
        if not found:
            break
        fits.append(max([*fits[-1:], *found], key=lambda fit: fit.log_likelihood))
        report(f"fitted {k}")
    if not fits:
        raise InputError("every fit is degenerate, even that of one component")
    return fits


@dataclass(frozen=True, eq=False)
class Sizes:
    """The fits and their criteria. Entry k − 1 of each sequence is for k components."""

    likelihood: Likelihood
    fits: list[Candidate]
    integrals: Integrals | None = None  # The evidence and WBIC are computed when first read.
    seeds: Sequence[int] = ()
    progress: bool = False

    @cached_property
    def log_likelihoods(self) -> Array:
        return np.array([fit.log_likelihood for fit in self.fits])

    @cached_property
    def _coefficients(self) -> Coefficients:
        return Coefficients(self.likelihood)

    @cached_property
    def coefficients(self) -> Triangle:
        return self._coefficients.triangle([fit.estimate for fit in self.fits])

    @cached_property
    def unidentified(self) -> list[str | None]:
        """The reason, where the data cannot determine that size."""
        return [self.likelihood.sample.unidentified(k + 1) for k in range(len(self.fits))]

    @cached_property
    def repeated(self) -> NDArray[np.bool_]:
        """Whether each size adds no dimension and no likelihood to the one before.

        It is then the same model under another prior, and so it is never chosen.
        """
        dimensions = [self._coefficients.dimension(k + 1) for k in range(len(self.fits))]
        return np.append(False, (np.diff(dimensions) == 0) & (np.diff(self.log_likelihoods) == 0))

    @cached_property
    @serial_blas
    def estimates(self) -> dict[str, tuple[Evidence, ...]]:
        if self.integrals is None:
            return {}
        each = []
        with progress_bar(self.progress, "Integrating", len(self.seeds)) as report:
            for k, seed in enumerate(self.seeds, 1):
                each.append(self.integrals.at(k, seed))
                report(counted(k, "component"))
        return {name: tuple(found[name] for found in each) for name in self.integrals.names}

    @serial_blas
    def scores(self, criterion: str) -> Array:
        """On the scale of the log-likelihood, and larger is better."""
        family, n = self.likelihood.family, self.likelihood.sample.n
        if criterion in COLUMNS:
            return np.array([each.value for each in self.estimates[criterion]])
        if criterion == "sbic":
            return singular_bics(self.log_likelihoods, n, self.coefficients)
        if criterion == "bic":
            # A smaller fit may stand for a size, so the charge is by the size and not by the fit.
            counts = np.array([family.n_parameters(k + 1) for k in range(len(self.fits))])
            return np.asarray(self.log_likelihoods - counts / 2 * math.log(n))
        return np.array([fit.score(criterion) for fit in self.fits])


@dataclass(frozen=True)
class Decision:
    """The chosen size, and what chose it."""

    best: int
    criterion: str
    p_values: dict[int, float]
    diagnostics: list[Diagnostic]


def _integrals(
    likelihood: Likelihood, request: Request
) -> tuple[Integrals | None, list[Diagnostic]]:
    """The evidence and the WBIC, if they were asked for by name or are cheap enough."""
    names = [name for name in COLUMNS if name in request.criteria]
    if not names:
        return None, []
    if request.is_default and likelihood.sample.meaning is Meaning.DESIGN:
        return None, []
    integrals = Integrals.of(likelihood, names, request.n_particles)
    n_components = request.most * (request.most + 1) // 2  # Those of all the sizes together.
    if request.is_default and integrals.form.first.size * n_components > _SAMPLER_BUDGET:
        text = (
            f"WBIC and the evidence are left out, since sampling {len(integrals.repeats):,} "
            "distinct rows would take long: name them among the criteria to have them"
        )
        return None, [Diagnostic(Kind.CRITERIA_LEFT_OUT, text)]
    return integrals, []


def _best_by(sizes: Sizes, criterion: str) -> tuple[int, str | None]:
    """The best size that is identified, and why a better one is not, if there is one."""
    scores = np.where(sizes.repeated, -np.inf, sizes.scores(criterion))
    identifiable = [reason is None for reason in sizes.unidentified]
    best = int(np.where(identifiable, scores, -np.inf).argmax()) + 1
    return best, sizes.unidentified[scores.argmax()]


def _decided_by_tests(sizes: Sizes, criterion: str) -> Decision:
    """The tests go from size to size, and end before the first that a smaller fit stands for."""
    distinct: list[Candidate] = []
    for k, fit in enumerate(sizes.fits, 1):
        if fit.k < k:
            break
        distinct.append(fit)
    estimates = [fit.estimate for fit in distinct]
    fits = FitSequence(sizes.likelihood, estimates, len(sizes.fits), silent)
    best, p_values, why_no_more = chosen_size(fits, criterion)
    chosen_first = sorted(distinct[: len(fits.found)], key=lambda fit: fit.k != best)
    diagnostics = overdispersion(chosen_first)
    if why_no_more:
        diagnostics.append(choice.may_be_more(best, why_no_more))
    return Decision(best, criterion, p_values, diagnostics)


def _decided(sizes: Sizes, criterion: str) -> Decision:
    likelihood = sizes.likelihood
    if criterion == "bootstrap" or (criterion == "auto" and likelihood.is_bounded):
        return _decided_by_tests(sizes, criterion)
    if criterion == "auto":  # The correction is named only where it changes the choice.
        agree = _best_by(sizes, choice.CORRECTED) == _best_by(sizes, "bic")
        criterion = "bic" if agree else choice.CORRECTED
    best, why_no_more = _best_by(sizes, criterion)
    diagnostics = []
    d = len(likelihood.family.columns)
    if criterion == "sbic" and d >= _MANY_COLUMNS and best > sizes.scores("bic").argmax() + 1:
        text = (
            f"with {d} columns sBIC tends to choose too many components, and BIC chooses fewer "
            "here: let the default decide"
        )
        diagnostics.append(Diagnostic(Kind.SIZE_IN_DOUBT, text))
    if why_no_more:
        diagnostics.append(choice.may_be_more(best, why_no_more))
    return Decision(best, criterion, {}, diagnostics)


@serial_blas
def compare_sizes(
    likelihood: Likelihood, request: Request, rng: np.random.Generator
) -> tuple[Sizes, Decision]:
    """Fit every size, and choose one by the first criterion. ``rng`` seeds the sampler."""
    sample, most, progress = likelihood.sample, request.most, request.progress
    sample.meaning.require_n("the choice of the number of components")
    if sample.n < 1.5:
        raise error("{X} has only 1 row with data, and the criteria need at least 2")
    integrals, diagnostics = _integrals(likelihood, request)
    with progress_bar(progress, "Fitting", most) as report:
        maxima = _bounded_maxima if likelihood.is_bounded else _unbounded_maxima
        fits = maxima(likelihood, most, report)
    seeds = rng.integers(2**63, size=len(fits)).tolist() if integrals else []
    sizes = Sizes(replace(likelihood, family=fits[0].family), fits, integrals, seeds, progress)
    decision = _decided(sizes, request.criteria[0])

    theta = fits[decision.best - 1].estimate.theta
    diagnostics += optional.diagnostics(fits[0].family, sample.values, theta)
    if len(fits) < most:
        text = (
            f"every fit of {len(fits) + 1} components is degenerate, so the sizes end before that"
        )
        diagnostics.append(Diagnostic(Kind.DEGENERATE, text))
    short = [str(k) for k, fit in enumerate(fits, 1) if not fit.estimate.converged]
    if short:
        text = f"the fit of {', '.join(short)} components stopped short of its maximum"
        diagnostics.append(Diagnostic(Kind.NOT_CONVERGED, text))
    return sizes, replace(decision, diagnostics=diagnostics + decision.diagnostics)
