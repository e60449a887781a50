"""One column: what the mixture expects, over what was observed."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rbbm.data.table import Table
from rbbm.families import optional
from rbbm.kernels.checks import Array
from rbbm.plot import style
from rbbm.plot.view import View

# Fewer bins than this would hide the shape, even of a small sample.
_FEWEST_BINS = 15
# More than this would be too narrow to read in a panel.
_MOST_BINS = 60
# The probability of each count is computed, unless they span more than this and are simulated.
_MOST_VALUES = 100_000
# This many draws leave an error of 1% in a bin that holds 1% of the rows.
_DRAWS = 1_000_000


def _edges(x: Array, n: float) -> Array:
    """Rounded values get bins that each hold equally many of their steps."""
    levels, n_bins = np.unique(x), int(np.clip(2 * n**0.5, _FEWEST_BINS, _MOST_BINS))
    step = np.diff(levels).min() if len(levels) > 1 else 1.0
    span = levels[-1] - levels[0] + step
    width = step * np.ceil(span / step / n_bins)
    return np.asarray(levels[0] - step / 2 + width * np.arange(np.ceil(span / width - 1e-9) + 1))


def _curves(ax: Axes, view: View, x: Array, parts: Array, dotted: bool) -> None:
    """``parts`` has a column for each component, and one for any noise."""
    if parts.shape[1] > 1 and not view.is_prior:
        for label, part in zip([*view.of_components, -1], parts.T, strict=False):
            ax.plot(x, part, markevery=[int(part.argmax())], ms=5, lw=1.1, **style.look(label))
    total = parts.sum(axis=1)
    ax.plot(x, total, "k.--" if dotted else "k--", markersize=5, linewidth=1, label="fitted")
    ax.legend(fontsize="small", frameon=False)
    ax.set_ylim(bottom=0)


def _density(ax: Axes, view: View, column: Hashable) -> None:
    x = view.table.select([column]).numbers()[:, 0]
    seen = ~np.isnan(x) & (view.repeats > 0)
    x, repeats = x[seen], view.repeats[seen]
    edges = _edges(x, repeats.sum())
    heights = np.histogram(x, edges, weights=repeats, density=True)[0]
    ax.stairs(heights, edges, fill=True, color=style.PALE, label="observed")
    grid = np.linspace(x.min(), x.max(), 400)
    if view.ellipsoids:  # The density goes on past the rows, and may have narrow peaks.
        _, centres, matrices = view.ellipsoids
        near = centres + np.sqrt(matrices[:, 0]) * np.linspace(-3, 3, 41)
        low, high = edges[[0, -1]] + np.ptp(edges) * np.array([-0.05, 0.05])
        grid = np.union1d(np.linspace(low, high, 400), near.clip(low, high))
    _curves(ax, view, grid, view.marginal(column, grid), dotted=False)
    ax.set(xlabel=view.name(column), ylabel="density", title="Observed and fitted density")


def _counted(ax: Axes, view: View, x: Array, repeats: Array) -> None:
    """Counts whose rows all have the same trials or exposure."""
    column, values = view.family.columns[0], np.arange(x.min(), x.max() + 1)
    width = int(np.ceil(len(values) / _MOST_BINS))
    starts = np.arange(0, len(values), width)
    fitted = np.add.reduceat(view.marginal(column, values), starts) * repeats.sum()
    observed = np.bincount(((x - x.min()) // width).astype(int), repeats)
    centres = values[starts] + (width - 1) / 2
    ax.bar(centres, observed, 0.85 * width, color=style.PALE, label="observed")
    _curves(ax, view, centres, fitted, dotted=True)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=view.name(column), ylabel="rows", title="Observed and fitted counts")


def _simulated(ax: Axes, view: View, repeats: Array) -> None:
    """Each row has its own trials, exposure or error, so the fit's histogram is drawn from it."""
    rng, table, k = np.random.default_rng(0), view.table, len(view.theta)
    x = view.estimates(table)[:, 0]
    repeats = np.where(np.isnan(x), 0, repeats)
    rows = rng.choice(len(x), _DRAWS, p=repeats / repeats.sum())
    labels = rng.choice(k, _DRAWS, p=view.fit.weights)
    known = {role: table.beside(role)[rows] for role in table.known}
    blank = Table([np.zeros(_DRAWS)], table.names, None, known)
    drawn = Table(view.family.draw(blank, view.theta, labels, rng), table.names, None, known)
    edges = _edges(x[repeats > 0], repeats.sum() / 2)
    bins = [np.arange(k + 1) - 0.5, edges]
    fitted = np.histogram2d(labels, view.estimates(drawn)[:, 0], bins)[0].T
    observed = np.histogram(x[repeats > 0], edges, weights=repeats[repeats > 0])[0]
    ax.stairs(observed, edges, fill=True, color=style.PALE, label="observed")
    _curves(ax, view, (edges[1:] + edges[:-1]) / 2, fitted * repeats.sum() / _DRAWS, dotted=True)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    name = view.estimate_name(table.names[0])
    ax.set(xlabel=name, ylabel="rows", title="Observed and fitted counts")


def has_histogram(view: View) -> bool:
    if view.ellipsoids:
        return len(view.ellipsoids[0]) == 1
    return len(view.table.names) == 1 and view.traits[0].category is None


def histogram(ax: Axes, view: View) -> None:
    if view.ellipsoids:
        _density(ax, view, view.ellipsoids[0][0])
        return
    x, repeats = view.table.numbers()[view.repeats > 0, 0], view.repeats[view.repeats > 0]
    alike = all(np.ptp(view.table.beside(role)) == 0 for role in view.table.known)
    whole = optional.is_discrete(view.family) or (not view.table.known and (x == np.floor(x)).all())
    if alike and whole and np.ptp(x) < _MOST_VALUES:
        _counted(ax, view, x, repeats)
    elif alike and not optional.is_discrete(view.family):
        _density(ax, view, view.family.columns[0])
    else:
        _simulated(ax, view, view.repeats)


def prior(ax: Axes, view: View) -> None:
    """The weight at each support point."""
    trait, weights = view.traits[0], view.fit.weights
    ax.vlines(trait.values, 0, weights, color=style.colour(0), linewidth=1.5)
    ax.plot(trait.values, weights, "o", color=style.colour(0), markersize=4)
    ax.set_ylim(bottom=0)
    name = f"{trait.parameter} of {view.name(trait.column)}"
    ax.set(xlabel=name, ylabel="weight", title="Estimated prior")
