"""The arguments and options that several commands take, in the sections of ``--help``."""

import csv
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

_SECTIONS = (
    "Which columns to use",
    "How many groups or components",
    "The family, which is the kind of distribution in a component",
    "Columns that go with the fitted ones",
    "Covariates and outcomes",
    "Output",
    "Reading a text file",
)
# Each of these makes an option in its section.
for_columns, for_size, for_family, for_companions, for_covariates, for_output, for_text = (
    partial(typer.Option, rich_help_panel=title) for title in _SECTIONS
)


class SectionedCommand(TyperCommand):
    """Typer itself has sections only in its boxed form of help, which cuts long names short."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", *_SECTIONS)}
        for parameter in self.get_params(ctx):
            is_argument = parameter.param_type_name == "argument"
            title = "Arguments" if is_argument else getattr(parameter, "rich_help_panel", None)
            sections.setdefault(title or "Other options", []).append(parameter.get_help_record(ctx))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)


FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="The table: CSV or other text, Excel, SPSS, Stata, SAS, ARFF, Parquet, Feather or "
        ".npy. Write - for standard input.",
    ),
]

Columns = Annotated[
    list[str] | None,
    for_columns(
        metavar="NAMES",
        help="Use exactly these columns, given by name or by position, as in x,y or 2,3. By "
        "default, every numeric column is used, apart from identifiers and known labels.",
    ),
]
Fitted = Annotated[
    list[str] | None,
    for_columns(
        metavar="NAMES",
        help="Fit these columns, given by name or by position, as in x,y or 2,3. By default, the "
        "measurements are fitted, or else the answers. If there are many of both, you are asked.",
    ),
]
Ignore = Annotated[list[str] | None, for_columns(metavar="NAMES", help="Leave these columns out.")]
Known = Annotated[
    str | None,
    for_columns(
        metavar="COLUMN",
        help="This column holds the true groups. It is not fitted, but compared with the result.",
    ),
]
Missing = Annotated[
    list[str] | None,
    for_columns(
        metavar="[NAMES=]CODE",
        help="Read this code as a missing value, as in -99, or in age,income=999 for some columns "
        "only. Repeat the option for more codes.",
    ),
]
KeepCodes = Annotated[
    bool,
    for_columns(
        "--keep-codes", help="Fit a value such as -99 as it is, and do not ask if it is missing."
    ),
]
DropIncomplete = Annotated[
    bool, for_columns("--drop-incomplete", help="Leave out every row that has a missing cell.")
]

Family = Annotated[
    list[str] | None,
    for_family(
        metavar="[NAMES=]FAMILY",
        help="Use this family: gaussian, student-t, poisson, negative-binomial, binomial, "
        "beta-binomial, multinomial, categorical, ordinal or tick-box. Write visits=poisson to "
        "set it for some columns only. By default, it is chosen from the cells.",
    ),
]
Covariance = Annotated[
    str | None,
    for_family(
        metavar="MODEL",
        help="Give the Gaussians this form of covariance: full, tied, diag, spherical, or one of "
        "mclust's codes, such as VEV. By default, it is chosen.",
    ),
]
Factors = Annotated[
    str | None,
    for_family(
        metavar="Q",
        help="Describe each covariance by Q factors, which suits many columns. auto chooses Q.",
    ),
]
Levels = Annotated[
    str | None,
    for_family(
        metavar="ANSWERS",
        help="Fit ordered answers, listed from the lowest to the highest: never,seldom,often.",
    ),
]
Noise = Annotated[
    bool,
    for_family(
        "--noise", help="Add a uniform component, and give its rows, the outliers, the label -1."
    ),
]

Trials = Annotated[
    str | None,
    for_companions(
        metavar="NAMES",
        help="The fitted columns count successes out of the trials in these columns. A number "
        "gives the trials of every row.",
    ),
]
Failures = Annotated[
    str | None,
    for_companions(
        metavar="NAMES", help="The fitted columns count successes, and these count the failures."
    ),
]
Exposure = Annotated[
    str | None,
    for_companions(
        metavar="NAMES",
        help="The fitted columns count events in the time, area or population in these columns.",
    ),
]
Stderr = Annotated[
    str | None,
    for_companions(
        metavar="NAMES", help="The fitted columns are estimates, with these standard errors."
    ),
]
Weights = Annotated[
    str | None,
    for_companions(
        metavar="COLUMN", help="This column says how often each row occurs, as in a histogram."
    ),
]
SurveyWeights = Annotated[
    str | None,
    for_companions(
        metavar="COLUMN", help="This column holds a survey's design weights, on any scale."
    ),
]
Subject = Annotated[
    str | None,
    for_companions(
        metavar="COLUMN",
        help="This column says which subject a row is about. All of a subject's rows get one "
        "label. It goes with --sample, or with a formula.",
    ),
]
Sample = Annotated[
    str | None,
    for_companions(
        metavar="COLUMN", help="This column says when or where the subject was measured."
    ),
]
Pool = Annotated[
    bool,
    for_companions("--pool", help="Take the rows as unrelated, though a subject has several."),
]

Formula = Annotated[
    str | None,
    for_covariates(metavar="TEXT", help="Fit a mixture of regressions, as in 'y ~ dose + sex'."),
]
Common = Annotated[
    str | None,
    for_covariates(
        metavar="TERMS", help="Add these terms, with the same coefficients in every component."
    ),
]
Random = Annotated[
    str | None,
    for_covariates(metavar="TERMS", help="Give these terms a random effect for each --subject."),
]
ZeroInflated = Annotated[
    bool,
    for_covariates(
        "--zero-inflated", help="Add a component whose response is always 0. Its label is -1."
    ),
]
Membership = Annotated[
    str | None,
    for_covariates(
        metavar="TERMS",
        help="Let the chance of each component depend on covariates, as in 'age + sex'.",
    ),
]
Distal = Annotated[
    list[str] | None,
    for_covariates(
        metavar="COLUMN", help="Compare this outcome between the components, without fitting it."
    ),
]

Labels = Annotated[
    Path | None, for_output(metavar="FILE", help="Write the label of each row, as CSV.")
]
Probabilities = Annotated[
    Path | None,
    for_output(metavar="FILE", help="Write the label and the probabilities of each row, as CSV."),
]
Save = Annotated[Path | None, for_output(metavar="MODEL", help="Save the model for rbbm predict.")]
Plot = Annotated[
    Path | None, for_output(metavar="FILE", help="Draw the result, as .png, .pdf or .svg.")
]
Panels = Annotated[
    str | None,
    for_output(
        metavar="NAMES",
        help="Draw these panels in --plot: rows, histogram, profiles, answers, prior, shrinkage, "
        "curves, membership, uncertainty, criterion or hierarchy. The default suits the family.",
    ),
]
Threshold = Annotated[
    float | None,
    for_output(
        metavar="VALUE",
        help="For counts and estimates, add to --labels the probability that each row's true rate "
        "or mean is above this value.",
    ),
]
Level = Annotated[
    float | None,
    for_output(
        metavar="P",
        help="For counts and estimates, add to --labels an interval that holds each row's true "
        "rate or mean with this probability. The default is 0.95.",
    ),
]
Whole = Annotated[
    bool, for_output("--all", help="Print every column, and every model that was tried.")
]
AsJson = Annotated[bool, for_output("--json", help="Print JSON for a program, and no text.")]
Progress = Annotated[
    bool | None, for_output(help="Show a progress bar. By default, it is shown in a terminal.")
]
Explain = Annotated[bool, typer.Option("--explain", help="Print the derivation too.")]
Latex = Annotated[
    bool, typer.Option("--latex", help="Print only the derivation, as a LaTeX document.")
]

Separator = Annotated[
    str | None,
    for_text(
        metavar="CHARACTER",
        help="This character, or tab or space, separates the cells. By default, it is guessed.",
    ),
]
Decimal = Annotated[
    str | None,
    for_text(
        metavar="MARK",
        help="The decimal mark is a point or a comma. The other one then groups thousands.",
    ),
]
Header = Annotated[
    bool | None,
    for_text(
        "--header/--no-header",
        help="Say whether the first row holds the columns' names. By default, it is guessed.",
    ),
]
Encoding = Annotated[
    str, for_text(metavar="NAME", help="Decode the text in this encoding, such as cp1252.")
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
