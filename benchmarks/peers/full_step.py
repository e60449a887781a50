"""An EM step with full covariances as a ratio to scikit-learn's, in CPU time on one thread.

Where the groups overlap, every component has a share in every row. Where they lie apart, a fit puts
the rows in an order in which most components can be left out of a tile, and so does this.
"""

import warnings

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import blobs
from benchmarks.peers.timing import heading, in_turns, row
from rbbm import _core
from rbbm.data.dataset import prepare
from rbbm.data.table import table_of
from rbbm.mixture.encoding import encode
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood

N, STEPS, COLUMNS = 50_000, 4, (2, 8, 32)
PROBLEMS = (8, 1.0), (32, 5.0)  # the components, and the spread of their means


def own_steps(X, means):
    """A call that takes the steps from these means, with unit variances."""
    sample = encode(prepare(X), rbbm.families.Gaussian("full")).rows.in_neighbourhoods()
    family, k = sample.family, len(means)
    variances = np.diag(family.units.scale**-2).ravel()
    theta = np.hstack([family.encode(table_of(means)), np.tile(variances, (k, 1))])
    return lambda: Likelihood(family, sample, 1).em_steps(Estimate(np.ones(k), theta), STEPS)


def ratio(d, k, spread):
    """scikit-learn's steps are the difference between a long run and a short one."""
    X, means = blobs(N, d, k, spread)
    start = {"means_init": means, "precisions_init": np.tile(np.eye(d), (k, 1, 1))}
    start |= {"weights_init": np.full(k, 1 / k), "init_params": "random_from_data", "tol": 0}
    short, long, own = in_turns(
        lambda: GaussianMixture(k, max_iter=1, **start).fit(X),
        lambda: GaussianMixture(k, max_iter=1 + STEPS, **start).fit(X),
        own_steps(X, means),
        repeat=5,
    )
    return np.median((long - short) / own)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    heading("instruction set", "components", "spread of the means", *(f"d = {d}" for d in COLUMNS))
    with threadpool_limits(1):
        for name in _core.instruction_sets()[:-1] or _core.instruction_sets():
            _core.use_instruction_set(name)
            for k, spread in PROBLEMS:
                row(name, k, spread, *(f"{ratio(d, k, spread):.1f}" for d in COLUMNS))
