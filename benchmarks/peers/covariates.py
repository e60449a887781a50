"""Models with covariates beside flexmix, poLCA and StepMix, in CPU time on one thread.

python -m benchmarks.peers.covariates [small] [large]

Each peer climbs from random starts, and is charged for the mean time to its first success: a
log-likelihood within 0.02 of its own best. It pays nothing for loading or for reading the table.
"""

import sys
import tempfile
import time
from collections import Counter
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.peers.timing import (
    best_seconds,
    has_r_package,
    heading,
    row,
    run_serially,
    shared_file,
    skip,
)
from benchmarks.regression_data import classes_with_covariate, regressions

SAME_MAXIMUM = 0.02
LARGE = 100_000
# Each public table has its number of components, and its model.
PUBLIC = [
    ("npreg", 2, {"formula": "yn ~ x + I(x**2)", "family": "gaussian"}),
    ("npreg", 2, {"formula": "yp ~ x", "family": "poisson"}),
    ("tone", 2, {"formula": "tuned ~ stretchratio", "family": "gaussian"}),
    (
        "betablocker_arms",
        3,
        {"formula": "Deaths ~ 1", "family": "binomial", "trials": "Total"}
        | {"common": "Treatment", "subject": "Center"},
    ),
    ("patent", 3, {"formula": "Patents ~ lgRD", "family": "poisson"}),
    ("patent", 3, {"formula": "Patents ~ lgRD", "family": "poisson", "membership": "RDS"}),
    ("biochemists", 2, {"formula": "art ~ fem + mar + kid5 + phd + ment", "family": "poisson"}),
    (
        "chickweight",
        3,
        {"formula": "weight ~ Time + I(Time**2)", "family": "gaussian", "subject": "Chick"},
    ),
    ("cheating", 2, {"membership": "GPA"}),
    ("election_party", 3, {"membership": "PARTY"}),
]


def small():
    for name, k, model in PUBLIC:
        if (file := shared_file(f"regression/{name}.csv")) is not None:
            yield name, pd.read_csv(file), k, model


def large():
    for kind, n, options in (
        ("gaussian", LARGE, {}),
        ("poisson", LARGE, {"membership": True}),
        ("gaussian", LARGE // 5, {"visits": 5}),
    ):
        problem = regressions(kind, n, 4, 3, 0, **options)
        model = {key: value for key, value in problem.settings.items() if isinstance(value, str)}
        yield " ".join([kind, *options]), problem.frame, 3, model
    yield "classes", classes_with_covariate(LARGE, 0), 3, {"membership": "z"}


def estimator(k, model):
    if "formula" not in model:
        return rbbm.Mixture("categorical", k, n_threads=1, **model)
    settings = dict(model)
    if "trials" in model:
        settings["family"] = rbbm.families.Binomial(settings.pop("trials"))
    return rbbm.MixtureRegression(n_components=k, n_threads=1, **settings)


def in_r(package, table, k, model, n_starts):
    """The mean seconds of a start, and each one's log-likelihood."""
    pairs = [f"{key}={value}" for key, value in model.items()]
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "rows.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        printed = run_serially("Rscript", script, package, path, k, n_starts, *pairs)
    seconds, *found = map(float, printed.splitlines()[-1].split())
    return seconds, np.array(found)


def stepmix(table, k, model, n_starts):
    """Likewise. Its covariates take a Newton step in each M step, which is its fastest way."""
    from stepmix.stepmix import StepMix

    z = table[[model["membership"]]]
    codes = table.drop(columns=z.columns) - 1
    options = {"measurement": "categorical", "structural": "covariate", "verbose": 0}
    options |= {"structural_params": {"method": "newton-raphson", "intercept": True, "lr": 1}}
    start = time.process_time()
    fits = [
        StepMix(k, random_state=seed, progress_bar=0, **options).fit(codes, z)
        for seed in range(n_starts)
    ]
    seconds = (time.process_time() - start) / n_starts
    return seconds, np.array([fit.score(codes, z) * len(codes) for fit in fits])


def installed_peers():
    peers = {}
    for package in "flexmix", "poLCA":
        if has_r_package(package):
            peers[package] = partial(in_r, package)
        else:
            skip(package, f"install R's {package} (conda-forge: r-{package.lower()})")
    if find_spec("stepmix"):
        peers["StepMix"] = stepmix
    else:
        skip("StepMix", "pip install stepmix")
    return peers


def compare(problems, n_starts, peers):
    heading("table", "rbbm, ms", "peer", "its ms", "its successes", "our lead in ℓ", "ratio")
    ours, theirs = Counter(), Counter()
    for name, table, k, model in problems:
        own = estimator(k, model)
        (seconds,) = best_seconds(partial(own.fit, table), repeat=3)
        for peer in ["flexmix"] if "formula" in model else ["poLCA", "StepMix"]:
            if peer not in peers:
                continue
            of_start, found = peers[peer](table, k, model, n_starts)
            share = np.mean(found > found.max() - SAME_MAXIMUM)
            ours[peer] += seconds
            theirs[peer] += of_start / share
            lead = f"{own.log_likelihood_ - found.max():.2f}"
            cells = f"{1000 * seconds:.1f}", peer, f"{1000 * of_start / share:.0f}", f"{share:.0%}"
            row(name, *cells, lead, f"{of_start / share / seconds:.0f}")
    for peer, total in theirs.items():
        cells = f"{1000 * ours[peer]:.1f}", peer, f"{1000 * total:.0f}", "", ""
        row("in total", *cells, f"{total / ours[peer]:.0f}")


if __name__ == "__main__":
    wanted, installed = sys.argv[1:] or ["small", "large"], installed_peers()
    with threadpool_limits(1):
        if "small" in wanted:
            compare(small(), 10, installed)
        if "large" in wanted:
            compare(large(), 1, installed)
