"""Panels with a covariate along the axis: each component's curve, and its weight.

The other covariates are held at their medians, or at their commonest levels.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rbbm.data.design import Design, named_by_text
from rbbm.data.subjects import owners_of
from rbbm.data.table import Table, plain_answer
from rbbm.kernels.checks import Array
from rbbm.mixture import curves
from rbbm.mixture.logit import logit_of
from rbbm.plot import rows, style
from rbbm.plot.figures import literal
from rbbm.plot.view import View

# More panels of one kind than this would be too small to read, so the first covariates get them.
MOST_COVARIATES = 4
# A curve is drawn through this many points.
_POINTS = 101
# Levels that are numbers lie at their own values, if there are more than this.
_MOST_TICKS = 12
# The rows are pooled in this many bins, to be set beside a weight's curve.
_BINS = 10
# With more subjects than this, their lines would hide the curves.
_MOST_TRAJECTORIES = 500
# The bands are pointwise intervals at this level.
_LEVEL = 0.95


class _Axis:
    """One covariate of a design: where the rows lie along it, and a ``grid`` of new rows."""

    def __init__(self, view: View, design: Design, variable: str) -> None:
        import pandas as pd

        table = named_by_text(view.all_columns).select(design.variables)
        used = view.repeats > 0
        cells = table.select([variable]).columns[0]
        self.levels: list[object] | None = None
        if design.has_levels(variable):
            codes, found = pd.factorize(np.where(used, cells, np.nan), sort=True)
            self.of_rows, self.levels = codes.astype(float), list(map(plain_answer, found))
            self.points, along = np.arange(len(found), dtype=float), np.array(found, cells.dtype)
            if cells.dtype != object and len(found) > _MOST_TICKS:
                self.of_rows, self.levels, self.points = cells, None, along
        else:
            self.of_rows = table.select([variable]).numbers()[:, 0]
            seen = self.of_rows[used]
            self.points = along = np.linspace(seen.min(), seen.max(), _POINTS)

        columns = []
        for name, column in zip(table.names, table.columns, strict=True):
            series = pd.Series(column[used], dtype=column.dtype)
            usual = series.mode()[0] if design.has_levels(str(name)) else series.median()
            columns.append(along if name == variable else np.full(len(along), usual, column.dtype))
        self.grid = Table(columns, table.names)
        self.title = view.name(variable)
        if len(columns) > 1:
            self.title += " (others typical)"

    def label(self, ax: Axes) -> None:
        ax.set_xlabel(self.title)
        if self.levels is not None:
            ax.set_xticks(self.points, list(map(literal, self.levels)))
        elif (self.of_rows[~np.isnan(self.of_rows)] % 1 == 0).all():
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def _trajectories(ax: Axes, view: View, points: Array, owners: NDArray[np.intp]) -> None:
    """A thin line through each subject's rows, or through those of a fixed random choice."""
    chosen = np.random.default_rng(0).permutation(owners.max() + 1)[:_MOST_TRAJECTORIES]
    used = np.flatnonzero(np.isin(owners, chosen) & np.isfinite(points).all(axis=1))
    used = used[np.lexsort([points[used, 0], owners[used]])]
    each = np.split(used, np.flatnonzero(np.diff(owners[used])) + 1)
    colours = [style.colour(view.labels[own[0]]) for own in each]
    lines = [points[own] for own in each]
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.6, alpha=0.35))


def component_curves(ax: Axes, view: View, variable: str) -> None:
    """Each component's mean response, with its band, over the rows in their own colours."""
    fit = view.with_membership
    regression, _ = curves.regression_of(fit.family, fit.estimate)
    axis, table = _Axis(view, regression.design, variable), view.all_columns
    observed, sizes = regression.observed_responses(table), regression.observed_sizes(table)
    points = np.column_stack([axis.of_rows, observed / sizes])
    drawn = rows.drawn(view)
    areas = style.areas(view.repeats[drawn])
    if regression.subject is not None:
        _trajectories(ax, view, points, owners_of(table, regression.subject))
        areas /= 3
    rows.dots(ax, view, points, drawn, areas)
    limits = ax.get_ylim()  # A curve that leaves the rows should not shrink them to a line.

    found = curves.curves(fit.family, fit.estimate, axis.grid, fit.sandwich(forced=True), _LEVEL)
    for c in np.flatnonzero(fit.weights).tolist():
        colour = style.colour(c)
        ax.plot(axis.points, found.estimate[:, c], color=colour, linewidth=2)
        band = found.lower[:, c], found.upper[:, c]
        ax.fill_between(axis.points, *band, color=colour, alpha=0.2, linewidth=0)
    axis.label(ax)
    divisor = f" / {regression.roles[0]}" if (sizes[view.repeats > 0] != 1).any() else ""
    ax.set(ylim=limits, ylabel=view.name(regression.response_name) + divisor)
    has_bands = np.isfinite(found.lower).any()
    rows.title(ax, view, f"Curves, with {_LEVEL:.0%} bands" if has_bands else "Curves")


def membership(ax: Axes, view: View, variable: str) -> None:
    """Each component's weight. Beside a single covariate, dots show the rows' own mean shares."""
    fit = view.with_membership
    logit = logit_of(fit.family)
    assert logit
    axis = _Axis(view, logit.design, variable)
    weights = curves.weights_at(fit.family, fit.estimate, axis.grid)
    labels = [*range(fit.k), -1][: weights.shape[1]]  # Any noise comes last, with the label −1.
    for label in labels:
        marker = style.look(label)["marker"] if axis.levels else ""
        ax.plot(axis.points, weights[:, label], color=style.colour(label), marker=marker)

    if len(logit.design.variables) == 1 and axis.levels is None:
        used = view.repeats > 0
        x, repeats = axis.of_rows[used], view.repeats[used]
        edges = np.unique(x)
        if len(edges) > _BINS:
            edges = np.quantile(x, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf")
        bins = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
        sizes = np.bincount(bins, repeats)
        for label in labels:
            shares = np.bincount(bins, repeats * view.responsibilities[used, label]) / sizes
            ax.scatter(np.bincount(bins, repeats * x) / sizes, shares, 18, **style.look(label))
    axis.label(ax)
    ax.set(title="Membership", ylabel="probability of the component", ylim=(-0.02, 1.02))
