"""What the weights of rows mean, and how many rows they stand for.

Repeats and design weights give the same maximum of the likelihood, but not the same sample size n.
Neither can be told from the numbers, so the user says which they are.

References
----------
Kish, L. (1965). Survey Sampling. Wiley.
"""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rbbm.diagnostics import Message, error
from rbbm.kernels.checks import Array, check_weights

_ROUNDING = 1e-9  # A count that was computed, as a share times a total, is whole to this precision.


class Meaning(Enum):
    REPEATS = auto()  # Whole numbers, whose sum is n.
    FRACTIONS = auto()  # Repeats that are not whole. They give a maximum, but no n.
    DESIGN = auto()  # A survey's, on any scale. n is Kish's effective size, (Σw)² / Σw².

    def require_n(self, task: Message | str) -> None:
        """Refuse a ``task`` that depends on n, if that is not known."""
        if self is Meaning.FRACTIONS:
            raise error(
                "{task} depends on the number of rows, but {sample_weight} counts repeats and is "
                "not whole. Give the counts themselves as {sample_weight}, or a survey's design "
                "weights as {survey_weight}",
                task=task,
            )


class Weights(NamedTuple):
    """The weights as a user gave them, which may be a memory map or Dask's. None is all ones."""

    values: ArrayLike | None = None
    is_survey: bool = False

    @classmethod
    def given(cls, sample_weight: ArrayLike | None, survey_weight: ArrayLike | None) -> "Weights":
        if survey_weight is None:
            return cls(sample_weight)
        if sample_weight is not None:
            raise error("give {sample_weight} or {survey_weight}, not both")
        return cls(survey_weight, is_survey=True)

    @property
    def name(self) -> str:
        return "survey_weight" if self.is_survey else "sample_weight"

    def checked(self, n_rows: int) -> Array:
        """The weight of each row, in memory."""
        if self.values is None:
            return np.ones(n_rows)
        return check_weights(self.values, n_rows, self.name)

    def meaning(self, sums: "WeightSums") -> Meaning:
        if self.is_survey:
            return Meaning.DESIGN
        return Meaning.REPEATS if sums.are_whole else Meaning.FRACTIONS


class WeightSums(NamedTuple):
    """What is needed of checked weights, in a form that can be gathered block by block."""

    total: float
    norm: float  # The root of the sum of the squares, which could themselves overflow.
    are_whole: bool

    @classmethod
    def of(cls, weights: Array) -> "WeightSums":
        largest = float(weights.max(initial=0)) or 1.0
        norm = largest * math.sqrt(np.square(weights / largest).sum())
        are_whole = (np.abs(weights - np.rint(weights)) <= _ROUNDING * weights).all()
        return cls(float(weights.sum()), norm, bool(are_whole))

    def merged(self, other: "WeightSums") -> "WeightSums":
        norm = math.hypot(self.norm, other.norm)
        return WeightSums(self.total + other.total, norm, self.are_whole and other.are_whole)

    def size(self, meaning: Meaning) -> float:
        """n. Fractions have none, but the tolerances of a search need a scale, which this gives."""
        if meaning is Meaning.REPEATS:
            return self.total
        kish = (self.total / self.norm) ** 2
        return kish if meaning is Meaning.DESIGN else max(kish, self.total)
