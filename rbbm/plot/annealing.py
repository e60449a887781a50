"""The tree of means, the NIC and the measured bias, each against log β."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from rbbm._text import visible
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import check_samples
from rbbm.kernels.labelled import matched_by_name
from rbbm.plot.figures import literal, new_figure, root_figure

if TYPE_CHECKING:
    from rbbm.annealing.bias import GeneralizationBias
    from rbbm.annealing.path import AnnealingPath

_Array = NDArray[np.float64]
_BLUE, _RED, _GREY = "#1f4e79", "#c0392b", "#777777"


def beta_axes(ax: Axes | None, label: str) -> tuple[Figure, Axes]:
    ax = ax or new_figure(7, 4.4).add_subplot()
    ax.set_xlabel("log β")
    ax.set_ylabel(literal(label))
    return root_figure(ax), ax


def _mark_betas(ax: Axes, path: "AnnealingPath") -> None:
    marks = sorted([(path.critical_beta, "--", r"$\beta_c$"), (path.best_beta, ":", "chosen")])
    for (beta, style, label), side in zip(marks, ("right", "left"), strict=True):
        if path.betas[0] <= beta <= path.betas[-1]:
            ax.axvline(np.log(beta), color=_GREY, linestyle=style, linewidth=1)
            place = ax.get_xaxis_transform()
            ax.text(np.log(beta), 0.01, f" {label} ", transform=place, color=_GREY, ha=side)


def _direction(path: "AnnealingPath", feature: int | None) -> _Array:
    """The unit vector of a feature, or of the axis along which the last means spread most."""
    means, weights = path.means[-1], path.weights[-1]
    d = means.shape[1]
    if feature is not None and not 0 <= feature < d:
        raise InputError(f"feature must be from 0 to {d - 1}, not {feature}")
    if feature is not None or d == 1:
        return np.eye(1, d, feature or 0).ravel()
    offsets = np.sqrt(weights)[:, None] * (means - weights @ means)
    axis: _Array = np.linalg.svd(offsets, full_matrices=False).Vh[0]
    return axis if axis[np.abs(axis).argmax()] > 0 else -axis


def _branches(path: "AnnealingPath", axis: _Array) -> tuple[list[_Array], list[_Array]]:
    """Segments along which clusters move, and segments from parent to child at transitions."""
    stops = [
        (np.log(beta), means, means) for beta, means in zip(path.betas, path.means, strict=True)
    ]
    stops += [(np.log(t.beta), t.means_before, t.means_after) for t in path.transitions]
    moves = []
    for (left, _, start), (right, end, _) in pairwise(sorted(stops, key=lambda stop: stop[0])):
        for a, b in zip(*linear_sum_assignment(cdist(start, end, "sqeuclidean")), strict=True):
            moves.append(np.array([[left, start[a] @ axis], [right, end[b] @ axis]]))
    leaps = [
        np.array([[np.log(t.beta), t.means_before[parent] @ axis], [np.log(t.beta), child @ axis]])
        for t in path.transitions
        for parent, child in zip(t.parents, t.means_after, strict=True)
    ]
    return moves, leaps


def path(
    path: "AnnealingPath",
    *,
    samples: ArrayLike | None = None,
    feature: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the tree of means against log β.

    A dot's area shows its weight, and a dotted line a birth or a jump.

    Parameters
    ----------
    path : rbbm.results.AnnealingPath
        From ``anneal``.
    samples : array_like, optional
        Rows to draw as dashes on the right.
    feature : int, optional
        The column to show. By default the means are projected on their principal axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import rbbm
    >>> x = [-1.1, -1.0, -0.9, 0.9, 1.0, 1.1]
    >>> figure = rbbm.plot.path(rbbm.anneal(x, betas=[0.3, 1, 3]), samples=x)
    >>> figure.axes[0].get_xlabel()
    'log β'
    """
    axis = _direction(path, feature)
    label = "along the principal axis" if feature is None else f"of feature {feature}"
    figure, ax = beta_axes(ax, "mean" if len(axis) == 1 else f"mean {label}")
    moves, leaps = _branches(path, axis)
    ax.add_collection(LineCollection(moves, colors=_BLUE, linewidths=0.8))
    ax.add_collection(LineCollection(leaps, colors=_BLUE, linewidths=0.6, linestyles=":"))
    places = np.repeat(np.log(path.betas), path.n_clusters)
    sizes = 2 + 40 * np.concatenate(path.weights)
    ax.scatter(places, np.vstack(path.means) @ axis, sizes, _BLUE, linewidths=0)
    if samples is not None:
        rows = check_samples(
            matched_by_name(samples, path._labels, "samples", "the path"), "samples"
        )
        if rows.shape[1] != len(axis):
            raise InputError(
                f"samples has {rows.shape[1]} feature(s), but the path has {len(axis)}"
            )
        heights = rows @ axis
        edge = np.full(len(heights), places[-1] + 0.04 * max(np.ptp(places), 0.1))
        ax.plot(edge, heights, "_", color="black", alpha=min(1, max(100 / len(heights), 0.02)))
    _mark_betas(ax, path)
    return figure


def nic(path: "AnnealingPath", *, ax: Axes | None = None) -> Figure:
    """Draw the network information criterion against log β, without and with the weights.

    A curve breaks where H is singular.

    Parameters
    ----------
    path : rbbm.results.AnnealingPath
        From ``anneal``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import rbbm
    >>> figure = rbbm.plot.nic(rbbm.anneal([-1.1, -1.0, -0.9, 0.9, 1.0, 1.1], betas=[0.3, 1, 3]))
    >>> figure.axes[0].get_legend_handles_labels()[1]
    ['means', 'means and weights']
    """
    figure, ax = beta_axes(ax, "NIC")
    ax.plot(np.log(path.betas), path.nic, ".-", color=_BLUE, label="means")
    ax.plot(np.log(path.betas), path.nic_with_weights, ".-", color=_RED, label="means and weights")
    _mark_betas(ax, path)
    ax.legend()
    return figure


def bias(result: "GeneralizationBias", *, show_nic: bool = True, ax: Axes | None = None) -> Figure:
    """Draw the measured generalisation bias against log β, with its standard errors.

    The dashed line is the mean β_c of the samples. Several results can share one ``ax``.

    Parameters
    ----------
    result : rbbm.results.GeneralizationBias
        From ``generalization_bias``.
    show_nic : bool
        Whether to add the target's network information criterion.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import rbbm
    >>> from scipy import stats
    >>> options = dict(n_components=2, n_replicates=5, random_state=0)
    >>> figure = rbbm.plot.bias(rbbm.generalization_bias(stats.uniform(-1, 2), [1, 4], **options))
    >>> figure.axes[0].get_ylabel()
    'bias × number of samples'
    """
    figure, ax = beta_axes(ax, "bias × number of samples")
    order = np.argsort(result.betas)
    x, h = np.log(result.betas[order]), f"h = {result.n_components or '∞'}"
    first = not ax.containers
    bars = ax.errorbar(x, result.bias[order], result.stderr[order], fmt="o", ms=3, label=h)
    colour = bars.lines[0].get_color()
    if show_nic:
        ax.plot(x, result.nic[order], color=colour, linewidth=1, label=f"NIC, {h}")
    if show_nic and (result.n_components is None or result.n_components > 2):
        label = f"NIC with weights, {h}"
        ax.plot(x, result.nic_with_weights[order], "-.", color=colour, linewidth=1, label=label)
    if first:
        ax.axvline(np.log(result.sample_critical_beta), color=_GREY, linestyle="--", linewidth=1)
    ax.legend(loc="upper left", fontsize="small")
    return figure


def overview(result: "AnnealingPath", samples: _Array, names: Sequence[str]) -> Figure:
    """The tree above the NIC, as ``rbbm anneal`` draws them."""
    figure = new_figure(8, 8)
    top = figure.add_subplot(5, 1, (1, 3))
    path(result, samples=samples, ax=top)
    nic(result, ax=figure.add_subplot(5, 1, (4, 5), sharex=top))
    lines = textwrap.wrap(visible(", ".join(names)), 70, max_lines=3)
    top.set_title("\n".join(map(literal, lines)))
    return figure
