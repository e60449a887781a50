"""One pass over counts for each binomial kernel of the core.

``successes`` and ``trials`` are (n, d). ``logs`` (..., k, d, 2) holds log p and log(1 − p) for
each component and sample, and must be finite. Binomial coefficients are left out.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rbbm import _core
from rbbm.kernels.checks import Array, as_float64
from rbbm.kernels.threads import EXP_COST, map_blocks, summed


def _flat(pairs: Array) -> Array:
    return as_float64(pairs.reshape(*pairs.shape[:-2], -1))


def per_row(
    output: Literal["log_density", "responsibilities", "labels"],
    successes: Array,
    trials: Array,
    log_weights: Array,
    logs: Array,
    n_threads: int | None,
) -> NDArray[Any]:
    n, (k, d, _) = len(successes), logs.shape
    shape = (n, k) if output == "responsibilities" else (n,)
    out: NDArray[Any] = np.empty(shape, np.intp if output == "labels" else float)
    slopes, intercepts = _flat(logs), as_float64(log_weights)

    def work(rows: slice) -> None:
        block = as_float64(successes[rows]), as_float64(trials[rows])
        _core.binomial_evaluate(*block, slopes, intercepts, **{output: out[rows]})

    for _ in map_blocks(work, n, (1 + k) * (EXP_COST + 2 * d), n_threads):
        pass
    return out


def sums(
    successes: Array,
    trials: Array,
    repeats: Array,
    log_weights: Array,
    logs: Array,
    n_threads: int | None,
    tangents: Array | None = None,
    with_outer: bool = False,
) -> list[Array]:
    """Sums over the rows for each of b mixtures, with responsibilities r.

    They are the log-likelihood (b,), and r (1, successes, failures, ...) with shape
    (b, k, 1 + 2d). ``tangents``, the derivatives of ``logs``, give a score u for each sample and
    add r (1, u)(1, u)ᵀ, (b, k, 1 + d, 1 + d). ``with_outer`` adds the upper triangle of t tᵀ,
    where t stacks r (1, u) over the components.
    """
    b, k, d, _ = logs.shape
    side = k * (1 + d)
    shapes: list[tuple[int, ...]] = [(b,), (b, k, 1 + 2 * d)]
    if tangents is not None:
        shapes += [(b, k, 1 + d, 1 + d), (b, side, side)][: 1 + with_outer]
    model = _flat(logs), as_float64(log_weights), None if tangents is None else _flat(tangents)

    def work(rows: slice) -> list[Array]:
        out = [np.zeros(shape) for shape in shapes]
        _core.binomial_sums(successes[rows], trials[rows], repeats[rows], *model, *out)
        return out

    cost = b * ((1 + k) * (EXP_COST + 4 * d) + with_outer * side**2 // 2)
    return summed(map_blocks(work, len(repeats), cost, n_threads))
