"""Masks and column names, which ``np.asarray`` drops: here each is honoured or refused."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from rbbm.kernels.frames import as_pandas, frame_labels

Labels = tuple[Hashable, ...] | None
"""The names of a table's columns, or None if it has none."""


def _has_mask(values: object) -> bool:
    if isinstance(values, list | tuple):  # ``list(masked_array)`` gives masked rows
        return any(_has_mask(row) for row in values if not isinstance(row, float | int))
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


def refuse_masked(values: object, name: str) -> None:
    """For arguments in which no cell may be missing. A mask that hides nothing passes."""
    if _has_mask(values):
        raise ValueError(
            f"{name} has masked entries: leave their rows out, as np.ma.compress_rows does, "
            "or fill them in"
        )


def masked_as_nan(values: Any) -> Any:
    """For arguments in which NaN marks a missing cell. Unmasked values come back as they are."""
    if not _has_mask(values):
        return values
    if isinstance(values, list | tuple):
        return [masked_as_nan(row) for row in values]
    return values.astype(float if values.dtype.kind in "biuf" else object).filled(np.nan)


def _are_positions(labels: Sequence[Hashable]) -> bool:
    return tuple(labels) == tuple(range(len(labels)))


def column_labels(table: object) -> Labels:
    """A frame's column names, of any type. The default 0, 1, 2, … are positions, not names."""
    labels = frame_labels(table)
    return None if labels is None or _are_positions(labels) else labels


def matched_by_name(table: Any, labels: Sequence[Hashable] | None, name: str, owner: str) -> Any:
    """``table`` with its columns in the order of ``labels``, which are those of ``owner``.

    Where either has no names, positions match. Names that differ are refused.
    """
    own = frame_labels(table)
    if own is None or labels is None or own == tuple(labels):
        return table
    if set(own) != set(labels) and (_are_positions(own) or _are_positions(labels)):
        return table
    if set(own) != set(labels) or not len(set(own)) == len(own) == len(labels):
        raise ValueError(
            f"{name} has the columns {list(own)}, but {owner} has {list(labels)}: "
            "rename them, or pass an array to match them by position"
        )
    return as_pandas(table)[list(labels)]
