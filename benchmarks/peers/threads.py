"""Two threads against one, by the clock on the wall. The machine must be otherwise idle.

    python -m benchmarks.peers.threads

DGEMM shows what the machine allows: two hyperthreads of one core share its vector units. A
ratio is the median over 15 pairs of calls.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import blobs
from benchmarks.peers.timing import heading, in_turns, row, skip
from rbbm.kernels.threads import default_threads

WORK = [
    (rbbm.em_step, 2_000_000, 1, 100),
    (rbbm.em_step, 2_000_000, 8, 64),
    (rbbm.em_step, 200_000, 64, 128),
    (rbbm.information, 400_000, 2, 50),
]


def products(n_threads: int) -> None:
    """Eight separate products, so that the threads share nothing but the hardware."""
    A = np.ones((800, 800))
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(lambda _: A @ A.copy(), range(8)))


def compare(task: str, call) -> None:
    calls = (partial(call, n_threads=n) for n in (1, 2))
    one, two = in_turns(*calls, repeat=15, timer=time.perf_counter)
    row(task, *(f"{np.median(t) * 1e3:.0f}" for t in (one, two)), f"{np.median(one / two):.2f}")


def main() -> None:
    if default_threads() < 2:
        return skip("two threads", "this process has one CPU")
    heading("work", "one thread, ms", "two threads, ms", "ratio")
    with threadpool_limits(1):
        compare("separate DGEMMs", products)
        for kernel, n, d, k in WORK:
            task = f"`{kernel.__name__}`, n = {n:,}, d = {d}, k = {k}"
            compare(task, partial(kernel, *blobs(n, d, k), 0.5))


if __name__ == "__main__":
    main()
