"""Tied values: those that more rows share than the rounding of their column explains.

A limit of measurement or a code for "no answer" makes such a tie, and a Gaussian component tends to
settle on it. ``Units`` has each column's most tied value, and the share of the rows that have it.
"""

from collections.abc import Hashable, Sequence

from rbbm.diagnostics import Diagnostic, Kind, Message
from rbbm.families.units import Units
from rbbm.kernels.checks import Array

# A value that this share of the rows have in common distorts any fit.
_COMMON = 0.08
# A component whose variance is under this share of the largest in its column may rest on a tie.
_NARROW = 0.03
# A diagnostic should stay short, so it lists at most this many tied values.
_MOST_LISTED = 6


def has_common_value(units: Units) -> bool:
    """Whether so many rows tie in some column that a component would collapse on them."""
    return bool(units.tied.max() >= _COMMON)


def diagnostic(
    units: Units, columns: Sequence[Hashable], means: Array, variances: Array
) -> Diagnostic | None:
    """The ties that may have decided a fit, or None if there are none.

    The components' ``means`` and ``variances`` are (k, d), for the kept columns in their units.
    """
    descriptions: dict[Hashable, str] = {}
    for j in units.kept.argsort():
        if units.tied[j] and _draws_a_component(units, j, means[:, j], variances[:, j]):
            name = columns[units.kept[j]]
            value, percent = _tied_value(units, j), 100 * units.tied[j]
            descriptions[name] = f"{value:.10g} in column {name!r} ({percent:.3g}% of the rows)"
    if not descriptions:
        return None
    message = Message(
        "tied values draw components of their own: {listed}. If one is a limit of "
        "measurement or a code, make it a missing cell; give a column of categories or "
        "counts its own {family}",
        listed=", ".join(list(descriptions.values())[:_MOST_LISTED]),
    )
    return Diagnostic(Kind.TIED_VALUES, message, tuple(descriptions))


def _draws_a_component(units: Units, j: int, means: Array, variances: Array) -> bool:
    """Whether the tie in kept column j is common, or a narrow component lies on it."""
    assert units.tie is not None
    if units.tied[j] >= _COMMON:
        return True
    is_narrow = variances < _NARROW * max(variances.max(), _NARROW * units.variance[j])
    is_on_tie = (means - units.tie[j]) ** 2 < variances
    return bool((is_narrow & is_on_tie).any())


def _tied_value(units: Units, j: int) -> float:
    """The tie in kept column j, in the data's units."""
    assert units.tie is not None
    centre = units.centre[units.kept[j]]
    value = centre + units.tie[j] * units.scale[j]
    is_rounding_error = abs(value) <= 1e-12 * abs(centre)
    return 0.0 if is_rounding_error else float(value)
