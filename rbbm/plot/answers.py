"""Stacked bars of answers: a line for each question, and a column for each class."""

import math
from collections.abc import Hashable
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.patches import Patch

from rbbm.families.categorical import Categorical
from rbbm.families.ordinal import Ordinal
from rbbm.families.product import parts_of
from rbbm.kernels.checks import Array
from rbbm.plot.figures import literal
from rbbm.plot.structure import profile_values, shortened
from rbbm.plot.view import View

# Paul Tol's muted colours for colour-blind readers. They differ from those of the classes.
_UNORDERED = "#332288", "#88CCEE", "#117733", "#DDCC77", "#CC6677", "#44AA99", "#882255", "#999933"
# The gap between two classes is about this share of the panel's width.
_GAP = 0.03
# A question needs this many inches of height,
_LINE_HEIGHT = 0.24
# and the titles and the axis need this many in all.
_MARGINS = 1.2
# More lines than this would make the figure too tall, so they get thinner bars and fewer names.
_MOST_LINES = 70
# A legend is one line, which has room for this many answers and this many characters.
_MOST_IN_LEGEND, _LEGEND_CHARACTERS = 11, 80
# With more classes than this, a heading has no room for a word and a share beside the number.
_MOST_FULL_HEADINGS = 7


class _Scale(NamedTuple):
    """The answers that a legend lists."""

    answers: tuple[str, ...]
    is_ordered: bool

    def colours(self) -> dict[str, Any]:
        """Ordered answers run from blue through grey to red."""
        if self.is_ordered:
            shades = colormaps["coolwarm"](np.linspace(0.03, 0.97, len(self.answers)))
            return dict(zip(self.answers, shades, strict=True))
        return {answer: _UNORDERED[i % len(_UNORDERED)] for i, answer in enumerate(self.answers)}

    def holds(self, other: "_Scale") -> bool:
        """Whether it has all the answers of the other in the same order, and one more at most."""
        if self.is_ordered != other.is_ordered or len(self.answers) > len(other.answers) + 1:
            return False
        common = tuple(answer for answer in self.answers if answer in other.answers)
        return common == other.answers


class Question(NamedTuple):
    column: Hashable
    scale: _Scale
    probabilities: Array  # (answers, classes)


def _ordered_columns(view: View) -> set[Hashable]:
    """The ordinal ones, and those coded by numbers, which are usually scales too."""
    found = set()
    for part in parts_of(view.family):
        if isinstance(part, Categorical):
            for column, answers in part.categories.items():
                if isinstance(part, Ordinal) or not any(isinstance(each, str) for each in answers):
                    found.add(column)
    return found


def questions(view: View) -> list[Question]:
    """The categorical and the ordinal columns."""
    ordered_columns = _ordered_columns(view)
    answers = [trait for trait in view.traits if trait.category is not None]
    found = []
    for column, each in groupby(answers, lambda trait: trait.column):
        traits = list(each)
        scale = _Scale(tuple(str(trait.category) for trait in traits), column in ordered_columns)
        probabilities = np.array([profile_values(view, trait) for trait in traits])
        found.append(Question(column, scale, probabilities))
    return found


def are_clearer_than_profiles(view: View) -> bool:
    """A profile has one point for a question of two answers, but a point for each of more."""
    found = questions(view)
    has_many_answers = any(len(question.scale.answers) > 2 for question in found)
    return has_many_answers and len(found) == len(view.family.columns)


def _common_scales(found: list[Question]) -> list[_Scale]:
    """A question takes a longer scale if it only lacks one answer, so that the colours agree."""
    longest_first = sorted({q.scale: None for q in found}, key=lambda scale: -len(scale.answers))
    return [next(scale for scale in longest_first if scale.holds(q.scale)) for q in found]


def _lines(scales: list[_Scale]) -> list[int]:
    """The line of each question. Where the scale changes, a line is left free for a legend."""
    steps = [1 if scale == above else 2 for above, scale in pairwise(scales)]
    return list(accumulate(steps, initial=0))


def height(view: View) -> float:
    """In inches."""
    n_lines = _lines(_common_scales(questions(view)))[-1] + 2
    return _MARGINS + _LINE_HEIGHT * min(n_lines, _MOST_LINES)


def _add_legend(ax: Axes, scale: _Scale, line: float) -> None:
    """A scale with many answers is shown by its ends."""
    entries = [(Patch(color=colour), answer) for answer, colour in scale.colours().items()]
    if len(entries) > _MOST_IN_LEGEND:
        entries = [*entries[:3], (Patch(color="none"), "…"), *entries[-3:]]
    patches, names = zip(*entries, strict=True)
    if sum(map(len, names)) > _LEGEND_CHARACTERS:
        names = tuple(shortened(name, _LEGEND_CHARACTERS // len(names)) for name in names)
    legend = Legend(
        ax,
        patches,
        list(map(literal, names)),
        loc="center left",
        bbox_to_anchor=(0, line),
        bbox_transform=ax.get_yaxis_transform(),
        ncols=len(names),
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        borderpad=0,
        handlelength=0.9,
        handletextpad=0.3,
        columnspacing=0.9,
    )
    ax.add_artist(legend)


def _label_classes(ax: Axes, view: View, starts: Array) -> None:
    """Each column has its heading above, and its probabilities below."""
    headings = [f"{view.unit} {c}\n({weight:.0%})" for c, weight in enumerate(view.weights)]
    ticks = {0: "0", 0.5: "0.5", 1: "1"}
    if len(headings) > _MOST_FULL_HEADINGS:
        headings, ticks = [str(c) for c in range(len(headings))], {}
    ax.set_xticks([start + x for start in starts for x in ticks], [*ticks.values()] * len(starts))
    ax.set_xticks(starts + 0.5, headings, minor=True)
    ax.xaxis.remove_overlapping_locs = False
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False, labeltop=True)
    ax.tick_params(axis="x", which="minor", labelsize="small", pad=0)
    for start in starts:
        ax.plot([start, start + 1], [0, 0], "k", lw=1.6, transform=ax.get_xaxis_transform())


def stacked_bars(ax: Axes, view: View) -> None:
    """Each bar has the probabilities of one question's answers in one class, in their order.

    A legend follows each run of questions that have the same scale.
    """
    found, k = questions(view), len(view.weights)
    scales = _common_scales(found)
    lines = _lines(scales)
    starts = np.arange(k, dtype=np.float64) * (1 + _GAP * min(k, _MOST_FULL_HEADINGS))
    for line, question, scale in zip(lines, found, scales, strict=True):
        colours, left = scale.colours(), starts
        for answer, widths in zip(question.scale.answers, question.probabilities, strict=True):
            ax.barh(line, widths, 0.8, left, color=colours[answer], ec="white", linewidth=0.4)
            left = left + widths
        if line + 1 not in lines:
            _add_legend(ax, scale, line + 0.85)

    names = [shortened(view.name(question.column)) for question in found]
    some = slice(None, None, math.ceil((lines[-1] + 1) / _MOST_LINES))
    ax.set_yticks(lines[some], names[some])
    ax.tick_params(axis="y", length=0)
    _label_classes(ax, view, starts)
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.set(xlim=(0, starts[-1] + 1), ylim=(lines[-1] + 1.5, -0.5), xlabel="probability")
    ax.set_title(f"Answers in each {view.unit}")
