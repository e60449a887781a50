"""The ways to read a problem as the first case of a proof. docs/proofs.md proves each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rbbm.algebra.linear import Vector
from rbbm.singular.proof.case import Case


@dataclass(frozen=True)
class Series:
    """Rational Taylor series, cut at this order. It is the only reading of format version 1."""

    order: int


@dataclass(frozen=True)
class Expansion:
    """Polynomials in atoms, each of which becomes a coordinate or a series of this order."""

    order: int


@dataclass(frozen=True)
class Rank:
    """The generators ``rows`` have a Jacobian in the variables ``columns`` that is not singular."""

    rows: Vector
    columns: Vector


@dataclass(frozen=True)
class ConstantRank(Rank):
    """The same, where no point has a higher rank. The checker shows that by elimination."""


@dataclass(frozen=True)
class Factored:
    """The generators are M(w)·(v, g), for the ``regular`` variables v and polynomials g.

    The series that give g are cut at the two ``orders``, and not taken in the ``kept`` variables.
    With no orders, no series is taken.
    The ``rows`` of M are independent in the columns of v and of the ``chosen`` g.
    """

    regular: Vector
    kept: Vector
    orders: Vector
    rows: Vector
    chosen: Vector


@dataclass(frozen=True)
class Interior:
    """The points strictly inside a chamber's polynomial constraints, to be shown none."""


Reading = Series | Expansion | Rank | Factored | Interior


class Root(NamedTuple):
    case: Case
    names: Sequence[str]  # of its variables, as formulas
    notes: Sequence[str] = ()  # how it arises, in words
    exact: bool = True  # or else its pair is only a lower bound
