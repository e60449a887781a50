"""Plain EM steps on one thread: what missing cells and a dispersion add to their cost."""

from abc import ABC, abstractmethod

import numpy as np

from rbbm import families
from rbbm.data.dataset import prepare
from rbbm.kernels.weights import Weights
from rbbm.mixture.encoding import encode
from rbbm.mixture.information import expand
from rbbm.mixture.likelihood import Likelihood

N_STEPS = 20


def started(family, X, k, **known):
    """The likelihood, and a start whose components overlap, so that no step can skip rows."""
    sample = encode(prepare(X, Weights(None), known), family).rows
    likelihood = Likelihood(sample.family, sample, 1)
    responsibilities = np.random.default_rng(0).dirichlet(np.ones(k), len(sample.values))
    return likelihood, likelihood.start_from(responsibilities)


def measurements(n, d, k, missing):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + rng.normal(size=(k, d))[rng.integers(k, size=n)] / np.sqrt(d)
    return np.where(rng.random(X.shape) < missing, np.nan, X)


class Steps(ABC):
    """asv passes over an abstract class."""

    @abstractmethod
    def setup(self, *parameters): ...

    def time_steps(self, *parameters):
        self.likelihood.em_steps(self.start, N_STEPS)


class MissingCells(Steps):
    params = ["VVI", "VVV"], [2, 4, 8, 30, 100], [0, 0.05, 0.2]
    param_names = "model", "columns", "missing"

    def setup(self, code, d, missing, k=4):
        X = measurements(3000, d, k, missing)
        self.likelihood, self.start = started(families.Gaussian(code), X, k)


class Events(Steps):
    params = ["Poisson", "NegativeBinomial"], [(5, 3), (5, 30), (50, 4)], [10, 10_000], [0, 1]
    param_names = "family", "columns and components", "mean", "spread of the log exposure"

    def setup(self, name, shape, mean, spread):
        (d, k), rng = shape, np.random.default_rng(0)
        exposure = rng.lognormal(0, spread, (1000, d))
        X = rng.poisson(rng.gamma(5, mean / 5, exposure.shape) * exposure)
        self.likelihood, self.start = started(getattr(families, name)(), X, k, exposure=exposure)


class Successes(Steps):
    params = ["Binomial", "BetaBinomial"], [(5, 3), (5, 30), (50, 4)], [30, 10_000], [0, 0.5]
    param_names = "family", "columns and components", "most trials", "range of the trials"

    def setup(self, name, shape, most, share):
        (d, k), rng = shape, np.random.default_rng(0)
        trials = rng.integers(int(most * (1 - share)), most + 1, (1000, d))
        X = rng.binomial(trials, rng.beta(4, 6, trials.shape))
        self.likelihood, self.start = started(getattr(families, name)(), X, k, trials=trials)


class SecondDerivatives:
    params = ["VVI", "VVV"], [2, 8], [0, 0.05]
    param_names = "model", "columns", "missing"

    def setup(self, code, d, missing):
        X = measurements(20_000, d, 3, missing)
        self.likelihood, self.start = started(families.Gaussian(code), X, 3)

    def time_expansion(self, code, d, missing):
        expand(self.likelihood, self.start)
