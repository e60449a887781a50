"""How often the 95% posterior intervals hold the rows' true effects.

python -m benchmarks.posterior_coverage [any | chosen | smooth]

The prior is the maximum of any size, the mixture of the chosen size, or one negative binomial or
beta-binomial component.
"""

import sys
import warnings
from itertools import product

import numpy as np
from scipy.special import expit

import rbbm

DATA_SETS = {10: 200, 60: 50, 5000: 6}  # For each number of rows.
SHAPES = {
    "normal": lambda rng, n: rng.normal(0, 1.5, n),
    "heavy-tailed": lambda rng, n: rng.standard_t(2.5, n),
    "two-peaked": lambda rng, n: rng.normal(rng.choice([-1.5, 2.5], n, p=[0.6, 0.4]), 0.4),
}
KINDS = "estimates", "events", "successes"
_SMOOTH = {"poisson": "negative-binomial", "binomial": "beta-binomial"}


def simulated(kind, shape, n, seed):
    """The family, the true effects, the rows, and what is known beside them."""
    rng = np.random.default_rng([seed, n])
    z = SHAPES[shape](rng, n)
    if kind == "estimates":
        errors = rng.lognormal(0, 0.4, n)
        return "gaussian", z, rng.normal(z, errors), {"stderr": errors}
    if kind == "events":
        rates, exposure = 2 * np.exp(z.clip(-20, 20) / 3), rng.uniform(1, 8, n)
        return "poisson", rates, rng.poisson(rates * exposure), {"exposure": exposure}
    chances, trials = expit(z / 2 - 0.7), rng.integers(8, 80, n)
    return "binomial", chances, rng.binomial(trials, chances), {"trials": trials}


def measured(kind, shape, n, seed, prior="any"):
    """The coverage, and the mean squared errors: of ``mean``, of the fit's own, and as claimed."""
    family, effects, x, known = simulated(kind, shape, n, seed)
    if prior == "smooth":
        model = rbbm.Mixture(_SMOOTH[family], 1)
    else:
        model = rbbm.Mixture(family, "any" if prior == "any" else None)
    with warnings.catch_warnings(action="ignore"):  # Counts of a chosen size look overdispersed.
        found = model.fit(x, **known).posterior(x, level=0.95, **known)
    errors = found["mean"] - effects, model.posterior_mean(x, **known) - effects, found["sd"]
    covered = (found["lower"] <= effects) & (effects <= found["upper"])
    return [covered.mean(), *(np.mean(error**2) for error in errors)]


def main(prior="any"):
    print(
        "| data | prior | rows | coverage | squared error over that of posterior_mean | claimed |"
    )
    for kind, shape, n in product(KINDS[prior == "smooth" :], SHAPES, DATA_SETS):
        each = [measured(kind, shape, n, seed, prior) for seed in range(DATA_SETS[n])]
        coverage, error, plug_in, claimed = np.mean(each, axis=0)
        ratios = f"{error / plug_in:.3f} | {claimed / error:.2f}"
        print(f"| {kind} | {shape} | {n:,} | {coverage:.1%} | {ratios} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
