"""The rational number that a float stands for."""

import math
import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

_COINCIDENCE = 1e-4  # the chance that an arbitrary float is as close to a simple fraction
_ULPS = 4  # the error of a float that has been through some arithmetic


def significant_digits(number: Decimal) -> str:
    return "".join(map(str, number.as_tuple().digits)).strip("0")


def simple_fraction_near(size: Fraction, error: float, chance: float) -> Fraction | None:
    """A fraction p/q within this relative error of a positive number, if it is no coincidence.

    About one number in p·q·error is as close to a fraction as simple, and that must be at most
    ``chance``.
    """
    height = chance / error
    if height < 1 or not 1 / height <= size <= height:
        return None
    near = size.limit_denominator(max(1, int((height / size) ** 0.5)))
    is_simple = 0 < near.numerator * near.denominator <= height
    return near if is_simple and abs(near / size - 1) <= error else None


def fraction_meant(number: Any) -> Fraction | None:
    """The simple fraction of which a float is the rounding, such as 1/3 for ``1 / 3``.

    It is ``None`` if there is none, and the float then means the decimal that it prints as. The
    float may be Python's, NumPy's or SymPy's.
    """
    if hasattr(number, "_prec"):  # SymPy's floats have any precision.
        epsilon = 2.0 ** (1 - number._prec)
    else:
        epsilon = float(np.finfo(type(number) if isinstance(number, np.floating) else float).eps)
    value = float(number)
    if epsilon < sys.float_info.epsilon or not 0 < abs(value) < math.inf:
        return None
    # A decimal that is short for its format was written as it is.
    digits = significant_digits(Decimal(str(number)))
    if 10.0 ** -len(digits) > 100 * epsilon:
        return None
    near = simple_fraction_near(abs(Fraction(value)), _ULPS * epsilon, _COINCIDENCE)
    if near is None:
        return None
    return near if value > 0 else -near
