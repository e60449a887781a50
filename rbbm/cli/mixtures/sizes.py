"""The table of sizes, as text for a person and as JSON for a program."""

import math
from typing import Any

import pandas as pd

from rbbm.cli.mixtures.typeset import folded, paragraph
from rbbm.cli.output import aligned
from rbbm.diagnostics import Kind
from rbbm.mixture.result import MixtureFit
from rbbm.sampling.evidence import Evidence
from rbbm.selection.result import Selection

FORMAT_VERSION = 2
_TITLES = {
    "auto": "bootstrap tests of its own, at a level between 4% for few rows and 1% for many",
    "bootstrap": "bootstrap tests at the level 5%",
    "bic": "the BIC",
    "corrected_bic": "the BIC with a correction for few rows",
    "icl": "the ICL",
    "nic": "the NIC",
    "sbic": "the sBIC",
    "wbic": "the WBIC",
    "evidence": "the log evidence",
}
_COLUMNS = {  # The heading and the format of each column of ``Selection.report``.
    "n_parameters": ("parameters", "d"),
    "log_likelihood": ("log-likelihood", ".3f"),
    "AIC": ("AIC", ".2f"),
    "BIC": ("BIC", ".2f"),
    "SABIC": ("SABIC", ".2f"),
    "CAIC": ("CAIC", ".2f"),
    "entropy": ("entropy", ".3f"),
    "smallest": ("smallest", ".3f"),
    "p_value": ("p", ".3f"),
    "G2": ("G2", ".2f"),
    "chi2": ("chi2", ".2f"),
    "df": ("df", ".12g"),
}
_STANDINGS = {
    "upper bound": "sBIC rests on some values of lambda that are only upper bounds.",
    "approximate": "sBIC rests on some approximate values: a fit has a probability of 0 or 1.",
}


def _sizes(result: Selection) -> list[str]:
    return [
        f"{'> ' if k == result.best else ''}{k}{' ' if is_identified else '*'}"
        for k, is_identified in zip(result.n_components, result.identifiable, strict=True)
    ]


def _lines(columns: dict[str, list[str]]) -> list[list[str]]:
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def table_text(result: Selection, report: pd.DataFrame) -> str:
    columns = {"components": _sizes(result)}
    for name, (heading, form) in _COLUMNS.items():
        if name in report and report[name].notna().any():
            columns[heading] = ["" if math.isnan(x) else format(x, form) for x in report[name]]
    notes = [
        "For the four criteria, smaller is better. The entropy is 1 if every label is certain, and "
        "smallest is the least weight of a component."
    ]
    if "p" in columns:
        notes.append("p is that of a bootstrap test against one component fewer.")
    if "G2" in columns:
        notes.append("G2 and chi2 compare the complete patterns of answers with those expected.")
    if not result.identifiable.all():
        notes.append("* The data cannot identify this many components.")
    if (report["smallest"] == 0).any():
        notes.append("Where smallest is 0, no fit was found that beats one of fewer components.")
    has_ended = any(each.kind is Kind.DEGENERATE for each in result.diagnostics)
    if result.best == len(report) > 1 and result.identifiable[-1] and not has_ended:
        notes.append("The largest mixture won: raise --max-components.")
    return f"{folded(_lines(columns))}\n{paragraph(' '.join(notes))}"


def _estimate_text(estimate: Evidence) -> str:
    error = f"+- {estimate.stderr:.3f}" if estimate.method == "sampling" else f"({estimate.method})"
    if not estimate.converged:
        error += "?"
    return f"{estimate.value:.3f} {error:12}"


def singular_text(result: Selection) -> str:
    """The criteria that stand for the log marginal likelihood."""
    shown = [row[: result.best][-1] for row in result.coefficients]
    columns = {
        "components": _sizes(result),
        "lambda": [str(entry.value) for entry in shown],
        "m": [str(entry.multiplicity) for entry in shown],
        "standing": [str(entry.standing) for entry in shown],
        "sBIC": [f"{value:.3f}" for value in result.sbic],
    }
    for name, estimates in result.estimates.items():
        columns[f"{_TITLES[name].removeprefix('the ')}{'':13}"] = list(
            map(_estimate_text, estimates)
        )
    columns["posterior"] = [f"{value:.3f}" for value in result.posterior]
    weigher = result.criterion
    if weigher in ("auto", "bootstrap"):
        weigher = "evidence" if "evidence" in result.estimates else "bic"
    standings = {entry.standing for row in result.coefficients for entry in row}
    notes = [
        f"Here larger is better, and the posterior is by {_TITLES[weigher]}.",
        f"Lambda is shown for a truth of {result.best}, or of the row's own size if that is less.",
        *(note for standing, note in _STANDINGS.items() if standing in standings),
    ]
    estimates = tuple(estimate for found in result.estimates.values() for estimate in found)
    if estimates and (prior := estimates[0].mean_prior):
        centre = ", ".join(f"{value:.6g}" for value in prior[0])
        notes.append(f"Each mean has a normal prior at {centre}, of deviation {prior[1]:.6g}.")
    if not all(estimate.converged for estimate in estimates):
        notes.append("? This value did not converge, and its error cannot be trusted.")
    return "\n".join([aligned(_lines(columns)), *notes])


def chooser(result: Selection) -> str:
    return _TITLES[result.criterion]


def parameters(fit: MixtureFit, beta: float | None) -> dict[str, Any]:
    """For binomials and for spheres, these are the arguments of the model's ``from_parameters``."""
    found = fit.parameters
    if beta is not None:
        used = fit.weights > 0
        return {"means": found["mean"][used], "beta": beta, "weights": fit.weights[used]}
    if fit.family.name == "binomial":
        return {"probabilities": found["probability"], "weights": fit.weights}
    return found | {"weights": fit.weights}


def _estimate_fields(estimate: Evidence) -> dict[str, Any]:
    names = "value", "stderr", "method", "converged", "reason"
    fields = {name: getattr(estimate, name) for name in names}
    return fields | {"mean_prior": estimate.mean_prior} if estimate.mean_prior else fields


def fields(
    result: Selection, report: pd.DataFrame, fits: list[MixtureFit], beta: float | None
) -> dict[str, Any]:
    measures = "n_components", "log_likelihood", "bic", "sbic", "posterior", "identifiable"
    columns = {name: getattr(result, name) for name in (*measures, "p_value")}
    candidates = []
    for i, fit in enumerate(fits):
        own = {name: column[i] for name, column in columns.items()}
        own |= {"wbic": None, "evidence": None}
        own |= {name: _estimate_fields(found[i]) for name, found in result.estimates.items()}
        own["coefficients"] = [
            c._asdict() | {"value": str(c.value)} for c in result.coefficients[i]
        ]
        candidates.append(own | {"converged": fit.converged, "model": parameters(fit, beta)})
    return {
        "family": result.family,
        "covariance": report.attrs.get("covariance"),
        "n_samples": result.n_samples,
        "criterion": result.criterion,
        "best": result.best,
        "model": parameters(fits[result.best - 1], beta),
        "candidates": candidates,
        "report": report.to_dict("records"),
    }
