"""``rbbm fit``: a mixture for a table, with its size and form chosen."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from rbbm.cli import files, options, output
from rbbm.cli.tables.table import TextFormat


def _size(text: str | None) -> Any:
    if text is None or text == "any":
        return text
    if not text.isdecimal() or not int(text):
        raise ValueError(f"--components takes a whole number from 1 up, or any, and not {text!r}")
    return int(text)


def fit(
    context: typer.Context,
    file: options.FileArgument,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Those to fit, as x,y. Default: the measurements."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Columns to leave out.")
    ] = None,
    known: options.Known = None,
    groups: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Their number. Default: chosen.")
    ] = None,
    components: Annotated[
        str | None, typer.Option(metavar="K", help="Their number, or any. Default: chosen.")
    ] = None,
    by: Annotated[
        options.Unit | None,
        typer.Option(help="What the labels are. Default: groups, unless --components is given."),
    ] = None,
    max_components: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="The most to try.")
    ] = None,
    criterion: Annotated[
        str, typer.Option(metavar="NAME", help="bic, icl, nic, bootstrap, sbic, evidence or wbic.")
    ] = "auto",
    family: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[COLUMNS=]NAME",
            help="gaussian, student-t, poisson, negative-binomial, binomial, beta-binomial, "
            "multinomial or categorical. Repeat it for a mixed table. Default: by the cells.",
        ),
    ] = None,
    covariance: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="full, tied, diag, spherical or a code, as VEV. Default: chosen."
        ),
    ] = None,
    noise: Annotated[
        bool, typer.Option("--noise", help="Add a uniform component for stray rows, labelled -1.")
    ] = False,
    trials: options.Trials = None,
    failures: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The columns of failures, for --trials.")
    ] = None,
    exposure: options.Exposure = None,
    stderr: options.Stderr = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="How often each row occurs, as in a histogram."),
    ] = None,
    survey_weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A survey's design weights, on any scale.")
    ] = None,
    subject: options.Subject = None,
    sample: options.Sample = None,
    pool: options.Pool = False,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Write the model, for rbbm predict.")
    ] = None,
    labels: options.Probabilities = None,
    threshold: options.Threshold = None,
    level: options.Level = None,
    plot: options.Plot = None,
    panels: options.Panels = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="Add standard errors and 95% intervals.")
    ] = False,
    stability: Annotated[
        bool, typer.Option("--stability", help="Add how well each group recurs in 20 more fits.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For what these resample.")] = 0,
    whole: Annotated[
        bool, typer.Option("--all", help="Print every column and every candidate.")
    ] = False,
    as_json: options.AsJson = False,
    progress: options.Progress = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    encoding: options.Encoding = TextFormat.encoding,
) -> None:
    """Find the groups in a table: fit a mixture, choose its size and form, and label the rows.

    Example: rbbm fit geyser.csv --plot geyser.png --labels labels.csv --save geyser.json
    """
    wanted, size = options.named_columns(columns, context.args), _size(components)
    if size and max_components:
        raise ValueError("give --components or --max-components, not both")
    if weights and survey_weights:
        raise ValueError("give --weights or --survey-weights, not both")
    if groups and by == "components":
        raise ValueError("--groups does not go with --by components")
    grouped = by == "groups" or groups or not size
    if grouped and size == "any":
        raise ValueError("--components any estimates a distribution, which has no groups")
    if stability and (not grouped or by == "components"):
        raise ValueError("--stability is that of groups: add --by groups")
    drawn = options.named_panels(panels, plot)
    files.check_targets(plot, labels, file, third=save)
    form = TextFormat(separator, decimal, header, encoding)

    from rbbm.cli.mixtures import document, report, terms
    from rbbm.cli.mixtures.labelling import Labelling, mixture_of
    from rbbm.cli.mixtures.typeset import joined
    from rbbm.cli.tables.plan import Request, plan_of
    from rbbm.cli.tables.sheet import read_sheet
    from rbbm.clustering.model import ClusteringModel
    from rbbm.mixture.model import MixtureModel

    sheet = read_sheet(file, form)
    roles = options.given(trials=trials, failures=failures, exposure=exposure, stderr=stderr)
    settings = options.given(covariance=covariance, noise=noise or None)
    request = Request(
        wanted,
        ignore or [],
        family or [],
        roles,
        settings,
        weights or survey_weights,
        known,
        subject,
        sample,
        pool,
    )
    with terms.reworded() as cautions:
        plan = plan_of(sheet, request)
        rows = plan.rows()
        repeats = rows.weights(plan.weights)
        weighting: dict[str, Any] = {
            "survey_weight" if survey_weights else "sample_weight": repeats
        }
        kind = partial(ClusteringModel, groups) if grouped else partial(MixtureModel)
        model: MixtureModel | ClusteringModel = kind(
            n_components=size,
            criterion=criterion.lower(),
            max_components=max_components,
            random_state=seed,
            progress=options.shows_progress(progress),
        )
        if family or settings or not plan.is_of_measurements:
            model.family = plan.family(settings)
        with rows.located():
            model.fit(rows.frame, **weighting)
        errors = mixture_of(model).summary() if summary else None
        recurrence = None
        if stability and isinstance(model, ClusteringModel):
            recurrence = model.stability(rows.frame, **weighting)
    model = mixture_of(model) if by == "components" else model
    if survey_weights and repeats is not None:
        repeats = repeats / repeats[repeats > 0].mean()
    result = Labelling(
        model, rows, repeats, threshold=threshold, level=level, is_survey=bool(survey_weights)
    )
    agreements = list(filter(None, map(result.agreement, plan.known)))
    used = [*plan.reading.used, *filter(None, [plan.weights])]
    if save:
        document.save(model, plan.reading, save)
    if labels:
        result.write(labels)
    if plot:
        result.draw(plot, drawn)
    if as_json:
        fields = document.of_model(result) | document.of_rows(result, used, agreements)
        fields |= {"left_out": plan.left_out, "warnings": cautions}
        fields |= {"summary": document.of_summary(errors), "stability": recurrence}
        output.print_json("fit", document.FORMAT_VERSION, document.plain(fields))
        return
    print(
        joined(
            report.answer(result, whole),
            report.stability(recurrence),
            report.intervals(errors, whole),
            report.data(result, sheet.summary(used, reasons=plan.left_out), plan.notes),
            report.agreement(agreements, result.unit),
            report.candidates(result.mixture, whole),
        )
    )
