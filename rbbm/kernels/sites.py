"""Sums of one kernel, placed at each of many sites, over weighted samples."""

import numpy as np

from rbbm import _core
from rbbm.kernels.checks import Array, as_float64
from rbbm.kernels.threads import map_blocks


class KernelSum:
    """θ ↦ Σ_i c_i exp(−β‖x_i − θ‖²), to a relative error of 1e-10.

    Distant tiles of samples are passed over, so it is fastest when neighbours are adjacent in X.
    """

    def __init__(self, X: Array, log_c: Array, beta: float, n_threads: int | None) -> None:
        n, d = X.shape
        size, n_tiles = _core.TILE_SIZE, -(-n // _core.TILE_SIZE)
        rows = np.empty((d + 1, n_tiles * size))
        rows[:d, :n], rows[d, :n] = X.T, log_c
        rows[:d, n:], rows[d, n:] = X[-1:].T, -np.inf
        by_tile = rows.reshape(d + 1, n_tiles, size).swapaxes(0, 1)
        length = n_tiles * (d + 1) * _core.TILE_STRIDE
        memory = np.empty(length + 8)
        aligned = memory[-memory.ctypes.data % 64 // 8 :][:length]
        self._tiles = aligned.reshape(n_tiles, d + 1, _core.TILE_STRIDE)
        self._tiles[:, :, :size] = by_tile
        self._boxes = as_float64(np.stack([by_tile.min(axis=2), by_tile.max(axis=2)], axis=1))
        self._beta, self._n_threads, self._site_cost = beta, n_threads, n * (d + 8)

    def _run(self, sites: Array, moments: Array | None) -> Array:
        sites, log_total = as_float64(sites), np.empty(len(sites))

        def work(rows: slice) -> None:
            out = None if moments is None else moments[rows]
            _core.site_sums(self._tiles, self._boxes, sites[rows], self._beta, log_total[rows], out)

        for _ in map_blocks(work, len(sites), self._site_cost, self._n_threads, min_rows=1):
            pass
        return log_total

    def log(self, sites: Array) -> Array:
        """The logarithm of the sum at each site, shape (m,)."""
        return self._run(sites, None)

    def moments(self, sites: Array, second: bool) -> tuple[Array, Array]:
        """``log(sites)``, and the mean of (1, u)(1, u)ᵀ under the terms of each sum.

        u is √β (x − θ). The matrices have only their first row unless ``second`` is true.
        """
        m, d = sites.shape
        moments = np.zeros((m, 1 + d if second else 1, 1 + d))
        log_total = self._run(sites, moments)
        return log_total, moments / moments[:, :1, :1]
