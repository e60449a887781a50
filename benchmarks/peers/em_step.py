"""An EM step against an iteration of scikit-learn's spherical mixture, both on one thread.

Run as ``python -m benchmarks.peers.em_step``. scikit-learn also updates one variance per
component. Its iteration is timed as the difference between a long fit and a short one, which
leaves out its validation, its initialisation and its final E step.
"""

import timeit
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import blobs
from rbbm._core import instruction_set

N = 200_000
SHAPES = [(1, 100), (2, 32), (8, 64), (64, 128)]


def sklearn_iteration(X: np.ndarray, means: np.ndarray) -> float:
    def fit(iterations: int) -> float:
        k = len(means)
        model = GaussianMixture(
            k,
            covariance_type="spherical",
            tol=0,
            max_iter=iterations,
            init_params="random_from_data",
            means_init=means,
            weights_init=np.full(k, 1 / k),
            precisions_init=np.ones(k),
        )
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            return min(timeit.repeat(lambda: model.fit(X), number=1, repeat=2))

    return (fit(5) - fit(1)) / 4


def rbbm_step(X: np.ndarray, means: np.ndarray) -> float:
    return min(timeit.repeat(lambda: rbbm.em_step(X, means, 0.5, n_threads=1), number=1, repeat=8))


def main() -> None:
    print(f"n = {N:,}, one thread, {instruction_set()}")
    print("  d    k  scikit-learn ms  rbbm ms  ns per pair  ratio")
    with threadpool_limits(1):
        for d, k in SHAPES:
            X, means = blobs(N, d, k)
            theirs, ours = sklearn_iteration(X, means), rbbm_step(X, means)
            print(
                f"{d:3} {k:4} {theirs * 1e3:16.1f} {ours * 1e3:8.1f} "
                f"{ours / (N * k) * 1e9:12.2f} {theirs / ours:6.1f}"
            )


if __name__ == "__main__":
    main()
