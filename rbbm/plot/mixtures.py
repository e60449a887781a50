"""The figure of a mixture or of its groups: which panels suit it, and where they go.

``rows.py``, ``histograms.py``, ``answers.py``, ``covariates.py`` and ``structure.py`` draw the
panels from a ``View``.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rbbm.data.design import Design
from rbbm.families import optional
from rbbm.families.counted import Counted
from rbbm.families.dispersed import Dispersed
from rbbm.families.elliptical import Elliptical
from rbbm.families.regression import Regression
from rbbm.kernels.weights import Weights
from rbbm.mixture.logit import logit_of
from rbbm.plot import answers, covariates, histograms, rows, structure, style
from rbbm.plot.figures import new_figure
from rbbm.plot.view import Names, View

if TYPE_CHECKING:
    from rbbm.estimators.clustering import MixtureClustering
    from rbbm.estimators.mixture import Mixture
    from rbbm.estimators.regression import MixtureRegression

Draw = Callable[[Axes, View], None]

# A panel is this wide, in inches.
_WIDTH = 4.4
# It is this high.
_HEIGHT = 3.6
# This many entries of the legend fit side by side under one panel.
_LEGEND_COLUMNS = 2.5
# A profile of more traits than this needs the width of two panels.
_FEW_TRAITS = 5


def _along(draw: Callable[..., None], design: Design) -> list[Draw]:
    """A panel for each of the design's first covariates."""
    variables = design.variables[: covariates.MOST_COVARIATES]
    return [partial(draw, variable=variable) for variable in variables]


def _of_columns(view: View) -> dict[str, list[Draw]]:
    """The panels of a family that models its columns together."""
    panels: dict[str, list[Draw]] = {}
    if rows.has_plane(view):
        panels["rows"] = [rows.plane]
    if histograms.has_histogram(view):
        panels["histogram"] = [histograms.histogram]
    sets = structure.profile_sets(view)
    if sets:
        panels["profiles"] = [partial(structure.profiles, traits=traits) for traits in sets]
    if answers.questions(view):
        panels["answers"] = [answers.stacked_bars]
    if (
        view.has_estimates
        and len(view.traits) == 1
        and optional.effect(view.with_membership.family)
    ):
        if not isinstance(view.family, Dispersed):
            panels["prior"] = [histograms.prior]
        panels["shrinkage"] = [rows.shrinkage]
    return panels


def _possible(view: View) -> dict[str, list[Draw]]:
    """The panels that can be drawn, by their names and in their order."""
    if isinstance(view.family, Regression):
        panels = {"curves": _along(covariates.component_curves, view.family.design)}
    else:
        panels = _of_columns(view)
    if logit := logit_of(view.with_membership.family):
        panels["membership"] = _along(covariates.membership, logit.design)
    if view.probabilities.shape[1] > 1:
        panels["uncertainty"] = [rows.uncertainty]
    if structure.has_sizes(view):
        panels["criterion"] = [structure.criterion]
    if view.groups and len(view.theta) > 1:
        panels["hierarchy"] = [structure.hierarchy]
    return {name: draws for name, draws in panels.items() if draws}


def _usual(view: View, possible: Mapping[str, object]) -> list[str]:
    """The panels that are drawn by default. Profiles are left out if another shows every column."""
    is_elliptical = isinstance(view.family, Elliptical)
    shows_data = "rows" in possible or "histogram" in possible
    shows_every_column = is_elliptical or (shows_data and not view.ellipsoids)
    shows_answers = answers.are_clearer_than_profiles(view)
    wanted = {
        "profiles": not (shows_every_column or shows_answers),
        "answers": shows_answers,
        "prior": view.is_prior,
        "uncertainty": not view.is_prior,
        "hierarchy": is_elliptical or len(view.weights) < len(view.theta),
    }
    return [name for name in possible if wanted.get(name, True)]


def _is_wide(draw: Draw) -> bool:
    if draw is answers.stacked_bars:
        return True
    return isinstance(draw, partial) and len(draw.keywords.get("traits", ())) > _FEW_TRAITS


def _lines(draws: list[Draw]) -> list[list[Draw]]:
    """Two panels on a line, or all of three. A wide one has a line to itself."""
    narrow = [draw for draw in draws if not _is_wide(draw)]
    n = 3 if len(draws) == len(narrow) == 3 else 2
    lines = [narrow[i : i + n] for i in range(0, len(narrow), n)]
    lines += [[draw] for draw in draws if _is_wide(draw)]
    return sorted(lines, key=lambda line: draws.index(line[0]))


def _legend(figure: Figure, view: View, across: int) -> None:
    weights = dict(enumerate(view.weights))
    has_stray_rows = bool((view.labels < 0).any())
    n_labels = view.probabilities.shape[1]
    if view.is_prior or n_labels > style.MOST_IN_LEGEND or (n_labels == 1 and not has_stray_rows):
        return
    names = [f"{view.unit} {label} ({weight:.0%})" for label, weight in weights.items()]
    if n_labels > len(weights):
        weights[-1] = view.fit.noise_weight
        name = "always 0" if isinstance(view.family, Counted) else "noise"
        names.append(f"{name} ({weights[-1]:.0%})")
    elif has_stray_rows:
        weights[-1] = 0
        names.append("stray")
    figure.legend(
        list(map(style.key, weights)),
        names,
        loc="outside lower center",
        ncols=int(_LEGEND_COLUMNS * across),
        frameon=False,
        fontsize="small",
        handletextpad=0.2,
    )


def figure_of(view: View, panels: str | Sequence[str] | None) -> Figure:
    """The figure with these panels, or by default with those that suit the model."""
    possible = _possible(view)
    names = [panels] if isinstance(panels, str) else list(panels or _usual(view, possible))
    for name in names:
        if name not in possible:
            raise ValueError(f"this model has no panel {name!r}: it has {', '.join(possible)}")
    if not names:
        raise ValueError("this model has nothing to draw: it has one component and no covariate")
    draws = [draw for name in names for draw in possible[name]]
    lines = _lines(draws)
    across = max(len(line) for line in lines)
    if any(_is_wide(draw) for draw in draws):
        across = max(across, 2)
    heights = [answers.height(view) if answers.stacked_bars in line else _HEIGHT for line in lines]
    figure = new_figure(_WIDTH * across, sum(heights) + 0.3)
    grid = figure.add_gridspec(len(lines), across, hspace=0.06, wspace=0.04, height_ratios=heights)
    for i, line in enumerate(lines):
        for j, draw in enumerate(line):
            ax = figure.add_subplot(grid[i, j] if len(line) > 1 else grid[i, :])
            style.tidy(ax)
            draw(ax, view)
            ax.title.set_fontsize("medium")
    # The legend explains the colours of the labels, which some panels do not use.
    without_colours = {"criterion", "answers"}
    if "answers" in names and not {"rows", "histogram"} & set(possible):
        without_colours.add("uncertainty")
    if not set(names) <= without_colours:
        _legend(figure, view, across)
    return figure


def mixture(
    model: "Mixture | MixtureRegression",
    X: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    survey_weight: ArrayLike | None = None,
    panels: str | Sequence[str] | None = None,
    names: Names = None,
    y: ArrayLike | None = None,
    **known: ArrayLike | None,
) -> Figure:
    """A fitted ``Mixture`` or ``MixtureRegression`` with the rows X, in the panels that suit it.

    Parameters
    ----------
    model : Mixture or MixtureRegression
    X, sample_weight, survey_weight : array_like
        As in the fit, though the rows may be others.
    panels : str, list of str or None
        Of "rows", "histogram", "profiles", "answers", "prior", "shrinkage", "curves",
        "membership", "uncertainty" and "criterion", those to draw. One that the model does not
        have is refused.
    names : list, dict or None
        The text for each column of X, or for some by their names, such as "mass (kg)".
    y : array_like or None
        The response of a regression, unless X has it.
    **known : array_like
        ``trials``, ``exposure`` or ``stderr``, as in the fit.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 6], 100))
    >>> figure = rbbm.plot.mixture(rbbm.Mixture(n_components=2).fit(x), x, panels="histogram")
    >>> len(figure.axes)
    1
    """
    from rbbm.estimators.clustering import MixtureClustering
    from rbbm.estimators.mixture import Mixture
    from rbbm.estimators.regression import MixtureRegression

    if isinstance(model, MixtureClustering):
        raise TypeError("give its mixture_, or draw a MixtureClustering with rbbm.plot.clusters")
    weights = Weights.given(sample_weight, survey_weight)
    if isinstance(model, MixtureRegression):
        dataset = model._new_rows(X, known, weights, y)
    elif isinstance(model, Mixture):
        dataset = model._new_rows(X, known, weights)
    else:
        raise TypeError(f"model must be a Mixture, not {type(model).__name__}")
    fit, values = model._fit.on(dataset.whole)
    return figure_of(View.of(fit, None, dataset, values, names), panels)


def clusters(
    groups: "MixtureClustering",
    X: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    survey_weight: ArrayLike | None = None,
    panels: str | Sequence[str] | None = None,
    names: Names = None,
    **known: ArrayLike | None,
) -> Figure:
    """A fitted ``MixtureClustering`` with the rows X, coloured by group.

    Parameters
    ----------
    groups : MixtureClustering
    X, sample_weight, survey_weight, panels, names, **known
        As for ``mixture``. There is a further panel, "hierarchy".

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 6], 100))
    >>> figure = rbbm.plot.clusters(rbbm.MixtureClustering().fit(x), x, panels="hierarchy")
    >>> figure.axes[0].get_title()
    'Hierarchy'
    """
    from rbbm.estimators.clustering import MixtureClustering

    if not isinstance(groups, MixtureClustering):
        raise TypeError(f"groups must be a MixtureClustering, not {type(groups).__name__}")
    found = groups._groups()
    dataset = found.mixture.prepare(X, known, Weights.given(sample_weight, survey_weight))
    values = found.mixture.values(dataset.whole.table)
    return figure_of(View.of(groups.mixture_._fit, found, dataset, values, names), panels)
