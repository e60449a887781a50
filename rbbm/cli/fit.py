"""``rbbm fit``: a mixture for a table, with its size and form chosen."""

from typing import Annotated, Any

import numpy as np
import typer

from rbbm.cli import files, options, output, terms
from rbbm.cli.tables.table import TextFormat

_N_REFITS = 20  # For the stability of groups.
_LEVEL = 0.95  # That of the intervals.


def _size(text: str | None) -> Any:
    if text is None or text == "any":
        return text
    if not text.isdecimal() or not int(text):
        raise ValueError(f"--components takes a whole number from 1 up, or any, and not {text!r}")
    return int(text)


def fit(
    context: typer.Context,
    file: options.FileArgument,
    columns: options.Fitted = None,
    ignore: options.Ignore = None,
    known: options.Known = None,
    missing: options.Missing = None,
    keep_codes: options.KeepCodes = False,
    groups: Annotated[
        int | None,
        options.for_size(
            metavar="N",
            min=1,
            help="Find this many groups. A group is made of one component or of several. By "
            "default, the number is chosen.",
        ),
    ] = None,
    components: Annotated[
        str | None,
        options.for_size(
            metavar="K",
            help="Fit this many components, and label the rows by them. The value any estimates "
            "the whole mixing distribution, for empirical Bayes.",
        ),
    ] = None,
    by: Annotated[
        options.Unit | None,
        options.for_size(
            help="Label the rows by their groups or by their components. The default is groups, "
            "unless --components is given."
        ),
    ] = None,
    max_components: Annotated[
        int | None, options.for_size(metavar="K", min=1, help="Try at most this many components.")
    ] = None,
    criterion: Annotated[
        str,
        options.for_size(
            metavar="NAME",
            help="Choose the number of components by bic, icl, nic, bootstrap, sbic, evidence or "
            "wbic. auto is the BIC for measurements, and a bootstrap test for counts and answers.",
        ),
    ] = "auto",
    family: options.Family = None,
    covariance: options.Covariance = None,
    factors: options.Factors = None,
    noise: options.Noise = False,
    levels: options.Levels = None,
    formula: options.Formula = None,
    common: options.Common = None,
    random: options.Random = None,
    zero_inflated: options.ZeroInflated = False,
    membership: options.Membership = None,
    distal: options.Distal = None,
    trials: options.Trials = None,
    failures: options.Failures = None,
    exposure: options.Exposure = None,
    stderr: options.Stderr = None,
    weights: options.Weights = None,
    survey_weights: options.SurveyWeights = None,
    subject: options.Subject = None,
    sample: options.Sample = None,
    pool: options.Pool = False,
    save: options.Save = None,
    labels: options.Probabilities = None,
    threshold: options.Threshold = None,
    level: options.Level = None,
    plot: options.Plot = None,
    panels: options.Panels = None,
    summary: Annotated[
        bool,
        options.for_output(
            "--summary", help="Print the standard error and the 95% interval of each parameter."
        ),
    ] = False,
    stability: Annotated[
        bool,
        options.for_output(
            "--stability", help="Fit 20 resamples, and print how well each group comes back."
        ),
    ] = False,
    seed: Annotated[
        int,
        options.for_output(
            metavar="N",
            min=0,
            help="Seed the resampling of --summary and --stability. The fit does not depend on it.",
        ),
    ] = 0,
    whole: options.Whole = False,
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
    weighted_by = options.one_weight(weights, survey_weights)
    if groups and by == "components":
        raise ValueError("--groups does not go with --by components")
    has_covariates = bool(formula or membership or distal)
    if has_covariates and (groups or by == "groups" or stability):
        raise ValueError("--formula, --membership and --distal are about components, not groups")
    grouped = not has_covariates and (by == "groups" or groups or not size)
    if grouped and size == "any":
        raise ValueError("--components any estimates a distribution, which has no groups")
    if stability and (not grouped or by == "components"):
        raise ValueError("--stability is that of groups: add --by groups")
    drawn = options.named_panels(panels, plot)
    files.check_targets(plot, labels, file, third=save)
    form = TextFormat(separator, decimal, header, encoding)

    from rbbm._progress import progress_bar
    from rbbm.cli.mixtures import covariates, document, report
    from rbbm.cli.mixtures.labelling import Labelling
    from rbbm.cli.mixtures.typeset import joined
    from rbbm.cli.tables.plan import Request, one_column, plan_of
    from rbbm.cli.tables.sheet import read_sheet
    from rbbm.clustering.fitting import fit_groups
    from rbbm.clustering.stability import stability as stability_of
    from rbbm.estimators.distal import distal_frame
    from rbbm.estimators.saved import Options
    from rbbm.fitting import Settings, encode_for, fit_with_strays

    sheet, shown = read_sheet(file, form), options.shows_progress(progress)
    roles = options.given(trials=trials, failures=failures, exposure=exposure, stderr=stderr)
    of_family = options.of_family(covariance, factors, noise, levels)
    request = Request(
        columns=wanted,
        ignore=ignore or [],
        families=family or [],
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
    about = covariates.Covariates(formula, common, random, zero_inflated, membership, distal or [])
    request = about.request(request, sheet)
    clustering, errors, recurrence, specification = None, None, None, None
    with terms.recorded_warnings() as cautions:
        plan = plan_of(sheet, request)
        rows = plan.rows()
        is_default = plan.is_of_measurements and not (family or of_family or formula)
        model_family = None if is_default else plan.family(of_family)
        dataset = rows.dataset(plan.weights, request.is_survey)
        if formula and model_family:
            specification = about.specification(model_family, one_column(sheet, "subject", subject))
            model_family = specification.regression(dataset.names)
        settings = Settings(model_family, size, criterion.lower(), max_components, membership)
        with rows.located(), progress_bar(shown, "Fitting") as step:
            if grouped:
                clustering, encoded = fit_groups(dataset, settings, groups, step)
                fitted = clustering.fit
            else:
                fitted, encoded = fit_with_strays(encode_for(dataset, settings), settings, step)
        terms.warn_of((clustering or fitted).diagnostics)
        with rows.located():
            outcomes = {
                name: distal_frame(fitted, dataset, rows.outcome(name), _LEVEL)
                for name in request.outcomes
            }
    with progress_bar(shown and (summary or stability), "Resampling") as step:
        if summary:
            errors = fitted.summary(_LEVEL, "auto", 500, np.random.default_rng(seed), step)
        if stability and clustering:
            rng, found = np.random.default_rng(seed), (clustering.labels, clustering.groups.size)
            recurrence = stability_of(dataset, *found, settings, groups, _N_REFITS, rng, step)

    used_settings = clustering.settings if clustering else settings
    clustering = None if by == "components" else clustering
    found_groups = clustering.groups if clustering else None
    result = Labelling.of(fitted, found_groups, rows, dataset, encoded.values, threshold, level)
    agreements = list(filter(None, map(result.agreement, plan.known)))
    used = list(dict.fromkeys([*plan.reading.used, *filter(None, [plan.weights]), *outcomes]))
    if save and clustering:
        document.save_groups(clustering, settings, groups, Options(seed), plan.reading, save)
    elif save:
        document.save_mixture(
            fitted, used_settings, Options(seed), plan.reading, save, specification
        )
    if labels:
        result.write(labels)
    if plot:
        result.draw(plot, drawn)
    if as_json:
        fields = document.of_model(result) | document.of_rows(result, used, agreements)
        fields |= {"left_out": plan.left_out, "warnings": cautions}
        fields |= {"summary": document.of_summary(errors), "stability": recurrence}
        fields |= {"distal": covariates.distal_fields(outcomes)}
        output.print_json("fit", document.FORMAT_VERSION, document.plain(fields))
        return
    print(
        joined(
            report.answer(result, whole, is_chosen=used_settings.n_components is None),
            covariates.odds_ratios(fitted),
            *(covariates.distal_table(*pair) for pair in outcomes.items()),
            report.stability(recurrence),
            report.intervals(errors, whole),
            report.data(result, plan.sheet.summary(used, reasons=plan.left_out), plan.notes),
            report.agreement(agreements, result.unit),
            report.candidates(fitted, whole),
        )
    )
