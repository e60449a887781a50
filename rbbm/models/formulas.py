"""Arrays of formulas, in which a network is written out, and the templates of their operations."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm.algebra.syntax import number_text
from rbbm.models.precision import finite_array

Formulas = NDArray[Any]  # Each entry is a text: a name, or a number in brackets.

ADD, SUBTRACT, MULTIPLY, DIVIDE = "{} + {}", "{} - {}", "{}*{}", "{}/{}"
NEGATE, IDENTITY = "-{}", "{0}"
MASKED = "`masked`"  # It stands for a score of −∞, which only a sum or a softmax may take.

# The sigmoid is written in tanh, whose symmetry the resolver then knows.
ACTIVATIONS = {
    "identity": IDENTITY,
    "relu": "relu({0})",
    "sigmoid": "(1 + tanh({0}/2))/2",
    "silu": "{0}*(1 + tanh({0}/2))/2",
    "softplus": "softplus({0})",
    **{name: name + "({0})" for name in ("abs", "cos", "exp", "sin", "tanh")},
}


def number(value: ArrayLike) -> Formulas:
    """A plain number, as a formula."""
    text = number_text(Fraction(finite_array(value, "a constant").item()))
    return np.array(f"({text})", dtype=object)
