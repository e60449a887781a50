"""What reproducing a part of a paper gives."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

Claim = tuple[str, str, bool]
"""What the paper says, what was measured, and whether they agree."""


@dataclass(frozen=True, eq=False)
class Findings:
    """The figures and their numbers are named as their files are, without a suffix."""

    claims: list[Claim]
    figures: dict[str, Figure]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
