"""Matrices modulo a prime, as NumPy arrays. A product of two residues fits a 64-bit integer."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from flint import nmod_mat
from numpy.typing import NDArray

# It is far from any power of 2, or else the residue of a float could pass for a simple fraction.
PRIME = 2_038_074_743
Matrix = NDArray[Any]

_HALF = 2**16
_LARGEST_TERM = 1_000  # of a fraction. A random residue is such a fraction once in 1,700 times.


def product(a: Matrix, b: Matrix) -> Matrix:
    """Each residue is split in two halves, whose products are summed exactly in floats."""
    total = np.zeros((a.shape[0], b.shape[1]), np.int64)
    for x in a // _HALF, a % _HALF:
        high, low = (x.astype(float) @ y.astype(float) for y in (b // _HALF, b % _HALF))
        part = high.astype(np.int64) % PRIME * _HALF + low.astype(np.int64)
        total = (total * _HALF + part) % PRIME
    return total


def reciprocal(x: Matrix) -> Matrix:
    """By Fermat's theorem, as a power. That of 0 is 0."""
    power = np.ones_like(x)
    for bit in f"{PRIME - 2:b}":
        power = power * power % PRIME
        power = power * x % PRIME if bit == "1" else power
    return power


def _reduced(matrix: Matrix) -> tuple[Any, list[int]]:
    """The reduced row echelon form, and the columns of its pivots."""
    if not matrix.size:
        return None, []
    reduced, rank = nmod_mat(matrix.tolist(), PRIME).rref()
    found, column = [], 0
    for row in range(rank):
        while not reduced[row, column]:
            column += 1
        found.append(column)
    return reduced, found


def pivots(matrix: Matrix) -> list[int]:
    """The first columns that span all."""
    return _reduced(matrix)[1]


def null_space(matrix: Matrix) -> Matrix:
    """A row for each column that depends on earlier ones, which gives that dependence."""
    reduced, bound = _reduced(matrix)
    free = np.setdiff1d(np.arange(matrix.shape[1]), bound).tolist()
    basis = np.zeros((len(free), matrix.shape[1]), np.int64)
    for vector, j in zip(basis, free, strict=True):
        vector[bound] = [int(-reduced[i, j]) for i in range(len(bound))]
        vector[j] = 1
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
