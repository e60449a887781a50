"""Sums of one kernel, placed at each of many points, over weighted samples."""

import numpy as np

from rbbm import _core
from rbbm.kernels.checks import Array, as_float64
from rbbm.kernels.threads import BLOCK_COST, map_blocks


class KernelSum:
    """θ ↦ Σ_i c_i exp(−β‖x_i − θ‖²), to a relative error of 1e-10.

    Distant tiles of samples are passed over, so it is fastest when neighbours are adjacent in X.
    """

    def __init__(self, X: Array, log_c: Array, beta: float, n_threads: int | None) -> None:
        n, d = X.shape
        self._tiles, self._boxes = _core.tiled(as_float64(X), as_float64(log_c))
        self._beta, self._n_threads, self._point_cost = beta, n_threads, n * (d + 8)

    def _run(self, points: Array, moments: Array | None) -> Array:
        points, log_total = as_float64(points), np.empty(len(points))
        if len(points) * self._point_cost <= BLOCK_COST:  # One block needs no cutting.
            _core.kernel_sums(self._tiles, self._boxes, points, self._beta, log_total, moments)
            return log_total

        def work(rows: slice) -> None:
            out = None if moments is None else moments[rows]
            _core.kernel_sums(
                self._tiles, self._boxes, points[rows], self._beta, log_total[rows], out
            )

        # The blocks run only when their results are asked for.
        list(map_blocks(work, len(points), self._point_cost, self._n_threads, min_rows=1))
        return log_total

    def log(self, points: Array) -> Array:
        """The logarithm of the sum at each point, shape (m,)."""
        return self._run(points, None)

    def moments(self, points: Array, second: bool) -> tuple[Array, Array]:
        """``log(points)``, and the sum of (1, u)(1, u)ᵀ under the terms of each, up to a factor.

        u is √β (x − θ). The matrices have only their first row unless ``second`` is true.
        """
        m, d = points.shape
        moments = np.zeros((m, 1 + d if second else 1, 1 + d))
        return self._run(points, moments), moments
