"""Latent classes beside StepMix and poLCA, in CPU time on one thread.

Each peer climbs from random starts, of which some end at a lower maximum. It is charged for the
mean time to its first success, and for as many starts as succeed 19 times in 20.
"""

import math
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import answers
from benchmarks.peers.timing import (
    best_seconds,
    has_r_package,
    heading,
    row,
    run_serially,
    shared_file,
    skip,
)

STARTS, SAME_MAXIMUM = 20, 0.01


def stepmix(table, k):
    """The mean seconds of a start, and each one's log-likelihood."""
    from stepmix.stepmix import StepMix

    options = {"measurement": "categorical_nan", "verbose": 0, "progress_bar": 0}
    start, codes = time.process_time(), table - 1
    fits = [StepMix(k, random_state=seed, **options).fit(codes) for seed in range(STARTS)]
    return (time.process_time() - start) / STARTS, np.array(
        [f.score(codes) * len(codes) for f in fits]
    )


def polca(table, k):
    """Likewise."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "answers.csv"), index=False)
        printed = run_serially("Rscript", Path(__file__).with_suffix(".R"), path, k, STARTS)
    seconds, *found = map(float, printed.split())
    return seconds, np.array(found)


def main():
    peers = {}
    if find_spec("stepmix"):
        peers["StepMix"] = stepmix
    else:
        skip("StepMix", "pip install stepmix")
    if has_r_package("poLCA"):
        peers["poLCA"] = polca
    else:
        skip("poLCA", "install R's poLCA (conda-forge: r-polca)")
    tables = {"simulated": pd.DataFrame(answers(1500, 10, 4) + 1).add_prefix("q")}
    if (file := shared_file("election.csv")) is not None:
        tables["election"] = pd.read_csv(file)
    heading(
        "table",
        "classes",
        "rbbm, ms",
        "peer",
        "our lead in ℓ",
        "its successes",
        "ratio, mean",
        "ratio, 95%",
    )
    for (name, table), k in product(tables.items(), (3, 4, 5)):
        model = rbbm.Mixture("categorical", k, n_threads=1)
        (own,) = best_seconds(partial(model.fit, table), repeat=3)
        for peer, fit in peers.items():
            seconds, found = fit(table, k)
            share = np.mean(found > found.max() - SAME_MAXIMUM)
            needed = math.ceil(math.log(0.05) / math.log(1 - share)) if share < 1 else 1
            cells = (
                f"{1000 * own:.0f}",
                peer,
                f"{model.log_likelihood_ - found.max():.2f}",
                f"{share:.0%}",
            )
            row(name, k, *cells, f"{seconds / share / own:.1f}", f"{seconds * needed / own:.1f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
