"""Long tables, with a row for each subject and sample, as PyClone's are."""

import warnings
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbbm.cli.tables.sheet import Sheet
from rbbm.data.doubts import MOST_CELLS, long_keys


def crossed(sheet: Sheet, subject: str, sample: str) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """The sheet's row for each subject and sample, or −1 for none, and the subject of each row.

    Both come in the order of the file. The index holds the first line of each subject.
    """
    keys = sheet.as_text(sheet.positions([subject])).take([subject, sample])  # 10.2 is not 10.20
    if keys.shape[1] != 2:
        raise sheet.error("the subject and the sample are one column each")
    if len(gaps := np.argwhere(keys.isna())):
        row, column = gaps[0]
        raise ValueError(f"{sheet.place(row, keys.columns[column])}: no value")
    if len(repeats := np.flatnonzero(keys.duplicated())):
        row = repeats[0]
        first = keys.index[(keys == keys.iloc[row]).all(axis=1)][0]
        pair = " and ".join(f"{name} {key_text(key)}" for name, key in keys.iloc[row].items())
        unit = keys.index.name
        raise sheet.error(f"{unit} {keys.index[row]} repeats {pair}, of {unit} {first}")
    (owners, subjects), (codes, samples) = (keys[name].factorize() for name in keys)
    if len(subjects) * len(samples) > MOST_CELLS * len(keys):
        raise sheet.error(f"hardly any two subjects share a sample: is {sample} the right column?")
    rows = np.full((len(subjects), len(samples)), -1)
    rows[owners, codes] = np.arange(len(keys))
    lines = keys.index[~keys.iloc[:, 0].duplicated()]
    return pd.DataFrame(rows, lines, list(map(key_text, samples))), owners


def unused_keys(sheet: Sheet, used: Collection[str]) -> tuple[Hashable, Hashable] | None:
    """The subject and the sample among the other columns, if a name says that it has samples."""
    names = sheet.frame.columns
    others = sheet.frame.loc[:, ~(names.isin(used) | names.duplicated())]
    return long_keys(others, sheet.identifiers, by_name=True)


def warn_if_long(sheet: Sheet, used: Collection[str]) -> None:
    if keys := unused_keys(sheet, used):
        found = "there is a row for each {} and {}".format(*keys)
        warnings.warn(f"{found}, but the rows are taken as unrelated", stacklevel=1)


def key_text(key: object) -> str:
    return f"{key:.15g}" if isinstance(key, float) else str(key)
