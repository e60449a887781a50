"""The default path beside scikit-learn's BIC sweep over as many components, on one thread.

    python -m benchmarks.peers.path [s1.csv]

The table's first two columns are the data. s1 is the first S-set of Fränti and Virmajoki, which
is looked for in the folder RBBM_TEST_DATA if no file is named. The sweep fits a spherical mixture
of each size once, with scikit-learn's defaults.
"""

import os
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.peers.timing import skip


def main() -> None:
    file = Path(*sys.argv[1:2] or (os.environ.get("RBBM_TEST_DATA", ""), "s1.csv"))
    if not file.exists():
        return skip("the path on s1", f"{file} is missing; set RBBM_TEST_DATA to its folder")
    X = pd.read_csv(file).iloc[:, :2].to_numpy(float)
    anneal = rbbm.anneal  # imports
    with threadpool_limits(1):
        start = time.process_time()
        path = anneal(X, n_threads=1)
        followed = time.process_time()
        transitions = path.transitions
        located = time.process_time()
        sizes = range(1, path.n_clusters.max() + 1)
        for k in sizes:
            GaussianMixture(k, covariance_type="spherical", random_state=0).fit(X).bic(X)
        theirs = time.process_time() - located
    print(f"scikit-learn, 1 to {sizes[-1]} components: {theirs:.1f} s")
    for what, seconds in (
        (f"{len(path.betas)} values of beta", followed - start),
        (f"with its {len(transitions)} transitions located", located - start),
    ):
        print(f"rbbm, {what}: {seconds:.1f} s, ratio {theirs / seconds:.2f}")


if __name__ == "__main__":
    main()
