"""Boxes that a respondent ticks or leaves empty, as survey tools export "tick all that apply"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Table
from rbbm.families.categorical import Categorical

_EMPTY = "not ticked"


@dataclass(frozen=True, repr=False)
class TickBox(Categorical):
    """Latent classes in which an empty cell is the answer "not ticked", and is never missing.

    Its parameter and its ``categories`` are those of ``Categorical``.

    Examples
    --------
    >>> import pandas as pd, rbbm
    >>> travel = pd.DataFrame({"bus": ["Bus", None, None, None]})
    >>> model = rbbm.Mixture(rbbm.families.TickBox(), 1).fit(travel)
    >>> model.family_.categories["bus"], model.parameters_["probability"].round(2).tolist()
    (['not ticked', 'Bus'], [[[0.75, 0.25]]])
    """

    name = "tick-box"

    def _in_order(self, answers: set[Any], table: Table, column: int) -> list[Any]:
        return [_EMPTY, *super()._in_order(answers - {_EMPTY}, table, column)]

    def _places(self, table: Table, column: int) -> NDArray[np.intp]:
        import pandas as pd

        return np.where(pd.isna(table.columns[column]), 0, super()._places(table, column))
