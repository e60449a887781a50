"""Stray rows, which lie far from all the others and would otherwise get a component each.

Such a component describes no group, and a saved model would give its row away. So where the fit
chooses the Gaussian's covariance model, a uniform component takes the stray rows instead.

In a Gaussian regression a stray row cannot even have a component, since that would be degenerate,
and so it spoils the others. It gets the uniform one where the fit chooses the size.
"""

from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families.base import Family
from rbbm.families.gaussian import Gaussian
from rbbm.families.measured import GaussianRegression
from rbbm.kernels.checks import Array
from rbbm.mixture.encoding import Encoded
from rbbm.mixture.likelihood import ONE_ROW
from rbbm.mixture.result import MixtureFit

# The extreme rows of a small or skewed table are no strays, so the uniform component must gain this
# much in the BIC, which is a Bayes factor of about 150.
CLEAR_GAIN = 5


def may_have_strays(family: Family, is_size_given: bool = True) -> bool:
    """Whether a fit may add a uniform component. A model that the user has named gets none."""
    if type(family) is GaussianRegression:
        return not is_size_given and family.subject is None
    return type(family) is Gaussian and family.covariance is None and not family.noise


def has_wild_cells(family: Family) -> bool:
    if isinstance(family, GaussianRegression):
        return family.has_wild_cells
    return isinstance(family, Gaussian) and family.units.has_wild_cells


def has_lone_row(weights: Array, n: float) -> bool:
    """Whether a row has a component to itself."""
    return bool(n * weights.min() < ONE_ROW)


def shows_strays(fit: MixtureFit, n: float) -> bool:
    """Whether a row has a component to itself, or lies far from all of them."""
    is_told = any(each.kind is Kind.STRAY_ROWS for each in fit.diagnostics)
    return is_told or has_lone_row(fit.weights, n)


def allowing_for_strays(encoded: Encoded, noise: bool) -> Encoded:
    """The same rows for a family that gives no row a component, and may have a uniform one."""
    assert isinstance(encoded.family, Gaussian | GaussianRegression)
    return encoded.for_gaussian(encoded.family.allowing_for_strays(noise))


def diagnostic(n_strays: float) -> Diagnostic:
    text = (
        f"about {max(n_strays, 1):,.0f} row(s) lie far from all the others, so the mixture has a "
        "uniform component for them. If they are errors, correct them or make them missing cells"
    )
    return Diagnostic(Kind.STRAY_ROWS, text)
