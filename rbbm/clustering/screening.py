"""What the default Gaussian leaves out of a table, and what it must allow for.

Useless columns and isolated rows would widen a component, or make the volumes and the shapes of all
components vary. A group that lies exactly on a plane would make its component collapse.
"""

import math
from collections.abc import Hashable
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from rbbm.clustering.columns import useless_columns
from rbbm.clustering.isolated import has_isolated_rows
from rbbm.data.dataset import WeightedRows
from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families.units import measurements, varying_columns
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.mixture.sample import counted_rows

# A diagnostic should stay short, so its list of columns has at most this many characters.
_MOST_LISTED = 120
# The neighbours of this many rows are tested for flatness, and this share of them must be flat.
_PROBES, _FLAT_SHARE = 20, 0.25
# Rows are flat if their correlations have an eigenvalue below this.
_FLAT = 1e-6
# In more columns, a row's neighbours are too many to be of one group.
_MOST_FLAT_COLUMNS = 20


class Screening(NamedTuple):
    """What the table shows before any fit. The defaults are those of a table with nothing odd."""

    columns: tuple[Hashable, ...] | None = None  # Those to fit, if any are left out.
    has_isolated_rows: bool = False
    has_flat_groups: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()


def _has_flat_groups(x: Array) -> bool:
    """Whether many rows lie on a slanting plane with their neighbours, though not all on one."""
    x = x[~np.isnan(x).any(axis=1)]
    n, d = x.shape
    size = 2 * (d + 1)
    if not 1 < d <= _MOST_FLAT_COLUMNS or n < 4 * size or _flatness(x) < _FLAT:
        return False
    probes = x[:: math.ceil(n / _PROBES)]
    # These are the squared distances from each probe, less a constant that changes no order.
    squares = (x * x).sum(axis=1) - 2 * probes @ x.T
    neighbourhoods = x[squares.argpartition(size)[:, :size]]
    return bool((_flatness(neighbourhoods) < _FLAT).mean() >= _FLAT_SHARE)


def _flatness(x: Array) -> Array:
    """The least eigenvalue of the columns' correlations. A constant column is no slanting plane."""
    offsets = x - x.mean(axis=-2, keepdims=True)
    is_constant = np.ptp(x, axis=-2, keepdims=True) == 0
    z = offsets / np.where(is_constant, np.inf, np.linalg.norm(offsets, axis=-2, keepdims=True))
    return np.asarray(np.linalg.eigvalsh(z.mT @ z + is_constant * np.eye(x.shape[-1]))[..., 0])


@serial_blas
def screened(rows: WeightedRows) -> Screening:
    """The useless columns of these rows, and what the remaining columns show."""
    names = rows.table.names
    x = measurements(rows.table.blanked(rows.weights == 0), rows.weights)
    varying = varying_columns(x, rows.weights)
    if not len(varying):
        return Screening()
    x = x[:, varying] - np.nanmedian(x[:, varying], axis=0)
    x /= np.nanstd(x, axis=0)
    x, repeats, *_ = counted_rows(x, lambda cells: ~np.isnan(cells), rows)
    # Columns are left out by name, so all of them stay if two have the same name.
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
    x = np.delete(x, left_out, axis=1)
    return Screening(used, has_isolated_rows(x), _has_flat_groups(x), tuple(diagnostics))
