"""The arguments and options that several commands take."""

import csv
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

FileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="Text, Excel, Parquet or .npy; - is standard input.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Names or positions, as x,y. Default: all numeric."),
]
Fitted = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Those to fit, as x,y. Default: the measurements."),
]
Ignore = Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Columns to leave out.")]
Family = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[COLUMNS=]NAME",
        help="gaussian, student-t, poisson, negative-binomial, binomial, beta-binomial, "
        "multinomial, categorical or ordinal. Repeat it for a mixed table. Default: by the cells.",
    ),
]
Covariance = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL", help="full, tied, diag, spherical or a code, as VEV. Default: chosen."
    ),
]
Factors = Annotated[
    str | None,
    typer.Option(metavar="Q", help="Fit each covariance by Q factors, or auto. For many columns."),
]
Levels = Annotated[
    str | None,
    typer.Option(metavar="ANSWERS", help="Ordinal answers in their order, as never,seldom,often."),
]
Noise = Annotated[
    bool, typer.Option("--noise", help="Add a uniform component for stray rows, labelled -1.")
]
Failures = Annotated[
    str | None, typer.Option(metavar="NAMES", help="The columns of failures, for --trials.")
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="How often each row occurs, as in a histogram."),
]
SurveyWeights = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A survey's design weights, on any scale.")
]
Save = Annotated[
    Path | None, typer.Option(metavar="MODEL", help="Write the model, for rbbm predict.")
]
Whole = Annotated[bool, typer.Option("--all", help="Print every column and every candidate.")]
Separator = Annotated[
    str | None, typer.Option(metavar="CHARACTER", help="Between cells, or tab. Default: guessed.")
]
Decimal = Annotated[
    str | None,
    typer.Option(metavar="MARK", help=". or , as the decimal mark; the other groups thousands."),
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the columns have names. Default: guessed."),
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The text encoding, as cp1252.")]
DropIncomplete = Annotated[
    bool, typer.Option("--drop-incomplete", help="Leave out rows with an empty or NA cell.")
]
Subject = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="In a long table, or with --formula, what a row is about."),
]
Sample = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="In a long table, where it was measured.")
]
Pool = Annotated[bool, typer.Option("--pool", help="Take a long table's rows as unrelated.")]
Formula = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Fit regressions, such as 'y ~ dose + sex'.")
]
Common = Annotated[
    str | None, typer.Option(metavar="TERMS", help="Terms with one coefficient for all components.")
]
Random = Annotated[
    str | None, typer.Option(metavar="TERMS", help="Terms with random effects for each --subject.")
]
ZeroInflated = Annotated[
    bool, typer.Option("--zero-inflated", help="Add a point mass at 0, labelled -1.")
]
Membership = Annotated[
    str | None,
    typer.Option(metavar="TERMS", help="What the weights depend on, such as 'age + sex'."),
]
Distal = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="An outcome to compare between the components."),
]
Labels = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the label of each row, as CSV.")
]
Probabilities = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write each row's label and probabilities, as CSV."),
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result, as .png, .pdf or .svg.")
]
Panels = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help="Those of --plot: rows, histogram, profiles, answers, prior, shrinkage, curves, "
        "membership, uncertainty, criterion or hierarchy. Default: by the family.",
    ),
]
Threshold = Annotated[
    float | None,
    typer.Option(
        metavar="VALUE", help="Add to --labels the probability that a row's own value is greater."
    ),
]
Level = Annotated[
    float | None,
    typer.Option(
        metavar="P", help="The probability of the intervals of the rows' own values. Default: 0.95."
    ),
]
Trials = Annotated[
    str | None, typer.Option(metavar="NAMES", help="The columns of trials, or their number.")
]
Exposure = Annotated[
    str | None, typer.Option(metavar="NAMES", help="The columns of time or size behind counts.")
]
Stderr = Annotated[
    str | None, typer.Option(metavar="NAMES", help="The columns of known standard errors.")
]
Known = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Known labels: not fitted, but compared with the result."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for a program.")]
Progress = Annotated[
    bool | None, typer.Option(help="Show progress on standard error. Default: in a terminal.")
]
Explain = Annotated[bool, typer.Option("--explain", help="Print the derivation too.")]
Latex = Annotated[
    bool, typer.Option("--latex", help="Print only the derivation, as a LaTeX document.")
]


class Unit(StrEnum):
    groups = "groups"
    components = "components"


def shows_progress(option: bool | None) -> bool:
    return sys.stderr.isatty() if option is None else option


def named_columns(option: list[str] | None, extra: list[str]) -> list[str]:
    """The names after the first in ``--columns x y`` arrive as extra arguments."""
    if extra and not option:
        raise ValueError(f"one file is read at a time, so {extra[0]!r} is one too many")
    return [*(option or []), *extra]


def named_panels(option: str | None, plot: Path | None) -> list[str]:
    if option and not plot:
        raise ValueError("--panels goes with --plot FILE")
    return (option or "").replace(",", " ").split()


def one_weight(weights: str | None, survey_weights: str | None) -> str | None:
    """The column that either option names."""
    if weights and survey_weights:
        raise ValueError("give --weights or --survey-weights, not both")
    return weights or survey_weights


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def of_family(
    covariance: str | None, factors: str | None, noise: bool, levels: str | None
) -> dict[str, Any]:
    """The options that go to the family. It refuses factors that are neither a number nor auto."""
    count = int(factors) if factors and factors.isdecimal() else factors
    answers = None
    if levels is not None:
        from rbbm.cli.tables.answers import answer_in

        answers = [
            answer_in(cell.strip()) for cell in next(csv.reader([levels], skipinitialspace=True))
        ]
    return given(covariance=covariance, factors=count, noise=noise or None, levels=answers)
