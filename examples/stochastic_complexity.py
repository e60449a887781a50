"""Judge approximate inference by an exact result: two binomials, fitted to data from one.

Theorem 2 of Yamazaki, Aoyagi and Watanabe gives F(n) = (3/4) log n + C and G(n) = 3/(4n).
Counting parameters, as BIC does, gives 3/2 in place of 3/4. Put your own method beside
``variational_bound``. It takes about two minutes.
"""

import numpy as np
import pandas as pd
from scipy import special, stats

import rbbm

TRIALS = 5
OUTCOMES = np.arange(TRIALS + 1)
TRUTH = stats.binom.pmf(OUTCOMES, TRIALS, 0.3)


def variational_bound(histogram, cut):
    """Mean-field Bayes, from a start where the first component holds the outcomes below ``cut``."""
    first = np.where(cut > OUTCOMES, 0.99, 0.01)
    shares, events = np.array([first, 1 - first]), np.array([OUTCOMES, TRIALS - OUTCOMES])
    for _ in range(300):
        sizes, shapes = 1 + shares @ histogram, 1 + events @ (shares * histogram).T
        bound = special.betaln(*sizes) + special.betaln(*shapes).sum()
        bound += histogram @ (special.entr(shares).sum(0) + np.log(special.comb(TRIALS, OUTCOMES)))
        logs = special.digamma(shapes) - special.digamma(shapes.sum(axis=0))
        shares = special.softmax(special.digamma(sizes)[:, None] + logs.T @ events, axis=0)
    return bound


def measure(histogram):
    """One data set's complexity F, its generalisation error G, and each method's error in F."""

    def evidence(repeats, **how):
        return rbbm.log_evidence(OUTCOMES, 2, trials=TRIALS, sample_weight=repeats, **how).value

    exact = evidence(histogram, method="quadrature")
    after = np.array([evidence(more, method="quadrature") for more in histogram + np.eye(6)])
    criteria = rbbm.select_components(
        OUTCOMES, trials=TRIALS, sample_weight=histogram, max_components=2, random_state=0
    )
    return {
        "F": histogram @ np.log(TRUTH) - exact,
        "G": stats.entropy(TRUTH, np.exp(after - exact)),
        "MCMC": exact - evidence(histogram, method="sampling", n_particles=512, random_state=0),
        "WBIC": exact - criteria.wbic[1],
        "variational": exact - max(variational_bound(histogram, cut) for cut in OUTCOMES),
        "BIC": exact - criteria.bic[1],
    }


if __name__ == "__main__":
    rng, sizes = np.random.default_rng(0), pd.Index(np.repeat([10, 50, 250], 20), name="n")
    sets = pd.DataFrame([measure(rng.multinomial(n, TRUTH)) for n in sizes], sizes)
    sets.insert(0, "F - 3/4 log n", sets.pop("F") - 3 / 4 * np.log(sizes))
    sets.insert(1, "n G", sets.pop("G") * sizes)
    print(sets.groupby("n").agg(["mean", "sem"]).round(2).to_string())
