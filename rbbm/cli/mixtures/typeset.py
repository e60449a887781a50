"""Paragraphs, numbers and tables that fit a line, however many columns the file has."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from rich.cells import cell_len

from rbbm._text import visible
from rbbm.cli.output import aligned
from rbbm.families.entries import Trait

_WIDTH = 100  # of a line, whatever the terminal, so that the text is the same everywhere
_MOST_DECIMALS = 8


def paragraph(text: str) -> str:
    return textwrap.fill(visible(text), _WIDTH, break_long_words=False, break_on_hyphens=False)


def _width(table: str) -> int:
    return max(map(cell_len, table.split("\n")))


def folded(rows: list[list[str]]) -> str:
    """In blocks that fit a line, each of which repeats the first column."""
    widths = [2 + max(cell_len(visible(row[j])) for row in rows) for j in range(len(rows[0]))]
    blocks, room = [[0]], _WIDTH + 2 - widths[0]
    for j in range(1, len(widths)):
        if widths[j] > room and len(blocks[-1]) > 1:
            blocks, room = [*blocks, [0]], _WIDTH + 2 - widths[0]
        blocks[-1].append(j)
        room -= widths[j]
    return "\n\n".join(aligned([[row[j] for j in block] for row in rows]) for block in blocks)


def either_way(columns: list[list[str]]) -> str:
    """A line for each component if that fits, and otherwise one for each column of the file."""
    across = aligned([list(row) for row in zip(*columns, strict=True)])
    return across if _width(across) <= _WIDTH else folded(columns)


def trait_cells(trait: Trait) -> list[str]:
    """With one number of decimals, which the spread decides: an offset then hides no digit."""
    name, spread = trait.spread or ("", None)
    known = trait.values[~np.isnan(trait.values)]
    largest = float(np.abs(known).max(initial=0))
    if trait.category is not None:
        return [f"{value:.3f}" for value in trait.values]
    if spread is not None and name != "dispersion" and (spread > 0).any():
        step = float(np.median(spread[spread > 0])) / 30
    else:
        step = min(largest / 300, float(np.ptp(known) if largest else 0) / 30 or math.inf) or 1
        step = max(step, largest * 1e-7)
    decimals = -math.floor(math.log10(step))
    plain = -_MOST_DECIMALS <= decimals <= _MOST_DECIMALS
    digits = max(2, math.ceil(math.log10(max(largest / step, 1))))
    form = f"z.{max(decimals, 0)}f" if plain else f".{digits}g"
    cells = [format(value, form) for value in trait.values]
    if spread is None:
        return cells
    own = [format(value, form if plain and name != "dispersion" else ".3g") for value in spread]
    width = max(map(len, own)) + 2
    return [f"{cell} {f'({s})':>{width}}" for cell, s in zip(cells, own, strict=True)]


def with_error(estimate: float, stderr: float, *bounds: float) -> list[str]:
    """To two digits of the standard error."""
    decimals = 1 - math.floor(math.log10(stderr)) if 0 < stderr < math.inf else math.inf
    form = f"z.{max(decimals, 0)}f" if abs(decimals) <= _MOST_DECIMALS else ".6g"

    def cell(x: float) -> str:
        is_far_out = abs(x) > 10**_MOST_DECIMALS * max(abs(estimate), 1)
        return "-" if math.isnan(x) else format(x, ".2g" if is_far_out else form)

    return [cell(x) for x in (estimate, stderr, *bounds)]


def _traits(traits: Sequence[Trait]) -> tuple[str, list[list[str]]]:
    """What the cells hold, and a heading and the cells for each trait."""
    kinds = [t.parameter + (f" ({t.spread[0]})" if t.spread else "") for t in traits]
    shown = dict.fromkeys(
        kind for kind, t in zip(kinds, traits, strict=True) if t.column is not None
    )
    columns = []
    for trait in traits:
        name = trait.parameter if trait.column is None else str(trait.column)
        if trait.category is not None:
            name += f": {trait.category}"
        elif len(shown) > 1 and trait.column is not None:
            name += f": {trait.parameter}"
        columns.append([name, *trait_cells(trait)])
    return ", ".join(shown), columns


def _contrast(trait: Trait) -> float:
    """How far its values lie apart, in units of a row's spread about them."""
    if trait.spread and trait.spread[0] != "dispersion":
        return float(np.ptp(trait.values) / (trait.spread[1].mean() or 1))
    return float(2 * np.ptp(np.sqrt(np.abs(trait.values))))  # which evens out a count's variance


def described(
    columns: list[list[str]], traits: Sequence[Trait], most_lines: float, of_rows: bool = False
) -> str:
    """A table that is too long keeps the columns of the file that differ most.

    With ``of_rows``, the traits are statistics of the labelled rows, and not parameters.
    """
    ranked = list(dict.fromkeys(t.column for t in sorted(traits, key=_contrast, reverse=True)))
    for n in range(int(min(most_lines, len(ranked))), -1, -1):
        kept = set(ranked[:n])
        kinds, cells = _traits([trait for trait in traits if trait.column in kept])
        if (table := either_way(columns + cells)).count("\n") < most_lines or n <= 2:
            break
    source = "among each group's rows" if of_rows else "as fitted"
    notes = [f"For each column of the file: {kinds}, {source}."] if kinds else []
    if n < len(ranked):
        notes.append(f"Shown are the {n} of {len(ranked)} that differ most; --all prints all.")
    return f"{table}\n{paragraph(' '.join(notes))}".rstrip()


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
