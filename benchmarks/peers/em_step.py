"""An EM step beside its peers and beside the bare ``exp``, in CPU time on one thread.

    python -m benchmarks.peers.em_step

The peers do different work. mclust also updates the shared variance, scikit-learn one variance
for each component, and Armadillo one for each component and feature. NumPy does the same step,
at the best of three block sizes. Each figure is the median of three rounds.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import rbbm
from benchmarks.data import blobs
from benchmarks.peers import em_peers
from benchmarks.peers.timing import best_seconds, heading, row, skip
from rbbm import _core

N, ROUNDS = 200_000, 3
SHAPES = [(1, 100), (2, 32), (8, 64)]


def exp_seconds() -> float:
    """NumPy's vector exp, for one value in the first-level cache."""
    x, out = -20 * np.random.default_rng(0).random(1500), np.empty(1500)
    return best_seconds(partial(np.exp, x, out), number=2000)[0] / len(x)


def forced(name: str, step):
    def run():
        before = _core.instruction_set()
        _core.use_instruction_set(name)
        step()
        _core.use_instruction_set(before)

    return run


def check(X, means) -> None:
    ours, theirs = rbbm.em_step(X, means, 0.5), em_peers.numpy_step(X, means, 0.5, 1000)
    for a, b in zip((ours.means, ours.weights, ours.log_likelihood), theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-9)


def one_round(X, means, programs, folder: Path, has_avx2: bool) -> list[float]:
    """rbbm's seconds and the ratios. It is timed next to each peer, since a CPU's pace drifts."""
    step = partial(rbbm.em_step, X, means, 0.5, n_threads=1)
    sklearn = em_peers.sklearn_iteration(X, means)
    ours, *avx2 = best_seconds(step, *[forced("avx2", step)] * has_avx2)
    others = [
        em_peers.program_iteration(command, X, means, folder) / best_seconds(step)[0]
        for command in programs.values()
    ]
    blocked = [partial(em_peers.numpy_step, X, means, 0.5, n) for n in (256, 1024, 4096)]
    again, *numpy = best_seconds(step, *blocked, repeat=3)
    return [ours, sklearn / ours, *others, min(numpy) / again, *(sklearn / s for s in avx2)]


def large_steps(folder: Path) -> None:
    programs, has_avx2 = em_peers.programs(folder), "avx2" in _core.instruction_sets()
    if not has_avx2:
        skip("AVX2", "this CPU lacks it")
    print(f"n = {N:,}. The bare exp takes {exp_seconds() * 1e9:.2f} ns. Ratios are peer / rbbm.")
    peers = ["scikit-learn", *programs, "blocked NumPy"] + ["scikit-learn / AVX2"] * has_avx2
    heading("d, k", "rbbm, ms", "ns per pair", *peers)
    for d, k in SHAPES:
        X, means = blobs(N, d, k)
        check(X, means)
        rounds = np.array([one_round(X, means, programs, folder, has_avx2) for _ in range(ROUNDS)])
        ours, *ratios = np.median(rounds, axis=0)
        cells = f"{d}, {k}", f"{ours * 1e3:.1f}", f"{ours / (N * k) * 1e9:.2f}"
        row(*cells, *(f"{ratio:.1f}" for ratio in ratios))


def small_step() -> None:
    X, means = blobs(100, 1, 100)
    check(X, means)
    steps = (partial(step, X, means, 0.5) for step in (rbbm.em_step, em_peers.numpy_step))
    ours, theirs = best_seconds(*steps, repeat=25, number=200)
    print(
        f"\nn = k = 100, d = 1, from Python: rbbm {ours * 1e6:.1f} µs, "
        f"NumPy {theirs * 1e6:.1f} µs, ratio {theirs / ours:.1f}"
    )


def main() -> None:
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        large_steps(Path(folder))
        small_step()


if __name__ == "__main__":
    main()
