"""Panels about the model itself: its profiles, its criterion and its hierarchy."""

from collections.abc import Mapping
from itertools import groupby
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

_MOST_TICKS = 70
_MOST_LEVEL_TICKS = 15  # under a tree, past which they are turned
_LONGEST_TICK = 28  # characters
_NAMED_RIVALS = ("--", "s"), ("-.", "^")  # the lines of the next best forms
_VISIBLE_RANGE = 60  # of a criterion below its best; the chosen size's neighbours may widen it


def profile_sets(view: View) -> list[list[Trait]]:
    """The traits that share an axis. Of two answers, the second says all."""
    sets: dict[str, list[Trait]] = {}
    for _, each in groupby(view.traits, lambda trait: trait.column):
        own = list(each)
        for trait in own[len(own) == 2 and own[0].category is not None :]:
            sets.setdefault(trait.parameter, []).append(trait)
    return list(sets.values())


def _heights(view: View, trait: Trait) -> Array:
    """For each label. A measurement is standardised, since each has its own unit."""
    values, weights = trait.values, view.fit.weights + 1e-300
    if trait.spread and trait.spread[0] != "dispersion":
        values = values - np.average(values, weights=weights)
        values = values / (
            np.average(values**2 + trait.spread[1] ** 2, weights=weights) ** 0.5 or 1
        )
    members = (view.of_components == np.arange(len(view.weights))[:, None]) * weights
    return np.asarray(members @ values / members.sum(axis=1))


def profiles(ax: Axes, view: View, traits: list[Trait]) -> None:
    """A line for each label, which breaks between questions of several answers."""
    columns = [trait.column for trait in traits]
    several = len(set(columns)) < len(columns)
    steps = np.cumsum(
        [several and a != b for a, b in zip(columns[:1] + columns, columns, strict=False)]
    )
    places = np.arange(len(traits)) + steps
    lines = np.full((places[-1] + 1, len(view.weights)), np.nan)
    lines[places] = [_heights(view, trait) for trait in traits]
    for label, line in enumerate(lines.T):
        aside = 0.3 * ((label + 0.5) / len(view.weights) - 0.5)  # so that equal values all show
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
    ticks = [
        view.name(trait.column) + f": {literal(trait.category)}" * (trait.category is not None)
        for trait in traits
    ]
    ticks = [t if len(t) <= _LONGEST_TICK else f"{t[:13]}…{t[-14:]}" for t in ticks]
    some = slice(None, None, -(-len(ticks) // _MOST_TICKS))
    angle = 90 if len(ticks) > _MOST_TICKS / 2 else 35
    ax.set_xticks(places[some], ticks[some], rotation=angle, ha="right", rotation_mode="anchor")
    if angle == 90:
        for tick in ax.get_xticklabels():
            tick.set_verticalalignment("center")
    first = traits[0]
    scaled = first.spread is not None and first.spread[0] != "dispersion"
    ax.set(ylabel="standardised " * scaled + first.parameter, xlim=(-0.7, len(lines) - 0.3))
    ax.set_title(f"Profiles of the {view.unit}s")
    if first.parameter == "probability":
        ax.set_ylim(0, 1 if first.category is not None else None)


def _score(row: Mapping[str, Any], criterion: str) -> float:
    if criterion == "nic":
        return float(row["log_likelihood"] - row["nic"])
    return float(row.get(criterion, np.nan))


def has_sizes(view: View) -> bool:
    return len({row["n_components"] for row in view.fit.comparison._rows}) > 1


def criterion(ax: Axes, view: View) -> None:
    """A line for each form that was tried. A test has no curve, so the BIC's is drawn."""
    rows, name = view.fit.comparison._rows, view.fit.comparison.criterion
    name = COLUMNS.get(name, name)
    name = name if name in rows[0] else "bic"
    forms: dict[str, dict[int, float]] = {}
    for row in (row for row in rows if np.isfinite(_score(row, name))):
        form = row.get("covariance", row["family"])
        if len({other["family"] for other in rows}) > 1 and "covariance" in row:
            form = f"{row['family']} {form}"
        forms.setdefault(form, {})[row["n_components"]] = _score(row, name)
    k, best, own = rows[0]["n_components"], _score(rows[0], name), next(iter(forms.values()))
    # Too few components lose by thousands, which would flatten the part that matters.
    every = [score for scores in forms.values() for score in scores.values()]
    low = max(min(best - _VISIBLE_RANGE, own.get(k - 1, best), own.get(k + 1, best)), min(every))
    margin = 0.07 * (max(every) - low) + 0.1
    ax.set_ylim(low - margin, max(every) + margin)
    seen = [(form, scores) for form, scores in forms.items() if max(scores.values()) >= low]
    for rank, (form, scores) in enumerate(seen):
        x, y = zip(*sorted(scores.items()), strict=True)
        if rank > len(_NAMED_RIVALS):
            label = "others" if rank == len(_NAMED_RIVALS) + 1 else None
            ax.plot(x, y, ".-", color=style.PALE, lw=0.8, ms=3, zorder=1, label=label)
            continue
        line, shape = _NAMED_RIVALS[rank - 1] if rank else ("-", "o")
        colour = style.GREY if rank else "black"
        ax.plot(
            x, y, line, marker=shape, color=colour, lw=1, ms=3.5, label=form, zorder=3 - rank / 4
        )
    ax.plot(k, best, "o", ms=11, mfc="none", color=style.COLOURS[5], mew=1.5, label="chosen")
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    shown = {
        "nic": "log-likelihood − NIC",
        "sbic": "sBIC",
        "corrected_bic": "small-sample BIC",
    }.get(name)
    shown = shown or (name.upper() if len(name) <= len("wbic") else name.replace("_", " "))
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
    small: dict[str, Any] = (
        {"rotation": 90, "fontsize": min(8, 280 / k)} if k > _MOST_LEVEL_TICKS else {}
    )
    ax.set_xticks(range(k), list(map(str, order)), **small)
    ax.tick_params(axis="x", length=0, pad=7)
    ax.set(xlabel="component", ylabel="separation", title="Hierarchy", xlim=(-0.6, k - 0.4))
    ax.set_ylim(bottom=0)
