"""Binomial mixtures and the choice of their size, on one thread."""

import rbbm
from benchmarks.data import counts


class Fit:
    params = ([(20, 20, 1), (20, 1000, 1), (20, 200, 2)], [100_000, 1_000_000])
    param_names = ("fewest trials, most trials, samples", "rows")

    def setup(self, design, n):
        self.data, self.model = counts(n, *design), rbbm.BinomialMixture(3, n_threads=1)

    def time_fit(self, design, n):
        self.model.fit(*self.data)

    def peakmem_fit(self, design, n):
        self.model.fit(*self.data)

    def track_log_likelihood(self, design, n):
        return self.model.fit(*self.data).log_likelihood_


class Select:
    params = (300, 10_000)
    param_names = ("rows",)

    def setup(self, n):
        self.successes, self.trials = counts(n, 20, 200)
        self.select = rbbm.select_components

    def time_singular_bic(self, n):
        self.select(self.successes, trials=self.trials, criteria="sbic", n_threads=1)
