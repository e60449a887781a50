"""How hard ``search.py`` searches one size: the number of starts at each step, in a few presets."""

from typing import NamedTuple

import numpy as np


class Effort(NamedTuple):
    """How many starts of each kind are tried, and how far they are followed."""

    n_parents: int  # The best fits of size k − 1 that are grown, and of size k that are run again.
    n_random_cuts: int  # The ways to split a component, beside that across its principal axis.
    n_insertions: int  # The new components at rows that fit badly.
    n_random_starts: int
    n_short_runs: int  # The proposals that pass the screening.
    n_long_runs: int
    split_and_merge: bool
    tol: float
    # A short run is dropped if it trails the best by this many times its own recent gain.
    max_lag: float = np.inf

    @property
    def is_exhaustive(self) -> bool:
        """Whether short runs are finished even when they lag behind."""
        return self.max_lag == np.inf

    @property
    def is_precise(self) -> bool:
        """Whether the long runs reach ``tol`` itself, on exact sums. Otherwise a fit is rough."""
        return self.split_and_merge and self.is_exhaustive


# This is for a fit that will be reported, and for flat likelihoods, whose maxima differ little.
THOROUGH = Effort(
    n_parents=2,
    n_random_cuts=2,
    n_insertions=6,
    n_random_starts=96,
    n_short_runs=32,
    n_long_runs=8,
    split_and_merge=True,
    tol=1e-7,
)
# This settles the choice among the best few candidates.
MODERATE = Effort(
    n_parents=2,
    n_random_cuts=2,
    n_insertions=4,
    n_random_starts=24,
    n_short_runs=12,
    n_long_runs=3,
    split_and_merge=True,
    tol=1e-3,
    max_lag=10,
)
# This is for a first look at each size, most of which will not be chosen.
QUICK = Effort(
    n_parents=1,
    n_random_cuts=1,
    n_insertions=2,
    n_random_starts=4,
    n_short_runs=5,
    n_long_runs=1,
    split_and_merge=False,
    tol=1e-3,
    max_lag=10,
)
# This is enough where the fit of another covariance model already gives a good start.
MINIMAL = Effort(
    n_parents=1,
    n_random_cuts=0,
    n_insertions=0,
    n_random_starts=0,
    n_short_runs=2,
    n_long_runs=1,
    split_and_merge=False,
    tol=1e-3,
    max_lag=10,
)
# This takes the place of THOROUGH where each step is costly.
THOROUGH_BUT_COSTLY = Effort(
    n_parents=1,
    n_random_cuts=1,
    n_insertions=2,
    n_random_starts=6,
    n_short_runs=6,
    n_long_runs=2,
    split_and_merge=True,
    tol=1e-6,
)
# This does so where a component has one parameter, since many rows on a line group in few ways.
THOROUGH_ON_A_LINE = Effort(
    n_parents=2,
    n_random_cuts=1,
    n_insertions=4,
    n_random_starts=6,
    n_short_runs=8,
    n_long_runs=3,
    split_and_merge=True,
    tol=1e-7,
)
