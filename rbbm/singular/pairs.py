"""The pair (λ, m), and its order."""

from dataclasses import dataclass
from fractions import Fraction
from functools import total_ordering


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
