"""The kernels, the fit and the annealing path, on one thread."""

from scipy import stats

import rbbm
from benchmarks.data import blobs


class Kernels:
    params = ([(1, 100), (2, 32), (8, 64), (64, 128)],)
    param_names = ("d, k",)

    def setup(self, shape):
        self.X, self.means = blobs(200_000, *shape)

    def time_em_step(self, shape):
        rbbm.em_step(self.X, self.means, 0.5, n_threads=1)

    def peakmem_em_step(self, shape):
        rbbm.em_step(self.X, self.means, 0.5, n_threads=1)

    def time_log_density(self, shape):
        rbbm.log_density(self.X, self.means, 0.5, n_threads=1)


class Criterion:
    def setup(self):
        self.X, self.means = blobs(200_000, 2, 32)

    def time_information(self):
        rbbm.information(self.X, self.means, 0.5, n_threads=1)


class Fit:
    params = (2, 10)
    param_names = ("d",)

    def setup(self, d):
        X, _ = blobs(13_000, d, 8)
        self.X, self.held_out = X[:3_000], X[3_000:]
        self.model = rbbm.RBBM(n_threads=1)

    def time_fit(self, d):
        self.model.fit(self.X)

    def track_held_out_log_likelihood(self, d):
        return self.model.fit(self.X).score(self.held_out)

    def time_anneal(self, d):
        rbbm.anneal(self.X, n_threads=1)


class Bias:
    def setup(self):
        self.measure = rbbm.generalization_bias

    def time_generalization_bias(self):
        self.measure(stats.norm(), [0.4, 0.6, 1.0], n_replicates=10, random_state=0, n_threads=1)
