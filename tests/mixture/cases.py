"""Two-component data of every family, each with its log density in plain SciPy."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from rbbm import families
from rbbm.data.dataset import prepare
from rbbm.families.names import family_of
from rbbm.kernels.weights import Weights
from rbbm.mixture.encoding import encode
from rbbm.mixture.likelihood import Likelihood


class Rayleigh(families.ExponentialFamily):
    def statistics(self, x):
        return x[:, None] ** 2

    def natural(self, theta):
        return -np.exp(-2 * theta) / 2

    def log_partition(self, theta):
        return 2 * theta[:, 0]

    def estimate(self, means):
        return np.log(means / 2) / 2

    def log_measure(self, x):
        return np.log(x)

    def named(self, theta):
        return {"scale": np.exp(theta[:, 0])}

    def random(self, theta, rng):
        return rng.rayleigh(np.exp(theta[:, 0]))

    def mean(self, theta):
        return np.exp(theta[:, 0]) * np.sqrt(np.pi / 2)


def sample_of(family, X, sample_weight=None, **known):
    return encode(prepare(X, Weights(sample_weight), known), family_of(family)).rows


class Case(NamedTuple):
    family: object
    X: object
    known: dict
    logpdf: object  # from one component's parameters to each row's log density

    def likelihood(self, n_threads=1):
        sample = sample_of(self.family, self.X, **self.known)
        return Likelihood(sample.family, sample, n_threads)

    def joint(self, weights, parameters):
        each = [{name: value[c] for name, value in parameters.items()} for c in range(len(weights))]
        return np.column_stack([self.logpdf(own) for own in each]) + special.xlogy(1, weights)


def marginal(X, logpdf):
    """``logpdf(rows, seen)`` for each pattern of cells."""
    out = np.zeros(len(X))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (~np.isnan(X) == seen).all(axis=1)
        out[rows] = logpdf(X[rows][:, seen], seen) if seen.any() else 0
    return out


def gaussian_logpdf(X, p):
    def logpdf(rows, seen):
        return stats.multivariate_normal(p["mean"][seen], p["covariance"][seen][:, seen]).logpdf(
            rows
        )

    return marginal(X, logpdf)


def case(name, missing=False, n=300, seed=0):
    rng = np.random.default_rng(seed)
    z = (rng.random((n, 1)) < 0.4).astype(int)
    kind, _, code = name.partition(" ")

    def holed(X):
        return np.where(rng.random(X.shape) < 0.15 * missing, np.nan, X)

    def cells(logs):
        return np.where(np.isnan(X), 0, logs).sum(axis=1)

    if kind in ("gaussian", "student-t"):
        d = 1 if len(code) == 1 else 6 if code == "wide" else 3
        noise = rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(5, (n, 1)) / 5) ** (
            kind != "gaussian"
        )
        mixing = np.eye(d) + 0.5 * rng.normal(size=(2, d, d))
        X = holed(np.einsum("nij,nj->ni", mixing[z[:, 0]], noise) + 5 * z + 20)
        code = code.replace("wide", "VVV")
        if kind == "gaussian":
            return Case(families.Gaussian(code), X, {}, lambda p: gaussian_logpdf(X, p))

        def t_logpdf(p):
            def logpdf(rows, seen):
                scale = p["scale"][seen][:, seen]
                return stats.multivariate_t(p["mean"][seen], scale, df=p["df"]).logpdf(rows)

            return marginal(X, logpdf)

        return Case(families.StudentT(code), X, {}, t_logpdf)
    if kind == "factors":
        # Each factor has four columns of its own, so that the data determine the uniquenesses.
        q = int(code)
        pattern = np.repeat(np.eye(q), 4, axis=0) * np.tile([1.5, 1, 1, 0.8], q)[:, None]
        loadings = pattern * np.linspace(1.5, 1, q) + 0.1 * rng.normal(size=(2, 4 * q, q))
        common = np.einsum("nij,nj->ni", loadings[z[:, 0]], rng.normal(size=(n, q)))
        X = holed(common + rng.normal(size=(n, 4 * q)) + z * np.resize([5, -5], 4 * q) + 20)
        return Case(families.Gaussian(factors=q), X, {}, lambda p: gaussian_logpdf(X, p))
    if kind == "errors":
        s = rng.uniform(0.5, 2, (n, 2))
        X = holed(rng.normal(100 + z * [4, -3], s))
        logpdf = lambda p: cells(stats.norm.logpdf(X, p["mean"], s))  # noqa: E731
        return Case(families.Gaussian(), X, {"stderr": s}, logpdf)
    if kind in ("poisson", "negative-binomial"):
        e = rng.uniform(5, 30, (n, 2))
        rates = np.where(z, [1.5, 0.1], [0.2, 0.9]) * rng.gamma(6, 1 / 6, (n, 2)) ** (
            kind != "poisson"
        )
        X = holed(rng.poisson(rates * e))

        def count_logpdf(p):
            if kind == "poisson":
                return cells(stats.poisson.logpmf(X, p["rate"] * e))
            size = 1 / p["dispersion"]
            return cells(stats.nbinom.logpmf(X, size, size / (size + p["rate"] * e)))

        family = families.Poisson() if kind == "poisson" else families.NegativeBinomial()
        return Case(family, X, {"exposure": e}, count_logpdf)
    if kind in ("binomial", "beta-binomial"):
        N, chance = rng.integers(10, 40, (n, 2)), np.where(z, [0.7, 0.2], [0.2, 0.5])
        chance = chance if kind == "binomial" else rng.beta(20 * chance, 20 * (1 - chance))
        X = holed(rng.binomial(N, chance))

        def success_logpdf(p):
            if kind == "binomial":
                return cells(stats.binom.logpmf(X, N, p["probability"]))
            whole, mean = 1 / p["dispersion"] - 1, p["probability"]
            return cells(stats.betabinom.logpmf(X, N, whole * mean, whole * (1 - mean)))

        family = families.Binomial() if kind == "binomial" else families.BetaBinomial()
        return Case(family, X, {"trials": N}, success_logpdf)
    if kind == "multinomial":
        X = holed(rng.multinomial(15, np.where(z, [0.5, 0.3, 0.1, 0.1], [0.1, 0.2, 0.3, 0.4])))

        def multinomial_logpdf(p):
            def logpdf(rows, seen):
                chances = p["probability"][seen] / p["probability"][seen].sum()
                terms = special.xlogy(rows, chances) - special.gammaln(rows + 1)
                return special.gammaln(rows.sum(axis=1) + 1) + terms.sum(axis=1)

            return marginal(X, logpdf)

        return Case(families.Multinomial(), X, {}, multinomial_logpdf)
    if kind in ("categorical", "ordinal"):
        X = holed(rng.binomial([1, 2, 2, 3, 1], np.where(z, 0.75, 0.25)))
        places = np.arange(5), np.nan_to_num(X).astype(int)

        def ordinal_logpdf(p):
            logs = np.zeros((5, 4))
            for j, n_levels in enumerate([2, 3, 3, 4, 2]):
                log_odds = p["location"][j] - p["threshold"][j, : n_levels - 1]
                logs[j, :n_levels] = special.log_softmax(np.r_[0, log_odds.cumsum()])
            return cells(logs[places])

        if kind == "ordinal":
            return Case(families.Ordinal(), X, {}, ordinal_logpdf)
        return Case(
            families.Categorical(),
            X,
            {},
            lambda p: cells(special.xlogy(1, p["probability"][places])),
        )
    if kind == "tick-box":
        ticked = rng.random((n, 5)) < np.where(z, 0.75, 0.25)
        return Case(
            families.TickBox(),
            np.where(ticked, 1, np.nan),
            {},
            lambda p: np.log(p["probability"][np.arange(5), ticked.astype(int)]).sum(axis=1),
        )
    if kind == "rayleigh":
        X = holed(rng.rayleigh(np.where(z, [1, 9], [6, 2])))
        return Case(Rayleigh(), X, {}, lambda p: cells(stats.rayleigh.logpdf(X, scale=p["scale"])))
    assert kind == "mixed"
    sizes = holed(rng.normal(size=(n, 2)) @ [[1, 0.5], [0, 1]] + 3 * z)
    visits, smokes = (
        holed(rng.poisson(2 + 4 * z))[:, 0],
        holed(rng.random((n, 1)) < 0.2 + z / 2)[:, 0],
    )
    answers = pd.Series(smokes).map({0: "no", 1: "yes"})
    frame = pd.DataFrame({"a": sizes[:, 0], "b": sizes[:, 1], "visits": visits, "smokes": answers})

    def mixed_logpdf(p):
        own = {"mean": p["a,b.mean"], "covariance": p["a,b.covariance"]}
        answer = np.log(p["smokes.probability"][0, np.nan_to_num(smokes).astype(int)])
        count = np.nan_to_num(stats.poisson.logpmf(visits, p["visits.rate"]))
        return gaussian_logpdf(sizes, own) + count + answer * ~np.isnan(smokes)

    parts = {("a", "b"): families.Gaussian("VEV"), "visits": "poisson", "smokes": "categorical"}
    return Case(family_of(parts), frame, {}, mixed_logpdf)


NAMES = [f"gaussian {code}" for code in (*families.covariance.CODES, "E", "V", "wide")]
NAMES += ["student-t VVV", "student-t VEI", "student-t EVE", "student-t V", "errors", "poisson"]
NAMES += ["negative-binomial", "binomial", "beta-binomial", "multinomial", "categorical"]
NAMES += ["rayleigh", "mixed", "factors 1", "factors 2", "ordinal"]
