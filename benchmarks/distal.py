"""The bias and the coverage of ``Mixture.distal``, and its speed.

python -m benchmarks.distal [SIMULATIONS]

Each problem has three classes with a relative entropy of 0.6, and an outcome with the means 1, 2
and 3 and the variance 1. If StepMix is installed, its BCH estimates and times are printed too.
"""

import sys
import time
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy

import rbbm

WEIGHTS, MEANS = np.array([0.4, 0.35, 0.25]), np.array([1.0, 2.0, 3.0])
# Each class is high on all the columns, on half of them, or on none.
IS_HIGH = np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0]])
FAMILIES = {"gaussian": rbbm.families.Gaussian("EEI"), "latent classes": "categorical"}


def simulated(name, n, rng):
    """The rows, their classes and their outcomes."""
    labels = rng.choice(3, n, p=WEIGHTS)
    if name == "gaussian":
        X = rng.normal(1.29 * IS_HIGH[labels])
    else:
        X = rng.binomial(1, np.where(IS_HIGH[labels], 0.787, 0.213))
    return X, labels, rng.normal(MEANS[labels])


def matched(responsibilities, labels):
    """The component that stands for each true class."""
    return linear_sum_assignment(np.eye(3)[labels].T @ responsibilities, maximize=True)[1]


class Study(NamedTuple):
    entropy: float
    coverage: np.ndarray  # That of each class's 95% interval.
    bias: np.ndarray  # As a share of each class's mean,
    uncorrected_bias: np.ndarray  # and the same for means that are weighted by responsibilities.
    rejections: float  # How often the test at 5% rejects, for an outcome that is only noise.


def study(name, n_simulations=500, n=2000):
    results = []
    for seed in range(n_simulations):
        rng = np.random.default_rng(seed)
        X, labels, y = simulated(name, n, rng)
        model = rbbm.Mixture(FAMILIES[name], 3, n_threads=1).fit(X)
        r = model.predict_proba(X)
        order = matched(r, labels)
        found = model.distal(X, y).iloc[order]
        result = Study(
            1 + xlogy(r, r).sum() / (n * np.log(3)),
            (found["lower"] <= MEANS) & (found["upper"] >= MEANS),
            found["estimate"] / MEANS - 1,
            (y @ r / r.sum(axis=0))[order] / MEANS - 1,
            model.distal(X, rng.normal(size=n)).attrs["p_value"] < 0.05,
        )
        results.append(result)
    return Study(*(np.mean(each, axis=0) for each in zip(*results, strict=True)))


class Distal:
    params, param_names = (list(FAMILIES),), ("problem",)

    def setup(self, name):
        self.X, _, self.y = simulated(name, 100_000, np.random.default_rng(0))
        self.model = rbbm.Mixture(FAMILIES[name], 3, n_threads=1).fit(self.X)

    def time_means(self, name):
        self.model.distal(self.X, self.y)

    def time_shares(self, name):
        self.model.distal(self.X, self.y > 2)


def beside_stepmix(n=100_000):
    """StepMix makes one start, and gives no standard errors without a bootstrap."""
    from stepmix import StepMix

    X, labels, y = simulated("latent classes", n, np.random.default_rng(0))
    start = time.perf_counter()
    model = rbbm.Mixture("categorical", 3, n_threads=1).fit(X)
    fitted = time.perf_counter()
    own = model.distal(X, y)["estimate"].to_numpy()
    end = time.perf_counter()
    own = own[matched(model.predict_proba(X), labels)]
    print(f"rbbm {own.round(4)}: {fitted - start:.3f} s to fit, {end - fitted:.3f} s for distal")

    options = {"n_steps": 3, "correction": "BCH", "assignment": "soft", "random_state": 0}
    peer = StepMix(3, measurement="binary", structural="gaussian_unit", progress_bar=0, **options)
    start = time.perf_counter()
    peer.fit(X, y[:, None])
    seconds = time.perf_counter() - start
    means = peer.get_parameters()["structural"]["means"][:, 0]
    print(f"StepMix {means[matched(peer.predict_proba(X), labels)].round(4)}: {seconds:.1f} s")


if __name__ == "__main__":
    for problem in FAMILIES:
        print(problem, study(problem, *map(int, sys.argv[1:])), flush=True)
    if find_spec("stepmix"):
        beside_stepmix()
