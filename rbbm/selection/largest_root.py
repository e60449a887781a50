"""Roy's test: how large the largest root of a regression of several outputs is by chance.

Let H and E be independent Wishart matrices of one covariance, for the sums of squares that the
inputs explain and leave. The statistic is the largest eigenvalue of E⁻¹H. With one input or one
output it has an F distribution. Otherwise its logarithm, once centred and scaled, nearly has the
Tracy–Widom distribution, and that is nearly a shifted gamma distribution.

References
----------
Johnstone, I. M. (2008). Multivariate analysis and Jacobi ensembles: largest eigenvalue, Tracy–Widom
limits and rates of convergence. Annals of Statistics 36, 2638–2716.
Chiani, M. (2014). Distribution of the largest eigenvalue for real Wishart and Gaussian random
matrices and a simple approximation for the Tracy–Widom distribution. Journal of Multivariate
Analysis 129, 69–81.
"""

import math

from scipy.special import betaincc, gammaincc

# This gamma distribution has the mean, variance and skewness of the real Tracy–Widom one.
_SHAPE, _SCALE, _SHIFT = 46.446, 0.186054, 9.84801
# Noise that is estimated with this many degrees of freedom is as good as known.
_AS_IF_KNOWN = 10**12


def p_value(root: float, n_outputs: int, n_inputs: int, n_residual: int) -> float:
    """The chance of so large a root, if H and E have these degrees of freedom and C is 0."""
    if root <= 0:
        return 1.0
    fewer, more = sorted((n_inputs, n_outputs))
    if fewer == 1:
        return float(betaincc(more / 2, (n_residual - n_outputs + 1) / 2, root / (1 + root)))
    total = n_inputs + n_residual - 1
    gamma, phi = (2 * math.asin(math.sqrt((count - 0.5) / total)) for count in (fewer, more))
    centre = 2 * math.log(math.tan((phi + gamma) / 2))
    cube = 16 / (total**2 * math.sin(phi + gamma) ** 2 * math.sin(phi) * math.sin(gamma))
    standardised = (math.log(root) - centre) / math.cbrt(cube)
    return float(gammaincc(_SHAPE, max(standardised + _SHIFT, 0) / _SCALE))


def p_value_for_known_noise(root: float, n_outputs: int, n_inputs: int) -> float:
    """The same for the largest eigenvalue of Σ⁻¹H."""
    return p_value(root / _AS_IF_KNOWN, n_outputs, n_inputs, _AS_IF_KNOWN)
