"""Simulated mixtures of regressions, with their true components."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from rbbm.families import Binomial

KINDS = "gaussian", "student-t", "poisson", "negative-binomial", "binomial"


class Problem(NamedTuple):
    frame: pd.DataFrame
    settings: dict[str, Any]  # The arguments of ``MixtureRegression``.
    labels: np.ndarray  # The true component of each row.
    coefficients: np.ndarray  # (k, 1 + d)
    log_odds: np.ndarray  # (k, 2), the intercept and the slope of z in the membership.


def regressions(
    kind: str,
    n: int,
    d: int,
    k: int,
    seed: int,
    membership: bool = False,
    visits: int = 0,
    random: bool = False,
    truth: int | None = None,
) -> Problem:
    """n rows, or n subjects of 1 to 2 ``visits`` − 1 rows each. ``truth`` seeds the parameters."""
    rng, of_truth = (
        np.random.default_rng(seed),
        np.random.default_rng(seed if truth is None else truth),
    )
    spread = 2.0 if kind in ("gaussian", "student-t") else 0.7
    coefficients = of_truth.normal(size=(k, 1 + d)) * spread / np.r_[1, np.full(d, d**0.5)]
    coefficients[:, 0] += 2 * (kind in ("poisson", "negative-binomial"))
    log_odds = of_truth.normal(size=(k, 2)) * [0.4, membership]
    sigmas = of_truth.uniform(0.5, 1, k)

    z = rng.normal(size=n)
    chances = softmax(log_odds[:, 0] + np.outer(z, log_odds[:, 1]), axis=1)
    classes = (chances.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
    owners = np.arange(n).repeat(rng.integers(1, 2 * visits, n) if visits else 1)
    labels, x = classes[owners], rng.normal(size=(len(owners), d))
    predictors = coefficients[labels, 0] + (x * coefficients[labels, 1:]).sum(axis=1)
    if random:
        effects = (rng.normal(size=(n, 2)) @ [[0.6, 0.1], [0, 0.3]])[owners]
        predictors += effects[:, 0] + effects[:, 1] * x[:, 0]
    draws = {
        "gaussian": lambda: rng.normal(predictors, sigmas[labels]),
        "student-t": lambda: predictors + sigmas[labels] * rng.standard_t(4, len(labels)),
        "poisson": lambda: rng.poisson(np.exp(predictors)),
        "negative-binomial": lambda: rng.poisson(rng.gamma(10, np.exp(predictors) / 10)),
        "binomial": lambda: rng.binomial(40, expit(predictors)),
    }
    names = [f"x{j}" for j in range(d)]
    frame = pd.DataFrame(x, columns=names).assign(y=draws[kind](), z=z[owners], id=owners)
    settings = {
        "formula": f"y ~ {' + '.join(names)}",
        "family": Binomial(trials=40) if kind == "binomial" else kind,
        "n_components": k,
        "membership": "z" if membership else None,
        "subject": "id" if visits else None,
        "random": "1 + x0" if random else None,
    }
    return Problem(frame, settings, labels, coefficients, log_odds)


def classes_with_covariate(n: int, seed: int) -> pd.DataFrame:
    """Eight answers from 1 to 3 in three classes, with the slopes 0, 1 and −1 in z."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    chances = softmax(np.outer(z, [0, 1, -1]), axis=1)
    labels = (chances.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
    of_classes = np.array([[0.2] * 8, [0.8] * 8, [0.2] * 4 + [0.8] * 4])
    return pd.DataFrame(1 + rng.binomial(2, of_classes[labels])).add_prefix("q").assign(z=z)
