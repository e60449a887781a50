"""What has decided a fit, other than the groups in the data, and what to do about it."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, rel_entr

from rbbm._native.columns import LEAST_TIE, spikes
from rbbm._text import visible
from rbbm.annealing.complexity import MAX_GROUP_PARAMETERS
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.shapes import Shapes, shapes_of
from rbbm.diagnostics import Diagnostic, Kind, Message
from rbbm.kernels.checks import Array, Spheres

_ISOLATED = 1.5  # A kernel can sit alone on a value that is this many σ from any other.
_RESOLVED = 0.5  # The kernels do not see the ties of a column that spreads fewer σ than this.
_MISPLACED = 0.05  # Fixed weights are reported only if they misplace this share of the rows.
_LEVEL = 1e-3  # This is the level of the G test of fixed weights.
_MOST_LISTED = 6


@dataclass(frozen=True)
class UserColumns:
    """How the user knows the columns. A value x of the fit is x·scale + center to them."""

    names: Sequence[Hashable] | None = None
    center: Array | None = None
    scale: Array | None = None

    def name(self, j: int) -> Hashable:
        return j if self.names is None else self.names[j]

    def title(self, j: int) -> str:
        return f"column {visible(self.name(j))}"

    def length(self, j: int, length: float) -> float:
        return length if self.scale is None else length * self.scale[j]

    def value(self, j: int, x: float) -> float:
        if self.center is None:
            return self.length(j, x)
        value = float(self.length(j, x) + self.center[j])
        # A zero comes back from standardised units with a rounding error.
        return value if abs(value) > 1e-12 * abs(self.center[j]) else 0.0


def numerical_diagnostics(beta: float, converged: bool, nic: float) -> list[Diagnostic]:
    """What is wrong with the numbers of a fit."""
    found = []
    if not converged:
        text = f"the fit at beta = {beta:.6g} did not converge: raise max_iter or tol"
        found.append(Diagnostic(Kind.NOT_CONVERGED, text))
    elif math.isinf(nic):
        text = f"H is singular at beta = {beta:.6g}, so the NIC is given as infinity"
        found.append(Diagnostic(Kind.NOT_IDENTIFIED, text))
    if math.isnan(nic):
        text = (
            f"the NIC at beta = {beta:.6g} is not computed: clusters that overlap have more "
            f"than {MAX_GROUP_PARAMETERS:,} parameters"
        )
        found.append(Diagnostic(Kind.CRITERIA_LEFT_OUT, text))
    return found


def model_diagnostics(
    search: Search, mixture: Spheres, beta_was_fitted: bool, columns: UserColumns
) -> list[Diagnostic]:
    """Where the model does not suit the data. ``mixture`` is the fit as the user sees it.

    At a given β the fit is simply the most likely mixture, and only fixed weights can mislead.
    """
    data, weights_are_fixed = search.data, not search.solver.free_weights
    if not beta_was_fitted and not weights_are_fixed:
        return []
    shapes = shapes_of(data, data.to_search_coordinates(mixture))
    found: list[Diagnostic] = []
    if beta_was_fitted:
        original = data.in_user_coordinates
        found.extend(_constant_columns(original, columns))
        found.extend(_tied_values(original.in_memory, mixture, columns))
        if not found:
            found.extend(_capped_beta(search, mixture, columns))
        found.extend(_capped_size(search, mixture))
    if weights_are_fixed:
        found.extend(_fixed_weights(search, mixture, shapes))
    # Each of the causes above distorts the shapes too, and its advice is the more useful.
    if beta_was_fitted and not found:
        found.extend(_not_spheres(shapes, len(mixture) == search.n_components))
    return found


def _listed(items: Sequence[object]) -> str:
    """The items in the form "a, b and c", shortened if they are many."""
    words = [str(item) for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        words.append(f"{len(items) - _MOST_LISTED} more")
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"


def _is_constant(data: SearchData) -> NDArray[np.bool_]:
    """Whether each column varies by a few roundings of float64 at most, as a sum of shares does."""
    low, high = data.extent.low, data.extent.high
    return high / 2 - low / 2 <= 4 * np.spacing(np.abs(high))


def _constant_columns(data: SearchData, columns: UserColumns) -> Iterator[Diagnostic]:
    constant = np.flatnonzero(_is_constant(data)).tolist()
    if not constant:
        return
    verb, them = ("is", "it") if len(constant) == 1 else ("are", "them")
    text = (
        f"{_listed([columns.title(j) for j in constant])} {verb} constant, which favours narrow "
        f"kernels and too many clusters: leave {them} out"
    )
    yield Diagnostic(Kind.CONSTANT_COLUMN, text, tuple(columns.name(j) for j in constant))


def _largest_tie(data: SearchData, j: int, sigma: float) -> tuple[int, float] | None:
    """The level of column j that most attracts narrow kernels, and its count, if any does.

    Either far more rows have that level than rounding explains, or a kernel can sit on it alone.
    """
    rows, levels = data.rows, data.rounding.levels[j]
    counts = np.bincount(data.rounding.codes(j), rows.counts).astype(float)
    if len(levels) == 1 or counts.max() < LEAST_TIE:
        return None
    column = rows.X[:, j]
    if rows.shares @ ((column - rows.shares @ column) / sigma) ** 2 < _RESOLVED**2:
        return None
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    to_nearest = np.minimum(gaps[:-1], gaps[1:])
    # Levels that are one step of rounding apart are left to the diagnostic of the cap on β.
    is_isolated = to_nearest > max(_ISOLATED * sigma, 1.5 * data.rounding.steps[j])
    is_tie = (spikes(counts) | is_isolated) & (counts >= LEAST_TIE)
    if not is_tie.any():
        return None
    level = int(np.where(is_tie, counts, 0).argmax())
    return level, float(counts[level])


def _tied_values(data: SearchData, mixture: Spheres, columns: UserColumns) -> Iterator[Diagnostic]:
    sigma, total, ties = (2 * mixture.beta) ** -0.5, data.rows.counts.sum(), []
    for j in np.flatnonzero(~_is_constant(data)).tolist():
        tie = _largest_tie(data, j, sigma)
        if tie is None:
            continue
        level, count = tie
        levels = data.rounding.levels[j]
        text = f"{columns.value(j, levels[level]):.10g} in {columns.title(j)}"
        if level == 0:
            text += ", its least"
        elif level == len(levels) - 1:
            text += ", its largest"
        ties.append((count, f"{text} ({100 * count / total:.3g}% of the rows)", j))
    if not ties:
        return
    ties.sort(reverse=True)
    message = Message(
        "a repeated value favours narrow kernels and many clusters: {ties}. If it is a limit of "
        "measurement or a code, leave out those rows or that column; for counts or categories, "
        "use {general_mixture}; or {give_beta}",
        ties=_listed([text for _, text, _ in ties]),
    )
    yield Diagnostic(Kind.TIED_VALUES, message, tuple(columns.name(j) for _, _, j in ties))


def _capped_size(search: Search, mixture: Spheres) -> Iterator[Diagnostic]:
    data, k = search.data, len(mixture)
    if not search.parsimonious or k < search.max_clusters or k == search.n_components:
        return
    if k == max(1, int(data.n / 3)):
        cap = f"a third of the {data.n:.0f} rows"
    else:
        cap = f"half of the {len(data.rounding.unequal_rows)} distinct rows"
    message = Message(
        "a cap decided on {clusters}, and there may be more: the cap is {cap}. To lift it, "
        "{give_beta}",
        clusters="1 cluster" if k == 1 else f"{k} clusters",
        cap=cap,
    )
    yield Diagnostic(Kind.STOPPED_BY_CAP, message)


def _capped_beta(search: Search, mixture: Spheres, columns: UserColumns) -> Iterator[Diagnostic]:
    if mixture.beta < 0.999 * search.max_beta:
        return
    j = int(search.data.in_memory.rounding.steps.argmax())
    message = Message(
        "a cap decided beta: {column} is rounded to steps of {step:.4g}, and narrower kernels "
        "would take those for clusters. Leave it out or rescale it; for counts, use "
        "{general_mixture}; or {give_beta}",
        column=columns.title(j),
        step=columns.length(j, search.data.rounding_step),
    )
    yield Diagnostic(Kind.STOPPED_BY_CAP, message, (columns.name(j),))


def _fixed_weights(search: Search, mixture: Spheres, shapes: Shapes) -> Iterator[Diagnostic]:
    errors = np.abs(shapes.mass - mixture.weights)
    g_statistic = 2 * shapes.n * rel_entr(shapes.mass, mixture.weights).sum()
    if errors.sum() / 2 > _MISPLACED and g_statistic > chdtri(len(mixture) - 1, _LEVEL):
        worst = int(errors.argmax())
        message = Message(
            "the weights are fixed at multiples of 1/{h}: cluster {cluster} has the weight "
            "{weight:.3g}, but holds {percent:.3g}% of the rows. To fit them, pass {free_weights}",
            h=search.n_components,
            cluster=worst,
            weight=float(mixture.weights[worst]),
            percent=float(100 * shapes.mass[worst]),
        )
        yield Diagnostic(Kind.FIXED_WEIGHTS, message)


def _not_spheres(shapes: Shapes, uses_every_kernel: bool) -> Iterator[Diagnostic]:
    if shapes.pieces:
        evidence = (
            f"clusters {_listed(shapes.pieces)} look like pieces of one longer or wider group"
        )
    elif shapes.is_elongated:
        evidence = "the rows of a cluster spread further in some directions than in others"
    elif shapes.has_unequal_widths:
        evidence = "some clusters are wider than others"
    elif shapes.n_tiny:
        evidence = f"{shapes.n_tiny} clusters have only a row or two each, as in a heavy tail"
    else:
        return
    template = (
        "the groups are not spheres of one width, so the clusters may not be the groups: "
        "{evidence}. Use {general_mixture}, which fits full covariances"
    )
    if uses_every_kernel and not shapes.pieces:
        template += ", or raise {n_components}"
    yield Diagnostic(Kind.NOT_SPHERES, Message(template, evidence=evidence))
