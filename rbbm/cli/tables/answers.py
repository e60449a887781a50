"""Columns of categories, which are read as they are written, whatever the other rows hold."""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rbbm.cli.tables import cells
from rbbm.cli.tables.long import key_text
from rbbm.cli.tables.sheet import Sheet


def as_answers(sheet: Sheet, categories: Mapping[str, Sequence[Any] | None]) -> Sheet:
    """With these columns as a model's categories or, for None, as answers to be fitted."""
    frame = sheet.frame.copy(deep=False)
    for name, known in categories.items():
        (i,) = sheet.positions([name])
        if known is None and (sheet.is_typed or frame.dtypes.iloc[i] == np.float64):
            continue
        text = frame.iloc[:, i] if known is None else sheet.written(i)
        codes, distinct = text.factorize()
        if known is None:
            _warn_of_spellings(name, list(distinct))
        answers = [answer_in(c) if known is None else _category(c, known) for c in distinct]
        frame.isetitem(i, np.array([*answers, None], object)[codes])
    return replace(sheet, frame=frame)


def answer_in(cell: str) -> str | float:
    """The answer 2, or 2.0, is the same among "none" and "many" as among numbers."""
    plain = re.sub(r"(?<=\d)[.,]00?$", "", cell)
    number = cells.number(plain, ".")
    return number if isinstance(number, float) and key_text(number) == plain else cell


def _category(cell: str, known: Sequence[Any]) -> Any:
    """The one that is written so, or else has this value. Any other cell is left to be refused."""
    numbers = [cells.number(cells.without_sign(cell)[0], mark) for mark in ".,"]
    truths = [cell.lower() == "true"] if cell.lower() in ("true", "false") else []
    for value in (cell, *(n for n in numbers if isinstance(n, float)), *truths):
        if value in known:
            return known[known.index(value)]
    if key_text(answer_in(cell)) in known:
        return key_text(answer_in(cell))
    coded = not any(isinstance(answer, str) for answer in known)
    missing = cell.lower() in cells.MISSING if coded else cell in cells.NO_ANSWER
    return None if missing else answer_in(cell)


def _warn_of_spellings(name: str, distinct: Sequence[str]) -> None:
    spellings: dict[str, str] = {}
    for cell in distinct:
        bare = " ".join(unicodedata.normalize("NFKC", cell).casefold().rstrip(".").split())
        if (other := spellings.setdefault(bare, cell)) != cell:
            message = f"column {name!r} has {other!a} and {cell!a}, which count as two answers"
            warnings.warn(message, stacklevel=1)
            return
