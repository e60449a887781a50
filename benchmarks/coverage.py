"""How often the sampled evidence lies within its standard errors of the exact one.

python -m benchmarks.coverage
"""

import numpy as np

import rbbm

N_SEEDS = 100
_NOISE = np.random.default_rng(0).normal(size=(12, 2))
PROBLEMS = {
    "Two binomials, 30 rows": (range(6), 2, {"trials": 5, "sample_weight": [9, 7, 2, 2, 5, 5]}),
    "Three binomials, 11 rows": (range(4), 3, {"trials": 3, "sample_weight": [4, 2, 2, 3]}),
    "Three Gaussians, 6 rows": (_NOISE[:6, 0] + [0, 0, 0, 4, 4, 4], 3, {"beta": 0.8}),
    "Two Gaussians under a very wide prior, 12 rows": (
        _NOISE + 6 * (np.arange(12) % 2)[:, None],
        2,
        {"beta": 0.5, "mean_prior": (0, 1000)},
    ),
}

if __name__ == "__main__":
    for name, (X, k, options) in PROBLEMS.items():
        exact = rbbm.log_evidence(X, k, method="sum", **options).value
        runs = [
            rbbm.log_evidence(
                X, k, method="sampling", n_particles=1024, random_state=seed, **options
            )
            for seed in range(N_SEEDS)
        ]
        scores = [abs(run.value - exact) / run.stderr for run in runs]
        shares = ", ".join(
            f"{share:.0%}" for share in np.less.outer(scores, [1, 2, 3]).mean(axis=0)
        )
        print(f"{name}: {shares}; {sum(run.converged for run in runs)} converged", flush=True)
