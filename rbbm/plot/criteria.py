"""The criteria against the number of components, and the chosen mixture over the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special, stats

from rbbm.families.binomial import Binomial
from rbbm.families.known_errors import KnownErrors
from rbbm.kernels.checks import Array
from rbbm.mixture.candidates import Candidate
from rbbm.plot.figures import literal, new_figure

if TYPE_CHECKING:
    from rbbm.selection.result import Selection

# If the rows have more distinct trials or errors than this, quantiles stand for them.
_MOST_DESIGNS = 2000
# More markers than this only hide each other, so the rows are thinned.
_MOST_DOTS = 20_000
# The axis ends this far below the criteria's best, where a size has lost by a factor of e²⁵.
_VISIBLE_RANGE = 25


class _Drawn(NamedTuple):
    """A mixture of binomials or of known errors, with its distinct rows."""

    estimates: Array  # (m, d): each row's own values or proportions.
    beside: Array  # (m, d): its trials, or its standard errors.
    are_counts: bool
    repeats: Array
    labels: Array
    centres: Array  # (k, d)
    weights: Array

    @classmethod
    def of(cls, fit: Candidate) -> "_Drawn":
        family, sample = fit.family, fit.likelihood.sample
        # A cell is a pair: successes and failures, or a weighted value and its precision.
        first, second = sample.values[:, ::2], sample.values[:, 1::2]
        with np.errstate(divide="ignore", invalid="ignore"):
            if isinstance(family, KnownErrors):
                estimates = family.measurements(sample.values)
                beside = family.learnt["scale"] / np.sqrt(second)
            else:
                estimates, beside = first / (first + second), first + second
        (centres,) = family.parameters(fit.estimate.theta).values()
        labels = fit.likelihood.per_row("labels", fit.estimate)
        are_counts = isinstance(family, Binomial)
        return cls(
            estimates, beside, are_counts, sample.repeats, labels, centres, fit.estimate.weights
        )


def selection(
    result: "Selection", *, n_components: int | None = None, names: Sequence[str] | None = None
) -> Figure:
    """The criteria, beside the best mixture or that of ``n_components``.

    One column of data is drawn as a histogram, under the counts that the mixture expects. Of
    several, the first two are drawn. That is for binomials and known errors: for the other families
    there are the criteria alone, and ``plot.mixture`` draws the fit.

    Parameters
    ----------
    result : Selection
        From ``select_components``.
    n_components : int or None
    names : list of str or None
        The columns' labels.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> hits = np.random.default_rng(0).binomial(30, np.repeat([0.2, 0.7], 50))
    >>> result = rbbm.select_components(hits, trials=30, max_components=3)
    >>> selection(result).axes[1].get_title()
    '2 components'
    """
    k = result._checked_size(n_components or None)
    fit = result._sizes.fits[k - 1]
    if not isinstance(fit.family, Binomial | KnownErrors):
        figure = new_figure(6, 4.4)
        _criteria(figure.add_subplot(), result)
        return figure
    figure, drawn = new_figure(11, 4.4), _Drawn.of(fit)
    left, right = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    _criteria(left, result)
    counts, d = drawn.are_counts, drawn.estimates.shape[1]
    if d == 1:
        _histogram(right, drawn)
    else:
        _scatter(right, drawn)
    right.set_title(f"{k} components" if k > 1 else "1 component")
    if not names:
        word = "successes" if counts else "x"
        names = [f"{word} {j}" for j in range(d)] if d > 1 else [word]
    for axis, name in zip((right.xaxis, right.yaxis), names, strict=False):
        axis.set_label_text(literal(f"{name} / trials" if counts else name))
    return figure


def _criteria(ax: Axes, result: "Selection") -> None:
    curves = [
        ("BIC", result.bic, None),
        ("sBIC", result.sbic, None),
        ("WBIC", result.wbic, result.wbic_stderr),
        ("log evidence", result.log_evidence, result.log_evidence_stderr),
    ]
    curves = [curve for curve in curves if not np.isnan(curve[1]).all()]
    for label, values, errors in curves:
        ax.errorbar(result.n_components, values, errors, fmt="o-", ms=4, lw=1, label=label)
    # Too few components lose by thousands, which would flatten the part that matters.
    tops = [values.max() for _, values, _ in curves]
    low = max(min(tops) - _VISIBLE_RANGE, min(values.min() for _, values, _ in curves))
    low = min(low, float(np.median(result.sbic)))
    margin = 0.06 * (max(tops) - low) + 0.1
    ax.set_ylim(low - margin, max(tops) + margin)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    chooser = "the bootstrap test" if result.criterion == "auto" else result.criterion
    ax.axvline(result.best, color="grey", linestyle=":", label=f"chosen by {chooser}")
    ax.set_xticks(result.n_components[:: 1 + len(result.n_components) // 16])
    ax.set(xlabel="components", ylabel="log marginal likelihood")
    ax.legend(fontsize="small")


def _histogram(ax: Axes, drawn: _Drawn) -> None:
    values, beside, n = drawn.estimates[:, 0], drawn.beside[:, 0], drawn.repeats.sum()
    n_bins = int(np.clip(3 * n**0.5, 15, 60))
    designs, shares = _designs(beside, drawn.repeats)
    if drawn.are_counts:
        edges = _proportion_bins(values, beside.max(), n_bins)
        below = stats.binom.cdf(edges[:, None] * designs, designs, drawn.centres[:, :, None])
    else:
        margin = 2 * np.median(beside)
        edges = np.linspace(values.min() - margin, values.max() + margin, n_bins + 1)
        below = special.ndtr((edges[:, None] - drawn.centres[:, :, None]) / designs)
    expected = n * drawn.weights[:, None] * np.diff(below @ shares)
    centres = (edges[1:] + edges[:-1]) / 2
    observed = np.histogram(values, edges, weights=drawn.repeats)[0]
    ax.stairs(observed, edges, fill=True, color="lightgrey", label="observed")
    ax.plot(centres, expected.T, linewidth=1)
    ax.plot(centres, expected.sum(axis=0), "k.-", ms=3, linewidth=1, label="expected")
    ax.set_ylabel("rows")
    ax.legend(fontsize="small")


def _proportion_bins(values: Array, most_trials: float, n_bins: int) -> Array:
    """Edges between the proportions that the most trials allow, so that bins hold equally many."""
    low, high = np.floor(values.min() * most_trials), np.ceil(values.max() * most_trials)
    width = np.ceil((high - low + 1) / n_bins)
    # An irrational offset keeps the proportions of fewer trials off the edges too.
    edges: Array = (np.arange(low, high + width + 1, width) - 0.5 - 1e-4 * np.pi) / most_trials
    return edges


def _designs(beside: Array, repeats: Array) -> tuple[Array, Array]:
    """The distinct trials or errors, or quantiles of very many, and their shares of the rows."""
    levels, which = np.unique(beside, return_inverse=True)
    shares = np.bincount(which, repeats) / repeats.sum()
    if len(levels) <= _MOST_DESIGNS:
        return levels, shares
    marks = (np.arange(_MOST_DESIGNS) + 0.5) / _MOST_DESIGNS
    return levels[np.searchsorted(np.cumsum(shares), marks)], np.full(len(marks), 1 / len(marks))


def _scatter(ax: Axes, drawn: _Drawn) -> None:
    shown = slice(None, None, 1 + len(drawn.estimates) // _MOST_DOTS)
    sizes = 8 + 80 * (drawn.repeats[shown] - 1).clip(0) / drawn.repeats.max()
    colours = [f"C{label}" for label in drawn.labels[shown]]
    across, up = drawn.estimates[shown, :2].T
    ax.scatter(across, up, sizes, colours, alpha=0.5, linewidths=0)
    ax.plot(*drawn.centres[:, :2].T, "k+", ms=10)
