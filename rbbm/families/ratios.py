"""Families with one parameter for each column, whose estimate is the ratio of two sums."""

from abc import abstractmethod

import numpy as np

from rbbm._native import mixture as native
from rbbm.data.table import Flags
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums, diagonal_matrices
from rbbm.families.protocols import (
    Conjugate,
    Discrete,
    HasEffect,
    OneParameter,
    Redrawn,
    RevealsMoments,
)
from rbbm.kernels.checks import Array


class Ratios(Family, Conjugate, HasEffect, OneParameter, Redrawn, RevealsMoments):
    """A cell's values are a pair (a, b), which is (0, 0) if it is missing."""

    @abstractmethod
    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        """The first and second derivatives of the natural parameters, with a pair for each cell."""

    def observed(self, values: Array) -> Flags:
        return values[:, 1::2] > 0

    def moments(self, values: Array) -> Array:
        return np.where(self.observed(values).all(axis=1), np.inf, 0)

    def kernel(self, k: int) -> native.Kernel:
        d, is_poisson = len(self.columns), isinstance(self, Discrete)
        return native.Ratios(k, 2 * d, d, is_poisson)

    @property
    def initial(self) -> Array:
        return np.ones(len(self.columns))

    @property
    def shared(self) -> Flags:
        return np.zeros(len(self.columns), bool)

    def chart(self, theta: Array) -> Chart:
        k, d = theta.shape
        first, second = self.derivatives(theta)

        def curvature(sums: Sums) -> Array:
            return diagonal_matrices(-(sums.statistics * second).reshape(k, d, 2).sum(axis=2))

        directions = (first[:, None] * np.eye(d).repeat(2, axis=1)).reshape(k, -1)
        return Chart(theta, directions, lambda steps: self.chart(theta + steps), curvature)
