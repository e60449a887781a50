"""Small tables beside scikit-learn and mclust, in CPU milliseconds on one thread.

scikit-learn makes its usual one start. A fit counts as worse if its log-likelihood is below that.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import separated
from benchmarks.peers.mixture import best_bic, mclust
from benchmarks.peers.timing import best_seconds, has_r_package, heading, row, shared_file, skip

N_TABLES = 100
SIMULATED = (200, 1, 2, 4), (400, 1, 3, 4), (250, 3, 2, 4), (150, 4, 3, 5), (400, 5, 3, 4)
PUBLIC = ("faithful", 2), ("acidity", 2), ("iris", 3), ("big_five", 2), ("big_five", 3)


def given_size(name, tables, k):
    model, fits, peers = rbbm.Mixture(rbbm.families.Gaussian("full"), k, n_threads=1), [], []

    def of_peer():
        peers[:] = [GaussianMixture(k, random_state=i).fit(X) for i, X in enumerate(tables)]

    def at_once():
        fits[:] = rbbm.fit_many(model, tables).log_likelihood

    seconds = best_seconds(of_peer, lambda: [model.fit(X) for X in tables], at_once, repeat=3)
    theirs = [peer.score(X) * len(X) for peer, X in zip(peers, tables, strict=True)]
    n_worse = (np.subtract(fits, theirs) < -1e-6).sum()
    times = (f"{1000 * s / len(tables):.2f}" for s in seconds)
    row(name, k, *times, *(f"{seconds[0] / s:.1f}" for s in seconds[1:]), n_worse)


def default_on_a_line():
    heading("table", "Mclust, ms", "Mixture, ms", "ratio", "lead in the BIC")
    for seed in range(1000, 1003):
        X = separated(200, 1, 2, 4, seed)
        seconds, bics = min((mclust(X, ["E", "V"]) for _ in range(3)), key=lambda run: run[0])
        (own,) = best_seconds(lambda X=X: best_bic(X))
        lead = best_bic(X) - np.nanmax(bics)
        row(
            "200 × 1",
            f"{1000 * seconds:.0f}",
            f"{1000 * own:.1f}",
            f"{seconds / own:.1f}",
            f"{lead:.3f}",
        )


def main():
    heading("tables", "k", "scikit-learn", "fit", "fit_many", "ratio", "ratio, many", "worse")
    for n, d, k, distance in SIMULATED:
        tables = [separated(n, d, k, distance, 1000 + i) for i in range(N_TABLES)]
        given_size(f"{n} × {d}, {distance} sd apart", tables, k)
    for name, k in PUBLIC:
        if (file := shared_file(f"{name}.csv")) is not None:
            given_size(name, [pd.read_csv(file).select_dtypes("number").to_numpy()] * 20, k)
    if has_r_package("mclust"):
        default_on_a_line()
    else:
        skip("mclust", "install R's mclust (Debian: r-cran-mclust)")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
