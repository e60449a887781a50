"""How often the 95% intervals of models with covariates hold the truth.

python -m benchmarks.regression_coverage [SIMULATIONS] [FIRST SEED]

Each study keeps its parameters and draws new rows. The intervals are those of the default summary.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import rbbm
from benchmarks.regression_data import classes_with_covariate, regressions

TIMES = np.array([-1.5, 0, 1.5])


def matched(model, frame, labels):
    """The component that stands for each true class."""
    shares = model.responsibilities(frame)
    return linear_sum_assignment(np.eye(shares.shape[1])[labels].T @ shares, maximize=True)[1]


def holds(lines, truth):
    return ((lines["lower"] <= truth) & (truth <= lines["upper"])).to_numpy()


def slopes(kind, seed):
    """Each component's slope, and then the slope of the membership."""
    problem = regressions(kind, 500, 1, 2, seed, membership=True, truth=3)
    model = rbbm.MixtureRegression(**problem.settings, n_threads=1, random_state=0)
    order = matched(model.fit(problem.frame), problem.frame, problem.labels)
    lines = model.summary()
    own = lines.query("parameter == 'coefficient' and column == 'x0'").iloc[order]
    log_odds = problem.log_odds[order.argsort(), 1]
    of_z = lines.query("parameter == 'membership' and column == 'z'")
    return np.r_[holds(own, problem.coefficients[:, 1]), holds(of_z, log_odds[1] - log_odds[0])]


def latent_classes(seed):
    """The two slopes of the membership, against component 0."""
    model = rbbm.Mixture("categorical", 3, membership="z", n_threads=1, random_state=0)
    chances = model.fit(classes_with_covariate(1000, seed)).parameters_["probability"][:, :, 2]
    is_high = chances.reshape(3, 2, 4).mean(axis=2) > 0.3
    truth = np.where(is_high[:, 0], 1, np.where(is_high[:, 1], -1, 0))
    lines = model.summary().query("parameter == 'membership' and column == 'z'")
    return holds(lines, truth[1:] - truth[0])


def growth_curves(seed):
    """Each component's curve at three times, with 200 subjects of 1 to 9 visits."""
    problem = regressions("gaussian", 200, 1, 2, seed, visits=5, random=True, truth=3)
    model = rbbm.MixtureRegression(**problem.settings, n_threads=1, random_state=0)
    order = matched(model.fit(problem.frame), problem.frame, problem.labels)
    lines = model.curves(pd.DataFrame({"x0": TIMES})).set_index("component").loc[order]
    truth = problem.coefficients[:, :1] + problem.coefficients[:, 1:] * TIMES
    return holds(lines, truth.ravel())


STUDIES = {
    "gaussian slopes": lambda seed: slopes("gaussian", seed),
    "poisson slopes": lambda seed: slopes("poisson", seed),
    "latent classes": latent_classes,
    "growth curves": growth_curves,
}


def coverage(name, n_simulations=500, first_seed=0):
    with warnings.catch_warnings(action="ignore"):
        seeds = range(first_seed, first_seed + n_simulations)
        return np.mean([STUDIES[name](seed) for seed in seeds], axis=0)


if __name__ == "__main__":
    for study in STUDIES:
        print(study, coverage(study, *map(int, sys.argv[1:])), flush=True)
