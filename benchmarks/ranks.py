"""The choice of a rank and of the number of factors: its time, and how often it is right.

``python -m benchmarks.ranks`` prints the manual's tables. Its argument scales the number of data
sets for each row.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np

import rbbm

SEED = 20270103
# Each has the rows, inputs, outputs and singular values.
REGRESSIONS = [
    (300, 9, 7, (1, 0.6, 0.35)),
    (100, 9, 7, (1, 0.6, 0.35)),
    (3000, 9, 7, (1, 0.6, 0.35)),
    (300, 9, 7, ()),
    (300, 30, 3, (1,)),
    (60, 20, 20, (3, 2)),
]
# Each has the rows, columns, factors, the loadings' deviation and the share of missing cells.
FACTOR_MODELS = [
    (300, 12, 3, 0.4, 0),
    (300, 12, 3, 1, 0),
    (300, 12, 3, 1, 0.2),
    (100, 10, 0, 1, 0),
    (30, 15, 2, 1, 0),
    (30, 60, 2, 1, 0),
]


def regression(rng, n, n_inputs, n_outputs, singular_values):
    rank = len(singular_values)
    left, right = (
        np.linalg.qr(rng.normal(size=(d, d)))[0][:, :rank] for d in (n_inputs, n_outputs)
    )
    X = rng.normal(size=(n, n_inputs))
    return X, X @ (left * singular_values) @ right.T + rng.normal(size=(n, n_outputs))


def factor_model(rng, n, d, q, deviation, missing):
    X = rng.normal(size=(n, q)) @ rng.normal(0, deviation, (q, d)) + rng.normal(size=(n, d))
    return (np.where(rng.random(X.shape) < missing, np.nan, X),)


class Rank:
    params = ([(300, 9, 7), (100_000, 30, 20), (2000, 200, 200)],)
    param_names = ("rows, inputs and outputs",)

    def setup(self, shape):
        self.data = regression(np.random.default_rng(0), *shape, (3, 2, 1))
        self.select = rbbm.select_rank

    def time_select_rank(self, shape):
        self.select(*self.data)


class Factors:
    params = ([(300, 12, 0), (100_000, 20, 0), (100, 1000, 0), (1000, 20, 0.05)],)
    param_names = ("rows, columns and missing share",)

    def setup(self, shape):
        n, d, missing = shape
        (self.X,) = factor_model(np.random.default_rng(0), n, d, 3, 1, missing)
        self.select = partial(rbbm.select_factors, n_threads=1)

    def time_select_factors(self, shape):
        self.select(self.X)

    def track_log_likelihood_with_a_spare_factor(self, shape):
        return self.select(self.X).log_likelihood[4]


def print_row(select, draw, design, truth, count):
    """The percentages too low, right and too high, then right by the singular BIC alone and BIC."""
    rng, errors, start = np.random.default_rng(SEED), [], time.process_time()
    for _ in range(count):
        found = select(*draw(rng, *design))
        errors.append(np.array([found.best, found.sbic.argmax(), found.bic.argmax()]) - truth)
    best, alone, bic = np.transpose(errors)
    shares = 100 * np.mean([best < 0, best == 0, best > 0, alone == 0, bic == 0], axis=1)
    seconds = (time.process_time() - start) / count
    print(*design, *(f"{x:.1f}" for x in shares), f"{seconds:.3f}", sep=" | ", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)
    scale = float(sys.argv[1]) if sys.argv[1:] else 1
    for design in REGRESSIONS:
        print_row(rbbm.select_rank, regression, design, len(design[3]), round(1000 * scale))
    select = partial(rbbm.select_factors, n_threads=1)
    for design in FACTOR_MODELS:
        print_row(select, factor_model, design, design[2], round(200 * scale))
