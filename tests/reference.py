"""The formulas of the Gaussian half in plain NumPy, with nothing taken from the library."""

import numpy as np
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax

SECTION_5_1 = stats.Mixture([stats.Normal(mu=s * 0.96**0.5, sigma=0.2) for s in (-1, 1)])
HEAVY_TAILS = stats.Mixture([stats.Normal(sigma=0.5**0.5), stats.Normal(sigma=1.5**0.5)])


def blobs(n, d, k, spread=4.0, seed=0):
    """Samples of k unit Gaussians, their labels and their means."""
    rng = np.random.default_rng(seed)
    means, labels = rng.normal(scale=spread, size=(k, d)), rng.integers(k, size=n)
    return means[labels] + rng.normal(size=(n, d)), labels, means


def _logits(X, means, beta, weights):
    squares = ((X[:, None] - means) ** 2).sum(axis=2)
    return np.log(weights) + X.shape[1] / 2 * np.log(beta / np.pi) - beta * squares


def log_density(X, means, beta, weights):
    return logsumexp(_logits(X, means, beta, weights), axis=1)


def responsibilities(X, means, beta, weights):
    return softmax(_logits(X, means, beta, weights), axis=1)


def scores(X, means, beta, weights):
    r = responsibilities(X, means, beta, weights)
    return (2 * beta * r[:, :, None] * (X[:, None] - means)).reshape(len(X), -1)


def em_step(X, means, beta, weights, shares):
    r = responsibilities(X, means, beta, weights) * shares[:, None]
    return r.T @ X / r.sum(axis=0)[:, None], r.sum(axis=0)


def em(X, means, beta, free, tol=1e-11, max_steps=200_000):
    """Plain EM from equal weights. Returns the means, the weights and the number of steps."""
    weights, shares = np.full(len(means), 1 / len(means)), np.full(len(X), 1 / len(X))
    steps, change = 0, np.inf
    while change > tol and steps < max_steps:
        moved, mass = em_step(X, means, beta, weights, shares)
        change, steps = np.abs(moved - means).max(), steps + 1
        means, weights = moved, mass if free else weights
    return means, weights, steps


def information(X, means, beta, weights, shares):
    s, r = scores(X, means, beta, weights), responsibilities(X, means, beta, weights)
    D = s.T @ (shares[:, None] * s)
    blocks = []
    for mean, mass in zip(means, (r * shares[:, None]).T, strict=True):
        u = 2 * beta * (X - mean)
        blocks.append(2 * beta * mass.sum() * np.eye(X.shape[1]) - u.T @ (mass[:, None] * u))
    return D + block_diag(*blocks), D


def numerical_information(X, means, beta, weights, shares, step=1e-4):
    """H and D by central differences, over the means and then all weights but the last."""

    def logs(theta):
        free = theta[means.size :]
        moved = theta[: means.size].reshape(means.shape)
        return log_density(X, moved, beta, np.append(free, 1 - free.sum()))

    theta = np.concatenate([means.ravel(), weights[:-1]])
    steps = step * np.eye(len(theta))

    def slopes(at):
        return np.array([logs(at + e) - logs(at - e) for e in steps]) / (2 * step)

    H = -np.array([(slopes(theta + e) - slopes(theta - e)) @ shares for e in steps]) / (2 * step)
    return H, (slopes(theta) * shares) @ slopes(theta).T
