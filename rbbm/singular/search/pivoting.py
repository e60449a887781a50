"""Choosing well-conditioned minors in floats, so that enclosures can show them not to be 0."""

import numpy as np
from scipy import linalg

from rbbm.singular.search.modular import Matrix

# A pivot counts as 0 below this share of the largest.
_NEGLIGIBLE = 1e-13


def scaled(table: Matrix, axis: int) -> Matrix:
    """With the largest size along the axis made 1, unless it is 0."""
    sizes = np.abs(table).max(axis=axis, keepdims=True, initial=0)
    return np.asarray(table / np.where(sizes > 0, sizes, 1))


def best_columns(table: Matrix, most: int) -> tuple[list[int], bool]:
    """Columns that are far from dependent, by pivoted QR, and whether there are ``most``."""
    if not table.size:
        return [], not most
    triangle, order = linalg.qr(table, mode="r", pivoting=True)
    pivots = np.abs(np.diag(triangle))[:most]
    count = int(np.sum(pivots > _NEGLIGIBLE * pivots.max(initial=0)))
    return sorted(order[:count].tolist()), count == most
