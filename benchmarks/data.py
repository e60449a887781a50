"""Seeded data for the benchmarks."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d


def blobs(n: int, d: int, k: int, spread: float = 3.0) -> tuple[np.ndarray, np.ndarray]:
    """n samples from k unit Gaussians, for which β is 1/2, and their means."""
    rng = np.random.default_rng(0)
    means = rng.normal(scale=spread, size=(k, d))
    return means[rng.integers(k, size=n)] + rng.normal(size=(n, d)), means


def ellipsoids(n: int, d: int, k: int, spread: float = 2.0) -> np.ndarray:
    """n rows from k Gaussians, each with a covariance of its own and variances near 1."""
    rng = np.random.default_rng(0)
    labels = rng.integers(k, size=n)
    factors = 0.6 * rng.normal(size=(k, d, d)) / d**0.5 + 0.7 * np.eye(d)
    rows = np.einsum("nij,nj->ni", factors[labels], rng.normal(size=(n, d)))
    return rows + spread * rng.normal(size=(k, d))[labels]


def answers(n: int, d: int, k: int) -> np.ndarray:
    """n rows of d answers, each one of four, from k latent classes."""
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(4), (k, d))[rng.integers(k, size=n)]
    return (chances.cumsum(axis=2) < rng.random((n, d, 1))).sum(axis=2)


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


def separated(n: int, d: int, k: int, distance: float, seed: int) -> np.ndarray:
    """n rows from k unit Gaussians, of which the nearest two lie at this distance."""
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(k, d))
    means *= distance / pdist(means).min()
    return means[rng.integers(k, size=n)] + rng.normal(size=(n, d))


def colours(image: str) -> np.ndarray:
    """The 273,280 pixels of one of scikit-learn's photographs, jittered within their steps."""
    pixels = load_sample_image(image).reshape(-1, 3)
    return (pixels + np.random.default_rng(0).random(pixels.shape)) / 256


def patches(image: str, n: int) -> np.ndarray:
    """n grey 6 × 6 patches of it, jittered alike."""
    grey = load_sample_image(image).mean(axis=2)
    rows = extract_patches_2d(grey, (6, 6), max_patches=n, random_state=0).reshape(n, -1)
    return (rows + np.random.default_rng(0).random(rows.shape)) / 256
