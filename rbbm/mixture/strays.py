"""Stray rows, which lie far from all the others and would otherwise get a component each.

Such a component describes no group, and a saved model would give its row away. So where the fit
chooses the Gaussian's covariance model, a uniform component takes the stray rows instead.
"""

from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families.base import Family
from rbbm.families.gaussian import Gaussian
from rbbm.mixture.encoding import Encoded
from rbbm.mixture.likelihood import ONE_ROW
from rbbm.mixture.result import MixtureFit

# The extreme rows of a small or skewed table are no strays, so the uniform component must gain this
# much in the BIC, which is a Bayes factor of about 150.
CLEAR_GAIN = 5


def may_have_strays(family: Family) -> bool:
    """A model that the user has named is fitted as it is."""
    return type(family) is Gaussian and family.covariance is None and not family.noise


def has_wild_cells(family: Family) -> bool:
    return isinstance(family, Gaussian) and family.units.has_wild_cells


def has_lone_component(fit: MixtureFit, n: float) -> bool:
    return bool(n * fit.weights.min() < ONE_ROW)


def allowing_for_strays(encoded: Encoded, noise: bool) -> Encoded:
    """The same rows for a family that gives no row a component, and may have a uniform one."""
    assert isinstance(encoded.family, Gaussian)
    return encoded.for_gaussian(encoded.family.allowing_for_strays(noise))


def diagnostic(n_strays: float) -> Diagnostic:
    text = (
        f"about {max(n_strays, 1):,.0f} row(s) lie far from all the others, so the mixture has a "
        "uniform component for them. If they are errors, correct them or make them missing cells"
    )
    return Diagnostic(Kind.STRAY_ROWS, text)
