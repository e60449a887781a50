"""What other than the groups in the data has decided a fit, and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, rel_entr

from rbbm._text import visible
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.shapes import Shapes, shapes_of
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.ties import LEAST_TIE, spikes

_ALONE = 1.5  # σ from any other value: a kernel can then sit on this one alone
_SEEN = 0.5  # σ: the kernels do not resolve a column that spreads less, nor its ties
_WEIGHT_ERROR = 0.05  # the least share of the rows that fixed weights must misplace
_LEVEL = 1e-3
_MOST_LISTED = 6


@dataclass(frozen=True)
class Terms:
    """How the user knows the columns and the options. A value of theirs is x·scale + center."""

    names: Sequence[object] | None = None
    center: Array | None = None
    scale: Array | None = None
    general: str = "rbbm.Mixture"
    give_beta: str = "give beta as a number"
    free_weights: str = "equal_weights=False"
    n_components: str = "n_components"

    def column(self, j: int) -> str:
        return f"column {j if self.names is None else visible(self.names[j])}"

    def value(self, j: int, x: float) -> str:
        if self.center is None or self.scale is None:
            return f"{x:.10g}"
        value = x * self.scale[j] + self.center[j]
        return f"{value if abs(value) > 1e-12 * abs(self.center[j]) else 0:.10g}"


def cautions(search: Search, mixture: Spheres, fitted_beta: bool, terms: Terms) -> list[str]:
    """Warnings for a fit to ``search.data``, whose clusters are in the order that the user sees.

    At a given β, a fit is simply the most likely mixture, and only fixed weights can mislead.
    """
    whole, fixed = search.data, not search.solver.free_weights
    if not (fitted_beta or fixed):
        return []
    data = whole.original.held
    shapes, found = shapes_of(whole, whole.to_search_coordinates(mixture)), []
    if fitted_beta:
        found += [*_constant(whole.original, terms), *_ties(data, mixture, terms)]
        found += [] if found else _capped_beta(search, mixture, terms)
        found += _capped_size(search, mixture, terms)
    if fixed:
        found += _fixed_weights(search, mixture, shapes, terms)
    if fitted_beta and not found:  # each of those bends the shapes too, and is the better advice
        found += _not_spheres(shapes, len(mixture) == search.n_components, terms)
    return found


def _listed(items: Sequence[object]) -> str:
    words = list(map(str, items[:_MOST_LISTED]))
    if len(items) > _MOST_LISTED:
        words.append(f"{len(items) - _MOST_LISTED} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _constant(data: SearchData, terms: Terms) -> Iterator[str]:
    if columns := [terms.column(j) for j in data.constant_columns]:
        verb, them = ("is", "it") if len(columns) == 1 else ("are", "them")
        yield (
            f"{_listed(columns)} {verb} constant, which favours narrow kernels and too many "
            f"clusters: leave {them} out"
        )


def _ties(data: SearchData, mixture: Spheres, terms: Terms) -> Iterator[str]:
    """Values that far more rows hold than rounding explains, or that a kernel can sit on alone."""
    ties, sigma, total = [], (2 * mixture.beta) ** -0.5, data.counts.sum()
    constant = set(data.constant_columns)
    for j, (levels, column) in enumerate(data.levels_and_columns()):
        counts = np.bincount(np.searchsorted(levels, column, "right") - 1, data.counts)
        if j in constant or len(levels) == 1 or counts.max() < LEAST_TIE:
            continue
        mean = data.shares @ column
        if data.shares @ ((column - mean) / sigma) ** 2 < _SEEN**2:
            continue
        gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
        # A step of rounding is that wide only where the cap on β holds, which is said apart.
        alone = np.minimum(gaps[:-1], gaps[1:]) > max(_ALONE * sigma, 1.5 * data.rounding_steps[j])
        if (
            tied := np.where(
                (spikes(counts.astype(float)) | alone) & (counts >= LEAST_TIE), counts, 0
            )
        ).any():
            i = int(tied.argmax())
            end = {0: ", its least", len(levels) - 1: ", its largest"}.get(i, "")
            held = f"{terms.value(j, levels[i])} in {terms.column(j)}{end}"
            ties.append((counts[i], f"{held} ({100 * counts[i] / total:.3g}% of the rows)"))
    if ties:
        yield (
            f"a repeated value favours narrow kernels and many clusters: "
            f"{_listed([text for _, text in sorted(ties, reverse=True)])}. If it is a limit of "
            f"measurement or a code, leave out those rows or that column; for counts or "
            f"categories, use {terms.general}; or {terms.give_beta}"
        )


def _capped_size(search: Search, mixture: Spheres, terms: Terms) -> Iterator[str]:
    data, k = search.data, len(mixture)
    if search.parsimonious and search.max_clusters <= k != search.n_components:
        by_size = k == max(1, int(data.n / 3))
        rule = "a third" if by_size else "half"
        size = f"{data.n:.0f} rows" if by_size else f"{len(data.distinct_rows)} distinct rows"
        yield (
            f"a cap decided on {k} cluster{'s' * (k > 1)}, and there may be more: the cap is "
            f"{rule} of the {size}. To lift it, {terms.give_beta}"
        )


def _capped_beta(search: Search, mixture: Spheres, terms: Terms) -> Iterator[str]:
    data = search.data
    if mixture.beta >= 0.999 * search.max_beta:
        j = int(data.original.held.rounding_steps.argmax())
        step = data.rounding_step * (1 if terms.scale is None else terms.scale[j])
        yield (
            f"a cap decided beta: {terms.column(j)} is rounded to steps of {step:.4g}, and "
            f"narrower kernels would take those for clusters. Leave it out or rescale it; for "
            f"counts, use {terms.general}; or {terms.give_beta}"
        )


def _fixed_weights(search: Search, mixture: Spheres, shapes: Shapes, terms: Terms) -> Iterator[str]:
    errors = shapes.mass - mixture.weights
    g_test = 2 * shapes.n * rel_entr(shapes.mass, mixture.weights).sum()
    if np.abs(errors).sum() / 2 > _WEIGHT_ERROR and g_test > chdtri(len(mixture) - 1, _LEVEL):
        c = int(np.abs(errors).argmax())
        yield (
            f"the weights are fixed at multiples of 1/{search.n_components}: cluster {c} has the "
            f"weight {mixture.weights[c]:.3g}, but holds {100 * shapes.mass[c]:.3g}% of the rows. "
            f"To fit them, pass {terms.free_weights}"
        )


def _not_spheres(shapes: Shapes, is_full: bool, terms: Terms) -> Iterator[str]:
    if shapes.cut:
        sign = f"clusters {_listed(shapes.cut)} look like pieces of one longer or wider group"
    elif shapes.stretched:
        sign = "the rows of a cluster spread further in some directions than in others"
    elif shapes.unequal:
        sign = "some clusters are wider than others"
    elif shapes.n_stray:
        sign = f"{shapes.n_stray} clusters have only a row or two each, as in a heavy tail"
    else:
        return
    yield (
        f"the groups are not spheres of one width, so the clusters may not be the groups: {sign}. "
        f"Use {terms.general}, which fits full covariances"
        + f", or raise {terms.n_components}"
        * (is_full and not shapes.cut)
    )
