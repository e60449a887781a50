"""The options of ``rbbm fit`` that bring in covariates and outcomes, and what it prints of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbbm.cli.mixtures.typeset import folded, paragraph, with_error
from rbbm.cli.output import aligned
from rbbm.cli.tables.plan import Request, one_column
from rbbm.cli.tables.sheet import Sheet
from rbbm.data.formula import sides_of, terms_of
from rbbm.families.base import Family
from rbbm.families.entries import LOG_ODDS
from rbbm.families.specification import Specification
from rbbm.mixture.logit import logit_of
from rbbm.mixture.result import MixtureFit


class Covariates(NamedTuple):
    """What the command line said."""

    formula: str | None = None
    common: str | None = None
    random: str | None = None
    zero_inflated: bool = False
    membership: str | None = None
    distal: Sequence[str] = ()

    def request(self, request: Request, sheet: Sheet) -> Request:
        """With the columns that these options read. A formula's response is the one to fit."""
        covariates = list(terms_of(self.membership or "1", "membership").variables)
        outcomes = [str(one_column(sheet, "distal", name)) for name in self.distal]
        if self.formula is None:
            for option in "common", "random", "zero_inflated":
                if getattr(self, option):
                    raise ValueError(f"--{option.replace('_', '-')} goes with --formula")
            if covariates and request.sample:
                raise ValueError("--membership does not go with --sample")
            return replace(request, covariates=covariates, outcomes=outcomes)

        if request.columns or request.sample or request.options:
            raise ValueError(
                "--formula names the columns itself, and takes no --columns, --sample, "
                "--covariance, --factors, --noise or --levels"
            )
        response, right = sides_of(self.formula)
        subject = one_column(sheet, "subject", request.subject)
        said = [*request.ignore, *request.roles.values(), request.weights, request.known]
        taken = {*response.variables, *outcomes, *sheet.identifiers, subject}
        taken |= {name for text in said for name in str(text).split(",")}
        others = [name for name in sheet.frame.columns if name not in taken]
        covariates[:0] = terms_of(right, "formula", others=others).variables
        covariates += terms_of(self.common or "1", "common").variables
        covariates += terms_of(self.random or "1", "random").variables
        return replace(
            request,
            columns=response.variables,
            families=request.families or ([] if request.roles else ["gaussian"]),
            subject=None,
            pool=True,
            covariates=list(dict.fromkeys([*covariates, *filter(None, [subject])])),
            outcomes=outcomes,
        )

    def specification(self, law: Family, subject: str | None) -> Specification:
        return Specification(
            self.formula, law, self.common, subject, self.random, self.zero_inflated
        )


def odds_ratios(fit: MixtureFit) -> str:
    logit = logit_of(fit.family)
    if logit is None or len(fit.estimate.roots) == 1 or logit.p == 1:
        return ""
    first, reference = (0, "the rows labelled -1") if fit.estimate.noise else (1, "component 0")
    with np.errstate(over="ignore"):
        ratios = np.exp(fit.parameters[LOG_ODDS][first:, 1:])
    assert fit.rows
    ratios[fit.rows.unbounded[LOG_ODDS][first:, 1:]] = np.nan
    table = [["component", *map(str, range(first, fit.k))]]
    for name, own in zip(logit.design.names[1:], ratios.T, strict=True):
        table.append([name, *("-" if np.isnan(ratio) else f"{ratio:.4g}" for ratio in own)])
    title = f"Membership: odds ratios against {reference}. rbbm fit --summary has their intervals."
    return f"{paragraph(title)}\n{folded(table)}"


def distal_table(name: str, frame: pd.DataFrame) -> str:
    labels = [key for key in ("component", "category") if key in frame]
    numbers = "estimate", "stderr", "lower", "upper"
    table = [[*labels, *numbers]]
    for line in frame.to_dict("records"):
        cells = with_error(*(line[key] for key in numbers))
        table.append([*(str(line[key]) for key in labels), *cells])
    found = frame.attrs
    title = (
        f"The {'shares' if 'category' in frame else 'mean'} of {name} in each component, corrected "
        f"for classification error, with {found['level']:.0%} intervals."
    )
    if found["df"]:
        title += (
            f" Wald's test of equality: χ² = {found['statistic']:.4g} on {found['df']} degrees of "
            f"freedom, p = {found['p_value']:.2g}."
        )
    return f"{paragraph(title)}\n{aligned(table)}"


def distal_fields(frames: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    return {name: {**own.attrs, "lines": own.to_dict("records")} for name, own in frames.items()}
