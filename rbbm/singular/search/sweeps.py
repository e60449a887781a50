"""The rounds in which a search is run."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from rbbm.singular.search.moves import STYLES
from rbbm.singular.search.resolver import Round

FIRST_EFFORT, LAST_EFFORT = 20_000, 100_000_000


def sweeps(first: int, last: int = LAST_EFFORT) -> Iterator[list[Round]]:
    """The effort grows from sweep to sweep. The styles that serve most often get most of it."""
    for sweep in count():
        if (effort := first * 3**sweep) > last:
            return
        styles = [*STYLES, *(replace(s, seed=sweep, relax=False) for s in STYLES[:2] if sweep)]
        yield [
            Round(style, effort if rank < 3 else effort // 3) for rank, style in enumerate(styles)
        ]
