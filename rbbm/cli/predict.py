"""``rbbm predict``: the labels of new rows, from a saved model."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from rbbm.cli import files, options, output
from rbbm.cli.tables.table import TextFormat

if TYPE_CHECKING:
    from rbbm.cli.tables.reading import Reading
    from rbbm.cli.tables.sheet import Sheet
    from rbbm.data.design import Design
    from rbbm.mixture.prediction import Predictor


def _reading(
    mixture: "Predictor", sheet: "Sheet", saved: "Reading | None", given: Collection[str]
) -> "Reading":
    """That of the fit, without the roles that are ``given`` anew."""
    from rbbm.cli.tables.reading import Reading
    from rbbm.mixture.units import subject_of

    if saved:
        kept = (key for key in saved.roles if key.replace("failures", "trials") not in given)
        return replace(saved, roles={key: saved.roles[key] for key in kept})
    fitted = mixture.family.columns if mixture.named else mixture.names
    covariates = [name for design in _designs(mixture) for name in design.variables]
    covariates += map(str, filter(None, [subject_of(mixture.family)]))
    own = (n for n in mixture.names if n in fitted or str(n) in sheet.frame)
    columns = [str(name) for name in own if str(name) not in covariates]
    return Reading(columns, covariates=list(dict.fromkeys(covariates)))


def _designs(mixture: "Predictor") -> list["Design"]:
    from rbbm.families.growth import Growth
    from rbbm.families.linear import Linear
    from rbbm.families.product import parts_of

    parts = parts_of(mixture.family)
    designs = [part.design for part in parts if isinstance(part, Linear)]
    return designs + [part.effects for part in parts if isinstance(part, Growth)]


def _for_covariates(mixture: "Predictor", sheet: "Sheet") -> "Sheet":
    """A regression's response may be absent, and a column that was text in the fit stays text."""
    from rbbm.families.product import parts_of
    from rbbm.families.regression import Regression

    is_regression = isinstance(parts_of(mixture.family)[-1], Regression)
    response = str(mixture.family.columns[0])
    if is_regression and response.lower() not in sheet.frame.columns.str.lower():
        sheet = replace(sheet, frame=sheet.frame.assign(**{response: np.nan}))
    texts = {
        name
        for design in _designs(mixture)
        for name in design.variables
        if name in sheet.frame and any(isinstance(x, str) for x in design.state.get(name, ()))
    }
    return sheet.as_text(sheet.positions(sorted(texts)))


def _renamed(
    mixture: "Predictor",
    sheet: "Sheet",
    orders: list[list[str]],
    wanted: list[str],
    beside: list[str],
) -> dict[str, str]:
    """The file's name for each of the model's columns, in whichever of the ``orders`` fits."""
    from rbbm.cli.tables.plan import known_labels, names_of

    if mixture.named and not wanted:
        return {}
    spare = [*beside, *sheet.identifiers, *known_labels(sheet, [])]
    names = names_of(sheet, wanted) or [n for n in sheet.frame.columns if n not in spare]
    for own in orders:
        if len(own) == len(names):
            return dict(zip(own, names, strict=True))
    listed = f" ({', '.join(orders[0])})" if mixture.named else ""
    raise sheet.error(
        f"the model takes {len(orders[0])} column(s){listed}, not the {len(names)} of "
        f"{', '.join(names)}: name them in order with --columns"
    )


def _categories(mixture: "Predictor", reading: "Reading") -> dict[str, list[Any]]:
    """Of each column of answers: in a long table, those of all its samples."""
    from rbbm.families.categorical import Categorical
    from rbbm.families.product import parts_of

    parts = [part for part in parts_of(mixture.family) if isinstance(part, Categorical)]
    known = {str(name): own for part in parts for name, own in part.categories.items()}
    return {
        name: [answer for wide in reading.widened([name]) for answer in known[wide]]
        for name in reading.columns
        if reading.widened([name])[0] in known
    }


def _known(sheet: "Sheet", roles: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """The values of trials and the like, and the columns that they came from."""
    from rbbm.cli.tables.plan import role_of

    known: dict[str, Any] = {}
    used = []
    for key, text in roles.items():
        known[key] = role = role_of(sheet, key, text)
        if isinstance(role, list):
            known[key] = sheet.as_numbers(sheet.positions(role)).take(role).to_numpy()
            used += role
    return known, used


def predict(
    context: typer.Context,
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL", help="The file from rbbm fit --save, or from save() in Python."
        ),
    ],
    file: options.FileArgument,
    labels: options.Probabilities = None,
    threshold: options.Threshold = None,
    level: options.Level = None,
    plot: options.Plot = None,
    panels: options.Panels = None,
    by: Annotated[
        options.Unit | None,
        options.for_output(
            help="Label the rows by groups or by components. The default is that of the fit."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        options.for_columns(
            metavar="NAMES",
            help="Use these columns, in the model's order. By default, names are matched.",
        ),
    ] = None,
    known: options.Known = None,
    missing: options.Missing = None,
    trials: options.Trials = None,
    exposure: options.Exposure = None,
    stderr: options.Stderr = None,
    subject: options.Subject = None,
    sample: options.Sample = None,
    as_json: options.AsJson = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    encoding: options.Encoding = TextFormat.encoding,
) -> None:
    """Label the rows of a table with a saved model.

    Example: rbbm predict geyser.json geyser.csv --labels labels.csv
    """
    wanted = options.named_columns(columns, context.args)
    drawn = options.named_panels(panels, plot)
    files.check_targets(plot, labels, file, model)
    form = TextFormat(separator, decimal, header, encoding)
    roles = options.given(trials=trials, exposure=exposure, stderr=stderr)

    from rbbm.cli.mixtures import document, report
    from rbbm.cli.mixtures.labelling import Labelling
    from rbbm.cli.mixtures.typeset import joined, paragraph
    from rbbm.cli.tables.codes import missing_codes, without_codes
    from rbbm.cli.tables.plan import known_labels, names_of, one_column
    from rbbm.cli.tables.sheet import read_sheet

    fit, groups, reading = document.opened(model)
    mixture = fit.predictor
    if by == "groups" and groups is None:
        raise ValueError(f"{model} has only components: fit again with --by groups")
    sheet = _for_covariates(mixture, read_sheet(file, form))
    beside, used = _known(sheet, roles)
    if reading and reading.subject:
        if wanted or roles:
            raise ValueError("the model is of a long table, whose columns are matched by name")
        subject = one_column(sheet, "subject", subject) or reading.subject
        sample = one_column(sheet, "sample", sample) or reading.sample
        reading = replace(reading, subject=subject, sample=sample)
    elif subject or sample:
        raise ValueError("--subject and --sample are for a model that rbbm fit made with them")
    saved, reading = reading, _reading(mixture, sheet, reading, roles)
    orders = [reading.columns, reading.values]
    if mixture.named and not saved:
        own = [str(name) for name in mixture.names if name in mixture.family.columns]
        orders = [own, list(map(str, mixture.names))]
    renamed = _renamed(mixture, sheet, orders, wanted, used)
    if not saved:
        reading = replace(reading, columns=list(dict.fromkeys([*renamed, *reading.columns])))
    read = [renamed.get(name, name) for name in reading.values]
    others = [name for name in sheet.frame.columns if name.lower() not in map(str.lower, read)]
    codes = missing_codes(sheet, missing or [], spared=others)
    for name, own in reading.missing.items():  # Those of the fit hold for new rows too.
        codes.setdefault(renamed.get(name, name), []).extend(own)
    sheet = without_codes(sheet, codes)
    rows = reading.rows(sheet, _categories(mixture, reading), renamed)
    spelt = {str(name): name for name in mixture.names}
    rows.frame.columns = [spelt.get(name, name) for name in rows.frame.columns]
    read = names_of(sheet, [renamed.get(name, name) for name in reading.used])
    used = list(dict.fromkeys(read + used))
    groups = None if by == "components" else groups
    result = Labelling.of(
        fit, groups, rows, mixture.prepare(rows.frame, beside), None, threshold, level
    )
    column = one_column(sheet, "known", known)
    compared = [column] if column else known_labels(sheet, used)
    if not (result.has_data.any() or result.regression):
        raise sheet.error("no row has any data in the model's columns")
    agreements = list(filter(None, map(result.agreement, compared)))
    if labels:
        result.write(labels)
    if plot:
        result.draw(plot, drawn)
    if as_json:
        each = np.where(result.has_data, result.labels, np.array(None))[rows.of_line]
        fields = document.of_rows(result, used, agreements) | {"labels": each}
        output.print_json("predict", document.FORMAT_VERSION, document.plain(fields))
        return
    if not result.has_data.any():
        print(
            paragraph(
                f"Read {sheet.summary(used)}. No row has a response, and so none has a label. "
                "--labels FILE writes each row's mean response."
            )
        )
        return
    notes = [] if labels else ["--labels FILE writes each row's label."]
    print(
        joined(
            report.tally(result),
            report.certainty(result),
            report.data(result, sheet.summary(used), notes),
            report.agreement(agreements, result.unit),
        )
    )
