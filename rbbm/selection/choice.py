"""The candidate that a criterion prefers, of a given size or among all sizes.

| criterion | how it chooses |
|---|---|
| "bic", "icl", "nic" | A ``Sweep`` over sizes and covariance models takes the highest value. |
| "bootstrap" | Each size is tested against the next, in ``stepwise.py``. |
| "sbic", "evidence", "wbic" | The sizes are scored in turn, until two have not gained. |
| "auto" | The BIC for measurements, and the test with shortcuts for the other families. |
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rbbm._progress import Report
from rbbm.diagnostics import Diagnostic, InputError, Kind, Message, error
from rbbm.families import optional
from rbbm.kernels.ties import describe_copies, without_copies
from rbbm.kernels.weights import Meaning
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.sample import Sample
from rbbm.mixture.search import Search
from rbbm.mixture.series import best_fits, without_spare
from rbbm.mixture.sweep import Sweep
from rbbm.sampling.evidence import Evidence
from rbbm.selection.coefficients import Coefficients, coefficient_columns, singular_bics
from rbbm.selection.integrals import COLUMNS, Integrals
from rbbm.selection.overdispersion import overdispersion
from rbbm.selection.stepwise import STOPPING_RULES, FitSequence, chosen_size

# This is the default for measurements. It differs from the BIC only on tiny tables.
CORRECTED = "corrected_bic"
# These criteria choose the covariance model too. For the others the BIC does.
SWEPT = "bic", "icl", "nic"
CRITERIA = "auto", *SWEPT, "bootstrap", "sbic", "evidence", "wbic"
# Where the user sets no limit, the search stops at this many components, which few data reach.
USUAL_MOST = 100
# The singular BIC, the evidence and the WBIC are costly or may never turn down, so they stop here.
_MOST_SCORED = 8
# One more component may not help where two do, so this many sizes past the best are scored.
_PATIENCE = 2

_Columns = dict[int, dict[str, Any]]
"""For each size, what a criterion adds to its rows in the table of candidates."""


class _Ranking(NamedTuple):
    candidates: list[Candidate]  # The chosen one is first.
    columns: _Columns
    why_no_more: Message | str | None  # Why no more components were taken, if there may be more.
    diagnostics: Sequence[Diagnostic] = ()


def _compared(
    candidates: list[Candidate], criterion: str, columns: _Columns | None = None
) -> Comparison:
    columns = columns or {}
    known = tuple(dict(columns.get(candidate.k, {})) for candidate in candidates)
    if criterion == CORRECTED:
        for row, candidate in zip(known, candidates, strict=True):
            row[criterion] = candidate.corrected_bic
    return Comparison(criterion, known, candidates)


def doubts_of_given_size(sample: Sample, k: int, used: int) -> list[Diagnostic]:
    """The diagnostics of a fit for which k components were asked, and ``used`` are needed."""
    found = []
    reason = sample.unidentified(k)
    if reason:
        found.append(Diagnostic(Kind.NOT_IDENTIFIED, reason))
    if used < k:
        text = (
            f"{used} component(s) fit as well as any number, so the other {k - used} have the "
            "weight 0"
        )
        found.append(Diagnostic(Kind.SPARE_COMPONENTS, text))
    return found


def may_be_more(k: int, reason: Message | str) -> Diagnostic:
    message = Message("there may be more than {k} component(s), but {reason}", k=k, reason=reason)
    return Diagnostic(Kind.SIZE_IN_DOUBT, message)


def doubts_of_chosen_size(
    sample: Sample, k: int, most: int, why_no_more: Message | str | None
) -> list[Diagnostic]:
    """What other than the criterion may have decided on k components."""
    found = []
    if k == most and k > 1:
        message = Message("a cap decided on {k} components: raise {max_components}", k=k)
        found.append(Diagnostic(Kind.STOPPED_BY_CAP, message))
    elif k < most and why_no_more:
        found.append(may_be_more(k, why_no_more))
    copies_matter = sample.meaning is Meaning.REPEATS and not optional.is_bounded(sample.family)
    if k > 1 and copies_matter and without_copies(sample.values, sample.repeats).sum() < sample.n:
        text = describe_copies(len(sample.repeats), sample.n)
        text += " and which favours many components. If the repeats are copies, drop them"
        found.append(Diagnostic(Kind.COPIED_ROWS, text))
    return found


def _of_integrals(criterion: str, found: dict[int, Evidence]) -> tuple[_Columns, list[Diagnostic]]:
    """The table's columns for the evidence or the WBIC, and any doubt about their sampler."""
    name = COLUMNS[criterion]
    columns: _Columns = {
        k: {name: own.value, f"{name}_stderr": own.stderr, f"{criterion}_converged": own.converged}
        for k, own in found.items()
    }
    doubted = ", ".join(str(k) for k, own in found.items() if not own.converged)
    if not doubted:
        return columns, []
    text = f"the sampler did not converge for {doubted} components: distrust those values"
    return columns, [Diagnostic(Kind.SIZE_IN_DOUBT, text)]


def of_size(likelihood: Likelihood, k: int, criterion: str, report: Report) -> Choice:
    """The best of the family's covariance models with k components."""
    sample = likelihood.sample
    integrals = Integrals.of(likelihood, [criterion]) if criterion in COLUMNS else None
    swept = criterion if criterion in SWEPT else "bic"
    rows = len(sample.repeats)
    if not likelihood.is_bounded and k > rows:
        raise error(
            "{n_components} is {k}, but {X} has only {rows} distinct sample(s)", k=k, rows=rows
        )
    candidates = Sweep(likelihood, range(k, k + 1), swept, report).run()
    if not candidates:
        regularised = regularised_choice(likelihood, k, report)
        # The ridge keeps a climb from collapsing on its way, so it may end near a sound maximum.
        plain = regularised.best.likelihood
        sound = Search(plain).polished(regularised.best.estimate)
        if sound is None:
            diagnostics = [*doubts_of_given_size(sample, k, k), *regularised.diagnostics]
            return regularised._replace(diagnostics=diagnostics)
        candidates = [Candidate(plain, sound)]
    if likelihood.is_bounded:
        # If fewer components fit as well, the others get the weight 0.
        candidates = [Candidate(likelihood, without_spare(likelihood, candidates[0].estimate))]

    best = candidates[0]
    diagnostics = doubts_of_given_size(sample, k, best.k)
    columns = None
    if integrals and best.k == k:
        columns, doubts = _of_integrals(criterion, {k: integrals.at(k, seed=k)[criterion]})
        diagnostics += doubts
    return Choice(best, _compared(candidates, swept, columns), diagnostics, n_spare=k - best.k)


def regularised_choice(likelihood: Likelihood, k: int, report: Report) -> Choice:
    """A fit with its variances held off zero, for a size at which every other is degenerate."""
    fault = f"every fit of {k} component(s) is degenerate"
    advice = "take fewer components or a family with fewer parameters"
    found = []
    family = optional.regularised(likelihood.family)
    if family is not None:
        found = Sweep(replace(likelihood, family=family), range(k, k + 1), "bic", report).run()
    if not found:
        raise InputError(f"{fault}, as on too few rows or on tied values: {advice}")
    text = (
        f"{fault}: a component lies on tied values, in a plane or on too few rows. This fit has "
        f"its variances held off zero, which decides its likelihood; {advice}"
    )
    return Choice(found[0], _compared(found[:1], "bic"), [Diagnostic(Kind.DEGENERATE, text)])


def _swept(likelihood: Likelihood, most: int, criterion: str, report: Report) -> _Ranking:
    """The candidates of every size and covariance model. There are none if all are degenerate."""
    sizes = range(likelihood.smallest.k, min(most, len(likelihood.sample.repeats)) + 1)
    candidates = Sweep(likelihood, sizes, criterion, report).run()
    if not candidates:
        return _Ranking([], {}, None)
    if not math.isfinite(candidates[0].score(criterion)):
        raise InputError(f"the {criterion.upper()} of every candidate is undefined: use another")
    return _Ranking(candidates, {}, likelihood.sample.unidentified(candidates[0].k + 1))


def _tested(fits: FitSequence, criterion: str) -> _Ranking:
    """The size that the tests choose, and then the others by their BIC."""
    size = chosen_size(fits, criterion)
    candidates = [Candidate(fits.likelihood, estimate) for estimate in fits.found]
    candidates.sort(key=lambda candidate: (candidate.k != size.k, -candidate.bic))
    columns = {c.k: {"p_value": size.p_values.get(c.k, math.nan)} for c in candidates}
    return _Ranking(candidates, columns, size.why_no_more)


def _scored(fits: FitSequence, score: Callable[[int], float]) -> _Ranking:
    """The sizes that the data can identify, by a score that may use the fits up to each."""
    scores: list[float] = []
    why_no_more = None
    while not scores or len(scores) <= np.argmax(scores) + _PATIENCE:
        k = len(scores) + 1
        why_no_more = fits.likelihood.sample.unidentified(k)
        if why_no_more or fits.of(k) is None:
            break
        scores.append(score(k))
    order = np.argsort(-np.array(scores), kind="stable")
    candidates = [Candidate(fits.likelihood, fits.found[i]) for i in order]
    is_largest_best = candidates[0].k == len(scores)
    return _Ranking(candidates, {}, why_no_more if is_largest_best else None)


def _by_singular_bic(fits: FitSequence) -> _Ranking:
    coefficients, sample = Coefficients(fits.likelihood), fits.likelihood.sample
    values: dict[int, float] = {}

    def score(k: int) -> float:
        maxima = [fit.log_likelihood + sample.constant for fit in fits.found[:k]]
        triangle = coefficients.triangle(fits.found[:k])
        values[k] = float(singular_bics(maxima, sample.n, triangle)[-1])
        return values[k]

    ranking = _scored(fits, score)
    shown = coefficient_columns(coefficients.triangle(fits.found), ranking.candidates[0].k - 1)
    for k, value in values.items():
        ranking.columns[k] = {"sbic": value} | {name: each[k - 1] for name, each in shown.items()}
    return ranking


def _by_integral(fits: FitSequence, integrals: Integrals, criterion: str) -> _Ranking:
    found: dict[int, Evidence] = {}

    def score(k: int) -> float:
        found[k] = integrals.at(k, seed=k)[criterion]
        return found[k].value

    ranking = _scored(fits, score)
    columns, diagnostics = _of_integrals(criterion, found)
    return ranking._replace(columns=columns, diagnostics=diagnostics)


def _ranked(likelihood: Likelihood, most: int, criterion: str, report: Report) -> _Ranking:
    if criterion in (*SWEPT, CORRECTED):
        return _swept(likelihood, most, criterion, report)
    integrals = Integrals.of(likelihood, [criterion]) if criterion in COLUMNS else None
    if not likelihood.is_bounded:
        # The BIC chooses the covariance model, and finds whether every fit is degenerate.
        swept = _swept(likelihood, most, "bic", report)
        if not swept.candidates:
            return swept
        likelihood = swept.candidates[0].likelihood
    fits = FitSequence(likelihood, best_fits(likelihood), most, report)
    if integrals:
        return _by_integral(fits, integrals, criterion)
    if criterion in STOPPING_RULES:
        return _tested(fits, criterion)
    return _by_singular_bic(fits)


def of_best_size(
    likelihood: Likelihood, most: int | None, criterion: str, report: Report
) -> Choice:
    """The best of the family's covariance models, with up to ``most`` components."""
    most = most or (_MOST_SCORED if criterion in ("sbic", *COLUMNS) else USUAL_MOST)
    if criterion == "auto" and not likelihood.is_bounded:
        criterion = CORRECTED
    candidates, columns, why_no_more, doubts = _ranked(likelihood, most, criterion, report)
    if not candidates:
        return regularised_choice(likelihood, likelihood.smallest.k, report)
    best = candidates[0]
    if criterion == CORRECTED and all(best.bic > other.bic - 1e-3 for other in candidates):
        # The correction made no difference, so the table need not show it.
        criterion = "bic"
        candidates = [best, *sorted(candidates[1:], key=lambda other: -other.bic)]
    diagnostics = [*doubts, *overdispersion(candidates)]
    diagnostics += doubts_of_chosen_size(likelihood.sample, best.k, most, why_no_more)
    return Choice(best, _compared(candidates, criterion, columns), diagnostics)
