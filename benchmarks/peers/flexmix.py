"""A binomial mixture beside R's flexmix, in CPU seconds on one thread; then a million rows.

    python -m benchmarks.peers.flexmix

flexmix is charged the median time of one random start, and credited with the best likelihood of
its three. Neither side is charged for starting up or for reading the data.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import rbbm
from benchmarks.data import counts

N, K, STARTS = 100_000, 3, 3
DESIGNS = {
    "20": (20, 20),
    "5 to 50": (5, 50),
    "20 to 200": (20, 200),
    "20 to 1,000": (20, 1000),
    "20 to 200, two samples": (20, 200, 2),
}


def has_flexmix() -> bool:
    probe = ["Rscript", "-e", "library(flexmix)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def flexmix(successes: np.ndarray, trials: np.ndarray) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "counts.csv")
        np.savetxt(file, np.hstack([successes, trials]), "%d", ",")
        command = ["Rscript", Path(__file__).with_suffix(".R"), file, str(K), str(STARTS)]
        serial = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        lines = subprocess.check_output(command, env=serial, text=True).splitlines()
    seconds, likelihoods = np.loadtxt(lines, ndmin=2).T
    return float(np.median(seconds)), float(likelihoods.max())


def ours(successes: np.ndarray, trials: np.ndarray) -> tuple[float, float]:
    model = rbbm.BinomialMixture(K, n_threads=1)
    fit = timeit.Timer(lambda: model.fit(successes, trials), timer=time.process_time)
    return float(np.median(fit.repeat(15, 1))), model.log_likelihood_


def compare() -> None:
    print(f"{N:,} rows, {K} components")
    print("trials                  flexmix s   rbbm s  ratio  gain in log-likelihood")
    for name, design in DESIGNS.items():
        data = counts(N, *design)
        (theirs, their_height), (seconds, height) = flexmix(*data), ours(*data)
        print(
            f"{name:23} {theirs:9.2f} {seconds:8.4f} {theirs / seconds:6.0f}"
            f"  {height - their_height:.6f}",
            flush=True,
        )


def memory() -> None:
    print("Two samples, so that nearly all rows differ")
    print("     rows  seconds  input MB  peak MB  ratio")
    for n in 10**5, 10**6:
        data = counts(n, 20, 1000, 2)
        seconds, size = ours(*data)[0], sum(part.nbytes for part in data)
        tracemalloc.start()
        rbbm.BinomialMixture(K, n_threads=1).fit(*data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{n:9,} {seconds:8.2f} {size / 1e6:9.1f} {peak / 1e6:8.1f} {peak / size:6.1f}")


if __name__ == "__main__":
    if has_flexmix():
        compare()
    else:
        print("Skipped flexmix, which is not installed (Debian: r-cran-flexmix)", file=sys.stderr)
    memory()
