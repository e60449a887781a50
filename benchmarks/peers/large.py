"""Large models beside scikit-learn and Armadillo, in CPU seconds on one thread.

scikit-learn makes one start with its usual settings. On the digits it is charged the mean time
of ten seeds. Armadillo has no usual number of steps. It gets ten of k-means, and
then EM in rounds of ten, until a round gains less than scikit-learn's tolerance for each step.
"""

import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import colours, patches
from benchmarks.peers.timing import heading, row, run_serially, skip

N_SEEDS, N_SEEDS_OF_DIGITS = 1, 10


def timed(model, X):
    start = time.process_time()
    model.fit(X)
    return time.process_time() - start, model


def own_fit(X, k, covariance):
    return timed(rbbm.Mixture(rbbm.families.Gaussian(covariance), k, n_threads=1), X)


def peer_fits(X, k, covariance, n_seeds):
    peers = (GaussianMixture(k, covariance_type=covariance, random_state=s) for s in range(n_seeds))
    seconds, fits = zip(*(timed(peer, X) for peer in peers), strict=True)
    return np.mean(seconds), fits


def built_armadillo(folder):
    source, program = Path(__file__).with_name("armadillo_fit.cpp"), folder / "armadillo"
    build = [
        "c++",
        source,
        "-O3",
        "-mavx2",
        "-mfma",
        "-DARMA_NO_DEBUG",
        "-o",
        program,
        "-larmadillo",
    ]
    if shutil.which("c++") and not subprocess.run(build, capture_output=True).returncode:
        return program
    return skip("Armadillo", "install it and a C++ compiler (Debian: libarmadillo-dev)")


def images(folder):
    armadillo = built_armadillo(folder)
    peers = ["scikit-learn"] + ["Armadillo"] * bool(armadillo)
    heading(
        "rows", "model", "rbbm, s", "ℓ/n", *(c for p in peers for c in (f"{p}, s", "ℓ/n", "ratio"))
    )
    for image in "china.jpg", "flower.jpg":
        for name, X, k, covariance in (
            ("colours", colours(image), 32, "full"),
            ("30,000 patches", patches(image, 30_000), 16, "full"),
            ("50,000 patches", patches(image, 50_000), 128, "diag"),
        ):
            own, model = own_fit(X, k, covariance)
            seconds, fits = peer_fits(X, k, covariance, N_SEEDS)
            results = [(seconds, max(fit.score(X) for fit in fits))]
            if armadillo:
                X.tofile(folder / "rows")
                printed = run_serially(armadillo, folder / "rows", *X.shape, k, covariance)
                results.append(tuple(map(float, printed.split())))
            cells = (
                c for s, mean in results for c in (f"{s:.1f}", f"{mean:.2f}", f"{s / own:.1f}")
            )
            mean = model.log_likelihood_ / len(X)
            row(f"{name} of {image}", f"{k} {covariance}", f"{own:.2f}", f"{mean:.2f}", *cells)


def digits():
    X, labels = load_digits(return_X_y=True)
    own, model = own_fit(X, 10, "full")
    seconds, fits = peer_fits(X, 10, "full", N_SEEDS_OF_DIGITS)
    indices = [adjusted_rand_score(labels, fit.predict(X)) for fit in (model, *fits)]
    heading("rows", "rbbm, s", "adjusted Rand index", "scikit-learn, s", "its mean index", "ratio")
    cells = f"{own:.2f}", f"{indices[0]:.2f}", f"{seconds:.2f}", f"{np.mean(indices[1:]):.2f}"
    row("digits, 10 full", *cells, f"{seconds / own:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rbbm.Mixture().fit(np.arange(20.0))  # The imports are not timed.
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        digits()
        images(Path(folder))
