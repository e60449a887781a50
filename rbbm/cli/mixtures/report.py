"""A fitted mixture, as text for a person."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbbm._estimator import SURE
from rbbm._text import amount, counted
from rbbm.cli.mixtures.labelling import Agreement, Labelling
from rbbm.cli.mixtures.typeset import (
    described,
    either_way,
    folded,
    joined,
    paragraph,
    trait_cells,
    with_error,
)
from rbbm.cli.output import aligned
from rbbm.families import optional
from rbbm.families.counted import Counted
from rbbm.families.elliptical import Elliptical
from rbbm.families.entries import Trait
from rbbm.kernels.weights import Meaning, WeightSums
from rbbm.mixture.result import MixtureFit

_SHORT = 6  # candidates that are listed unless all are asked for
_MOST_LINES = 56  # of the first table, unless all is asked for: about a page
_MOST_CROSSED = 12  # labels on either side of a table of counts
_LETTERS = {"E": "equal", "V": "varying"}
_MOST_NUMBERED = 8  # stray rows
_TESTS = "auto", "bootstrap"
_SIZES = "n_components", "n_parameters"
_HEADINGS = {
    "learning_coefficient": "λ",
    "multiplicity": "m",
    "log_evidence_stderr": "stderr",
    "wbic_stderr": "stderr",
    "evidence_converged": "converged",
    "n_components": "components",
    "n_parameters": "parameters",
    "sbic": "sBIC",
    "corrected_bic": "small-sample BIC",
}


def _covariance(code: str) -> str:
    if len(code) == 1:
        return f"{_LETTERS[code]} variances"
    volume, shape, axes = list(code)
    if shape == "I":
        return f"spheres of {_LETTERS[volume]} volume"
    turned = "no correlations" if axes == "I" else f"{_LETTERS[axes]} orientation"
    return f"{_LETTERS[volume]} volume, {_LETTERS[shape]} shape, {turned}"


def _form(fit: MixtureFit) -> str:
    description = optional.description(fit.family)
    text = f"family {description['family']}"
    if code := description.get("covariance"):
        text += f", covariance {code}"
        if len(code) in (1, 3):
            text += f" ({_covariance(code)})"
    return text


def _chosen(fit: MixtureFit) -> str:
    criterion = fit.comparison.criterion
    name = "a bootstrap test" if criterion in _TESTS else f"the {_heading(criterion)}"
    return f", chosen by {name}"


def _table(
    unit: str, result: Labelling, weights: NDArray[Any], more: list[list[str]]
) -> list[list[str]]:
    return [
        [unit, *map(str, range(result.size))],
        ["rows", *map(amount, result.counts[:-1])],
        ["weight", *(f"{weight:.3f}" for weight in weights)],
        *more,
    ]


def _noise(result: Labelling) -> str:
    rows, weight = counted(result.counts[-1], "row"), result.fit.noise_weight
    name = "Always 0" if isinstance(result.regression, Counted) else "Noise"
    text = f"\n{name}, with the label -1: {rows}, weight {weight:.3f}."
    return text if result.probabilities.shape[1] > result.size else ""


def _uniform(components: Labelling) -> str:
    """What the table of components lacks, if the mixture has a uniform one too."""
    if not (weight := components.fit.noise_weight):
        return ""
    rows = counted(components.counts[-1], "row")
    return f"\nA further, uniform component holds the outlying tail: {rows}, weight {weight:.3f}."


def _moments(result: Labelling) -> Iterator[Trait]:
    """Each column's mean and standard deviation in the rows of each label."""
    members = (result.labels[:, None] == np.arange(result.size)) * result.repeats[:, None]
    for name, column in result.rows.frame.items():
        seen = column.notna().to_numpy()
        x, repeats = column.to_numpy(float)[seen, None], members[seen]
        # A group in which the column is always missing has no mean.
        total = np.where(repeats.any(axis=0), repeats.sum(axis=0), np.nan)
        # Measured from one of the group's own cells, equal cells have no rounding error.
        origin = x[repeats.argmax(axis=0), 0] if len(x) else 0
        offset = ((x - origin) * repeats).sum(axis=0) / total
        variance = ((x - origin - offset) ** 2 * repeats).sum(axis=0) / total
        yield Trait(name, "mean", origin + offset, ("sd", np.sqrt(variance)))


def _prior(result: Labelling, profile: Sequence[Trait], most_lines: float) -> str:
    fit = result.fit
    head = f"The most likely mixture of any size has {counted(result.size, 'support point')}"
    columns = _table("point", result, fit.weights, [])
    moments = []
    for trait in (trait for trait in profile if trait.category is None):
        mean = fit.weights @ trait.values
        sd = math.sqrt(fit.weights @ (trait.values - mean) ** 2)
        cell = trait_cells(trait._replace(values=np.array([mean]), spread=("sd", np.array([sd]))))
        moments.append(f"{trait.column} {cell[0]}")
    bound = "proven" if fit.bound.is_proven else "an estimate"
    sentences = [f"Mean (sd) of this prior: {', '.join(moments)}."] if moments else []
    sentences.append(
        f"The log-likelihood is {fit.log_likelihood:.3f}, and no mixture has one higher by "
        f"more than {fit.bound.gap:.1e} for each row ({bound})."
    )
    if result.has_posterior:
        sentences.append("--labels FILE writes each row's posterior mean, sd and interval.")
    return joined(
        paragraph(f"{head}: {_form(fit)}."),
        described([columns[0], columns[2]], profile, most_lines),
        paragraph(" ".join(sentences)),
    )


def answer(result: Labelling, whole: bool, is_chosen: bool) -> str:
    """The groups, if rows are labelled by those, and the components."""
    fit, groups = result.fit, result.groups
    size = counted(fit.k, "component")
    form = f"{_chosen(fit) if is_chosen else ''}: {_form(fit)}."
    is_refined = bool(groups and groups.skewed)
    first, second = (math.inf, math.inf) if whole else (_MOST_LINES, _MOST_LINES / 4)
    profile = optional.profile(fit.family, fit.estimate.theta)
    if result.fit.is_any_size:
        return _prior(result, profile, first)
    moments = list(_moments(result)) if groups and isinstance(fit.family, Elliptical) else []
    if not groups or (groups.size == fit.k and not is_refined):
        each = " each" if result.size > 1 else ""
        head = f"{counted(result.size, 'group')} of one component{each}" if groups else size
        weights = (groups or fit).weights
        table = described(
            _table(result.unit, result, weights, []),
            moments or profile,
            first,
            of_rows=bool(moments),
        )
        return joined(paragraph(head + form), table + _noise(result), certainty(result))
    members = [np.flatnonzero(groups.of_components == group) for group in range(result.size)]
    listed = ["components", *(",".join(map(str, own)) for own in members)]
    head = f"{counted(result.size, 'group')}, {'refined from' if is_refined else 'made of'} {size}."
    if is_refined and result.size > 1:
        head += (
            " Each group was then fitted with one skewed density, so its rows may differ from "
            "those of its components."
        )
    parts = replace(result, groups=None)
    belongs = ["group", *(str(g) if g >= 0 else "none" for g in groups.of_components)]
    components = described(_table("component", parts, fit.weights, [belongs]), profile, second)
    if (groups.of_components < 0).any():
        components += (
            "\nA component of the group none holds background: a few far rows, or a thin scatter."
        )
    return joined(
        paragraph(head),
        described(_table("group", result, groups.weights, [listed]), moments, first, of_rows=True)
        + _noise(result),
        certainty(result),
        paragraph(f"The {size}{form}"),
        components + _uniform(parts),
    )


def tally(result: Labelling) -> str:
    """The rows of each label."""
    shown = result.size + bool(result.counts[-1])
    counts = result.counts[:shown]
    return either_way(
        [
            [result.unit, *[*map(str, range(result.size)), "-1"][:shown]],
            ["rows", *map(amount, counts)],
            ["share", *(f"{share:.3f}" for share in counts / (counts.sum() or 1))],
        ]
    )


def _stray(result: Labelling) -> str:
    if not len(lines := np.flatnonzero(result.stray[result.rows.of_line]) + 1):
        return ""
    listed = ", ".join(map(str, lines[:_MOST_NUMBERED]))
    if len(lines) > _MOST_NUMBERED:
        listed += ", ..."
    noun = result.rows.unit
    return paragraph(
        f"Stray: {counted(result.repeats[result.stray].sum(), noun)} unlike any group (data "
        f"row {listed}). Such a {noun} has the label -1, and may count as uncertain too."
    )


def certainty(result: Labelling) -> str:
    n = amount(result.repeats.sum())
    text = f"Uncertain: {amount(result.n_uncertain)} of {n} labels have a probability below {SURE}."
    several = result.probabilities.shape[1] > 1 and not result.fit.is_any_size
    return "\n".join(filter(None, [text if several else "", _stray(result)]))


def agreement(found: Sequence[Agreement], unit: str) -> str:
    """Each index, and the counts for the column that agrees best."""
    if not found:
        return ""
    found = sorted(found, key=lambda each: -each.index)
    listed = ", ".join(f"{each.index:z.3f} with {each.column}" for each in found)
    text = paragraph(f"Agreement (adjusted Rand index; 1 is full, 0 is chance): {listed}.")
    counts = found[0].counts
    if max(counts.shape) > _MOST_CROSSED or counts.shape[1] == 1:
        return text
    head = [f"{found[0].column} \\ {unit}", *map(str, counts.columns)]
    rows = [[str(name), *map(str, row)] for name, row in counts.iterrows()]
    return f"{text}\n{folded([head, *rows])}"


def _weights(result: Labelling) -> str:
    if not result.is_weighted:
        return ""
    if not result.dataset.weights.is_survey:
        return f"The weights make {counted(result.repeats.sum(), 'row')}."
    size = WeightSums.of(result.repeats).size(Meaning.DESIGN)
    return (
        f"The survey weights have an effective size of {counted(size, 'row')}. Rows are counted "
        "with those weights, scaled to a mean of 1."
    )


def _subjects(result: Labelling) -> str:
    if result.regression is None or result.regression.subject is None:
        return ""
    n = result.rows.frame[result.regression.subject][result.has_data].nunique()
    return f"The rows belong to {counted(n, 'subject')}, which the weights and the BIC count."


def data(result: Labelling, summary: str, notes: Sequence[str] = ()) -> str:
    rows, seen, noun = result.rows, result.seen, result.rows.unit
    partial, empty = int((~seen.all(axis=1) & result.has_data).sum()), int((~result.has_data).sum())
    family = result.fit.family
    idle = [
        str(name)
        for name in rows.frame
        if isinstance(family, Elliptical) and name not in family.columns
    ]
    sentences = [f"Read {summary}."]
    if noun == "subject":
        subjects = counted(len(rows.frame), noun)
        sentences.append(f"The rows belong to {subjects}, which the tables count.")
    sentences += [_subjects(result), _weights(result)]
    if partial:
        sentences.append(f"With missing cells, and used: {counted(partial, noun)}.")
    if empty:
        sentences.append(f"With no data, and so no label: {counted(empty, noun)}.")
    if idle:
        sentences.append(f"The mixture has no use for {', '.join(idle)}.")
    return paragraph(" ".join(filter(None, [*sentences, *notes])))


def _heading(key: str) -> str:
    plain = key in ("family", "covariance") or len(key) > 4
    return _HEADINGS.get(key, key.replace("_", "-") if plain else key.upper())


def _entry(key: str, value: Any) -> str:
    if isinstance(value, float) and key not in _SIZES:
        return f"{value:.{3 if key == 'p_value' else 2}f}" if math.isfinite(value) else "-"
    return "-" if value is None else str(value)


def _mark(row: Mapping[str, Any], is_chosen: bool) -> str:
    short = " " if row["converged"] else "*"
    return f"{short} <- chosen" if is_chosen else f"{short:11}"


def candidates(fit: MixtureFit, every: bool) -> str:
    """Unless ``every`` one is wanted, the best few: at least one at each size near the best."""
    rows: list[Mapping[str, Any]] = list(fit.comparison._rows)
    if fit.is_any_size:
        return ""
    shown = rows
    if not every and len(rows) > _SHORT:
        firsts = {row["n_components"]: i for i, row in reversed(list(enumerate(rows)))}
        ranks = sorted(firsts.values())[: _SHORT - 2]
        ranks += [i for i in range(len(rows)) if i not in ranks][: _SHORT - len(ranks)]
        shown = [rows[i] for i in sorted(ranks)]
    keys = list(dict.fromkeys(key for row in rows for key in row if key != "converged"))
    if all(math.isnan(row.get("p_value", math.nan)) for row in shown):
        keys = [key for key in keys if key != "p_value"]
    if len({row["family"] for row in rows}) == 1:
        keys.remove("family")
    table = [[*map(_heading, keys), ""]] + [
        [*(_entry(key, row.get(key)) for key in keys), _mark(row, row is rows[0])] for row in shown
    ]
    some = f" ({len(shown)} of {len(rows)}; --all lists all)" if shown is not rows else ""
    title = (
        f"Candidates{some}. A larger BIC (Bayesian information criterion) or ICL (integrated "
        "completed likelihood) is better; the NIC (network information criterion) is the "
        "effective number of parameters."
    )
    if fit.comparison.criterion in _TESTS:
        title += " The bootstrap test chose the size, and these criteria are for comparison."
    if not all(row["converged"] for row in shown):
        title += " A fit marked * may fall short of its maximum."
    return f"{paragraph(title)}\n{aligned(table)}"


def intervals(summary: pd.DataFrame | None, whole: bool) -> str:
    """Unless the ``whole`` is wanted, without the covariances between two columns."""
    if summary is None:
        return ""
    if summary.attrs["method"] == "none":
        return paragraph(f"There are no standard errors: {summary.attrs['reason']}.")
    rows, n_hidden = [["component", "parameter", "estimate", "stderr", "lower", "upper"]], 0
    for line in summary.to_dict("records"):
        column, detail = line["column"], line["detail"]
        between = line["parameter"].endswith(("covariance", "scale")) and detail is not None
        if between and detail != column and not whole:
            n_hidden += 1
            continue
        name = line["parameter"].rpartition(".")[2]
        if between and detail == column:
            name, detail = {"covariance": "variance"}.get(name, "squared scale"), None
        about = ", ".join(str(part) for part in (column, detail) if part is not None)
        numbers = with_error(*(line[key] for key in ("estimate", "stderr", "lower", "upper")))
        rows.append([str(line["component"]), f"{name} of {about}" if about else name, *numbers])
    method, reason, level = (summary.attrs[key] for key in ("method", "reason", "level"))
    title = (
        f"Standard errors and {level:.0%} intervals, by the {method} ({reason}). They take the "
        "number of components and the model as given."
    )
    if n_hidden:
        title += " --all adds the covariances."
    return f"{paragraph(title)}\n{aligned(rows)}"


def stability(indices: NDArray[Any] | None) -> str:
    if indices is None:
        return ""
    table = [
        ["group", *map(str, range(len(indices)))],
        ["stability", *(f"{i:.2f}" for i in indices)],
    ]
    title = "Under resampling (mean Jaccard index; above 0.85 is very stable, below 0.6 is not):"
    return f"{title}\n{folded(table)}"
