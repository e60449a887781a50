"""An outcome that is known beside the rows, and that a mixture was fitted without."""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np

from rbbm.data.dataset import Dataset
from rbbm.data.table import readable, table_of
from rbbm.diagnostics import InputError, error
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import is_dask, is_pandas

# An outcome with more different answers than this holds names or numbers, and not categories.
_MAX_CATEGORIES = 50


class Outcome(NamedTuple):
    """A number for each row, or an indicator for each category. A missing outcome is all NaN."""

    values: Array  # (n, 1) or (n, the number of categories)
    categories: list[Any] | None = None


def _named_column(dataset: Dataset, name: Hashable, modelled: Collection[Hashable]) -> Any:
    if name in modelled:
        raise error(
            "the mixture was fitted to column {column!r}, so that is no distal outcome: fit it "
            "to the other columns",
            column=name,
        )
    (column,) = dataset.whole.table.select([name]).columns
    # A frame's own column still knows whether its numbers are categories.
    return dataset.X[name] if is_pandas(dataset.X) or is_dask(dataset.X) else column


def outcome_of(given: Any, dataset: Dataset, modelled: Collection[Hashable]) -> Outcome:
    """From a value for each row, or the name of a column that is not among the ``modelled``.

    Text, truth values and a categorical are categories. A row of weight 0 is not looked at.
    """
    import pandas as pd

    rows = dataset.whole
    if np.isscalar(given):
        given = _named_column(dataset, given, modelled)
    if isinstance(given, pd.Categorical):
        given = pd.Series(given, index=rows.table.index if len(given) == len(rows.table) else None)
    given = readable(given.compute() if is_dask(given) else given, "outcome")
    if given.shape not in ((len(rows.table),), (len(rows.table), 1)):
        raise InputError(
            f"outcome must have one value for each of the {len(rows.table):,} rows of X, not the "
            f"shape {given.shape}"
        )
    rows.table.check_order(given, "outcome")
    table = table_of(given, "outcome")
    table.refuse_unusable(0)

    series = pd.DataFrame(given).iloc[:, 0] if is_pandas(given) else pd.Series(table.columns[0])
    kind = pd.api.types.infer_dtype(series.dropna())
    if kind not in ("categorical", "boolean", "string", "mixed", "mixed-integer"):
        return Outcome(table.blanked(rows.weights == 0).finite_numbers())
    answers = pd.Categorical(series.astype("category").where(rows.weights > 0))
    answers = answers.remove_unused_categories()
    categories = answers.categories.tolist()
    if len(categories) > _MAX_CATEGORIES:
        raise InputError(
            f"outcome has {len(categories):,} different answers, such as {categories[-1]!r}, and "
            f"the limit is {_MAX_CATEGORIES}: if it is a measurement, make all its cells numbers"
        )
    if not categories:
        return Outcome(np.full((len(series), 1), np.nan))
    indicators = answers.codes[:, None] == np.arange(len(categories))
    return Outcome(np.where(answers.codes[:, None] < 0, np.nan, indicators), categories)
