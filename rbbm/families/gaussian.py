"""Measurements, as Gaussians. ``elliptical.py`` has the density and its covariance models.

With ``factors`` or ``stderr``, a fit turns a ``Gaussian`` into a family of ``factors.py`` or of
``known_errors.py``.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rbbm.data.table import Table
from rbbm.diagnostics import error
from rbbm.families.base import Family, Source
from rbbm.families.covariance_choice import default_factors
from rbbm.families.elliptical import Elliptical
from rbbm.families.factors import FactorAnalysers, Factors, check_factors
from rbbm.families.known_errors import KnownErrors
from rbbm.kernels.checks import Array


@dataclass(frozen=True, repr=False)
class Gaussian(Elliptical):
    """f(x) = N(x | μ, Σ). Its parameters are "mean", (k, d), and "covariance", (k, d, d).

    Past 400 columns, "covariance" is the diagonals, (k, d).

    A component is degenerate if a column's variance in it, given the other columns, is below
    h²/12, where h is the least gap between that column's values. It is also if it holds fewer than
    2(d + 1) rows, and its variance in some direction is under 1% of the components' pooled one.

    Parameters
    ----------
    covariance : str or None
        One of mclust's 14 codes, which say whether the volume, the shape and the axes are Equal,
        Variable or those of the Identity; "E" or "V" for one column; or "full" (VVV), "tied"
        (EEE), "diag" (VVI) or "spherical" (VII). By default the fit chooses.
    standardize : bool
        Whether the model holds for the columns divided by their standard deviations. That matters
        to EII, VII, EVE, VVE, EEV and VEV alone. A fit that chooses always does this. Wild cells
        are left out of the deviations.
    noise : bool
        Whether a further component is uniform, with the density 1 over the volume of the box
        around the data. Its rows have the label −1.
    factors : int, "auto" or None
        With q factors, each covariance is ΛΛᵀ + Ψ, where Λ is (d, q) and Ψ is diagonal: a mixture
        of factor analysers, which suits many columns. The parameters then include the "loadings"
        Λ, (k, d, q), and the "uniqueness" Ψ, (k, d). "auto" chooses q among 1, 2, 4, 8, 16 and 32.
    stderr : str, list of str, float or None
        The frame's column of known standard errors, or one for each column of data. Each method
        takes them as ``stderr=`` too. Components are then points, with no covariance.

    References
    ----------
    Celeux, G. and Govaert, G. (1995). Gaussian parsimonious clustering models. Pattern Recognition
    28, 781–793.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> X = np.r_[rng.normal(0, 1, (300, 2)), rng.normal(8, 2, (100, 2))]
    >>> model = rbbm.Mixture(rbbm.families.Gaussian("spherical"), 2).fit(X)
    >>> np.sqrt(model.parameters_["covariance"][:, 0, 0]).round()
    array([1., 2.])
    """

    name = "gaussian"
    roles = ("stderr",)

    stderr: Source = field(default=None, kw_only=True)
    factors: Factors | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.factors is not None:
            check_factors(self.factors, self.covariance)

    def fitted_to(self, table: Table, weights: Array) -> Family:
        if self.stderr is not None or "stderr" in table.known:
            self._refuse_settings_of_spread()
            return KnownErrors(self.stderr).fitted_to(table, weights)
        if self.factors is not None:
            return FactorAnalysers(factors=self.factors, noise=self.noise).fitted_to(table, weights)
        return super().fitted_to(table, weights)

    def _refuse_settings_of_spread(self) -> None:
        if self.factors is not None:
            raise error("with {stderr}, components are points: leave out {factors}")
        if self.covariance or self.noise:
            raise error("with {stderr}, components are points: leave out {covariance} and {noise}")

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        """The "ladder" has the numbers of factors that the default choice of a model tries."""
        learnt = super()._learn(table, weights)
        ladder = default_factors(len(learnt["units"]["kept"]), int(np.count_nonzero(weights)))
        if self.covariance is None and ladder is not None:
            learnt["ladder"] = ladder
        return learnt

    def allowing_for_strays(self, noise: bool) -> "Gaussian":
        """A fitted family in which no component may be one row, and which may have ``noise``."""
        units = self.learnt["units"] | {"span": self.units.rounded_span}
        return replace(self, noise=noise, learnt={**self.learnt, "units": units, "strays": True})

    def without_factors(self) -> "Gaussian":
        """A fitted family whose default choice leaves out the models with factors."""
        return replace(self, learnt={**self.learnt, "ladder": []})

    def recoded(self, values: Array) -> Array:
        """Its own values, from those of a family with the same units and any ``noise``."""
        return self._with_noise(np.ascontiguousarray(values[:, : self.d]))
