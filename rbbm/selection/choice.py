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
from rbbm.kernels.ties import copied_rows
from rbbm.kernels.weights import Meaning
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.sample import Sample
from rbbm.mixture.search import best_fits
from rbbm.mixture.sweep import Sweep
from rbbm.sampling.evidence import Evidence
from rbbm.selection.coefficients import Coefficients, singular_bics
from rbbm.selection.integrals import COLUMNS, Integrals
from rbbm.selection.overdispersion import overdispersion
from rbbm.selection.stepwise import PLANS, Fits, chosen_size

CORRECTED = "corrected_bic"  # The default for measurements, which is the BIC but on tiny tables.
SWEPT = "bic", "icl", "nic"  # These choose the covariance model too. For the others the BIC does.
CRITERIA = "auto", *SWEPT, "bootstrap", "sbic", "evidence", "wbic"
USUAL_MOST = 100  # The most components, where the user sets no limit.
_MOST_SCORED = 8  # The same, for the criteria that are dear or that may never turn down.
_PATIENCE = 2  # The sizes past the best that get a singular BIC, an evidence or a WBIC.

_Columns = dict[int, dict[str, Any]]
"""For each size, what a criterion adds to its rows in the table of candidates."""


class _Ranking(NamedTuple):
    candidates: list[Candidate]  # The chosen one is first.
    columns: _Columns
    beyond: Message | str | None  # Why no more components were taken, if there may be more.
    diagnostics: Sequence[Diagnostic] = ()


def _compared(
    candidates: list[Candidate], criterion: str, columns: _Columns | None = None
) -> Comparison:
    known = tuple(dict((columns or {}).get(candidate.k, {})) for candidate in candidates)
    if criterion == CORRECTED:
        for row, candidate in zip(known, candidates, strict=True):
            row[criterion] = candidate.corrected_bic
    return Comparison(criterion, known, candidates)


def doubts_of_given_size(sample: Sample, k: int, used: int) -> list[Diagnostic]:
    """Where k components were asked for, and so many are ``used``."""
    found = []
    if reason := sample.unidentified(k):
        found.append(Diagnostic(Kind.NOT_IDENTIFIED, reason))
    if used < k:
        text = f"{used} component(s) fit as well as any number, so the other {k - used} have the "
        found.append(Diagnostic(Kind.SPARE_COMPONENTS, f"{text}weight 0"))
    return found


def may_be_more(k: int, reason: Message | str) -> Diagnostic:
    message = Message("there may be more than {k} component(s), but {reason}", k=k, reason=reason)
    return Diagnostic(Kind.SIZE_IN_DOUBT, message)


def doubts_of_chosen_size(
    sample: Sample, k: int, most: int, beyond: Message | str | None
) -> list[Diagnostic]:
    """What other than the criterion may have decided on k components."""
    found = []
    if k == most > 1:
        message = Message("a cap decided on {k} components: raise {max_components}", k=k)
        found.append(Diagnostic(Kind.STOPPED_BY_CAP, message))
    elif k < most and beyond:
        found.append(may_be_more(k, beyond))
    copies_matter = sample.meaning is not Meaning.DESIGN and not optional.is_bounded(sample.family)
    if k > 1 and copies_matter and (text := copied_rows(sample.values, sample.n)):
        found.append(Diagnostic(Kind.COPIED_ROWS, text))
    return found


def _of_integrals(criterion: str, found: dict[int, Evidence]) -> tuple[_Columns, list[Diagnostic]]:
    name = COLUMNS[criterion]
    columns: _Columns = {
        k: {name: own.value, f"{name}_stderr": own.stderr, f"{criterion}_converged": own.converged}
        for k, own in found.items()
    }
    doubted = ", ".join(str(k) for k, own in found.items() if not own.converged)
    text = f"the sampler did not converge for {doubted} components: distrust those values"
    return columns, [Diagnostic(Kind.SIZE_IN_DOUBT, text)] if doubted else []


def of_size(likelihood: Likelihood, k: int, criterion: str, report: Report) -> Choice:
    """The best of the family's covariance models with k components."""
    sample = likelihood.sample
    integrals = Integrals.of(likelihood, [criterion]) if criterion in COLUMNS else None
    swept = criterion if criterion in SWEPT else "bic"
    if not likelihood.is_bounded and k > (rows := len(sample.repeats)):
        raise error(
            "{n_components} is {k}, but {X} has only {rows} distinct sample(s)", k=k, rows=rows
        )
    sweep = Sweep(likelihood, range(k, k + 1), swept, report)
    if candidates := sweep.run():
        found = {k: integrals.at(k, seed=k)[criterion]} if integrals else {}
        columns, doubts = _of_integrals(criterion, found) if found else ({}, [])
        diagnostics = doubts_of_given_size(sample, k, k) + doubts
        return Choice(candidates[0], _compared(candidates, swept, columns), diagnostics)
    if not likelihood.is_bounded:
        choice = regularised_choice(likelihood, k, report)
        return choice._replace(
            diagnostics=[*doubts_of_given_size(sample, k, k), *choice.diagnostics]
        )
    best = sweep.largest()
    return Choice(
        best, _compared([best], swept), doubts_of_given_size(sample, k, best.k), k - best.k
    )


def regularised_choice(likelihood: Likelihood, k: int, report: Report) -> Choice:
    """For a size at which every fit is degenerate."""
    fault = f"every fit of {k} component(s) is degenerate"
    advice = "take fewer components or a family with fewer parameters"
    found = []
    if family := optional.regularised(likelihood.family):
        found = Sweep(replace(likelihood, family=family), range(k, k + 1), "bic", report).run()
    if not found:
        raise InputError(f"{fault}, as on too few rows or on tied values: {advice}")
    text = (
        f"{fault}: a component lies on tied values, in a plane or on too few rows. This fit has "
        f"its variances held off zero, which decides its likelihood; {advice}"
    )
    return Choice(found[0], _compared(found[:1], "bic"), [Diagnostic(Kind.DEGENERATE, text)])


def _swept(likelihood: Likelihood, most: int, criterion: str, report: Report) -> _Ranking:
    sizes = range(likelihood.smallest.k, min(most, len(likelihood.sample.repeats)) + 1)
    if not (candidates := Sweep(likelihood, sizes, criterion, report).run()):
        return _Ranking([], {}, None)
    if not math.isfinite(candidates[0].score(criterion)):
        raise InputError(f"the {criterion.upper()} of every candidate is undefined: use another")
    return _Ranking(candidates, {}, likelihood.sample.unidentified(candidates[0].k + 1))


def _tested(fits: Fits, criterion: str) -> _Ranking:
    size = chosen_size(fits, criterion)
    candidates = [Candidate(fits.likelihood, estimate) for estimate in fits.found]
    candidates.sort(key=lambda candidate: (candidate.k != size.k, -candidate.bic))
    columns = {c.k: {"p_value": size.p_values.get(c.k, math.nan)} for c in candidates}
    return _Ranking(candidates, columns, size.beyond)


def _scored(fits: Fits, score: Callable[[int], float]) -> _Ranking:
    """The sizes that the data can identify, by a score that may use the fits up to each."""
    scores: list[float] = []
    beyond = None
    while not scores or len(scores) <= np.argmax(scores) + _PATIENCE:
        k = len(scores) + 1
        if (beyond := fits.likelihood.sample.unidentified(k)) or not fits.of(k):
            break
        scores.append(score(k))
    order = np.argsort(-np.array(scores), kind="stable")
    candidates = [Candidate(fits.likelihood, fits.found[i]) for i in order]
    return _Ranking(candidates, {}, beyond if candidates[0].k == len(scores) else None)


def _by_singular_bic(fits: Fits) -> _Ranking:
    coefficients, sample = Coefficients(fits.likelihood), fits.likelihood.sample
    values: dict[int, float] = {}

    def score(k: int) -> float:
        maxima = [fit.log_likelihood + sample.constant for fit in fits.found[:k]]
        values[k] = float(
            singular_bics(maxima, sample.n, coefficients.triangle(fits.found[:k]))[-1]
        )
        return values[k]

    ranking = _scored(fits, score)
    for k, row in enumerate(coefficients.triangle(fits.found), 1):
        shown = row[: ranking.candidates[0].k][-1]
        ranking.columns[k] = {
            "sbic": values[k],
            "learning_coefficient": float(shown.value),
            "multiplicity": shown.multiplicity,
            "standing": shown.standing,
        }
    return ranking


def _by_integral(fits: Fits, integrals: Integrals, criterion: str) -> _Ranking:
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
    if (
        not likelihood.is_bounded
    ):  # The BIC chooses the covariance model, and finds degenerate fits.
        if not (swept := _swept(likelihood, most, "bic", report)).candidates:
            return swept
        likelihood = swept.candidates[0].likelihood
    fits = Fits(likelihood, best_fits(likelihood), most, report)
    if integrals:
        return _by_integral(fits, integrals, criterion)
    return _tested(fits, criterion) if criterion in PLANS else _by_singular_bic(fits)


def of_best_size(
    likelihood: Likelihood, most: int | None, criterion: str, report: Report
) -> Choice:
    """The best of the family's covariance models, with up to ``most`` components."""
    most = most or (_MOST_SCORED if criterion in ("sbic", *COLUMNS) else USUAL_MOST)
    if criterion == "auto" and not likelihood.is_bounded:
        criterion = CORRECTED
    candidates, columns, beyond, doubts = _ranked(likelihood, most, criterion, report)
    if not candidates:
        return regularised_choice(likelihood, likelihood.smallest.k, report)
    best = candidates[0]
    if criterion == CORRECTED and all(best.bic > other.bic - 1e-3 for other in candidates):
        # The correction made no difference, so the table need not show it.
        criterion, candidates[1:] = "bic", sorted(candidates[1:], key=lambda other: -other.bic)
    diagnostics = [*doubts, *overdispersion(candidates)]
    diagnostics += doubts_of_chosen_size(likelihood.sample, best.k, most, beyond)
    return Choice(best, _compared(candidates, criterion, columns), diagnostics)
