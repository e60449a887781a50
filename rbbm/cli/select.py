"""``rbbm select``: the table of sizes of a mixture."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from rbbm.cli import files, options, output, terms
from rbbm.cli.tables.table import TextFormat

if TYPE_CHECKING:
    from rbbm.cli.tables.plan import Plan, Request
    from rbbm.cli.tables.sheet import Sheet

_SINGULAR = {"sbic", "wbic", "evidence"}


def _with_counts(request: "Request", sheet: "Sheet", successes: str | None) -> "Request":
    """Columns named successes and trials are counts, unless the options say otherwise."""
    names = {name.casefold() for name in sheet.frame.columns}
    out_of = {"trials", "failures"} & set(request.roles)
    is_open = not (request.columns or request.families or request.options)
    if successes is None and is_open and "successes" in names and (out_of or "trials" in names):
        successes = "successes"
    if successes is None:
        return request
    if request.columns:
        raise ValueError("give --successes or --columns, not both")
    roles = request.roles if out_of else {**request.roles, "trials": "trials"}
    return replace(request, columns=[successes], roles=roles)


def _roles(plan: "Plan", is_spheres: bool) -> dict[str, Any]:
    """What each column is taken for."""
    reading = plan.reading
    are_counts = not is_spheres and {"trials", "failures"} & set(reading.roles)
    found: dict[str, Any] = {"successes" if are_counts else "values": reading.columns}
    for role, sources in reading.roles.items():
        own = list(dict.fromkeys(sources.values()))
        is_number = isinstance(own[0], float)
        found[role] = (int(own[0]) if float(own[0]).is_integer() else own[0]) if is_number else own
    if plan.weights:
        found["weights"] = plan.weights
    if reading.subject:
        found |= {"subject": reading.subject, "samples": reading.samples}
    return found


def select(
    context: typer.Context,
    file: options.FileArgument,
    columns: options.Fitted = None,
    ignore: options.Ignore = None,
    known: options.Known = None,
    missing: options.Missing = None,
    keep_codes: options.KeepCodes = False,
    max_components: Annotated[
        int, options.for_size(metavar="K", min=1, help="Try at most this many components.")
    ] = 8,
    criteria: Annotated[
        str | None,
        options.for_size(
            "--criteria",
            "--criterion",
            metavar="NAMES",
            help="Compute some of auto,bootstrap,bic,icl,nic,sbic,wbic,evidence. The first that "
            "you list chooses the size. sbic, wbic and evidence add a second table.",
        ),
    ] = None,
    resamples: Annotated[
        int,
        options.for_size(
            metavar="N",
            min=0,
            help="Draw at most this many bootstrap samples for each p-value in the table. 0 leaves "
            "the p-values out, and does not change the choice of the size.",
        ),
    ] = 99,
    family: options.Family = None,
    covariance: options.Covariance = None,
    factors: options.Factors = None,
    noise: options.Noise = False,
    levels: options.Levels = None,
    membership: options.Membership = None,
    beta: Annotated[
        float | None,
        options.for_family(
            metavar="B", help="Fit spherical Gaussians of the known variance 1/(2B)."
        ),
    ] = None,
    successes: Annotated[
        str | None,
        options.for_columns(
            metavar="NAMES",
            help="Fit these counts out of --trials. By default, it is the column named successes.",
        ),
    ] = None,
    trials: options.Trials = None,
    failures: options.Failures = None,
    exposure: options.Exposure = None,
    stderr: options.Stderr = None,
    weights: options.Weights = None,
    survey_weights: options.SurveyWeights = None,
    subject: options.Subject = None,
    sample: options.Sample = None,
    pool: options.Pool = False,
    particles: Annotated[
        int | None,
        options.for_size(
            metavar="N",
            min=512,
            help="Sample WBIC and the evidence with this many particles. By default, up to 2,048.",
        ),
    ] = None,
    seed: Annotated[
        int,
        options.for_size(metavar="N", min=0, help="Seed the sampling of WBIC and the evidence."),
    ] = 0,
    plot: Annotated[
        Path | None, options.for_output(metavar="FILE", help="Draw the criteria, and the fit.")
    ] = None,
    labels: options.Labels = None,
    save: options.Save = None,
    whole: options.Whole = False,
    as_json: options.AsJson = False,
    progress: options.Progress = None,
    drop_incomplete: options.DropIncomplete = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    encoding: options.Encoding = TextFormat.encoding,
) -> None:
    """Fit a mixture of each size, and print the table of sizes and the chosen mixture.

    The table has the information criteria AIC, BIC, SABIC and CAIC, the entropy, and a bootstrap
    test of each size. Columns and families are chosen as by rbbm fit.

    Example: rbbm select litters.csv --successes dead --trials size --plot fit.png
    """
    wanted = options.named_columns(columns, context.args)
    files.check_targets(plot, labels, file, third=save)
    form = TextFormat(separator, decimal, header, encoding)
    roles = options.given(trials=trials, failures=failures, exposure=exposure, stderr=stderr)
    of_family = options.of_family(covariance, factors, noise, levels)
    if beta is not None and (successes or roles or family or of_family or membership):
        raise ValueError(
            "--beta goes with --columns, and not with counts, a family or --membership"
        )

    from rbbm.cli.mixtures import covariates, document, report, sizes
    from rbbm.cli.mixtures.labelling import Labelling
    from rbbm.cli.mixtures.typeset import joined, paragraph
    from rbbm.cli.tables.plan import Request, plan_of
    from rbbm.cli.tables.scales import warn_if_scales_differ
    from rbbm.cli.tables.sheet import read_sheet
    from rbbm.estimators.saved import Options
    from rbbm.families.gaussian import Gaussian
    from rbbm.fitting import Layout, Settings, fit_of_size, fit_sizes
    from rbbm.kernels.checks import check_positive
    from rbbm.selection import sizes as comparison
    from rbbm.selection.result import Selection

    sheet, weighted_by = read_sheet(file, form), options.one_weight(weights, survey_weights)
    families = ["gaussian"] if beta is not None else family or []
    request = Request(
        columns=wanted,
        ignore=ignore or [],
        families=families,
        roles=roles,
        options=of_family,
        weights=weighted_by,
        known=known,
        subject=subject,
        sample=sample,
        pool=pool,
        missing=missing or [],
        keep_codes=keep_codes,
        is_survey=bool(survey_weights),
    )
    request = covariates.Covariates(membership=membership).request(request, sheet)
    plan = plan_of(sheet, _with_counts(request, sheet, successes))
    rows = plan.rows().complete(plan.reading.used) if drop_incomplete else plan.rows()
    dataset = rows.dataset(plan.weights, request.is_survey)
    settings = Settings(plan.family(of_family), membership=membership)
    if beta is not None:
        settings = Settings(Gaussian(stderr=(2 * check_positive(beta, "--beta")) ** -0.5))
        advice = "rescale them, or use --columns"
        warn_if_scales_differ([*map(str, rows.frame)], rows.frame.dropna().to_numpy(float), advice)

    # For binomials and spheres, a program that reads the JSON gets every criterion.
    is_classic = beta is not None or set(plan.families.values()) == {"binomial"}
    default = (
        "auto,wbic,evidence" if (is_classic and as_json and not membership) or particles else "auto"
    )
    asked = comparison.checked_criteria((criteria or default).lower().replace(",", " ").split())
    shown = options.shows_progress(progress)
    wish = comparison.Request(max_components, asked, criteria is None, particles, shown)
    with rows.located():
        found, decision, encoded = fit_sizes(dataset, settings, wish, np.random.default_rng(seed))
    terms.warn_of(decision.diagnostics)
    result = Selection._of(found, decision)
    table = result.report(resamples)
    fit_of = cache(partial(fit_of_size, Layout.of(dataset), found))
    chosen = Labelling.of(fit_of(result.best), None, rows, dataset, encoded.values)

    if save:
        sized = settings._replace(n_components=result.best)
        document.save_mixture(chosen.fit, sized, Options(seed), plan.reading, save)
    if labels:
        rows.sheet.write_beside(labels, chosen.table()[["component"]])
    if plot:
        from rbbm.plot.criteria import selection

        names = plan.reading.samples if len(plan.reading.columns) == 1 else []
        files.save_figure(
            selection(result, names=names or list(map(str, chosen.fit.family.columns))), plot
        )
    used = [*plan.reading.used, *filter(None, [plan.weights])]
    if as_json:
        fits = [fit_of(k) for k in result.n_components]
        fields = sheet.fields(used, rows.n_incomplete) | {"roles": _roles(plan, beta is not None)}
        fields |= {"seed": seed} | sizes.fields(result, table, fits, beta)
        output.print_json("select", sizes.FORMAT_VERSION, document.plain(fields))
        return
    agreements = list(filter(None, map(chosen.agreement, plan.known)))
    print(
        joined(
            sizes.table_text(result, table),
            sizes.singular_text(result) if _SINGULAR & set(asked) else "",
            paragraph(f"The size marked > is chosen by {sizes.chooser(result)}."),
            report.answer(chosen, whole, is_chosen=False),
            covariates.odds_ratios(chosen.fit),
            report.data(chosen, sheet.summary(used, rows.n_incomplete, plan.left_out), plan.notes),
            report.agreement(agreements, chosen.unit),
        )
    )
