"""What each column of a frame holds, judged by its cells. ``roles.py`` decides what to fit.

In the frames of these three files (``columns.py``, ``doubts.py`` and ``roles.py``), a column of
numbers has the dtype float, and a column of any other dtype holds text, categories or dates.
"""

import re
from collections.abc import Collection, Hashable
from enum import Enum, auto

import numpy as np
import pandas as pd

MOST_CODES = 7  # The longest usual scale of agreement has this many steps.
HIGHEST_RATING = 10
MOST_ANSWERS = 50  # Text with more values than this holds names, dates or remarks.
FEWEST_ITEMS = 3  # Latent classes cannot be identified from fewer questions.
FEWEST_ROWS = 5  # In a shorter table, a column may count up or be distinct by chance.
_FEWEST_STEPS = 10  # A shorter run from another number, as of years, may be a list of values.
ROWS_FOR_EACH = 4  # With fewer rows for each value, ties say nothing about a column.
_NEARLY_ALL = 0.9
_FIRST_ROWS = 1000  # A look at these settles most questions, and saves a pass over a long column.

_ID = re.compile(
    r"(?i:(.*[\W_])?id([\W_].*)?|unnamed: 0|subject|patient|participant|respondent)|.*[a-z]I[Dd]"
).fullmatch
_KEY = re.compile(
    r"(?i)(.*[\W_])?(index|idx|row|obs|no|nr|key|serial|case|subject|patient|participant|sample)\.?"
    r"|(row|case|subject|patient|sample|serial|record)[\W_]?(name|number|num)s?"
).fullmatch
_TRUTH = re.compile(
    r"(?i)((true|known)[\W_]?)?((label|class|cluster)(e?s)?|target|group|species)|(ground.?)?truth"
).fullmatch
_ENDS_AS_LABEL = re.compile(r"(?i).*[\W_](label|class|cluster)(e?s)?").fullmatch


class Content(Enum):
    CONSTANT = auto()
    TEXT = auto()  # Names, dates and remarks.
    TICK_BOX = auto()
    CATEGORY = auto()
    RATING = auto()
    COUNT = auto()
    MEASUREMENT = auto()


def is_numeric(column: pd.Series) -> bool:
    return bool(column.dtype == float)


def is_whole(column: pd.Series) -> bool:
    """An infinite cell is not whole. Its column is then fitted, and the cell is reported."""
    if not is_numeric(column):
        return False
    values = column.to_numpy()
    parts = values[:_FIRST_ROWS], values
    return not any((np.isinf(part) | (part > np.floor(part))).any() for part in parts)


def is_discrete(column: pd.Series) -> bool:
    return not is_numeric(column) or is_whole(column)


def counts_up(column: pd.Series) -> bool:
    """Whether it rises by 1 in each row."""
    if len(column) < FEWEST_ROWS or not is_whole(column):
        return False
    return bool((np.diff(column.to_numpy()) == 1).all())


def _is_tied(column: pd.Series) -> bool:
    return bool(column.nunique() <= column.count() / ROWS_FOR_EACH)


def _is_survey_item(column: pd.Series, frame: pd.DataFrame) -> bool:
    """Whether it has a few values, in a table whose columns mostly have a few values."""

    def has_few_values(own: pd.Series) -> bool:
        first = own.head(_FIRST_ROWS)
        return 1 < first.nunique() <= HIGHEST_RATING + 1 and _is_tied(first)

    if not has_few_values(column):
        return False
    n_items = sum(has_few_values(own) for _, own in frame.items())
    return n_items > max(FEWEST_ITEMS, frame.shape[1] / 2)


def identifiers(frame: pd.DataFrame) -> list[Hashable]:
    """The columns that say which row or which subject this is."""
    # The values of a small histogram count up too, though seldom from 1.
    may_be_histogram = frame.shape[1] <= 3 and all(is_whole(own) for _, own in frame.items())

    def is_identifier(name: str, column: pd.Series) -> bool:
        if not is_discrete(column) or (is_numeric(column) and frame.shape[1] == 1):
            return False
        if _ID(name):
            return not _is_survey_item(column, frame)
        if counts_up(column) and column.iloc[0] == 1:
            return True
        if counts_up(column) and not may_be_histogram:
            return bool(column.iloc[0] == 0 or len(column) >= _FEWEST_STEPS)
        if len(column) < FEWEST_ROWS or (is_numeric(column) and not _KEY(name)):
            return False
        return column.head(_FIRST_ROWS).is_unique and column.is_unique

    return [name for name, column in frame.items() if is_identifier(str(name), column)]


def known_labels(frame: pd.DataFrame) -> list[Hashable]:
    """The columns of repeated text or whole numbers that are named as the true groups are."""

    def is_label(name: str, column: pd.Series) -> bool:
        if not (_TRUTH(name) or _ENDS_AS_LABEL(name)):
            return False
        if not is_discrete(column) or column.nunique() > len(column) / 2:
            return False
        return bool(_TRUTH(name)) or not _is_survey_item(column, frame)

    return [name for name, column in frame.items() if is_label(str(name), column)]


def scales(frame: pd.DataFrame) -> list[list[Hashable]]:
    """The columns of up to 50 whole numbers, in sets that are on one scale.

    Two columns are on one scale if their ranges share more than half of what they span together.
    """
    by_range: dict[tuple[float, float], list[Hashable]] = {}
    for name, column in frame.items():
        if is_whole(column) and 1 < column.nunique() <= MOST_ANSWERS:
            by_range.setdefault((column.min(), column.max()), []).append(name)
    ranges = list(by_range)
    lows, highs = np.reshape(ranges, (-1, 2)).T
    scale_of = np.arange(len(ranges))
    for i, (low, high) in enumerate(ranges):
        shared = np.minimum(highs, high) - np.maximum(lows, low)
        spanned = np.maximum(highs, high) - np.minimum(lows, low)
        scale_of[np.isin(scale_of, scale_of[shared > spanned / 2])] = scale_of[i]
    found: dict[int, list[Hashable]] = {}
    for scale, own in zip(scale_of, ranges, strict=True):
        found.setdefault(int(scale), []).extend(by_range[own])
    return list(found.values())


def longest_battery(frame: pd.DataFrame) -> list[Hashable]:
    """The most questions that offer the same answers, if they are three or more."""
    by_answers: dict[frozenset[Hashable], list[Hashable]] = {}
    for name, column in frame.items():
        if not is_numeric(column):
            by_answers.setdefault(frozenset(column.dropna().unique()), []).append(name)
    # A question may lack an answer that nobody gave to it.
    batteries = scales(frame) + [
        [name for own, names in by_answers.items() if own <= answers for name in names]
        for answers in by_answers
    ]
    batteries.sort(key=len)
    longest = set(batteries[-1] if batteries else [])
    return [name for name in frame if name in longest] if len(longest) >= FEWEST_ITEMS else []


def _on_a_scale(columns: pd.DataFrame, is_weighted: bool) -> Content:
    """What columns on one scale hold. The typical column decides for them all."""
    n_values = columns.nunique().median()
    if not is_weighted and n_values > columns.count().median() / ROWS_FOR_EACH:
        return Content.MEASUREMENT
    if n_values <= MOST_CODES:
        return Content.CATEGORY
    are_ratings = columns.min().median() >= 0 and columns.max().median() <= HIGHEST_RATING
    if are_ratings and columns.shape[1] >= FEWEST_ITEMS:
        return Content.RATING
    return Content.MEASUREMENT


def _are_counts(columns: pd.DataFrame, is_weighted: bool) -> bool:
    """Whole numbers from 0 up, mostly small, and with no ceiling that the columns share."""
    for _, column in columns.items():
        if not (is_whole(column) and column.min() == 0 and (is_weighted or _is_tied(column))):
            return False
    highest = columns.max()
    if len(highest) >= FEWEST_ITEMS:
        has_ceiling = (highest == highest.max()).mean() > 1 / 2
        if has_ceiling or highest.median() <= HIGHEST_RATING:
            return False
    return is_weighted or bool((columns.mean() < highest / 2).all())


def _tick_boxes(frame: pd.DataFrame, constant: Collection[Hashable]) -> list[Hashable]:
    """Columns of one value and empty cells. They count if they are empty in different rows."""
    boxes = [name for name in constant if 0 < frame[name].count() < len(frame)]
    patterns = {frame[name].isna().to_numpy().tobytes() for name in boxes}
    if len(patterns) < FEWEST_ITEMS:
        return []
    # Beside them, a column of text with gaps and a few other spellings is a box too.
    for name, column in frame.items():
        if name not in constant and not is_numeric(column) and column.hasnans:
            boxes += [name] if column.value_counts(normalize=True).max() >= _NEARLY_ALL else []
    return boxes


def _by_itself(column: pd.Series) -> Content:
    if is_numeric(column):
        is_constant = not column.count() or column.min() == column.max() != np.inf
        return Content.CONSTANT if is_constant else Content.MEASUREMENT
    n_values = column.nunique()
    if n_values <= 1:
        return Content.CONSTANT
    repeats = n_values <= max(MOST_CODES, column.count() / 2)
    is_date = column.dtype.kind in "mM"
    return (
        Content.CATEGORY if repeats and n_values <= MOST_ANSWERS and not is_date else Content.TEXT
    )


def contents(frame: pd.DataFrame, is_weighted: bool = False) -> dict[Hashable, Content]:
    """What each column holds. In a table with weights, a value need not repeat."""
    found = {name: _by_itself(column) for name, column in frame.items()}
    numbers = [name for name in found if found[name] is Content.MEASUREMENT]
    constant = [name for name in found if found[name] is Content.CONSTANT]
    found |= dict.fromkeys(_tick_boxes(frame, constant), Content.TICK_BOX)
    for names in scales(frame):
        found |= dict.fromkeys(names, _on_a_scale(frame[names], is_weighted))

    # Counts are judged together, since beside measurements they are fitted as measurements.
    counts = [name for name in numbers if not frame[name].dropna().isin((0, 1)).all()]
    if _are_counts(frame[counts], is_weighted):
        found |= dict.fromkeys(counts, Content.COUNT)
    return found
