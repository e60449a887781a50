"""Matrices modulo a prime, as NumPy arrays. A product of two residues fits a 64-bit integer."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

# It is far from any power of 2, or else the residue of a float could pass for a simple fraction.
PRIME = 2_038_074_743
Matrix = NDArray[Any]

_FEW = 16  # rows or columns, for which plain elimination is quickest
_LARGEST_TERM = 1_000  # of a fraction. A random residue is such a fraction once in 1,700 times.


def product(a: Matrix, b: Matrix) -> Matrix:
    """Each residue is split in two halves, whose products are summed exactly in floats."""
    (a1, a0), (b1, b0) = ([(x >> 16).astype(float), (x & 0xFFFF).astype(float)] for x in (a, b))
    high, low = a1 @ b1, a0 @ b0
    middle = (a1 + a0) @ (b1 + b0) - high - low  # as in Karatsuba's method
    total = ((high.astype(np.int64) % PRIME << 16) + middle.astype(np.int64)) % PRIME
    return np.asarray(((total << 16) + low.astype(np.int64)) % PRIME)


def reciprocal(x: Matrix) -> Matrix:
    """By Fermat's theorem, as a power. That of 0 is 0."""
    power = np.ones_like(x)
    for bit in f"{PRIME - 2:b}":
        power = power * power % PRIME
        power = power * x % PRIME if bit == "1" else power
    return power


def _reduced(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """The rows of the reduced row echelon form in any order, and the column of each one's pivot.

    Each half of the rows is reduced by the other, so nearly all the work is in matrix products.
    """
    if min(matrix.shape) <= _FEW:
        return _eliminated(matrix)
    top, bound = _reduced(matrix[: len(matrix) // 2])
    rest, free = matrix[len(matrix) // 2 :], np.setdiff1d(np.arange(matrix.shape[1]), bound)
    lower, more = _reduced((rest[:, free] - product(rest[:, bound], top[:, free])) % PRIME)
    rows = np.zeros((len(top) + len(lower), matrix.shape[1]), np.int64)
    rows[np.arange(len(top)), bound] = 1
    rows[:, free] = np.vstack([(top[:, free] - product(top[:, free[more]], lower)) % PRIME, lower])
    return rows, np.concatenate([bound, free[more]])


def _eliminated(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """The same, by Gauss–Jordan elimination."""
    rows, kept, bound = matrix % PRIME, [], []
    start = 0  # The rows before this one have a pivot, or are 0.
    while rows[start:].any():
        i, j = divmod(int((rows[start:] != 0).argmax()), rows.shape[1])
        row = rows[start + i] * pow(int(rows[start + i, j]), -1, PRIME) % PRIME
        rows = (rows - np.outer(rows[:, j], row)) % PRIME
        rows[start + i] = row
        kept.append(start + i)
        bound.append(j)
        start += i + 1
    return rows[kept], np.array(bound, dtype=int)


def pivots(matrix: Matrix) -> list[int]:
    """The first columns that span all."""
    return sorted(_reduced(matrix)[1].tolist())


def null_space(matrix: Matrix) -> Matrix:
    """A row for each column that depends on earlier ones, which gives that dependence."""
    reduced, bound = _reduced(matrix)
    free = np.setdiff1d(np.arange(matrix.shape[1]), bound)
    basis = np.zeros((len(free), matrix.shape[1]), np.int64)
    basis[:, bound] = -reduced[:, free].T % PRIME
    basis[np.arange(len(free)), free] = 1
    return basis


def whole_numbers(residues: Matrix) -> list[int] | None:
    """Whole numbers in the same ratios, if each residue is that of a simple fraction."""
    fractions = []
    for residue in residues.tolist():
        # Euclid's algorithm keeps top ≡ bottom·residue.
        (last_top, last_bottom), (top, bottom) = (PRIME, 0), (residue, 1)
        while top > _LARGEST_TERM:
            q = last_top // top
            following = last_top - q * top, last_bottom - q * bottom
            (last_top, last_bottom), (top, bottom) = (top, bottom), following
        if abs(bottom) > _LARGEST_TERM:
            return None
        fractions.append(Fraction(top, bottom))
    scale = math.lcm(*(x.denominator for x in fractions))
    return [int(x * scale) for x in fractions]


class Span:
    """A growing subspace, held as rows that are 1 in their own pivot and 0 in the others."""

    def __init__(self, size: int) -> None:
        self._rows = np.zeros((0, size), np.int64)
        self._pivots: list[int] = []

    def __len__(self) -> int:
        return len(self._pivots)

    def remainder(self, vectors: Matrix) -> Matrix:
        shares = vectors[:, self._pivots]
        used = np.flatnonzero(shares.any(axis=0))
        return np.asarray((vectors - product(shares[:, used], self._rows[used])) % PRIME)

    def add(self, vectors: Matrix) -> None:
        for vector in vectors:
            (row,) = self.remainder(vector[None])
            if row.any():
                pivot = int(np.flatnonzero(row)[0])
                row = row * pow(int(row[pivot]), -1, PRIME) % PRIME
                used = np.flatnonzero(self._rows[:, pivot])
                self._rows[used] = (
                    self._rows[used] - np.outer(self._rows[used, pivot], row)
                ) % PRIME
                self._rows = np.vstack([self._rows, row])
                self._pivots.append(pivot)
