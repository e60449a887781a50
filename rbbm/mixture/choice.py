"""From a sample to the fit that a user asked for, with word of whatever else decided it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rbbm._progress import Report
from rbbm.families.table import Table
from rbbm.mixture.candidates import Candidate, Comparison
from rbbm.mixture.coefficients import Coefficients, singular_bics
from rbbm.mixture.integrals import COLUMNS, Integrals
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.overdispersion import overdispersion
from rbbm.mixture.sample import RowWeights, Sample
from rbbm.mixture.search import best_fits
from rbbm.mixture.stepwise import PLANS, Fits, chosen_size
from rbbm.mixture.sweep import Sweep

_CORRECTED = "corrected_bic"  # the default for measurements, which is the BIC but on tiny tables
_SWEPT = "bic", "icl", "nic"  # these choose the variant too, which the BIC does for the others
CRITERIA = "auto", *_SWEPT, "bootstrap", "sbic", *COLUMNS
USUAL_MOST = 100  # components, where the user sets no limit
_MOST_SCORED = 8  # the same, for the criteria that are dear or that may never turn down
_PATIENCE = 2  # sizes past the best that get a singular BIC, an evidence or a WBIC


class Choice(NamedTuple):
    best: Candidate
    comparison: Comparison
    remarks: list[str]
    n_spare: int = 0  # components that were asked for, and would not raise the likelihood


class _Ranking(NamedTuple):
    candidates: list[Candidate]  # the chosen one first
    columns: dict[int, dict[str, Any]]  # what the criterion adds to the row of each size
    beyond: str | None  # why no more components were taken, if there may be more
    remarks: Sequence[str] = ()


def _compared(
    candidates: list[Candidate], criterion: str, columns: dict[int, dict[str, Any]] | None = None
) -> Comparison:
    known = tuple(dict((columns or {}).get(candidate.k, {})) for candidate in candidates)
    if criterion == _CORRECTED:
        for row, candidate in zip(known, candidates, strict=True):
            row[criterion] = candidate.corrected_bic
    return Comparison(criterion, known, candidates)


def spare_remark(used: int, k: int) -> str | None:
    remark = f"{used} component(s) fit as well as any number, so the other {k - used} have the "
    return f"{remark}weight 0" if used < k else None


def size_remarks(k: int, sample: Sample, most: int, beyond: str | None) -> list[str]:
    """What other than the criterion may have decided the size."""
    remarks = [sample.overcounted() if k > 1 else None]
    if k == most > 1:
        remarks.insert(0, f"a cap decided on {most} components: raise max_components")
    elif k < most and beyond:
        remarks.insert(0, f"there may be more than {k} component(s), but {beyond}")
    return list(filter(None, remarks))


def of_size(likelihood: Likelihood, k: int, criterion: str, report: Report) -> Choice:
    """The best of the family's variants with k components."""
    family, sample = likelihood.family, likelihood.sample
    integrals = Integrals(likelihood, criterion) if criterion in COLUMNS else None
    criterion = criterion if criterion in _SWEPT else "bic"
    if not family.bounded and k > (rows := len(sample.repeats)):
        raise ValueError(f"n_components is {k}, but X has only {rows} distinct sample(s)")
    remarks = list(filter(None, [sample.unidentified(k)]))
    sweep = Sweep(likelihood, range(k, k + 1), criterion, report)
    if candidates := sweep.run():
        if integrals:
            integrals.of(k)
            remarks += integrals.remarks()
        columns = integrals.columns() if integrals else None
        return Choice(candidates[0], _compared(candidates, criterion, columns), remarks)
    if family.bounded:
        best = sweep.largest()
        remarks += filter(None, [spare_remark(best.k, k)])
        return Choice(best, _compared([best], criterion), remarks, k - best.k)
    return regularised_choice(likelihood, k, report, remarks)


def regularised_choice(
    likelihood: Likelihood, k: int, report: Report, remarks: list[str]
) -> Choice:
    fault = f"every fit of {k} component(s) is degenerate"
    advice = "take fewer components or a family with fewer parameters"
    family = likelihood.family.regularised()
    found = (
        family and Sweep(replace(likelihood, family=family), range(k, k + 1), "bic", report).run()
    )
    if not found:
        raise ValueError(f"{fault}, as on too few rows or on tied values: {advice}")
    remarks.append(
        f"{fault}: a component lies on tied values, in a plane or on too few rows. This fit has "
        f"its variances held off zero, which decides its likelihood; {advice}"
    )
    return Choice(found[0], _compared(found[:1], "bic"), remarks)


def _swept(likelihood: Likelihood, most: int, criterion: str, report: Report) -> _Ranking:
    sizes = range(1, min(most, len(likelihood.sample.repeats)) + 1)
    if not (candidates := Sweep(likelihood, sizes, criterion, report).run()):
        return _Ranking([], {}, None)
    if not math.isfinite(candidates[0].score(criterion)):
        raise ValueError(f"the {criterion.upper()} of every candidate is undefined: use another")
    return _Ranking(candidates, {}, likelihood.sample.unidentified(candidates[0].k + 1))


def _tested(fits: Fits, criterion: str) -> _Ranking:
    size = chosen_size(fits, criterion)
    candidates = [Candidate(fits.likelihood, point) for point in fits.found]
    candidates.sort(key=lambda candidate: (candidate.k != size.k, -candidate.bic))
    columns = {c.k: {"p_value": size.p_values.get(c.k, math.nan)} for c in candidates}
    return _Ranking(candidates, columns, size.beyond)


def _scored(fits: Fits, score: Callable[[int], float]) -> _Ranking:
    """The sizes that the data can identify, by a score that may use the fits up to each."""
    scores: list[float] = []
    beyond = None
    while not scores or len(scores) <= np.argmax(scores) + _PATIENCE:
        if beyond := fits.likelihood.sample.unidentified(k := len(scores) + 1):
            break
        if not fits.of(k):
            break
        scores.append(score(k))
    order = np.argsort(-np.array(scores), kind="stable")
    candidates = [Candidate(fits.likelihood, fits.found[i]) for i in order]
    return _Ranking(candidates, {}, beyond if candidates[0].k == len(scores) else None)


def _by_singular_bic(fits: Fits) -> _Ranking:
    coefficients, sample = Coefficients(fits.likelihood), fits.likelihood.sample

    def values(k: int) -> list[float]:
        heights = [point.height + sample.constant for point in fits.found[:k]]
        return list(singular_bics(heights, sample.n, coefficients.triangle(fits.found[:k])))

    ranking = _scored(fits, lambda k: values(k)[-1])
    for k, row in enumerate(coefficients.triangle(fits.found), 1):
        value, multiplicity, standing = row[: ranking.candidates[0].k][-1]
        ranking.columns[k] = {"sbic": float(values(k)[-1]), "learning_coefficient": float(value)}
        ranking.columns[k] |= {"multiplicity": multiplicity, "standing": standing}
    return ranking


def _ranked(likelihood: Likelihood, most: int, criterion: str, report: Report) -> _Ranking:
    if criterion in (*_SWEPT, _CORRECTED):
        return _swept(likelihood, most, criterion, report)
    integrals = Integrals(likelihood, criterion) if criterion in COLUMNS else None
    if not likelihood.family.bounded:  # its variant and its degenerate fits are the sweep's to find
        if not (swept := _swept(likelihood, most, "bic", report)).candidates:
            return swept
        likelihood = swept.candidates[0].likelihood
    fits = Fits(likelihood, best_fits(likelihood), most, report)
    if integrals:
        ranking = _scored(fits, integrals.of)
        return ranking._replace(columns=integrals.columns(), remarks=integrals.remarks())
    return _tested(fits, criterion) if criterion in PLANS else _by_singular_bic(fits)


def of_best_size(
    likelihood: Likelihood,
    most: int | None,
    criterion: str,
    report: Report,
    table: Table,
    weights: RowWeights,
) -> Choice:
    """The best of the family's variants, with 1 to ``most`` components, for the table's sample."""
    most = most or (_MOST_SCORED if criterion in ("sbic", *COLUMNS) else USUAL_MOST)
    if criterion == "auto" and not likelihood.family.bounded:
        criterion = _CORRECTED
    candidates, columns, beyond, doubts = _ranked(likelihood, most, criterion, report)
    if not candidates:
        return regularised_choice(likelihood, 1, report, [])
    best = candidates[0]
    if criterion == _CORRECTED and all(best.bic > other.bic - 1e-3 for other in candidates):
        criterion, candidates[1:] = "bic", sorted(candidates[1:], key=lambda other: -other.bic)
    wider = overdispersion(candidates, table, weights)
    remarks = [
        *filter(None, [*doubts, wider]),
        *size_remarks(best.k, likelihood.sample, most, beyond),
    ]
    return Choice(best, _compared(candidates, criterion, columns), remarks)
