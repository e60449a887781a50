"""Seeded data for the benchmarks."""

import numpy as np


def blobs(n: int, d: int, k: int, spread: float = 3.0) -> tuple[np.ndarray, np.ndarray]:
    """n samples from k unit Gaussians, for which β is 1/2, and their means."""
    rng = np.random.default_rng(0)
    means = rng.normal(scale=spread, size=(k, d))
    return means[rng.integers(k, size=n)] + rng.normal(size=(n, d)), means


def lattice(k: int, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled samples of k unit Gaussians that lie 5 apart in a square, and their means."""
    rng = np.random.default_rng(0)
    means = 5.0 * np.column_stack(divmod(rng.permutation(k), round(k**0.5)))
    return rng.permutation(np.repeat(means, each, axis=0)) + rng.normal(size=(k * each, 2)), means


def counts(n: int, fewest: int, most: int, d: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Successes and trials, (n, d), from three binomial components, for one or two samples."""
    rng = np.random.default_rng(0)
    probabilities = np.array([[0.2, 0.5], [0.45, 0.3], [0.7, 0.4]])[:, :d]
    trials = rng.integers(fewest, most + 1, size=(n, d))
    return rng.binomial(trials, rng.choice(probabilities, n, p=[0.5, 0.3, 0.2])), trials
