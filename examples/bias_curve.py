"""Measure the generalisation bias of two kernels on a uniform target, beside the NIC."""

import numpy as np
from scipy import stats

import rbbm

target = stats.uniform(-1, 2)
nodes, weights = rbbm.quadrature(target)
betas = rbbm.critical_beta(nodes, sample_weight=weights) * np.array([0.3, 0.6, 1.5, 2.5, 4])
result = rbbm.generalization_bias(target, betas, n_components=2, n_samples=400, random_state=0)
print(result.to_frame().round(2).to_string(index=False))
