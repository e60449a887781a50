"""The table of sizes that a paper prints. Smaller criteria are better, as journals have them.

With the log-likelihood ℓ, p parameters, n rows, and the responsibilities r of k components:

    AIC   = −2ℓ + 2p                          Akaike (1974)
    BIC   = −2ℓ + p log n                     Schwarz (1978)
    SABIC = −2ℓ + p log((n + 2) / 24)         Sclove (1987)
    CAIC  = −2ℓ + p (log n + 1)               Bozdogan (1987)
    entropy = 1 + Σ r log r / (n log k)       Ramaswamy et al. (1993)

References
----------
Nylund, K. L., Asparouhov, T. and Muthén, B. O. (2007). Deciding on the number of classes in latent
class analysis and growth mixture modeling. Structural Equation Modeling 14, 535–569.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from rbbm._progress import Report
from rbbm._text import counted
from rbbm.families import optional
from rbbm.families.categorical import Categorical
from rbbm.families.product import parts_of
from rbbm.kernels.blas import serial_blas
from rbbm.mixture.candidates import Candidate
from rbbm.selection.bootstrap import StoppingRule, likelihood_ratio_test

if TYPE_CHECKING:
    import pandas as pd

_EXCEEDANCES = 10  # A test stops once so many replicates have gained as much as the data.


def _entropy(fit: Candidate) -> float:
    """It is 1 where every row's component is certain, and 0 where the rows tell nothing of it."""
    sample, size = fit.likelihood.sample, len(fit.estimate.roots)
    if size == 1:
        return math.nan
    r = fit.likelihood.per_row("responsibilities", fit.estimate)
    return float(1 + sample.repeats @ xlogy(r, r).sum(axis=1) / (sample.n * math.log(size)))


def _p_value(smaller: Candidate, larger: Candidate, n_resamples: int) -> float:
    if not (n_resamples and smaller.k < larger.k and smaller.is_maximum and larger.is_maximum):
        return math.nan
    rule = StoppingRule(_EXCEEDANCES, n_resamples, shortcuts=False)
    return likelihood_ratio_test(
        smaller.likelihood, smaller.estimate, larger.estimate, rule
    ).p_value


def _absolute_fit(fit: Candidate, n_parameters: int) -> dict[str, float]:
    """How far the counts of the complete patterns of answers are from those that are expected."""
    sample = fit.likelihood.sample
    complete = fit.family.observed(sample.values).all(axis=1)
    if not complete.any():
        return dict.fromkeys(("G2", "chi2", "df"), math.nan)
    observed, logs = sample.repeats[complete], fit.likelihood.per_row("log_density", fit.estimate)
    log_expected = math.log(observed.sum()) + logs[complete]
    outcomes = [count for part in parts_of(fit.family) for count in part.learnt["outcomes"]]
    with np.errstate(over="ignore"):
        return {
            "G2": float(2 * observed @ (np.log(observed) - log_expected)),
            "chi2": float(observed**2 @ np.exp(-log_expected) - observed.sum()),
            "df": float(np.prod(outcomes, dtype=float) - 1 - n_parameters),
        }


@serial_blas
def table_of_sizes(fits: Sequence[Candidate], n_resamples: int, report: Report) -> "pd.DataFrame":
    """``fits`` are for 1, 2, ... components. Where one has fewer, the rest have the weight 0."""
    import pandas as pd

    family, n = fits[0].family, fits[0].likelihood.sample.n
    are_answers = all(isinstance(part, Categorical) for part in parts_of(family))
    rows = []
    for k, fit in enumerate(fits, 1):
        p, deviance = family.n_parameters(k), -2 * fit.log_likelihood
        row = {
            "n_components": k,
            "n_parameters": p,
            "log_likelihood": fit.log_likelihood,
            "AIC": deviance + 2 * p,
            "BIC": deviance + p * math.log(n),
            "SABIC": deviance + p * math.log((n + 2) / 24),
            "CAIC": deviance + p * (math.log(n) + 1),
            "entropy": _entropy(fit) if fit.k == k else math.nan,
            "smallest": float(fit.estimate.weights[: fit.k].min()) if fit.k == k else 0.0,
            "p_value": _p_value(fits[k - 2], fit, n_resamples) if k > 1 else math.nan,
        }
        rows.append(row | _absolute_fit(fit, p) if are_answers else row)
        report(counted(k, "component"))
    frame = pd.DataFrame(rows)
    frame.attrs.update(optional.description(family), n=n)
    return frame
