"""What a regression and a logit membership have in common: coefficients of a design matrix.

theta begins with the coefficients of the design's orthonormal columns. The sufficient statistics
begin with their information matrix, which has their gradient as a last column.

References
----------
Albert, A. and Anderson, J. A. (1984). On the existence of maximum likelihood estimates in logistic
regression models. Biometrika 71, 1–10.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rbbm.data.design import Design
from rbbm.data.table import Flags
from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families.base import Family
from rbbm.families.chart import coordinate_places
from rbbm.kernels.checks import Array

# With less information than this, a linear predictor would have a standard error of over 30.
_NO_INFORMATION = 1e-3


class Linear(Family):
    """The base of ``Regression`` and ``Logit``."""

    @cached_property
    def design(self) -> Design:
        return Design(**self.learnt["design"])

    @property
    def p(self) -> int:
        """The number of coefficients of one component."""
        return len(self.design.names)

    def diagnostics(self, values: Array, theta: Array) -> Iterator[Diagnostic]:
        for name, reason in self.design.left_out.items():
            yield Diagnostic(Kind.COLUMN_LEFT_OUT, f"{reason}, so the fit leaves it out", (name,))

    def normal_equations(self, statistics: Array) -> tuple[Array, Array]:
        """The information (k, p, p) and the gradient (k, p), if the components were known."""
        p = self.p
        matrices = statistics[:, : p * (p + 1)].reshape(-1, p, p + 1)
        return matrices[:, :, :p], matrices[:, :, p]

    def unbounded_coefficients(self, statistics: Array) -> Flags:
        """The coefficients (k, p) that move along a direction in which the likelihood is flat.

        That is so under *separation*, where some covariates predict an outcome without error, and
        the maximum lies at infinity (Albert and Anderson 1984). It is also so where a component has
        no row of some level.
        """
        information, _ = self.normal_equations(statistics)
        if np.linalg.eigvalsh(information).min() >= _NO_INFORMATION:
            return np.zeros(information.shape[:2], bool)  # Pooling only adds to the information.
        places = coordinate_places(len(information), np.arange(self.p) >= self.design.n_own)
        whole = np.zeros((places.max() + 1,) * 2)
        for own, matrix in zip(places, information, strict=True):
            whole[np.ix_(own, own)] += matrix
        eigenvalues, axes = np.linalg.eigh(whole)
        return self.design.taking_part(axes.T[eigenvalues < _NO_INFORMATION][:, places])
