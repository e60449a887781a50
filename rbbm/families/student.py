"""Measurements with heavy tails.

theta is that of a Gaussian, followed by the logarithm of the degrees of freedom.

References
----------
Peel, D. and McLachlan, G. J. (2000). Robust mixture modelling using the t distribution. Statistics
and Computing 10, 339–348.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import polygamma

from rbbm.data.table import Flags
from rbbm.families.covariance import shared_coordinates
from rbbm.families.elliptical import Elliptical
from rbbm.families.entries import Trait
from rbbm.kernels.checks import Array, check_positive

# The degrees of freedom run from Cauchy's tails to those that no sample tells from a Gaussian's.
_DEGREES = 1.0, 200.0
# They start at moderate tails, from which EM can move either way.
FIRST_DEGREES = 10.0


@dataclass(frozen=True, repr=False)
class StudentT(Elliptical):
    """Student's t in d dimensions, with degrees of freedom ν that all components share.

    Its parameters are "mean" (k, d), "scale" (k, d, d) and "df" (k,). The covariance is the scale
    times ν/(ν − 2).

    Parameters
    ----------
    covariance : str or None
        The model of the scale matrices, as for ``Gaussian``.
    standardize, noise : bool
        As for ``Gaussian``.
    df : float or None
        ν. By default it is estimated, between 1 and 200.

    Examples
    --------
    One wild value moves neither centre.

    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> x = np.r_[2 + rng.standard_t(3, 300), 20 + rng.standard_t(3, 200), 200]
    >>> model = rbbm.Mixture(rbbm.families.StudentT("E", df=3), 2).fit(x)
    >>> model.parameters_["mean"].round().ravel()
    array([ 2., 20.])
    """

    name = "student-t"

    df: float | None = field(default=None, kw_only=True)

    @property
    def degrees(self) -> tuple[float, float]:
        if self.df is not None and not 0.5 <= check_positive(self.df, "df") <= 1e6:
            raise ValueError(f"df must lie between 0.5 and 1e6, not {self.df}")
        return _DEGREES if self.df is None else (self.df, self.df)

    @property
    def initial(self) -> Array:
        return np.append(super().initial, np.log(np.clip(FIRST_DEGREES, *self.degrees)))

    @cached_property
    def shared(self) -> Flags:
        return np.append(shared_coordinates(self.code, self.d), True)

    def n_parameters(self, k: int) -> int:
        count = super().n_parameters(k)
        return count if self.df is None else count - 1

    def _bounded(self, log_df: Array) -> Array:
        return log_df.clip(*np.log(self.degrees))

    def _held(self, log_df: Array) -> Flags:
        on_bound = (np.abs(log_df[0] - np.log(self.degrees)) < 1e-9).any()
        return np.append(np.zeros(len(self.shared) - 1, bool), on_bound)

    def _curvature(self, gaussian: Array, moments: Array, log_df: Array) -> Array:
        """The Gaussian's curvature, corrected for the rows' weights and extended to log ν.

        EM weights a row by u = (ν + d)/(ν + δ²), where δ is its Mahalanobis distance. 1 − u is 2/ν
        times the score of the log volume, so every correction is in the ``moments`` of the scores.
        """
        d, nu, mass = self.d, np.exp(log_df[0, 0]), moments[:, 0, 0]
        # This matrix leads to the scores without the part that comes from the determinant.
        shift = np.eye(moments.shape[1])[1:-1]
        shift[d, 0] = d / 2
        result = np.pad(gaussian, ((0, 0), (0, 1), (0, 1)))
        result[:, :-1, :-1] -= 2 / (nu + d) * shift @ moments @ shift.T
        result[:, -1, :-1] = result[:, :-1, -1] = -2 / (nu + d) * moments[:, 1 + d] @ shift.T
        trigammas = polygamma(1, (nu + d) / 2) - polygamma(1, nu / 2)
        constant = nu**2 * trigammas / 4 + nu * d / (2 * (nu + d))
        squares = 2 / (nu + d) * moments[:, 1 + d, 1 + d]
        result[:, -1, -1] = -(mass * constant + squares + moments[:, 0, -1])
        return result

    def parameters(self, theta: Array) -> dict[str, Array]:
        mean, scale = super().parameters(theta).values()
        return {"mean": mean, "scale": scale, "df": np.exp(theta[:, -1])}

    def profile(self, theta: Array) -> list[Trait]:
        return [*super().profile(theta), Trait(None, "df", np.exp(theta[:, -1]))]

    def radii(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        nu = np.exp(theta[0, -1])
        return np.asarray(np.sqrt(nu / rng.chisquare(nu, n)))
