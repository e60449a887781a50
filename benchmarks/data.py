"""Seeded data for the benchmarks."""

import numpy as np


def blobs(n: int, d: int, k: int, spread: float = 3.0) -> tuple[np.ndarray, np.ndarray]:
    """n samples from k unit Gaussians, for which β is 1/2, and their means."""
    rng = np.random.default_rng(0)
    means = rng.normal(scale=spread, size=(k, d))
    return means[rng.integers(k, size=n)] + rng.normal(size=(n, d)), means
