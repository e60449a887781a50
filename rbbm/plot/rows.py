"""Panels with a marker for each row: in a plane, by uncertainty, and before and after shrinkage."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from rbbm._estimator import SURE
from rbbm.families.elliptical import Elliptical
from rbbm.kernels.checks import Array
from rbbm.mixture import posterior
from rbbm.plot import style
from rbbm.plot.projection import discriminant_plane
from rbbm.plot.view import View

# More markers than this only hide each other, so a random choice of the rows is drawn.
_MOST_DOTS = 20_000
# With more markers than this a PDF or an SVG would be large, so it holds them as an image.
_MOST_VECTOR_DOTS = 5_000
# More error bars than this could not be told apart, so none is drawn.
_MOST_BARS = 200
# A row whose label is less doubtful than this stays pale, so that the uncertain ones stand out.
_LEAST_DOUBT = 0.01
# An ellipse at this many standard deviations holds most of its component's rows.
_RADIUS = 2
# A column says something of a direction from this correlation on, and is then named beside it.
_NAMED_LOADING = 0.5


class _Scene(NamedTuple):
    """The rows and the components, in the same d coordinates."""

    points: Array  # (n, d)
    centres: Array  # (k, d)
    matrices: Array | None  # (k, d, d)
    names: list[str]  # One for each coordinate.
    weights: Array  # (k,)
    labels: NDArray[np.intp]  # (k,)
    parts: str = "components"  # What the centres are those of.


def has_plane(view: View) -> bool:
    if view.ellipsoids:
        return len(view.ellipsoids[0]) > 1
    return view.has_estimates and len(view.traits) == 2


def _in_all_columns(view: View) -> _Scene:
    """Refined groups are ellipsoids only once the columns are transformed."""
    parts = view.fit.weights, view.of_components
    if not view.ellipsoids:
        centres = np.column_stack([trait.values for trait in view.traits])
        names = [view.estimate_name(trait.column) for trait in view.traits]
        return _Scene(view.estimates(view.table), centres, None, names, *parts)
    columns, centres, matrices = view.ellipsoids
    x, names = view.completed(columns), list(map(view.name, columns))
    family = view.family
    refined = view.groups.skewed if view.groups else None
    if refined is None or not isinstance(family, Elliptical):
        return _Scene(x, centres, matrices, names, *parts)
    units = family.units
    # This leads from the family's order of the columns to the table's, and its argsort leads back.
    order = units.kept.argsort()
    z = (x[:, order.argsort()] - units.centre[units.kept]) / units.scale
    y = refined.transformed(family, z)[:, order]
    means, scales = refined.means[:, order], refined.scales[:, order[:, None], order]
    return _Scene(y, means, scales, names, refined.weights, np.arange(len(means)), "groups")


def _in_plane(view: View) -> _Scene:
    """More than two columns are projected on the plane that best separates the labels."""
    scene = _in_all_columns(view)
    x, centres, matrices, names, weights, labels, parts = scene
    if len(names) == 2 and parts == "groups":
        return scene._replace(names=[f"{name}, transformed" for name in names])
    if matrices is None or len(names) == 2:
        return scene
    axes, shares, loadings = discriminant_plane(weights, centres, matrices, labels)
    titles = []
    for i, (share, own) in enumerate(zip(shares, loadings.T, strict=True), 1):
        title = (
            f"discriminant {i} ({share:.0%})" if share else f"direction {i}, within {view.unit}s"
        )
        closest = [j for j in np.argsort(-np.abs(own))[:2] if abs(own[j]) >= _NAMED_LOADING]
        if closest:
            signed = [f"−{names[j]}" if own[j] < 0 else names[j] for j in closest]
            title += f"\nrises with {', '.join(signed)}"
        titles.append(title)
    origin = np.average(centres, 0, weights)
    x, centres = (x - origin) @ axes, (centres - origin) @ axes
    return _Scene(x, centres, axes.T @ matrices @ axes, titles, weights, labels, parts)


def drawn(view: View) -> NDArray[np.intp]:
    """The rows that count or, of too many, a fixed random choice."""
    rows = np.flatnonzero(view.repeats)
    if len(rows) <= _MOST_DOTS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _MOST_DOTS, replace=False))


def dots(ax: Axes, view: View, points: Array, rows: NDArray[np.intp], areas: Array) -> None:
    labels = np.zeros(len(rows), int) if view.is_prior else view.labels[rows]
    for label in np.unique(labels):
        own = labels == label
        x, y = points[rows[own]].T
        many = len(rows) > _MOST_VECTOR_DOTS
        ax.scatter(x, y, areas[own], alpha=0.75, linewidths=0, rasterized=many, **style.look(label))


def _ellipses(ax: Axes, found: _Scene, width: float) -> None:
    assert found.matrices is not None
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = _RADIUS * np.array([np.cos(angles), np.sin(angles)])
    for centre, matrix, label in zip(found.centres, found.matrices, found.labels, strict=True):
        outline = centre[:, None] + np.linalg.cholesky(matrix) @ circle
        ax.plot(*outline, color=style.colour(label), linewidth=width)


def title(ax: Axes, view: View, text: str) -> None:
    n = np.count_nonzero(view.repeats)
    if n > _MOST_DOTS:
        text += f" ({_MOST_DOTS:,} of {n:,} drawn)"
    ax.set_title(text)


def plane(ax: Axes, view: View) -> None:
    found, rows = _in_plane(view), drawn(view)
    dots(ax, view, found.points, rows, style.areas(view.repeats[rows]))
    ax.set(xlabel=found.names[0], ylabel=found.names[1])
    if found.matrices is None:
        ax.plot(*found.centres.T, "k+", markersize=9)
        title(ax, view, "Rows, and the components (+)")
    else:
        _ellipses(ax, found, 1.1)
        rows_are = "Rows" if found.parts == "components" else "Transformed rows"
        title(ax, view, f"{rows_are}, and the {found.parts} at {_RADIUS} sd")
    if len(view.weights) > style.MOST_IN_LEGEND and not view.is_prior:
        halo = [withStroke(linewidth=2.5, foreground="white")]
        for label in range(len(view.weights)):
            heaviest = np.where(found.labels == label, found.weights, -1).argmax()
            x, y = found.centres[heaviest]
            ax.text(x, y, str(label), ha="center", va="center", size="small", path_effects=halo)


def uncertainty(ax: Axes, view: View) -> None:
    """Where the doubtful rows lie or, if rows have no place, how doubtful they are."""
    doubt, rows = 1 - view.probabilities.max(axis=1), drawn(view)
    n, unsure = view.repeats.sum(), view.repeats[doubt > 1 - SURE].sum()
    ax.set_title(f"Uncertain rows: {unsure:,.0f} of {n:,.0f} below {SURE}")
    areas = style.areas(view.repeats[rows])
    if has_plane(view):
        found, marked = _in_plane(view), doubt[rows] > _LEAST_DOUBT
        some = rows[marked]
        many = len(rows) > _MOST_VECTOR_DOTS
        x, y = found.points[rows].T
        ax.scatter(x, y, areas / 2, color=style.PALE, linewidths=0, rasterized=many)
        dots(ax, view, found.points, some, areas[marked] * (0.5 + 8 * doubt[some]))
        if found.matrices is not None:
            _ellipses(ax, found, 0.4)
        ax.set(xlabel=found.names[0], ylabel=found.names[1])
    elif view.has_estimates and len(view.traits) == 1:
        dots(ax, view, np.column_stack([view.estimates(view.table), 1 - doubt]), rows, areas)
        ax.axhline(SURE, color=style.GREY, linestyle=":", linewidth=1)
        name = view.estimate_name(view.traits[0].column)
        ax.set(xlabel=name, ylabel=f"probability of the row's {view.unit}")
    else:
        edges = np.linspace(0, 1, 21)[int(20 / view.probabilities.shape[1]) :]
        ax.hist(1 - doubt, edges.tolist(), weights=view.repeats, color=style.PALE, ec=style.GREY)
        ax.axvline(SURE, color=style.GREY, linestyle=":", linewidth=1)
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(xlabel=f"probability of the row's {view.unit}", ylabel="rows")


def shrinkage(ax: Axes, view: View) -> None:
    """Each row's posterior mean against its own estimate."""
    values, rows = view.values, drawn(view)
    means = posterior.plug_in_means(view.fit.predictor, values)
    both = np.column_stack([view.estimates(view.table)[:, 0], means[:, 0]])
    has_bars = len(rows) <= _MOST_BARS and view.fit.has_size
    if has_bars:
        found = view.fit.posterior(values[rows]).to_numpy()
        both[rows, 1] = found[:, 0]
        ax.errorbar(
            both[rows, 0],
            both[rows, 1],
            found[:, 1],
            fmt="none",
            ecolor=style.PALE,
            lw=1,
            zorder=0,
        )
    dots(ax, view, both, rows, style.areas(view.repeats[rows]))
    ends = [np.nanmin(both[rows]), np.nanmax(both[rows])]
    ax.plot(ends, ends, ":", color=style.GREY, linewidth=1, label="no shrinkage")
    ax.legend(fontsize="small", frameon=False, loc="upper left")
    trait = view.traits[0]
    ylabel = "posterior mean ± sd" if has_bars else "posterior mean"
    ax.set(xlabel=view.estimate_name(trait.column), ylabel=ylabel)
    title(ax, view, "Shrinkage")
