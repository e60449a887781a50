"""The kernels that are matrix products at heart, beside NumPy's BLAS, in CPU time on one thread.

    python -m benchmarks.peers.blas

BLAS does less: only the products, on matrices that are given. An EM step is charged its 4ndk
operations, against DGEMM on square matrices. H and D are charged n(kd)², against DSYRK on an
n × kd matrix. All components overlap, so that the kernel can skip nothing. A share is the median
over 15 pairs of calls.
"""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import blobs
from benchmarks.peers.timing import heading, in_turns, row

SIDE = 1500
STEPS = [(100_000, 64, 128), (25_000, 256, 256)]
INFORMATION = [(100_000, 1, 100), (100_000, 2, 50), (25_000, 2, 256), (25_000, 8, 64)]


def compare(task: str, ours, operations: float, theirs, their_operations: float) -> None:
    mine, blas = in_turns(ours, theirs, repeat=15)
    rates, limits = operations / mine / 1e9, their_operations / blas / 1e9
    seconds, rate, limit, share = np.median([mine, rates, limits, rates / limits], axis=1)
    row(task, f"{seconds * 1e3:.0f}", f"{rate:.1f}", f"{limit:.1f}", f"{share:.0%}")


def main() -> None:
    A, B, C = np.random.default_rng(0).normal(size=(3, SIDE, SIDE))
    heading("work", "rbbm, ms", "GFLOP/s", "BLAS, GFLOP/s", "share")
    with threadpool_limits(1):
        for n, d, k in STEPS:
            step = partial(rbbm.em_step, *blobs(n, d, k, d**-0.5), 0.5, n_threads=1)
            gemm = partial(np.matmul, A, B, C)
            compare(f"EM step, d = {d}, k = {k}", step, 4 * n * d * k, gemm, 2 * SIDE**3)
        for n, d, k in INFORMATION:
            X, means = blobs(n, d, k, d**-0.5)
            scores, operations = rbbm.scores(X, means, 0.5), n * (k * d) ** 2
            both = partial(rbbm.information, X, means, 0.5, n_threads=1)
            syrk = partial(np.matmul, scores.T, scores)  # NumPy sees the transpose
            compare(f"H and D, d = {d}, k = {k}", both, operations, syrk, operations)


if __name__ == "__main__":
    main()
