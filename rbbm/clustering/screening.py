"""What the default Gaussian leaves out of a table, and whether it needs a uniform component.

Otherwise useless columns and isolated rows would widen a component, or make the volumes and the
shapes of all components vary.
"""

from collections.abc import Hashable
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from rbbm.clustering.columns import useless_columns
from rbbm.clustering.strays import has_isolated_rows
from rbbm.data.dataset import WeightedRows
from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families.units import measurements, varying_columns
from rbbm.kernels.blas import serial_blas
from rbbm.mixture.sample import counted_rows

# A diagnostic should stay short, so its list of columns has at most this many characters.
_MOST_LISTED = 120


class Screening(NamedTuple):
    columns: tuple[Hashable, ...] | None = None  # Those to fit, if any are left out.
    has_isolated_rows: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()


@serial_blas
def screened(rows: WeightedRows) -> Screening:
    names = rows.table.names
    x = measurements(rows.table.blanked(rows.weights == 0), rows.weights)
    varying = varying_columns(x, rows.weights)
    if not len(varying):
        return Screening()
    x = x[:, varying] - np.nanmedian(x[:, varying], axis=0)
    x /= np.nanstd(x, axis=0)
    x, repeats, *_ = counted_rows(x, lambda cells: ~np.isnan(cells), rows)
    useless = useless_columns(x, repeats) if len(set(names)) == len(names) else {}

    diagnostics = []
    for reason, own in useless.items():
        columns = tuple(names[j] for j in varying[own])
        listed = shorten(", ".join(map(repr, columns)), _MOST_LISTED)
        text = (
            f"the mixture leaves out {len(own)} column(s) that {reason}: {listed}. To keep them, "
            "name the family"
        )
        diagnostics.append(Diagnostic(Kind.COLUMN_LEFT_OUT, text, columns))
    left_out = [j for own in useless.values() for j in own]
    used = None
    if left_out:
        used = tuple(name for j, name in enumerate(names) if j not in varying[left_out])
    return Screening(used, has_isolated_rows(np.delete(x, left_out, axis=1)), tuple(diagnostics))
