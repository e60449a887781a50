"""The parameters of a mixture, and the ways to change its number of components."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array


class Estimate(NamedTuple):
    """The weights and the components of a mixture, with how well they fit.

    The weights are held as their square roots, up to a factor, so that a weight of 0 is an
    ordinary maximum. A uniform component of noise has a last root, and no row of ``theta``.
    """

    roots: Array
    theta: Array  # A row for each component, in the family's own form.
    log_likelihood: float = -np.inf  # The total, less the terms that are free of the parameters.
    converged: bool = False

    @property
    def k(self) -> int:
        return len(self.theta)

    @property
    def weights(self) -> Array:
        return np.asarray(self.roots**2 / (self.roots**2).sum())

    @property
    def noise(self) -> bool:
        return len(self.roots) > len(self.theta)

    def joined(self, theta: Array, weight: float) -> "Estimate":
        """With these components before its own, each of this weight. It keeps its likelihood."""
        roots = np.sqrt(np.concatenate([np.full(len(theta), weight), self.weights]))
        return Estimate(roots, np.vstack([theta, self.theta]), self.log_likelihood)

    def without(self, components: NDArray[np.intp]) -> "Estimate":
        return Estimate(
            np.delete(self.roots, components), np.delete(self.theta, components, axis=0)
        )

    def removals(self) -> list["Estimate"]:
        """The mixture without each of its components in turn."""
        others = ~np.eye(self.k, len(self.roots), dtype=bool)
        return [Estimate(self.roots[kept], self.theta[kept[: self.k]]) for kept in others]

    def reordered(self, order: NDArray[np.intp]) -> "Estimate":
        roots = np.concatenate([self.roots[order], self.roots[self.k :]])
        return self._replace(roots=roots, theta=self.theta[order])

    def padded(self, n_spare: int) -> "Estimate":
        """With so many copies of the last component, each of weight 0."""
        if not n_spare:
            return self
        roots = np.insert(self.roots, self.k, np.zeros(n_spare))
        return Estimate(roots, np.pad(self.theta, ((0, n_spare), (0, 0)), "edge"))
