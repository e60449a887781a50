"""The pair (λ, m), and proven bounds on it."""

from dataclasses import dataclass
from fractions import Fraction
from functools import total_ordering
from typing import NamedTuple


@total_ordering
@dataclass(frozen=True)
class Pair:
    """The more singular pair is the smaller: that of smaller λ, and then of larger m.

    If |f| ≤ C|g| near the point, the pair of f is at most that of g.
    """

    value: Fraction
    multiplicity: int

    def __lt__(self, other: "Pair") -> bool:
        return (self.value, -self.multiplicity) < (other.value, -other.multiplicity)

    def __str__(self) -> str:
        return f"({self.value}, {self.multiplicity})"

    def shifted(self, amount: Fraction) -> "Pair":
        """The pair after adding, in separate variables, a function whose pair is (amount, 1)."""
        return Pair(self.value + amount, self.multiplicity)


class Bound(NamedTuple):
    pair: Pair
    proof: str  # a sentence, with its formulas between dollar signs
