"""The default ``Mixture`` beside mclust and scikit-learn, in CPU seconds on one thread.

The tables and shapes are files in the folder RBBM_TEST_DATA, whose last column is the known group.
Mclust tries up to five components more than there are groups, and at least nine.

    python -m benchmarks.peers.mixture FOLDER

times only the sealed tables that ``benchmarks.labelled`` has written, on which nothing was tuned.
"""

import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import ellipsoids
from benchmarks.peers.timing import (
    best_seconds,
    has_r_package,
    heading,
    row,
    run_serially,
    shared_file,
    skip,
)
from rbbm.families.covariance import CODES

NAMES = "iris wine wdbc ecoli glass penguins diabetes banknote thyroid crabs"
TABLES = [f"groups/{name}" for name in NAMES.split()]
OF_MAXIMA = "iris wine diabetes banknote thyroid crabs"
SHAPES = "unbalance", "s1", "groups/s2", "groups/s3", "groups/engytime", "d31", "groups/a1"
STALLS = "EVE", "VVE"  # on 30 columns, mclust has not finished these in seven minutes


def sweep(X):
    """scikit-learn's best BIC over four covariance types and nine sizes, on rbbm's scale."""
    Z, types = (X - X.mean(axis=0)) / X.std(axis=0), ("full", "tied", "diag", "spherical")
    fits = (
        GaussianMixture(k, covariance_type=t, random_state=0) for t in types for k in range(1, 10)
    )
    return -min(fit.fit(Z).bic(Z) for fit in fits) / 2 - len(X) * np.log(X.std(axis=0)).sum()


def mclust(X, codes, most=9):
    """The seconds, and the BICs (codes, most) on the library's scale."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X).to_csv(path := Path(folder, "rows.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        seconds, *values = map(
            float, run_serially("Rscript", script, path, ",".join(codes), most).split()
        )
    return seconds, np.reshape(values, (len(codes), most)) / 2


def best_bic(X, covariance=None, k=None):
    model = rbbm.Mixture(rbbm.families.Gaussian(covariance), k, n_threads=1).fit(X)
    bic = model.log_likelihood_ - model.n_parameters_ / 2 * np.log(len(X))
    return -np.inf if k and np.isnan(model.nic_) else bic


def read(names):
    """The name, the measurements and the most components for Mclust, of each file that is there."""
    for name in names:
        if (file := shared_file(f"{name}.csv")) is not None:
            table = pd.read_csv(file)
            yield (
                file.stem,
                table.iloc[:, :-1].to_numpy(float),
                max(9, table.iloc[:, -1].nunique() + 5),
            )


def sealed(folder):
    """The same of each sealed table, with Mclust's own default of nine components."""
    for file in sorted(Path(folder).glob("sealed/tables/*.csv")):
        X = pd.read_csv(file).iloc[:, :-1].to_numpy(float)
        yield file.stem, X[:, X.std(axis=0) > 0], 9  # The peers cannot take a constant column.


def compared(X, most, peers):
    """The seconds and the BIC of rbbm, and then of each peer."""
    calls, bics = [best_bic, sweep] if "scikit-learn" in peers else [best_bic], {}
    timed = (lambda call=call: bics.update({call: call(X)}) for call in calls)
    results = list(zip(best_seconds(*timed, repeat=3), bics.values(), strict=True))
    if "Mclust" in peers:
        seconds, table = mclust(X, [c for c in CODES if X.shape[1] < 30 or c not in STALLS], most)
        results.append((seconds, np.nanmax(table)))
    return results


def defaults(problems, peers):
    heading("data", *(cell for name in ("rbbm", *peers) for cell in (f"{name}, s", "BIC")))
    totals = np.zeros(1 + len(peers))
    for name, X, most in problems:
        results = compared(X, most, peers)
        totals += [seconds for seconds, _ in results]
        cells = (cell for seconds, bic in results for cell in (f"{seconds:.2f}", f"{bic:,.0f}"))
        row(f"{name}, {len(X):,} × {X.shape[1]}", *cells)
    if totals[0]:
        row("in all", *(cell for s in totals for cell in (f"{s:.2f}", f"{s / totals[0]:.1f}×")))


def grouping(collections):
    heading("data", "Mixture, s", "MixtureClustering, s", "ratio", "its greatest")
    estimators = rbbm.Mixture(n_threads=1), rbbm.MixtureClustering(n_threads=1)
    for name, problems in collections.items():
        fits = ([partial(own.fit, X) for own in estimators] for _, X, _ in problems)
        if len(each := np.array([best_seconds(*pair, repeat=3) for pair in fits])):
            totals, worst = each.sum(axis=0), max(each[:, 1] / each[:, 0])
            row(name, *(f"{x:.2f}" for x in (*totals, totals[1] / totals[0], worst)))


def maxima():
    heading("table", "fits that mclust gives", "higher by over 0.05", "lower by over 0.05")
    for name, X, _ in read(f"groups/{name}" for name in OF_MAXIMA.split()):
        theirs = mclust(X, CODES)[1]
        given = np.argwhere(np.isfinite(theirs))
        leads = np.array([best_bic(X, CODES[i], j + 1) - theirs[i, j] for i, j in given])
        row(name, len(leads), (leads > 0.05).sum(), (leads < -0.05).sum())


def main(folder=None):
    in_r = ["Mclust"] if has_r_package("mclust") else []
    if not in_r:
        skip("mclust", "install R's mclust (Debian: r-cran-mclust)")
    if folder:
        defaults(sealed(folder), ["scikit-learn", *in_r])
        return
    defaults(read(TABLES), ["scikit-learn", *in_r])
    defaults(read(SHAPES), in_r)
    defaults(large := [("six ellipsoids", ellipsoids(50_000, 8, 6), 9)], ["scikit-learn"])
    grouping({"ten tables": read(TABLES), "seven shapes": read(SHAPES), "50,000 × 8": large})
    if in_r:
        maxima()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(*sys.argv[1:])
