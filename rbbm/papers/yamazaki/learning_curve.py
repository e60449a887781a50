"""F(n) and G(n) for Theorem 2's model, on sampled data, and the errors of approximations to F.

Two binomials with uniform priors are fitted to one, q. For a data set, the stochastic complexity
is −log(evidence / Π q(x_i)), and the generalisation error is the Kullback information from q to
the predictive distribution. F(n) and G(n) are their means over data sets.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats

from rbbm._progress import progress_bar, silent
from rbbm.data.dataset import prepare
from rbbm.fitting import Settings, encode_for, fit_mixture
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.kernels.weights import Weights
from rbbm.papers.yamazaki.variational import variational_bound
from rbbm.sampling.evidence import sampled
from rbbm.sampling.quadrature import beta_rule
from rbbm.selection.problems import conjugate

TRIALS, TRUTH = 5, 0.3
SIZES = 10, 30, 100, 300, 1000

_OUTCOMES = np.arange(TRIALS + 1.0)
_POWERS = np.array([_OUTCOMES, TRIALS - _OUTCOMES])
_WAYS = special.comb(TRIALS, _OUTCOMES)
_TRUE_CELLS = stats.binom.pmf(_OUTCOMES, TRIALS, TRUTH)
_PARTICLES = 512
_NODES_AT_ONCE = 512


def posterior_integrals(histograms: Array) -> tuple[Array, Array]:
    """For histograms of n rows each: the complexities to 1e-6, and the predictive distributions.

    They share one product rule, which also serves the likelihood of n + 1 rows.
    """
    n = round(histograms[0].sum())
    places, weights = (beta_rule(size * (n + 1), 1.0, 1.0, 1e-6 / 3) for size in (TRIALS, 1))
    assert places is not None
    assert weights is not None
    components, shares = _WAYS * np.exp(places[:2].T @ _POWERS), np.exp(weights[:2].T)
    # The two components can be exchanged, so each pair of places is visited once.
    pairs = np.transpose(np.triu_indices(len(components)))
    masses = places[2, pairs].sum(axis=1) + math.log(2) * (pairs[:, 0] != pairs[:, 1])
    sums = np.zeros((len(histograms), TRIALS + 1))
    for block in np.array_split(
        np.arange(len(pairs)), len(pairs) * len(shares) // _NODES_AT_ONCE + 1
    ):
        cells = (shares @ components[pairs[block]]).reshape(-1, TRIALS + 1)
        logs = histograms @ np.log(cells / _TRUE_CELLS).T
        logs += (masses[block, None] + weights[2]).ravel()
        if logs.size and logs.max() > -45:  # the rest cannot matter to sums near n^(−3/4)
            sums += np.exp(np.maximum(logs, -600)) @ cells
    evidences = sums.sum(axis=1)
    return -np.log(evidences), sums / evidences[:, None]


def _approximations(histograms: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Each method's value for the complexity of each data set."""
    runs = [
        sampled(
            conjugate(_OUTCOMES, 2, TRIALS, None, histogram),
            ["wbic", "evidence"],
            _PARTICLES,
            rng,
            1,
            silent,
        )
        for histogram in histograms
    ]
    evidences = {
        "mcmc": np.array([run["evidence"].value for run in runs]),
        "wbic": np.array([run["wbic"].value for run in runs]),
        "variational": variational_bound(histograms) + histograms @ np.log(_WAYS),
        "bic": np.array([_bic(histogram) for histogram in histograms]),
    }
    return {name: histograms @ np.log(_TRUE_CELLS) - value for name, value in evidences.items()}


def _bic(histogram: Array) -> float:
    dataset = prepare(_OUTCOMES, Weights(histogram), {"trials": TRIALS}, n_threads=1)
    settings = Settings("binomial", n_components=2)
    fit = fit_mixture(encode_for(dataset, settings), settings)
    return fit.log_likelihood - 3 / 2 * math.log(histogram.sum())


@serial_blas
def learning_curve(
    sizes: Sequence[int] = SIZES,
    n_sets: int = 1000,
    n_judged: int = 16,
    seed: int = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """A row for each n. Every column of means has one of standard errors, named ``…_stderr``.

    ``F`` and ``G`` are means over ``n_sets`` data sets. ``mcmc``, ``wbic``, ``variational`` and
    ``bic`` are the mean excess of each method's complexity over the quadrature's, on the first
    ``n_judged`` of them.
    """
    rng, rows = np.random.default_rng(seed), []
    with progress_bar(progress, "Measuring F(n) and G(n)", len(sizes)) as report:
        for n in sizes:
            histograms = rng.multinomial(n, _TRUE_CELLS, n_sets).astype(float)
            complexities, predictions = posterior_integrals(histograms)
            draws = {"F": complexities, "G": special.rel_entr(_TRUE_CELLS, predictions).sum(axis=1)}
            for name, values in _approximations(histograms[:n_judged], rng).items():
                draws[name] = values - complexities[:n_judged]
            row = {"n": float(n)}
            for name, values in draws.items():
                row |= {name: values.mean(), f"{name}_stderr": stats.sem(values)}
            rows.append(row)
            report(f"n = {n}")
    return pd.DataFrame(rows).astype({"n": int})
