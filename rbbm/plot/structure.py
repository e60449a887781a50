"""Panels about the model itself: its profiles, its criterion and its hierarchy."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rbbm.families.entries import Trait
from rbbm.kernels.checks import Array
from rbbm.plot import style
from rbbm.plot.figures import literal
from rbbm.plot.view import View
from rbbm.selection.integrals import COLUMNS

# More labels than this would overlap on an axis, so only some are shown.
_MOST_TICKS = 70
# Under a tree, more labels than this fit only if they are turned.
_MOST_LEVEL_TICKS = 15
# A label of more characters than this would crowd out the panel, so it loses its middle.
_LONGEST_TICK = 28
# The best three models are named in the legend, and have these lines, markers and colours.
_NAMED_MODELS = ("-", "o", "black"), ("--", "s", style.GREY), ("-.", "^", style.GREY)
# A criterion is shown this far below its best, or further if the chosen size's neighbours need it.
_VISIBLE_RANGE = 60
# A column's range reaches this many standard deviations to each side of its mean.
_HALF_RANGE = 3
# A column that is more than this many times as wide as its neighbour has another unit.
_MOST_WIDENING = 5
# These criteria are not shown by their own names.
_CRITERION_NAMES = {
    "nic": "log-likelihood − NIC",
    "sbic": "sBIC",
    "corrected_bic": "small-sample BIC",
}


def profile_sets(view: View) -> list[list[Trait]]:
    """The traits that share an axis. Of two answers, the second says all."""
    sets: dict[str, list[Trait]] = {}
    for _, each in groupby(view.traits, lambda trait: trait.column):
        own = list(each)
        if len(own) == 2 and own[0].category is not None:
            own = own[1:]
        for trait in own:
            sets.setdefault(trait.parameter, []).append(trait)
    return list(sets.values())


def _pooled_moments(view: View, trait: Trait) -> tuple[float, float]:
    """A measurement's mean and standard deviation over all components."""
    assert trait.spread
    weights = view.fit.weights + 1e-300
    mean = np.average(trait.values, weights=weights)
    variance = np.average((trait.values - mean) ** 2 + trait.spread[1] ** 2, weights=weights)
    return float(mean), float(np.sqrt(variance))


def are_standardised(view: View, traits: list[Trait]) -> bool:
    """Whether the traits are measurements that seem to differ in unit.

    Repeats of one measurement change gradually, so each column's range is like that of the next.
    """
    spread = traits[0].spread
    if spread is None or spread[0] == "dispersion":
        return False
    means, deviations = np.transpose([_pooled_moments(view, trait) for trait in traits])
    narrower, wider = np.sort([deviations[:-1], deviations[1:]], axis=0)
    overlap = np.abs(np.diff(means)) <= _HALF_RANGE * (narrower + wider)
    return not (overlap & (wider <= _MOST_WIDENING * narrower)).all()


def profile_values(view: View, trait: Trait, is_standardised: bool = False) -> Array:
    """A trait's mean in each label."""
    values, weights = trait.values, view.fit.weights + 1e-300
    if is_standardised:
        mean, deviation = _pooled_moments(view, trait)
        values = (values - mean) / (deviation or 1)
    members = (view.of_components == np.arange(len(view.weights))[:, None]) * weights
    return np.asarray(members @ values / members.sum(axis=1))


def _tick(view: View, trait: Trait) -> str:
    text = view.name(trait.column)
    if trait.category is not None:
        text += f": {literal(trait.category)}"
    return shortened(text)


def shortened(text: str, longest: int = _LONGEST_TICK) -> str:
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def profiles(ax: Axes, view: View, traits: list[Trait]) -> None:
    """A line for each label, which breaks between questions of several answers."""
    columns = [trait.column for trait in traits]
    places = np.arange(len(traits))
    if len(set(columns)) < len(columns):
        places[1:] += np.cumsum([a != b for a, b in pairwise(columns)])
    lines = np.full((places[-1] + 1, len(view.weights)), np.nan)
    scaled = are_standardised(view, traits)
    lines[places] = [profile_values(view, trait, scaled) for trait in traits]
    for label, line in enumerate(lines.T):
        aside = 0.3 * ((label + 0.5) / len(view.weights) - 0.5)  # Equal values then all show.
        ax.plot(
            np.arange(len(line)) + aside,
            line,
            markersize=5,
            linewidth=1.1,
            clip_on=False,
            **style.look(label),
        )
    for gap in np.flatnonzero(np.isnan(lines[:, 0])):
        ax.axvline(int(gap), color=style.PALE, linewidth=0.6)
    ticks = [_tick(view, trait) for trait in traits]
    some = slice(None, None, math.ceil(len(ticks) / _MOST_TICKS))
    angle = 90 if len(ticks) > _MOST_TICKS / 2 else 35
    ax.set_xticks(places[some], ticks[some], rotation=angle, ha="right", rotation_mode="anchor")
    if angle == 90:
        for tick in ax.get_xticklabels():
            tick.set_verticalalignment("center")
    first = traits[0]
    ylabel = f"standardised {first.parameter}" if scaled else first.parameter
    ax.set(ylabel=ylabel, xlim=(-0.7, len(lines) - 0.3))
    ax.set_title(f"Profiles of the {view.unit}s")
    if first.parameter == "probability":
        ax.set_ylim(0, 1 if first.category is not None else None)


def _score(row: Mapping[str, Any], criterion: str) -> float:
    if criterion == "nic":
        return float(row["log_likelihood"] - row["nic"])
    return float(row.get(criterion, np.nan))


def has_sizes(view: View) -> bool:
    return len({row["n_components"] for row in view.fit.comparison._rows}) > 1


def _scores_by_model(
    rows: Sequence[Mapping[str, Any]], criterion: str
) -> dict[str, dict[int, float]]:
    """For each model's name, in the order of the rows, its finite scores by their size."""
    has_several_families = len({row["family"] for row in rows}) > 1
    models: dict[str, dict[int, float]] = {}
    for row in rows:
        score = _score(row, criterion)
        if not np.isfinite(score):
            continue
        model = row.get("covariance", row["family"])
        if has_several_families and "covariance" in row:
            model = f"{row['family']} {model}"
        models.setdefault(model, {})[row["n_components"]] = score
    return models


def _criterion_name(name: str) -> str:
    if name in _CRITERION_NAMES:
        return _CRITERION_NAMES[name]
    is_abbreviation = len(name) <= len("wbic")
    return name.upper() if is_abbreviation else name.replace("_", " ")


def criterion(ax: Axes, view: View) -> None:
    """A line for each model that was tried. A test has no curve, so the BIC's is drawn."""
    rows, name = view.fit.comparison._rows, view.fit.comparison.criterion
    name = COLUMNS.get(name, name)
    if name not in rows[0]:
        name = "bic"
    models = _scores_by_model(rows, name)
    k, best = rows[0]["n_components"], _score(rows[0], name)

    # Too few components lose by thousands, which would flatten the part that matters.
    chosen = next(iter(models.values()))
    every = [score for scores in models.values() for score in scores.values()]
    low = min(best - _VISIBLE_RANGE, chosen.get(k - 1, best), chosen.get(k + 1, best))
    low = max(low, min(every))
    margin = 0.07 * (max(every) - low) + 0.1
    ax.set_ylim(low - margin, max(every) + margin)

    visible = [(model, scores) for model, scores in models.items() if max(scores.values()) >= low]
    for rank, (model, scores) in enumerate(visible):
        x, y = zip(*sorted(scores.items()), strict=True)
        if rank < len(_NAMED_MODELS):
            line, marker, colour = _NAMED_MODELS[rank]
            zorder = 3 - rank / 4
            ax.plot(
                x, y, line, marker=marker, color=colour, lw=1, ms=3.5, label=model, zorder=zorder
            )
        else:
            label = "others" if rank == len(_NAMED_MODELS) else None
            ax.plot(x, y, ".-", color=style.PALE, lw=0.8, ms=3, zorder=1, label=label)
    ax.plot(k, best, "o", ms=11, mfc="none", color=style.COLOURS[5], mew=1.5, label="chosen")
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    shown = _criterion_name(name)
    ax.set(xlabel="components", ylabel=f"{shown} (larger is better)", title="Choice of the size")
    ax.legend(fontsize="small", frameon=False)


def hierarchy(ax: Axes, view: View) -> None:
    """The joins within a group have its colour, and those that were not made are dashed."""
    assert view.groups
    tree, k = view.groups.hierarchy, len(view.theta)
    leaves = [[c] for c in range(k)]
    for a, b in tree.merges:
        leaves.append(leaves[a] + leaves[b])
    order = leaves[-1]
    x, y = np.argsort(order).astype(float).tolist(), [0.0] * k
    for step, ((a, b), height) in enumerate(zip(tree.merges, tree.heights, strict=True)):
        made = step < (view.of_components >= 0).sum() - view.groups.size
        colour = style.colour(int(view.of_components[leaves[a][0]])) if made else style.GREY
        corners = [x[a], x[a], x[b], x[b]], [y[a], height, height, y[b]]
        ax.plot(*corners, "-" if made else "--", color=colour, linewidth=1.6 if made else 0.9)
        x.append((x[a] + x[b]) / 2)
        y.append(height)
    for place, label in zip(x, view.of_components, strict=False):
        ax.plot(place, 0, markersize=min(6, 200 / k), clip_on=False, zorder=3, **style.look(label))
    small: dict[str, Any] = {}
    if k > _MOST_LEVEL_TICKS:
        small = {"rotation": 90, "fontsize": min(8, 280 / k)}
    ax.set_xticks(range(k), list(map(str, order)), **small)
    ax.tick_params(axis="x", length=0, pad=7)
    ax.set(xlabel="component", ylabel="separation", title="Hierarchy", xlim=(-0.6, k - 0.4))
    ax.set_ylim(bottom=0)
