"""Two-component data of every model with covariates, and its log-likelihood in plain SciPy."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import rbbm
from rbbm.families import Binomial, Gaussian, NegativeBinomial, Poisson

FAMILIES = {
    "gaussian": "gaussian",
    "student-t": "student-t",
    "poisson": Poisson(exposure="years"),
    "negative-binomial": NegativeBinomial(exposure="years"),
    "binomial": Binomial(trials="total"),
}
# A name is a family, and then the options that the model has.
NAMES = [*FAMILIES, *(f"{kind} common membership subject" for kind in FAMILIES)]
NAMES += ["gaussian membership", "gaussian subject random", "gaussian membership subject random"]
NAMES += ["poisson zeros", "negative-binomial zeros membership", "binomial zeros subject"]
NAMES += ["classes membership", "points membership", "points noise membership"]


class Case(NamedTuple):
    name: str
    frame: pd.DataFrame

    def has(self, option):
        return option in self.name.split()

    def model(self, k=2, **options):
        membership = "z + g" if self.has("membership") else None
        if self.has("classes"):
            return rbbm.Mixture("categorical", k, membership=membership, **options)
        if self.has("points"):
            family = Gaussian("VVV", noise=self.has("noise"))
            return rbbm.Mixture(family, k, membership=membership, **options)
        return rbbm.MixtureRegression(
            "y ~ x",
            FAMILIES[self.name.split()[0]],
            k,
            common="t" if self.has("common") else None,
            membership=membership,
            subject="id" if self.has("subject") else None,
            random="1 + x" if self.has("random") else None,
            zero_inflated=self.has("zeros"),
            **options,
        )

    @property
    def owners(self):
        return self.frame["id"].to_numpy() if self.has("subject") else np.arange(len(self.frame))

    def predictors(self, parameters):
        design = [np.ones(len(self.frame)), self.frame["x"]]
        design += [self.frame["t"] == "treated"] * self.has("common")
        return np.column_stack(design) @ parameters["coefficient"].T

    def means(self, parameters):
        predictors = self.predictors(parameters)
        if self.has("binomial"):
            return special.expit(predictors) * self.frame[["total"]].to_numpy()
        if self.has("poisson") or self.has("negative-binomial"):
            return np.exp(predictors) * self.frame[["years"]].to_numpy()
        return predictors

    def _of_rows(self, p):
        """Each row's log density in each component, and in any noise."""
        if self.has("classes"):
            answers = self.frame.filter(like="q").to_numpy()
            chances = p["probability"][:, np.arange(5), np.nan_to_num(answers).astype(int)]
            return np.where(np.isnan(answers), 0, np.log(chances)).sum(axis=2).T
        if self.has("points"):
            X = self.frame[["a", "b"]].to_numpy()
            each = zip(p["mean"], p["covariance"], strict=True)
            logs = [stats.multivariate_normal(*own).logpdf(X) for own in each]
            logs += [np.full(len(X), -np.log(np.ptp(X, axis=0)).sum())] * self.has("noise")
            return np.column_stack(logs)
        y, means = self.frame[["y"]].to_numpy(), self.means(p)
        if self.has("gaussian"):
            logs = stats.norm.logpdf(y, means, p["sigma"])
        elif self.has("student-t"):
            logs = stats.t.logpdf(y, p["df"], means, p["sigma"])
        elif self.has("poisson"):
            logs = stats.poisson.logpmf(y, means)
        elif self.has("negative-binomial"):
            logs = stats.nbinom.logpmf(y, 1 / p["dispersion"], 1 / (1 + p["dispersion"] * means))
        else:
            trials = self.frame[["total"]].to_numpy()
            logs = stats.binom.logpmf(y, trials, means / trials)
        if self.has("zeros"):
            logs = np.hstack([logs, np.where(y == 0, 0, -np.inf)])
        return np.where(np.isnan(y), 0, logs)

    def _with_random_effects(self, p):
        residuals = self.frame[["y"]].to_numpy() - self.means(p)
        logs = np.zeros((self.owners.max() + 1, len(p["sigma"])))
        for subject, own in self.frame.dropna().groupby("id"):
            Z = np.column_stack([np.ones(len(own)), own["x"]])
            for c, (G, sigma) in enumerate(zip(p["random covariance"], p["sigma"], strict=True)):
                V = Z @ G @ Z.T + sigma**2 * np.eye(len(own))
                e = residuals[own.index, c]
                _, log_determinant = np.linalg.slogdet(2 * np.pi * V)
                logs[subject, c] = -(log_determinant + e @ np.linalg.solve(V, e)) / 2
        return logs

    def log_weights(self, weights, parameters):
        """Those of each row."""
        if not self.has("membership"):
            return np.tile(np.log(weights), (len(self.frame), 1))
        design = np.column_stack(
            [np.ones(len(self.frame)), self.frame["z"], self.frame["g"] == "m"]
        )
        log_odds = np.zeros((len(design), len(weights)))
        log_odds[:, : len(parameters["membership"])] = design @ parameters["membership"].T
        return special.log_softmax(log_odds, axis=1)

    def joint(self, weights, parameters):
        """log π f of each row or subject in each component."""
        if self.has("random"):
            logs = self._with_random_effects(parameters)
        else:
            logs = np.zeros((self.owners.max() + 1, len(weights)))
            np.add.at(logs, self.owners, self._of_rows(parameters))
        firsts = np.unique(self.owners, return_index=True)[1]
        return logs + self.log_weights(weights, parameters)[firsts]


def case(name, missing=False, seed=0):
    rng, options = np.random.default_rng(seed), name.split()
    n_units = 150 if "subject" in options else 400
    z, is_male = rng.normal(50, 10, n_units), rng.random(n_units) < 0.5
    classes = rng.random(n_units) < special.expit((z - 53) / 12 + is_male / 2)
    is_stray = rng.random(n_units) < 0.15
    owners = np.arange(n_units)
    if "subject" in options:  # One subject fills several tiles, and the rows come in any order.
        owners = rng.permutation(owners.repeat(np.r_[150, rng.integers(1, 8, n_units - 1)]))
    n, c = len(owners), classes[owners].astype(int)
    frame = pd.DataFrame({"z": z[owners], "g": np.where(is_male, "m", "f")[owners]})

    def holed(cells):
        return np.where(rng.random(cells.shape) < 0.15 * missing, np.nan, cells)

    if "classes" in options:
        answers = holed(rng.binomial([1, 2, 2, 3, 1], np.where(c, 0.75, 0.25)[:, None]))
        return Case(name, frame.join(pd.DataFrame(answers).add_prefix("q")))
    if "points" in options:
        X = rng.normal(4 * c[:, None], size=(n, 2))
        X[is_stray] = rng.uniform(-10, 14, (is_stray.sum(), 2))
        return Case(name, frame.assign(a=X[:, 0], b=X[:, 1]))

    x, is_treated = rng.uniform(0, 4, n), rng.random(n) < 0.5
    years, total = rng.uniform(20, 40, n), rng.integers(20, 40, n)
    predictors = np.where(c, 1.5 - 0.2 * x, 0.3 * x - 1.5) + 0.3 * is_treated * (
        "common" in options
    )
    if "random" in options:
        effects = (rng.normal(size=(n_units, 2)) @ [[0.5, 0.05], [0, 0.2]])[owners]
        predictors += effects[:, 0] + effects[:, 1] * x
    draws = {
        "gaussian": lambda: rng.normal(predictors, 0.3 + 0.1 * c),
        "student-t": lambda: predictors + 0.25 * rng.standard_t(4, n),
        "poisson": lambda: rng.poisson(years * np.exp(predictors)),
        "negative-binomial": lambda: rng.poisson(years * rng.gamma(15, np.exp(predictors) / 15)),
        "binomial": lambda: rng.binomial(total, special.expit(predictors)),
    }
    y = draws[options[0]]() * ~(is_stray[owners] & ("zeros" in options))
    t = np.where(is_treated, "treated", "control")
    return Case(name, frame.assign(y=holed(y), x=x, t=t, years=years, total=total, id=owners))
