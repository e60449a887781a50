"""The groups that each method finds, against the known ones.

    python -m benchmarks.peers.groups open|sealed [FOLDER]

The problems are generated, and read from any folder that ``benchmarks.labelled`` has written. The
method may be tuned on the open half. The sealed half is only for reporting.

Each method runs with its defaults, and again *told* the number of groups. A peer that needs a range
of sizes gets 1 to 9, or to 5 more than the truth. All peers but mclust get standardised columns.
Genie needs the package genieclust, and mclust needs R. Either is skipped if it is not installed.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

import rbbm
from benchmarks import grouped, shapes

SEEDS = {"open": range(5), "sealed": range(100, 105)}
# These kinds of ``grouped`` are shapes in the plane. The others imitate tables of measurements.
PLANE_KINDS = "many", "curved", "nested", "flat"


def read(path):
    """The measurements, and the classes as numbers. Background has −1."""
    frame = pd.read_csv(path)
    classes = frame.iloc[:, -1]
    return frame.iloc[:, :-1].to_numpy(float), classes.mask(classes == -1).factorize()[0]


def problems(half, folder=None):
    """The collection, the name, the rows and the classes of each."""
    for source in shapes, grouped:
        for kind, seed in product(source.KINDS, SEEDS[half]):
            is_shape = source is shapes or kind in PLANE_KINDS
            collection = "generated shapes" if is_shape else "generated tables"
            yield collection, f"{kind} {seed}", *source.problem(kind, seed)
    for path in sorted(Path(folder, half).glob("*/*.csv")) if folder else ():
        yield f"public {path.parent.name}", path.stem, *read(path)


def clouds(half):
    cases = product(grouped.CLOUDS, (150, 500, 2000), (1, 2, 4, 6))
    return [grouped.cloud(*case, SEEDS[half][0]) for case in cases]


def score(classes, labels):
    """The adjusted Rand index, on all rows but the background's."""
    return adjusted_rand_score(classes[classes >= 0], labels[classes >= 0])


def _most_components(k):
    return max(9, k + 5)


def mclust(X, k):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "X.csv"), X, delimiter=",")
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, str(_most_components(k))]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), int)


def least_bic(X, k):
    Z, forms = scale(X), ("full", "tied", "diag", "spherical")
    sizes = product(range(1, min(_most_components(k), len(X)) + 1), forms)
    fits = (GaussianMixture(k, covariance_type=form, random_state=0).fit(Z) for k, form in sizes)
    return min(fits, key=lambda fit: fit.bic(Z)).predict(Z)


def hdbscan(X, k):
    return HDBSCAN(int(np.clip(len(X) // 10, 5, 15))).fit_predict(scale(X))


def genie(X, k):
    import genieclust

    return genieclust.Genie(n_clusters=k).fit_predict(scale(X))


def methods():
    """Each takes the rows and the true number of groups."""
    found = {
        "rbbm": lambda X, k: rbbm.MixtureClustering().fit_predict(X),
        "mclust": mclust if shutil.which("Rscript") else None,
        "scikit-learn": least_bic,
        "HDBSCAN": hdbscan,
        "rbbm, told": lambda X, k: rbbm.MixtureClustering(k).fit_predict(X),
        "Genie, told": genie if find_spec("genieclust") else None,
        "Ward, told": lambda X, k: AgglomerativeClustering(k).fit_predict(scale(X)),
        "k-means, told": lambda X, k: KMeans(k, n_init=10, random_state=0).fit_predict(scale(X)),
    }
    return {name: method for name, method in found.items() if method}


def main(half="sealed", folder=None):
    warnings.simplefilter("ignore")
    sizes = [rbbm.MixtureClustering().fit(X).n_clusters_ for X in clouds(half)]
    print(f"{sizes.count(1)} of {len(sizes)} clouds are one group")
    rows = []
    for collection, name, X, classes in problems(half, folder):
        for method, labels_of in methods().items():
            start = time.perf_counter()
            labels = labels_of(X, int(classes.max()) + 1)
            seconds = time.perf_counter() - start
            rows.append((collection, name, method, score(classes, labels), seconds))
            print(*rows[-1], sep=";", file=sys.stderr)
    frame = pd.DataFrame(rows, columns=["collection", "name", "method", "index", "seconds"])
    table = frame.pivot_table("index", "method", "collection", sort=False)
    table["seconds in all"] = frame.groupby("method")["seconds"].sum()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
